"""What `train-draft` made, as plain text."""

from console.config.document import JobDocument
from console.config.yaml_text import inline
from console.tasks import HeadReport
from console.text import counted, percent


def describe_head(head: HeadReport, document: JobDocument, side: str) -> str:
    acceptance = ", ".join(percent(share, 0) for share in head.held_out.acceptance)
    options = ["--draft", head.folder, *(["--side", side] if side != "edge" else [])]
    return (
        f"Wrote {head.folder} after {head.minutes:.1f} minutes: {head.epochs:.1f} epochs over "
        f"{counted(head.tokens, 'token')} of {counted(head.replies.trained_on, 'question')}.\n"
        f"On {counted(head.replies.held_out, 'held-out question')}, its first, second and third guesses were "
        f"accepted {acceptance} of the time: "
        f"{head.held_out.tokens_per_pass:.2f} tokens a pass as a chain of three.\n"
        f"To use it, under {side}, with backend: huggingface or vllm:\n  speculation: {inline(head.setting)}\n"
        f"To see whether it pays:\n  {document.command('speed', *options)}"
    )
