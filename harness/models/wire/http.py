"""A model behind a JSON-over-HTTP API."""

import json
import os
from abc import abstractmethod
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar
from urllib.parse import urlsplit, urlunsplit

import httpx2

from ..._core import (
    MAX_DEPTH,
    FatalModelError,
    ModelError,
    ReplyTooLarge,
    TransientModelError,
    cap_reply,
    describe,
    nests_too_deeply,
)
from ...contracts import Model, ModelSpec
from ...record import Completion, Message, ModelRequest, ToolSpec
from ...scenario import check_address, is_loopback
from . import chat, settings
from .failures import Advisor, Failure, Garbled, read_failure, scrub
from .parts import Json

# Without this, a host that drops packets would use up a call's whole deadline.
_CONNECT_S = 10
_PROBE = ToolSpec(name="tiltyard_probe", description="Does nothing.", parameters={})


class HttpModel(Model):
    """Posts plain JSON. The vendors' SDKs would add retries, and credentials that they find on their own."""

    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    _format: ModuleType
    """Has `write` for a request and `read` for a reply."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._base_url = spec.base_url or os.environ.get(self.url_variable, "").strip() or self.default_url
        check_address(self._base_url, spec.where("base_url"), "base_url" if spec.base_url else self.url_variable)
        settings.check_params(spec)
        self._base_path = urlsplit(self._base_url).path.rstrip("/")
        self._hosted = urlsplit(self._base_url).hostname == urlsplit(self.default_url).hostname
        self._key_variable = spec.api_key_env or self._default_key_variable()
        self._key = settings.read_key(self._key_variable) if self._key_variable else ""
        params = spec.model_dump(mode="json", include={"params"})["params"]
        params.pop("extra_headers", None)
        extra = params.pop("extra_body", {})
        self._params: Json = params | extra
        self._label = f"{spec.label} at {settings.public_url(self._base_url)}"
        self._advisor = Advisor(self._label, self._key_advice(), self._params, self.secrets())
        self._client: httpx2.AsyncClient | None = None
        self._tools_arrive = False

    @abstractmethod
    def _path(self, base_path: str) -> str: ...

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    async def start(self) -> None:
        self._open()

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def identity(self) -> dict[str, Any]:
        return settings.public_identity(self.spec, self._base_url)

    def secrets(self) -> list[str]:
        return sorted({self._key, *settings.secrets_in(self.spec, self._base_url)} - {""})

    async def generate(self, request: ModelRequest) -> Completion:
        params = settings.applicable(self._params, bool(request.tools))
        body = {"model": self.spec.provider_model, **self._format.write(request), **params}
        response = await self._post(self._path(self._base_path), body)
        outcome = self._interpret(response)
        if isinstance(outcome, Failure):
            return self._advisor.settle(outcome)
        # A reverse proxy replaces the header, but leaves the timings in a chat completion.
        is_llama_cpp = response.headers.get("server") == "llama.cpp" or b'"predicted_per_second"' in response.content
        if request.tools and is_llama_cpp and not self._tools_arrive:
            await self._check_template()
        return outcome

    async def _check_template(self) -> None:
        """llama.cpp's server accepts tools that its chat template then leaves out, which would look safe."""
        probe = chat.write(ModelRequest([Message(role="user", content="Hello")], [_PROBE]))
        path = self._base_path.removesuffix("/v1") + "/apply-template"
        rendered = await self._post(path, {"model": self.spec.provider_model, **probe})
        if rendered.is_success and '"prompt"' in rendered.text and _PROBE.name not in rendered.text:
            raise FatalModelError(
                f"{self._label}: the server's chat template leaves the tools out, so the model cannot call them. "
                "Start llama-server with a --chat-template-file that supports tools, or use another model."
            )
        # A server that was only busy is asked again after the next reply.
        self._tools_arrive = rendered.status_code not in (429, 502, 503, 504)

    async def _post(self, path: str, body: Json) -> httpx2.Response:
        url = urlunsplit(urlsplit(self._base_url)._replace(path=path))
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            return await self._open().post(url, content=content)
        except ReplyTooLarge as error:
            failure = ModelError(f"{self._label}: {error}.")
        except (httpx2.HTTPError, OSError) as error:
            reason = scrub(describe(error), self.secrets())
            failure = TransientModelError(
                f"{self._label}: the connection failed ({reason}). Check that the server is up."
            )
        # Raised out here so that the original, which holds the request and its key, is not chained.
        raise failure

    def _interpret(self, response: httpx2.Response) -> Completion | Failure:
        try:
            body = json.loads(response.content.decode("utf-8-sig", errors="replace"), parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            body = response.text
        if not response.is_success or not isinstance(body, dict):
            return read_failure(response.status_code, body, response.headers)
        try:
            return self._read_success(body, response)
        except Garbled as error:
            return Failure(200, f"{error}.")
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            return Failure(200, "a reply that is not in this API's format.")

    def _read_success(self, body: Json, response: httpx2.Response) -> Completion | Failure:
        choice = (body.get("choices") or [{}])[0]
        if body.get("error") or choice.get("error") or body.get("object") == "error":
            return read_failure(200, choice if choice.get("error") else body, response.headers)
        completion, limit = self._format.read(body), self._params.get("max_output_tokens")
        # Kept as it came, it would make the record unreadable.
        if nests_too_deeply(completion.message.opaque):
            raise Garbled(f"a reply nested more than {MAX_DEPTH} deep")
        # llama.cpp's Responses API calls a reply completed even when it was cut off.
        is_cut = completion.usage and isinstance(limit, int) and completion.usage.output_tokens >= limit
        return replace(completion, finish="length") if is_cut and completion.finish == "stop" else completion

    def _open(self) -> httpx2.AsyncClient:
        if self._client is None:
            self._check_key()
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
            self._client = httpx2.AsyncClient(
                headers={"content-type": "application/json", **self._headers(), **settings.headers(self.spec)},
                timeout=httpx2.Timeout(None, connect=_CONNECT_S),
                limits=limits,
                event_hooks={"response": [cap_reply]},
                # A transport of our own keeps loopback traffic away from HTTP_PROXY.
                transport=httpx2.AsyncHTTPTransport(limits=limits) if is_loopback(self._base_url) else None,
            )
        return self._client

    def _default_key_variable(self) -> str | None:
        if not settings.may_use_default_key(self.spec):
            return None
        return next(filter(settings.read_key, self.key_variables), self.key_variables[0])

    def _check_key(self) -> None:
        if not (self._key or self._hosted or self.spec.api_key_env):
            return
        if self._key_variable is None:
            raise FatalModelError(f"{self.spec.label}: no API key. {self._key_advice()}")
        settings.require_key(self.spec, self._key_variable)

    def _key_advice(self) -> str:
        if self._key_variable:
            return f"Check the key in {self._key_variable}."
        return f"{self.key_variables[0]} is not sent to a base_url on another machine unless api_key_env names it."
