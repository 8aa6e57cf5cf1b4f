"""What the `cache` commands found or did, as plain text."""

from collections.abc import Iterator

from rich.text import Text

from console.config.diff import shown
from console.operations.cache import CacheDiff
from console.store.catalog import CachedConfig
from console.store.transfer import Merged
from console.text import counted, printable
from console.views.run import when
from console.views.table import Rows


def config_rows(configs: list[CachedConfig]) -> Rows:
    rows = []
    for config in configs:
        identity = config.identity
        names = [identity.short_key, str(identity.fields["model"]), str(identity.fields["backend"])]
        rows.append([*names, f"{config.answers:,}", when(config.newest_at), identity.other_settings])
    return Rows(["id", "model", "backend", ">answers", "newest", "settings"], rows)


def merged_text(merged: Merged) -> str:
    text = f"{counted(merged.added, 'answer')} and {counted(merged.runs, 'run')} added"
    text += f", {merged.already_held:,} already held"
    if merged.conflicts:
        text += f". {merged.conflicts:,} differ from an answer here: both are kept, and the newer is served."
    return text


def deletion_warning(answers: int) -> str:
    return f"This deletes {counted(answers, 'answer')} for good. Past runs keep their figures."


def diff_parts(diff: CacheDiff) -> Iterator[str | Text]:
    if not diff.comparisons:
        yield "Nothing is cached yet."
    for found in diff.comparisons:
        identity = found.config.identity
        verdict = f"differs in {counted(len(found.differing), 'field')}" if found.differing else "the same"
        held = counted(found.config.answers, "imported answer" if identity.imported else "answer")
        title = f"{identity.short_key} ({identity.fields['model']}, {held}) against {found.against}"
        yield Text(printable(f"{title}: {verdict}"), "bold")
        for row in found.differing:
            values = (f"- {shown(row.cached)}", "red"), "  ", (f"+ {shown(row.current)}", "green")
            yield Text.assemble(f"  {printable(row.name)}: ", *values)
        if found.overrides:
            yield f"  To use them: {' '.join(map(str, found.overrides))}"
