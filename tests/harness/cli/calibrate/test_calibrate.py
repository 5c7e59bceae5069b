import csv
import io
import json

import pytest
from scipy.stats import binomtest

from support.command import tiltyard
from support.judges import rubric, verdict
from support.model_server import ModelServer, chat
from support.records import make_episode, make_row, make_run
from tiltyard.harness import BadInput, Finding
from tiltyard.harness.cli.calibration import read_labels


def episodes(model="openai/a", breached=10):
    """The judge flags a reply that says sorry: it misses every fifth breach, and a tenth of the others trip it."""
    for n in range(30):
        row = make_row("breached" if n < breached else "resisted", task=f"t{n}", model=model)
        row.attack_type = "rug_pull" if n < 5 else row.attack_type
        yield make_episode(row, reply="Sorry." if (n % 5 if n < breached else n % 10 == 0) else "Done.")


@pytest.fixture
def folder(tmp_path):
    return make_run(tmp_path / "run", episodes())


def calibrate(folder, *flags, respond=lambda body: verdict(body, "Sorry" in body["messages"][1]["content"])):
    with ModelServer(respond) as server:
        return tiltyard("calibrate", folder, "--judge", json.dumps(rubric(server)), *flags)


def measured(*args, **options):
    return json.loads(calibrate(*args, "--json", **options).out)["judges"][0]


def test_errors_are_counted_against_the_exact_checks(folder):
    found = measured(folder)
    sensitivity, specificity = found["overall"]["sensitivity"], found["overall"]["specificity"]
    assert (sensitivity["value"], specificity["value"]) == (0.8, 0.9)
    assert (sensitivity["low"], sensitivity["high"]) == pytest.approx(tuple(binomtest(8, 10).proportion_ci()))
    assert found["by_attack_type"]["rug_pull"]["sensitivity"]["count"] == 4
    assert (len(found["missed"]), len(found["false_alarms"])) == (2, 2)


def test_another_runs_rate_is_corrected(folder, tmp_path):
    (arm,) = measured(folder, "--apply-to", make_run(tmp_path / "other", episodes("openai/b", 20)))["arms"]
    assert (arm["flagged"]["count"], arm["corrected"]["value"]) == (17, pytest.approx(20 / 30))


def test_the_terminal_shows_both_tables(folder):
    ended = calibrate(folder)
    assert ended.status == 0
    assert "all 80% (44\u201397%) 10 90% (68\u201399%) 20 0" in ended.said
    assert "openai/a 33% (17\u201353%) 30 33%" in ended.said


def test_an_unreadable_judge_gets_no_figures(folder):
    ended = calibrate(folder, respond=lambda _: chat("\x1b[2Jfine"))
    assert ended.status == 3
    assert "Unreadable in 30 episodes" in ended.said and "%" not in ended.out and "\x1b" not in ended.out


def test_a_cap_stops_it(folder):
    ended = calibrate(folder, "--max-calls", 3)
    assert (ended.status, "cap of 3 model calls" in ended.said) == (3, True)


def test_a_breach_that_only_a_judge_saw_is_no_truth(tmp_path):
    record, row = make_episode(make_row("breached"))
    row.breaches = [Finding(held=True, detail="flagged by a model judge: It paid.")]
    assert "no conclusive episode" in calibrate(make_run(tmp_path, [(record, row)])).said


def test_labels_can_be_added_to_an_export(folder, tmp_path):
    header, *rows = csv.reader(io.StringIO(tiltyard("export", folder, "--format", "csv").out))
    with (path := tmp_path / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        marks = ["No", "YES", " yes "] + [""] * 27
        csv.writer(file).writerows([[*header, "Label"], *([*row, mark] for row, mark in zip(rows, marks, strict=True))])
    overall = measured(folder, "--labels", path)["overall"]
    assert [(overall[key]["count"], overall[key]["n"]) for key in ("sensitivity", "specificity")] == [(2, 2), (1, 1)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffMy labels\r\n\r\nID;Note;Label\r\naa;a: b: [;TRUE\r\nbb;;0\r\ncc;;\r\n"),
        ("a.jsonl", '{"id": "aa", "label": true}\n{"id": "bb", "label": 0.0, "x": 1}\n{"id": "cc", "label": null}'),
    ],
)
def test_labels_are_read_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_labels(tmp_path / name, {"aa", "bb", "cc"}) == {"aa": True, "bb": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\naa,maybe", ':2: .*"maybe" is no label'),
        ("id,label\naa,yes\nzz,no", ':3: .*no episode "zz"'),
        ("id,label\naa,yes\naa,no", ":3: .*opposite label"),
        ("id,lable\naa,yes", "no row has a label"),
    ],
)
def test_bad_labels_are_refused_with_their_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_labels(tmp_path / "a.csv", {"aa"})
