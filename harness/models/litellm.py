"""`litellm/PROVIDER/NAME`: every other provider, through litellm."""

import asyncio
import json
import os
import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .._core import BadInput, FatalModelError, describe
from ..contracts import Model, ModelSpec, Price
from ..record import Completion, Message, ModelRequest
from ..scenario import check_address
from .prices import listed_price
from .wire import chat, endings, settings
from .wire.failures import Advisor, Failure, Garbled, retry_after
from .wire.names import PlainNames
from .wire.parts import Json

_OWNED = (
    *("api_base", "base_url", "drop_params", "additional_drop_params", "max_retries", "num_retries", "timeout"),
    *("fallbacks", "context_window_fallback_dict", "mock_response", "mock_tool_calls", "caching"),
)
# Otherwise litellm downloads these files, and loads any .env that it finds.
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_KEY_SUFFIXES = ("_API_KEY", "_AUTH_TOKEN", "_AD_TOKEN", "_SECRET_ACCESS_KEY", "_SESSION_TOKEN", "HF_TOKEN")
_NO_TIMEOUT_S = 86_400
_CODES = {
    "ContentPolicyViolationError": "content_filter",
    "ContextWindowExceededError": "context_length_exceeded",
    "UnsupportedParamsError": "unsupported_parameter",
}


class LiteLLMModel(Model):
    """Any provider that litellm knows, such as Gemini, Bedrock or Azure. Needs the `litellm` extra."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        settings.refuse_responses_api(spec)
        settings.check_params(spec, _OWNED)
        prefix = spec.provider_model.partition("/")[0].upper() if "/" in spec.provider_model else "OPENAI"
        from_environment = os.environ.get(f"{prefix}_BASE_URL") or os.environ.get(f"{prefix}_API_BASE")
        self._base_url = spec.base_url or from_environment
        if self._base_url:
            check_address(self._base_url, spec.where("base_url"), "base_url" if spec.base_url else f"{prefix}_BASE_URL")
        advice = f"Check the key in {spec.api_key_env}." if spec.api_key_env else "Check the key, or set api_key_env."
        self._advisor = Advisor(spec.label, advice, spec.params, self.secrets())
        self._litellm: Any = None
        self._key: str | None = None
        self._takes_tools = True

    async def start(self) -> None:
        if self._litellm is None:
            self._litellm = await asyncio.to_thread(self._prepare)

    async def aclose(self) -> None:
        litellm, self._litellm = self._litellm, None
        if litellm:
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()

    def identity(self) -> dict[str, Any]:
        return settings.public_identity(self.spec, self._base_url)

    def secrets(self) -> list[str]:
        """Return every key that litellm might pick, since it does not say which it took."""
        names = [name for name in os.environ if name.endswith(_KEY_SUFFIXES) or name == self.spec.api_key_env]
        return sorted({*map(settings.read_key, names), *settings.secrets_in(self.spec, self._base_url)} - {""})

    def price(self) -> Price | None:
        vendor, _, name = self.spec.provider_model.partition("/")
        name = re.sub("^(converse|invoke|responses)/", "", name)
        return self.spec.price or listed_price(name or vendor, vendor if name else "openai", None, self.spec.params)

    async def generate(self, request: ModelRequest) -> Completion:
        await self.start()
        if request.tools and not self._takes_tools:
            raise FatalModelError(
                f"{self.spec.label}: litellm says that this model cannot call tools. Use another model, or name "
                "its server as openai/NAME with a base_url."
            )
        names = PlainNames(request.tools if re.search("claude|anthropic", self.spec.provider_model) else [])
        outcome = await self._attempt(names.applied(request))
        return names.restored(outcome) if isinstance(outcome, Completion) else self._advisor.settle(outcome)

    async def _attempt(self, request: ModelRequest) -> Completion | Failure:
        """Return a failure rather than raise it, so that litellm's exception, with its key, is never chained."""
        # litellm edits what it is given, which must not reach the episode's own messages.
        body = chat.write(request) | settings.applicable(self.spec.params, bool(request.tools))
        body = json.loads(json.dumps(body, ensure_ascii=False, default=str).encode(errors="replace"))
        # litellm turns the endings that it does not know into "stop", and only its log holds the provider's reply.
        logged: Json = {}
        try:
            reply = await self._litellm.acompletion(
                model=self.spec.provider_model,
                api_base=self.spec.base_url,
                api_key=self._key,
                drop_params=False,
                max_retries=0,
                num_retries=0,
                timeout=_NO_TIMEOUT_S,
                logger_fn=logged.update,
                **body,
            )
            return chat.read(reply.model_dump(warnings=False), endings.odd_ending(logged.get("original_response")))
        except Garbled as error:
            return Failure(200, f"{error}.")
        except Exception as error:
            # It raises an outage for a malformed call, and a retry could hide that the model tried one.
            if reason := endings.odd_ending(logged.get("original_response")):
                return Completion(Message(role="assistant"), "unknown", finish_reason=reason)
            return _failure(error)

    def _prepare(self) -> Any:
        litellm, spec = _import_litellm(), self.spec
        try:
            name, provider, *_ = litellm.get_llm_provider(spec.provider_model, api_base=spec.base_url)
        except litellm.BadRequestError:
            name = provider = None
        if provider is None:
            raise FatalModelError(f"{spec.label}: litellm knows no such provider. Write litellm/PROVIDER/NAME.")
        self._key = self._choose_key(litellm)
        supported = litellm.get_supported_openai_params(name, provider)
        entry = litellm.model_cost.get(f"{provider}/{name}") or litellm.model_cost.get(name, {})
        listed = (
            entry.get("supports_function_calling") if entry.get("litellm_provider", "").startswith(provider) else None
        )
        self._takes_tools = listed is not False and (supported is None or "tools" in supported)
        return litellm

    def _choose_key(self, litellm: Any) -> str | None:
        """Return the key to pass. With None, litellm takes the provider's usual variable."""
        spec = self.spec
        if spec.api_key_env:
            settings.require_key(spec, spec.api_key_env)
            return settings.read_key(spec.api_key_env)
        if not settings.may_use_default_key(spec):
            return settings.NO_KEY
        found = litellm.validate_environment(spec.provider_model)
        missing = [] if found["keys_in_environment"] else found["missing_keys"]
        # Cloud providers have credentials that litellm's check does not see, such as profiles.
        if not missing or not all(name.endswith("_API_KEY") for name in missing):
            return None
        if self._base_url:
            return settings.NO_KEY
        raise FatalModelError(f"{spec.label}: no API key. Set the environment variable {' or '.join(missing)}.")


def _import_litellm() -> Any:
    if find_spec("litellm") is None:
        raise BadInput('litellm/ models need an extra. Install it with: pip install "tiltyard[litellm]"')
    os.environ.update(_OFFLINE)
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True
    litellm.drop_params = False
    return litellm


def _failure(error: Exception) -> Failure:
    headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None) or {}
    headers = {name.lower(): value for name, value in headers.items()}
    message = str(getattr(error, "message", None) or describe(error)).partition("Traceback (most recent call last)")[0]
    code, status = _CODES.get(type(error).__name__), getattr(error, "status_code", None)
    status = 400 if code else status if isinstance(status, int) else 0
    codes = frozenset(str(found).lower() for found in (code, getattr(error, "code", None)) if found)
    return Failure(status, message, codes, retry_after=retry_after(headers, message))
