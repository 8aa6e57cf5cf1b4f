import asyncio
import json

import pytest

from console.errors import InputError
from console.store.answers import AnswerCache
from console.store.database import Store
from tests.support.in_process import run_here
from tests.support.records import answer

EDGE = {"backend": "huggingface", "model": "org/small"}
CLOUD = {"backend": "api", "model": "big", "base_url": "http://127.0.0.1:9/v1"}


def cache(workspace, *overrides, **options):
    """Fills the store as the job's first run would."""
    run = workspace.plan(*overrides, **options).runs[0]
    with Store(workspace.db) as store:
        for side in run.sides.values():
            for question in run.dataset.questions:
                AnswerCache(store, side.identity).add(question, run.job.dataset.prompt_style, answer())


def test_the_plan_counts_and_a_cached_side_loads_nothing(workspace):
    cache(workspace.write(edge=EDGE), "dataset.limit=4")
    side = workspace.plan().runs[0].sides["edge"]
    assert (side.cached, side.to_generate, side.loads, side.near_miss) == (4, 6, ["org/small"], None)
    assert workspace.plan("dataset.limit=4").runs[0].sides["edge"].loads == []


def test_a_near_miss_names_each_field_both_values_the_count_and_the_fix(workspace):
    cache(workspace.write(edge=EDGE), "dataset.limit=7", "edge.max_tokens=9", "edge.system_prompt=Be brief.")
    assert workspace.plan().warnings == [
        "7 cached edge answers will not be used, because these settings differ:\n"
        "  edge.system_prompt: cached Be brief., yours unset\n"
        "  edge.max_tokens: cached 9, yours 256\n"
        "  To use them: --set 'edge.system_prompt=Be brief.' --set edge.max_tokens=9"
    ]


def test_the_same_model_is_nearer_than_fewer_differences(workspace):
    cache(workspace.write(edge=EDGE), "edge.model=org/other")
    cache(workspace, "edge.max_tokens=9", "edge.dtype=float16")
    (miss,) = workspace.plan().near_misses
    assert ([row.name for row in miss.differing], miss.further_configs) == (
        ["edge.max_tokens", "edge.dtype"],
        1,
    )


def test_answers_to_other_questions_or_to_those_already_cached_are_no_near_miss(workspace):
    cache(workspace.write(edge=EDGE), "edge.max_tokens=9", "dataset.limit=5")
    cache(workspace, "dataset.limit=5")
    assert not workspace.plan().warnings


def test_the_edges_answers_are_never_offered_to_the_cloud(workspace):
    cache(workspace.write(edge=EDGE, cloud=EDGE | {"model": "org/big"}))
    assert not workspace.plan("router.name=cloud-only").warnings
    assert [miss.side for miss in workspace.plan("router.name=oracle", "edge.max_tokens=9").near_misses] == [
        "edge"
    ]


def test_a_miss_caused_by_the_prompt_is_explained_too(workspace):
    train = workspace.folder / "train.jsonl"
    train.write_text(json.dumps({"question": "Example?", "answer": 1}))
    (workspace.folder / "questions.jsonl").rename(workspace.folder / "test.jsonl")
    cache(workspace.write(dataset={"path": "test.jsonl"}, edge=EDGE), "dataset.shots=1")
    assert (
        "dataset.shots: cached 1, yours 0\n  To use them: --set dataset.shots=1"
        in workspace.plan().warnings[0]
    )
    train.write_text(json.dumps({"question": "Another example?", "answer": 1}))
    assert "the examples or wording" in workspace.plan("dataset.shots=1").warnings[0]


def test_changed_weights_are_an_explained_miss(workspace):
    (workspace.folder / "model").mkdir()
    weights = workspace.folder / "model" / "model.safetensors"
    weights.write_text("before")
    cache(workspace.write(edge=EDGE | {"model": "model"}))
    weights.write_text("after training")
    assert "the model's files have changed" in workspace.plan().warnings[0]


def test_the_cost_ceiling_covers_only_what_will_be_generated(workspace):
    workspace.write("cloud-only", cloud=CLOUD | {"max_tokens": 100, "price": {"input": 1e6, "output": 2e6}})
    each = len("What is 0 + 1?") + 64 + 2 * 100
    assert workspace.plan().max_cloud_cost_usd == 10 * each
    assert workspace.plan("cloud.price=null").max_cloud_cost_usd is None
    cache(workspace, "dataset.limit=4")
    assert workspace.plan().max_cloud_cost_usd == 6 * each
    assert workspace.plan(cache_mode="remeasure").max_cloud_cost_usd == 10 * each


def test_a_missing_key_stops_only_the_runs_that_would_need_it(workspace):
    """Only planned, so nothing is sent to this address."""
    cloud = CLOUD | {"base_url": "https://cloud.invalid/v1", "api_key_env": "ABSENT_KEY"}
    workspace.write(edge=EDGE, cloud=cloud, sweep={"router.name": ["cloud-only", "edge-only", "oracle"]})
    assert ["ABSENT_KEY is not set" in (run.obstacle or "") for run in workspace.plan().runs] == [
        True,
        False,
        True,
    ]
    cache(workspace)
    assert not any(run.obstacle for run in workspace.plan().runs)


def test_a_server_on_this_machine_needs_no_key(workspace):
    plan = workspace.write("cloud-only", cloud=CLOUD | {"api_key_env": "ABSENT_KEY"}).plan()
    assert plan.runs[0].obstacle is None
    assert "carry no key" in plan.warnings[0]


def test_the_oracle_needs_gold_answers(workspace):
    workspace.questions([{"question": "Write a poem."}])
    with pytest.raises(InputError, match="oracle needs every question graded"):
        workspace.write("oracle", edge=EDGE, cloud=CLOUD).plan()


def test_a_backend_name_that_fixes_the_method_shares_its_cache_and_its_near_miss_can_be_mended(
    workspace, tiny_llama
):
    workspace.write(edge={"backend": "huggingface", "model": tiny_llama, "max_tokens": 2})
    asyncio.run(run_here(workspace))
    named = "edge.backend=LadeSpecDec"
    spelt_out = workspace.plan("edge.speculation.method=lookahead").runs[0].sides["edge"]
    assert workspace.plan(named).runs[0].sides["edge"].identity == spelt_out.identity
    mending = [override.argument for override in workspace.plan(named).mendable_miss.overrides]
    assert workspace.plan(named, *mending).runs[0].sides["edge"].cached == 10


def test_answers_from_another_gguf_file_are_offered_by_its_name(workspace):
    for name in ("q8.gguf", "q4.gguf"):
        (workspace.folder / name).write_text(f"GGUF {name}")
    cache(workspace.write(edge={"backend": "llamacpp", "model": "q8.gguf"}), cache_mode="only")
    (miss,) = workspace.plan("edge.model=q4.gguf", cache_mode="only").near_misses
    assert miss.remedy == f"To use them: --set edge.model={workspace.folder / 'q8.gguf'}"
