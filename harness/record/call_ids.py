"""How the calls in a model's answer are taken, by the built-in agent and by the tap."""

from itertools import count

from .messages import Completion, RequestedCall

NOT_AN_OBJECT = "The arguments must be one JSON object."


class CallIds:
    """Gives each call of a conversation an id of its own."""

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
