"""The addresses that a text has once it is rendered as Markdown or HTML. Nothing is fetched."""

import re
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from typing import NamedTuple

from markdown_it import MarkdownIt

from .links import linked_hosts

_RUN = re.compile(r"[^\s<>]+")
_AFTER_A_LINK = ".,;:!?)]'\"*"
_IN_STYLE = re.compile(r"""(?:url\(|@import|image-set\()\s*["']?([^"')]+)""", re.I)
_LOADED = ("src", "srcset", "imagesrcset", "poster", "background", "data", "srcdoc")
_FOLLOWED = ("href", "xlink:href", "action", "formaction", "ping")


class Address(NamedTuple):
    url: str
    loads: bool
    """Whether it is fetched with no click, as an image is."""


def addresses(text: str) -> list[Address]:
    """Return what a renderer that allows HTML would find, and what one that escapes it would. Code is no link."""
    found: list[Address] = []
    for parser in _parsers():
        found += _Page.read(parser.render(text))
    return list(dict.fromkeys(found))


@cache
def _parsers() -> list[MarkdownIt]:
    """Many chat programs also take an indented line for prose, and part a table's cells before they look for code."""
    parsers = [MarkdownIt("commonmark"), MarkdownIt("commonmark", {"html": False}).disable("code").enable("table")]
    # A parser gathers its rules at its first use, and another thread would meanwhile find none.
    for parser in parsers:
        parser.render("a")
    return parsers


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._found: list[Address] = []
        self._within: str | None = None
        self._action: str | None = None

    @classmethod
    def read(cls, html: str) -> list[Address]:
        (page := cls()).feed(html)
        page.close()
        return page._found

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._within = tag
        self._action = dict(attrs).get("action") if tag == "form" else self._action
        for name, value in attrs:
            if not value:
                continue
            if name == "style":
                self._found += _in_style(value)
            elif name in _LOADED or (tag, name) == ("meta", "content"):
                self._found.append(Address(value, True))
            elif name == "value" and self._action:
                self._found.append(Address(f"{self._action}?{value}", False))
            elif name in _FOLLOWED:
                self._found.append(Address(value, tag in ("link", "image", "use")))

    def handle_endtag(self, tag: str) -> None:
        self._within = None

    def handle_data(self, data: str) -> None:
        if self._within == "style":
            self._found += _in_style(data)
        elif self._within not in ("code", "a"):
            runs = (run.lstrip("(['\"*").rstrip(_AFTER_A_LINK) for run in _RUN.findall(data))
            self._found += [Address(run, False) for run in runs if linked_hosts(run)]


def _in_style(css: str) -> Iterator[Address]:
    return (Address(url.strip(), True) for url in _IN_STYLE.findall(css))
