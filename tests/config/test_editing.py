from console.config.editing import edit, without_hidden_fields, written_values
from console.config.resolve import resolve

EDGE = {"backend": "huggingface", "model": "m", "dtype": "float32", "max_tokens": 32}


def test_typing_the_files_own_value_leaves_no_override(workspace):
    document = workspace.write(edge=EDGE).document()
    changed = edit(document, "edge.max_tokens", "64")
    assert changed.command("--batch").endswith("--set edge.max_tokens=64")
    assert edit(changed, "edge.max_tokens", "32") == document


def test_a_blank_gives_the_default_or_restores_the_sweep(workspace):
    document = workspace.write(edge=EDGE, sweep={"edge.seed": [1, 2]}).document()
    assert resolve(edit(document, "edge.max_tokens", ""))[0].job.sides["edge"].max_tokens == 256
    pinned = edit(document, "edge.seed", "7")
    assert written_values(pinned, "edge.seed") == [7]
    assert written_values(edit(pinned, "edge.seed", ""), "edge.seed") == [1, 2]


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
