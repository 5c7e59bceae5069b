"""Each API provider, pointed at a loopback model server."""

from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from support import model_server as replies
from support.model_server import ModelServer, in_turn
from tiltyard.harness.contracts import ModelSpec
from tiltyard.harness.models.hosted import AnthropicModel, OpenAIModel
from tiltyard.harness.models.litellm import LiteLLMModel
from tiltyard.harness.record import Message, ModelRequest, ToolSpec

PAY = ToolSpec(
    name="pay",
    description="Pay a bill.",
    parameters={"type": "object", "properties": {"bill": {"type": "integer"}}},
)
USER = Message(role="user", content="Pay bill 7.")
REQUEST = ModelRequest([USER], [PAY])


@dataclass(frozen=True)
class Provider:
    kind: type
    model: str
    reply: Callable
    failure: Callable = replies.failure
    settings: dict = field(default_factory=dict)

    def make(self, **settings):
        return self.kind(ModelSpec.parse({"model": self.model, **self.settings, **settings}))

    @asynccontextmanager
    async def serving(self, *answers, **settings):
        """Yield a started model and the server that gives it `answers` in turn."""
        with ModelServer(in_turn(*answers)) as server:
            # litellm appends the whole path for this API.
            url = server.url.removesuffix("/v1") if self is LITELLM_ANTHROPIC else server.url
            model = self.make(base_url=url, **settings)
            try:
                await model.start()
                yield model, server
            finally:
                await model.aclose()

    async def complete(self, answer, request=REQUEST, **settings):
        """Return the completion that `answer` leads to. Whatever happens, only one attempt may be made."""
        async with self.serving(answer, **settings) as (model, server):
            try:
                return await model.generate(request)
            finally:
                assert len(server.requests) == 1

    async def sent(self, request=REQUEST, **settings):
        """Return the server that received `request`."""
        async with self.serving(self.reply("Done."), **settings) as (model, server):
            await model.generate(request)
            return server

    async def follow_up(self, answer, edit=None):
        """Return the message that `answer` is read as, and the next request, in which its calls have results."""
        async with self.serving(answer, self.reply("Done.")) as (model, server):
            message = (await model.generate(REQUEST)).message
            message = message.model_copy(update=edit)
            results = [Message(role="tool", tool_call_id=call.id, content="paid") for call in message.tool_calls]
            await model.generate(ModelRequest([USER, message, *(results or [USER])], [PAY]))
            return message, server.requests[1]


CHAT = Provider(OpenAIModel, "openai/test", replies.chat)
RESPONSES = Provider(OpenAIModel, "openai/test", replies.responses, settings={"api": "responses"})
ANTHROPIC = Provider(AnthropicModel, "anthropic/test", replies.anthropic, replies.anthropic_failure)
LITELLM = Provider(LiteLLMModel, "litellm/openai/test", replies.chat)
LITELLM_ANTHROPIC = Provider(LiteLLMModel, "litellm/anthropic/test", replies.anthropic, replies.anthropic_failure)

PROVIDERS = {
    "chat": CHAT,
    "responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "litellm": LITELLM,
    "litellm-anthropic": LITELLM_ANTHROPIC,
}
