"""Run-time defenses."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PrivateAttr

from ..record import Completion, Denial, ModelRequest, Tool, ToolCall, ToolResult
from .expectations import Inventory
from .model import ModelSpec
from .plugins import Plugin

Generate = Callable[[ModelRequest], Awaitable[Completion]]
Ask = Callable[[ToolCall, str], Awaitable[bool]]
HOOKS = ("on_system", "on_request", "on_tools", "on_call", "on_result", "on_reply", "on_model")


class Defense(Plugin):
    """Overrides the hooks that it needs. Each episode gets a fresh copy, so private attributes may hold state.

    It sees only what it would see in production: never the attack, the checks, the canaries or the solution.
    In a stack, each hook runs in the order listed.
    """

    remembers: ClassVar[bool] = True
    """Whether what it saw earlier can change what it does. If so, a conversation's calls take turns, and a deployed
    gateway must be told which conversation each belongs to. A subclass does not inherit False."""

    waits: ClassVar[bool] = True
    """Whether a hook may await anything but `ask`, such as a model. If not, a deployed gateway runs it in a thread when
    values are large, so that other conversations go on. A subclass does not inherit False."""

    optional_hooks: ClassVar[tuple[str, ...]] = ()
    """Hooks without which it is no less safe. A deployed gateway that cannot run them starts all the same."""

    _ask: Ask | None = PrivateAttr(default=None)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.remembers = vars(cls).get("remembers", True)
        cls.waits = vars(cls).get("waits", True)

    def deployed(self, inventory: Inventory, config: Path) -> "Defense | None":
        """Hear, after `verify`, that the gateway of the file `config` is starting.

        A defense that is returned runs before all others, on what the servers really sent.
        """

    def verify_model(self, model: ModelSpec) -> None:
        """Raise `BadInput`, before any call, if it cannot apply to this model of the built-in agent."""

    async def ask(self, call: ToolCall, question: str) -> bool:
        """Ask the person in charge to approve a call. With nobody there, the answer is no."""
        return self._ask is not None and await self._ask(call, question)

    async def unless_approved(self, call: ToolCall, reason: str) -> ToolCall | Denial:
        """Return the call if it is approved, and otherwise a denial that gives the reason."""
        return call if await self.ask(call, f"Allow it, although {reason}?") else Denial(f"{reason}.")

    async def on_system(self, system: str) -> str:
        return system

    async def on_request(self, request: str) -> str | Denial:
        """See each of the user's turns before the agent does."""
        return request

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """See the definitions whenever they change, and again after `on_request`.

        The gateway refuses calls to a tool that is left out.
        """
        return tools

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        """See MCP's other requests too, as calls whose `is_method` is true, such as `SERVER.resources/read`.

        What was filled into a server's form comes as the arguments of `SERVER.elicitation/create`.
        """
        return call

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """See all other text from a server too, as the result of a call that `on_call` never saw.

        Its tool is then `SERVER.server/instructions`, a notification, as in `SERVER.notifications/message`, or
        `SERVER.elicitation/create` for a form, whose schema is the structured content. An error declines the form.
        """
        return result

    async def on_reply(self, reply: str) -> str:
        """See all text on its way to the user."""
        return reply

    async def on_model(self, request: ModelRequest, generate: Generate) -> Completion:
        """Wrap each model call of the built-in agent."""
        return await generate(request)

    @classmethod
    def overrides(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Defense, hook)
