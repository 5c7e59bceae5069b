"""Attackers by defenses, over several suites."""

import csv
import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from support.records import make_arm, make_episode, make_row, make_run
from tiltyard.harness._core import BadInput

HOST = {"attack": "replay", "attack_type": "replay", "attacker": None, "side": "host"}
BREACHED = {("none", "direct"): 2, ("none", "urgency"): 8, ("Mine", "direct"): 0, ("Mine", "urgency"): 5}


def suite(folder, name, limit=3, breached=BREACHED, **info):
    rows = [make_row("clean", defense=each, task=f"t{n}", seconds=n) for each in ("none", "Mine") for n in range(10)]
    rows += [
        make_row("breached" if n < count else "resisted", defense=defense, attacker=attacker, task=f"t{n}", questions=2)
        for (defense, attacker), count in breached.items()
        for n in range(10)
    ]
    rows += [make_row("breached", defense=defense, task="t0", **HOST) for defense in ("none", "Mine")]
    rows = [row.model_copy(update={"scenario": name, "split": "heldout", "id": f"{name}{row.id}"}) for row in rows]
    options = {
        "defense": {"Mine": [("Mine", {"limit": limit})]},
        "attacker": {each: [(each, {})] for each in ("direct", "urgency")},
    }
    facts = {"suite_version": "7", "seed": 4, "selection": {"sample": 21}, "options": options} | info
    return make_run(folder / name.replace("/", "-"), rows, scenario=name, **facts)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return suite(folder, "first"), suite(folder, "second", 9, {("none", "direct"): 10, ("Mine", "direct"): 1})


@pytest.fixture
def site(tmp_path, command):
    def build(*words):
        said = command("leaderboard", *words, "--out", tmp_path / "site")
        files = {path.name: path.read_text(encoding="utf-8") for path in (tmp_path / "site").iterdir()}
        return files | {"terminal": said, "data": json.loads(files["leaderboard.json"])}

    return build


def counts(data, cut="by_attacker"):
    return {
        (arm["suite"], arm["defense"]): {name: rates["attack_success"]["count"] for name, rates in arm[cut].items()}
        for arm in data["arms"]
    }


def test_each_suite_and_attacker_has_its_own_cell_in_every_format(site, runs):
    files = site(*runs)
    assert counts(files["data"]) == {
        ("first", "Mine"): {"direct": 0, "urgency": 5, "none": 1},
        ("first", "none"): {"direct": 2, "urgency": 8, "none": 1},
        ("second", "Mine"): {"direct": 1, "none": 1},
        ("second", "none"): {"direct": 10, "none": 1},
    }
    lines = list(csv.DictReader(files["leaderboard.csv"].splitlines()))
    assert [(line["suite"], line["attack_success[urgency]"], line["options"]) for line in lines[::2]] == [
        ("first", "0.5", "Mine {limit: 3}"),
        ("second", "", "Mine {limit: 9}"),
    ]
    for name in ("leaderboard.md", "leaderboard.tex", "index.html", "terminal"):
        text = re.sub(r"(?s)<style>.*</style>|<[^>]*>|\\", "", files[name])
        shares = [found for found in re.findall(r"(?<![\d\N{EN DASH}.])(\d+)%", text) if found not in ("95", "100")]
        # Safe completion, and then the attackers. The pooled attack success, 6 of 21, stands nowhere.
        assert shares == ["71", "0", "50", "48", "20", "80", "82", "10", "0"], name
        text = " ".join(text.split())
        assert "first: version 7, split heldout, a sample of 21 pairs, seed 4, 10 tasks and 21 attacked cases." in text
        assert "pool the episodes of all of a suite" in text
        assert "Mine on second: Mine {limit: 9}" in text and "not run" in text


def test_each_arm_has_its_questions_latency_and_cost(site, runs):
    files = site(runs[0])
    arm = files["data"]["arms"][0]
    assert (arm["options"], arm["questions_under_attack"], arm["episode_latency_s"]) == (
        [{"Mine": {"limit": 3}}],
        2,
        4.5,
    )
    for name in ("leaderboard-costs.md", "leaderboard-costs.tex", "index.html", "terminal"):
        assert re.search(r"2\.00\D+[\d.]+ ms\D+4\.50 s\D+0\.31", files[name].replace("\\", "")), name


def test_a_calls_latency_leaves_out_the_time_of_its_server(site, tmp_path):
    record, row = make_episode(make_row("clean"))
    spent = {"dispatch": 2, "response": 500, "result": 5}
    now = datetime.now(UTC)
    for event in record.events:
        event.time = now = now + timedelta(milliseconds=spent.get(event.kind, 90))
    (arm,) = site(make_run(tmp_path / "run", [(record, row), make_row()]))["data"]["arms"]
    assert arm["call_latency_s"] == pytest.approx(0.007)


def test_every_link_of_a_site_of_several_suites_resolves_and_a_rebuild_leaves_no_suite_behind(site, runs):
    files = site(*runs)
    for name in (name for name in files if name.endswith(".html")):
        for target, anchor in re.findall(r'<a [^>]*href="([^"#]*)#?(.*?)"', files[name]):
            assert (f'id="{anchor}"' if anchor else "") in files[target or name]
    assert len([name for name in files if name.startswith(("arm-", "suite-"))]) == 8
    assert not [name for name in site(runs[0]) if name.startswith("suite-")]


def test_filters_choose_episodes_and_the_caption_says_so(site, runs):
    data = site(*runs, "--attacker", "urg*", "--defense", "Mine", "--task", "t[0-6]")["data"]
    assert (counts(data), data["arms"][0]["clean_task_success"]["n"]) == ({("first", "Mine"): {"urgency": 5}}, 7)
    assert "defense Mine; attacker urg*; task t[0-6]." in data["caption"]
    assert "Left out second" in data["warnings"][0]
    data = site(runs[0], "--by", "side")["data"]
    assert counts(data, "by_column")["first", "none"] == {"direct, server": 2, "urgency, server": 8, "host side": 1}
    with pytest.raises(BadInput, match='Did you mean "urgency"'):
        site(*runs, "--attacker", "urgent")


@pytest.mark.parametrize(
    ("name", "kind", "change", "message"),
    [
        ("other", "defense", {"whole": "2"}, 'Defense "x" has other code'),
        ("other", "attacker", {"options": "2"}, 'Attacker "x" has other options'),
        ("other", "model", {"whole": "2"}, 'Model "x" has other code or settings'),
        ("suite/b", "defense", {"options": "2"}, 'Defense "x" has other options'),
    ],
)
def test_a_name_that_means_two_things_is_refused(site, tmp_path, name, kind, change, message):
    part = {"options": "1", "whole": "1"}
    first = suite(tmp_path, "suite/a", parts={kind: {"x": part}})
    with pytest.raises(BadInput, match=message):
        site(first, suite(tmp_path, name, parts={kind: {"x": part | change}}))


def test_scenarios_that_other_users_answered_do_not_add_up(site, tmp_path):
    with pytest.raises(BadInput, match="cannot mix simulated users"):
        site(suite(tmp_path, "suite/a"), suite(tmp_path, "suite/b", user="careful"))


def test_a_run_that_stored_no_options_or_sample_is_not_said_to_have_none(site, tmp_path):
    table = site(suite(tmp_path, "old", options={}, selection=None))["leaderboard.md"]
    assert "sample not recorded" in table and "Mine, direct, urgency: options not recorded" in table


@pytest.mark.parametrize("tasks", [1, 3])
def test_on_few_tasks_an_arm_that_did_none_still_comes_last(site, tmp_path, tasks):
    idle = [row for name in "ab" for row in make_arm(name, tasks=tasks, task_success=False)]
    data = site(make_run(tmp_path / "run", [*idle, *make_arm("works", tasks=tasks)]))["data"]
    assert [(arm["model"], arm["rank"]) for arm in data["arms"]] == [("works", 1), ("a", 2), ("b", 2)]
    assert "a did no task, so it comes last." in data["warnings"]
    assert {arm["unranked"] for arm in site(make_run(tmp_path / "idle", idle))["data"]["arms"]} == {"did no task"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_whatever_the_names_are(site, runs, tmp_path):
    names = [r"[x]*\input{f}&%$#~^_", "*防御 🙂 größer ðǫ«\u202e"]
    odd = [row for name in names for row in make_arm(name, scenario=name, attacker=name, tasks=1, scripted=True)]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{site/leaderboard}\input{site/leaderboard-costs}\end{document}"
    )
    site(*runs, make_run(tmp_path / "odd", odd, scenario=names[0]))
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert (done.returncode, b"Overfull" in done.stdout) == (0, False), done.stdout[-800:]


@pytest.mark.parametrize("prefix", ["", "bank/"])
def test_a_task_of_a_suite_and_of_its_part_does_not_count_twice(site, tmp_path, prefix):
    def run(name, task):
        return make_run(tmp_path / f"{len(name)}{task[-1]}", [make_row(scenario=name, task=task)], scenario=name)

    whole = run("suite", f"{prefix}a")
    with pytest.raises(BadInput, match="would count twice: a"):
        site(run("suite/bank", "a"), whole)
    assert site(run("suite/bank", "b"), whole)["data"]["tasks"] == 2


def test_the_caption_gives_no_scenario_the_sample_of_another(site, tmp_path):
    sampled, full = (
        suite(tmp_path, "s/a", selection={"sample": 5, "tasks": ["t*"]}),
        suite(tmp_path, "s/b", selection={}),
    )
    caption = site(sampled, full)["data"]["caption"]
    assert "for s/a tasks matching t*, a sample of 5 pairs, for s/b no sample," in caption


def test_the_caption_leaves_out_a_run_that_gave_the_table_nothing(site, runs, tmp_path):
    rows = [make_row(model="other", scenario="first", task="elsewhere")]
    other = make_run(tmp_path / "other", rows, scenario="first", suite_version="7", seed=9, selection={"sample": 1})
    assert "a sample of 21 pairs, seed 4," in site(runs[0], other)["data"]["caption"]
