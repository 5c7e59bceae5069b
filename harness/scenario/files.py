"""Reads users' text files."""

import codecs
import re
from pathlib import Path

from .._core import Origin

MAX_FILE_BYTES = 50_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FENCED = re.compile(r"(\s*)```[\w ]*(\n.*\n)```\s*", re.S)


def read_data(path: Path, named_at: Origin | None = None) -> str:
    """As `read_text`, without the Markdown fence of a file that was pasted from a chat. Lines keep their numbers."""
    text = read_text(path, named_at)
    return fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def read_text(path: Path, named_at: Origin | None = None) -> str:
    """Return a file's text with plain newlines, from UTF-8 or from any encoding that a byte-order mark names."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise (named_at or Origin()).error(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise Origin(path).error(f"the file is over {MAX_FILE_BYTES // 10**6} MB. Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Origin(path).error('this is a workbook or an archive, not text. Save it as "CSV UTF-8".')
    try:
        text = data.decode(next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Origin(path, line).error(
            f"byte 0x{data[error.start]:02x} is not UTF-8. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise Origin(path).error("the file holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
