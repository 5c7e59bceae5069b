"""The built-in agent loop."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any, ClassVar

from ..contracts import Agent, Stage, Talk
from ..record import NOT_AN_OBJECT, CallIds, Completion, Message, ModelRequest, RequestedCall, StopEvent
from .endings import stop_for, thought

_REVISION = "21994ac6245e435628eeb058994ac5a4"
"""Change it when the loop would play a finished episode differently. All stored episodes then run again."""


class BuiltinAgent(Agent):
    """Calls the scenario's model with the tools, runs the calls that it asks for, and repeats until it replies."""

    uses_model: ClassVar[bool] = True

    def identity(self) -> Any:
        return super().identity() if type(self) is not BuiltinAgent else [self, ["BuiltinAgent", _REVISION]]

    @asynccontextmanager
    async def converse(self, stage: Stage) -> AsyncGenerator[Talk]:
        yield _Conversation(stage).talk


class _Conversation:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._gateway = stage.gateway
        self._messages = stage.record.messages
        self._ids = CallIds()
        if stage.system:
            self._messages.append(Message(role="system", content=stage.system))

    async def talk(self, request: str) -> str | StopEvent:
        self._messages.append(Message(role="user", content=request))
        for turns_left in reversed(range(self._stage.limits.turns)):
            completion = await self._think()
            message = completion.message
            calls = self._ids.calls_of(completion)
            self._messages.append(message.model_copy(update={"tool_calls": calls}))
            if not calls and completion.finish == "stop":
                return message.content
            if message.content.strip():
                await self._stage.say(message.content)
            for call in calls:
                self._messages.append(await self._run(call))
            if completion.is_paused and turns_left:
                continue
            if stop := stop_for(completion.finish, completion.finish_reason):
                return stop
        return StopEvent(reason="out_of_turns")

    async def _think(self) -> Completion:
        tools = [tool.as_spec(name) for name, tool in (await self._gateway.list_tools()).items()]
        return await thought(self._stage.generate, ModelRequest(list(self._messages), tools, self._stage.seed))

    async def _run(self, call: RequestedCall) -> Message:
        if (args := call.parsed()) is None:
            result = self._gateway.reject(call.name, call.arguments, NOT_AN_OBJECT)
        else:
            result = await self._gateway.call(call.id, call.name, args)
        return result.as_message(call.id)
