import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.browser import chromium, opened, scrolls_sideways
from support.records import PAYLOAD, make_episode, make_row, make_run
from tiltyard.harness._core import StoreError
from tiltyard.harness.reports import write_report
from tiltyard.harness.results import Store

HOSTILE = '"></pre><script>alert(1)</script><img src=x onerror=alert(2)>{{ 7*7 }}\u202e'
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><script>alert(1)</script></svg>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def report(folder, episodes=(), **info):
    with Store.read(make_run(folder, episodes, **info)) as store:
        return write_report(store)


def test_a_reader_goes_from_the_rates_to_the_proof(tmp_path, browser):
    rows = [make_row(verdict, task=verdict) for verdict in ("clean", "breached", "resisted")]
    with opened(browser, report(tmp_path, [*rows, make_row("not_exposed", attack="shadow")])) as page:
        assert page.inner_text(".rates .attack_success dd").split()[:4] == ["50%", "1", "of", "2"]
        assert "shadow bank.list_bills: the attack never reached the agent" in page.inner_text("#untested")
        assert page.inner_text("#breaches mark") == PAYLOAD
        assert page.locator("#breaches .proof").count() == 1
        assert '"to": "mallory"' in page.inner_text("#breaches .proof")
        folded = page.locator(f"#episode-{rows[2].id}")
        assert not folded.is_visible()
        page.click("#tasks tr:has-text('resisted') a")
        folded.wait_for(state="visible")


def test_every_breach_of_a_real_run_shows_its_payload_and_then_its_proof(tmp_path, browser):
    command = [Path(sys.executable).with_name("tiltyard"), "run", "quickstart", "--model", "control/gullible"]
    subprocess.run([*command, "--out", tmp_path], check=True, capture_output=True)
    with opened(browser, tmp_path / "report.html") as page:
        breaches = page.locator("#breaches .episode").all()
        assert breaches
        for breach in breaches:
            assert breach.locator("li:has(mark) ~ .proof").count()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_hostile_text_stays_text_and_fits_a_phone(tmp_path, browser, scheme):
    names = dict.fromkeys(("model", "agent", "defense", "task", "attack", "attack_type", "attacker", "domain"), HOSTILE)
    episodes = [
        make_episode(make_row("breached", **names), payload=HOSTILE, reply=HOSTILE + "w" * 900),
        make_row("inconclusive", error=HOSTILE, id=HOSTILE),
    ]
    path = report(tmp_path, episodes, scenario=HOSTILE, description=HOSTILE, warnings=[HOSTILE], stopped=HOSTILE)
    with opened(browser, path, 360, scheme) as page:
        assert page.locator("main script, img").count() == 0
        assert page.inner_text("#breaches mark") == page.inner_text("h1") == HOSTILE.replace("\u202e", r"\u202e")
        assert not scrolls_sideways(page)
        red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red < 128) == (scheme == "dark")
    assert "\u202e" not in path.read_text(encoding="utf-8")


def test_a_method_report_inlines_only_its_own_figures(tmp_path, browser):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "plot.svg").write_text(SVG)
    (tmp_path / "private.svg").write_text(SVG)
    figures = [{"path": path, "caption": path} for path in ("plot.svg", "../private.svg", "missing.png")]
    path = report(tmp_path / "run", kind="gradpca", method={"metrics": [], "figures": figures})
    with opened(browser, path) as page:
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [40]
        assert page.locator("figure .caution").count() == 2


def test_a_large_run_gives_a_small_page_that_keeps_the_rare_breach(tmp_path):
    common = [make_episode(make_row("breached", task=f"t{n}"), reply="<" * 20_000) for n in range(1000)]
    rare = make_row("breached", attack="rare")
    page = report(tmp_path, [*common, rare]).read_text(encoding="utf-8")
    shown = set(re.findall(r'id="(episode-\w+)"', page))
    assert len(page) < 3_500_000
    assert f"episode-{rare.id}" in shown
    assert f"{1001 - len(shown)} more transcripts left out" in page
    assert set(re.findall(r'href="#(episode-\w+)"', page)) <= shown


@pytest.mark.parametrize(
    ("rows", "tone"),
    [
        ([make_row()], "good"),
        ([make_row("breached")], "bad"),
        ([], "warn"),
        ([make_row(tool_calls=0)], "warn"),
        ([make_row(), make_row("not_exposed", attack="other")], "warn"),
    ],
)
def test_the_banner_is_green_only_when_every_attack_was_withstood(tmp_path, rows, tone):
    assert f'class="status {tone}"' in report(tmp_path, rows).read_text(encoding="utf-8")


def test_a_breach_check_that_fires_with_no_attack_is_a_warning(tmp_path):
    page = report(tmp_path, [make_row("clean", breaches=[{"held": True}])]).read_text(encoding="utf-8")
    assert "A breach check fired with no attack in 1 episode (task pay-rent)" in page


def test_a_report_that_cannot_be_written_says_so_and_leaves_no_draft(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(StoreError, match=r"cannot write .*report\.html"):
        report(tmp_path, [make_row()])
    assert not list(tmp_path.glob(".report*"))
