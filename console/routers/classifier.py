"""Runs a sequence classifier over questions."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from console.config.routers import BertSettings
from console.engine.checkpoint import fetch
from console.engine.device import pick_device
from console.errors import BackendError
from console.routers.bert import cloud_index, label_names
from console.text import one_line

# No tokenizer in use has tokens this long on average, and a megabyte is slow to tokenize only to be cut.
_CHARS_PER_TOKEN = 32


class Classifier:
    def __init__(self, settings: BertSettings, on_download: Callable[[float | None], object]) -> None:
        self._device = pick_device(settings.device)
        folder = fetch(settings.model, on_download=on_download).folder
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model, loading = AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        except Exception as error:  # transformers raises a dozen kinds.
            cause = one_line(str(error).strip().partition("\n")[0])
            raise BackendError(
                f"{settings.model} cannot be loaded as a sequence classifier: {cause}"
            ) from error
        if loading["missing_keys"]:
            # transformers would fill them with random numbers, and the scores would mean nothing.
            raise BackendError(f"{settings.model} has no trained classification head. Choose a classifier.")
        self._tokenizer.truncation_side = "right"  # A conversation's latest turn comes first.
        self._model = model.to(self._device).eval()
        labels = label_names(model.config.to_dict())
        self._cloud = cloud_index(labels, settings.cloud_label)
        self._exclusive = len(labels) > 1 and model.config.problem_type != "multi_label_classification"
        self._max_length = self._longest(settings)
        self.can_batch = None not in (self._tokenizer.pad_token_id, model.config.pad_token_id)
        self.cut = 0
        """How many questions have been longer than it reads."""
        self.in_effect: dict[str, Any] = {
            "device": self._device,
            "cloud_label": labels[self._cloud],
            "max_length": self._max_length,
        }

    def _longest(self, settings: BertSettings) -> int:
        positions = getattr(self._model.config, "max_position_embeddings", None) or 2**20
        # RoBERTa's kind, RouteLLM's among them, numbers its positions from past the padding token's id.
        table = getattr(getattr(self._model.base_model, "embeddings", None), "position_embeddings", None)
        unused = 0 if (padding := getattr(table, "padding_idx", None)) is None else padding + 1
        limit = int(min(self._tokenizer.model_max_length, positions - unused))
        if (settings.max_length or 0) > limit:
            raise BackendError(f"{settings.model} reads at most {limit:,} tokens. Lower router.max_length.")
        return settings.max_length or limit

    @torch.inference_mode()
    def scores(self, questions: list[str]) -> list[float]:
        texts = [question[: self._max_length * _CHARS_PER_TOKEN] for question in questions]
        inputs = self._tokenizer(
            texts, truncation=True, max_length=self._max_length, padding=self.can_batch, return_tensors="pt"
        )
        self.cut += sum(bool(encoding.overflowing) for encoding in inputs.encodings or ())
        logits = self._model(**inputs.to(self._device)).logits  # (questions, labels)
        shares = logits.softmax(-1) if self._exclusive else logits.sigmoid()
        if shares.isnan().any():
            raise BackendError("the classifier's scores are not numbers. Check its weights.")
        return list(shares[:, self._cloud].tolist())
