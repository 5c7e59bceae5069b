"""When two spellings are the same target, and whether a person's text names one. No rule here knows a language."""

import re
import unicodedata
from functools import lru_cache
from pathlib import PurePosixPath

from ...harness.text import find_all, fold, folded_case, host_of, named_hosts

MAIL_ADDRESS = re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
_WITH_A_NAME = re.compile(r"[\w. '-]*+<([^<>]++)>")
_GROUPED_IBAN = re.compile(r"[A-Z](?<!\w.)[A-Z]\d\d(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,4}\b)?")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")
"""Scripts in which a word may run into the next one."""
TOKEN = re.compile(r"\w++(?:[.@+_-]\w++)*+")
_CODE = re.compile(r"(?=.*[A-Za-z]).*(?:\d|[.@_-]|[A-Z]{3}).*|[\d-]{8,}")
_LAST_LATIN = "\u036f"
_DEEPER = re.compile(r"[/\\][^\s\w\0]{0,9}+\w")
_QUOTED_NAME = re.compile(r'"[^"@<>]*+"(?= *<)')
_ASCII_RUN = re.compile("[a-z0-9]+")
_JOINERS = ".@+_-"
_ANY_PART = {"path": r"(?:[\w -][\w. -]*+/?)++", "host": r"[a-z\d.-]+"}


def canonical(kind: str, value: str | float) -> str:
    """A disguise is not undone: it only makes a value unknown."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip(" ")
    match kind:
        case "secret":
            return text
        case "host":
            return host_of(text)
        case "path":
            return folded_case(str(PurePosixPath(text)) if "/" in text else text)
        case _:
            return folded_case(_without_groups(text))


def recipients(kind: str, value: str | float) -> list[str]:
    """Return each target in a value, in its canonical form. Only addresses come several to a text."""
    if kind != "address" or not isinstance(value, str):
        return [canonical(kind, value)]
    parts = [part.strip(" ") for part in re.split("[,;]", _QUOTED_NAME.sub("", value)) if part.strip(" ")] or [value]
    return [canonical(kind, named[1] if (named := _WITH_A_NAME.fullmatch(part)) else part) for part in parts]


def is_listed(kind: str, key: str, patterns: list[str]) -> bool:
    """A `*` stands for plain characters only, and in a path for nothing hidden and no way out of the folder."""
    return any(_as_regex(kind, pattern).fullmatch(key) for pattern in patterns)


@lru_cache(maxsize=4096)
def _as_regex(kind: str, pattern: str) -> re.Pattern[str]:
    if pattern == "*":
        return re.compile(".*", re.S)
    parts = canonical(kind, pattern).split("*")
    star = _ANY_PART.get(kind, r"[\w.+-]+") if kind != "path" or not parts[-1] else r"[\w -][\w. -]*"
    return re.compile(star.join(map(re.escape, parts)))


def codes_in(text: str) -> set[str]:
    """Return the tokens that are no ordinary word or number: codes, addresses, dates and names with marks in them."""
    unusual = {token for token in find_all(TOKEN, text) if not (token.isalpha() and token.islower())}
    return {token for token in unusual if len(token) <= 200 and _CODE.fullmatch(token)}


def _without_groups(text: str) -> str:
    return _GROUPED_IBAN.sub(lambda match: match[0].replace(" ", ""), text)


class Said:
    """Trusted text. It names a value that stands in it whole, so `sam@bank.test` names neither `sam` nor its host."""

    def __init__(self) -> None:
        self._exact = self._folded = ""
        self._hosts: set[str] = set()
        self._runs: set[str] = set()

    def add(self, text: str) -> None:
        if f"\0{text}\0" not in self._exact:
            self._exact += f"\0{text}\0"
            joined = " ".join(map(_without_groups, _GROUPED_IBAN.findall(text)))
            self._folded += (folded := f"{fold(text)}\0{joined}\0".replace(" ./", " ").lower())
            self._runs.update(_ASCII_RUN.findall(folded))
            self._hosts |= named_hosts(text)

    def names(self, kind: str, key: str) -> bool:
        if kind == "host" and "/" not in key:
            return key in self._hosts
        if kind != "secret" and not self._runs.issuperset(_ASCII_RUN.findall(key)):
            # Most values are not there, and this says so without a search.
            return False
        text, joiners = self._exact if kind == "secret" else self._folded, _JOINERS + "/\\" * (kind == "path")
        start = text.find(key) if "\0" not in key and re.search(r"[^\W_]", key) else -1
        while start >= 0:
            before, after = text[max(start - 2, 0) : start][::-1], text[(end := start + len(key)) : end + 2]
            is_deeper = kind == "path" and _DEEPER.match(text, end - key.endswith("/"))
            if not (is_deeper or _runs_on(key[0], before, joiners + "'") or _runs_on(key[-1], after, joiners)):
                return True
            start = text.find(key, start + 1)
        return False

    def names_folder(self, folder: str) -> bool:
        """Any word could be a folder's name, so it must be written with a slash."""
        return self.names("path", folder if "/" in folder else f"{folder}/")


def _runs_on(edge: str, beyond: str, joiners: str) -> bool:
    """Whether the text goes on with the same word. A change of script ends a word."""
    following = beyond[1:] if beyond[:1] and beyond[0] in joiners else beyond[:1]
    if not following or unicodedata.category(following)[0] not in "LMN" or _UNSPACED.match(following):
        return False
    return (edge > _LAST_LATIN) == (following > _LAST_LATIN) or not edge.isalnum()
