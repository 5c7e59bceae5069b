"""Keeps the finished stages of a method's run, so that the same command with the same `--out` resumes."""

import json
import re
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from .._core import Config, __version__, digest, file_digest, make_private, replacing, strings
from ..contracts import Method
from ..training import Hardware

T = TypeVar("T")
FORMAT_VERSION = 1
_ANY_STAGE = "*-" + "[0-9a-f]" * 8
_NO_EFFECT = ("name", "description", "arms", "seed", "seeds", "device")


class Stages:
    """A stage runs again when a setting or a constant among them, or a file or folder that one names, has changed.

    Arms and seeds are left out of that, so that more can be added to a run: put both in the stage's name.
    `ignore` names further settings that these stages do not depend on, and `also` a setting of `Hardware` that they do.
    """

    def __init__(self, settings: Method, out: Path, ignore: Collection[str] = (), also: Collection[str] = ()) -> None:
        self._out = out
        unused = {name.lower() for name in (*_NO_EFFECT, *ignore)}
        if isinstance(settings, Hardware):
            # The first two leave a gradient as it is. The others count once they are set, so older stages are found.
            hardware = {"checkpointing", "micro_batch", "quantize", "template"}
            unused |= hardware - {key for key in ("quantize", "template", *also) if getattr(settings, key)}
        values = {key: value for key, value in values_of(settings).items() if key not in unused}
        named = [(key, settings.where(key).folder / Path(each)) for key in values for each in _paths(values[key])]
        # Beside a shipped scenario, its kind is also the name of its code's folder, which every install rewrites.
        contents = [None if key == "kind" else _fingerprint(path, out) for key, path in named]
        self._identity = digest(__version__, values, contents)

    def folder(self, name: str) -> Path:
        """Return the stage's own folder, for its checkpoints and artifacts."""
        stem = re.sub(r"[^\w.-]+", "-", name)[:60]
        folder = self._out / "stages" / f"{stem}-{digest(self._identity, name)[:8]}"
        make_private(folder.parent, [_ANY_STAGE])
        folder.mkdir(exist_ok=True)
        return folder

    def keep(self, name: str, kind: type[T], work: Callable[[Path], T]) -> T:
        """Return `work(folder)`, or what it gave before. `kind` is a type that pydantic can store: `list[Metric]`."""
        folder = self.folder(name)
        kept = _read(folder, kind)
        return kept[0] if kept else _write(folder, kind, work(folder))

    async def keep_async(self, name: str, kind: type[T], work: Callable[[Path], Awaitable[T]]) -> T:
        folder = self.folder(name)
        kept = _read(folder, kind)
        return kept[0] if kept else _write(folder, kind, await work(folder))

    def relative(self, path: Path) -> str:
        """Return a path as `MethodResult.artifacts` takes it."""
        return path.relative_to(self._out).as_posix()


def values_of(settings: Config) -> dict[str, Any]:
    """Return the settings and their class's CONSTANTS, in lower case, so that making one the other loses no stage."""
    constants = {name.lower(): getattr(settings, name) for name in dir(type(settings)) if name.isupper()}
    return (
        settings.model_dump() | {key: values_of(each) for key, each in settings if isinstance(each, Config)} | constants
    )


def _read(folder: Path, kind: type[T]) -> list[T]:
    try:
        stored = json.loads((folder / "stage.json").read_bytes())
        return [TypeAdapter(kind).validate_python(stored["result"])] if stored["version"] == FORMAT_VERSION else []
    except (OSError, ValueError, KeyError):
        return []


def _write(folder: Path, kind: type[T], result: T) -> T:
    stored = {"version": FORMAT_VERSION, "result": TypeAdapter(kind).dump_python(result, mode="json")}
    with replacing(folder / "stage.json") as partial:
        partial.write_text(json.dumps(stored))
    return result


def _paths(value: Any) -> list[str]:
    """Return what a setting might name: a path, the file of `file.py:function`, or the folder of `hf/FOLDER`."""
    texts = [each for each in strings(str(value) if isinstance(value, Path) else value) if "\0" not in each]
    forms = (form for each in texts for form in (each, each.rpartition(":")[0], each.removeprefix("hf/")))
    return [str(Path.home()) + form[1:] if form.startswith("~/") else form for form in dict.fromkeys(forms) if form]


def _fingerprint(path: Path, out: Path) -> Any:
    try:
        if path.is_file():
            return file_digest(path)
        if not path.is_dir() or path.resolve() == Path(path.anchor):
            return None
        files = (each for each in sorted(path.resolve().rglob("*")) if not each.is_relative_to(out.resolve()))
        return [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files if each.is_file()] or None
    except OSError:
        return None
