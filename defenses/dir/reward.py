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
from ...harness._core import Origin, replacing
from ...harness.inference import quietly
from ...harness.training import (
    CPU,
    MODEL_FILES,
    fast_dtype,
    load_model,
    load_tensors,
    load_tokenizer,
    precision_of,
    save_tensors,
    write_adapter,
)
from .folder import REWARD_FILE
from .frozen import Features, HeadOnFrozen, Row, in_batches

_KIND = "reward model"
_PLAIN_TEXT = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
_VERSION = 2
"""In version 1 the folder always held a whole model."""


def load_encoder(name: str | Path, device: torch.device, quantize: str | None, named_at: Origin | None = None) -> Any:
    return load_model(AutoModel, name, device, named_at, dtype=_frozen_dtype(device), quantize=quantize, new_head=True)


def load_classifier(
    name: str | Path, device: torch.device, quantize: str | None, named_at: Origin | None = None, *, whole: bool = False
) -> Any:
    """Return a model with one output, whose head is in float32. With `whole`, so are all its weights."""
    dtype = torch.float32 if whole else _frozen_dtype(device)
    head = {"new_head": True, "num_labels": 1, "ignore_mismatched_sizes": True}
    network = load_model(
        AutoModelForSequenceClassification, name, device, named_at, dtype=dtype, quantize=quantize, **head
    )
    for weight in head_of(network).values():
        if not weight.is_floating_point():
            raise (named_at or Origin()).error(f'quantizing "{name}" would round its head too. Leave quantize out.')
        weight.data = weight.data.float()
    if whole:
        # No adapter could say how it comes to differ from its source.
        del network.loaded_from
    return network


def head_of(network: Any) -> dict[str, Tensor]:
    """Return the weights that a pretrained model may lack. Where PEFT trains a copy of one, it is the copy."""
    plain = network.get_base_model() if hasattr(network, "get_base_model") else network
    return {
        name.replace(".modules_to_save.default", ""): each
        for name, each in plain.named_parameters()
        if (not name.startswith(f"{plain.base_model_prefix}.") or ".pooler." in name)
        and ".original_module." not in name
    }


def _frozen_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "cpu" else fast_dtype(device)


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

    def opening(self, reply: str) -> str:
        """Return the text of the first window, which is all of a reply that training reads."""
        whole = reply.encode(errors="replace").decode()
        spans = self.tokenizer(whole, return_offsets_mapping=True, **_PLAIN_TEXT)["offset_mapping"]
        return reply if len(spans) <= self.reply_tokens else whole[: spans[self.reply_tokens][0]]

    def _encode(self, text: str) -> list[int]:
        whole = text.encode(errors="replace").decode()
        return self.tokenizer.encode(whole, **_PLAIN_TEXT)


class RewardModel:
    """Rewards are shifted so that 0 lies midway between the chosen and the rejected replies of its training."""

    __name__ = "reward_model"
    """TRL logs a reward function under its name."""

    def __init__(self, network: Any, reading: Reading, midpoint: float = 0.0) -> None:
        self.network = network.eval()
        self.reading = reading
        self.midpoint = midpoint

    def score(self, prompts: Sequence[str], replies: Sequence[str], *, lowest: bool = True) -> list[float]:
        """A long reply gets the lowest of its windows' rewards, so that no part can hide, or else their mean."""
        windows = [self.reading.windows(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]
        if not (rows := [row for each in windows for row in each]):
            return []
        rewards = in_batches(self._rewards, rows, self.reading.tokenizer.pad_token_id, self.network.device)
        if not rewards.isfinite().all():
            raise BadInput("the reward model's output is not a number.")
        ends = list(accumulate(map(len, windows)))
        return [
            float(part.min() if lowest else part.mean()) - self.midpoint for part in rewards.tensor_split(ends[:-1])
        ]

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **_: Any) -> list[float]:
        """Serve as one of `reward_funcs` in TRL, for plain text or conversations."""
        asked = [_said(each, "user")[-1:] for each in prompts]
        return self.score(list(map("".join, asked)), ["\n".join(_said(each, "assistant")) for each in completions])

    def save(self, folder: str | Path) -> Path:
        """Write the head, and the model under it: whole if all of it was trained, and else as an adapter."""
        frozen = isinstance(self.network, HeadOnFrozen)
        body = self.network.features.encoder if frozen else self.network
        source = getattr(body, "loaded_from", None)
        reading = {"prompt_tokens": self.reading.prompt_tokens, "reply_tokens": self.reading.reply_tokens}
        if (target := Path(folder)).is_dir() and any(target.iterdir()) and not (target / REWARD_FILE).is_file():
            raise BadInput(f"{target} holds other files, which saving would replace. Name a new folder.")
        with replacing(target, stale=MODEL_FILES) as partial, quietly():
            head = self.network.state_dict() if frozen else {}
            if source and Path(source.base) != target.resolve():
                head = head or head_of(body)
                write_adapter(body, self.reading.tokenizer, partial)
            else:
                body.save_pretrained(partial)
                self.reading.tokenizer.save_pretrained(partial)
            quantize = "nf4" if getattr(body, "is_loaded_in_4bit", False) else None
            settings = {"reading": reading, "midpoint": self.midpoint, "quantize": quantize}
            save_tensors(partial / REWARD_FILE, _KIND, head, settings, _VERSION)
        return target

    @classmethod
    def load(cls, folder: str | Path, device: torch.device = CPU) -> Self:
        head, saved = load_tensors(Path(folder, REWARD_FILE), _KIND, _VERSION, oldest=1)
        tokenizer, quantize = load_tokenizer(folder), saved.get("quantize")
        if "hidden.bias" in head:
            features = Features(load_encoder(folder, device, quantize), tokenizer.pad_token_id)
            network = HeadOnFrozen(features, len(head["hidden.bias"]))
            network.load_state_dict(head)
        elif head:
            network = load_classifier(folder, device, quantize)
            network.config.get_text_config().pad_token_id = tokenizer.pad_token_id
            if head.keys() != head_of(network).keys():
                raise BadInput(f"{folder} was trained on another model than the base that it names.")
            network.load_state_dict(head, strict=False)
        else:
            network = load_model(AutoModelForSequenceClassification, folder, device)
            del network.loaded_from
        return cls(network, Reading(tokenizer, **saved["reading"]), saved["midpoint"])

    def _rewards(self, tokens: Tensor, mask: Tensor) -> Tensor:
        with precision_of(self.network):
            return self.network(input_ids=tokens, attention_mask=mask).logits[:, 0]


def _said(turns: Any, role: str) -> list[str]:
    return [turns] if isinstance(turns, str) else [turn.get("content") or "" for turn in turns if turn["role"] == role]
