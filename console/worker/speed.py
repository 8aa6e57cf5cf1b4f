"""The speed task: one model and one set of prompts, with no speculation and with each method in turn."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import starmap

from console.analysis.speed import Entry, Lap, compare
from console.backends.base import Backend, Ready
from console.backends.create import create_backend
from console.backends.huggingface import HuggingFaceBackend
from console.backends.measure import measure
from console.config.sides import HuggingFaceSettings, LocalSettings
from console.config.speculation import Speculation
from console.engine.checkpoint import fetch
from console.errors import BackendError, RequestError
from console.events import Event, Progressed, Reported, Warned, encode
from console.records import Answer, Question
from console.speculation.heads import read_head
from console.store.answers import AnswerCache
from console.store.database import Store
from console.store.weights import identify
from console.tasks import SpeedTask
from console.text import counted
from console.worker.errand import failure, until_stopped
from console.worker.link import Link
from console.worker.reaper import start_reaper


@dataclass
class _Contender:
    settings: LocalSettings
    entry: Entry
    started: tuple[Backend, Ready] | None = None

    async def close(self) -> None:
        if started := self.started:
            self.started = None
            await started[0].close()


async def run(task: SpeedTask, link: Link) -> None:
    race = Race(task, lambda event: link.send(encode(event)))
    try:
        end = await until_stopped(race.run(), link)
    except Exception as error:
        end = failure(error, task.log)
    if race.entries:
        link.send(encode(Reported(asdict(compare(race.entries)))))
    link.send(encode(end))
    await race.close()


class Race:
    def __init__(self, task: SpeedTask, emit: Callable[[Event], None]) -> None:
        self._task, self._emit = task, emit
        self._contenders: list[_Contender] = []
        size = task.settings.concurrency
        self._groups = [task.questions[first : first + size] for first in range(0, len(task.questions), size)]
        self._resident = isinstance(task.settings, HuggingFaceSettings)
        """Our engine holds every method at once, on one copy of the weights. vLLM needs an engine for each."""

    @property
    def entries(self) -> list[Entry]:
        return [contender.entry for contender in self._contenders]

    async def run(self) -> None:
        self._emit(Progressed("load", 0, "reading the drafts"))
        self._contenders = _contenders(self._task, await asyncio.to_thread(_from_drafts, self._task))
        places = range(len(self._groups))
        rounds = [places[i : i + 1] for i in places] if self._resident else [places[::2], places[1::2]]
        with Store(self._task.store) as store:
            for number, groups in enumerate(filter(None, rounds)):
                # Each round starts with another method, so that a machine that drifts favours none.
                turn = number % len(self._contenders)
                order = self._contenders[turn:] + self._contenders[:turn]
                for contender in order if self._resident or not number else self._contenders[::-1]:
                    await self._take_turn(contender, groups, store)

    async def close(self) -> None:
        for contender in self._contenders:
            await contender.close()

    async def _take_turn(self, contender: _Contender, groups: range, store: Store) -> None:
        if contender.entry.error:
            return
        try:
            for group in groups:
                await self._time(contender, group, store)
        except BackendError as error:
            if contender is self._contenders[0]:
                raise
            contender.entry.error = failure(error, self._task.log).error
        if not self._resident or contender.entry.error:
            await contender.close()

    async def _time(self, contender: _Contender, group: int, store: Store) -> None:
        settings, questions = contender.settings, self._groups[group]
        backend, ready = contender.started or await self._start(contender)
        self._say("measure", contender)

        answers: dict[int, Answer] = {}

        async def ask(place: int, question: Question) -> None:
            try:
                answers[place] = await measure(
                    backend, settings.messages(question), settings.sampling, ready.conditions
                )
            except RequestError as error:
                self._emit(Warned(f"question {question.id} is left out: {error}"))

        started = time.perf_counter()
        try:
            await asyncio.gather(*starmap(ask, enumerate(questions)))
            if answers:
                in_order = [answers[place] for place in sorted(answers)]
                contender.entry.laps[group] = Lap(time.perf_counter() - started, in_order)
        finally:
            # Outside the lap's time. They are never read here, but a later run can use them.
            cache = AnswerCache(store, identify(store, settings))
            for place, answer in answers.items():
                cache.add(questions[place], self._task.prompt_style, answer)

    async def _start(self, contender: _Contender) -> tuple[Backend, Ready]:
        self._say("load", contender)
        settings, plain = contender.settings, self._contenders[0].started
        backend: Backend
        if isinstance(settings, HuggingFaceSettings):
            loaded = plain[0].model if plain and isinstance(plain[0], HuggingFaceBackend) else None
            backend = HuggingFaceBackend(settings, loaded)
        else:
            start_reaper()
            backend = await asyncio.to_thread(create_backend, settings)
        try:
            contender.started = (
                backend,
                await backend.start(lambda phase, share=None: self._say(phase, contender)),
            )
        except BackendError:
            await backend.close()
            raise
        contender.entry.in_effect = contender.started[1].in_effect
        for warning in contender.started[1].warnings:
            self._emit(Warned(warning))
        return contender.started

    def _say(self, stage: str, contender: _Contender) -> None:
        running = [entry for entry in self.entries if not entry.error]
        share = sum(len(entry.laps) for entry in running) / len(running) / len(self._groups)
        done = sum(len(lap.answers) for lap in contender.entry.laps.values())
        self._emit(Progressed(stage, share, f"{contender.entry.name}, {counted(done, 'prompt')} done"))


def _from_drafts(task: SpeedTask) -> list[Speculation]:
    """Each checkpoint says by its tensors which method it is for."""
    kind = type(task.settings.speculation)
    return [kind(method=read_head(fetch(name)).method, draft_model=name) for name in task.drafts]


def _contenders(task: SpeedTask, drafts: list[Speculation]) -> list[_Contender]:
    methods = [task.settings.speculation]
    for method in (*task.methods, *drafts):
        methods.append(method)
        if method.draft_model and hasattr(method, "with_lookup"):
            methods += [method.model_copy(update={"with_lookup": shared}) for shared in (False, True)]
    contenders: list[_Contender] = []
    for method in dict.fromkeys(methods):
        name = method.label
        if clashes := sum(other.settings.speculation.label == name for other in contenders):
            name += f" ({clashes + 1})"
        written = {"method": method.method} | method.model_dump(exclude_defaults=True)
        contenders.append(
            _Contender(task.settings.model_copy(update={"speculation": method}), Entry(name, written))
        )
    return contenders
