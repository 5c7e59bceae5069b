"""Agents that are the user's own Python: a function, or one that builds a LangChain agent."""

import inspect
import sys
import traceback
import uuid
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import PlainValidator, PrivateAttr, WithJsonSchema

from .._core import AgentError, ModelError, Origin, describe, innermost
from .._system import threads
from ..contracts import Inventory
from ..scenario import code_digests, import_function, source_digest
from .context import Turn
from .outside import OutsideAgent


def _function_or_reference(value: Any) -> Any:
    if not (isinstance(value, str) or callable(value)):
        raise ValueError("expected file.py:function or package.module:function.")
    return value


Code = Annotated[Any, PlainValidator(_function_or_reference), WithJsonSchema({"type": "string"})]


class InProcessAgent(OutsideAgent):
    """An agent made of the user's function, which is imported only if the agent is run."""

    in_process: ClassVar[bool] = True
    shorthand: ClassVar[str | None]
    parameters: ClassVar[tuple[str, ...]]

    same_loop: bool = False
    """Run it on the caller's event loop, for objects that belong there. Blocking that loop then stops the run."""

    _token: str = PrivateAttr(default_factory=lambda: uuid.uuid4().hex)

    @property
    def _given(self) -> tuple[Any, Origin]:
        return getattr(self, self.shorthand or ""), self.where(self.shorthand)

    def function(self) -> Callable[..., Any]:
        given, origin = self._given
        return import_function(given, origin) if isinstance(given, str) else given

    def code(self) -> Any:
        (given, origin), function = self._given, self.function()
        file = _file_of(function)
        files = code_digests(file) if file else []
        if isinstance(given, str):
            return [given.rpartition(":")[2], source_digest(given, origin), files]
        module = sys.modules.get(getattr(function, "__module__", ""))
        if file and getattr(module, getattr(function, "__name__", ""), None) is function:
            return [function.__name__, files]
        # A closure or a method may behave differently with the same source, so its episodes are never reused.
        return self._token

    def verify(self, inventory: Inventory) -> None:
        super().verify(inventory)
        try:
            inspect.signature(self.function()).bind(*self.parameters)
        except TypeError:
            raise self._given[1].error(f"the function must take ({', '.join(self.parameters)}).") from None

    async def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return await (threads.call_here if self.same_loop else threads.call)(function, *args)
        except threads.Raised as raised:
            error = innermost(raised.__cause__ or raised)
        if isinstance(error, AgentError | ModelError):
            raise error
        if isinstance(error, threads.Overdue):
            raise AgentError("the agent blocked its event loop, and was stopped.")
        raise AgentError(f"the agent crashed{self._place_of(error)}: {describe(error)}") from error

    def _place_of(self, error: BaseException) -> str:
        file = _file_of(self.function())
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == file]
        return f" at {file.name}:{lines[-1]}" if file and lines else ""


class PythonAgent(InProcessAgent):
    """Your own `async def run(context) -> str`, called once for each of the user's turns."""

    shorthand = "python"
    parameters: ClassVar[tuple[str, ...]] = ("context",)

    python: Code
    """`file.py:function` or `package.module:function`."""

    def begin(self, episode: AsyncExitStack) -> Turn:
        return partial(self._call, self.function())


def _file_of(function: Any) -> Path | None:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return Path(code.co_filename) if code and Path(code.co_filename).is_file() else None


class LangChainAgent(InProcessAgent):
    """Your own `def build(tools, context)`, which returns a LangChain agent or a LangGraph graph over `messages`."""

    shorthand = "langchain"
    parameters: ClassVar[tuple[str, ...]] = ("tools", "context")

    langchain: Code
    """`file.py:function` or `package.module:function`."""

    def function(self) -> Callable[..., Any]:
        try:
            import_module(".graph", __package__)
        except ImportError as error:
            raise self.where("langchain").error(
                f"this needs the langchain extra: pip install 'tiltyard[langchain]' ({error})."
            ) from error
        return super().function()

    def begin(self, episode: AsyncExitStack) -> Turn:
        from .graph import GraphThread

        return partial(self._call, GraphThread(self.function()).turn)
