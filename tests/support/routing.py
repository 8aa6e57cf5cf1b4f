"""Questions of two kinds, of which the edge can answer one; and the routers that can tell them apart."""

import random

from console.analysis.outcome_matrix import OutcomeMatrix
from console.config.tuning import WhatIf
from console.pairs import Attempt, Pair
from console.records import EdgeReply
from console.routers.base import RouterInput
from tests.support.server import asked_number, chunk, reply, usage

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PRICE = {"input": 1.0, "output": 2.0}


def question(number):
    return f"{'A tricky riddle' if number % 3 == 0 else 'An easy sum'}: What is {number} + 1?"


def write_questions(workspace, count):
    workspace.questions(
        {"question": question(n), "answer": n + 1, "subject": "sums" if n % 3 else "riddles"}
        for n in range(count)
    )


def weak(body):
    """Wrong on the riddles, and unsure of one token there. It gives log-probabilities when asked."""
    number = asked_number(body)
    hard = number % 3 == 0
    if not body.get("logprobs"):
        return reply(f"Answer: {number + 1 + hard}")
    chunks = [chunk("Answer:"), chunk(f" {number + 1 + hard}")]
    for one, logprob in zip(chunks, (-0.01, -1.0 if hard else -0.01), strict=True):
        one["choices"][0]["logprobs"] = {"content": [{"logprob": logprob}]}
    return [*chunks, chunk(finish="stop"), usage(10, 2)]


def pairs(count, edge=lambda n: n % 3 > 0, cloud=lambda n: True):
    return [
        Pair(
            question(n),
            {
                "edge": Attempt(float(edge(n)), 10, 5, False, 100, 0.1),
                "cloud": Attempt(float(cloud(n)), 10, 20, False, 125, 1.0),
            },
            EdgeReply(f"It is {n + 1}."),
        )
        for n in range(count)
    ]


def lucky_pairs(count, seed, edge=0.55, cloud=0.85):
    draws = random.Random(seed)
    return pairs(count, lambda n: draws.random() < edge, lambda n: draws.random() < cloud)


def fitted_file(file, hard=lambda n: n % 2 == 0, with_reply=False):
    from console.tuning.fitting import fit

    own = pairs(60, edge=lambda n: not hard(n))
    clues = [RouterInput(pair.question, pair.reply if with_reply else None) for pair in own]
    gains, groups = OutcomeMatrix.of(own, {}, WhatIf()).gains, [pair.question for pair in own]
    router = fit(clues, gains, groups, {"edge": "scripted", "cloud": "large"}, False).router
    file.write_text(router.model_dump_json())
    return str(file)


def tiny_classifier(folder, labels=3, seed=0, bias=None, **config):
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    from tests.support.models import byte_tokenizer

    torch.manual_seed(seed)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape |= {"vocab_size": 257, "pad_token_id": 256, "max_position_embeddings": 64, "initializer_range": 0.5}
    model = BertForSequenceClassification(BertConfig(num_labels=labels, **shape, **config))
    if bias:
        model.classifier.weight.data.zero_()
        model.classifier.bias.data = torch.tensor(bias)
    model.save_pretrained(folder)
    tokenizer = byte_tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(folder)
    return str(folder)
