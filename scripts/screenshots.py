"""Runs the starter job in the console, on an empty store, and saves each screen to screenshots/."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from console.config.document import JobDocument
from console.tui.app import ConsoleApp

FOLDER = Path(__file__).parents[1] / "screenshots"


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.2)


async def main(store: Path) -> None:
    app = ConsoleApp(JobDocument.load(), store)

    async def save(name: str) -> None:
        await asyncio.sleep(1.5)
        app.save_screenshot(f"{name}.svg", str(FOLDER))

    async with app.run_test(size=(120, 36)) as pilot:
        await until(lambda: app.planned.plan)
        await save("set-up")
        await pilot.press("ctrl+r")
        await until(lambda: app.running and (app.running.state.runs[1].progress > 0.7 or app.running.over))
        await save("live-run")
        await until(lambda: app.screen.query(".headline"))
        await pilot.press("escape", "f4")
        await asyncio.sleep(2)
        await save("decision")
        await pilot.press("down", "down", "down", "down", *["right"] * 18)
        await save("results")
        await pilot.press("f2")
        app.screen.query_one("#edge-max_tokens Input").focus()
        await pilot.press("6", "4", "f5")
        await asyncio.sleep(1)
        await pilot.press("down")
        await save("cache")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # As the default store, it is named in no command on the screen.
        store = os.environ["CLOUDEDGE_DB"] = str(Path(folder) / "store.db")
        asyncio.run(main(Path(store)))
