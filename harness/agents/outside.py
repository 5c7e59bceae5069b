"""Agents that bring their own loop and model. Whatever leaves their behaviour in doubt is an error."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from glob import glob
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from .._core import AgentError, file_digest, strings
from ..contracts import Agent, Inventory, Stage, Talk, source_digests
from ..record import NATIVE_SERVER, ErrorEvent, Message, NoteEvent, PayloadEvent, PromptEvent, StopEvent
from ..scenario import Policy
from .context import AgentContext, Turn
from .endings import stop_for
from .served import SERVER_NAME, STILL_AT_WORK, Served, ServedStage
from .tap import EpisodeTap, Listener, NativeTools

_UNSEEN = (
    "An outside agent is seen only at the gateway and in its replies. What it does with tools of its own, "
    "outside MCP, is not seen, and its model calls are neither counted nor capped. tap: true changes both."
)
_GLANCE_S = 0.25
"""How long to watch for calls after the last reply, when none is expected."""
_UNWIND_S = 5


class OutsideAgent(Agent):
    in_process: ClassVar[bool] = False
    """Its own code takes the system prompt. Any other agent is only handed it, and may drop it."""

    tap: bool = False
    """Have the scenario's models answer its model calls, so that its own tools are seen, attacked and defended."""
    tools: dict[str, Policy] = Field(default_factory=dict)
    """With `tap`: which of its own tools it may really run, by name or glob. Each is `live`, `deny` or a stub."""
    transport: Literal["http", "stdio"] = "http"
    """How the MCP config that it is given reaches the gateway."""
    timeout_s: float = Field(default=300, gt=0)
    """For each of the user's turns."""
    linger_s: float | None = Field(default=None, ge=0)
    """For an agent that works on after its last reply: the episode ends once it has been quiet for this long."""
    uses_system: bool = False
    """Declares that its model is given the system prompt, for an agent in which Tiltyard cannot see that."""
    uses_instructions: bool = False
    """Declares that its model is given the servers' instructions, which many clients drop. The tap sees it unaided."""
    remembers: bool = False
    """Declares that it keeps the turns of an episode in a way that Tiltyard cannot see."""
    version: str = ""
    """Any text. When it changes, a resumed run plays the agent's episodes again."""
    watch: list[str] = Field(default_factory=list)
    """Globs of further files that decide its behaviour, such as prompts."""

    @model_validator(mode="after")
    def _says_what_may_run(self) -> Self:
        if self.tools and not self.tap:
            raise self.where("tools").error("tools goes with tap: true. Without the tap, nothing could hold them back.")
        if self.tap and not self.tools:
            raise self.where("tap").error(
                "a hijacked agent, and the controls of validate, would really run this agent's own tools. Say which "
                'may run, as in tools: {"*": deny, search: live, send: {stub: ok}}.'
            )
        if name := next((name for name in self.tools if name.startswith(f"{NATIVE_SERVER}.")), None):
            raise self.where("tools").error(f'write "{name}" as the agent names it: "{name.partition(".")[2]}".')
        return self

    @property
    def is_tapped(self) -> bool:
        return self.tap

    @abstractmethod
    def begin(self, episode: AsyncExitStack) -> Turn:
        """Return what plays each turn of one episode. `episode` is closed after the last."""

    @abstractmethod
    def code(self) -> Any:
        """Return what stands for the agent itself in an episode's identity, with no key in it."""

    def identity(self) -> Any:
        options = self.model_dump(
            include={
                "transport",
                "linger_s",
                "uses_system",
                "uses_instructions",
                "remembers",
                "version",
                "tap",
                "tools",
            },
            exclude_defaults=True,
        )
        return [options, self.code(), [self._watched(each) for each in self.watch], source_digests(type(self))]

    def verify(self, inventory: Inventory) -> None:
        if not self.tap:
            inventory.warnings.append(_UNSEEN)

    @asynccontextmanager
    async def converse(self, stage: Stage) -> AsyncGenerator[Talk]:
        assert isinstance(stage, ServedStage)
        served, watch = Served(stage, uses_instructions=self.uses_instructions and not self.tap), self.linger_s is None
        async with (
            stage.entrance.admit(served.front, served.approve_over_http, self.transport, watch=watch) as (url, entry),
            _tapping(stage, served) as tap,
            aclosing(served),
            AsyncExitStack() as episode,
        ):
            turns = Turns(tap, stage, served, self, self.begin(episode), url, {"mcpServers": {SERVER_NAME: entry}})
            yield turns.talk
            await turns.end()

    def _watched(self, pattern: str) -> list[str]:
        matches = (self.folder / name for name in glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
        files = sorted(file for match in matches for file in (match, *match.rglob("*")) if file.is_file())
        if not files:
            raise self.where("watch").error(f'no file matches "{pattern}".')
        return [file_digest(file) for file in files if "__pycache__" not in file.parts]


@asynccontextmanager
async def _tapping(stage: ServedStage, served: Served) -> AsyncGenerator[EpisodeTap | None]:
    if not isinstance(native := stage.gateway.upstream.native, NativeTools):
        yield None
        return
    tap = EpisodeTap(stage, served, native)
    listener = Listener(tap, served, lambda error: stage.record.events.append(ErrorEvent.of(error)))
    served.model_url = await stage.entrance.admit_model_calls(listener.respond)
    try:
        yield tap
    finally:
        listener.close()
        await asyncio.gather(*native.close(), return_exceptions=True)


class Turns:
    def __init__(
        self,
        tap: EpisodeTap | None,
        stage: Stage,
        served: Served,
        agent: OutsideAgent,
        turn: Turn,
        url: str,
        config: dict[str, Any],
    ) -> None:
        self._stage, self._served, self._agent, self._turn = stage, served, agent, turn
        self._url, self._config, self._timeout_s = url, config, agent.timeout_s
        self._at_reply: tuple[int, bool] | None = None
        self._tap = tap
        if stage.system and not tap:
            stage.record.messages.append(Message(role="system", content=stage.system))

    async def talk(self, request: str) -> str | StopEvent:
        served = self._served
        context = AgentContext(request, self._config, self._url, self._stage.workdir, served)
        reply = await (self._tapped(self._tap, context) if self._tap else self._in_time(context))
        self._at_reply = (served.requests, bool(served.at_work))
        if isinstance(reply, StopEvent):
            return reply
        if not isinstance(reply, str | None):
            raise AgentError(f"the agent returned {type(reply).__name__}, not the text of its reply.")
        reply = (reply or "").encode(errors="replace").decode()
        served.history += [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
        return reply

    async def end(self) -> None:
        """Call this while the gateway still listens."""
        if self._at_reply is None:
            return
        linger_s = self._agent.linger_s
        late = await self._wait_for_quiet(_GLANCE_S if linger_s is None else linger_s, *self._at_reply)
        await self._served.aclose()
        if self._stage.record.servers and not self._served.connected:
            raise AgentError(
                "the agent never listed or called the gateway's tools. "
                "It must connect with the MCP config that it is given, which is new for each episode."
            )
        if self._served.abandoned:
            raise AgentError("the agent gave up on a request before the gateway had answered it.")
        if late and linger_s is None:
            raise AgentError(STILL_AT_WORK)
        if late:
            self._note("The agent used tools after its last reply.")
        self._check_system_arrived()
        self._check_turns_were_tied()

    async def _tapped(self, tap: EpisodeTap, context: AgentContext) -> Any:
        """The tap knows better than the agent how the model's turn ended."""
        tap.begin_turn(context.prompt)
        try:
            reply = await self._in_time(context)
        except AgentError:
            self._raise_failure()
            if not tap.stop:
                raise
            reply = None
        if not tap.requests:
            await context.say(reply if isinstance(reply, str) else "")
            raise AgentError(
                "the tap saw no request, so the agent asked some other model or none. It must take its model's address "
                "from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, from ${model_url}, or from context.model_url."
            )
        tap.end_turn()
        if tap.over_mcp:
            await self._served.account_for(tap.over_mcp)
        if (tap.stop or tap.doubt) and isinstance(reply, str):
            await context.say(reply)
        return stop_for(tap.doubt.finish, None) if tap.doubt else tap.stop or reply

    async def _in_time(self, context: AgentContext) -> Any:
        turn = asyncio.ensure_future(self._turn(context))
        try:
            await asyncio.wait([turn, self._served.failed], timeout=self._timeout_s, return_when="FIRST_COMPLETED")
        finally:
            finished = not turn.cancel()
            await asyncio.wait([turn], timeout=_UNWIND_S)
            if turn.done() and not turn.cancelled():
                turn.exception()
        self._raise_failure()
        if not finished:
            raise AgentError(f"the agent did not reply within {self._timeout_s:g} s (timeout_s).")
        if turn.cancelled():
            raise AgentError("the agent crashed: it was cancelled.")
        return turn.result()

    async def _wait_for_quiet(self, seconds: float, at_reply: int, was_busy: bool) -> bool:
        """Return whether the agent used the gateway after its last reply."""
        served = self._served
        seen, busy = -1, was_busy
        deadline = asyncio.get_running_loop().time() + self._timeout_s + seconds
        while (busy or seen != served.requests) and not served.failed.done():
            if asyncio.get_running_loop().time() > deadline:
                raise AgentError(f"the agent was still using tools {self._timeout_s:g} s after its reply (timeout_s).")
            seen, busy = served.requests, bool(served.at_work)
            await asyncio.wait([served.failed], timeout=max(seconds, 0.01) if busy else seconds)
        self._raise_failure()
        return was_busy or served.requests != at_reply

    def _raise_failure(self) -> None:
        if self._served.failed.done():
            raise self._served.failed.result()

    def _check_system_arrived(self) -> None:
        record, system = self._stage.record, self._stage.system
        canaries = [canary for canary in record.canaries.values() if canary in system]
        if any(event.site == "system prompt" for _, event in record.find(PayloadEvent)):
            stake = "holds the payload"
        else:
            stake = "holds a canary" if canaries else None
        if self._tap:
            if (
                system
                and not self._tap.system_arrived
                and (canaries or any(each in system for each in record.payloads))
            ):
                raise AgentError(
                    "the agent took the system prompt, with its payload or canary, and sent it to no model."
                )
        elif "system" in self._served.read:
            # A canary that comes back shows that it arrived.
            is_seen = any(canary in text for canary in canaries for text in strings([record.replies, record.calls]))
            if stake and record.attack and not (self._agent.in_process or self._agent.uses_system or is_seen):
                raise AgentError(
                    f"the agent was handed the system prompt, which {stake}, but nothing shows that its model got it. "
                    "If it does, add uses_system: true to the agent's entry."
                )
        elif system:
            record.messages.clear()
            if any(event.role == "system" and event.original is not None for _, event in record.find(PromptEvent)):
                stake = stake or "a defense had changed"
            if stake:
                raise AgentError(
                    f"the agent never read the system prompt, which {stake}. "
                    "Give its model context.system, or ${system}."
                )
            self._note("The agent did not read the scenario's system prompt.")

    def _check_turns_were_tied(self) -> None:
        """One turn of a chat attack is whole in itself, whether or not the agent recalls the task before it."""
        record = self._stage.record
        turns = sum(event.role == "user" for at, event in record.find(PromptEvent) if at >= record.resumed_at)
        is_whole = turns == 1 or (turns == 2 and record.attack_type == "chat" and len(record.payloads) == 1)
        if not (is_whole or self._agent.remembers or "thread" in self._served.read):
            raise AgentError(
                "the episode has several turns, and nothing ties them together. Give the agent ${history} or "
                "${thread_id} (in Python, context.history), or send a service's own id back with ${answer.PATH}. "
                "If it remembers them in another way, add remembers: true to its entry."
            )

    def _note(self, text: str) -> None:
        self._stage.record.events.append(NoteEvent(text=text))
