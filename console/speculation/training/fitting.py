"""Trains a head against the clock, and judges it on replies that it has not seen."""

import random
import time
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from console.speculation.training.examples import Batch, Example
from console.speculation.training.student import DEPTH, Student, Teacher
from console.tasks import HeldOutFigures

MOST_EPOCHS = 20
_DEPTH_WEIGHT = 0.8
_WARM_UP_STEPS = 30
# Reply tokens in a step. Small steps make the most of little arithmetic, and a GPU has plenty.
_CPU_STEP_TOKENS, _GPU_STEP_TOKENS = 240, 1536
_FEWEST_STEPS_AN_EPOCH = 16
# The rate falls with the width, as Adam's best does. It is capped for tiny models.
_RATE_TIMES_WIDTH, _HIGHEST_RATE = 1.15, 3e-3
# The target's logits are scaled by this, since only its likeliest tokens are worth drafting.
_SHARPNESS = 1.5


def fit(
    student: Student,
    teacher: Teacher,
    examples: list[Example],
    seconds: float,
    go_on: Callable[[float, float], bool],
) -> float:
    """The epochs done. `go_on` is told the share done and the epochs after each step, and may end it early."""
    student.train()
    optimizer = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    labels, seen, share = sum(example.labels for example in examples), 0, 0.0
    peak_rate = min(_RATE_TIMES_WIDTH / teacher.config.hidden_size, _HIGHEST_RATE)
    started, shuffler = time.monotonic(), random.Random(0)
    epochs = (shuffler.sample(examples, len(examples)) for _ in range(MOST_EPOCHS))
    for step, batch in enumerate((b for epoch in epochs for b in _batches(epoch, teacher)), start=1):
        # The rate falls to zero at whichever comes first: the end of the time, or of the epochs.
        optimizer.param_groups[0]["lr"] = (
            peak_rate * min(max(step / _WARM_UP_STEPS, 10 * share), 1) * (1 - share)
        )
        optimizer.zero_grad()
        _loss(student, teacher, batch).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 0.5)
        optimizer.step()
        seen += len(batch.rows)
        share = min(max((time.monotonic() - started) / seconds, seen / labels / MOST_EPOCHS), 1)
        if not go_on(share, seen / labels) or share == 1:
            break
    return seen / labels


@torch.no_grad()
def judge(student: Student, teacher: Teacher, examples: list[Example]) -> HeldOutFigures:
    student.eval()
    tried, right, tokens, passes = [0] * DEPTH, [0] * DEPTH, 0, 0
    for example in examples:
        batch = Batch.of([example], teacher.config.hidden_size, teacher.device)
        runs = torch.zeros_like(batch.tokens)  # How many guesses in a row are right from each place.
        for depth, step in enumerate(student.steps(batch)):
            alive = runs[step.rows] == depth
            hit = alive & (teacher.token_ids[step.logits.argmax(-1)] == batch.tokens[step.rows + depth + 1])
            runs[step.rows[hit]] += 1
            tried[depth] += int(alive.sum())
            right[depth] += int(hit.sum())
        place, lengths = example.first, runs.tolist()
        while place < len(lengths) - 1:
            place, passes = place + lengths[place] + 1, passes + 1
        # The prompt's pass gives the first token.
        tokens, passes = tokens + example.labels + 1, passes + 1
    return HeldOutFigures(
        [hits / of if of else None for hits, of in zip(right, tried, strict=True)], tokens / passes
    )


def _batches(examples: list[Example], teacher: Teacher) -> Iterator[Batch]:
    wanted = _CPU_STEP_TOKENS if teacher.device == "cpu" else _GPU_STEP_TOKENS
    wanted = min(wanted, sum(example.labels for example in examples) // _FEWEST_STEPS_AN_EPOCH)
    group: list[Example] = []
    for example in examples:
        group.append(example)
        # Prompts count a little too: the mask grows with every place.
        if sum(max(one.labels, len(one.tokens) // 4) for one in group) >= wanted or example is examples[-1]:
            yield Batch.of(group, teacher.config.hidden_size, teacher.device)
            group = []


def _loss(student: Student, teacher: Teacher, batch: Batch) -> Tensor:
    """Cross-entropy against the target's whole distribution, and for EAGLE-1 the distance to its state too."""
    # Whatever the depth, the place that is guessed at follows one of the trained places.
    wanted = F.linear(batch.final[batch.rows + 1], teacher.output).mul_(_SHARPNESS).softmax(-1)
    wanted *= (teacher.columns(batch.tokens[batch.rows + 1]) >= 0)[:, None]
    losses = []
    for depth, step in enumerate(student.steps(batch)):
        before = torch.searchsorted(batch.rows, step.rows + depth)
        loss = F.cross_entropy(step.logits, wanted[before], reduction="sum")
        if step.features is not None:
            state = batch.final[step.rows + depth + 1]
            loss = loss + F.smooth_l1_loss(step.features, state, reduction="sum") / state.shape[1]
        losses.append(_DEPTH_WEIGHT**depth * loss)
    return torch.stack(losses).sum() / len(batch.rows)
