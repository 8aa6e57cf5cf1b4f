"""Small pieces of display. Text from models, files and errors passes through `literal` or `cell`."""

from rich.text import Text
from textual.content import Content
from textual.widgets import DataTable

from console.config.diff import FieldDiff, shown
from console.records import Side
from console.run.tables import Rows
from console.text import one_line, printable

SIDE_STYLES: dict[Side, str] = {"edge": "$text-primary", "cloud": "$text-accent"}
MUTED = "$foreground 65%"


def literal(text: str, style: str = "") -> Content:
    """Never parsed as markup, which would swallow `[A]` and choke on `[/INST]`."""
    return Content.styled(printable(text), style)


def lines(*parts: Content) -> Content:
    return Content("\n").join(parts)


def cell(text: str, width: int = 200, style: str = "") -> Text:
    return Text(one_line(text, width), style=style, no_wrap=True)


def bar(share: float | None, width: int, style: str) -> Content:
    filled = round(min(max(share or 0.0, 0.0), 1.0) * width)
    return Content.assemble(("█" * filled, style), ("░" * (width - filled), "$foreground 25%"))


def labelled(label: str, value: str | Content, width: int) -> Content:
    return literal(label.ljust(width), MUTED) + (literal(value) if isinstance(value, str) else value)


def fill(table: DataTable[Text], rows: Rows, width: int = 200) -> None:
    """Replaces a table's contents, and leaves its cursor and scroll position where they were."""
    cursor, scroll = table.cursor_row, table.scroll_offset
    table.clear(columns=True)
    right = [name.startswith(">") for name in rows.columns]

    def cells(row: list[str]) -> list[Text]:
        texts = [cell(value, width) for value in row]
        for text, figures in zip(texts, right, strict=True):
            text.justify = "right" if figures else "left"
        return texts

    table.add_columns(*cells([name.removeprefix(">") for name in rows.columns]))
    table.add_rows(cells(row) for row in rows.rows)
    table.move_cursor(row=cursor, scroll=False)
    table.scroll_to(scroll.x, scroll.y, animate=False)


def diff_lines(rows: list[FieldDiff], width: int) -> Content:
    """Cached values beside current ones. A `~` marks each difference, for terminals without colour."""
    name_width = max(len(row.name) for row in rows) + 2
    room = max(width - name_width - 4, 20)
    cached_width = min(max(len(shown(row.cached)) for row in rows), room // 2)
    cached_width = max(cached_width, len("cached"))
    drawn = [literal(f"  {'field':<{name_width}}{'cached':<{cached_width}}  yours", "bold")]
    for row in rows:
        cached, current = shown(row.cached), shown(row.current)
        fits = len(cached) <= cached_width and len(current) <= room - cached_width
        if not row.differs:
            values = (
                f"{one_line(cached, cached_width):<{cached_width}}  {one_line(current, room - cached_width)}"
            )
            drawn.append(literal(f"  {row.name:<{name_width}}{values}", MUTED))
            continue
        old, new = "bold $text-error on $error-muted", "bold $text-success on $success-muted"
        name = literal(f"~ {row.name:<{name_width}}", "bold $text-warning")
        if fits:
            gap = " " * (cached_width - len(cached) + 2)
            drawn.append(name + literal(cached, old) + gap + literal(current, new))
        else:
            # Cut short, two long values would look the same.
            drawn += [
                name,
                literal("    - cached ") + literal(cached, old),
                literal("    + yours  ") + literal(current, new),
            ]
    return lines(*drawn)
