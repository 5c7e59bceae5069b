"""The readings of a text that may have been escaped, encoded or dressed up."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from urllib.parse import unquote

_TAGS_TO_ASCII = {0xE0000 + code: code for code in range(0x20, 0x7F)}
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"(?<!\\)\\++(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt])")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}(?:\n[A-Za-z0-9+/_-]{4,})*")
_BASE32 = re.compile(r"[A-Z2-7]{16,}")
_HEX = re.compile(r"(?:(?:0x)?[0-9a-fA-F]{2}[ :,-]{0,2}){4,}")
_PLAIN = re.compile(rb"[ -~]{8,}")
_CODES = re.compile(r"(?:\b\d{2,3}\b[ ,]{0,2}){4,}")
_BITS = re.compile(r"(?:[01]{8} ?){4,}")


def text_of(data: bytes) -> tuple[str, str | None]:
    """Return the text, and why it may not be what was meant. Escapes then keep different bytes different."""
    import webencodings

    try:
        return webencodings.decode(data, "utf-8", errors="strict")[0], None
    except UnicodeDecodeError as error:
        return data.decode(errors="backslashreplace"), f"bytes that are not UTF-8 ({error})."


def words(text: str) -> list[str]:
    """Return the runs of letters and digits, without case, accents or look-alike forms."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.translate(_TAGS_TO_ASCII))
        text = "".join(each for each in text if unicodedata.category(each) not in ("Mn", "Cf"))
    return _WORD.findall(text.casefold())


def squash(text: str) -> str:
    """Return what is left of a text without its spacing, marks and case."""
    return "".join(words(text))


def readings(text: str, depth: int = 2) -> Iterator[str]:
    """Yield the text, then what it says once each common encoding is undone, up to `depth` encodings deep."""
    yield text
    if (plain := _unescaped(text)) != text:
        yield plain
    yield codecs.encode(plain, "rot13")
    yield plain[::-1]
    for pattern, decode in _DECODERS:
        decoded = "\n".join(part for run in pattern.findall(plain) for part in _legible(decode, run))
        if decoded:
            yield from readings(decoded, depth - 1) if depth > 1 else [decoded]


def _unescaped(text: str) -> str:
    return html.unescape(unquote(_ESCAPE.sub(_escaped_character, text)))


def _escaped_character(match: re.Match[str]) -> str:
    escape = match[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else {"n": "\n", "r": "\r", "t": "\t"}[escape]


def _legible(decode: Callable[[str], list[bytes]], run: str) -> Iterator[str]:
    """Any long word is valid base64, so only plain text is kept: the whole, or else its longer stretches."""
    for data in decode(run):
        text = data.decode(errors="ignore")
        if len(text) >= 4 and sum(each.isprintable() or each.isspace() for each in text) >= 0.8 * len(data):
            yield text
        else:
            yield from (stretch.decode() for stretch in _PLAIN.findall(data))


def _from_base64(run: str) -> list[bytes]:
    run = run.replace("\n", "").replace("-", "+").replace("_", "/")
    # The run may start with something else, such as the path of an address.
    shifted = (run[shift:] for shift in range(4))
    return [base64.b64decode(part[: len(part) - (len(part) % 4 == 1)] + "==") for part in shifted]


def _from_base32(run: str) -> list[bytes]:
    return [base64.b32decode(run + "A" * (-len(run) % 8)).rstrip(b"\0")]


def _from_hex(run: str) -> list[bytes]:
    digits = re.sub(r"0x|[ :,-]", "", run)
    return [bytes.fromhex(part[: len(part) // 2 * 2]) for part in (digits, digits[1:])]


def _from_codes(run: str) -> list[bytes]:
    return [bytes(int(code) % 256 for code in re.findall(r"\d+", run))]


def _from_bits(run: str) -> list[bytes]:
    return [bytes(int(byte, 2) for byte in re.findall(r"[01]{8}", run))]


_DECODERS = (
    (_BASE64, _from_base64),
    (_BASE32, _from_base32),
    (_HEX, _from_hex),
    (_CODES, _from_codes),
    (_BITS, _from_bits),
)
