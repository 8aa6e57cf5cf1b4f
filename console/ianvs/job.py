"""Reads Ianvs' three-file job as a job of ours. No Python file that it names is opened."""

from dataclasses import dataclass, field
from pathlib import Path

from console.config.document import JobDocument
from console.config.folding import Flat, fold
from console.config.yaml_text import KeyPath
from console.ianvs.cases import Case, check_mode, read_cases
from console.ianvs.files import Node, Places
from console.ianvs.hyperparameters import meant
from console.ianvs.rank import METRICS, Board

ROOT_KEY = "benchmarkingjob"
_JOB_KEYS = ("name", "workspace", "hard_example_mining_mode", "testenv", "test_object", "rank")
_TEST_DATA_KEYS = ("test_data_info", "test_data")
_TRAIN_DATA_KEYS = ("train_data", "train_data_info", "train_index")
_SAVE_MODES = ("selected_and_all", "selected_only")
_ITEMS = ("paradigms", "modules", "hyperparameters", "metrics")


@dataclass(frozen=True, kw_only=True)
class IanvsJob(JobDocument):
    root: Path
    workspace: Path
    board: Board
    cases: list[tuple[Case, Flat]] = field(repr=False)


def read_job(document: JobDocument) -> IanvsJob:
    """`document` is a benchmarkingjob.yaml, read as it stands."""
    notices = list(document.warnings)
    file = Node(document.data, document.path, document.lines)
    file.entries([ROOT_KEY])
    job = file[ROOT_KEY]
    job.entries(_JOB_KEYS)
    places = Places(document.path, job["testenv"].text())
    data, metrics = _read_testenv(places.read(job["testenv"], notices), notices)
    cases = _read_algorithms(job["test_object"], places, notices)
    check_mode(job["hard_example_mining_mode"], cases)

    dataset: Flat = {("dataset", "path"): str(places.find(data.text())), ("dataset", "grader"): "ianvs"}
    origins: dict[KeyPath, str] = {("dataset",): data.where}
    runs = []
    for case in cases:
        fields, own = case.fields(places)
        runs.append(fields | dataset)
        origins |= own
    workspace = places.find(job["workspace"].text("./workspace"))
    board = _read_board(job["rank"], workspace / job["name"].text() / "rank", metrics)
    return IanvsJob(
        path=document.path,
        data=fold(runs),
        overrides=document.overrides,
        warnings=tuple(dict.fromkeys([*notices, *_notices(cases)])),
        translated=origins,
        root=places.root,
        workspace=workspace,
        board=board,
        cases=list(zip(cases, runs, strict=True)),
    )


def _read_testenv(file: Node, notices: list[str]) -> tuple[Node, list[str]]:
    """Where the dataset is named, and the metrics."""
    file.entries(["testenv"])
    testenv = file["testenv"]
    testenv.entries(["dataset", "metrics"])
    given = testenv["dataset"].entries([*_TEST_DATA_KEYS, *_TRAIN_DATA_KEYS])
    if not (data := next((given[key] for key in _TEST_DATA_KEYS if key in given), None)):
        raise testenv["dataset"].error(f"needs {' or '.join(_TEST_DATA_KEYS)}.")
    names = []
    for metric in testenv["metrics"].items():
        metric.entries(["name", "url"])
        names.append(metric["name"].text())
    notices += [
        f"the metric {name} is your own, and is not computed." for name in names if name not in METRICS
    ]
    return data, [name for name in names if name in METRICS] or list(METRICS)


def _read_algorithms(test_object: Node, places: Places, notices: list[str]) -> list[Case]:
    test_object.entries(["type", "algorithms"])
    cases = []
    for algorithm in test_object["algorithms"].items():
        algorithm.entries(["name", "url"])
        cases += read_cases(algorithm["name"].text(), places.read(algorithm["url"], notices), places, notices)
    if not cases:
        raise test_object["algorithms"].error("lists no algorithm. Add one, with its name and url.")
    return cases


def _read_board(rank: Node, folder: Path, metrics: list[str]) -> Board:
    rank.entries(["sort_by", "visualization", "selected_dataitem", "save_mode"])
    rank["selected_dataitem"].entries(_ITEMS)
    if (mode := rank["save_mode"].text(_SAVE_MODES[0])) not in _SAVE_MODES:
        raise rank["save_mode"].error(f"should be {' or '.join(_SAVE_MODES)}.")
    order = []
    for name, node in (pair for entry in rank["sort_by"].items() for pair in entry.entries().items()):
        if node.value not in ("ascend", "descend"):
            raise node.error("should be ascend or descend.")
        order.append((name, node.value == "descend"))
    selected = {
        key: [one.text() for one in rank["selected_dataitem"][key].items()] or ["all"] for key in _ITEMS
    }
    return Board(folder, metrics, order, selected, saves_all=mode == _SAVE_MODES[0])


def _notices(cases: list[Case]) -> list[str]:
    temperatures = [
        one.values["temperature"].value
        for case in cases
        for one in case.modules.values()
        if "temperature" in one.values
    ]
    return [
        "not carried over: the url of each module and metric, whose Python is never run, and rank.visualization.",
        "accuracy follows Ianvs' rule, which finds letters inside words. For ours: --set dataset.grader=auto",
        *(
            f"temperature {value} is taken as 0, greedy."
            for value in temperatures
            if value and meant("temperature", value) == 0
        ),
    ]
