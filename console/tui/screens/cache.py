"""Cache: every cached config, nearest first, with its difference from the current settings."""

from dataclasses import dataclass
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.widgets import DataTable, Static

from console.config.diff import compare, differences, distance, overrides_to_match
from console.config.document import JobDocument
from console.config.identity import Identity
from console.config.resolve import resolve
from console.config.sides import SideSettings
from console.errors import OperatorError
from console.records import SIDES, Answer, Side
from console.run.tables import Rows, when
from console.store.catalog import CachedConfig, cached_configs, latest_answers
from console.store.database import Store
from console.store.weights import identify
from console.text import counted, duration, one_line
from console.tui.drawing import MUTED, diff_lines, fill, lines, literal
from console.tui.screens.base import TabScreen
from console.tui.screens.dialogs import Detail, answer_sections

_ANSWERS_SHOWN = 200


@dataclass(frozen=True)
class _Current:
    settings: SideSettings
    identity: Identity


class CacheScreen(TabScreen):
    MODE = "cache"
    AUTO_FOCUS = "#configs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "other_side", "Compare with edge/cloud"),
        Binding("r", "reload", "Refresh"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._side: Side = "edge"
        self._current: dict[Side, list[_Current]] = {}
        """A side has several settings in a sweep."""
        self._configs: list[CachedConfig] = []
        self._answers: list[tuple[str, Answer]] = []
        self._problem: str | None = None

    def compose_body(self) -> ComposeResult:
        with Container(id="cache-top"):
            yield DataTable(id="configs", cursor_type="row", classes="panel")
            with VerticalScroll(id="diff-panel", classes="panel"):
                yield Static(id="diff")
        yield DataTable(id="answers", cursor_type="row", classes="panel")

    def on_screen_resume(self) -> None:
        self.action_reload()

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_selected)

    def action_reload(self) -> None:
        self._load(self.shell.document)

    def action_other_side(self) -> None:
        self._side = "cloud" if self._side == "edge" else "edge"
        self.query_one("#configs", DataTable).move_cursor(row=0)
        self._show_configs()

    @work(thread=True)
    def _load(self, document: JobDocument) -> None:
        configs: list[CachedConfig] = []
        current: dict[Side, list[_Current]] = {}
        problem = None
        try:
            with Store(self.shell.store_path, create=False) as store:
                configs = cached_configs(store)
                for spec in resolve(document):
                    for side, settings in (spec.job.sides | spec.idle_sides).items():
                        current.setdefault(side, []).append(_Current(settings, identify(store, settings)))
        except OperatorError as error:
            problem = str(error)
        self.call_later(self._take, configs, current, problem)

    def _take(
        self, configs: list[CachedConfig], current: dict[Side, list[_Current]], problem: str | None
    ) -> None:
        self._configs, self._current, self._problem = configs, current, problem
        if current and self._side not in current:
            self._side = next(iter(current))
        self._show_configs()

    def _nearest(self, config: CachedConfig, side: Side) -> _Current | None:
        options = self._current.get(side, [])
        return min(options, key=lambda option: distance(config.identity, option.identity), default=None)

    def _show_configs(self) -> None:
        def remoteness(config: CachedConfig) -> tuple[bool, int, int]:
            current = self._nearest(config, self._side)
            return *(distance(config.identity, current.identity) if current else (True, 0)), -config.answers

        self._configs.sort(key=remoteness)
        rows = [
            [
                self._model_name(config),
                config.identity.fields["backend"],
                f"{config.answers:,}",
                self._gap(config),
            ]
            for config in self._configs
        ]
        table = self.query_one("#configs", DataTable)
        table.border_title = f"Cached configs, nearest to the {self._side} first"
        table.border_subtitle = counted(sum(config.answers for config in self._configs), "answer")
        fill(table, Rows(["model", "backend", ">answers", "differs"], rows), width=22)
        self._show_selected()

    @staticmethod
    def _model_name(config: CachedConfig) -> str:
        return str(config.identity.fields["model"]).rpartition("/")[2]

    def _gap(self, config: CachedConfig) -> str:
        for side in (self._side, *SIDES):
            if (current := self._nearest(config, side)) and not differences(
                config.identity, current.identity
            ):
                return f"= {side}"
        current = self._nearest(config, self._side)
        return counted(len(differences(config.identity, current.identity)), "field") if current else "n/a"

    @property
    def _selected(self) -> CachedConfig | None:
        row = self.query_one("#configs", DataTable).cursor_row
        return self._configs[row] if row < len(self._configs) else None

    @on(DataTable.RowHighlighted, "#configs")
    def _show_selected(self) -> None:
        self._show_diff()
        if config := self._selected:
            self._load_answers(config)
        else:
            self._show_answers(None, [])

    def _show_diff(self) -> None:
        view, config = self.query_one("#diff", Static), self._selected
        self.query_one("#diff-panel").border_title = f"Against the {self._side} in Set up"
        current = self._nearest(config, self._side) if config else None
        if self._problem:
            view.update(literal(self._problem, "$text-error"))
        elif config is None:
            view.update(literal("Nothing is cached yet. Press F2, then ctrl+r, to run a job.", MUTED))
        elif current is None:
            view.update(
                literal(f"The job has no {self._side}. Press s to compare with its other side.", MUTED)
            )
        else:
            view.update(self._diff(config, current, view.size.width))

    def _diff(self, config: CachedConfig, current: _Current, width: int) -> Content:
        rows = compare(config.identity, current.identity)
        answers, differing = counted(config.answers, "answer"), sum(row.differs for row in rows)
        verdict = literal(
            f"HIT: the same settings, so the {self._side} can use {answers}.", "bold $text-success"
        )
        notes = [f"Id {config.identity.short_key}. Newest answer: {when(config.newest_at)}."]
        notes += ["Imported from Ianvs, which records no address or dtype."] * config.identity.imported
        if differing:
            text = f"MISS in {counted(differing, 'field')}, so the {self._side} will not use {answers}."
            verdict = literal(text, "bold $text-warning")
            if overrides := overrides_to_match(
                self._side, config.identity, current.identity, current.settings
            ):
                notes.insert(0, f"To match: {' '.join(map(str, overrides))}")
        return lines(verdict, diff_lines(rows, width), literal("\n".join(notes), MUTED))

    @work(thread=True)
    def _load_answers(self, config: CachedConfig) -> None:
        try:
            with Store(self.shell.store_path, create=False) as store:
                answers = latest_answers(store, config.id, _ANSWERS_SHOWN)
        except OperatorError as error:
            self.notify(one_line(str(error), 400), severity="error", markup=False)
        else:
            self.call_later(self._show_answers, config, answers)

    def _show_answers(self, config: CachedConfig | None, answers: list[tuple[str, Answer]]) -> None:
        if config != self._selected:
            return  # The cursor has moved on.
        self._answers = answers
        table = self.query_one("#answers", DataTable)
        table.border_title = f"Newest {len(answers):,} of {config.answers:,} answers" if config else "Answers"
        rows = [
            [
                f"{a.usage.completion_tokens:,}",
                duration(a.timing.latency_s),
                a.finish_reason,
                question,
                a.text,
            ]
            for question, a in answers
        ]
        room = max((table.size.width - 32) // 2, 14)
        fill(table, Rows([">tokens", ">latency", "finish", "question", "reply"], rows), width=room)

    @on(DataTable.RowSelected, "#configs")
    def _go_to_answers(self) -> None:
        self.query_one("#answers").focus()

    @on(DataTable.RowSelected, "#answers")
    def _open_answer(self, event: DataTable.RowSelected) -> None:
        question, answer = self._answers[event.cursor_row]
        self.app.push_screen(Detail("Cached answer", {"Question": question, **answer_sections(answer)}))
