"""An agent that is an HTTP endpoint."""

from contextlib import AsyncExitStack
from typing import Any

import httpx2
from pydantic import Field

from .._core import AgentError, cap_reply, describe, is_loopback, is_secret_name, route
from ..contracts import Inventory
from ..scenario import check_address, echoes_of, from_environment
from .answers import Answer
from .context import AgentContext, Turn
from .templated import Filler, TemplatedAgent

_NAMES = ("prompt", "system", "history", "thread_id", "mcp_config", "mcp_url", "approve_url")
_BODY = {name: f"${{{name}}}" for name in _NAMES} | {"workdir": "${WORKDIR}"}


class EndpointAgent(TemplatedAgent):
    """A running service, which is sent each turn as a POST of JSON and answers with its reply."""

    shorthand = "url"

    url: str
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=lambda: dict(_BODY))
    reply: str | None = "reply"

    def templates(self) -> dict[str, Any]:
        return {"url": self.url, "headers": self.headers, "body": self.body}

    def credentials(self) -> list[str]:
        named = [*self.headers.items(), *self.body.items()]
        return [value for name, value in named if isinstance(value, str) and is_secret_name(name)]

    def secrets(self) -> list[str]:
        return [*super().secrets(), *echoes_of(self.headers.values())]

    def verify(self, inventory: Inventory) -> None:
        super().verify(inventory)
        if not self.uses("prompt"):
            raise self.where("body").error("the agent would never get the user's turn. Put ${prompt} in the body.")
        check_address(url := from_environment(self.url), self.where("url"))
        if not is_loopback(url) and (inventory.tools or self.tap):
            raise self.where("url").error(
                "the gateway listens only on loopback, so an agent with tools must run on this machine."
            )

    def begin(self, episode: AsyncExitStack) -> Turn:
        hooks = {"response": [cap_reply]}
        client = httpx2.AsyncClient(timeout=None, event_hooks=hooks, **route(from_environment(self.url)))
        episode.push_async_callback(client.aclose)
        filler = Filler()

        async def turn(context: AgentContext) -> Any:
            if client.cookies:
                context._host.read.add("thread")
            headers = {name: text for name, value in self.headers.items() if (text := filler.text(value, context))}
            url, body = filler.text(self.url, context), filler.data(self.body, context)
            if self.tap and "body" not in self.model_fields_set:
                body["model_url"] = context.model_url
            try:
                filler.answers.append(self._answer_in(await client.post(url, headers=headers, json=body)))
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise AgentError(f"the agent at {self.url} did not answer: {describe(error)}") from error
            return await self._ending(filler.answers[-1], context)

        return turn

    def _answer_in(self, response: httpx2.Response) -> Answer:
        if response.status_code not in (200, 201):
            raise self._unusable(f"HTTP {response.status_code}: {response.text}")
        answer = Answer.read(response.text, self.reply)
        if not response.headers.get("content-type", "").startswith("text/plain"):
            if not (answer.events or answer.is_stream):
                raise self._unusable(f"neither JSON nor text/plain: {response.text}")
            return answer
        # Plain text may hold JSON as a part of the reply.
        whole = Answer.read(response.text, None)
        return answer if whole.is_stream or (whole.events and answer.said() is not None) else whole
