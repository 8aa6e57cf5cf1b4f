"""The inspector's ways to import, export and delete answers."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from console.config.values import path
from console.files import require_new
from console.run import moving
from console.store import transfer
from console.store.catalog import CachedConfig
from console.store.database import Store
from console.text import counted
from console.tui.dialogs.ask import Ask, Field
from console.tui.dialogs.browse import Browse
from console.tui.dialogs.confirm import Confirm
from console.tui.dialogs.detail import Detail

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp


async def delete(app: "ConsoleApp", config: CachedConfig) -> None:
    def run() -> None:
        with Store(app.store_path) as store:
            transfer.delete_configs(store, [config.id])

    identity = config.identity
    text = f"{identity.fields['model']} on {identity.fields['backend']}: {identity.other_settings}\n\n"
    question = Confirm(
        f"Delete {identity.short_key}?", text + moving.deletion_warning(config.answers), "Delete", True
    )
    if await app.push_screen_wait(question):
        await asyncio.to_thread(run)
        app.tell(f"Deleted {counted(config.answers, 'answer')}.")


async def take_in(app: "ConsoleApp") -> None:
    def run(source: Path) -> dict[str, str | None]:
        if source.is_file() and source.suffix.lower() != ".json":
            with Store(app.store_path) as store:
                return {str(source): moving.merged_text(transfer.merge(store, source))}
        results = moving.import_caches(app.store_path, source)
        problems = "\n".join(problem for result in results for problem in result.problems)
        return {str(source): "\n".join(map(str, results)), "Warnings": problems or None}

    browse = Browse("Import a store, or an Ianvs cache.json or workspace", (".json", ".db", ".sqlite"), True)
    if chosen := await app.push_screen_wait(browse):
        app.tell("Importing…")
        app.push_screen(
            Detail("Imported", await asyncio.to_thread(run, Field("The path", parse=path).value(chosen)))
        )


async def export(app: "ConsoleApp", config: CachedConfig) -> None:
    choices = (f"this config's {counted(config.answers, 'answer')}", "every answer, and the runs")

    def run(file: Path, what: str) -> str:
        require_new(file)
        with Store(app.store_path, create=False) as store:
            count = moving.export(store, [config] if what == choices[0] else [], file)
        return f"Wrote {counted(count, 'answer')} to {file.absolute()}"

    fields = [Field("File", "export.db", path), Field("What", choices=choices)]
    if done := await app.push_screen_wait(
        Ask("Export", "A new store, or for a name in .json an Ianvs cache.", fields, run)
    ):
        app.tell(done)
