"""Runs a job through the real pipeline with one field set, and records what happened."""

import io
import json
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from console.backends.llama_cpp_server import Server as LlamaServer
from console.cli.printing import print_plan, terminal
from console.config.registry import ROUTERS
from console.config.yaml_text import inline
from console.engine.lean import LeanRunner
from console.errors import BackendError
from console.telemetry.pressure import Pressure, PressureMonitor
from tests.guard.cases import section_of
from tests.support.in_process import run_here
from tests.support.llama_cpp import tiny_file
from tests.support.models import THINKING_TEMPLATE, TURNS, give_own_code, thinking_model, tiny_model
from tests.support.pairs import paired, unpaired, write_record
from tests.support.routing import fitted_file, tiny_classifier, weak
from tests.support.server import Refusal, adds_one, asked_number, usage


@dataclass
class Observed:
    failed: bool
    answered: int
    replies: list
    statuses: list
    routes: list
    scores: list
    ids: list
    golds: list
    subjects: list
    spent_usd: float | None
    generated_again: int | None
    widest_pass: int
    tokens_computed: int
    trees: list
    drafts: list
    rounds: list
    drafted_ahead: bool
    reused_tokens: list
    servers: list
    engines: list
    engine_requests: list
    api_requests: list
    api_keys: set
    api_paths: set
    most_at_once: int
    plan_title: str | None


class Lab:
    def __init__(self, workspace, serve, llama, vllm, monkeypatch):
        self._workspace, self._llama, self._vllm, self._monkeypatch = workspace, llama, vllm, monkeypatch
        self._passes, self._llama_servers, self._attempts = [], [], Counter()
        self._servers = {
            "server": serve(),
            "slow server": serve(lambda body: adds_one(body, wait_s=0.15)),
            "flaky server": serve(self._fails_once),
            "unsure server": serve(weak),
            "caching server": serve(
                lambda body: [*adds_one(body), usage(10, 4, prompt_tokens_details={"cached_tokens": 8})]
            ),
        }
        self._build = cache(self._make)
        forward = LeanRunner.forward
        monkeypatch.setattr(
            LeanRunner, "forward", lambda me, spans: self._passes.append(spans) or forward(me, spans)
        )
        close = LlamaServer.close
        monkeypatch.setattr(LlamaServer, "close", lambda me: self._note_server(me) or close(me))
        for name, value in {
            "FIRST_KEY": "1",
            "SECOND_KEY": "2",
            "OPENAI_BASE_URL": self._servers["server"].url,
        }.items():
            monkeypatch.setenv(name, value)
        # Whatever this machine's sensors are, the lab's all read 50.
        readings = Pressure(50, 50, temperature_c=50, battery_percent=50, plugged_in=False)
        monkeypatch.setattr(PressureMonitor, "read", lambda me: readings)
        vllm.platform.device_type = "cuda"
        for name, numbers in (("test", range(6)), ("train", range(6, 9))):
            rows = (json.dumps({"question": f"What is {n} + 1?", "answer": n + 1}) for n in numbers)
            (workspace.folder / f"{name}.jsonl").write_text("\n".join(rows))

    def _note_server(self, server):
        """Its threads and slots, as its own log gives them."""
        self._llama_servers.append(re.findall(r"system_info: n_threads = \d+|n_seq_max += \d+", server.said))

    def _fails_once(self, body):
        self._attempts[asked_number(body)] += 1
        return (
            adds_one(body)
            if self._attempts[asked_number(body)] > 1
            else Refusal(503, headers={"retry-after": "0"})
        )

    def _make(self, name):
        folder = self._workspace.folder
        if name in self._servers:
            return self._servers[name].url
        if name == "table":
            rows = [
                "question,again,answer,pick,these,those,subject,kind",
                "What is 4 + 1? é,What is 5 + 1?,5,1,x|y,y|z,sums,a",
                "What is 6 + 1?,What is 7 + 1?,7,1,x|y,y|z,more sums,b",
            ]
            (folder / "table.csv").write_text("\n".join(rows), encoding="cp1252")
            return str(folder / "table.csv")
        if name == "record":
            return str(write_record(folder, [paired(1), unpaired(2)]))
        if name == "own code":
            give_own_code(Path(shutil.copytree(self._llama, folder / "own")), self._monkeypatch)
            return str(folder / "own")
        if name == "hub model":
            return self._on_the_hub(tiny_model)
        if name == "hub gguf":
            return self._on_the_hub(lambda to, seed: tiny_file(to / "tiny-F16.gguf", seed=seed)) + ":F16"
        if name.endswith("gguf"):
            template = THINKING_TEMPLATE if "thinking" in name else TURNS
            return tiny_file(folder / f"{name}.gguf", template, seed=int("other" in name))
        if name == "llama-server":
            return shutil.which(name)
        if name.endswith("classifier"):
            return tiny_classifier(folder / name, seed=len(name))
        if name.endswith("fitted"):
            return fitted_file(folder / name, hard=lambda n: n % len(name) == 0)
        if name == "thinking llama":
            return thinking_model(folder / "thinking")
        if name == "other llama":
            return tiny_model(folder / "other", seed=1)
        return self._llama if name == "llama" else str(folder / f"{name.removesuffix(' file')}.jsonl")

    def _on_the_hub(self, make):
        """As if two revisions had been downloaded."""
        cache = self._workspace.folder / "hub"
        repository = cache / "models--org--tiny"
        (repository / "refs").mkdir(parents=True)
        for number in (1, 2):
            make(repository / "snapshots" / (str(number) * 40), seed=number)
            (repository / "refs" / f"v{number}").write_text(str(number) * 40)
        self._monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
        self._monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        return "org/tiny"

    def _value(self, value):
        return self._build(value[1:-1]) if isinstance(value, str) and value.startswith("<") else value

    async def observe(self, field, value, case):
        """What the case says to watch, with the field at this value and an empty store."""
        owner, _, name = field.partition(".")
        section, api = section_of(owner), self._servers["server"].side()
        local = {"backend": owner, "model": self._llama, "max_tokens": 8}
        edge = local if owner in ("huggingface", "vllm") else api
        if owner == "llamacpp":
            edge = local | {"model": self._build("gguf")} | ({} if name == "backend" else {"threads": 1})
        edge = self._servers["unsure server"].side() if owner == "cascade" else edge
        router = owner if section == "router" else "edge-only"
        sides = {"edge": edge, "cloud": api | {"model": "large"}}
        if owner == "speculative":
            ours = local | {"backend": "huggingface"}
            # The round trip leaves the edge time to draft ahead.
            sides = {"edge": ours, "cloud": ours, "network": {"rtt_ms": 60}}
        self._workspace.write(router, {"path": "test.jsonl"}, **sides)
        overrides = [
            f"{key if section == 'job' else f'{section}.{key}'}={inline(self._value(given))}"
            for key, given in (*case.given.items(), (name, value))
            # Each router is given only its own fields.
            if (section, name) != ("router", "name") or key in ROUTERS.model(value).model_fields
        ]
        self._forget()
        seen = await self._run(overrides, case.observe)
        may_fail = case.observe in ("failed", "answered")
        assert may_fail or not seen.failed, "a run that fails proves nothing about this field"
        return getattr(seen, case.observe)

    def _forget(self):
        for file in self._workspace.folder.glob("store.db*"):
            (shutil.rmtree if file.is_dir() else Path.unlink)(file)
        for record in (
            self._passes,
            self._llama_servers,
            self._attempts,
            self._vllm.engines,
            self._vllm.requests,
        ):
            record.clear()
        for server in self._servers.values():
            server.forget()

    async def _run(self, overrides, watched):
        ran = again = title = None
        try:
            ran = await run_here(self._workspace, *overrides)
        except* BackendError:
            pass
        if watched == "generated_again":
            again = (await run_here(self._workspace, *overrides)).summary.edge.generated
        if watched == "plan_title":
            console = terminal(io.StringIO())
            print_plan(self._workspace.plan(*overrides), console, console)
            title = console.file.getvalue().splitlines()[0]
        outcomes = ran.outcomes if ran else []
        of_drafts = [one.answer.drafts for one in outcomes if one.answer and one.answer.drafts]
        return Observed(
            failed=ran is None,
            answered=self._workspace.stored_answers(),
            replies=[
                (o.answer.text, [round(p, 3) for p in o.answer.logprobs or ()]) for o in outcomes if o.answer
            ],
            statuses=[outcome.status for outcome in outcomes],
            routes=[outcome.route for outcome in outcomes],
            scores=[outcome.score for outcome in outcomes],
            ids=[outcome.id for outcome in outcomes],
            golds=[outcome.gold for outcome in outcomes],
            subjects=list(ran.summary.subjects) if ran else [],
            spent_usd=ran and ran.summary.spent_usd,
            generated_again=again,
            # The first two passes are the check at load.
            widest_pass=max((len(spans) for spans in self._passes[2:]), default=0),
            tokens_computed=sum(len(span.tokens) for spans in self._passes for span in spans),
            trees=[(span.tokens, span.tree) for spans in self._passes for span in spans if span.tree],
            drafts=[outcome.answer.drafts for outcome in outcomes if outcome.answer],
            rounds=[drafts.passes for drafts in of_drafts],
            drafted_ahead=any(drafts.made_ahead for drafts in of_drafts),
            reused_tokens=[outcome.answer.usage.reused_tokens for outcome in outcomes if outcome.answer],
            servers=list(self._llama_servers),
            engines=list(self._vllm.engines),
            engine_requests=sorted(map(repr, self._vllm.requests)),
            api_requests=sorted(
                (name, repr(body)) for name, one in self._servers.items() for body in one.bodies
            ),
            api_keys={headers.get("authorization") for headers in self._servers["server"].headers},
            api_paths={headers[":path"] for headers in self._servers["server"].headers},
            most_at_once=self._servers["slow server"].most_at_once,
            plan_title=title,
        )


async def takes_effect(lab, field, case):
    before, again, after = [
        await lab.observe(field, value, case) for value in (case.before, case.before, case.after)
    ]
    assert before == again, "this observation varies by itself, so a difference would prove nothing"
    return before != after
