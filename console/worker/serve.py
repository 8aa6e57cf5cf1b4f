"""The serve task: the gateway, until it is told to stop."""

from console.gateway.server import run_gateway
from console.tasks import ServeTask
from console.worker.lifecycle import run_task
from console.worker.link import Link
from console.worker.masking import mask_output
from console.worker.reaper import start_reaper


async def run(task: ServeTask, link: Link) -> None:
    if any(settings.starts_processes for settings in task.sides.values()):
        start_reaper()
    await run_task(run_gateway(task, mask_output(task.job, link.emit)), link, task.log)
