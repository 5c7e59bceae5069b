"""`anthropic/NAME`: Anthropic, and any server that speaks its Messages API."""

from ..contracts import ModelSpec
from ..record import Completion, ModelRequest
from .wire import anthropic, settings
from .wire.http import HttpModel
from .wire.parts import Json

_REPLY_TOKENS = 8192


class AnthropicModel(HttpModel):
    """Anthropic's Messages API."""

    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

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

    def _write(self, request: ModelRequest) -> Json:
        return anthropic.write(request)

    def _read(self, body: Json) -> Completion:
        return anthropic.read(body)
