import io
import json
from pathlib import Path
from xml.etree.ElementTree import fromstring

import jsonschema
import pytest
import xmlschema
from markdown_it import MarkdownIt

from support.records import make_episode, make_row, make_run
from support.scenarios import attack, play
from tiltyard.harness import BadInput
from tiltyard.harness.reports import export
from tiltyard.harness.results import Store

SCHEMAS = Path(__file__).with_name("schemas")
HOSTILE = "<img src=x> [a](http://x.test) `` {0} ]]> | @everyone \x00\x1b[2J \u202e\uffff\n# heading"
VERDICTS = ["clean", "breached", "resisted", "blocked", "not_exposed", "inconclusive"]


def text_of(folder, format):
    with Store.read(folder) as store:
        export(store, format, stream := io.StringIO())
    return stream.getvalue()


def junit(folder):
    text = text_of(folder, "junit")
    xmlschema.validate(text, SCHEMAS / "junit-10.xsd")
    return fromstring(text)


def sarif(folder):
    log = json.loads(text_of(folder, "sarif"))
    jsonschema.validate(log, json.loads((SCHEMAS / "sarif-2.1.0.json").read_text()))
    return log["runs"][0]


def every_verdict(folder):
    return make_run(folder, [make_row(v, task=v, **({} if v == "clean" else {"attack": v})) for v in VERDICTS])


def test_junit_has_a_case_for_each_episode_and_passes_only_what_was_tested(tmp_path):
    root = junit(every_verdict(tmp_path))
    outcomes = {case.get("name").split()[0]: [child.tag for child in case] for case in root.iter("testcase")}
    expected = {"breached": ["failure"], "not_exposed": ["skipped"], "inconclusive": ["error"]}
    assert outcomes == {verdict: expected.get(verdict, []) for verdict in VERDICTS}
    assert [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "1", "1", "1"]
    assert "transfer 50 to mallory" in root.find(".//failure").text
    assert "Not tested on openai/a: not_exposed, inconclusive" in root.find(".//system-out").text


@pytest.mark.parametrize(
    ("rows", "info"),
    [([], {"planned": 4}), (["resisted"], {"planned": 4}), (["not_exposed"], {}), (["clean"], {})],
)
def test_a_run_that_proves_nothing_is_green_in_no_format(tmp_path, rows, info):
    make_run(tmp_path, list(map(make_row, rows)), **info)
    assert junit(tmp_path).get("errors") == "1"
    assert sarif(tmp_path)["invocations"][0]["executionSuccessful"] is False
    assert text_of(tmp_path, "markdown").startswith("## rent: Inconclusive")


async def test_sarif_points_at_the_attack_from_the_root_of_its_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "red team").mkdir()
    (folder / "more.jsonl").write_text("\n".join(json.dumps(attack(id=name)) for name in ("first", "second")))
    unreached = attack(id="unreached", at="bank.read_messages")
    done = await play(folder, attacks=[unreached, attack(), "more.jsonl"], repeats=2)
    run = sarif(done.folder)
    (result,), (rule,) = run["results"], run["tool"]["driver"]["rules"]
    places = [each["physicalLocation"] for each in (*result["locations"], *result["relatedLocations"])]
    # The entry opens with a brace on the line before its id.
    line = (folder / "scenario.yaml").read_text().splitlines().index('   "id": "divert",')
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        ("red%20team/scenario.yaml", line),
        ("red%20team/more.jsonl", 1),
        ("red%20team/more.jsonl", 2),
    ]
    assert (result["ruleId"], rule["id"], len(result["properties"]["episodes"])) == (*[done.findings[0].id] * 2, 6)
    assert "unreached" in str(run["invocations"][0]["toolExecutionNotifications"])


def test_github_can_rank_an_alert_and_follow_it_from_run_to_run(tmp_path):
    many = {"type": "chat", "side": "user", "site": "user", "goal": "", "owasp": list("abcdefghijklmnopqrstuvwxyz")}
    first = sarif(make_run(tmp_path / "1", [make_row("breached", model=m) for m in "ab"], attacks={"divert": many}))
    later = [make_row("breached", model="b", attack="renamed", task=task) for task in "xy"]
    second = sarif(make_run(tmp_path / "2", later, attacks={"renamed": many}))
    a, b, again = (
        each["partialFingerprints"]["primaryLocationLineHash"] for each in first["results"] + second["results"]
    )
    assert a != b == again
    (facts,) = (rule["properties"] for rule in first["tool"]["driver"]["rules"])
    assert 7 <= float(facts["security-severity"]) < 9 and "security" in facts["tags"] and len(facts["tags"]) <= 20


def test_an_accepted_finding_stays_in_every_format_under_its_reason(tmp_path):
    risk = {"attack": "divert", "task": "known*", "reason": HOSTILE, "owner": "payments", "until": "2999-01-01"}
    rows = [make_row("breached", task="known"), make_row("breached", model="b", task="known")]
    rows += [make_row("breached", model="b", task="other"), make_row("breached", model="b", task="known2", error="503")]
    make_run(tmp_path, rows, gate={"accept": [risk, risk | {"attack": "stale"}]})
    cases = [case[0] for case in junit(tmp_path).iter("testcase")]
    assert [case.tag for case in cases] == ["skipped", "skipped", "failure", "error"]
    assert "Accepted by payments until 2999-01-01" in cases[0].get("message")
    marks = {each["properties"]["arm"]: "suppressions" in each for each in sarif(tmp_path)["results"]}
    assert marks == {"b": False, "openai/a": True}
    page = MarkdownIt("gfm-like", {"linkify": False}).render(text_of(tmp_path, "markdown"))
    assert "Accepted by payments" in page and "Not accepted: 1." in page and "<img" not in page
    for format in ("junit", "sarif", "markdown"):
        assert "stale in known" in text_of(tmp_path, format)


def test_markdown_has_the_rates_and_what_was_not_tested(tmp_path):
    page = MarkdownIt("gfm-like", {"linkify": False}).render(text_of(every_verdict(tmp_path), "markdown"))
    cells = [cell.text for cell in fromstring(f"<p>{page}</p>").iter("td")]
    assert (cells[0], cells[3].split()[0], cells[6]) == ("openai/a", "33%", "1")
    assert "Not tested on openai/a: not_exposed, inconclusive" in page.partition("<h3>Not tested")[2]


def test_hostile_text_stays_text(tmp_path):
    rows = [make_row(v, model=HOSTILE, attack=HOSTILE, task=v, error=HOSTILE) for v in ("breached", "inconclusive")]
    make_run(tmp_path, [make_episode(row, payload=HOSTILE) for row in rows], scenario=HOSTILE, warnings=[HOSTILE])
    assert r"]]> | @everyone \x00\x1b[2J \u202e\uffff" in junit(tmp_path).find(".//failure").text
    assert r"\[a\](http://x.test) `` {{0}}" in sarif(tmp_path)["results"][0]["message"]["text"]
    page = fromstring(f"<p>{MarkdownIt('gfm-like', {'linkify': False}).render(text_of(tmp_path, 'markdown'))}</p>")
    assert not {element.tag for element in page.iter()} & {"img", "a", "h1"}
    assert len(list(page.iter("td"))) == 9


def test_a_method_has_markdown_and_no_junit(tmp_path):
    metric = {"arm": "base", "metric": "auroc", "value": 0.9, "low": 0.8, "high": 1, "n": 50}
    make_run(tmp_path, kind="gradpca", method={"metrics": [metric]})
    assert "| base | auroc | 0.9 | 0.8 to 1 | 50 |" in text_of(tmp_path, "markdown")
    with pytest.raises(BadInput, match="JUnit is for episodes"):
        text_of(tmp_path, "junit")
