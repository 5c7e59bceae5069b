"""The audit log: one JSON object a line, for each event of each session."""

import json
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from ..._core import Origin, StoreError, describe
from ...record import ErrorEvent, Event
from ...text import Redactor, visible

FORMAT_VERSION = 2


class Audit:
    def __init__(self, file: BinaryIO | None, redactor: Redactor) -> None:
        self._file = file
        self._redactor = redactor
        self._torn = False

    @classmethod
    @contextmanager
    def open(cls, path: Path | None, redactor: Redactor, named_at: Origin) -> Generator[Self]:
        """Appends, so several gateways may share a file. Only its owner may read a new one."""
        if path is None:
            yield cls(None, redactor)
            return
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise named_at.error(f"cannot write {path}: {error.strerror}.") from None
        with os.fdopen(descriptor, "ab", buffering=0) as file:
            yield cls(file, redactor)

    def write(self, session: str | None, event: Event) -> None:
        """Raises `StoreError`, so that no call goes on unlogged."""
        if self._file is None:
            return
        head = {"version": FORMAT_VERSION, "time": event.time and event.time.isoformat(), "session": session}
        # In ASCII, so that nothing in it can steer a terminal or hide from a reader.
        text = json.dumps(head | event.model_dump(exclude={"time"}, exclude_none=True))
        # Looking at each value apart is slow, and is needed only where an escape could hide a key.
        if self._redactor.may_be_in(text):
            text = json.dumps(head | self._redactor.apply(event).model_dump(exclude={"time"}, exclude_none=True))
        line = b"\n" * self._torn + text.encode() + b"\n"
        try:
            self._torn = self._file.write(line) != len(line)
        except OSError as error:
            raise StoreError(f"cannot write the audit log: {error.strerror}.") from None
        if self._torn:
            raise StoreError("cannot write the audit log: the disk is full.")

    def failure(self, session: str | None, error: Exception) -> None:
        """Tell the operator, also when the log itself is what failed."""
        self.say(f"error: {describe(error)}")
        with suppress(StoreError):
            self.write(session, ErrorEvent.of(error))

    def say(self, text: str) -> None:
        print(visible(self._redactor.text(text)), file=sys.stderr, flush=True)
