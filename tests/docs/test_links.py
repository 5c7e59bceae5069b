import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from support.scenarios import ROOT

FOLDERS = ["attackers", "benchmarks", "defenses", "docs", "examples", "harness", "judges", "scenarios", "servers"]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    parts = (part for token in tokens(page) for part in token.children or [])
    return [str(target) for part in parts if (target := part.attrGet("href") or part.attrGet("src"))]


def anchors(page):
    """The ids that GitHub gives a page's headings."""
    titles = (title.children for token, title in pairwise(tokens(page)) if token.type == "heading_open")
    names = Counter(re.sub(r"[^\w -]", "", "".join(part.content for part in title)).lower() for title in titles)
    return {name.replace(" ", "-") + (f"-{n}" if n else "") for name, count in names.items() for n in range(count)}


def broken(page):
    for link in links(page):
        address = urlsplit(link)
        if address.scheme:
            continue
        target = (page.parent / unquote(address.path)).resolve() if address.path else page
        if not target.exists() or (address.fragment and unquote(address.fragment) not in anchors(target)):
            yield link


def test_every_relative_link_and_anchor_resolves():
    pages = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]

    assert ROOT / "docs/tutorial.md" in pages
    assert [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken(page)] == []


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    text = "[a](#what-it-does) [b](page.md#what) ![c](gone.png) `[d](code)`"
    (page := tmp_path / "page.md").write_text(f"# What `it` does?\n\n{text}\n\n|x|\n|-|\n|[e](gone.md)|")

    assert list(broken(page)) == ["page.md#what", "gone.png", "gone.md"]
