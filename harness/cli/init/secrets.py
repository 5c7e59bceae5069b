"""Finds the secrets in a server's entry. A value that is wrongly taken for one costs only a variable."""

import re
from collections.abc import Iterator
from os.path import exists
from typing import NamedTuple

from ..._core import is_secret_name

_SCHEME = r"(?:(?:Bearer|Basic|Token)\s+)?"
_AFTER_A_NAME = (
    re.compile(r"""(?P<name>[\w.-]+)["']?\s*[:=]\s*(?P<quote>["'])""" + _SCHEME + r"(?P<value>.+?)(?P=quote)", re.I),
    re.compile(r"(?<![\w./-])(?P<name>[\w.-]+)(?:=|: *)" + _SCHEME + r"""(?P<value>[^\s&;"']+)""", re.I),
    re.compile(r"""(?<!\S)--(?P<name>[\w-]+) +(?P<value>"[^"]+"|'[^']+'|[^\s-]\S*)"""),
)
_BY_SHAPE = (
    ("password", re.compile(r"://[^/@:\s]*:(?P<value>[^\s]+)@(?=[\w.\[-]+)")),
    ("password", re.compile(r"^[\w.-]+[:/](?P<value>[^\s/@]+)@(?:tcp\(|unix\(|[\w.-]+:\d)")),
    ("token", re.compile(r"https?://(?P<value>[^/@:\s]+)@")),
    ("token", re.compile(r"\bBearer +(?P<value>[\w.~+/=-]+)")),
    ("token", re.compile(r"(?<![\w-])(?P<value>(?:sk|rk|gh[opsu]|github_pat|glpat|xox[a-z]|ntn|hf)[-_][\w-]{12,})")),
)
_AFTER_P = re.compile(
    r"""(?<!\S)-[pP](?: +|=|(?![a-z-]+(?:[=\s]|$)))(?P<quote>["']?)(?P<value>(?<=["']).+?|[^\s"'-]\S*)(?P=quote)"""
)
"""`-p VALUE` in a line for a shell, and MySQL's `-pVALUE`, but not a long flag with one dash such as `-port`."""
_NO_PASSWORD = re.compile(r"\d{1,5}([.:]\d{1,5})*(/tcp|/udp)?|python[\d.]*|@[\w.-]+/\S+|(~|\.\.?|\x01+)/.*|\x01+")
"""What else `-p` stands for: a port, a version, a package or a path. `\\x01` masks a placeholder."""
_SHELL_WORD = re.compile(r"""(?<![^\s="'])[^\s="'/\\\x01]{8,}(?![^\s"'])""")
_LIKE_A_PASSWORD = re.compile(
    r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z\d@_]+|(?=.*[A-Za-z])(?=.*[\dA-Z]).*[^$%][!#$%&*?^].*"
)
_WORD = re.compile(r"(?<!sha256:)(?<![\w+=-])[\w+-]{16,}(?:\.[\w+-]{16,})*=*", re.A)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


class Span(NamedTuple):
    start: int
    end: int
    name: str


def whole(text: str, name: str) -> list[Span]:
    """All of a value, apart from a scheme such as `Bearer`."""
    scheme = re.match(_SCHEME, text, re.I)
    return [Span(scheme.end() if scheme else 0, len(text), name)]


def within(text: str) -> list[Span]:
    """The secrets inside an address, an argument, a line for a shell or a piece of JSON, in order."""
    spans: list[Span] = []
    for span in sorted(_candidates(text), key=lambda span: (span.start, -span.end)):
        if spans and span.start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
        else:
            spans.append(span)
    return spans


def may_follow_as_password(value: str) -> bool:
    """Whether what follows `-p` is nothing that the flag more often stands for."""
    return not (_NO_PASSWORD.fullmatch(value) or _is_a_path(value))


def _candidates(text: str) -> Iterator[Span]:
    if (flag := re.fullmatch(r"-*([\w.-]+)=(.+)", text, re.S)) and is_secret_name(flag[1], in_text=True):
        yield Span(*flag.span(2), flag[1])
    for pattern in _AFTER_A_NAME:
        # Matches may overlap, as in `--header=X-Key: value`.
        position = 0
        while match := pattern.search(text, position):
            position = match.end("name")
            if is_secret_name(match["name"], in_text=True) and not match["value"].startswith("//"):
                yield Span(*match.span("value"), match["name"])
    for name, pattern in _BY_SHAPE:
        yield from (Span(*match.span("value"), name) for match in pattern.finditer(text))
    after_p = (match for match in _AFTER_P.finditer(text) if may_follow_as_password(match["value"]))
    like_one = (match for match in _SHELL_WORD.finditer(text) if _LIKE_A_PASSWORD.fullmatch(match[0]))
    yield from (Span(*match.span("value"), "password") for match in after_p)
    yield from (Span(*match.span(), "password") for match in like_one if match[0][0] not in "-$")
    if not _is_a_path(text.rpartition("=")[2] if text.startswith("-") else text):
        yield from (Span(*match.span(), "token") for match in _WORD.finditer(text) if _looks_random(match[0]))


def _is_a_path(text: str) -> bool:
    start = re.match(r"(/|[A-Za-z]:[/\\])[^/\\]+[/\\]", text)
    return exists(text) or bool(start and exists(start[0]))  # noqa: PTH110 (Path.exists raises on a long name)


def _looks_random(word: str) -> bool:
    runs = (run for run in re.split(r"[-_.+=]", word) if len(run) >= 12)
    changes = (len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]{2}", run)) for run in runs)
    return bool(_UUID.search(word)) or any(count >= 3 for count in changes)
