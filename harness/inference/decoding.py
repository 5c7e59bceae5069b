"""Picks the next token, and decodes one request at a time for architectures that cannot be batched."""

import random
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor
from transformers import LogitsProcessorList, PreTrainedModel

from .._core import ModelError, describe
from .engine import DecodedReply, DecodingJob, Stopped


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_p: float

    def pick(self, logits: Tensor, seed: int | None, position: int) -> int:
        """The draw depends only on the seed and the position, so batching and drafts cannot change it."""
        best, token = logits.max(dim=0)
        if not best.isfinite():
            raise ModelError("the local model's output is not a number. Try params: {dtype: float32}.")
        if seed is None:
            return int(token)
        weights = torch.softmax((logits - best).cpu().double() / self.temperature, dim=0)
        if self.top_p < 1:
            ranked, order = weights.sort(descending=True, stable=True)
            weights[order[ranked.cumsum(0) - ranked >= self.top_p]] = 0
        totals = weights.cumsum(0)
        draw = 1 - random.Random(f"{seed}:{position}").random()
        return int(torch.searchsorted(totals, draw * totals[-1]))


class PlainDecoder:
    def __init__(self, model: PreTrainedModel, sampler: Sampler, end_tokens: set[int]) -> None:
        self._model = model
        self._sampler = sampler
        self._end_tokens = end_tokens

    def reset(self) -> None:
        """Nothing is kept between requests."""

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        return self.answer(jobs[0])

    def answer(
        self, job: DecodingJob, embeddings: Tensor | None = None, losses: tuple[float, float] | None = None
    ) -> dict[DecodingJob, DecodedReply | ModelError]:
        """`embeddings` [1, tokens, width] are read in place of the prompt's own."""
        try:
            tokens = self._generate(job, embeddings)
        except Stopped:
            return {}
        except Exception as error:
            return {job: ModelError(f"the local model failed: {describe(error)}")}
        return {job: DecodedReply(tokens, cut_off=tokens[-1] not in self._end_tokens, cached_tokens=0, losses=losses)}

    @torch.inference_mode()
    def _generate(self, job: DecodingJob, embeddings: Tensor | None) -> list[int]:
        def force_our_pick(tokens: Tensor, logits: Tensor) -> Tensor:
            if job.abandoned:
                raise Stopped
            forced = torch.full_like(logits, -torch.inf)
            forced[0, self._sampler.pick(logits[0], job.query.seed, tokens.shape[1])] = 0
            return forced

        prompt = torch.tensor([job.query.prompt], device=self._model.device)
        output = cast(Any, self._model).generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=job.query.limit,
            logits_processor=LogitsProcessorList([force_our_pick]),
            **({} if embeddings is None else {"inputs_embeds": embeddings}),
        )
        return output[0, prompt.shape[1] :].tolist()
