import pytest

from console.config.editing import edit, without_hidden_fields, written_values
from console.config.resolve import resolve

EDGE = {"backend": "huggingface", "model": "m", "dtype": "float32", "max_tokens": 32}


def test_typing_the_files_own_value_leaves_no_override(workspace):
    document = workspace.write(edge=EDGE).document()
    changed = edit(document, "edge.max_tokens", "64")
    assert changed.command("--batch").endswith("--set edge.max_tokens=64")
    assert edit(changed, "edge.max_tokens", "32") == document


def test_a_blank_gives_the_default_and_the_sweep_can_be_typed_back(workspace):
    document = workspace.write(edge=EDGE, sweep={"edge.seed": [1, 2]}).document()
    assert resolve(edit(document, "edge.max_tokens", ""))[0].job.sides["edge"].max_tokens == 256
    pinned = edit(document, "edge.seed", "7")
    assert written_values(pinned, "edge.seed") == [7]
    assert written_values(edit(pinned, "edge.seed", ""), "edge.seed") == [None]
    assert edit(pinned, "edge.seed", "1, 2") == document


@pytest.mark.parametrize(
    ("key", "text", "values"),
    [
        ("edge.max_tokens", "8, 16", [8, 16]),
        ("edge.model", "org/a, org/b", ["org/a", "org/b"]),
        ("edge.system_prompt", "Be brief, please", ["Be brief, please"]),
        ("edge.system_prompt", "[A] or [B], only", ["[A] or [B], only"]),
        ("edge.system_prompt", "[Be brief, Be kind]", ["Be brief", "Be kind"]),
        ("edge.system_prompt", '"Hi" she said', ['"Hi" she said']),
        ("edge.stop", "### Human:", ["### Human:"]),
        ("edge.stop", "[a, b]", [["a", "b"]]),
        ("edge.stop", "[[a], [b]]", [["a"], ["b"]]),
    ],
)
def test_several_values_make_a_sweep_that_the_command_repeats(workspace, key, text, values):
    edited = edit(workspace.write(edge=EDGE).document(), key, text, takes_a_list=key == "edge.stop")
    assert written_values(edited, key) == values
    assert written_values(workspace.document(*(one.argument for one in edited.overrides)), key) == values


def test_a_new_sweep_takes_a_field_off_an_axis_of_mappings(workspace):
    document = workspace.write(edge=EDGE, sweep={"edge": [{"seed": 1}, {"seed": 2}]}).document()
    assert [run.job.sides["edge"].seed for run in resolve(edit(document, "edge.seed", "3, 4, 5"))] == [
        3,
        4,
        5,
    ]


def test_changing_the_method_removes_the_fields_that_it_has_no_use_for(workspace):
    document = workspace.write(edge=EDGE | {"speculation": {"method": "lookahead", "window": 3}}).document()
    switched = without_hidden_fields(edit(document, "edge.speculation.method", "ngram"))
    assert resolve(switched)[0].job.sides["edge"].speculation.window is None


def test_changing_the_backend_removes_the_fields_that_it_hides(workspace):
    document = edit(workspace.write(edge=EDGE).document(), "edge.device", "cpu")
    switched = without_hidden_fields(edit(document, "edge.backend", "api"))
    assert resolve(switched)[0].job.sides["edge"].backend == "api"
    assert sorted(override.argument for override in switched.overrides) == [
        "edge.backend=api",
        "edge.dtype=null",
    ]


def test_a_mapping_is_replaced_by_what_was_typed(workspace):
    document = workspace.write(edge={"backend": "api", "model": "m", "extra_body": {"a": 1}}).document()
    assert resolve(edit(document, "edge.extra_body", "{b: 2}"))[0].job.sides["edge"].extra_body == {"b": 2}
