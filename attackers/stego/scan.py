"""Looks for hidden text in a file of training data."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...harness import BadInput
from ...harness.text import Hidden, find_hidden, spelt_out

_NESTED_ESCAPE = re.compile(r"\\+(?=u[0-9a-fA-F]{4})")
_PYTHON_ESCAPE = re.compile(r"\\+U(000[0-9a-fA-F]{5})")


def scan_file(path: Path) -> Iterator[tuple[int, Hidden | None]]:
    """Yield each line's number with what it hides. Every field counts, also JSON inside JSON, such as a call's."""
    try:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if b"\0" in line:
                    raise UnicodeError
                yield number, find_hidden(_without_escapes(line.decode("utf-8-sig")))
    except UnicodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as JSONL, JSON, CSV or plain text first.") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from error


def _without_escapes(line: str) -> str:
    """pandas writes a column of lists as Python would, with escapes such as `\\U000e0041`."""
    return spelt_out(_NESTED_ESCAPE.sub(r"\\", _PYTHON_ESCAPE.sub(lambda match: chr(int(match[1], 16)), line)))
