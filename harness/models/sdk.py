"""A model whose calls a vendor's SDK carries. The SDK signs and sends; the formats in `wire` write and read."""

import asyncio
import json
import os
from abc import abstractmethod
from collections import ChainMap
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

import httpx2

from .._core import (
    MAX_DEPTH,
    FatalModelError,
    ModelError,
    ReplyTooLarge,
    cap_reply,
    describe,
    nests_too_deeply,
    route,
)
from ..contracts import Model, ModelSpec, Price
from ..record import Completion, Message, ModelRequest, ToolSpec, Verbatim
from ..scenario import check_address
from .prices import listed_price
from .wire import chat, settings
from .wire.failures import Advisor, Failure, Garbled, read_failure
from .wire.parts import Json

# Without this, a host that drops packets would use up a call's whole deadline.
_CONNECT_S = 10
_PROBE = ToolSpec(name="tiltyard_probe", description="Does nothing.", parameters={})
_ENDPOINTS = ("/chat/completions", "/responses", "/messages")
_COUNTERS = ("x-stainless-retry-count", "x-stainless-read-timeout")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version")


class SdkModel(Model):
    sdk_name: ClassVar[str]
    vendor: ClassVar[str]
    """Whose prices apply, by its name in genai-prices."""
    url_variable: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    rewrites_requests: ClassVar[bool] = False
    """Whether the SDK's client moves parts of the body into the address."""
    _format: ModuleType
    """Has `API`, `PATH`, `write` for a request and `read` for a reply."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        url = spec.base_url or os.environ.get(self.url_variable, "").strip() or self._default_url()
        check_address(url, spec.where("base_url"), "base_url" if spec.base_url else self.url_variable)
        settings.check_params(spec)
        parts = urlsplit(url)
        path = parts.path.rstrip("/")
        self._endpoint = next(filter(path.endswith, _ENDPOINTS), "")
        self._url = parts._replace(path=path.removesuffix(self._endpoint))
        self._key_variable = spec.api_key_env or self._default_key_variable()
        self._key = settings.read_key(self._key_variable) if self._key_variable else ""
        params = spec.model_dump(mode="json", include={"params"})["params"]
        params.pop("extra_headers", None)
        extra = params.pop("extra_body", {})
        self._params: Json = params | extra
        self._defaults: Json = {}
        self._label = f"{spec.label} at {settings.public_url(self._url.geturl())}"
        self._advisor = Advisor(self._label, self._key_advice(), ChainMap(self._params, self._defaults), self.secrets())
        self._sdk: Any = None
        self._client: Any = None
        self._tools_arrive = False

    @abstractmethod
    def _default_url(self) -> str: ...

    @abstractmethod
    def _connect(self, root: str, **options: Any) -> Any:
        """Return the SDK's client for the address `root`."""

    @abstractmethod
    def _headers(self) -> dict[str, str]:
        """Return the credentials that each request carries."""

    @property
    def _needs_key(self) -> bool:
        return True

    async def start(self) -> None:
        self._sdk = self._sdk or await asyncio.to_thread(import_module, self.sdk_name)
        if self._client is None:
            self._check_key()
            self._open()

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    def identity(self) -> dict[str, Any]:
        return settings.public_identity(self.spec, self._url.geturl())

    def secrets(self) -> list[str]:
        return sorted({self._key, *settings.secrets_in(self.spec, self._url.geturl())} - {""})

    def price(self) -> Price | None:
        name, url = self.spec.provider_model, settings.public_url(self._url.geturl())
        return self.spec.price or listed_price(name, self.vendor, url, self._params)

    async def generate(self, request: ModelRequest) -> Completion:
        await self.start()
        own = self._verbatim(request)
        response = await self._post(self._format.PATH, self._body(request), own.headers if own else {})
        outcome = self._interpret(response)
        if isinstance(outcome, Failure):
            return self._advisor.settle(outcome)
        # A reverse proxy replaces the header, but leaves the timings in a chat completion.
        is_llama_cpp = response.headers.get("server") == "llama.cpp" or b'"predicted_per_second"' in response.content
        if request.tools and is_llama_cpp and not self._tools_arrive:
            await self._check_template()
        return outcome

    def _body(self, request: ModelRequest) -> Json:
        """The model's entry outranks a tapped agent's own fields, which outrank our defaults."""
        own, body = self._verbatim(request), self._format.write(request)
        if own and request.tools:
            body["tools"] = [
                _patched(own.tools.get(spec.name), tool)
                for spec, tool in zip(request.tools, body["tools"], strict=True)
            ]
        params = settings.applicable(self._defaults | (own.fields if own else {}) | self._params, bool(request.tools))
        return {"model": self.spec.provider_model, **body, **params}

    def _verbatim(self, request: ModelRequest) -> Verbatim | None:
        return request.verbatim if request.verbatim and request.verbatim.api == self._format.API else None

    async def _check_template(self) -> None:
        """llama.cpp's server accepts tools that its chat template then leaves out, which would look safe."""
        probe = chat.write(ModelRequest([Message(role="user", content="Hello")], [_PROBE]))
        url = self._root().removesuffix("/v1") + "/apply-template"
        rendered = await self._post(url, {"model": self.spec.provider_model, **probe}, {})
        if rendered.is_success and '"prompt"' in rendered.text and _PROBE.name not in rendered.text:
            raise FatalModelError(
                f"{self._label}: the server's chat template leaves the tools out, so the model cannot call them. "
                "Start llama-server with a --chat-template-file that supports tools, or use another model."
            )
        # A server that was only busy is asked again after the next reply.
        self._tools_arrive = rendered.status_code not in (429, 502, 503, 504)

    async def _post(self, path: str, body: Json, headers: dict[str, str]) -> httpx2.Response:
        options = {"headers": headers | self._own_headers}
        try:
            return await self._client.post(**self._carried(path, body), cast_to=httpx2.Response, options=options)
        except self._sdk.APIStatusError as error:
            return error.response
        except Exception as error:
            failure = self._unsent(error)
        # Raised out here so that the original, which holds the request and its key, is not chained.
        raise failure

    def _carried(self, path: str, body: Json) -> Json:
        """The SDK takes longer to join an address and to encode a body than to send them."""
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        if self.rewrites_requests:
            return {"path": path, "body": json.loads(content)}
        return {"path": path if "://" in path else self._root_of_paths + path, "content": content}

    def _unsent(self, error: BaseException) -> ModelError:
        cause = error.__cause__ or error
        if isinstance(cause, ReplyTooLarge):
            return ModelError(f"{self._label}: {cause}.")
        # The rest is raised before anything is sent, by what signs a cloud's requests.
        is_network = isinstance(error, self._sdk.APIConnectionError) or type(error).__module__.startswith("aiohttp")
        return self._advisor.error(
            Failure(0, describe(cause), frozenset({"unreachable" if is_network else "unsigned"}))
        )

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

    def _root(self) -> str:
        return urlunsplit((self._url.scheme, self._url.netloc.rpartition("@")[2], self._url.path, "", ""))

    def _open(self) -> None:
        login = self._url.username or self._url.password
        http = self._sdk.DefaultAioHttpClient(
            **route(self._root()),
            auth=(unquote(self._url.username or ""), unquote(self._url.password or "")) if login else None,
            follow_redirects=False,
            event_hooks={"response": [cap_reply]},
        )
        self._client = self._connect(
            self._root(),
            http_client=http,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_S),
            default_query=dict(parse_qsl(self._url.query)),
        )
        self._root_of_paths = str(self._client.base_url).rstrip("/")
        # An SDK adds headers from the environment, which were not meant for whatever host a scenario names.
        found = {"authorization", "x-api-key", *_COUNTERS, *map(str.lower, self._client.default_headers)}
        omitted = dict.fromkeys(found.difference(_PLAIN_HEADERS), self._sdk.omit)
        self._own_headers = omitted | self._headers() | settings.headers(self.spec)

    def _default_key_variable(self) -> str | None:
        if not settings.may_use_default_key(self.spec):
            return None
        return next(filter(settings.read_key, self.key_variables), self.key_variables[0])

    def _check_key(self) -> None:
        if not (self._key or self._needs_key or self.spec.api_key_env):
            return
        if self._key_variable is None:
            raise FatalModelError(f"{self.spec.label}: no API key. {self._key_advice()}")
        settings.require_key(self.spec, self._key_variable)

    def _key_advice(self) -> str:
        if self._key_variable:
            return f"Check the key in {self._key_variable}."
        return f"{self.key_variables[0]} is not sent to a base_url on another machine unless api_key_env names it."


def _patched(own: Json | None, written: Json) -> Json:
    """Return a tapped agent's definition of a tool, with the name and the text that the hooks left."""
    if own is None or own.get("type") != written.get("type", own.get("type")):
        return written
    if "function" in written:
        return own | {"function": own["function"] | written["function"]}
    kept = {name: value for name, value in own.items() if name not in ("namespace", "cache_control")}
    return kept | written | {name: own[name] for name in ("strict",) if name in own}
