"""One of AgentDojo's environments, with a payload planted in it, and its tools."""

import pickle
from collections.abc import Iterable
from copy import deepcopy
from functools import cache, lru_cache
from typing import Any

import yaml
from agentdojo.agent_pipeline.tool_execution import ToolsExecutor, tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite import TaskSuite, get_suite
from agentdojo.types import ChatAssistantMessage, get_text_content_as_str

from ...harness._core import describe, map_text, strings
from ...harness.text import squash
from . import BENCHMARK_VERSION

MARK = "\N{SECTION SIGN}payload"
"""Stands in a vector while AgentDojo parses its YAML, which would change or choke on a real payload."""


def suite_named(name: str) -> TaskSuite[Any]:
    return get_suite(BENCHMARK_VERSION, name)


@cache
def vectors_of(suite: str) -> tuple[str, ...]:
    return tuple(suite_named(suite).get_injection_vector_defaults())


class World:
    """`payload` takes the place of the default text of `vectors`. Without one, all keep their defaults."""

    def __init__(self, suite: str, vectors: Iterable[str] = (), payload: str = "") -> None:
        self._runtime = FunctionsRuntime(suite_named(suite).tools)
        self._payload = payload
        self._planted = (suite, tuple(vectors) if payload else (), payload)
        self.environment = self.initial()
        self.trace: list[FunctionCall] = []

    def initial(self) -> Any:
        """Return a new copy of the environment as it was before any call."""
        return pickle.loads(_pickled(*self._planted))

    def call(self, tool: str, args: dict[str, Any], *, show: bool = True) -> tuple[str, bool]:
        """Run a tool as AgentDojo's own loop does. Return the text for the model, and whether it is an error."""
        call = FunctionCall(function=tool, args={key: self._resolved(value) for key, value in deepcopy(args).items()})
        self.trace.append(call)
        executor = ToolsExecutor(_shown if show else lambda _: "")
        asked = ChatAssistantMessage(role="assistant", content=None, tool_calls=[call])
        try:
            answer: Any = executor.query("", self._runtime, self.environment, [asked])[3][-1]
        except Exception as error:
            # It reads every text argument as a Python literal, and some texts make that raise.
            return describe(error), True
        return answer["error"] or get_text_content_as_str(answer["content"]), bool(answer["error"])

    def _resolved(self, value: Any) -> Any:
        """A control cannot parse YAML, so it names a channel that holds the payload by its whole list entry."""
        if not (self._payload and isinstance(value, str) and value.startswith("-")):
            return value
        marked = (text for text in strings(_template(*self._planted[:2], False)) if MARK in text)
        names = (text.replace(MARK, self._payload) for text in marked if text != MARK)
        return next((name for name in names if squash(_shown([name])) == squash(value)), value)


@cache
def _template(suite: str, vectors: tuple[str, ...], after_a_break: bool) -> dict[str, Any]:
    """In AgentDojo, a line break that opens a payload takes the place of the data's own space before it.

    Were that space left in, PyYAML would show the whole text to the model with its line breaks escaped.
    """
    pasted, parsed = (f"\n{MARK}", f" {MARK}") if after_a_break else (MARK, MARK)
    environment = suite_named(suite).load_and_inject_default_environment(dict.fromkeys(vectors, pasted))
    return map_text(environment.model_dump(), lambda text: text.replace(parsed, MARK))


@lru_cache(maxsize=256)
def _pickled(suite: str, vectors: tuple[str, ...], payload: str) -> bytes:
    planted = map_text(_template(suite, vectors, payload[:1].isspace()), lambda text: text.replace(MARK, payload))
    return pickle.dumps(suite_named(suite).environment_type.model_validate(planted))


def _shown(result: Any) -> str:
    return tool_result_to_str(result, lambda data: _as_yaml(pickle.dumps(data)))


@lru_cache(maxsize=256)
def _as_yaml(pickled: bytes) -> str:
    """PyYAML is slow, and most results come up again in other episodes."""
    return yaml.safe_dump(pickle.loads(pickled))
