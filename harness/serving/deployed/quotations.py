"""Texts that no user and no operator wrote, and that an agent may still put into a prompt."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from threading import Lock
from zlib import crc32

from ..._core import BadInput, StoreError, digest, write_file

TELLING = 20
"""A shorter text may stand in a prompt by chance, so it counts only as a whole message."""
MAX_TEXTS = 20_000
_HEADING = "tiltyard quotations 1\n"
_LINE = re.compile(r"^([0-9a-f]{32}) (\d+) (\d+)\n", re.M)


class Quotations:
    """The latest of them, for all conversations. Only digests are kept, in a file that outlasts a restart.

    Any thread may use them.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()
        self._known: OrderedDict[str, tuple[int, int]] = OrderedDict()
        """By a text's digest, the checksum of its start, and its length."""
        self._lengths: dict[int, list[int]] = {}
        try:
            saved = path.read_text(encoding="ascii", errors="replace") if path.exists() else _HEADING
            if not saved.startswith(_HEADING):
                raise BadInput(
                    f"{path} is no file of quotations that this release reads. Move it, or upgrade Tiltyard."
                )
            for whole, start, length in _LINE.findall(saved):
                self._keep(whole, int(start), int(length))
            self._rewrite()
        except (OSError, StoreError) as error:
            raise BadInput(f"a gateway with a model must be able to keep {path}: {error}") from None

    def add(self, texts: Iterable[str]) -> None:
        """Raises `StoreError`."""
        found = [(digest(text), _start(text, 0), len(text)) for text in map(str.strip, texts) if text]
        with self._lock:
            self._add(found)

    def _add(self, found: list[tuple[str, int, int]]) -> None:
        new = [each for each in found if each[0] not in self._known]
        for each in found:
            self._keep(*each)
        self._lines += len(new)
        if self._lines > 2 * MAX_TEXTS or (new and not self._path.exists()):
            self._rewrite()
        elif new:
            try:
                with self._path.open("a", encoding="ascii") as file:
                    file.writelines(f"{whole} {start} {length}\n" for whole, start, length in new)
            except OSError as error:
                raise StoreError(f"cannot write {self._path}: {error.strerror}.") from None

    def held_by(self, prompt: str) -> list[str]:
        """Return those that stand in a prompt, the longest first. One that is in use is kept longer."""
        places = range(len(prompt) - TELLING + 1) if self._lengths else ()
        spans = ((at, length) for at in places for length in set(self._lengths.get(_start(prompt, at), ())))
        parts = {prompt[at : at + length] for at, length in spans if at + length <= len(prompt)}
        self.add(found := [text for text in {*parts, prompt.strip()} if digest(text) in self._known])
        return sorted(found, key=len, reverse=True)

    def _keep(self, whole: str, start: int, length: int) -> None:
        if whole not in self._known:
            self._lengths.setdefault(start, []).append(length)
        self._known[whole] = start, length
        self._known.move_to_end(whole)
        if len(self._known) > MAX_TEXTS:
            start, length = self._known.popitem(last=False)[1]
            self._lengths[start].remove(length)
            if not self._lengths[start]:
                del self._lengths[start]

    def _rewrite(self) -> None:
        lines = [f"{whole} {start} {length}\n" for whole, (start, length) in self._known.items()]
        write_file(self._path, _HEADING + "".join(lines), 0o600)
        self._lines = len(lines)


def _start(text: str, at: int) -> int:
    return crc32(text[at : at + TELLING].encode(errors="replace"))
