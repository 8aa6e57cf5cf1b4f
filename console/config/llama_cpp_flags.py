"""Words a side's settings as llama-server's flags. The plan checks them against the installed build."""

from console.config.llama_cpp import USUAL_CONTEXT_TOKENS, LlamaCppSettings, LlamaCppSpeculation

Flags = dict[str, object]
"""A flag that takes no value has None."""

_LOOKUP_TOKENS = 2
"""How many of the latest tokens must match. llama.cpp's own 12 seldom occur twice in a short reply."""


def server_flags(settings: LlamaCppSettings) -> Flags:
    """All but those that name files."""
    flags: Flags = {
        "--host": "127.0.0.1",
        "--port": 0,
        "--no-webui": None,
        "--offline": None,
        "--jinja": None,
        "--slots": None,
        "--parallel": settings.concurrency,
        # The server divides this among its slots. In one shared pool, requests would crowd each other out.
        "--ctx-size": (settings.context_size or USUAL_CONTEXT_TOKENS) * settings.concurrency,
        "--no-kv-unified": None,
        "--no-context-shift": None,
        # By default it keeps up to 8 GiB of earlier prompts, beside those in its slots.
        "--cache-ram": 0,
        # Like the other backends, it answers a last turn of the assistant's, and does not continue it.
        "--no-prefill-assistant": None,
    }
    if settings.threads:
        flags["--threads"] = settings.threads
    if settings.gpu_layers is not None:
        flags["--gpu-layers"] = settings.gpu_layers
    if settings.gpu_layers == 0:
        # It would otherwise still read long prompts on a GPU, and put a draft model there.
        flags |= {"--device": "none", "--device-draft": "none"}
    return flags | _speculation_flags(settings.speculation)


def _speculation_flags(speculation: LlamaCppSpeculation) -> Flags:
    kind, count = speculation.spec_type, speculation.num_tokens
    if kind == "none":
        return {}
    sizes: Flags = {}
    if count and kind.startswith("draft-"):
        # Some builds stop drafting below a confidence of their own, and others do not.
        sizes = {"--spec-draft-n-max": count, "--spec-draft-p-min": 0}
    elif count and kind == "ngram-mod":
        sizes = {"--spec-ngram-mod-n-max": count, "--spec-ngram-mod-n-min": 1}
    elif count:
        # It drops a draft that is shorter than the match.
        sizes = {f"--spec-{kind}-size-m": count, f"--spec-{kind}-size-n": min(_LOOKUP_TOKENS, count)}
    return {"--spec-type": kind} | sizes
