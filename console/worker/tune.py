"""The tune task: from both sides' recorded answers to a verdict and a policy."""

import asyncio
from dataclasses import asdict, replace

from console.config.tuning import Candidate
from console.errors import BackendError, SettingError
from console.events import Emit, Progressed, Reported
from console.keys import text_key
from console.routers.base import RouterInput
from console.routers.bert import classified_text
from console.routing.scoring import classify
from console.store.database import Store
from console.tasks import TuneTask
from console.tuning.choice import choose
from console.tuning.contenders import Classified
from console.worker.lifecycle import run_task
from console.worker.link import Link

_OWN_ROUTERS = 4


async def run(task: TuneTask, link: Link) -> None:
    await run_task(_tune(task, link.emit), link, task.log)


async def _tune(task: TuneTask, emit: Emit) -> None:
    candidates = task.candidates or [Candidate(task.pairs, task.asked)]
    usable = [one for one in candidates if not one.problem]
    classified, skipped = await _classify(task, usable, emit) if usable else ([], {})
    loop, tried = asyncio.get_running_loop(), []

    def on_router(name: str) -> None:
        tried.append(name)
        share = len(tried) / ((_OWN_ROUTERS + len(classified)) * len(candidates) + 1)
        loop.call_soon_threadsafe(emit, Progressed("tuning", share, name))

    emit(Progressed("tuning", 0, "fitting routers"))
    tuned = await asyncio.to_thread(choose, candidates, classified, on_router)
    emit(Reported(asdict(replace(tuned, skipped=tuned.skipped | skipped))))


async def _classify(task: TuneTask, usable: list[Candidate], emit: Emit) -> tuple[Classified, dict[str, str]]:
    if not task.classifiers:
        return [], {"bert": "it is tried only when the job names it, since it has a classifier to download."}
    alike = zip(*(one.pairs for one in usable), strict=True)
    pairs = [pair for same in alike if (pair := next((one for one in same if one.decidable), None))]
    inputs = [RouterInput(pair.question, conversation=pair.conversation) for pair in pairs]
    texts = [classified_text(pair.question, pair.conversation) for pair in pairs]
    classified: Classified = []
    skipped = {}
    with Store(task.store) as store:
        for settings in task.classifiers:
            name = "bert" if len(task.classifiers) == 1 else f"bert with {settings.model}"
            try:
                scores = await classify(settings, inputs, store, task.cache_mode, emit)
                classified.append((settings, {text: scores[text_key(text)] for text in texts}))
            except KeyError:
                skipped[name] = "its scores are not all cached, and --cache-only loads no classifier."
            except BackendError as error:
                skipped[name] = error.reason or str(error)
            except SettingError as error:
                skipped[name] = str(error)
    return classified, skipped
