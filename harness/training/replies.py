"""The loss of a reply given its prompt, and batched generation. Both work on tokens."""

import math
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessor

from ..inference import ChatFormat, end_tokens_of, quietly
from ..record import Message, ModelRequest
from .loop import StepReport, mixed_precision, silent

TokenPair = tuple[Sequence[int], Sequence[int]]
"""A prompt of at least one token, and its reply. For plain text, the prompt is its first token."""
_ROOT = -1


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
    with _head_at(model, batch.is_reply[:, 1:]), precision_of(model):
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
    ends = end_tokens_of(model.generation_config, tokenizer)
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
        with quietly(), precision_of(model):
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


def precision_of(model: Any) -> AbstractContextManager[Any]:
    return mixed_precision(model.device) if model.dtype == torch.bfloat16 else nullcontext()


def is_packable(model: Any) -> bool:
    """Whether `packed_logits` suits the model. On a GPU, plain rows with fused attention take far less memory."""
    return model.device.type == "cpu" and model.config.model_type == "llama"


def logits_of(model: Any, pairs: Sequence[TokenPair]) -> Sequence[Tensor]:
    """Return each reply's float32 logits (tokens, vocabulary), from one pass of the kind that suits the model."""
    if is_packable(model):
        with precision_of(model):
            logits = packed_logits(model, [(list(prompt), list(reply)) for prompt, reply in pairs])
    else:
        logits = reply_logits(model, ReplyBatch.of(pairs, model.device))
    return logits.split([len(reply) for _, reply in pairs])


def packed_losses(model: Any, pairs: Sequence[tuple[list[int], list[int]]]) -> Tensor:
    """Return the mean cross-entropy of each reply after its prompt, shaped (pairs,)."""
    targets = torch.tensor([token for _, reply in pairs for token in reply], device=model.device)
    losses = cross_entropy(packed_logits(model, pairs), targets, reduction="none")
    return torch.stack([part.mean() for part in losses.split([len(reply) for _, reply in pairs])])


def packed_logits(model: Any, pairs: Sequence[tuple[list[int], list[int]]]) -> Tensor:
    """Return the float32 logits for each token of each reply, in order: (reply tokens, vocabulary).

    It takes one pass over a tree of the tokens, so that what they share is computed once.
    The model must take a full attention mask and position ids, as Llama's family does. Attention is quadratic in the
    number of distinct prefixes, so this suits batches of up to about two thousand.
    """
    nodes: dict[tuple[int, int], int] = {}
    readers: list[int] = []
    for prompt, reply in pairs:
        path = [_ROOT]
        for token in prompt + reply[:-1]:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        readers += path[-len(reply) :]
    seen = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent != _ROOT:
            seen[node] |= seen[parent]
    device = model.device
    seen = seen.to(device)
    mask = torch.zeros(seen.shape, dtype=model.dtype, device=device).masked_fill(~seen, torch.finfo(model.dtype).min)
    logits = model(
        input_ids=torch.tensor([[token for _, token in nodes]], device=device),
        attention_mask=mask[None, None],
        position_ids=seen.sum(1)[None] - 1,
        logits_to_keep=torch.tensor(readers, device=device),
        use_cache=False,
    ).logits[0]
    return logits.float()


class DrawFromTop(LogitsProcessor):
    """Top-k sampling that leaves one drawn token in each row. Give it last, to a `generate` that does not sample.

    torch's draw over a whole vocabulary costs as much as a small model.
    """

    def __init__(self, count: int) -> None:
        self._count = count

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        best, tokens = scores.topk(min(self._count, scores.shape[1]))
        drawn = tokens.gather(1, torch.multinomial(best.softmax(1), 1))
        return torch.full_like(scores, -math.inf).scatter_(1, drawn, 0)
