"""A reward network on a frozen model, whose features are computed once for each text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from ...harness.training import mixed_precision

Row = tuple[int, ...]
_BATCH = 16
_REMEMBERED = 100_000


def in_batches(compute: Any, rows: Sequence[Row], padding: int, device: torch.device) -> Tensor:
    """Return `compute(tokens, mask)` for each row. Equal rows are computed once, and those of like length together."""
    order, parts = sorted(dict.fromkeys(rows), key=len), []
    for start in range(0, len(order), _BATCH):
        batch = [torch.tensor(row, device=device) for row in order[start : start + _BATCH]]
        mask = pad_sequence([torch.ones_like(row) for row in batch], batch_first=True)
        with torch.no_grad():
            parts.append(compute(pad_sequence(batch, batch_first=True, padding_value=padding), mask).float())
    places = {row: place for place, row in enumerate(order)}
    return torch.cat(parts)[[places[row] for row in rows]]


class Features:
    """Mean last states. It is no module, so checkpoints and optimisers leave the encoder out."""

    def __init__(self, encoder: Any, padding: int) -> None:
        self.encoder = encoder.eval().requires_grad_(False)
        self._padding = padding
        self._known: dict[Row, Tensor] = {}

    def __call__(self, rows: Sequence[Row]) -> Tensor:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        if new := [row for row in dict.fromkeys(rows) if row not in self._known]:
            self._known.update(zip(new, in_batches(self._mean, new, self._padding, self.encoder.device), strict=True))
        return torch.stack([self._known[row] for row in rows])

    def _mean(self, tokens: Tensor, mask: Tensor) -> Tensor:
        with mixed_precision(tokens.device):
            states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class HeadOnFrozen(PreTrainedModel):
    """The hidden layer gives the penalty something to train."""

    config_class = PreTrainedConfig

    def __init__(self, features: Features, width: int) -> None:
        super().__init__(PreTrainedConfig(num_labels=1))  # pyright: ignore[reportCallIssue]
        size = features.encoder.config.get_text_config().hidden_size
        self.features = features
        self.centre, self.spread = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))
        self.hidden, self.score = nn.Linear(size, width), nn.Linear(width, 1)
        self.post_init()
        self.to(features.encoder.device)  # pyright: ignore[reportArgumentType]

    def standardise_on(self, rows: Sequence[Row]) -> None:
        features = self.features(rows)
        self.centre.copy_(features.mean(0))
        self.spread.copy_(features.std(0).clamp_min(1e-4))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> SequenceClassifierOutput:
        lengths = attention_mask.sum(1).tolist()
        features = self.features([tuple(row[:end]) for row, end in zip(input_ids.tolist(), lengths, strict=True)])
        return SequenceClassifierOutput(logits=self.score(self.hidden((features - self.centre) / self.spread).tanh()))
