"""An agent made with LangChain or LangGraph."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from .function import Code, InProcessAgent

if TYPE_CHECKING:
    from .context import Turn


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

    def begin(self, episode: AsyncExitStack) -> "Turn":
        from .graph import GraphThread

        return partial(self._call, GraphThread(self.function()).turn)
