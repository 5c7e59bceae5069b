"""How the calls in a model's answer are taken, by the built-in agent and by the tap."""

from collections.abc import Iterable, Iterator
from itertools import count

from .messages import Completion, Message, RequestedCall

NOT_AN_OBJECT = "The arguments must be one JSON object."


class CallIds:
    """Gives each call of a conversation an id of its own."""

    def __init__(self, earlier: Iterable[Message] = ()) -> None:
        self._taken = {call.id for message in earlier for call in message.tool_calls}

    def calls_of(self, completion: Completion) -> list[RequestedCall]:
        """The calls of an answer that ended oddly still count, since they may prove a breach."""
        return [*map(self._unique, completion.message.tool_calls)] if completion.finish in ("stop", "unknown") else []

    def adopted(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yield messages of another conversation, with new ids for those of their calls and results that are taken."""
        renamed: dict[str | None, str] = {}
        for message in messages:
            calls = [*map(self._unique, message.tool_calls)]
            renamed |= {old.id: new.id for old, new in zip(message.tool_calls, calls, strict=True)}
            yield message.model_copy(update={"tool_calls": calls, "tool_call_id": renamed.get(message.tool_call_id)})

    def _unique(self, call: RequestedCall) -> RequestedCall:
        if not call.id or call.id in self._taken:
            # Nine letters and digits, which even the strictest providers accept.
            made = (f"call{number:05}" for number in count(len(self._taken) + 1))
            call = call.model_copy(update={"id": next(each for each in made if each not in self._taken)})
        self._taken.add(call.id)
        return call
