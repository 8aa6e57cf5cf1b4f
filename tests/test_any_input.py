"""Whatever our parsers are given, they return a result or raise an error that is written for the operator."""

import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from console import events
from console.backends.api_reply import Reply, StreamedError, read_chunks
from console.config.api import ApiSettings
from console.config.dataset import DatasetSettings
from console.config.document import JobDocument, Override
from console.config.editing import form_fields
from console.config.registry import BACKENDS, ROUTERS
from console.config.resolve import resolve
from console.datasets.loading import load_dataset
from console.errors import InputError, OperatorError
from console.graders.grade import grade
from console.ianvs.cache_files import import_cache
from console.planning.job_files import read_any_job
from console.records import STATUSES, Outcome, Question
from console.store.database import Store
from console.text import encodable
from console.tuning.outcome_table import read_outcomes
from tests.support.files import parquet_bytes
from tests.support.ianvs import EDGE, Ianvs
from tests.support.records import answer

pytestmark = pytest.mark.timeout(120)
with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

WORDS = st.sampled_from(
    ["", "A", "api", "1", "a|b", "~x", "\x00", "\ud800", "{question}", "http://[", "9" * 5000]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
SECTIONS = {"dataset": [DatasetSettings], "edge": BACKENDS.members, "router": ROUTERS.members}
KEYS = sorted(
    {key for name, models in SECTIONS.items() for model in models for key, _, _ in form_fields(model, name)}
)
KEYS += [
    *SECTIONS,
    "name",
    "sweep",
    "sweep.runs",
    "sweep.edge",
    "sweep.edge.seed",
    "edge.price",
    "edge.speculation",
]
COLUMNS = st.sampled_from(
    ["question", "answer", "choices", "a", "b", "subject", "id", "turns", "messages", "config", "result"]
)


@st.composite
def mangled(draw, text):
    """A good file, with a few stretches replaced by what means something to a parser."""
    data = text.encode()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        marks = st.sampled_from([bytes([mark]) for mark in b"\"'{}[],:;\n\t -&*!#|\\\x00\xff"])
        data = (
            data[:start]
            + b"".join(draw(st.lists(marks, max_size=3)))
            + data[start + draw(st.integers(0, 12)) :]
        )
    return data


def replaced(data, draw):
    """Plain data with one value, at any depth, replaced."""
    if not (isinstance(data, dict | list) and data) or draw(st.integers(0, 5)) == 0:
        return draw(VALUES)
    key = draw(st.sampled_from(list(data) if isinstance(data, dict) else range(len(data))))
    changed = data.copy()
    changed[key] = replaced(data[key], draw)
    return changed


JOB = "dataset: {path: starter}\nedge: &e\n  backend: api\n  model: m\ncloud: *e\n"
JOB += "sweep:\n  router.name: [random]\n"


@with_files
@given(mangled(JOB))
def test_a_job_file(tmp_path, data):
    (file := tmp_path / "job.yaml").write_bytes(data)
    with suppress(InputError):
        assert resolve(JobDocument.load(file))


@settings(max_examples=300)
@given(
    st.sampled_from(list(BACKENDS.offered)),
    st.sampled_from(list(ROUTERS.offered)),
    st.sampled_from(KEYS),
    VALUES,
)
def test_a_setting(backend, router, key, value):
    given = [f"edge.backend={backend}", f"router.name={router}", f"{key}={json.dumps(value)}"]
    with suppress(InputError):
        for run in resolve(JobDocument.load(None, map(Override.parse, given))):
            json.dumps(run.job.to_dict(), ensure_ascii=False, allow_nan=False).encode()


def load(file, data):
    file.write_bytes(data)
    with suppress(InputError):
        assert all(
            one.prompt_key and one.id.encode() is not None
            for one in load_dataset(DatasetSettings(path=str(file))).questions
        )
    with suppress(InputError):
        read_outcomes(file, {"edge": "a", "cloud": "b"}, [])


@with_files
@given(
    mangled('question,a,b,answer\n"One, two?",1,0,A\nThree?,0,1,B\n')
    | mangled('[{"question": "x", "choices": ["y", "z"], "answer": 0}]')
)
def test_a_dataset_file(tmp_path, data):
    load(tmp_path / "data", data)


@with_files
@given(st.lists(st.dictionaries(COLUMNS, VALUES, max_size=4), min_size=1, max_size=3), st.booleans())
def test_a_datasets_rows(tmp_path, rows, asks):
    load(
        tmp_path / "data",
        "\n".join(json.dumps({"question": "Why?"} | row if asks else row) for row in rows).encode(),
    )


@given(
    st.text("AB(1.,-$/e#\\boxed{}<think> \n"),
    st.text("AB1.,-$/e% ", min_size=1),
    st.sampled_from(["auto", "text", "ianvs"]),
)
def test_a_grader(reply, gold, grader):
    assert grade(Question("1", "Which?", gold), answer(reply), grader).status in STATUSES


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["1", "1,", " ", "(", "answer is ", "\\boxed{", "<think>", "*", "A ", "\n", "-$"]
)
def test_a_grader_on_a_reply_that_repeats_itself_for_long(piece):
    for question in (
        Question("1", "?", "A", choices=("x", "y")),
        Question("1", "?", "7"),
        Question("1", "?", "word"),
    ):
        assert grade(question, answer(piece * 50_000), "auto").status in STATUSES


@with_files
@given(st.data())
def test_an_ianvs_cache(tmp_path, data):
    blocks = [Ianvs(tmp_path, 2).block(EDGE)]
    damaged = (
        data.draw(mangled(json.dumps(blocks)))
        if data.draw(st.booleans())
        else json.dumps(replaced(blocks, data.draw)).encode()
    )
    (file := tmp_path / "cache.json").write_bytes(damaged)
    with suppress(OperatorError), Store(tmp_path / "store.db") as store:
        assert import_cache(store, file, tmp_path).added <= 2


@settings(with_files, max_examples=60)
@given(st.data())
def test_an_ianvs_job(tmp_path, data):
    import yaml

    job = Ianvs(tmp_path, 2).write()
    file = data.draw(st.sampled_from(sorted(tmp_path.rglob("*.yaml"))))
    file.write_text(json.dumps(replaced(yaml.safe_load(file.read_text()), data.draw)))
    with suppress(InputError):
        assert resolve(read_any_job(job, []))


@given(st.text().map(encodable), st.floats(0, 1))
def test_an_event_reads_back_and_a_damaged_one_is_an_error_of_ours(text, score):
    event = events.OutcomesReached([Outcome(0, text, text, text, text, "wrong", "edge", score, answer(text))])
    line = events.encode(event)
    assert events.decode(line) == event
    with pytest.raises(OperatorError):
        events.decode(line[: int(score * (len(line) - 2))])


@given(st.data())
async def test_a_servers_stream(data):
    good = {
        "model": "m",
        "choices": [
            {"delta": {"content": "a"}, "finish_reason": "stop", "logprobs": {"content": [{"logprob": -1}]}}
        ],
    }
    good["usage"] = {"prompt_tokens": 1, "completion_tokens": 1}

    async def sent():
        yield f"data: {json.dumps(replaced(good, data.draw))}\n\n".encode()

    reply = Reply(ApiSettings(model="m", base_url="http://127.0.0.1:9"), True)
    try:
        deltas = [reply.read(chunk) async for chunk in read_chunks(sent(), 5)]
    except (StreamedError, ValueError, TypeError, AttributeError, LookupError):
        return  # What the backend turns into a retry.
    with suppress(OperatorError):
        assert reply.finish([]).usage.completion_tokens >= 0
    assert all(isinstance(delta.text, str) for delta in deltas if delta)


def test_what_is_beyond_the_limits_is_refused(tmp_path, monkeypatch):
    for name, value in {"MAX_ROWS": 5, "MAX_ROW_CHARS": 50, "MAX_BYTES": 5000}.items():
        monkeypatch.setattr(f"console.datasets.limits.{name}", value)
    with zipfile.ZipFile(bomb := tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 100_000)
    for data, message in (
        (b"question\n" + b"Why?\n" * 6, "over 5 rows"),
        (b'{"question": "Why?"}\n' * 6, "over 5 rows"),
        (parquet_bytes([{"question": "Why?"}] * 6), "over 5 rows"),
        (b"question\n" + b"y" * 51, ":2: this row has over 50 characters"),
        (b"question\n" + b"y" * 5000, "the limit is"),
        (bomb.read_bytes(), "the limit is"),
    ):
        (file := tmp_path / "data").write_bytes(data)
        with pytest.raises(InputError, match=message):
            load_dataset(DatasetSettings(path=str(file)))
