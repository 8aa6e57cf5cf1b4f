"""Published checkpoint layouts, against the networks as described, written out in plain torch."""

import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM

from console.engine.attention import Span
from console.engine.decoding import Sequence
from console.engine.sampling import Sampler
from console.errors import BackendError
from console.records import Sampling
from console.speculation.tree import Node
from tests.support.heads import (
    HIDDEN,
    VOCABULARY,
    draft_checkpoint,
    layer_shapes,
    random_head,
    random_tensors,
    write_head,
)
from tests.support.models import byte_tokenizer

TEXT, PATH = list(range(40, 60)), [7, 99]


@pytest.fixture(scope="module")
def stock(target):
    return AutoModelForCausalLM.from_pretrained(target.name, dtype=torch.float32).requires_grad_(False)


@torch.inference_mode()
def drafted_chances(target, method, folder):
    """The drafter's distribution at the root and down PATH, with a stray sibling beside each node."""
    model = target.model.twin()
    (drafter,) = target.decoder(model, method=method, draft_model=folder, num_tokens=4)._drafters
    model.runner.forward([Span(0, 0, TEXT[:-1])])
    level = [Node(TEXT[-1], 0, Sequence(TEXT, 5, 99, Sampler(Sampling(9), TEXT)))]
    found = torch.zeros(len(PATH) + 1, VOCABULARY)
    for depth, token in enumerate([*PATH, 0]):
        for guess in drafter.guess(level, VOCABULARY)[-1]:
            found[depth, guess.token] = guess.chance
        level = [level[-1].add(token + 1, 0.5), level[-1].add(token, 0.5)]
    return found


def norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def linear(w, name, x):
    return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def decoder_layer(w, prefix, x, residual, theta, window=99):
    angles = torch.arange(len(x))[:, None] * theta ** -(torch.arange(16) / 16)
    q, k, v = (
        linear(w, f"{prefix}self_attn.{name}_proj", x).view(len(x), -1, 32).transpose(0, 1) for name in "qkv"
    )
    turned = [torch.complex(*one.chunk(2, -1)) * torch.polar(torch.ones(1), angles) for one in (q, k)]
    q, k = (torch.cat((one.real, one.imag), -1) for one in turned)
    seen = torch.ones(len(x), len(x), dtype=torch.bool).tril().triu(1 - window)
    attended = F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)
    x = residual + linear(w, f"{prefix}self_attn.o_proj", attended.transpose(0, 1).flatten(1))
    y = norm(x, w[f"{prefix}post_attention_layernorm.weight"])
    gated = F.silu(linear(w, f"{prefix}mlp.gate_proj", y)) * linear(w, f"{prefix}mlp.up_proj", y)
    return x + linear(w, f"{prefix}mlp.down_proj", gated)


def unrolled(stock, w, features, step):
    embedding, found = w.get("embed_tokens.weight", stock.model.embed_tokens.weight), []
    for depth in range(len(PATH) + 1):
        output, logits = step(embedding[TEXT[1:] + PATH[:depth]], features)
        features = torch.cat((features, output[-1:]))
        found.append(logits[-1].softmax(-1))
    return torch.stack(found)


def states(stock):
    return [one[0] for one in stock(torch.tensor([TEXT[:-1]]), output_hidden_states=True).hidden_states]


@pytest.mark.parametrize("with_extras", [False, True])
def test_eagle1(target, stock, tmp_path, with_extras):
    config, w = random_head("eagle", target.name)
    del config["rope_parameters"]
    theta, file = 10000, "model.safetensors"
    if with_extras:
        # As the Vicuna and Qwen2 heads: a pickle with biases and the embedding. And a second layer.
        theta, file = 50, "pytorch_model.bin"
        config |= {"rope_theta": theta, "num_hidden_layers": 40}
        biases = {
            f"layers.{i}.self_attn.{n}_proj.bias": (HIDDEN // (1 + (n != "q")),)
            for i in (0, 1)
            for n in "qkv"
        }
        more = {"fc.bias": (HIDDEN,), "embed_tokens.weight": (VOCABULARY, HIDDEN)}
        more |= {
            "layers.1.input_layernorm.weight": (HIDDEN,),
            "layers.0.self_attn.rotary_emb.inv_freq": (16,),
        }
        w |= random_tensors(biases | more | layer_shapes("layers.1.", HIDDEN))

    def step(embedded, features):
        x = linear(w, "fc", torch.cat((embedded, features), -1))
        x = decoder_layer(w, "layers.0.", x, x, theta)
        if with_extras:
            x = decoder_layer(w, "layers.1.", norm(x, w["layers.1.input_layernorm.weight"]), x, theta)
        return x, stock.lm_head(x)

    found = drafted_chances(target, "eagle", write_head(tmp_path, config, w, file))
    torch.testing.assert_close(found, unrolled(stock, w, states(stock)[-1], step), atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize(
    ("described", "window"),
    [
        ({"sliding_window": 4}, 4),
        ({"sliding_window": 2, "layer_types": ["sliding_attention"]}, 2),
        ({"transformer_layer_config": {"sliding_window": 4, "layer_types": ["sliding_attention"]}}, 4),
        ({"sliding_window": 4, "layer_types": ["full_attention"]}, 99),
        ({"sliding_window": 4, "use_sliding_window": False}, 99),
    ],
)
def test_a_head_attends_only_within_its_sliding_window(target, stock, tmp_path, described, window):
    config, w = random_head("eagle", target.name)

    def step(embedded, features):
        x = linear(w, "fc", torch.cat((embedded, features), -1))
        x = decoder_layer(w, "layers.0.", x, x, 10000, window)
        return x, stock.lm_head(x)

    found = drafted_chances(target, "eagle", write_head(tmp_path, config | described, w))
    torch.testing.assert_close(found, unrolled(stock, w, states(stock)[-1], step), atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize(
    ("flags", "taps"),
    [
        ({}, (2, 3, 4)),
        ({"eagle_config": {"eagle_aux_hidden_state_layer_ids": [1, 2, 5]}, "norm_output": True}, (2, 3, 6)),
        ({"eagle_aux_hidden_state_layer_ids": [1, 2, 5], "norm_before_fc": True}, (1, 2, 5)),
        ({"speculators_model_type": "eagle3"}, (2, 3, 4)),
    ],
    ids=["authors", "specforge", "norm_before_fc", "speculators"],
)
def test_eagle3(target, stock, tmp_path, flags, taps):
    config, w = random_head("eagle3", target.name)
    nested, ids = "speculators_model_type" in flags, torch.arange(3, VOCABULARY, 2)
    config = (
        ({"transformer_layer_config": config} if nested else config) | flags | {"draft_vocab_size": len(ids)}
    )
    w |= {"lm_head.weight": w["lm_head.weight"][: len(ids)], "d2t": ids - torch.arange(len(ids))}
    features = torch.cat([states(stock)[tap] for tap in taps], -1)
    if "norm_before_fc" in flags:
        w |= random_tensors({"input_norm.weight": (3 * HIDDEN,)})
        features = norm(features, w["input_norm.weight"])

    def step(embedded, g):
        normed = norm(g, w["midlayer.hidden_norm.weight"])
        x = torch.cat((norm(embedded, w["midlayer.input_layernorm.weight"]), normed), -1)
        x = decoder_layer(w, "midlayer.", x, normed if nested else g, 10000)
        final, logits = norm(x, w["norm.weight"]), torch.full((len(x), VOCABULARY), -torch.inf)
        logits[:, ids] = linear(w, "lm_head", final)
        return final if "norm_output" in flags else x, logits

    saved = {name.replace("midlayer", "layers.0" if nested else "midlayer"): one for name, one in w.items()}
    found = drafted_chances(target, "eagle", write_head(tmp_path, config, saved))
    torch.testing.assert_close(
        found, unrolled(stock, w, linear(w, "fc", features), step), atol=1e-4, rtol=1e-2
    )


@pytest.mark.parametrize("layout", ["heads only", "legacy", "whole model"])
def test_medusa(target, stock, tmp_path, layout):
    config, w = random_head("medusa", target.name)
    saved, file = w, "medusa_lm_head.pt"
    if layout == "legacy":
        saved = {name: tensor for name, tensor in w.items() if "linear" in name}
        w |= {f"{k}.1.weight": stock.lm_head.weight for k in range(3)}
    elif layout == "whole model":
        saved = {f"medusa_head.{name}": tensor for name, tensor in w.items()} | stock.state_dict()
        file = "pytorch_model-00001-of-00001.bin"
    x = states(stock)[-1][-1]
    expected = [linear(w, f"{k}.1", x + F.silu(linear(w, f"{k}.0.linear", x))).softmax(-1) for k in range(3)]
    found = drafted_chances(target, "medusa", write_head(tmp_path, config, saved, file))
    torch.testing.assert_close(found, torch.stack(expected), atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize(
    ("kind", "config", "tensors", "message"),
    [
        ("eagle", {"hidden_size": 4096}, {}, "hidden size of 4096, and the model's is 128.*train-draft"),
        ("eagle3", {"vocab_size": 32000}, {}, "vocabulary of 32000, and the model's is 257"),
        ("eagle3", {}, {"norm.weight": None}, "lacks the tensor norm.weight"),
        ("eagle", {}, {"extra.weight": (2,)}, "has the tensor extra.weight"),
        ("eagle", {}, {"layers.0.self_attn.q_proj.bias": (HIDDEN,)}, "only some of q_proj"),
        (
            "eagle3",
            {},
            {"fc.weight": (HIDDEN, HIDDEN)},
            r"fc.weight is \[128, 128\], and should be \[128, 384\]",
        ),
        ("eagle3", {"fc_norm": True}, {}, "sets fc_norm"),
        ("eagle3", {"eagle_aux_hidden_state_layer_ids": [2, 16, 29]}, {}, "and the model has 7"),
        ("eagle", {"frequent_tokens": [1, 999]}, {}, "not distinct ids"),
        ("medusa", {}, {"0.1.weight": (32000, HIDDEN)}, "vocabulary of 32000"),
        ("medusa", {}, {"2.1.weight": None}, "lacks the tensor lm_heads.2.weight"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(target, tmp_path, kind, config, tensors, message):
    own, w = random_head(kind, target.name)
    w = {name: tensor for name, tensor in w.items() if name not in tensors}
    w |= random_tensors({name: shape for name, shape in tensors.items() if shape})
    with pytest.raises(BackendError, match=message):
        target.scheduler(method=kind.removesuffix("3"), draft_model=write_head(tmp_path, own | config, w))


@pytest.mark.parametrize(
    ("kind", "method"), [("medusa", "eagle"), ("eagle", "draft_model"), ("draft_model", "medusa")]
)
def test_a_checkpoint_for_another_method_names_its_own(target, tmp_path, kind, method):
    with pytest.raises(BackendError, match=f"speculation.method: {kind}"):
        target.scheduler(method=method, draft_model=draft_checkpoint(kind, target.name, tmp_path))


def test_a_draft_model_with_another_tokenizer_is_refused(target, tmp_path):
    draft = draft_checkpoint("draft_model", target.name, tmp_path)
    byte_tokenizer(reverse=True).save_pretrained(draft)
    with pytest.raises(BackendError, match="another tokenizer"):
        target.scheduler(method="draft_model", draft_model=draft)


def test_a_pickle_runs_no_code_and_a_broken_file_says_so(target, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = write_head(tmp_path / "head", {}, {"fc.weight": Payload()}, "pytorch_model.bin")
    with pytest.raises(BackendError, match="holds more than tensors"):
        target.scheduler(method="eagle", draft_model=folder)
    assert not (tmp_path / "ran").exists()
    (Path(folder) / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(BackendError, match="cannot be read"):
        target.scheduler(method="eagle", draft_model=folder)
