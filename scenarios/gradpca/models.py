"""Classifiers of texts, and a small head on a frozen encoder of texts or images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from sklearn.feature_extraction.text import HashingVectorizer
from torch import Tensor, nn

from ...harness._core import Origin
from ...harness.methods import ModelInputs, is_function, user_module
from ...harness.training import load_tensors, save_tensors

_KIND = "gradpca-probe"
_NOWHERE = Origin()
_HIDDEN = 64


class _TextModel(nn.Module):
    """A transformers model that takes texts. Returns logits, or without a head the mean of the tokens' states."""

    def __init__(self, source: str, head: bool, max_tokens: int, origin: Origin) -> None:
        from transformers import AutoModel, AutoModelForSequenceClassification

        from ...harness.training import load_model, load_tokenizer

        super().__init__()
        loader = AutoModelForSequenceClassification if head else AutoModel
        # An encoder's pooler is often missing, and is not used.
        self.model: Any = load_model(loader, source, torch.device("cpu"), origin, new_head=not head)
        self._tokenizer = load_tokenizer(source, origin)
        self._max_tokens = min(max_tokens, self._tokenizer.model_max_length)
        self.model.config.pad_token_id = self._tokenizer.pad_token_id
        self.eval()

    def forward(self, texts: Sequence[str]) -> Tensor:
        options = {"padding": True, "truncation": True, "max_length": self._max_tokens, "return_tensors": "pt"}
        tokens = self._tokenizer(list(texts), **options).to(self.model.device)
        if "logits" in (output := self.model(**tokens)):
            return output.logits
        mask = tokens["attention_mask"][..., None]
        return (output.last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1)


class BagOfWords(nn.Module):
    """Which words a text holds, hashed. It has learnt nothing."""

    def forward(self, texts: Sequence[str]) -> Tensor:
        counts: Any = HashingVectorizer(n_features=2048, binary=True, alternate_sign=False).transform(texts)
        return torch.from_numpy(counts.toarray()).float()


def load_text_model(source: str, head: bool = True, max_tokens: int = 128, origin: Origin = _NOWHERE) -> nn.Module:
    """Return a module from a list of texts to logits, or features, from a hub name, a folder or `file.py:function`."""
    return user_module(source, origin) if is_function(source) else _TextModel(source, head, max_tokens, origin)


class Probe(nn.Module):
    """Two trained layers on a frozen encoder. It takes features until it is given an `encoder`."""

    def __init__(self, width: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = list(classes)
        self.encoder: nn.Module = nn.Identity()
        self.hidden, self.head = nn.Linear(width, _HIDDEN), nn.Linear(_HIDDEN, len(classes))

    def forward(self, inputs: ModelInputs) -> Tensor:
        return self.head(self.hidden(self.encoder(inputs).to(self.hidden.weight.device)).relu())

    def save(self, path: Path | str) -> None:
        save_tensors(path, _KIND, self.state_dict(), {"classes": self.classes})

    @classmethod
    def load(cls, path: Path | str, encoder: nn.Module | None = None) -> Self:
        tensors, settings = load_tensors(path, _KIND)
        probe = cls(tensors["hidden.weight"].shape[1], settings["classes"])
        probe.load_state_dict(tensors)
        probe.encoder = encoder or probe.encoder
        return probe.eval()
