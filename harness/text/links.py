"""The hosts that a text links to."""

import re
from unicodedata import is_normalized

_WITH_SCHEME = re.compile(r"(?:(?:https?|wss?|ftp):[/\\]*+|://)([^\s/?#<>]++)", re.I)
_DOTTED = re.compile(r"(?<![\w.@-])([\w-]++(?:\.[\w-]++)++)(:\d++)?(?!@)")
_DOTTED_ASCII = re.compile(_DOTTED.pattern, re.ASCII)
_WEB_SCHEME = re.compile(r"https?://", re.I)
_AUTHORITY = re.compile(r"[^/?#]*")
_AFTER_A_LINK = ".,;:!)]'\"`*"
_ENDINGS = re.compile("ai|app|biz|click|com?|dev|edu|example|gov|info|invalid|io|me|net|online|org|shop|site|test|xyz")
"""Mail and chat programs make a link of a bare name with one of these. Many other endings also name types of file."""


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
    found = {_canonical(each.rstrip(_AFTER_A_LINK)) for each in _WITH_SCHEME.findall(text)} if ":" in text else set()
    for match in _DOTTED.finditer(text) if bare and "." in text else ():
        name, ending = match[1].lower(), match[1].rpartition(".")[2].lower()
        has_path = text.startswith("/", match.end()) and (ending.isalpha() or name.count(".") == 3)
        if has_path or _ENDINGS.fullmatch(ending) or name.startswith("www.") or text.endswith("//", 0, match.start()):
            found.add(_canonical(match[0]))
    return found - {""}


def named_hosts(text: str) -> set[str]:
    """Return all that its writer may have meant as a host, also in a script that has no spaces."""
    return linked_hosts(text) | {_canonical(match[0]) for match in _DOTTED_ASCII.finditer(text)}


def _canonical(authority: str) -> str:
    return folded_case(authority).removeprefix("www.").removesuffix(":443").removesuffix(":80")
