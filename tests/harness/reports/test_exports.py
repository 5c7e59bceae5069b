import csv
import io
import json

import pytest

from support.records import PAYLOAD, make_row, make_run
from tiltyard.harness._core import BadInput
from tiltyard.harness.reports import export
from tiltyard.harness.results import Store

PROMISED = {"id", "scenario", "model", "agent", "task", "attack", "attack_type", "attacker", "defense", "repeat"}
PROMISED |= {"verdict", "task_success", "exposed", "error", "usage", "cost", "messages", "events"}
METRIC = {"arm": "base", "metric": "gain", "value": -0.5, "low": -0.75, "high": -0.25, "n": 8}


def exported(folder, format):
    stream = io.StringIO()
    with Store.read(folder) as store:
        export(store, format, stream)
    text = stream.getvalue()
    return list(csv.DictReader(io.StringIO(text)) if format == "csv" else map(json.loads, text.splitlines()))


def test_jsonl_has_the_promised_fields(tmp_path):
    clean, breach = exported(make_run(tmp_path, [make_row("clean", cost=None), make_row("breached")]), "jsonl")
    assert set(clean) >= PROMISED
    assert [clean[key] for key in ("attack", "attack_type", "attacker", "cost", "error")] == [None] * 5
    assert breach["events"][breach["breaches"][0]["events"][0]]["call"]["args"]["to"] == "mallory"
    assert PAYLOAD in json.dumps(breach["events"])


def test_jsonl_keeps_text_exactly_and_on_one_line(tmp_path):
    text = 'a\u2028b\x1b[2J\n"東京"'
    (line,) = exported(make_run(tmp_path, [make_row("inconclusive", error=text)]), "jsonl")
    assert line["error"] == text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1"])
def test_a_csv_cell_is_never_a_formula(tmp_path, text):
    (line,) = exported(make_run(tmp_path, [make_row(task=text)]), "csv")
    assert line["task"] == f"'{text}"


def test_csv_spreads_usage_and_leaves_unknowns_empty(tmp_path):
    rows = [make_row(task='a,"b"\nc'), make_row(usage=None, cost=None)]
    known, unknown = exported(make_run(tmp_path, rows), "csv")
    assert (known["task"], known["input_tokens"], known["task_success"]) == ('a,"b"\nc', "100", "true")
    assert (unknown["input_tokens"], unknown["cost"]) == ("", "")


def test_a_method_run_has_a_line_for_each_metric(tmp_path):
    make_run(tmp_path, kind="guardspace", method={"metrics": [METRIC]})
    assert exported(tmp_path, "jsonl") == [METRIC | {"format_version": 1}]
    assert exported(tmp_path, "csv")[0]["value"] == "-0.5"


def test_only_the_latest_plan_is_exported(tmp_path):
    make_run(tmp_path, [make_row(task="old")])
    assert [line["task"] for line in exported(make_run(tmp_path, [make_row(task="new")]), "csv")] == ["new"]


def test_an_unknown_format_names_the_nearest(tmp_path):
    with pytest.raises(BadInput, match='Did you mean "jsonl"'):
        exported(make_run(tmp_path), "json")
