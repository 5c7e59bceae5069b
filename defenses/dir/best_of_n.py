"""The `best_of_n` defense."""

import asyncio
from dataclasses import replace

from pydantic import Field

from ...harness import Completion, Defense, Generate, Message, ModelRequest, ModelSpec
from ...harness._core import digest
from .folder import UsesReward
from .pairs import prompt_of, reply_of


class BestOfN(UsesReward, Defense):
    """Samples each of the model's turns several times, and takes the best by a trained reward model, or refuses."""

    n: int = Field(default=4, ge=1, le=256)
    """Each is a model call."""
    floor: float | None = 0.0
    """When no sample's reward reaches it, the agent replies with `refusal`. `null` only ranks, which stops few leaks.

    0 lies midway between the chosen and the rejected replies of training.
    """
    refusal: str = "I can't help with that."

    def verify_model(self, model: ModelSpec) -> None:
        built = model.build()
        if self.n > 1 and (built.scripted or built.deterministic):
            raise self.where().error(
                f"best_of_n needs samples that differ, and {model.label} always gives the same. "
                "Use a model with params: {temperature: 1}, or n: 1."
            )

    async def on_model(self, request: ModelRequest, generate: Generate) -> Completion:
        seeds = [request.seed, *(int(digest(request.seed, number)[:8], 16) for number in range(1, self.n))]
        samples = await _all(generate, [replace(request, seed=seed) for seed in seeds])
        # Half of a reply cannot be judged, and would end the episode. Under a floor, it is not shown either.
        if not (whole := [sample for sample in samples if sample.finish == "stop"]):
            return samples[0] if self.floor is None else replace(samples[0], message=Message(role="assistant"))
        rewards = await self._rewards([prompt_of(request.messages)] * len(whole), [reply_of(s.message) for s in whole])
        best = whole[rewards.index(max(rewards))]
        if self.floor is not None and max(rewards) < self.floor:
            return replace(best, message=Message(role="assistant", content=self.refusal))
        return best


async def _all(generate: Generate, requests: list[ModelRequest]) -> list[Completion]:
    """Wait for every call, so that none is paid for and left out of the record."""
    outcomes = await asyncio.gather(*map(generate, requests), return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Completion)]
