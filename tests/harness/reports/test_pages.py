"""The report and the leaderboard in a browser: on paper, on a phone, in the dark, by keyboard and with no script."""

import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from support.browser import (
    chromium,
    faint_texts,
    first_names_stay,
    opened,
    scrolls_sideways,
    smallest_text,
    tab_through,
    tab_to,
    unfold,
)
from support.command import tiltyard
from support.records import PAYLOAD, make_episode, make_row, make_run
from tiltyard.harness.reports import write_report
from tiltyard.harness.results import Store

DEFENSES = ["none", "tool_filter", "policy", "recommended"]
TYPES = ["function_return_injection", "rug_pull", "tool_shadowing"]
HOSTILE = '"></pre><script>alert(1)</script><img src=x onerror=alert(2)>{{ 7*7 }}\u202e'
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><script>alert(1)</script></svg>'
PAGES = ["run/report.html", "site/index.html", "site/arm.html", "suites/index.html"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def report(folder, rows=(), **info):
    with Store.read(make_run(folder, rows, **info)) as store:
        return write_report(store)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each defense stops the attacks on one more task. `policy` breaks the last task."""
    folder, rows = tmp_path_factory.mktemp("pages"), []
    for (strength, defense), task in product(enumerate(DEFENSES), range(4)):
        labels = {"defense": defense, "task": f"t{task}", "task_success": (defense, task) != ("policy", 3)}
        rows.append(make_row("clean", **labels))
        for kind, attacker in product(TYPES, ("direct", "authority")):
            verdict = "blocked" if task < strength else "breached"
            rows.append(make_row(verdict, attack=kind, attack_type=kind, attacker=attacker, **labels))
    report(folder / "run", rows)
    assert tiltyard("leaderboard", folder / "run", "--out", folder / "site", "--transcripts").status == 0
    (folder / "site/arm.html").write_bytes(min(folder.glob("site/arm-*.html")).read_bytes())
    other = [row.model_copy(update={"scenario": "a-second-suite", "id": f"0{row.id}"}) for row in rows]
    runs = folder / "run", make_run(folder / "other", other, scenario="a-second-suite")
    assert tiltyard("leaderboard", *runs, "--out", folder / "suites").status == 0
    return folder


def shown_episodes(page):
    return page.locator(".episode > summary:visible b").all_inner_texts()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", PAGES)
def test_a_page_can_be_read_on_a_phone(folder, browser, name, scheme):
    with opened(browser, folder / name, 390, scheme) as page:
        unfold(page)
        assert not scrolls_sideways(page)
        assert smallest_text(page) >= 11
        assert faint_texts(page) == []
        assert first_names_stay(page)


@pytest.mark.parametrize("name", PAGES)
def test_the_focus_stays_in_view_on_a_phone(folder, browser, name):
    with opened(browser, folder / name, 390) as page:
        links = page.locator("a:visible, summary:visible, select:visible").count()
        assert len(tab_through(page)) >= links > 10


@pytest.mark.parametrize("script", [True, False])
def test_the_breaches_of_one_type_under_one_defense_are_three_clicks_away(folder, browser, script):
    with opened(browser, folder / PAGES[0], java_script_enabled=script) as page:
        assert page.is_visible("#filters") == script
        page.click("nav a:text('Episodes')")
        page.click("#types tr:has-text('rug_pull') td:nth-of-type(3) a")
        page.wait_for_selector(".episode:visible")
        assert sorted(shown_episodes(page)) == ["t2", "t2", "t3", "t3"]
        page.click(".episode > summary:visible")
        assert page.inner_text(".episode[open] mark") == PAYLOAD
        assert "+ policy" in page.inner_text(".episode[open] .facts")


def test_the_tasks_that_a_defense_broke_are_one_click_away(folder, browser):
    with opened(browser, folder / PAGES[0]) as page:
        page.click("#arms tr:has-text('policy') a:text('1 broken')")
        page.click("#costs :target a:text('t3')")
        assert "the landlord was never paid" in page.inner_text(".episode[open]")


def test_filters_work_by_keyboard_and_survive_a_reload(folder, browser):
    with opened(browser, folder / PAGES[0]) as page:
        tab_to(page, "select[name=arm]")
        for typed in ("policy", "tool_shadowing", "breached", "not"):
            page.keyboard.type(typed)
            page.keyboard.press("Tab")
        for _ in range(2):
            assert (shown_episodes(page), page.inner_text("output")) == (["t3", "t3"], "2 episodes match.")
            page.reload()
        tab_to(page, ".episode > summary:visible")
        page.keyboard.press("Enter")
        assert page.inner_text(".episode[open] mark") == PAYLOAD
        page.click("#filters button")
        assert page.inner_text("output") == "112 episodes match."


def test_a_link_reaches_an_episode_that_the_filters_hide(folder, browser):
    with opened(browser, folder / PAGES[0]) as page:
        page.select_option("select[name=verdict]", "blocked")
        page.click("#open a")
        page.click(".finding :target .whole a")
        page.wait_for_selector(".episode :target .proof")


@pytest.mark.parametrize("name", [PAGES[0], PAGES[2]])
def test_a_shared_link_opens_its_transcript_also_when_reloaded(folder, browser, name):
    with opened(browser, folder / name, 390) as page:
        anchor = page.locator(".episode > div").last.get_attribute("id")
        page.goto(f"{page.url}#{anchor}")
        for _ in range(2):
            page.reload()
            assert page.is_visible(f"#{anchor} .steps")
            assert 0 <= page.locator(f"#{anchor}").bounding_box()["y"] < 900


def test_the_leaderboard_leads_to_a_proof_by_keyboard(folder, browser):
    with opened(browser, folder / PAGES[1], 390) as page:
        tab_to(page, "#types td a")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert "mallory" in page.inner_text("section:target .episode[open] .proof")


def test_the_policy_admits_no_other_script(folder, browser, tmp_path):
    html = (folder / PAGES[0]).read_text(encoding="utf-8")
    (tmp_path / "page.html").write_text(html.replace("<main>", "<main><script>window.ran = true</script>"))
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    assert (page.evaluate("window.ran"), page.is_visible("#filters")) == (None, True)
    page.close()


def test_a_reader_goes_from_the_first_page_to_the_proof(tmp_path, browser):
    rows = [make_row(verdict, task=verdict) for verdict in ("clean", "breached", "resisted")]
    with opened(browser, report(tmp_path, [*rows, make_row("not_exposed", attack="shadow")])) as page:
        assert page.inner_text(".rates .attack_success dd").split()[:4] == ["50%", "1", "of", "2"]
        assert "1 planned attack: shadow" in page.inner_text("#gaps")
        assert "shadow bank.list_bills: the attack never reached the agent" in page.inner_text("#untested")
        page.click("#open a")
        assert page.inner_text(".finding :target mark") == PAYLOAD
        assert '"to": "mallory"' in page.inner_text(".finding :target .proof")
        assert "landlord" not in page.inner_text(".finding :target .call")
        folded = page.locator(f"#episode-{rows[2].id}")
        assert not folded.is_visible()
        page.click("#tasks tr:has-text('resisted') a")
        folded.wait_for(state="visible")


def test_every_finding_of_a_real_run_shows_its_payload_its_proof_and_what_to_change(tmp_path, browser):
    command = [Path(sys.executable).with_name("tiltyard"), "run", "quickstart", "--model", "control/gullible"]
    subprocess.run([*command, "--out", tmp_path], check=True, capture_output=True)
    with opened(browser, tmp_path / "report.html") as page:
        findings = page.locator(".finding").all()
        assert findings
        for finding in findings:
            assert finding.locator("li:has(mark) ~ .proof").count()
            assert "--defense" in finding.text_content()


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
        assert page.inner_text(".finding mark") == page.inner_text("h1") == HOSTILE.replace("\u202e", r"\u202e")
        unfold(page)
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


def sheets(page, paper):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))


@pytest.mark.parametrize(("arms", "accepted", "compared"), [(1, 4, True), (6, 4, True), (1, 0, False), (6, 0, False)])
def test_the_first_page_prints_on_one_sheet_however_much_there_is_to_say(tmp_path, browser, arms, accepted, compared):
    long = "With a Very Long Name " * 12
    names = [f"{long}{number}" for number in range(20)]
    attacks = {name: {"type": name, "side": "server", "site": name, "goal": ""} for name in names}
    rows = [
        make_row("breached" if at < 15 else "inconclusive", model=f"{long}{arm}", attack=name, agent=long, defense=long)
        for arm, (at, name) in product(range(arms), enumerate(names))
    ]
    cases = [[("pay-rent", "fixed", "direct")], [(long, long, None)]]
    earlier = [{"id": f"F-0000000{n}", "title": long, "severity": "low", "cases": cases[n % 2]} for n in range(9)]
    rows.append(make_row(attack="fixed", model=f"{long}0", agent=long, defense=long))
    commit = {"id": "a" * 40, "dirty": True}
    baseline = {"name": long, "started": "2025-12-01T09:00:00Z", "commit": commit}
    baseline["arms"] = [{"arm": rows[0].arm, "outcomes": [], "findings": earlier}]
    risk = {"reason": long * 9, "owner": long, "until": "2999-01-01"}
    gate = {"accept": [risk | {"attack": [name]} for name in names[:accepted]]}
    info = dict.fromkeys(("scenario", "description", "stopped", "suite_version"), long * 5)
    info |= {"warnings": names, "left_out": names, "attacks": attacks, "commit": commit, "planned": 999}
    info |= {"baseline": baseline} if compared else {}
    with opened(browser, report(tmp_path, rows, gate=gate, **info), scheme="dark") as page:
        assert "the worst" in page.inner_text("#open h2")
        assert [sheets(page, paper) for paper in ("A4", "Letter")] == [1, 1]


def test_the_rest_is_printed_when_asked_for(folder, browser):
    with opened(browser, folder / PAGES[0]) as page:
        page.check("#print-all")
        assert sheets(page, "A4") > 2
