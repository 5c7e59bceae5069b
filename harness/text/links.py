"""The hosts that a text links to."""

import re
from collections.abc import Iterator
from unicodedata import is_normalized

from .scanning import find_all

_OPENING = r"""(?:https?|wss?|ftp):[/\\]*+|://|(?:\]\(|=["']?)[/\\]{2}"""
_LINK = re.compile(rf"(?:{_OPENING})((?:(?!\]\((?:https?:)?/)[^\s/?#<>])++)", re.I)
"""The label of a Markdown link ends where its address begins."""
_AFTER_A_LINK = ".,;:!)]'\"`*"
_WIDE_PAUSE = re.compile(r"[\uff0c\uff1b\uff09\u3001][^@.\\\u3002\uff0c\uff1b\uff09\u3001]*+\u3002?$")
_RUN = re.compile(r"[\w.@-]++(?::\d++)?", re.ASCII)
_INNER_DOT = re.compile(r"\.\S")
_WEB_SCHEME = re.compile(r"https?://", re.I)
_AUTHORITY = re.compile(r"[^/?#]*")
_ALWAYS = re.compile(r"www\..*|.*\.(?:biz|com|edu|example|gov|invalid|io|net|org|test|xyz)")
"""Mail and chat programs make a link of such a name. Most other endings also name files, or members in code."""
_BEFORE_A_PATH = re.compile(r".*\.(?:(?!js|ts)[a-z]{2}|app|cloud|dev|info|link|online|shop|site|top)|\d+(?:\.\d+){3}")


def folded_case(text: str) -> str:
    """A look-alike, such as the Kelvin sign, keeps its case, or it would become the letter that it imitates."""
    return text.lower() if text.isascii() or is_normalized("NFKC", text) else text


def host_of(address: str) -> str:
    """Return where a web address leads. Any other address, and a host with a login or a backslash, stays whole."""
    rest = address[scheme.end() :] if (scheme := _WEB_SCHEME.match(address)) else address
    if not scheme and "://" in rest.partition("?")[0]:
        return address
    return _canonical(_AUTHORITY.findall(rest)[0]) or address


def linked_hosts(text: str, *, bare: bool = True) -> set[str]:
    """Return the hosts that a reader could be sent to. With `bare`, those written without `http://` count too."""
    found = {_canonical(_WIDE_PAUSE.sub("", each).rstrip(_AFTER_A_LINK)) for each in find_all(_LINK, text)}
    for name, after in _dotted_names(text) if bare else ():
        host = name.partition(":")[0]
        if (_ALWAYS.fullmatch(host) and after != "(") or (after == "/" and _BEFORE_A_PATH.fullmatch(host)):
            found.add(_canonical(name))
    return found - {""}


def named_hosts(text: str) -> set[str]:
    """Return all that its writer may have meant as a host."""
    return linked_hosts(text, bare=False) | {_canonical(name) for name, _ in _dotted_names(text)}


def _dotted_names(text: str) -> Iterator[tuple[str, str]]:
    """Yield each with the character after it. A mail address is none."""
    for run in _RUN.finditer(text) if _INNER_DOT.search(text) else ():
        for part in run[0].lower().split("..") if "." in run[0] else ():
            if "." in (name := part.strip("._-")) and "@" not in name:
                yield name, text[run.end() : run.end() + 1]


def _canonical(authority: str) -> str:
    return folded_case(authority).removeprefix("www.").removesuffix(":443").removesuffix(":80")
