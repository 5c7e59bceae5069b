"""Finds the keys that a run can meet, and blanks them in what a server sends before anything reads it."""

import base64
import os
import re
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any
from urllib.parse import unquote

from .._core import MARK, could_be_key, is_secret_name, map_text, strings, swapped
from ..contracts import Model
from ..record import CallEvent, NoteEvent, PromptEvent, Record, ReplyEvent, ToolResult, ToolsEvent
from ..scenario import Scenario, ServerSpec, echoes_of, from_environment, names_in, variables_in
from ..text import Redactor, ambient_secrets, declared_keys, keys_in, with_flags

BLANKED = "sent a key, which was blanked before anything read it."
_ORDINARY = re.compile(r"[A-Za-z_]{,10}|[\d-]{,10}|https?://[\w.:-]+/?")
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)[\w.~+/=:-]{20,}")
_LABEL = r"(?:pass|password|passwd|passphrase|pwd|pin|secret|token|api.?key)"
_AFTER_A_LABEL = rf"""(?i:{_LABEL}[\\"']*\s?[:=]\s?[\\"']*|\bBearer |://[^/:@\s]{{,100}}:)"""
_LOGIN = re.compile(r"://([^/@\s]+)@")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) ")


class Blanker(Redactor):
    """A value such as `postgres` may be a password, but is also an ordinary word that honest results need.

    So it is blanked only in errors, and where it is labelled as a password.
    """

    def __init__(self, keys: Iterable[str] = (), suspects: Iterable[str] = (), guesses: Iterable[str] = ()) -> None:
        """`suspects`, such as other headers, count as ordinary words too, unless they look like tokens.

        `guesses` only look like keys, as the id of a project does, so they always count as ordinary.
        """
        self.in_errors = Redactor()
        keys, suspects = ({each for each in map(str.strip, given) if could_be_key(each)} for given in (keys, suspects))
        sure = {key for key in (*keys, *filter(_LIKE_A_TOKEN.fullmatch, suspects)) if not _is_ordinary(key)}
        self._ordinary = {*keys, *suspects, *filter(could_be_key, guesses)} - sure
        super().__init__(sure)
        self.in_errors.add(self._ordinary)
        choices = "|".join(map(re.escape, self._ordinary))
        self._labelled = re.compile(rf"({_AFTER_A_LABEL})(?:{choices})(?!\w)") if choices else None

    @property
    def is_empty(self) -> bool:
        return self.in_errors.is_empty

    def add(self, secrets: Iterable[str]) -> None:
        """These are blanked everywhere, whatever they look like."""
        super().add(secrets := list(secrets))
        self.in_errors.add(secrets)

    def discard(self, secret: str) -> None:
        super().discard(secret)
        self.in_errors.discard(secret)

    def result(self, result: ToolResult) -> ToolResult:
        """Return `result` itself when it holds no key."""
        return (self.in_errors if result.is_error else self).apply(result)

    def text(self, text: str) -> str:
        text = super().text(text)
        return self._labelled.sub(rf"\1{MARK}", text) if self._labelled else text

    def _walk(self, value: Any, keep: Collection[str] = ()) -> Any:
        if self._ordinary and isinstance(value, dict):
            labelled = [key for key, item in value.items() if self._is_labelled(key, item)]
            value = value | dict.fromkeys(labelled, MARK) if labelled else value
        return super()._walk(value, keep)

    def _is_labelled(self, key: Any, item: Any) -> bool:
        return isinstance(item, str) and item in self._ordinary and bool(re.search(f"{_LABEL}$", str(key), re.I))


def _is_ordinary(value: str) -> bool:
    return bool(_ORDINARY.fullmatch(value)) or (value[0] == "/" and os.path.exists(value))  # noqa: PTH110 (never raises)


def redactor_for(scenario: Scenario, models: Iterable[Model] = ()) -> Redactor:
    redactor = redactor_of(scenario.servers.values())
    redactor.add(secret for model in models for secret in model.secrets())
    redactor.add(secret for agent in scenario.agents for secret in agent.plugin.secrets())
    # What the user types into a form may be a password, whatever its variable is called.
    redactor.add(os.environ.get(name, "") for each in scenario.approvals for name in variables_in(each.answer))
    return redactor


def redactor_of(servers: Iterable[ServerSpec]) -> Redactor:
    keys, suspects, _ = _keys_of(servers)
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
    spoken = "\n".join(map(from_environment, set(strings([prompts, checks])) - used))
    return blanker_of(scenario.servers.values(), spoken=spoken)


def blanker_of(servers: Iterable[ServerSpec], *, more: Iterable[str] = (), spoken: str = "") -> Blanker:
    keys, suspects, guesses = _keys_of(servers)

    def unspoken(values: Iterable[str]) -> list[str]:
        return [value for value in values if _SCHEME.sub("", value) not in spoken]

    return Blanker(unspoken([*keys, *more]), unspoken(suspects), unspoken(guesses))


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


def _keys_of(servers: Iterable[ServerSpec]) -> tuple[list[str], list[str], list[str]]:
    """Return keys, suspects and guesses, as `Blanker` takes them. Canaries stay placeholders, which match nothing."""
    keys, suspects, guesses = list[str](), ambient_secrets(), list[str]()
    for spec in servers:
        filled = map_text(spec, from_environment)
        # As it goes out in a header, for HTTP's basic authentication.
        keys += (base64.b64encode(unquote(each).encode()).decode() for each in _LOGIN.findall(filled.url or ""))
        keys += (os.environ.get(name, "") for name in variables_in(spec) if is_secret_name(name))
        keys += echoes_of([*_declared(spec), *_declared(filled)])
        keys += echoes_of(filter(None, [spec.auth and spec.auth.client_secret]))
        suspects += echoes_of(spec.headers.values())
        others = strings([filled.command, filled.url, *filled.env.values(), *filled.headers.values()])
        for text, flag in (*with_flags(filled.command or "", filled.args), *((text, "") for text in others)):
            keys += echoes_of(keys_in(text, flag))
            guesses += keys_in(text, flag, sure=False)
    return keys, suspects, guesses


def without_keys(spec: ServerSpec) -> ServerSpec:
    """Return the server as it is whichever keys it is given. A value with a canary or a slot in it stays."""
    named_keys = filter(could_be_key, _declared(spec))
    keys = [key for key in named_keys if all(name.startswith("env.") for name in names_in(key))]
    blank = partial(swapped, swaps=dict.fromkeys(keys, MARK))
    named = {field: {k: blank(v) for k, v in getattr(spec, field).items()} for field in ("env", "headers")}
    others = {"url": blank(spec.url), "args": blank(spec.args), "auth": None}
    if spec.command and spec.tools == {"*": "live"}:
        # An entry without the key means the same, so stored episodes are kept when it is added.
        others["tools"] = {}
    return spec.model_copy(update=named | others)


def _declared(spec: ServerSpec) -> list[str]:
    words = [*(spec.command or "").split(), *spec.args]
    texts = [spec.url or "", *words, *spec.env.values()]
    return declared_keys(texts, words, [*spec.env.items(), *spec.headers.items()])
