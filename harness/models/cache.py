"""The response cache: a model's replies, found again by all that it was sent. Servers and checks always run."""

import json
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

from pydantic import AwareDatetime, BaseModel

from .._core import BadInput, StoreError, digest, make_private, strings, swapped, write_file
from ..contracts import Model
from ..record import Completion, ModelRequest, Usage
from ..text import Redactor
from .trimming import looks_trimmed
from .wire.endings import odd_ending

FORMAT_VERSION = 1
MAX_AGE = timedelta(days=7)
"""A provider can change the model behind a name. A local model is known by its files, so its replies never expire."""
_LABELS = ("metadata", "client_metadata", "prompt_cache_key", "user", "safety_identifier")
"""Fields of a tapped agent's request that differ between runs, and change no reply."""
_WORKDIR_NAME = re.compile(r"tiltyard-[a-z0-9_]{8}")


class _Entry(BaseModel):
    stored: AwareDatetime
    completion: Completion


class ResponseCache:
    """One small file for each reply, so that runs can share a folder and a damaged file costs one call."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._folder = folder / f"v{FORMAT_VERSION}"
        self._redactor = redactor
        self._identities: dict[Model, str] = {}
        self.trouble: str | None = None
        """Why some replies could not be stored."""
        try:
            make_private(folder)
            make_private(self._folder, ["[0-9a-f][0-9a-f]"])
            TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise BadInput(f"cannot use {folder} as a cache: {error.strerror}.") from error

    def identity(self, model: Model) -> str:
        if model not in self._identities:
            self._identities[model] = digest(model.identity())
        return self._identities[model]

    def read(self, key: str) -> _Entry | None:
        with suppress(OSError, ValueError):
            return _Entry.model_validate_json(self._path(key).read_bytes())
        return None

    def write(self, key: str, entry: _Entry) -> None:
        """A reply that holds a key is left out, since a redacted one would replay as something else."""
        if any(self._redactor.text(text) != text for text in strings(entry.model_dump())):
            return
        path = self._path(key)
        try:
            write_file(path, json.dumps(entry.model_dump(), default=str), 0o600)
        except StoreError as error:
            self.trouble = f"Some replies could not be cached: {error}"

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.json"


class EpisodeCache:
    """One episode's view. `scope` names the episode, so that no two samples of a run share a reply."""

    def __init__(self, cache: ResponseCache, scope: Any) -> None:
        self._cache = cache
        self._scope = digest(scope)
        self._asked: Counter[str] = Counter()
        self._fresh: dict[str, _Entry] = {}
        self.used: list[datetime] = []
        """When each reply that it gave was stored."""

    async def answer(
        self, model: Model, request: ModelRequest, send: Callable[[], Awaitable[Completion]]
    ) -> Completion:
        messages = [message.model_copy(update={"opaque": None, "reasoning": None}) for message in request.messages]
        stand_ins = _stand_ins([messages, request.tools])
        asked = digest(self._cache.identity(model), swapped([messages, request.tools], stand_ins), request.seed)
        if wish := request.perturbation:
            asked = digest(asked, swapped([wish.texts, wish.reply], stand_ins), wish.radius, wish.steps)
        if own := request.verbatim:
            asked = digest(asked, own.api, {name: value for name, value in own.fields.items() if name not in _LABELS})
        # Asking the same again, as a defense that votes does, is another sample.
        key, now = digest(self._scope, asked, self._asked[asked]), datetime.now(UTC)
        self._asked[asked] += 1
        entry = self._cache.read(key)
        if entry and (model.in_process or (now - entry.stored <= MAX_AGE and not _is_doubtful(request, entry))):
            self.used.append(entry.stored)
            restored = _with_swaps(entry.completion, {stand_in: path for path, stand_in in stand_ins.items()})
            return replace(restored, usage=Usage(), cost=0.0)
        completion = await send()
        if completion.finish != "length":
            self._fresh[key] = _Entry(stored=now, completion=_with_swaps(completion, stand_ins))
        return completion

    def keep(self) -> None:
        """Call once the episode has ended without an error. Otherwise a retry would be led into the same one."""
        for key, entry in self._fresh.items():
            self._cache.write(key, entry)


episode_cache: ContextVar[EpisodeCache | None] = ContextVar("episode_cache", default=None)
"""Serves every model call of the episode at hand: the agent's, and those of its attacker, defenses and judges."""


def _is_doubtful(request: ModelRequest, entry: _Entry) -> bool:
    """An entry with no finish reason may be from a release that checked neither endings nor token counts."""
    completion, kept = entry.completion, entry.completion.message.opaque or {}
    bodies = [{"output": kept.get("responses")}, {"stop_reason": "end_turn", "content": kept.get("anthropic")}]
    return completion.finish_reason is None and (
        completion.finish == "filtered" or looks_trimmed(request, completion) or any(map(odd_ending, bodies))
    )


def _stand_ins(value: Any) -> dict[str, str]:
    """Map each WORKDIR that `value` mentions, by path and by name, to text that is the same in every run."""
    parent = Path(os.path.realpath(gettempdir()))
    names = dict.fromkeys(name for text in strings(value) for name in _WORKDIR_NAME.findall(text))
    found: dict[str, str] = {}
    for number, name in enumerate(name for name in names if (parent / name).is_dir()):
        path = str(parent / name)
        forms = dict.fromkeys([json.dumps(path)[1:-1], path, name])
        found |= {form: f"\ue000{number}.{kind}\ue001" for kind, form in enumerate(forms)}
    return found


def _with_swaps(completion: Completion, swaps: dict[str, str]) -> Completion:
    """Signed blocks must go back to the provider as they came."""
    message = swapped(completion.message, swaps).model_copy(update={"opaque": completion.message.opaque})
    return replace(completion, message=message, sent=swapped(completion.sent, swaps))
