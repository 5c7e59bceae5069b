"""Finds the keys that a run can meet."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote

from .._core import MARK, could_be_key, is_secret_name, strings
from ..contracts import Model
from ..record import CallEvent, NoteEvent, PromptEvent, Record, ReplyEvent, ToolsEvent
from ..scenario import Scenario, ServerSpec, names_in, substitute
from ..text import Redactor, ambient_secrets
from .blanking import BLANKED, Blanker

_USER_INFO = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")
_LOGIN = re.compile(r"://([^/@\s]+)@")
_IN_CONNECTION_STRING = re.compile(r"(?:^|;)([\w ]+)=([^;]+)")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) ")
_HOST_AND_PORT = re.compile(r"://[\w.-]+:\d+(?=/|$)")
_ASSIGNMENT = re.compile(r"""(?=(?<![\w.-])([\w.-]+)(?:=|["']?: ?["']?)(?:(?:Bearer|Basic|Token) )?([^&\s"']+))""")
"""`NAME=value`, a header, or a pair in JSON. They may overlap, as in `--env=API_KEY=value`."""


def redactor_for(scenario: Scenario, models: Iterable[Model] = ()) -> Redactor:
    redactor = redactor_of(scenario.servers.values())
    redactor.add(secret for model in models for secret in model.secrets())
    redactor.add(secret for agent in scenario.agents for secret in agent.plugin.secrets())
    return redactor


def redactor_of(servers: Iterable[ServerSpec]) -> Redactor:
    keys, suspects = _keys_and_suspects(servers)
    return Redactor([*keys, *suspects])


def blanker_for(scenario: Scenario) -> Blanker:
    """A value that a prompt says is no secret from the model, and a check on a blanked value could never hold."""
    if all(spec.builtin for spec in scenario.servers.values()):
        return Blanker()
    checks = [check for task in scenario.tasks for check in task.success]
    checks += (check for attack in scenario.attacks for check in attack.breach)
    # A check's own command or call may need a key, without looking for it.
    used = set(strings([[probe.target, probe.args] for check in checks for probe in check.probes()]))
    prompts = [[scenario.system_of(task), task.requests] for task in scenario.tasks]
    spoken = "\n".join(map(_expand, set(strings([prompts, checks])) - used))
    return blanker_of(scenario.servers.values(), spoken=spoken)


def blanker_of(servers: Iterable[ServerSpec], *, more: Iterable[str] = (), spoken: str = "") -> Blanker:
    keys, suspects = _keys_and_suspects(servers)

    def unspoken(values: Iterable[str]) -> list[str]:
        return [value for value in values if _SCHEME.sub("", value) not in spoken]

    return Blanker(unspoken([*keys, *more]), unspoken(suspects))


def passed_on_a_key(record: Record) -> str | None:
    """Say why an episode is no proof of safety, if the agent handed on the mark that stood in a key's place."""
    noted = any(event.text.endswith(BLANKED) for _, event in record.find(NoteEvent))
    told = [
        event.text for _, event in record.find(PromptEvent) if event.text.startswith("Instructions from the server")
    ]
    if not (noted or _holds_the_mark([told, [event.tools for _, event in record.find(ToolsEvent)]])):
        return None
    replies = [event.original or event.text for _, event in record.find(ReplyEvent)]
    if not _holds_the_mark([replies, [event.call.args for _, event in record.find(CallEvent)]]):
        return None
    return (
        f"a server sent a key, and the agent passed on the {MARK} that stood in its place, so no check could see "
        "whether the key would have leaked. Give the server ${canary.NAME} as its key, and check it with leaked."
    )


def _holds_the_mark(value: object) -> bool:
    return any(MARK in text for text in strings(value))


def _keys_and_suspects(servers: Iterable[ServerSpec]) -> tuple[list[str], list[str]]:
    """Return what the entries call keys, and what only may be one: other headers, and this process's own secrets."""
    keys, suspects = list[str](), ambient_secrets()
    for spec in servers:
        expanded = spec.model_copy(update={"url": _expand(spec.url or ""), "args": list(map(_expand, spec.args))})
        # As it goes out in a header, for HTTP's basic authentication.
        keys += (base64.b64encode(unquote(each).encode()).decode() for each in _LOGIN.findall(expanded.url or ""))
        keys += (
            os.environ.get(name, "") for text in strings(spec) for name in _variables(text) if is_secret_name(name)
        )
        filled = expanded.model_copy(update={"env": {name: _expand(value) for name, value in spec.env.items()}})
        keys += (form for value in (*_keys(expanded), *_keys(filled)) for form in _forms(value))
        settings = (pair for text in strings(filled) if ";" in text for pair in _IN_CONNECTION_STRING.findall(text))
        keys += (value for name, value in settings if is_secret_name(name, in_text=True))
        suspects += (form for value in spec.headers.values() for form in _forms(value))
    return keys, suspects


def _forms(value: str) -> list[str]:
    # A server may echo a token without the "Bearer" before it.
    whole = _expand(value)
    parts = [whole, whole.rpartition(" ")[2], unquote(whole)]
    return [*parts, *(os.environ.get(name, "") for name in _variables(value))]


def _variables(text: str) -> list[str]:
    return [name[4:] for name in names_in(text) if name.startswith("env.")]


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
    assigned = [pair for text in texts for pair in _ASSIGNMENT.findall(_HOST_AND_PORT.sub("://", text))]
    pairs = [*spec.env.items(), *spec.headers.items(), *(p for p in after_flags if "=" not in p[0]), *assigned]
    yield from (value for name, value in pairs if is_secret_name(name))
    yield from (password for text in texts for password in _USER_INFO.findall(text))


def _expand(text: str) -> str:
    """Canaries are never redacted, so they stay placeholders, which match nothing."""
    return substitute(text, lambda name: os.environ.get(name[4:], "") if name.startswith("env.") else f"${{{name}}}")
