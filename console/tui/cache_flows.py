"""The inspector's ways to import, export and delete answers."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from console.config.values import path
from console.operations import cache
from console.store.catalog import CachedConfig
from console.text import counted
from console.tui.dialogs.ask import Ask, Field
from console.tui.dialogs.browse import Browse
from console.tui.dialogs.confirm import Confirm
from console.tui.dialogs.detail import Detail
from console.views.cache import deletion_warning, merged_text

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp


async def delete(app: "ConsoleApp", config: CachedConfig) -> None:
    identity = config.identity
    text = f"{identity.fields['model']} on {identity.fields['backend']}: {identity.other_settings}\n\n"
    question = Confirm(
        f"Delete {identity.short_key}?", text + deletion_warning(config.answers), "Delete", True
    )
    if await app.push_screen_wait(question):
        deleted = await asyncio.to_thread(cache.delete_answers, cache.CacheListing(app.store_path, [config]))
        app.tell(_with_warnings(f"Deleted {counted(config.answers, 'answer')}.", deleted.warnings))


async def take_in(app: "ConsoleApp") -> None:
    def run(source: Path) -> dict[str, str | None]:
        if source.is_file() and source.suffix.lower() != ".json":
            return {
                str(file): merged_text(one)
                for file, one in cache.merge_stores(app.store_path, [source]).merged
            }
        result = cache.import_answers(app.store_path, source)
        return {
            str(source): "\n".join(map(str, result.files)),
            "Warnings": "\n".join(result.warnings) or None,
        }

    browse = Browse("Import a store, or an Ianvs cache.json or workspace", (".json", ".db", ".sqlite"), True)
    if chosen := await app.push_screen_wait(browse):
        app.tell("Importing…")
        app.push_screen(
            Detail("Imported", await asyncio.to_thread(run, Field("The path", parse=path).value(chosen)))
        )


async def export(app: "ConsoleApp", config: CachedConfig) -> None:
    choices = (f"this config's {counted(config.answers, 'answer')}", "every answer, and the runs")

    def run(file: Path, what: str) -> str:
        written = cache.export_answers(
            app.store_path, file, [config.identity.key] if what == choices[0] else []
        )
        return _with_warnings(
            f"Wrote {counted(written.answers, 'answer')} to {file.absolute()}", written.warnings
        )

    fields = [Field("File", "export.db", path), Field("What", choices=choices)]
    if done := await app.push_screen_wait(
        Ask("Export", "A new store, or for a name in .json an Ianvs cache.", fields, run)
    ):
        app.tell(done)


def _with_warnings(done: str, warnings: list[str]) -> str:
    return "\n".join([done, *(f"Warning: {warning}" for warning in warnings)])
