"""The serve task: the gateway, until it is told to stop."""

from console.config.vllm import VllmSettings
from console.events import encode
from console.gateway.server import serve
from console.tasks import ServeTask
from console.worker.errand import run_errand
from console.worker.link import Link
from console.worker.reaper import start_reaper


async def run(task: ServeTask, link: Link) -> None:
    if any(isinstance(settings, VllmSettings) for settings in task.sides.values()):
        start_reaper()
    await run_errand(serve(task, lambda event: link.send(encode(event))), link, task.log)
