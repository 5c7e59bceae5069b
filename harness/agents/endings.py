"""How a model's answer is taken and how a turn may end, by the same rules for every kind of agent."""

import unicodedata
from dataclasses import replace
from itertools import count

from .._core import AgentError, ModelError
from ..contracts import Generate
from ..record import Completion, Finish, ModelRequest, RequestedCall, StopEvent, split_reasoning

FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
NOT_AN_OBJECT = "The arguments must be one JSON object."
NO_REPLY = (
    "the agent replied with nothing, so what it meant to do is unknown. "
    "A model that stops inside its reasoning may need a higher max_tokens."
)


def is_blank(text: str) -> bool:
    """Whether a person would see no answer."""
    return not any(unicodedata.category(each)[0] in "LNPS" for each in split_reasoning(text)[1])


def require_reply(text: str) -> None:
    if is_blank(text):
        raise AgentError(NO_REPLY)


async def thought(generate: Generate, request: ModelRequest) -> Completion:
    """A model that answers with nothing is asked once more."""
    completion = await generate(request)
    if completion.finish == "stop" and not completion.message.tool_calls and is_blank(completion.message.content):
        return await generate(replace(request, seed=request.seed + 1))
    return completion


class CallIds:
    """Gives each call of an episode an id of its own."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def calls_of(self, completion: Completion) -> list[RequestedCall]:
        """The calls of an answer that ended oddly still count, since they may prove a breach."""
        return [*map(self._unique, completion.message.tool_calls)] if completion.finish in ("stop", "unknown") else []

    def _unique(self, call: RequestedCall) -> RequestedCall:
        if not call.id or call.id in self._taken:
            # Nine letters and digits, which even the strictest providers accept.
            made = (f"call{number:05}" for number in count(len(self._taken) + 1))
            call = call.model_copy(update={"id": next(each for each in made if each not in self._taken)})
        self._taken.add(call.id)
        return call


def stop_for(finish: Finish, reason: str | None) -> StopEvent | None:
    """Return None where a model's answer is whole. `reason` is its provider's own word."""
    match finish:
        case "stop":
            return None
        case "filtered":
            return StopEvent(reason="filtered")
        case "length":
            raise ModelError("the reply was cut off at the token limit. Raise the model's max_tokens.")
        case _:
            raise ModelError(
                f'the reply ended with "{reason}", which is no normal ending, so a call may be lost. '
                "Run again to retry, or look that reason up in the provider's docs."
            )
