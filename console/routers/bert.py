"""The bert router, as far as it needs no torch: which label means cloud, and the scores once they are known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from console.conversation import NO_CONVERSATION, Conversation
from console.errors import RequestError, SettingError
from console.keys import text_key
from console.routers.base import RouterInput
from console.routers.turns import user_turns
from console.store.scores import Scored
from console.text import one_line

# RouteLLM's labels are: 0 the strong model wins, 1 a tie, 2 the weak model wins.
_ROUTELLM_LABELS = ["LABEL_0", "LABEL_1", "LABEL_2"]
_ROUTELLM_CLOUD = 0


@dataclass
class BertRouter:
    """The classifier runs ahead of the questions, in batches. This only looks up what it said."""

    scores: dict[str, Scored] = field(default_factory=dict)
    """By `score_key`."""

    def score(self, clues: RouterInput) -> float:
        return self.scored(clues.question, clues.conversation).score

    def scored(self, question: str, conversation: Conversation = NO_CONVERSATION) -> Scored:
        if (found := self.scores.get(score_key(question, conversation))) is None:
            raise RequestError("router: its score is not in the cache, and --cache-only loads no classifier.")
        return found


def classified_text(question: str, conversation: Conversation) -> str:
    """The user's turns, newest first, so that the end of the classifier's window cuts off only the oldest.

    Such classifiers are trained on what users write, and a long reply or system prompt would fill the window.
    """
    return "\n\n".join(user_turns(question, conversation))


def score_key(question: str, conversation: Conversation) -> str:
    return text_key(classified_text(question, conversation))


def label_names(config: Mapping[str, Any]) -> list[str]:
    """From a config.json, which leaves them out when there are two and they have no names."""
    named = {str(number): str(name) for number, name in (config.get("id2label") or {}).items()}
    count = len(named) or config.get("num_labels") or 2
    return [named.get(str(number), f"LABEL_{number}") for number in range(count)]


def cloud_index(labels: list[str], wanted: str | None) -> int:
    if wanted is None and labels == _ROUTELLM_LABELS:
        return _ROUTELLM_CLOUD
    lowered = [label.lower() for label in labels]
    if wanted is not None and wanted.lower() in lowered:
        return lowered.index(wanted.lower())
    if wanted is not None and re.fullmatch(r"[0-9]{1,6}", wanted) and int(wanted) < len(labels):
        return int(wanted)
    problem = "is required for this classifier" if wanted is None else f"the classifier has no {wanted}"
    raise SettingError(
        "router.cloud_label", f"{problem}. Name the label that means cloud: {one_line(', '.join(labels))}."
    )
