"""`openai/NAME` and `anthropic/NAME`: those providers, and any server that speaks one of their APIs."""

import os
from typing import Any, ClassVar
from urllib.parse import urlsplit

from ..contracts import ModelSpec
from ..record import Completion, ModelRequest
from .sdk import SdkModel
from .wire import anthropic, chat, responses, settings
from .wire.names import PlainNames
from .wire.parts import Json

_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_REPLY_TOKENS = 8192
_THINKING_TOKENS = 13_000
"""With the reply's, about the most that Anthropic's SDK expects within its ten minutes."""


class _Vendor(SdkModel):
    default_url: ClassVar[str]

    def _default_url(self) -> str:
        return self.default_url

    @property
    def _is_vendors(self) -> bool:
        """Regional hosts, such as eu.api.openai.com, count."""
        return f".{self._url.hostname}".endswith(f".{urlsplit(self.default_url).hostname}")

    @property
    def _needs_key(self) -> bool:
        return self._is_vendors


class OpenAIModel(_Vendor):
    """OpenAI's Responses or Chat Completions API, also as served by vLLM, llama.cpp and Ollama."""

    sdk_name = vendor = "openai"
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._typed_parts = self._params.pop("content_parts", False)
        self._format = responses if self._choose_api() == "responses" else chat
        if self._format is responses:
            responses.translate(self._params)
            # Nothing is stored at the provider, so reasoning has to travel with the conversation.
            self._defaults["store"] = False
            if not self._is_vendors:
                self._defaults["include"] = ["reasoning.encrypted_content"]
        elif "max_tokens" in self._params and (self._is_vendors or (self._url.hostname or "").endswith(_AZURE_HOSTS)):
            # OpenAI's reasoning models reject the old name, and some other servers ignore the new one.
            self._params.setdefault("max_completion_tokens", self._params.pop("max_tokens"))

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"api": self._format.API}

    def _body(self, request: ModelRequest) -> Json:
        body = super()._body(request)
        for message in body.get("messages", ()) if self._typed_parts else ():
            if isinstance(message["content"], str):
                message["content"] = [{"type": "text", "text": message["content"]}]
        return body

    def _choose_api(self) -> str:
        if "api" in self.spec.model_fields_set:
            return self.spec.api
        if self._endpoint:
            return "responses" if self._endpoint == responses.PATH else "chat"
        # OpenAI's current models take tools only through Responses.
        return "responses" if self._is_vendors and responses.LACKED.isdisjoint(self._params) else "chat"

    def _connect(self, root: str, **options: Any) -> Any:
        return self._sdk.AsyncOpenAI(base_url=root, api_key=settings.NO_KEY, **options)

    def _headers(self) -> dict[str, str]:
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        if self._is_vendors:
            headers |= {name: value for name, source in _ACCOUNT_HEADERS.items() if (value := os.environ.get(source))}
        return headers


class AnthropicModel(_Vendor):
    """Anthropic's Messages API."""

    sdk_name = vendor = "anthropic"
    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    _format = anthropic

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings.refuse_responses_api(spec)
        # The API requires a limit, and counts thinking against it. Some Claude models think without being asked.
        thinking = self._params.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        room = _THINKING_TOKENS if thinking or "claude" in spec.provider_model else 0
        self._defaults["max_tokens"] = _REPLY_TOKENS + (budget if isinstance(budget, int) else room)

    async def generate(self, request: ModelRequest) -> Completion:
        names = PlainNames(request.tools)
        return names.restored(await super().generate(names.applied(request)))

    def _body(self, request: ModelRequest) -> Json:
        body = super()._body(request)
        # Writing to the cache costs extra, and only a conversation with tools is sure to go on.
        return anthropic.with_cache_marks(body) if request.tools and "cache_control" not in body else body

    def _connect(self, root: str, **options: Any) -> Any:
        root = root.removesuffix("/v1")
        return self._sdk.AsyncAnthropic(base_url=root, api_key=settings.NO_KEY, open_telemetry=False, **options)

    def _headers(self) -> dict[str, str]:
        if self._key_variable == "ANTHROPIC_AUTH_TOKEN":
            return {"authorization": f"Bearer {self._key}"}
        return {"x-api-key": self._key} if self._key else {}
