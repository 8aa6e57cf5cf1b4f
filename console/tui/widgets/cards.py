"""The Live run screen's figures: progress, routing and throughput."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Sparkline, Static

from console.records import SIDES
from console.run import tables
from console.run.background import BackgroundRun
from console.run.state import RunState
from console.text import clock, dollars, percent, rate
from console.tui.drawing import MUTED, SIDE_STYLES, bar, labelled, lines, literal


class ProgressCard(Static):
    def show(self, run: RunState, notices: list[Content]) -> None:
        counts = f"  {run.tally.reached:,}/{run.questions:,} questions  {clock(run.elapsed_s)}"
        doing = run.activity if run.status == "running" else f"{run.status or 'queued'}"
        loaded = [
            literal(f"{side}: ", SIDE_STYLES[side]) + literal(tables.in_effect_text(in_effect), MUTED)
            for side in SIDES
            if (in_effect := run.summary.side(side).in_effect)
        ]
        speculating = [
            literal(f"{side}: ", SIDE_STYLES[side]) + literal(tables.speculation_text(found))
            for side in SIDES
            if (found := run.speculation(side))
        ]
        self.border_title = literal(f"Run {run.id}: {run.label}" if run.id else run.label)
        self.update(
            lines(
                bar(run.progress, max(self.size.width - len(counts), 10), "$text-success") + literal(counts),
                literal(doing, "bold") + literal(f"   {tables.counts_text(run.summary)}", MUTED),
                *loaded,
                *speculating,
                *notices,
            )
        )


class RoutingCard(Static):
    BORDER_TITLE = "Routing"

    def show(self, run: RunState) -> None:
        summary, edge = run.summary, run.summary.edge_ratio
        width = max(self.size.width - 18, 4)
        split = []
        for side, share in zip(SIDES, (edge, None if edge is None else 1 - edge), strict=True):
            figures = f"{percent(share, 0):>5} {summary.side(side).served:>6,}"
            split.append(
                literal(f"{side:<6}", SIDE_STYLES[side]) + bar(share, width, SIDE_STYLES[side]) + figures
            )
        cached, fresh = (
            sum(getattr(summary.side(s), name) for s in SIDES) for name in ("cached", "generated")
        )
        roomy = self.size.width >= 30
        figures_by_name = {
            "accuracy": tables.accuracy_text(summary, digits=1 if roomy else 0),
            "cloud cost" if roomy else "cloud": tables.cost_text(summary),
            "new spend" if roomy else "spent": dollars(summary.spent_usd),
            "cached": f"{cached:,} of {cached + fresh:,}",
            "retries": f"{summary.edge.retries + summary.cloud.retries:,}",
        }
        rest = (labelled(name, text, 11 if roomy else 9) for name, text in figures_by_name.items())
        self.update(lines(*split, *rest))


class ThroughputCard(Vertical):
    BORDER_TITLE = "Throughput"
    BORDER_SUBTITLE = "TTFT is p50/p95"

    def compose(self) -> ComposeResult:
        for side in SIDES:
            yield Static(id=f"{side}-rate")
            yield Sparkline([], id=f"{side}-history", classes=side)
            yield Static(id=f"{side}-latency")

    def show(self, run: RunState, background: BackgroundRun) -> None:
        for side in SIDES:
            figures, history = run.summary.side(side), list(background.tokens_per_s[side])
            if run.status == "running" and run.fresh_tokens[side] and history:
                text = f"{rate(history[-1])} tok/s now"
            elif figures.generated:
                text = f"{rate(figures.total_tokens_per_s)} tok/s overall"
            else:
                text = (
                    "n/a (all cached)" if figures.cached else "n/a" if side in run.plan.sides else "not used"
                )
            name = literal(f"{side:<6}", SIDE_STYLES[side])
            self.query_one(f"#{side}-rate", Static).update(name + literal(text), layout=False)
            sparkline = self.query_one(f"#{side}-history", Sparkline)
            # A zero in front anchors the scale, so that a steady rate does not look like wild swings.
            columns = max(sparkline.size.width - 1, 1)
            sparkline.data = [0.0, *([0.0] * columns + history)[-columns:]]
            sparkline.visible = bool(history)
            source = tables.timing_source(figures)
            latency = tables.median_and_tail(figures.ttft_s) + (
                "" if source in ("live", "-") else f" {source}"
            )
            self.query_one(f"#{side}-latency", Static).update(labelled("TTFT", latency, 5), layout=False)
