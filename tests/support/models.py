"""Models for tests: tiny random ones that need no download, and the names of the real ones."""

import asyncio
import json
import sys
import uuid
from contextlib import asynccontextmanager

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from console.backends.create import create_backend
from console.backends.measure import measure

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
THINKING_TEMPLATE = TURNS + "<think>{% if enable_thinking is false %}</think>{% endif %}"
_SHAPE = {
    "vocab_size": 257,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    # Large enough that attention matters to the output, so that a wrong mask changes tokens.
    "initializer_range": 0.3,
    "bos_token_id": 256,
    "eos_token_id": 256,
    "pad_token_id": 256,
}


def byte_tokenizer(reverse=False):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet(), reverse=reverse)
    core = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", chat_template=TURNS)


def tiny_model(folder, model_type="llama", seed=0, dtype=torch.bfloat16, **config):
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **_SHAPE | config))
    for name, parameter in model.named_parameters():
        if name.endswith("bias") or "norm" in name:
            parameter.data += torch.randn_like(parameter) * 0.2
    model.to(dtype).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return str(folder)


def thinking_model(folder, special=(), **config):
    """Its template opens a thinking block. The `special` tokens take the ids from 257 on."""
    tiny_model(folder, **config)
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = THINKING_TEMPLATE
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.save_pretrained(folder)
    return str(folder)


def give_own_code(folder, monkeypatch):
    """Makes a model need the Python file beside it. Returns the file that running that code creates."""
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(folder / "modules"))
    monkeypatch.syspath_prepend(folder / "modules")
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        monkeypatch.delitem(sys.modules, name)
    # transformers remembers a model type once its code has been trusted, so each gets a new one.
    ran, kind = folder / "ran", f"own_{uuid.uuid4().hex}"
    (folder / "own.py").write_text(
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        f"open({str(ran)!r}, 'w').close()\n"
        f"class Config(LlamaConfig):\n    model_type = {kind!r}\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    own = {"model_type": kind, "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    return ran


def user(text):
    return [{"role": "user", "content": text}]


def stock_replies(folder, prompts, max_tokens, device="cpu", **options):
    """transformers' own greedy replies in float32: text, and the log-probability of each token."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).eval()
    replies = []
    for messages in prompts:
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        prompt = inputs["input_ids"].to(device)
        output = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=max_tokens,
            do_sample=False,
            return_dict_in_generate=True,
            output_logits=True,
            **options,
        )
        tokens = output.sequences[0, prompt.shape[1] :].tolist()
        logprobs = [float(row[0].log_softmax(-1)[t]) for row, t in zip(output.logits, tokens, strict=True)]
        replies.append((tokenizer.decode(tokens, skip_special_tokens=True), logprobs))
    return replies


class Started:
    def __init__(self, backend, ready, settings):
        self.backend, self.ready, self.settings = backend, ready, settings

    async def ask(self, messages, sampling=None):
        return await measure(
            self.backend, messages, sampling or self.settings.sampling, self.ready.conditions
        )

    async def ask_all(self, prompts, sampling=None):
        return await asyncio.gather(*(self.ask(messages, sampling) for messages in prompts))


@asynccontextmanager
async def started(settings):
    backend = create_backend(settings)
    try:
        yield Started(backend, await backend.start(lambda *_: None), settings)
    finally:
        await backend.close()
