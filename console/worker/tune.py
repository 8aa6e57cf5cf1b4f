"""The tune task: from both sides' recorded answers to a verdict and a policy."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace

from console.analysis.candidates import Classified
from console.analysis.tuning import tune
from console.errors import BackendError, SettingError
from console.events import Event, Progressed, Reported, encode
from console.pipeline.scoring import classify
from console.records import text_key
from console.store.database import Store
from console.tasks import TuneTask
from console.worker.errand import run_errand
from console.worker.link import Link

_OWN_ROUTERS = 4


async def run(task: TuneTask, link: Link) -> None:
    await run_errand(_tune(task, lambda event: link.send(encode(event))), link, task.log)


async def _tune(task: TuneTask, emit: Callable[[Event], None]) -> None:
    classified, skipped = await _classify(task, emit)
    loop, tried = asyncio.get_running_loop(), []

    def on_router(name: str) -> None:
        tried.append(name)
        share = len(tried) / (_OWN_ROUTERS + len(classified) + 1)
        loop.call_soon_threadsafe(emit, Progressed("tuning", share, name))

    emit(Progressed("tuning", 0, "fitting routers"))
    tuned = await asyncio.to_thread(tune, task.pairs, task.asked, classified, on_router)
    emit(Reported(asdict(replace(tuned, skipped=tuned.skipped | skipped))))


async def _classify(task: TuneTask, emit: Callable[[Event], None]) -> tuple[Classified, dict[str, str]]:
    if not task.classifiers:
        return [], {"bert": "it is tried only when the job names it, since it has a classifier to download."}
    questions = [pair.question for pair in task.pairs]
    classified: Classified = []
    skipped = {}
    with Store(task.store) as store:
        for settings in task.classifiers:
            name = "bert" if len(task.classifiers) == 1 else f"bert with {settings.model}"
            try:
                scores = await classify(settings, questions, store, task.cache_mode, emit)
                classified.append((settings, {text: scores[text_key(text)] for text in questions}))
            except KeyError:
                skipped[name] = "its scores are not all cached, and --cache-only loads no classifier."
            except (BackendError, SettingError) as error:
                skipped[name] = str(error).removeprefix("router: ")
    return classified, skipped
