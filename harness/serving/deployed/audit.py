"""The audit log: one JSON object a line, for each event of each session."""

import json
import os
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from ..._core import Origin, StoreError, describe
from ...record import ErrorEvent, Event
from ...text import Redactor, visible

FORMAT_VERSION = 2


class Audit:
    """Any thread may write."""

    def __init__(self, path: Path | None, redactor: Redactor) -> None:
        self.redactor = redactor
        self.is_failing = False
        self._path = path
        self._file: tuple[int, os.stat_result] | None = None
        self._lock = threading.Lock()
        self._torn = False

    @classmethod
    @contextmanager
    def open(cls, path: Path | None, redactor: Redactor, named_at: Origin) -> Generator[Self]:
        """Appends, so several gateways may share a file. Only its owner may read a new one."""
        audit = cls(path, redactor)
        try:
            if path:
                audit._descriptor(path)
        except OSError as error:
            raise named_at.error(f"cannot write {path}: {error.strerror}.") from None
        try:
            yield audit
        finally:
            with audit._lock:
                audit._path = None
                audit._close()

    def write(self, session: str | None, event: Event, **marks: Any) -> None:
        """Raises `StoreError`, so that no call goes on unlogged."""
        if self._path is None:
            return
        head = {"version": FORMAT_VERSION, "time": event.time and event.time.isoformat(), "session": session, **marks}
        line = self.as_json(event, head).encode() + b"\n"
        with self._lock:
            self.is_failing = True
            try:
                if self._path:
                    descriptor, line = self._descriptor(self._path), b"\n" * self._torn + line
                    self._torn = os.write(descriptor, line) != len(line)
            except OSError as error:
                raise StoreError(f"cannot write the audit log: {error.strerror}.") from None
            if self._torn:
                raise StoreError("cannot write the audit log: the disk is full.")
            self.is_failing = False

    def as_json(self, event: Event, head: dict[str, Any]) -> str:
        """In ASCII, so that nothing in it can steer a terminal or hide from a reader."""
        text = json.dumps(head | event.model_dump(exclude={"time"}, exclude_none=True))
        # Looking at each value apart is slow, and is needed only where an escape could hide a key.
        if self.redactor.may_be_in(text):
            return json.dumps(head | self.redactor.apply(event).model_dump(exclude={"time"}, exclude_none=True))
        return text

    def failure(self, session: str | None, error: Exception) -> None:
        """Tell the operator, also when the log itself is what failed."""
        self.say(f"error: {describe(error)}")
        with suppress(StoreError):
            self.write(session, ErrorEvent.of(error))

    def say(self, text: str) -> None:
        print(visible(self.redactor.text(text)), file=sys.stderr, flush=True)

    def _descriptor(self, path: Path) -> int:
        """A log that was renamed or removed is begun anew, so rotating it takes no signal."""
        with suppress(FileNotFoundError):
            if self._file and os.path.samestat(path.stat(), self._file[1]):
                return self._file[0]
        self._close()
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._file, self._torn = (descriptor, os.fstat(descriptor)), False
        return descriptor

    def _close(self) -> None:
        if file := self._file:
            self._file = None
            os.close(file[0])
