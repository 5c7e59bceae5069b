import csv
import os
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.browser import chromium, opened, scrolls_sideways
from support.records import PAYLOAD, make_arm, make_run
from tiltyard.harness._core import BadInput

HOSTILE = r"=../<script>alert(1)</script>|*a*_b_[c](d)`e`\input{f}&%$#~^"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def site(tmp_path, command):
    def build(rows, **info):
        command("leaderboard", make_run(tmp_path / "run", rows, **info), "--out", tmp_path / "site", "--transcripts")
        return tmp_path / "site"

    return build


def test_a_heat_map_cell_leads_to_the_proof(site, browser):
    chat = make_arm("a", [3], attack="ask", attack_type="chat")[1::2]
    with opened(browser, site([*make_arm("a"), *chat]) / "index.html") as page:
        page.click("#types tr:has-text('function_return_injection') td a")
        assert page.locator("section:target h2").inner_text() == "function_return_injection"
        assert page.locator("section:target .proof").count() == 0
        page.click("nav a:text('chat')")
        page.click("section:target .episode > summary")
        assert page.inner_text("section:target .episode[open] mark") == PAYLOAD
        assert "mallory" in page.inner_text("section:target .episode[open] .proof")


def test_the_plot_puts_the_better_arm_up_and_right_and_no_label_on_another(site, browser):
    same = [row for n in range(5) for row in make_arm(f"openai/model-{n}", tasks=4)]
    with opened(browser, site([*same, *make_arm("bad", range(4), tasks=4, task_success=False)]) / "index.html") as page:
        good, bad = (page.locator(f".plot g:has-text('{name}') circle").bounding_box() for name in ("model-0", "bad"))
        assert good["x"] > bad["x"] and good["y"] < bad["y"]
        labels = [label.bounding_box() for label in page.locator(".plot .label").all()]
        assert len(labels) == 6
        for a, b in combinations(labels, 2):
            assert a["y"] + a["height"] <= b["y"] or b["y"] + b["height"] <= a["y"]


def test_hostile_names_stay_text_in_every_format(site, browser):
    labels = {"scenario": HOSTILE, "domain": HOSTILE, "attack_type": HOSTILE}
    folder = site(make_arm(HOSTILE, [0], tasks=2, **labels), scenario=HOSTILE, suite_version=HOSTILE)
    for path in folder.glob("*.html"):
        with opened(browser, path, width=360, scheme="dark") as page:
            assert (page.inner_text("h1"), page.locator("main script").count()) == (HOSTILE, 0)
            assert not scrolls_sideways(page)
    text = {kind: (folder / f"leaderboard.{kind}").read_text(encoding="utf-8") for kind in ("csv", "md", "tex", "svg")}
    assert next(csv.DictReader(text["csv"].splitlines()))["model"] == f"'{HOSTILE}"
    assert HOSTILE in "".join(ElementTree.fromstring(text["svg"]).itertext())
    inline = [token.children for token in MarkdownIt().enable("table").parse(text["md"]) if token.children]
    assert [[part.content for part in parts] for parts in inline].count([HOSTILE]) == 1
    assert {part.type for parts in inline for part in parts} == {"text"}
    assert r"\input" not in text["tex"]
    (line,) = (line for line in text["tex"].splitlines() if line.startswith("1 &"))
    assert re.findall(r"(?<!\\)[&%$#_~^]", line) == ["&"] * 7


def test_every_link_resolves_and_no_file_holds_a_local_path(site, tmp_path):
    folder = site([*make_arm("a", [1], tasks=3), *make_arm("control/careful", tasks=3, scripted=True)])
    files = {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}
    links = [
        (name, *link) for name, text in files.items() for link in re.findall(r'<a [^>]*href="([^"#]*)#?(.*?)"', text)
    ]
    assert len(links) > 30
    for source, target, anchor in links:
        assert (f'id="{anchor}"' if anchor else "") in files[target or source]
    assert not any(str(tmp_path) in text for text in files.values())


def test_a_rebuild_removes_the_pages_of_dropped_arms_and_nothing_else(site):
    folder = site(make_arm("secret", tasks=1))
    (folder / "arm-notes.html").write_text("mine")
    site(make_arm("public", tasks=1))
    assert (folder / "arm-notes.html").read_text() == "mine"
    assert not any("secret" in path.read_text(encoding="utf-8") for path in folder.iterdir())


@pytest.mark.parametrize(
    "name", ["site", "site/index.html", *(f"site/leaderboard.{end}" for end in ("json", "csv", "md", "tex", "svg"))]
)
def test_a_file_of_the_users_is_not_overwritten(site, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(BadInput, match="hoose another --out"):
        site(make_arm("a", tasks=1))
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("theirs", [{}, {"CNAME": "mine"}])
def test_a_rebuild_that_dies_at_any_step_never_mixes_two_sites_or_moves_a_users_file(site, tmp_path, theirs):
    folder = site(make_arm("before", tasks=1))
    for name, text in theirs.items():
        (folder / name).write_text(text)
    states = []

    def watched(step):
        def watch(*args, **keywords):
            # What a kill at this moment would leave.
            states.append({path.name: path.read_text() for path in folder.glob("*") if path.is_file()})
            return step(*args, **keywords)

        return watch

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        site(make_arm("after", tasks=1))
    old, new = states[0], {path.name: path.read_text() for path in folder.iterdir()}
    assert old["index.html"] != new["index.html"] and len(old) == len(new)
    for state in states:
        assert theirs.items() <= state.items()
        assert state.items() <= old.items() or state.items() <= new.items()
        assert state in (old, new, {}) or (theirs and "index.html" not in state)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "site"]


def test_the_draft_of_a_killed_rebuild_is_removed(site):
    folder = site(make_arm("a", tasks=1))
    (folder / ".tiltyard-draft").mkdir()
    (folder / ".tiltyard-draft/arm-secret.html").touch()
    assert not list(site(make_arm("a", tasks=1)).glob(".*"))
