"""Tiny GGUF files for a real llama-server, and ways to find the servers that a test started."""

from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file, save_file

from scripts.make_gguf import convert
from tests.support.models import TURNS, byte_tokenizer, tiny_model

# llama.cpp finds out from a template how its model writes calls. This one writes them as Qwen2.5 does.
WITH_TOOLS = (
    "{% if tools %}<tools>{{ tools | tojson }}</tools>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tiny_file(file, template=TURNS, **config):
    """A random model that writes only ASCII, since llama-server drops or refuses bytes that are not UTF-8.

    The folder of the same name holds the same model for transformers.
    """
    folder = Path(tiny_model(file.with_suffix(""), **config))
    tokenizer, weights = byte_tokenizer(), load_file(folder / "model.safetensors")
    for number in range(256):
        if not "!" <= tokenizer.convert_ids_to_tokens(number) <= "~":
            weights["lm_head.weight"][number] = 0
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tokenizer.chat_template = template
    (folder / "chat_template.jinja").unlink()
    tokenizer.save_pretrained(folder)
    convert(folder, file)
    return str(file)


def marked(name, *values):
    """A test's parameters, which need llama-server if `name` is that backend's or one of its fields."""
    return pytest.param(*values, marks=[pytest.mark.llama_cpp] if name.startswith("llama") else [])


def servers_under(pid):
    """Those that have a model, and not those that are only being asked what they can do."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if "--parallel" in process.cmdline():
                found.append(process)
    return found
