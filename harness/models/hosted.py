"""`openai/NAME` and `anthropic/NAME`: those providers, and any server that speaks one of their APIs."""

import os

from ..contracts import ModelSpec
from .wire import anthropic, chat, responses, settings
from .wire.http import HttpModel

_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_REPLY_TOKENS = 8192


class OpenAIModel(HttpModel):
    """OpenAI's Chat Completions or Responses API, also as served by vLLM, llama.cpp and Ollama."""

    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._format = responses if spec.api == "responses" else chat
        if spec.api == "responses":
            self._rename_max_tokens("max_output_tokens")
            # Nothing is stored at the provider, so reasoning has to travel with the conversation.
            self._params.setdefault("store", False)
            self._params.setdefault("include", ["reasoning.encrypted_content"])
        elif self._hosted:
            # OpenAI's reasoning models reject the old name, and some other servers ignore the new one.
            self._rename_max_tokens("max_completion_tokens")

    def _rename_max_tokens(self, name: str) -> None:
        if "max_tokens" in self._params:
            self._params.setdefault(name, self._params.pop("max_tokens"))

    def _path(self, base_path: str) -> str:
        return base_path + ("/responses" if self._format is responses else "/chat/completions")

    def _headers(self) -> dict[str, str]:
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        if self._hosted:
            headers |= {name: value for name, source in _ACCOUNT_HEADERS.items() if (value := os.environ.get(source))}
        return headers


class AnthropicModel(HttpModel):
    """Anthropic's Messages API."""

    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    _format = anthropic

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings.refuse_responses_api(spec)
        # The API requires a limit, and counts thinking against it.
        thinking = self._params.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        self._params.setdefault("max_tokens", _REPLY_TOKENS + (budget if isinstance(budget, int) else 0))

    def _path(self, base_path: str) -> str:
        return base_path.removesuffix("/v1") + "/v1/messages"

    def _headers(self) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if self._key and self._key_variable == "ANTHROPIC_AUTH_TOKEN":
            headers["authorization"] = f"Bearer {self._key}"
        elif self._key:
            headers["x-api-key"] = self._key
        return headers
