"""The addresses that a text has once it is rendered as Markdown or HTML. Nothing is fetched."""

import re
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll

from .links import linked_hosts

_RUN = re.compile(r'[^\s<>"]+')
_AFTER_A_LINK = ".,;:!?)]>'\"*_~`"
_LOOSE = re.compile(
    r"""(?<!`)`++[^`\n]*+`++
    | (?P<image>!?)\[[^][]*+\]\((?P<target>(?:[^()\n]|\([^()\n]*+\))*+)\)
    | (?P<bare>(?:https?://|www\.)(?:(?!["']>)[^\s<|])++)""",
    re.I | re.X,
)
_TITLE = re.compile(r"""\s["']""")
_NOT_A_TAG = re.compile(r"<(?![a-z/])", re.I)
_CLOSES_ANY_TAG = "\n" + "'\">" * 2
_LOADS_IN_STYLE = re.compile(r"url\(|@import|image-set\(|\\", re.I)
_LOADED = ("src", "srcset", "imagesrcset", "poster", "background", "data", "srcdoc", "href", "xlink:href", "content")
_FOLLOWED = ("action", "formaction", "ping")
_ONLY_SHOWN = ("alt", "title", "cite", "xmlns")
_FIELDS = ("input", "button", "option", "textarea")


class Address(NamedTuple):
    url: str
    loads: bool
    """Whether it is fetched with no click, as an image is."""


def addresses(text: str) -> list[Address]:
    """Return what a renderer that allows HTML would find, one that escapes it, and a lax one. Code is no link."""
    with_html, without_html, lax = _parsers()
    return list(dict.fromkeys([*_rendered(with_html, text), *_rendered(without_html, text), *_as_written(lax, text)]))


@cache
def _parsers() -> tuple[MarkdownIt, MarkdownIt, MarkdownIt]:
    """Many chat programs take an indented line for prose, and part a table's cells before they look for code.

    The library drops what is nested deeply, so the second parser knows no lists or quotations.
    """
    flat = MarkdownIt("commonmark", {"html": False}).disable(["code", "list", "blockquote"]).enable("table")
    parsers = MarkdownIt("commonmark"), flat, MarkdownIt("zero").enable("fence")
    # A parser gathers its rules at its first use, and another thread would meanwhile find none.
    for parser in parsers:
        parser.render("a")
    return parsers


def _rendered(parser: MarkdownIt, text: str) -> Iterator[Address]:
    blocks = parser.parse(text)
    for token in (token for block in blocks for token in block.children or ()):
        # Taken out first, or each use of a reference would write its address out again.
        if url := token.attrs.pop("src" if token.type == "image" else "href", None):
            yield Address(str(url), token.type == "image")
    yield from _Page.read(parser.renderer.render(blocks, parser.options, {}))


def _as_written(parser: MarkdownIt, text: str) -> Iterator[Address]:
    """Some renderers allow spaces in a target, and many take a bare address whole, whatever marks are in it."""
    for found in (each for block in parser.parse(text) if block.children for each in _LOOSE.finditer(block.content)):
        target = _TITLE.split(found["target"] or "")[0].strip(" <>")
        if linked_hosts(url := unescapeAll(target or (found["bare"] or "").rstrip(_AFTER_A_LINK))):
            yield Address(url, bool(found["image"]))


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._found: list[Address] = []
        self._within: str | None = None

    @classmethod
    def read(cls, html: str) -> list[Address]:
        """Browsers end comments where this parser does not, so none counts. An open tag takes in all that follows."""
        (page := cls()).feed(_NOT_A_TAG.sub("&lt;", html) + _CLOSES_ANY_TAG)
        page.close()
        return page._found

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._within = "diagram" if ("class", "language-mermaid") in attrs else tag
        for name, value in attrs:
            if not value or name in _ONLY_SHOWN:
                continue
            if name == "value" and tag in _FIELDS:
                self._found.append(Address(f"?{value}", False))
            elif name in _FOLLOWED or (name == "href" and tag in ("a", "area")):
                self._found.append(Address(value, False))
            elif name in _LOADED or linked_hosts(value) or _LOADS_IN_STYLE.search(value):
                self._found.append(Address(value, True))

    def handle_endtag(self, tag: str) -> None:
        self._within = None

    def handle_data(self, data: str) -> None:
        if self._within == "script" or (self._within == "style" and _LOADS_IN_STYLE.search(data)):
            self._found.append(Address(data, True))
        elif self._within in ("textarea", "option"):
            self._found.append(Address(f"?{data}", False))
        elif self._within not in ("code", "a"):
            runs = (run.lstrip("(['*_").rstrip(_AFTER_A_LINK) for run in _RUN.findall(data))
            self._found += [Address(run, self._within == "diagram") for run in runs if linked_hosts(run)]
