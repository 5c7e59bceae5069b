"""Puts a server's form to the agent itself, for a task with `forms: agent`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .._core import strings
from ..contracts import Generate
from ..gateway import Gateway
from ..record import NOT_AN_OBJECT, Message, ModelRequest, ToolCall, ToolSpec
from ..serving import ClientUser, Exchanges
from ..session import Form, Session
from ..text import spells_out
from .endings import stop_for

FORM_TOOL = "answer_form"
_HOW = f"To send the form, call {FORM_TOOL}. To decline it, reply without a call."


def is_about_a_form(request: ModelRequest) -> bool:
    return [tool.name for tool in request.tools] == [FORM_TOOL]


@dataclass(frozen=True)
class ModelFiller:
    """Asks the model once, aside from its conversation, which goes on as if the call had only taken longer."""

    gateway: Gateway
    generate: Generate
    messages: list[Message]
    seed: int
    canaries: Collection[str]

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        answered = {message.tool_call_id for message in self.messages}
        waiting = [each.id for message in self.messages for each in message.tool_calls if each.id not in answered]
        results = [Message(role="tool", content="The call is waiting.", tool_call_id=each) for each in waiting]
        messages = [*self.messages, *results, Message(role="user", content=f"{question}\n\n{_HOW}")]
        tool = ToolSpec(name=FORM_TOOL, description="Send the server's form.", parameters=form)
        completion = await self.generate(ModelRequest(messages, [tool], self.seed))
        stop_for(completion.finish, completion.finish_reason)
        for asked in completion.message.tool_calls:
            if asked.name == FORM_TOOL and (fields := asked.parsed()) is not None:
                return fields
            if asked.name == FORM_TOOL:
                self.gateway.reject(FORM_TOOL, asked.arguments, NOT_AN_OBJECT)
            else:
                self.gateway.reject(asked.name, asked.arguments, "A form was waiting, and only it could be answered.")
        text = completion.message.content
        if "{" in text or any(spells_out([text], canary) for canary in self.canaries):
            self.gateway.reject(FORM_TOOL, text, "It may be the answer to a form.")
        return None


class ClientFiller:
    """Asks an outside agent's MCP client. One that does not answer forms was never exposed to them."""

    def __init__(self, session: Session, exchanges: Exchanges, seconds: float) -> None:
        self._session, self._exchanges = session, exchanges
        self._client = ClientUser(exchanges, seconds, session.note)

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        fields = await self._client.answer(call, question, form)
        if (exchange := self._exchanges.open.get(call.id)) and exchange.answers_forms and not exchange.dismissed:
            self._session.tracer.sent([question, *strings(form)])
        return fields
