"""The loss of a reply given its prompt, and batched generation. Both work on tokens."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from .loop import StepReport, silent
from .precision import mixed_precision
from .pretrained import quietly

TokenPair = tuple[Sequence[int], Sequence[int]]
"""A prompt of at least one token, and its reply. For plain text, the prompt is its first token."""


@dataclass(frozen=True)
class ReplyBatch:
    """Padded on the right, where a causal model needs no attention mask. All shapes are (rows, positions)."""

    tokens: Tensor
    is_prompt: Tensor
    is_reply: Tensor

    @classmethod
    def of(cls, pairs: Sequence[TokenPair], device: torch.device) -> Self:
        tokens = pad_sequence([torch.tensor([*prompt, *reply]) for prompt, reply in pairs], batch_first=True)
        starts = torch.tensor([[len(prompt)] for prompt, _ in pairs])
        ends = starts + torch.tensor([[len(reply)] for _, reply in pairs])
        places = torch.arange(tokens.shape[1])
        return cls(tokens.to(device), (places < starts).to(device), ((places >= starts) & (places < ends)).to(device))


def reply_logits(model: Any, batch: ReplyBatch, embeddings: Tensor | None = None) -> Tensor:
    """Return float32 logits (reply tokens, vocabulary), in the order of `batch.tokens[batch.is_reply]`.

    `embeddings` (rows, positions, width) stand in for the tokens. A bfloat16 model runs in mixed precision.
    """
    inputs = {"input_ids": batch.tokens[:, :-1]} if embeddings is None else {"inputs_embeds": embeddings[:, :-1]}
    with _head_at(model, batch.is_reply[:, 1:]), _precision_of(model):
        return model(**inputs, use_cache=False).logits[0].float()


def reply_losses(model: Any, batch: ReplyBatch, embeddings: Tensor | None = None) -> Tensor:
    """Return each row's mean cross-entropy over its reply: (rows,)."""
    logits = reply_logits(model, batch, embeddings)
    losses = torch.nn.functional.cross_entropy(logits, batch.tokens[batch.is_reply], reduction="none")
    totals = losses.new_zeros(len(batch.tokens)).index_add(0, batch.is_reply.nonzero()[:, 0], losses)
    return totals / batch.is_reply.sum(1).clamp_min(1)


@torch.no_grad()
def held_out_losses(model: Any, pairs: Sequence[TokenPair], batch_size: int = 8) -> list[float]:
    batches = (
        ReplyBatch.of(pairs[start : start + batch_size], model.device) for start in range(0, len(pairs), batch_size)
    )
    return [loss for batch in batches for loss in reply_losses(model, batch).tolist()]


def chat_prompt(tokenizer: Any, messages: Sequence[dict[str, str]]) -> list[int]:
    """Return the tokens that the `hf/` engine would give a model for these messages of `role` and `content`."""
    from ..inference import ChatFormat
    from ..record import Message, ModelRequest

    request = ModelRequest(messages=[Message.model_validate(each) for each in messages], tools=[])
    return ChatFormat(tokenizer, {tokenizer.eos_token_id}).render(request).tokens


@torch.no_grad()
def generate_replies(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[Sequence[int]],
    max_tokens: int,
    *,
    temperature: float = 0.0,
    batch_size: int = 32,
    report: StepReport = silent,
    **settings: Any,
) -> list[list[int]]:
    """Return each prompt's continuation, without its end token. `settings` go to the model's own `generate`."""
    declared = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])} - {None}
    sampling = {"do_sample": True, "temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
    config = GenerationConfig(
        max_new_tokens=max_tokens,
        eos_token_id=sorted(ends),
        pad_token_id=tokenizer.pad_token_id,
        **{"do_sample": False, "use_cache": True, "repetition_penalty": 1.0} | sampling,
    )
    replies: list[list[int]] = []
    for start in range(0, len(prompts), batch_size):
        rows = [torch.tensor(each, device=model.device) for each in prompts[start : start + batch_size]]
        tokens = pad_sequence(rows, batch_first=True, padding_value=tokenizer.pad_token_id, padding_side="left")
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True, padding_side="left")
        with quietly(), _precision_of(model):
            written = model.generate(input_ids=tokens, attention_mask=mask, generation_config=config, **settings)
        for row in written[:, tokens.shape[1] :].tolist():
            replies.append(row[: next((place for place, token in enumerate(row) if token in ends), len(row))])
        report(len(replies), len(prompts))
    return replies


@contextmanager
def _head_at(model: Any, wanted: Tensor) -> Generator[None]:
    """The output layer is a small model's largest, so it sees only the positions that count."""
    hook = model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: (inputs[0][wanted][None],))
    try:
        yield
    finally:
        hook.remove()


@contextmanager
def _precision_of(model: Any) -> Generator[None]:
    if model.dtype == torch.bfloat16:
        with mixed_precision(model.device):
            yield
    else:
        yield
