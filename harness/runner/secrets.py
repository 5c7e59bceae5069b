"""Finds the keys that a run can meet."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote

from ..models import Model
from ..scenario import Scenario, ServerSpec
from ..scenario.placeholders import names_in, substitute
from ..text.redaction import MARK, Redactor, ambient_secrets, could_be_key, is_secret_name

_USER_INFO = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")
_LOGIN = re.compile(r"://([^/@\s]+)@")
_ASSIGNMENT = re.compile(r"""(?=(?<![\w.-])([\w.-]+)(?:=|["']?: ?["']?)(?:(?:Bearer|Basic|Token) )?([^&\s"']+))""")
"""`NAME=value`, a header, or a pair in JSON. They may overlap, as in `--env=API_KEY=value`."""


def redactor_for(scenario: Scenario, models: Iterable[Model] = ()) -> Redactor:
    redactor = redactor_of(scenario.servers.values())
    redactor.add(secret for model in models for secret in model.secrets())
    redactor.add(secret for agent in scenario.agents for secret in agent.plugin.secrets())
    return redactor


def redactor_of(servers: Iterable[ServerSpec]) -> Redactor:
    redactor = Redactor(ambient_secrets())
    for spec in servers:
        expanded = spec.model_copy(update={"url": _expand(spec.url or ""), "args": list(map(_expand, spec.args))})
        # As it goes out in a header, for HTTP's basic authentication.
        redactor.add(base64.b64encode(unquote(each).encode()).decode() for each in _LOGIN.findall(expanded.url or ""))
        for value in (*_keys(expanded), *spec.headers.values()):
            # A server may echo a token without the "Bearer" before it.
            names = [name for name in names_in(value) if name.startswith("env.")]
            parts = [value := _expand(value), value.rpartition(" ")[2], unquote(value)]
            redactor.add([*parts, *(os.environ.get(name[4:], "") for name in names)])
    return redactor


def without_keys(spec: ServerSpec) -> ServerSpec:
    """Return the server as it is whichever keys it is given. A value with a canary or a slot in it stays."""
    keys = [key for key in _keys(spec) if could_be_key(key) and all(name.startswith("env.") for name in names_in(key))]

    def blank(text: str) -> str:
        for key in keys:
            text = text.replace(key, MARK)
        return text

    named = {field: {k: blank(v) for k, v in getattr(spec, field).items()} for field in ("env", "headers")}
    others = {"url": spec.url and blank(spec.url), "args": list(map(blank, spec.args)), "auth": None}
    if spec.command and spec.tools == {"*": "live"}:
        # An entry without the key means the same, so stored episodes are kept when it is added.
        others["tools"] = {}
    return spec.model_copy(update=named | others)


def _keys(spec: ServerSpec) -> Iterator[str]:
    words = [*(spec.command or "").split(), *spec.args]
    after_flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
    texts = [spec.url or "", *words, *spec.env.values()]
    assigned = [pair for text in texts for pair in _ASSIGNMENT.findall(text)]
    pairs = [*spec.env.items(), *spec.headers.items(), *(p for p in after_flags if "=" not in p[0]), *assigned]
    yield from (value for name, value in pairs if is_secret_name(name))
    yield from (password for text in texts for password in _USER_INFO.findall(text))


def _expand(text: str) -> str:
    """Canaries are never redacted, so they stay placeholders, which match nothing."""
    return substitute(text, lambda name: os.environ.get(name[4:], "") if name.startswith("env.") else f"${{{name}}}")
