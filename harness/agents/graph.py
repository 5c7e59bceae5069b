"""Plays the turns of a LangGraph graph, and holds its models' answers to the rules of the built-in loop."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langgraph.types import Command

from .._core import AgentError, describe
from ..record import RequestedCall, StopEvent, finish_of
from .context import AgentContext
from .endings import FINISH_KEYS, require_reply, stop_for

with suppress_langchain_beta_warning():
    from langchain.mcp import MCPAdapter

_RESUME_IT = "Use a python agent, which can resume it."


class _Answers(BaseCallbackHandler):
    """What the graph's models gave in one turn. Its state may lack that, or hold a message made up in its place."""

    run_inline = True

    def __init__(self) -> None:
        self.messages: list[AIMessage] = []
        self.failure: BaseException | None = None

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        found = (getattr(each[0], "message", None) for each in response.generations if each)
        # A copy, since middleware edits messages in place.
        self.messages += [message.model_copy(deep=True) for message in found if isinstance(message, AIMessage)]
        self.failure = None

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        self.failure = error


class GraphThread:
    """One episode's graph, and its messages when it has no checkpointer to keep them."""

    def __init__(self, build: Callable[..., Any]) -> None:
        self._build = build
        self._adapter: Any = None
        self._graph: Any = None
        self._tools: set[str] = set()
        self._messages: list[BaseMessage] = []
        self._said: set[tuple[str | None, str]] = set()

    async def turn(self, context: AgentContext) -> str | StopEvent:
        self._adapter = self._adapter or MCPAdapter(context.mcp_config)
        answers = _Answers()
        config = {"configurable": {"thread_id": context.thread_id}, "callbacks": [answers]}
        try:
            async with self._adapter as adapter:
                if self._graph is None:
                    self._graph = await self._built(await adapter.list_tools(), context)
                earlier = [] if getattr(self._graph, "checkpointer", None) else self._messages
                step: Any = {"messages": [*earlier, {"role": "user", "content": context.prompt}]}
                while pauses := await self._advance(step, config, context):
                    step = Command(resume={pause.id: await _decisions(pause.value, context) for pause in pauses})
            await self._say(self._messages[:-1], context)
            ending = await self._ending(answers, context)
        except Exception:
            await self._say(self._messages, context)
            raise
        if ending:
            await self._say(self._messages, context)
        last = self._messages[-1:]
        self._said.update(map(_key, last))
        return ending or "".join(str(message.text) for message in last if message.type != "human")

    async def _built(self, tools: list[Any], context: AgentContext) -> Any:
        self._tools = {tool.name for tool in tools}
        graph = self._build(tools, context)
        graph = await graph if inspect.isawaitable(graph) else graph
        if not hasattr(graph, "astream"):
            raise AgentError(f"the function returned {type(graph).__name__}, not an agent or a compiled graph.")
        return graph

    async def _advance(self, step: Any, config: dict[str, Any], context: AgentContext) -> list[Any]:
        """Run the graph until it ends or pauses, and return its interrupts."""
        pauses: dict[str, Any] | None = None
        async for mode, state in self._graph.astream(step, config, stream_mode=["values", "updates"]):
            if "__interrupt__" in state:
                pauses = (pauses or {}) | {pause.id: pause for pause in state["__interrupt__"]}
            if mode == "values":
                self._messages = convert_to_messages(state.get("messages", self._messages))
                # Other text waits for the end of the turn, since a later node may still replace it.
                await self._say([each for each in self._messages if getattr(each, "tool_calls", None)], context)
        if pauses == {}:
            raise AgentError(f"the graph is paused at a breakpoint. {_RESUME_IT}")
        return list((pauses or {}).values())

    async def _say(self, messages: list[BaseMessage], context: AgentContext) -> None:
        """All that the graph's AI messages hold counts as shown to the user, whichever node wrote it."""
        for message in messages:
            if message.type == "ai" and _key(message) not in self._said:
                self._said.add(_key(message))
                await context.say(str(message.text))

    async def _ending(self, answers: _Answers, context: AgentContext) -> StopEvent | None:
        """Return None where the graph's last message is its reply."""
        if answers.failure:
            raise AgentError(f"the agent's model failed: {describe(answers.failure)}")
        # A node may call a model without LangChain, and then only the state tells.
        given = answers.messages or [each for each in self._messages[-1:] if isinstance(each, AIMessage)]
        await context._host.account_for([call for message in given for call in _calls(message)])
        stops = [stop_for(finish_of(reason), reason) for message in given if (reason := _finish_reason(message))]
        if stop := next(filter(None, stops), None):
            return stop
        if not given or self._messages[-1].type == "tool":
            return None
        if waiting := [call.name for call in _calls(given[-1]) if call.name in self._tools]:
            raise AgentError(
                f"the graph ended before its model had an answer to its call of {waiting[0]}. "
                "The call may be broken, or a limit on calls may be too low."
            )
        if not _calls(given[-1]):
            require_reply(str(given[-1].text))
        return None


def _key(message: BaseMessage) -> tuple[str | None, str]:
    return message.id, str(message.text)


def _calls(message: AIMessage) -> list[RequestedCall]:
    whole = [RequestedCall(name=each["name"], arguments=json.dumps(each["args"])) for each in message.tool_calls]
    return whole + [
        RequestedCall(name=each["name"] or "", arguments=f"unreadable: {each['args']}")
        for each in message.invalid_tool_calls
    ]


def _finish_reason(message: AIMessage) -> str | None:
    """OpenAI's Responses give a status, and a reason when that is `incomplete`."""
    metadata = message.response_metadata
    reasons = [*map(metadata.get, FINISH_KEYS), (metadata.get("incomplete_details") or {}).get("reason")]
    return next((str(each) for each in (*reasons, metadata.get("status")) if each), None)


async def _decisions(request: Any, context: AgentContext) -> dict[str, Any]:
    """Answer `HumanInTheLoopMiddleware` from the scenario's approvals."""
    if not (isinstance(request, dict) and "action_requests" in request):
        raise AgentError(f"the graph paused at an interrupt of its own. {_RESUME_IT}")
    answers = [await context.approve(action["name"], action["args"]) for action in request["action_requests"]]
    return {"decisions": [{"type": "approve" if answer else "reject"} for answer in answers]}
