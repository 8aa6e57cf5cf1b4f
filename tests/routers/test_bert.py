import pytest

from console.errors import BackendError, SettingError
from console.events import RouterReady, Warned
from tests.support.in_process import run_here
from tests.support.routing import CLASSIFIER, tiny_classifier


@pytest.fixture
def job(workspace, server):
    return lambda **router: workspace.write(
        {"name": "bert"} | router, edge=server.side(), cloud=server.side(model="large")
    )


@pytest.mark.parametrize(
    ("bias", "route"), [([3.0, 0, 0], "cloud"), ([0, 3.0, 0], "edge"), ([0, 0, 3.0], "edge")]
)
async def test_routellms_label_0_means_that_the_strong_model_wins(job, tmp_path, bias, route):
    ran = await run_here(job(model=tiny_classifier(tmp_path / "bert", bias=bias)))
    assert {outcome.route for outcome in ran.outcomes} == {route}


@pytest.mark.slow
async def test_a_real_classifier_is_read_by_the_named_label_and_scores_once(job, workspace):
    texts = ("I hate this awful sum. What is 1 + 1?", "I love this wonderful sum! What is 2 + 1?")
    workspace.questions({"question": text, "answer": n + 2} for n, text in enumerate(texts))
    first = await run_here(job(model=CLASSIFIER, cloud_label="negative", device="cpu"))
    assert [outcome.route for outcome in first.outcomes] == ["cloud", "edge"]
    assert first.summary.router_in_effect == {"device": "cpu", "cloud_label": "NEGATIVE", "max_length": 512}
    assert workspace.plan("router.threshold=0.9").runs[0].scoring.to_score == 0
    again = await run_here(workspace)
    assert not any(isinstance(event, RouterReady) for event in again.events)
    assert [(o.score, o.router_s) for o in again.outcomes] == [(o.score, o.router_s) for o in first.outcomes]
    assert workspace.plan("router.cloud_label=1").runs[0].scoring.to_score == 2


async def test_a_batch_scores_as_its_questions_do_alone_and_a_cut_is_reported(job, workspace, tmp_path):
    workspace.questions({"question": f"What is {n} + 1?" + " Say." * n, "answer": n + 1} for n in (1, 5, 30))
    together = await run_here(job(model=tiny_classifier(tmp_path / "bert")))
    assert Warned("router: it read only the first 64 tokens of 1 question.") in together.events
    workspace.questions([{"question": together.outcomes[0].question, "answer": 2}])
    alone = await run_here(workspace, "router.max_length=63")
    assert alone.outcomes[0].score == pytest.approx(together.outcomes[0].score, abs=1e-5)


def test_another_classifier_needs_its_label_named_before_anything_loads(job, tmp_path):
    model = tiny_classifier(tmp_path / "bert", 2, id2label={0: "easy", 1: "hard"})
    for label in (None, "difficult"):
        with pytest.raises(SettingError, match="Name the label that means cloud: easy, hard"):
            job(model=model, cloud_label=label).plan()


async def test_a_model_without_a_trained_head_is_refused(job, tiny_llama):
    with pytest.raises(BackendError, match="no trained classification head"):
        await run_here(job(model=tiny_llama, cloud_label="0"))
