import pytest

from console.errors import BackendError, RequestError, TransientError
from console.records import Drafts
from tests.support.api import ask, in_turn
from tests.support.models import user
from tests.support.server import Refusal, chunk, reply, usage


async def test_the_request_carries_the_settings_and_nothing_else(serve):
    server = serve(lambda body: reply("Hello there"))
    answer = await ask(
        server, temperature=0.5, top_p=0.9, max_tokens=7, stop="END", seed=3, extra_body={"top_k": 4}
    )
    assert server.bodies == [
        {
            **{
                "model": "scripted",
                "messages": user("Hi"),
                "max_tokens": 7,
                "temperature": 0.5,
                "top_p": 0.9,
            },
            **{
                "stop": ["END"],
                "seed": 3,
                "top_k": 4,
                "stream": True,
                "stream_options": {"include_usage": True},
            },
        }
    ]
    assert (answer.text, answer.usage.prompt_tokens, answer.usage.estimated) == ("Hello there", 10, False)


async def test_a_key_goes_only_where_the_job_paired_it(serve, monkeypatch):
    server = serve(lambda body: reply("ok"))
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OTHER_KEY", "other-key\n")
    await ask(server)
    await ask(server, api_key_env="OTHER_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    await ask(server)
    sent = [(headers.get("authorization"), headers.get("openai-organization")) for headers in server.headers]
    assert sent == [(None, None), ("Bearer other-key", None), ("Bearer openai-key", "org-1")]


async def test_tokens_are_counted_and_not_chunks(serve):
    script = [chunk("a b c"), 0.02, chunk(" d e f"), 0.02, chunk(" g h i", "stop"), usage(5, 9)]
    answer = await ask(serve(lambda body: script))
    assert (answer.usage.completion_tokens, answer.timing.decode_tokens) == (9, 6)


async def test_the_first_token_is_reasoning_or_text_and_never_the_role(serve):
    script = [
        chunk(role="assistant"),
        0.1,
        chunk(reasoning_content="Hm"),
        0.3,
        chunk("B", "stop"),
        usage(5, 2),
    ]
    answer = await ask(serve(lambda body: script))
    assert answer.text == "B"
    assert answer.timing.ttft_s >= 0.1
    assert answer.timing.decode_tokens == 1


async def test_hidden_reasoning_does_not_inflate_the_decoding_rate(serve):
    script = [
        chunk("a"),
        chunk("b", "stop"),
        usage(5, 502, completion_tokens_details={"reasoning_tokens": 500}),
    ]
    answer = await ask(serve(lambda body: script))
    assert (answer.usage.completion_tokens, answer.timing.decode_tokens) == (502, 1)


async def test_without_usage_the_counts_are_labelled_estimates_and_one_token_has_no_rate(serve):
    answer = await ask(
        serve(lambda body: [{"choices": []}, b": ping\n\n", chunk("B", "stop")]), "word " * 300
    )
    assert answer.usage.estimated
    assert 200 < answer.usage.prompt_tokens < 500
    assert (answer.usage.completion_tokens, answer.timing.decode_s) == (1, None)


@pytest.mark.parametrize(
    "fault",
    [
        Refusal(500),
        Refusal(429),
        [chunk("half a rep")],
        [chunk("half"), {"error": {"message": "overloaded"}}],
        [chunk("half", "error")],
        [b"data: <html>\n\n"],
        [chunk("stalled"), 1.5],
    ],
)
async def test_a_transient_fault_is_retried_and_leaves_nothing_in_the_answer(serve, fault):
    server, waits = serve(in_turn(fault, reply("whole reply"))), []
    answer = await ask(server, waits=waits, timeout_s=1)
    assert (answer.text, len(server.bodies), len(waits)) == ("whole reply", 2, 1)


async def test_retry_after_is_obeyed_outside_the_measured_latency(serve):
    server, waits = serve(in_turn(Refusal(429, headers={"retry-after": "1.5"}), reply("ok"))), []
    answer = await ask(server, waits=waits)
    assert waits == [1.5]
    assert server.spans[1][0] - server.spans[0][0] >= 1.5 > answer.timing.latency_s


async def test_the_clients_own_retries_do_not_multiply_ours(serve):
    server = serve(lambda body: Refusal(503, headers={"retry-after": "0"}))
    with pytest.raises(TransientError, match="answered 503"):
        await ask(server, max_retries=2)
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("refusal", "kind", "message"),
    [
        (
            Refusal(401, {"message": "bad key hunter2"}),
            BackendError,
            r"bad key \[key\]\. Check the key in KEY",
        ),
        (Refusal(404), BackendError, "Check the model's name"),
        (Refusal(429, {"code": "insufficient_quota"}), BackendError, "quota is used up"),
        (Refusal(429, headers={"retry-after": "86400"}), BackendError, "wait of 24:00:00"),
        (Refusal(400, {"message": "too long"}), RequestError, "answered 400: too long"),
    ],
)
async def test_a_lasting_fault_is_not_retried(serve, monkeypatch, refusal, kind, message):
    monkeypatch.setenv("KEY", "hunter2")
    server = serve(lambda body: refusal)
    with pytest.raises(kind, match=message):
        await ask(server, api_key_env="KEY")
    assert len(server.bodies) == 1


async def test_a_dead_server_ends_the_run(server):
    server.close()
    with pytest.raises(BackendError, match="cannot be reached"):
        await ask(server, max_retries=0)


async def test_a_content_filter_gives_a_finished_answer(serve):
    answer = await ask(serve(lambda body: Refusal(400, {"type": "content_policy_violation_error"})))
    assert (answer.finish_reason, answer.text, answer.timing.ttft_s) == ("content_filter", "", None)


async def test_a_vllm_servers_speculation_counts_are_kept(serve):
    counts = {"num_draft_tokens": 9, "num_accepted_draft_tokens": 4, "num_spec_steps": 3}
    script = [chunk("a"), chunk("b", "stop"), usage(5, 10) | {"metrics": {"speculative_decoding": counts}}]
    assert (await ask(serve(lambda body: script))).drafts == Drafts(drafted=9, accepted=4, passes=6)


async def test_a_server_that_hangs_up_costs_one_question_and_not_the_run(serve):
    def hang_up(body):
        raise ConnectionResetError

    with pytest.raises(TransientError, match=r"connection to .* broke"):
        await ask(serve(hang_up), max_retries=0)
