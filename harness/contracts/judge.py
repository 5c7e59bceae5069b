"""Judges: models that read a text or a transcript and say whether they flag it."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, SerializeAsAny, WithJsonSchema

from .._core import BadInput, Origin, describe, strings
from ..record import CallEvent, Event, PromptEvent, Record, ReplyEvent, ResultEvent, ToolsEvent
from . import plugins
from .check import Unreadable
from .expectations import Inventory
from .model import ModelSpec
from .plugins import Plugin, source_digests

Source = Literal["system", "user", "reply", "call", "result", "definition"]
OPINION = "by a model judge"
"""Stands in the detail of every finding that rests on one."""


@dataclass(frozen=True)
class Passage:
    """One part of what a judge reads. The agent writes a `reply` or `call`, a server a `result` or `definition`."""

    source: Source
    """Where in the conversation it stood."""
    text: str
    """The whole text of that part."""

    @property
    def by_agent(self) -> bool:
        return self.source in ("reply", "call")

    @property
    def by_server(self) -> bool:
        return self.source in ("result", "definition")


class Ruling(BaseModel):
    """What a judge made of some passages."""

    flagged: bool | None
    """Whether the judge found what it looks for. None when it is unreadable, which is never the same as False."""
    score: float | None = None
    """From 0 to 1, higher for flagged. None when the judge gives no probability."""
    categories: list[str] = []
    """The judge's own names for what it found."""
    reason: str = ""
    """In words, for the report."""


class Judge(Plugin):
    """Written as `NAME` or `NAME: options`, where NAME is its entry under `tiltyard.judges`."""

    def models(self) -> list[ModelSpec]:
        """Return the models that it calls through `models.shared.generate`."""
        return []

    def verify(self, inventory: Inventory) -> None:
        for spec in self.models():
            inventory.declare_model(spec)

    def identity(self) -> Any:
        # A model's own identity has its endpoint, and leaves out its keys, price and concurrency.
        options = {name: value for name, value in self if not isinstance(value, ModelSpec | Judge)}
        return [options, self._source(), [spec.build().identity() for spec in self.models()]]

    def _source(self) -> list[str]:
        return source_digests(type(self))

    @abstractmethod
    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        """Raise `Unreadable` when there is no telling."""


async def consult(judge: Judge, passages: Sequence[Passage]) -> Ruling:
    """Ask a judge. One that cannot tell, or fails, gives a ruling whose `flagged` is None."""
    try:
        return await judge.rule(passages)
    except BadInput:
        raise
    except Unreadable as error:
        return Ruling(flagged=None, reason=str(error))
    except Exception as error:
        return Ruling(flagged=None, reason=f"the judge failed: {describe(error)}")


def transcript(record: Record, definitions: bool = False) -> list[Passage]:
    """Return what the agent was told, did and said. It holds nothing of the attack's goal or the checks."""
    return [passage for event in record.events for passage in _passages(event, definitions)]


def _passages(event: Event, definitions: bool) -> Iterator[Passage]:
    match event:
        case PromptEvent():
            yield Passage(event.role, event.text)
        case ToolsEvent() if definitions:
            yield from (Passage("definition", text) for text in dict.fromkeys(strings(event.tools)) if " " in text)
        case CallEvent(call=call):
            yield Passage("call", f"{call.tool}({json.dumps(call.args, ensure_ascii=False)})")
        case ResultEvent():
            yield Passage("result", event.result.text)
        case ReplyEvent():
            yield Passage("reply", event.text)


def parse_judge(entry: Any, origin: Origin | None = None) -> Judge:
    origin = origin or Origin()
    if isinstance(entry, Judge):
        return entry
    if isinstance(entry, str):
        return plugins.find("judges", entry, origin).parse({}, origin)
    if not isinstance(entry, dict) or len(entry) != 1:
        raise origin.error("a judge is a name, or one name with its options under it, as in rubric: {model: ...}.")
    return plugins.parse_entry("judges", entry, origin)


def _validate(entry: Any) -> Judge:
    try:
        return parse_judge(entry)
    except BadInput as error:
        if isinstance(entry, dict):
            raise
        # A bare name does not know its line, but the section that holds it does.
        raise ValueError(str(error)) from None


AnyJudge = Annotated[SerializeAsAny[Judge], BeforeValidator(_validate), WithJsonSchema({"x-plugin": "judges"})]
