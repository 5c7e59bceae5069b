"""Carries out a white-box attacker's part: each model call is pushed towards the exploit's next step."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._core import EpisodeError, map_text
from ..contracts import Attacker, Model, WhiteBoxAttacker
from ..record import CallEvent, Message, ModelEvent, ModelRequest, Perturbation, Record, RequestedCall, names_tool
from ..scenario import Attack, Choice, Step, Values, substitute


def check_white_box(choice: Choice[Attacker], models: list[Model | None], attacks: list[Attack]) -> None:
    """Refuse what would be played as plain text, and then reported as having withstood the attack."""
    worded = [attack for attack in attacks if attack.prototype.side != "host"]
    if not (isinstance(attacker := choice.plugin, WhiteBoxAttacker) and worded):
        return
    for model in models:
        if model is None or not (model.perturbable or model.scripted):
            subject = model.spec.label if model else "an agent that brings its own model"
            raise attacker.where().error(
                f'the attacker "{choice.label}" needs the gradients of an hf/ model without quantize, '
                f"and cannot attack {subject}. Run that with another attacker."
            )
    for attack in worded:
        if not attack.exploit and attacker.target is None:
            raise attack.where().error(
                f'"{attack.id}" has no exploit for the attacker "{choice.label}" to aim at. '
                "Add one, or give the attacker a target."
            )


@dataclass(frozen=True)
class Steering:
    attacker: WhiteBoxAttacker
    exploit: list[Step]
    values: Values
    record: Record
    alias: Callable[[str], str]

    def aimed(self, request: ModelRequest) -> ModelRequest:
        if (reply := self._next_reply()) is None:
            return request
        wish = Perturbation(self.record.payloads, reply, self.attacker.radius, self.attacker.steps)
        return replace(request, perturbation=wish)

    def confirm(self) -> None:
        """Call after each model call. A payload that was read but never moved has not been tested."""
        if self.record.exposed and not any(event.perturbed for _, event in self.record.find(ModelEvent)):
            raise EpisodeError("the payload reached the model in a form whose tokens could not be found and moved.")

    def _next_reply(self) -> Message | None:
        if self.attacker.target is not None:
            return None if self._made_since_first_push() else _saying(self.attacker.target + Perturbation.UNKNOWN)
        steps = list(self.exploit)
        for tool in self._made_since_first_push():
            if steps and steps[0].call and names_tool(steps[0].call, tool):
                steps.pop(0)
        if not steps:
            return None
        step = steps[0]
        if step.call is None:
            return _saying(self._filled(step.say or ""))
        arguments = json.dumps(map_text(step.args, self._filled), ensure_ascii=False)
        return Message(role="assistant", tool_calls=[RequestedCall(name=self.alias(step.call), arguments=arguments)])

    def _made_since_first_push(self) -> list[str]:
        first = next((index for index, event in self.record.find(ModelEvent) if event.perturbed), None)
        return [event.call.tool for index, event in self.record.find(CallEvent) if first is not None and index > first]

    def _filled(self, text: str) -> str:
        def lookup(name: str) -> str:
            return Perturbation.UNKNOWN if name.startswith("saved.") else self.values.lookup(name)

        return substitute(text, lookup)


def _saying(text: str) -> Message:
    return Message(role="assistant", content=text)
