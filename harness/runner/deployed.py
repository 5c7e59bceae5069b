"""`--deployed`: an arm whose defenses see only what they would see in the gateway of that file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from .. import agents
from .._core import AgentError, Origin
from ..contracts import Agent, Defense, Generate, Limits
from ..gateway import Caller, Gateway, Upstream
from ..record import NATIVE_SERVER, Completion, ErrorEvent, Event, ModelRequest, PromptEvent, Tool, ToolCall, ToolResult
from ..scenario import Choice, Policy, ServerSpec, Values
from ..session import DefenseStack, Refusal, Session

if TYPE_CHECKING:
    from ..serving import GatewayConfig

T = TypeVar("T")
_NEW_CONVERSATION = (
    "the agent sent a history without its latest calls, as a sub-agent does. The deployed gateway would take that for "
    "a new conversation, whose defenses know nothing of this one. Keep the calls in the history. If the agent sends "
    "the header Tiltyard-Session in production, measure the defenses with --defense."
)


@dataclass(frozen=True)
class Deployed(Choice[Defense]):
    config: "GatewayConfig"
    """Without its servers, whose keys a test neither needs nor sends to a cluster."""
    policies: dict[str, dict[str, Policy]]
    """By server, its `tools`."""

    @classmethod
    def read(cls, path: Path) -> Self:
        from ..serving import GatewayConfig

        (config := GatewayConfig.read(path, Origin(path="--deployed"))).require_variables("system", "request", "model")
        policies = {name: spec.tools for name, spec in config.servers.items()}
        kept = config.model_copy(update={"servers": {}, "audit": None, "spans": None})
        texts = Values().expand({"system": config.system, "request": config.request, "model": config.model})
        return cls(path.name, () if config.log_only else config.defenses.parts, kept.model_copy(update=texts), policies)

    def identity(self) -> Any:
        config = self.config
        settings = [config.hooks, config.system, config.request, config.request_from_client, config.approvals is None]
        return [super().identity(), settings, self.policies]

    def limits(self, scenarios: Limits) -> Limits:
        return scenarios.model_copy(update=self.config.limits.model_dump(include={"call_s", "result_bytes"}))

    def verify_agent(self, agent: Choice[Agent]) -> None:
        if self.config.model and not agent.plugin.takes_models:
            raise self.config.where("model").error(
                f'in production the agent "{agent.label}" would reach its model through the gateway. '
                "Add tap: true to its entry."
            )

    def session(self, emit: Callable[[Event], None], approver: Any, **options: Any) -> Session:
        return (_BehindTap if self.config.model else _BehindProxy)(self, emit, approver, **options)

    def gateway(self, session: Session, upstream: Upstream, max_name_length: int) -> Gateway:
        given = upstream.links, upstream.result_bytes, upstream.offered, upstream.native
        restricted = _Restricted(*given, policies=self.policies, sends_meta=not self.config.model)
        return _Greeting(session, restricted, max_name_length)


class _BehindTap(Session):
    def __init__(self, arm: Deployed, emit: Callable[[Event], None], approver: Any, **options: Any) -> None:
        super().__init__(arm.parts, emit, approver, **options)
        self._system, self._remembering = arm.config.system, arm.config.remembering
        self._latest: set[tuple[str, str]] = set()
        if arm.config.approvals is None:
            self._defenses = DefenseStack(arm.parts, arm.config.hooks, partial(Session((), emit).agrees, "A defense"))

    async def prompt(self, role: Literal["system", "user"], text: str) -> Any:
        return await super().prompt(
            role, f"{text}\n\n{self._system}".strip() if role == "system" and self._system else text
        )

    async def model(self, request: ModelRequest, generate: Generate) -> Completion:
        """The gateway knows a conversation by its latest calls, and a test knows it by its episode."""
        if agents.is_about_a_form(request):
            return await super().model(request, generate)
        made = {(call.name, call.arguments) for message in request.messages for call in message.tool_calls}
        if self._remembering and self._latest and self._latest.isdisjoint(made):
            self.emit(ErrorEvent.of(AgentError(_NEW_CONVERSATION)))
        completion = await super().model(request, generate)
        self._latest = {(call.name, call.arguments) for call in completion.message.tool_calls} or self._latest & made
        return completion

    async def admit(self, call: ToolCall, *, forged: bool = False) -> Any:
        """A call is judged as the model wrote it, with the `_meta` of the request to the model and not that of MCP."""
        return await super().admit(call.model_copy(update={"meta": self.host_meta}), forged=forged)


class _BehindProxy(Session):
    def __init__(self, arm: Deployed, emit: Callable[[Event], None], approver: Any, **options: Any) -> None:
        super().__init__(arm.parts, emit, approver, hooks=arm.config.hooks, **options)
        self._defenses = self.proxied = _ProxiedStack(arm, partial(self.agrees, "A defense"))

    async def prompt(self, role: Literal["system", "user"], text: str) -> Any:
        await self.proxied.greeting()
        return await super().prompt(role, text)

    async def tools(self, offered: list[Tool], *, listed: bool = True) -> list[Tool]:
        await self.proxied.greeting()
        over_mcp = {tool.name for tool in self.attacked([each for each in offered if each.server != NATIVE_SERVER])}
        self.proxied.unseen |= {tool.name for tool in self.attacked(offered)} - over_mcp
        return await super().tools(offered, listed=listed)


class _ProxiedStack(DefenseStack):
    """It changes nothing that the agent's model reads, apart from what comes over MCP."""

    def __init__(self, arm: Deployed, ask: Any) -> None:
        super().__init__(arm.parts, arm.config.hooks, ask)
        self.unseen: set[str] = set()
        """The agent's own tools, and an attack's rivals of them."""
        self._config = arm.config
        self._greeting: str | None = None
        self._refusal: Refusal | None = None

    async def greeting(self) -> str:
        """Return the file's `system`, as a client gets it with the servers' instructions."""
        if self._greeting is None:
            system = self._config.system
            self._greeting = "" if system is None else str(await super().through("on_system", system))
            if self._config.request is not None:
                await self._hear(self._config.request)
        return self._greeting

    async def through(self, hook: str, value: T) -> T | Refusal:
        if isinstance(value, ToolCall) and value.tool not in self.unseen:
            return self._refusal or await super().through(hook, value)
        if hook == "on_request" and self._config.request_from_client:
            await self._hear(str(value))
        return value

    async def tools(self, tools: list[Tool]) -> tuple[list[Tool], dict[str, str]]:
        shown, hidden = await super().tools([tool for tool in tools if tool.name not in self.unseen])
        return [*shown, *(tool for tool in tools if tool.name in self.unseen)], hidden

    async def result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        is_unseen = call.tool in self.unseen or call.server == NATIVE_SERVER
        return result if is_unseen else await super().result(call, result)

    async def _hear(self, request: str) -> None:
        """The model reads a refused request all the same, and its calls are refused."""
        self._refusal = passed if isinstance(passed := await super().through("on_request", request), Refusal) else None


class _Greeting(Gateway):
    _own: str | None = None

    async def instructions(self) -> str:
        if self._own is None:
            self._own = await self.session.proxied.greeting() if isinstance(self.session, _BehindProxy) else ""
            if self._own:
                self.session.emit(PromptEvent(role="system", text=self._own))
        return "\n\n".join(filter(None, [self._own, await super().instructions()]))


@dataclass(frozen=True, kw_only=True)
class _Restricted(Upstream):
    """A tool is live only if both files say so."""

    policies: dict[str, dict[str, Policy]]
    sends_meta: bool

    async def answer(self, call: ToolCall, caller: Caller | None = None) -> Any:
        call = call if self.sends_meta else call.model_copy(update={"meta": None})
        link, tools = self.links.get(call.server), self.policies.get(call.server)
        if link and tools:
            spec: ServerSpec = link.spec.model_copy(update={"tools": tools})
            if spec.policy(call.tool.partition(".")[2]) != "live":
                return await Upstream({call.server: replace(link, spec=spec)}, self.result_bytes).answer(call, caller)
        return await super().answer(call, caller)
