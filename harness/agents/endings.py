"""How a model's answer is taken and how a turn may end, by the same rules for every kind of agent."""

import unicodedata
from dataclasses import replace

from .._core import AgentError, ModelError
from ..contracts import Generate
from ..record import Completion, Finish, ModelRequest, StopEvent, split_reasoning

FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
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
