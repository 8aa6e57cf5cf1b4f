import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.config import yaml_text
from console.config.document import STARTER_JOB, JobDocument, Override
from console.config.resolve import resolve
from console.errors import InputError
from tests.support.workspace import ROOT

JOB = """\
dataset:
  path: questions.jsonl
edge:
  backend: huggingface
  model: org/small
  temperature: 0
router:
  name: edge-only
"""


def job_of(workspace, text, *overrides):
    workspace.job.write_text(text)
    return workspace.specs(*overrides)[0].job


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "temperature",
            "temprature",
            "job.yaml:6: edge.temprature: unknown setting. Did you mean temperature?",
        ),
        (
            "huggingface",
            "hugingface",
            "job.yaml:4: edge.backend: unknown backend hugingface. Did you mean huggingface?",
        ),
        ("backend", "bakend", "job.yaml:4: edge.bakend: unknown setting. Did you mean backend?"),
        ("model", "modle", "job.yaml:5: edge.modle: unknown setting. Did you mean model?"),
        (
            "edge-only",
            "egde-only",
            "job.yaml:8: router.name: unknown router egde-only. Did you mean edge-only?",
        ),
        ("router:", "ruoter:", "job.yaml:7: ruoter: unknown section. Did you mean router?"),
        (
            "temperature: 0",
            "temperature: -1",
            "job.yaml:6: edge.temperature: should be greater than or equal to 0",
        ),
        ("temperature: 0", "max_tokens: true", "job.yaml:6: edge.max_tokens: should be a number"),
        ("temperature: 0", "dtype: flaot32", "Did you mean float32?"),
        (
            "temperature: 0",
            "price: {inptu: 1, output: 2}",
            "edge.price.inptu: unknown setting. Did you mean input?",
        ),
        ("temperature: 0", "price: {input: 1}", "edge.price.output: is required"),
        ("temperature: 0", "model: other", "job.yaml:6: model is already set on line 5"),
        (
            "temperature: 0",
            "base_url: http://127.0.0.1:1",
            "edge.base_url: the huggingface backend cannot use it",
        ),
        ("  temperature", "\ttemperature", "job.yaml:6: not valid YAML"),
        ("edge:", "edge:\xa0", "no-break spaces"),
        ("edge-only", "random", "cloud.backend: is required"),
        ("questions.jsonl", "absent.jsonl", "job.yaml:2: dataset.path: "),
        ("org/small", "./absent", "job.yaml:5: edge.model: "),
        ("org/small", "!!python/object:os.system x", "is not supported"),
    ],
)
def test_a_fault_is_refused_with_its_place_and_the_fix(workspace, old, new, message):
    with pytest.raises(InputError) as refusal:
        job_of(workspace, JOB.replace(old, new))
    assert message in str(refusal.value)


def test_a_fault_in_an_override_is_blamed_on_the_override(workspace):
    with pytest.raises(
        InputError, match=r"^--set: edge.max_tokns: unknown setting. Did you mean max_tokens\?"
    ):
        job_of(workspace, JOB, "edge.max_tokns=3")


def test_names_match_in_any_case_and_by_their_ianvs_spelling(workspace):
    job = job_of(workspace, JOB, "edge.backend=HuggingFace", "router.name=EdgeOnly", "edge.dtype=Float32")
    assert (job.sides["edge"].backend, job.router.name, job.sides["edge"].dtype) == (
        "huggingface",
        "edge-only",
        "float32",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_job_saved_on_windows_reads_like_a_clean_one(workspace, encoding):
    text = JOB.replace("temperature: 0", "temperature: 1e-07\n  system_prompt: Répondez.")
    workspace.job.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    edge = workspace.specs()[0].job.sides["edge"]
    assert (edge.temperature, edge.system_prompt) == (1e-07, "Répondez.")


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("edge.max_tokens=64", 64),
        ("edge.system_prompt=Answer: yes # or no", "Answer: yes # or no"),
        ("edge.model=007", "007"),
        ('edge.stop=["\\n", END]', ["\n", "END"]),
        ("edge.stop=no", "no"),
        ("edge.system_prompt=null", None),
    ],
)
def test_override_values(argument, value):
    assert Override.parse(argument).value == value


def test_paths_start_from_the_job_file_but_an_override_from_the_working_folder(workspace, monkeypatch):
    elsewhere = workspace.folder / "else where"
    elsewhere.mkdir()
    (elsewhere / "questions.jsonl").touch()
    monkeypatch.chdir(elsewhere)
    assert job_of(workspace, JOB).dataset.path == str(workspace.folder / "questions.jsonl")
    assert job_of(workspace, JOB, "dataset.path=questions.jsonl").dataset.path == str(
        elsewhere / "questions.jsonl"
    )


def test_sides_can_share_settings_through_an_anchor(workspace):
    text = (
        JOB.replace("edge:", "edge: &side").replace("edge-only", "oracle")
        + "cloud: {<<: *side, model: org/big}"
    )
    assert [side.model for side in job_of(workspace, text).sides.values()] == ["org/small", "org/big"]


def test_an_alias_bomb_is_refused():
    text = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
    with pytest.raises(InputError, match="holds over"):
        yaml_text.parse(text, "job.yaml")


@pytest.mark.parametrize(
    "secret", ["edge.api_key_env=sk-hunter2", "edge.base_url=http://me:hunter2@127.0.0.1/v1"]
)
def test_a_pasted_secret_is_refused_and_not_repeated(workspace, secret):
    with pytest.raises(InputError) as refusal:
        job_of(workspace, JOB, "edge.backend=api", secret)
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_resolved_job_is_itself_a_job_file(workspace):
    job = job_of(workspace, JOB, 'edge.stop=["\\n"]', "edge.price={input: 1, output: 2}")
    assert job_of(workspace, yaml_text.inline(job.to_dict())).to_dict() == job.to_dict()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_every_ready_job_loads(path):
    assert all(spec.job.sides for spec in resolve(JobDocument.load(path)))


def test_the_starter_job_in_configs_is_the_bundled_one():
    assert (ROOT / "configs" / "starter.yaml").read_text() == STARTER_JOB.read_text()


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**12), 10**12)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=5,
)


@given(_VALUES)
def test_inline_yaml_reads_back_unchanged(value):
    assert yaml_text.parse(yaml_text.inline(value), "test")[0] == value


@given(st.text(min_size=1))
def test_a_printed_override_of_free_text_reads_back_unchanged(text):
    override = Override("edge.system_prompt", text)
    assert Override.parse(override.argument) == override


@given(
    st.sampled_from(["dataset", "edge", "edge.model", "edge.stop", "router", "sweep", "sweep.edge", "name"]),
    _VALUES,
)
def test_any_value_anywhere_gives_a_job_or_an_operator_error(key, value):
    try:
        assert resolve(JobDocument.load(overrides=[Override(key, value)]))
    except InputError as error:
        assert str(error)
