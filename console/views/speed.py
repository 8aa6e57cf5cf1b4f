"""What `speed` found, as plain text, for the console and the command alike."""

from console.analysis.speed import FEWEST_GROUPS, MethodSpeed, SpeedReport, VariantSpeed
from console.config.yaml_text import inline
from console.operations.speed import SpeedResult
from console.text import NOT_AVAILABLE, duration, percent, rate
from console.views.table import Part, Rows

_COLUMNS = ["method", ">tok/s", ">speed-up [95%]", ">tok/pass", ">accepted", ">first token", ">same text"]
_VARIANT_COLUMNS = ["variant", ">tok/s", ">first token", ">same top token", ">KL", ">positions"]


def speed_parts(result: SpeedResult) -> list[Part]:
    if not (report := result.report) or not report.methods:
        return []
    rows = [_row(method, report.questions) for method in report.methods]
    notes = [
        f"{method.name} carried its window in {percent(method.window_share, 0)} of its passes."
        for method in report.methods
        if method.window_share is not None
    ]
    notes += [f"{name} was not tried: {reason}" for name, reason in result.not_tried.items()]
    if any(method.identical < report.questions for method in report.methods):
        notes.append(
            "Some text differs: a wider pass can round a near-tie the other way, and vLLM samples anew."
        )
    return [
        ("Speed, prompts included", Rows(_COLUMNS, rows, spare=(">accepted", ">first token"))),
        *notes,
        "",
        _verdict(result, report),
        *_variant_parts(report),
    ]


def _variant_parts(report: SpeedReport) -> list[Part]:
    if not report.variants:
        return []
    rows = [_variant_row(one, one.name == report.reference) for one in report.variants]
    notes = [
        f"The reference is {one.name}: {one.model} on {one.backend}. Each variant read its replies, and was "
        "asked for the next token at each position."
        for one in report.variants
        if one.name == report.reference
    ]
    measured = [one.fidelity for one in report.variants if one.fidelity]
    if listed := [one.kl_top_tokens for one in measured if one.kl_top_tokens]:
        notes.append(
            f"A KL with >= is a lower bound: only the likeliest {min(listed)} tokens are listed, and the rest "
            "count as one."
        )
    notes += [f"{one.name} is n/a: {one.reason}" for one in report.variants if one.reason]
    if len({one.questions for one in report.variants if one.questions}) > 1:
        counts = ", ".join(f"{one.name} {one.questions}" for one in report.variants if one.questions)
        notes.append(f"The variants answered different numbers of prompts: {counts}.")
    return [("Variants, without speculation", Rows(_VARIANT_COLUMNS, rows)), *notes]


def _variant_row(variant: VariantSpeed, is_reference: bool) -> list[str]:
    compared = ["reference", "-", "-"] if is_reference and not variant.reason else [NOT_AVAILABLE] * 3
    if found := variant.fidelity:
        bound = ">=" if found.kl_top_tokens else ""
        compared = [percent(found.same_top_token), f"{bound}{found.kl:.4f}", f"{found.positions:,}"]
    return [variant.name, rate(variant.tokens_per_s), duration(variant.ttft_s), *compared]


def _verdict(result: SpeedResult, report: SpeedReport) -> str:
    if result.setting is None:
        return (
            f"Too few prompts to choose: an interval needs {FEWEST_GROUPS} batches. Give it more questions."
        )
    verdict = "No method is surely faster than none." if report.use == "none" else f"Use {report.use}."
    fields = f"  backend: {result.plan.task.settings.backend}\n  speculation: {inline(result.setting)}"
    return f"{verdict} In the job, under {result.plan.side}:\n{fields}"


def _row(method: MethodSpeed, questions: int) -> list[str]:
    interval = " [{:.2f}, {:.2f}]".format(*method.speedup_ci) if method.speedup_ci else ""
    return [
        method.name,
        rate(method.tokens_per_s),
        f"{method.speedup:.2f}x{interval}",
        NOT_AVAILABLE if method.tokens_per_pass is None else f"{method.tokens_per_pass:.2f}",
        percent(method.acceptance, 0),
        duration(method.ttft_s),
        f"{method.identical}/{questions}",
    ]
