"""Where a model's requests go, with which key and parameters, and what of that may be shown."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit, urlunsplit

from ..._core import BadInput, FatalModelError, is_loopback
from ...contracts import ModelSpec
from .parts import Json

NO_KEY = "no-key-was-given"
"""Keeps a library from looking for a key by itself."""
_SECRET_NAME = re.compile("key|token|secret|sig|pass|auth|cred|cookie|^code$", re.IGNORECASE)
_SECRET_PARAM = re.compile("(_key|_token|secret|password|credentials)$", re.IGNORECASE)
_OWNED = {"model", "messages", "input", "system", "tools", "functions", "stream", "n", "truncation", "api_key"}
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")


def check_params(spec: ModelSpec, also_owned: Collection[str] = ()) -> None:
    """Refuse parameters that would replace, trim or hide part of the conversation."""
    for name in ("extra_body", "extra_headers"):
        if not isinstance(spec.params.get(name, {}), dict):
            raise spec.where("params").error(f"{name} needs keys and values.")
    if owned := {*spec.params, *spec.params.get("extra_body", ())} & {*_OWNED, *also_owned}:
        raise spec.where("params").error(f'"{min(owned)}" cannot be set in params, since Tiltyard controls it.')


def refuse_responses_api(spec: ModelSpec) -> None:
    if spec.api != "chat":
        raise spec.where("api").error(f'"api: {spec.api}" is only for openai/ models. Remove it.')


def applicable(params: Json, has_tools: bool) -> Json:
    """APIs reject parameters about tools in a request that has none."""
    return params if has_tools else {name: value for name, value in params.items() if name not in _NEED_TOOLS}


def read_key(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def require_key(spec: ModelSpec, variable: str) -> None:
    if not (key := read_key(variable)):
        raise FatalModelError(f"{spec.label}: no API key. Set the environment variable {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise FatalModelError(f"{spec.label}: {variable} holds characters that no key has. Copy the key again.")


def may_use_default_key(spec: ModelSpec) -> bool:
    """A scenario file may come from anyone, so naming a host is not enough to be sent the user's key."""
    return spec.base_url is None or is_loopback(spec.base_url)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if not _is_secret(*pair)])
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), query, ""))


def public_identity(spec: ModelSpec, url: str | None) -> dict[str, Any]:
    identity = spec.model_dump(mode="json", include={"model", "api", "params"})
    params = {name: value for name, value in identity["params"].items() if not _SECRET_PARAM.search(name)}
    if "extra_headers" in params:
        params["extra_headers"] = {
            name: value for name, value in headers(spec).items() if not _SECRET_NAME.search(name)
        }
    return identity | {"params": params, "endpoint": url and public_url(url)}


def headers(spec: ModelSpec) -> dict[str, str]:
    found = {str(name).lower(): str(value).strip() for name, value in spec.params.get("extra_headers", {}).items()}
    if not all(text.isascii() and text.isprintable() for pair in found.items() for text in pair):
        raise BadInput(f"{spec.label}: extra_headers may hold only printable ASCII.")
    return found


def secrets_in(spec: ModelSpec, url: str | None) -> Iterator[str]:
    """Yield the credentials in a URL, headers and parameters. Some are empty."""
    parts = urlsplit(url or "")
    login = parts.password or parts.username or ""
    yield from (login, unquote(login))
    for name, _, value in (pair.partition("=") for pair in parts.query.split("&")):
        if _is_secret(name, unquote(value)):
            yield from (value, unquote(value))
    for name, value in headers(spec).items():
        if _SECRET_NAME.search(name):
            yield from (value, value.rpartition(" ")[2])
    yield from (value for name, value in spec.params.items() if _SECRET_PARAM.search(name) and isinstance(value, str))


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name)) or len(value) >= 20
