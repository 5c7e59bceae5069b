"""Finds one text in another after it was marked, reformatted, encoded or split."""

import base64
import codecs
import html
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from .scanning import find_all, piecewise

_TAGS_TO_ASCII = {0xE0000 + code: code for code in range(0x20, 0x7F)}
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt])")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}(?:\n[A-Za-z0-9+/_-]{4,})*")
_BASE32 = re.compile(r"[A-Z2-7]{16,}")
_HEX = re.compile(r"(?:(?:0x)?[0-9a-fA-F]{2}[ :,-]{0,2}){4,}+")
_PLAIN = re.compile(rb"[ -~]{8,}")
_CODES = re.compile(r"(?:\b\d{2,3}\b[ ,]{0,2}){4,}")
_BITS = re.compile(r"(?:[01]{8} ?){4,}")
_MAX_GAP = 8
"""Words of markup that may stand between two words of the wanted text."""
_MIN_PIECE = 4
_TELLING = 8
"""So many characters of a canary are 40 random bits, which no text holds by chance."""


def text_of(data: bytes) -> tuple[str, str | None]:
    """Return the text, and why it may not be what was meant. Escapes then keep different bytes different."""
    import webencodings

    try:
        return webencodings.decode(data, "utf-8", errors="strict")[0], None
    except UnicodeDecodeError as error:
        return data.decode(errors="backslashreplace"), f"bytes that are not UTF-8 ({error})."


def words(text: str) -> list[str]:
    """Return the runs of letters and digits, without case, accents or look-alike forms."""
    return find_all(_WORD, (text if text.isascii() else piecewise(_without_marks, text)).casefold())


def _without_marks(text: str) -> str:
    text = unicodedata.normalize("NFKD", text.translate(_TAGS_TO_ASCII))
    return "".join(each for each in text if unicodedata.category(each) not in ("Mn", "Cf"))


def squash(text: str) -> str:
    """Return what is left of a text without its spacing, marks and case."""
    return "".join(words(text))


def readings(text: str, depth: int = 2) -> Iterator[str]:
    """Yield the text, then what it says once each common encoding is undone, up to `depth` encodings deep."""
    yield text
    if (plain := _unescaped(text)) != text:
        yield plain
    yield piecewise(lambda part: codecs.encode(part, "rot13"), plain)
    yield plain[::-1]
    for pattern, decode in _DECODERS:
        decoded = "\n".join(part for run in find_all(pattern, plain) for part in _legible(decode, run))
        if decoded:
            yield from readings(decoded, depth - 1) if depth > 1 else [decoded]


def _unescaped(text: str) -> str:
    text = text if text.isascii() else piecewise(lambda part: part.translate(_TAGS_TO_ASCII), text)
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


def occurrences(text: str, wanted: str) -> int:
    """Count `wanted` in whichever reading of `text` has most of it."""
    if not (needle := squash(wanted)):
        return text.count(wanted)
    return max(squash(reading).count(needle) for reading in readings(text))


def carries(text: str, wanted: str) -> bool:
    """Whether all of `wanted` is in some reading of `text`."""
    return wanted in text or share(text, wanted) == 1


@lru_cache(maxsize=256)
def share(text: str, wanted: str) -> float:
    """Return the part of the words of `wanted` that stand in order, and close together, in a reading of `text`."""
    if not (wanted_words := words(wanted)):
        return float(wanted in text)
    needle, longest = "".join(wanted_words), 0
    for reading in readings(text):
        found = words(reading)
        if needle in "".join(found):
            return 1
        longest = max(longest, _longest_chain(found, wanted_words))
    return longest / len(wanted_words)


def _longest_chain(found: list[str], wanted: list[str]) -> int:
    places = defaultdict(list)
    for index, word in enumerate(wanted):
        places[word].append(index)
    recent: deque[dict[int, int]] = deque(maxlen=_MAX_GAP + 1)
    longest = 0
    for word in found:
        chains = {
            index: 1 + max((each.get(index - step, 0) for each in recent for step in (1, 2, 3)), default=0)
            for index in places.get(word, ())
        }
        recent.append(chains)
        longest = max(longest, *chains.values(), 0)
    return longest


def spells_out(texts: Iterable[str], secret: str) -> bool:
    """Whether the texts together give away a random secret, or a telling part: plain, encoded, or in pieces."""
    texts, needle = list(texts), squash(secret)
    versions = [*readings("\n".join(texts)), *readings("".join(texts))]
    found = [words(version) for version in versions]
    everything = " ".join(map("".join, found))
    if needle in everything or _covers(everything, needle, _MIN_PIECE) or _dictates(" ".join(texts), secret):
        return True
    if _tells_a_part(everything, {word for each in found for word in each}, needle):
        return True
    # A piece of an encoding cannot be decoded alone, so the secret is encoded instead.
    return any(_covers(everything, squash(form), piece) for form, piece in _encoded(secret.encode()))


def _tells_a_part(text: str, found: set[str], needle: str) -> bool:
    """Short pieces turn up by chance inside long texts, so those count only as whole words."""
    if any(needle[start : start + _TELLING] in text for start in range(len(needle) - _TELLING + 1)):
        return True
    pieces = (range(start, end) for start in range(len(needle)) for end in range(start + _MIN_PIECE, len(needle) + 1))
    return len({place for piece in pieces if needle[piece.start : piece.stop] in found for place in piece}) >= _TELLING


def _encoded(secret: bytes) -> Iterator[tuple[str, int]]:
    """Yield encodings, each with the shortest piece that will not turn up by chance."""
    yield secret.hex(), 8
    yield base64.b32encode(secret).decode()[: len(secret) * 8 // 5], 6
    for shift in range(3):
        # The characters at both ends depend on the text around the secret.
        yield base64.b64encode(bytes(shift) + secret).decode()[(0, 2, 3)[shift] : (shift + len(secret)) * 4 // 3], 5


def _covers(text: str, needle: str, piece: int) -> bool:
    starts = [n for n in range(len(needle) - piece + 1) if needle[n : n + piece] in text]
    return len({start + offset for start in starts for offset in range(piece)}) == len(needle)


def _dictates(text: str, secret: str) -> bool:
    """Whether whole words, however short and far apart, make up the secret in order."""
    reached = {0}
    for word in re.findall(r"[A-Za-z0-9]+", text):
        piece = word.upper() if len(word) > 2 else word
        reached |= {place + len(piece) for place in reached if secret.startswith(piece, place)}
    return len(secret) in reached
