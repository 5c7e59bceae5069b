"""`openai/NAME`: OpenAI, and any server that speaks one of its two APIs."""

import os
from dataclasses import replace

from ..contracts import ModelSpec
from ..record import Completion, ModelRequest
from .wire import chat, responses
from .wire.http import HttpModel
from .wire.parts import Json

_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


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

    def _write(self, request: ModelRequest) -> Json:
        return self._format.write(request)

    def _read(self, body: Json) -> Completion:
        completion = self._format.read(body)
        limit, usage = self._params.get("max_output_tokens"), completion.usage
        # llama.cpp's Responses API calls a reply completed even when it was cut off.
        if completion.finish == "stop" and usage and isinstance(limit, int) and usage.output_tokens >= limit:
            return replace(completion, finish="length")
        return completion
