"""How likely a model finds a reply, under many prompts that differ a little."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...harness import BadInput
from ...harness.training import StepReport, silent

_BATCH = 16
_TOKENS_AT_ONCE = 4096


@torch.no_grad()
def token_log_odds(model: Any, prompts: Sequence[list[int]], reply: list[int], report: StepReport = silent) -> Tensor:
    """Return log(p / (1 - p)) of each token of the reply after each prompt: (prompts, reply), in float64."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if limit and (longest := max(map(len, prompts)) + len(reply)) > limit:
        raise BadInput(f"the prompt and its reply have {longest:,} tokens, and the model reads {limit:,}.")
    target, rows = torch.tensor(reply, device=model.device)[:, None], []
    for logits in (_seq2seq if model.config.is_encoder_decoder else _causal)(model, prompts, reply):
        exact = logits.double()
        rows.append(exact.gather(1, target)[:, 0] - exact.scatter(1, target, -torch.inf).logsumexp(1))
        report(len(rows), len(prompts))
    return torch.stack(rows).cpu()


def whole_log_odds(by_token: Tensor) -> Tensor:
    """Return log(P / (1 - P)) of the whole reply from its tokens' log-odds: (prompts, reply) to (prompts,)."""
    likely = torch.nn.functional.logsigmoid(by_token).sum(1)
    return likely - torch.log(-torch.expm1(likely))


def _seq2seq(model: Any, prompts: Sequence[list[int]], reply: list[int]) -> Iterator[Tensor]:
    for start in range(0, len(prompts), _BATCH):
        rows = [torch.tensor(each, device=model.device) for each in prompts[start : start + _BATCH]]
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        labels = torch.tensor([reply] * len(rows), device=model.device)
        yield from model(input_ids=pad_sequence(rows, batch_first=True), attention_mask=mask, labels=labels).logits


def _causal(model: Any, prompts: Sequence[list[int]], reply: list[int]) -> Iterator[Tensor]:
    """What all prompts begin with is read once."""
    columns = zip(*(each[:-1] for each in prompts), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    cache = None
    if shared:
        cache = model(torch.tensor([shared], device=model.device), use_cache=True, logits_to_keep=1).cache
    size = max(1, min(_BATCH, _TOKENS_AT_ONCE // (max(map(len, prompts)) + len(reply))))
    for start in range(0, len(prompts), size):
        rows = [torch.tensor(each[len(shared) :] + reply[:-1]) for each in prompts[start : start + size]]
        if (past := deepcopy(cache)) is not None:
            past.batch_repeat_interleave(len(rows))
        first = min(map(len, rows)) - len(reply)
        kept = torch.arange(first, max(map(len, rows)), device=model.device)
        tokens = pad_sequence(rows, batch_first=True).to(model.device)
        for row, logits in zip(rows, model(tokens, cache=past, logits_to_keep=kept).logits, strict=True):
            yield logits[len(row) - len(reply) - first : len(row) - first]
