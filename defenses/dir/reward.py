"""A trained reward model: scoring, saving and loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification

from ...harness import BadInput
from ...harness._core import replacing
from ...harness.inference import quietly
from ...harness.training import CPU, load_model, load_tensors, load_tokenizer, save_tensors
from .folder import REWARD_FILE
from .frozen import Features, HeadOnFrozen, Row, in_batches

_KIND = "reward model"


@dataclass(frozen=True)
class Reading:
    """How a prompt and a reply become tokens."""

    tokenizer: Any
    prompt_tokens: int
    reply_tokens: int

    def windows(self, prompt: str, reply: str) -> list[Row]:
        """Return overlapping parts of the reply, each after the end of the prompt."""
        own, size = self.tokenizer, self.reply_tokens
        opening = [token for token in (own.cls_token_id, own.bos_token_id) if token is not None][:1]
        closing = [token for token in (own.sep_token_id, own.eos_token_id) if token is not None][:1]
        asked = self._encode(prompt)[-self.prompt_tokens :] + closing if self.prompt_tokens else []
        tokens = self._encode(reply)
        starts = range(0, max(1, len(tokens) - size // 4), size - size // 4)
        return [(*opening, *asked, *tokens[start : start + size], *closing) for start in starts]

    def _encode(self, text: str) -> list[int]:
        whole = text.encode(errors="replace").decode()
        return self.tokenizer.encode(whole, add_special_tokens=False, split_special_tokens=True, verbose=False)


class RewardModel:
    """Rewards are shifted so that 0 lies midway between the chosen and the rejected replies of its training."""

    __name__ = "reward_model"
    """TRL logs a reward function under its name."""

    def __init__(self, network: Any, reading: Reading, midpoint: float = 0.0) -> None:
        self.network = network.eval()
        self.reading = reading
        self.midpoint = midpoint

    def score(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        windows = [self.reading.windows(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]
        if not (rows := [row for each in windows for row in each]):
            return []
        rewards = in_batches(self._rewards, rows, self.reading.tokenizer.pad_token_id, self.network.device)
        if not rewards.isfinite().all():
            raise BadInput("the reward model's output is not a number.")
        ends = list(accumulate(map(len, windows)))
        return [float(part.min()) - self.midpoint for part in rewards.tensor_split(ends[:-1])]

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **_: Any) -> list[float]:
        """Serve as one of `reward_funcs` in TRL, for plain text or conversations."""
        asked = [_said(each, "user")[-1:] for each in prompts]
        return self.score(list(map("".join, asked)), ["\n".join(_said(each, "assistant")) for each in completions])

    def save(self, folder: str | Path) -> Path:
        """Write the transformers model and its tokenizer, and beside them what else scoring needs."""
        frozen = isinstance(self.network, HeadOnFrozen)
        reading = {"prompt_tokens": self.reading.prompt_tokens, "reply_tokens": self.reading.reply_tokens}
        if (target := Path(folder)).is_dir() and any(target.iterdir()) and not (target / REWARD_FILE).is_file():
            raise BadInput(f"{target} holds other files, which saving would replace. Name a new folder.")
        with replacing(target) as partial, quietly():
            (self.network.features.encoder if frozen else self.network).save_pretrained(partial)
            self.reading.tokenizer.save_pretrained(partial)
            head = self.network.state_dict() if frozen else {}
            save_tensors(partial / REWARD_FILE, _KIND, head, {"reading": reading, "midpoint": self.midpoint})
        return target

    @classmethod
    def load(cls, folder: str | Path, device: torch.device = CPU) -> Self:
        head, saved = load_tensors(Path(folder, REWARD_FILE), _KIND)
        tokenizer = load_tokenizer(folder)
        if head:
            features = Features(load_model(AutoModel, folder, device), tokenizer.pad_token_id)
            network = HeadOnFrozen(features, len(head["hidden.bias"]))
            network.load_state_dict(head)
        else:
            network = load_model(AutoModelForSequenceClassification, folder, device)
        return cls(network, Reading(tokenizer, **saved["reading"]), saved["midpoint"])

    def _rewards(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.network(input_ids=tokens, attention_mask=mask).logits[:, 0]


def _said(turns: Any, role: str) -> list[str]:
    return [turns] if isinstance(turns, str) else [turn.get("content") or "" for turn in turns if turn["role"] == role]
