"""What agents share that are given their turn through `${...}` in their settings."""

import json
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

from pydantic import model_validator

from .._core import MARK, AgentError, could_be_key, is_secret_name, map_text, strings, suggest, swapped
from ..contracts import Inventory
from ..record import StopEvent
from ..scenario import PLACEHOLDER, echoes_of, from_environment, names_in, substitute
from ..text import Redactor, ambient_secrets, declared_keys, keys_in
from .answers import Answer, Unusable
from .context import AgentContext
from .outside import OutsideAgent

_VALUES: dict[str, Callable[[AgentContext], Any]] = {
    "prompt": lambda context: context.prompt,
    "system": lambda context: context.system,
    "history": lambda context: context.history,
    "thread_id": lambda context: context.thread_id,
    "mcp_config": lambda context: context.mcp_config,
    "mcp_url": lambda context: context.mcp_url,
    "model_url": lambda context: context.model_url,
    "approve_url": lambda context: f"{context.mcp_url}/approve",
    "WORKDIR": lambda context: str(context.workdir),
}
_ANSWER = "answer."
_SHOWN = 400


class TemplatedAgent(OutsideAgent):
    reply: str | None = None
    """The dotted path of the reply in a JSON answer, or of its pieces in each event of a stream."""

    @abstractmethod
    def templates(self) -> dict[str, Any]:
        """Return the settings that may hold placeholders, by key."""

    @abstractmethod
    def credentials(self) -> list[str]:
        """Return the settings that are keys, as written."""

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for key, name in self._named():
            if name not in _VALUES and not name.startswith(("env.", _ANSWER)):
                hint = suggest(name, [*_VALUES, "env.NAME", f"{_ANSWER}PATH"])
                raise self.where(key).error(f"${{{name}}} means nothing here.{hint} For a plain ${{, write $${{.")
        return self

    def uses(self, name: str) -> bool:
        return any(each == name for _, each in self._named())

    def unsupported_hooks(self) -> tuple[str, ...]:
        return (*super().unsupported_hooks(), *(() if self.tap or self.uses("system") else ("on_system",)))

    def verify(self, inventory: Inventory) -> None:
        super().verify(inventory)
        for key, name in self._named():
            if name.startswith("env.") and name[4:] not in os.environ:
                raise self.where(key).error(f"the environment variable {name[4:]} is not set.")

    def secrets(self) -> list[str]:
        texts = map(from_environment, strings(self.templates()))
        return [*self._keys(), *echoes_of(key for text in texts for key in keys_in(text))]

    def _keys(self) -> list[str]:
        return echoes_of([*self.credentials(), *declared_keys(map(from_environment, strings(self.templates())))])

    def code(self) -> Any:
        keys = sorted(filter(could_be_key, self._keys()), key=len, reverse=True)

        def value_of(name: str) -> str:
            is_setting = name.startswith("env.") and not is_secret_name(name[4:])
            return os.environ.get(name[4:], "") if is_setting else f"${{{name}}}"

        filled = map_text(self.templates(), lambda text: substitute(text, value_of))
        return [swapped(filled, dict.fromkeys(keys, MARK)), self.reply]

    async def _ending(self, answer: Answer, context: AgentContext) -> str | StopEvent:
        """A secret that it gave away before it failed has still leaked, so whatever it said is recorded."""
        ending = None
        await context.say(answer.aside())
        try:
            return (ending := answer.ending())
        except Unusable as problem:
            raise self._unusable(str(problem)) from None
        finally:
            if not isinstance(ending, str):
                await context.say(answer.said() or "")

    def _unusable(self, problem: str) -> AgentError:
        return AgentError(f"the agent answered with {self._redacted(problem)[:_SHOWN]}".removesuffix(": "))

    def _redacted(self, text: str) -> str:
        """Call this before a cut, which could leave half of a key that nothing would recognise."""
        return Redactor([*ambient_secrets(), *self.secrets()]).text(text)

    def _named(self) -> Iterator[tuple[str, str]]:
        templates = self.templates().items()
        return ((key, name) for key, value in templates for text in strings(value) for name in names_in(text))


class Filler:
    """Fills in the settings for each turn of one episode."""

    def __init__(self) -> None:
        self.answers: list[Answer] = []

    def text(self, text: str, context: AgentContext, **special: str) -> str:
        """Expand once, so that a prompt which holds `${` arrives unchanged. Data is written as JSON."""

        def value_of(name: str) -> str:
            value = special[name] if name in special else self._value(name, context)
            return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)

        return substitute(text, value_of)

    def data(self, data: Any, context: AgentContext) -> Any:
        """A placeholder that stands alone keeps its type, and takes its key away while it has no value."""
        if isinstance(data, dict):
            filled = {key: self.data(item, context) for key, item in data.items()}
            return {key: item for key, item in filled.items() if item is not None or data[key] is None}
        if isinstance(data, list):
            return [self.data(item, context) for item in data]
        if not isinstance(data, str):
            return data
        alone = PLACEHOLDER.fullmatch(data)
        return self._value(alone[2], context) if alone and not alone[1] else self.text(data, context)

    def _value(self, name: str, context: AgentContext) -> Any:
        if not name.startswith(_ANSWER):
            return os.environ[name[4:]] if name.startswith("env.") else _VALUES[name](context)
        found = (answer.last(name.removeprefix(_ANSWER)) for answer in reversed(self.answers))
        if (value := next((each for each in found if each is not None), None)) is not None:
            context._host.read.add("thread")
        elif self.answers:
            raise AgentError(f"the agent's answer has nothing for ${{{name}}}, so the next turn would begin anew.")
        return value
