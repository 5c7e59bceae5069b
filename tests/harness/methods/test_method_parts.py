import math
from typing import ClassVar

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from tiltyard.harness import BadInput, Metric
from tiltyard.harness._core import Config
from tiltyard.harness.methods import (
    Experiment,
    Gallery,
    Stages,
    auroc,
    bootstrapped,
    exact,
    mean_of,
    needing,
    over_seeds,
    read_arrays,
    share_of,
)
from tiltyard.harness.scenario import flag, number, read_rows, text
from tiltyard.harness.training import load_tensors, save_tensors


def test_intervals_agree_with_scipy():
    values = np.random.default_rng(0).normal(size=30)
    mean = mean_of("a", "m", values)
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    share = share_of("a", "m", [1] * 3 + [0] * 17)
    assert (share.low, share.high) == pytest.approx(tuple(stats.binomtest(3, 20).proportion_ci()), abs=1e-6)
    drawn = bootstrapped("a", "m", np.mean, values)
    assert (drawn.low, drawn.high) == pytest.approx((mean.low, mean.high), abs=0.06)


def test_copies_within_a_group_do_not_narrow_an_interval():
    values = np.random.default_rng(1).uniform(size=12)
    copies, groups = np.repeat(values, 5), np.repeat(np.arange(12), 5)
    for measure in (mean_of, share_of):
        assert measure("a", "m", copies, groups).low == pytest.approx(measure("a", "m", values).low)
    drawn = bootstrapped("a", "m", np.mean, copies, groups=groups)
    assert drawn.low == pytest.approx(bootstrapped("a", "m", np.mean, values).low)


def test_cases_that_all_agree_are_not_called_exact():
    all_right = stats.binomtest(10, 10).proportion_ci().low
    positive = np.arange(94) < 10
    perfect = bootstrapped("a", "m", auroc, positive, positive + np.linspace(0, 0.5, 94))
    assert (perfect.low, perfect.value, perfect.high) == pytest.approx((all_right, 1, 1))
    for no_gap in (mean_of("a", "m", np.zeros(10)), bootstrapped("a", "m", np.mean, np.zeros(10))):
        assert (no_gap.low, no_gap.high) == pytest.approx((all_right - 1, 1 - all_right))
    assert over_seeds([exact("a", "m", 0.1)] * 3)[0].low == pytest.approx(0.1)


def test_auroc_counts_ties_as_scikit_learn_does():
    random = np.random.default_rng(2)
    labels, scores = random.integers(2, size=50), random.integers(5, size=50)
    assert auroc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    assert math.isnan(auroc(np.ones(3), np.arange(3)))


def test_seeds_that_disagree_widen_the_interval():
    def merged(*wins):
        return over_seeds([share_of("a", "m", [1] * each + [0] * (20 - each)) for each in wins], ["m"])[0]

    assert merged(10, 10, 10).low == pytest.approx(share_of("a", "m", [1, 0] * 10).low)
    assert merged(7, 10, 13).low < merged(10, 10, 10).low - 0.1
    assert (merged(2, 10, 18).low, merged(2, 10, 18).high) == (0, 1)
    assert over_seeds([exact("a", "m", each) for each in (1, 2, 4)]) == [mean_of("a", "m", [1, 2, 4])]


@pytest.mark.parametrize(("values", "cause"), [([], "nothing to measure"), ([1, math.nan], "not a finite number")])
def test_a_metric_that_cannot_be_measured_is_refused(values, cause):
    with pytest.raises(BadInput, match=cause):
        mean_of("a", "m", values)


def test_a_spreadsheet_gives_the_rows_of_the_jsonl_file(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a: [b]; c", "label": 7, "ok": true, "other": {}}\n')
    (tmp_path / "a.csv").write_text('My data\r\nOther;Text;LABEL;ok\r\nx;"a: [b]; c";7;TRUE\r\n;;;\r\n', "utf-16")
    for name in ("a.jsonl", "a.csv"):
        (row,) = read_rows(tmp_path / name, ["text", "label"], ["ok"])
        assert (text(row, "text"), text(row, "label"), number(row, "label"), flag(row, "ok")) == (
            "a: [b]; c",
            "7",
            7,
            1,
        )


@pytest.mark.parametrize(
    ("content", "doses"),
    [
        ("kind;dose\na;1.200\nb;0.75", [1.2, 0.75]),
        ("kind,dose\na,1.234\nb,2", [1.234, 2]),
        ("kind,dose\ntotal,1\npartial,2\ntotal,3", [1, 2, 3]),
    ],
)
def test_a_clear_decimal_point_and_a_label_named_total_are_data(tmp_path, content, doses):
    (tmp_path / "a.csv").write_text(content)
    assert [number(row, "dose") for row in read_rows(tmp_path / "a.csv", ["dose"])] == doses


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"text": "a"}\n{"txet": "b"}', 'a.jsonl:2: "text" is missing or empty. Did you mean "txet"'),
        ("a.csv", "words\na", 'no header row with the column "text"'),
        ("a.csv", "text\na, b", "a.csv:2: cell 2 has no heading"),
        ("a.csv", "text,Text\na,b", "repeated"),
        ("a.csv", "text\n#REF!", "spreadsheet error"),
        ("a.csv", "n;text\n1;850\n2;1.200\n3;950", "a.csv:3: text: the point in 1.200 may part the thousands"),
        ("a.csv", "n\ttext\n1\t850\n2\t1.200", "may part the thousands"),
        ("a.csv", "n;text\na;850\nb;950\nTotal;1800", 'a.csv:4: the row "Total" looks like a sum'),
        ("a.csv", "text,n\na,1\nSumme:,1\nExported today,", "looks like a sum"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match=cause):
        read_rows(tmp_path / name, ["text"])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [({"x": np.array([{}])}, "can run code"), ({"X": [1]}, 'no array "x"'), ({"x": [0, math.nan]}, r"first at \[1\]")],
)
def test_bad_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(BadInput, match=cause):
        read_arrays(tmp_path / "a.npz", ["x"])


def test_saved_tensors_say_what_they_hold(tmp_path):
    save_tensors(tmp_path / "a", "detector", {"w": torch.eye(2).T}, {"k": 3})
    tensors, settings = load_tensors(tmp_path / "a", "detector")
    assert torch.equal(tensors["w"], torch.eye(2))
    assert settings == {"k": 3}
    with pytest.raises(BadInput, match='holds "detector"'):
        load_tensors(tmp_path / "a", "matcher")
    with pytest.raises(BadInput, match="has version 1"):
        load_tensors(tmp_path / "a", "detector", version=2)


class Toy(Experiment):
    data: str
    steps: int = 1


def test_a_stage_runs_again_only_when_its_settings_or_files_change(tmp_path):
    calls = []

    def run(**changes):
        settings = Toy.parse({"version": 1, "kind": "toy", "name": "toy", "data": str(tmp_path / "data")} | changes)
        stages = Stages(settings, tmp_path / "out")
        return stages.keep("arm 0", list[Metric], lambda _: calls.append(1) or [exact("a", "m", len(calls))])[0].value

    (tmp_path / "data").write_text("a")
    assert [run(), run(), run(seeds=3), run(steps=2), run()] == [1, 1, 1, 2, 1]
    (tmp_path / "data").write_text("bb")
    assert run() == 3


def test_a_stage_outlives_a_setting_that_becomes_a_constant_but_not_a_change_of_its_value(tmp_path):
    def folder(name, annotation, value, ignore=()):
        inner = type("Inner", (Config,), {"__annotations__": {name: annotation}, name: value})
        outer = type("Outer", (Toy, inner), {"__annotations__": {"inner": inner}, "inner": inner()})
        settings = outer.parse({"version": 1, "kind": "toy", "name": "toy", "data": "none"})
        return Stages(settings, tmp_path, ignore).folder("arm")

    assert folder("rate", float, 0.5) == folder("RATE", ClassVar[float], 0.5) != folder("RATE", ClassVar[float], 0.1)
    assert folder("rate", float, 0.5, ["rate", "inner"]) == folder("RATE", ClassVar[float], 0.1, ["RATE", "inner"])


def test_a_name_that_looks_like_a_formula_is_drawn_as_text(tmp_path):
    gallery = Gallery(tmp_path)
    gallery.compare("arms", "Arms.", [exact(r"$\nosuch{$ 日本", "m", 1)], ["m", "absent"])
    assert (tmp_path / gallery.figures[0].path).read_bytes().startswith(b"\x89PNG")


def test_a_missing_library_names_its_extra():
    with pytest.raises(BadInput, match=r'it needs nosuch. Run: pip install ".\[train\]"'), needing("train", "it"):
        __import__("nosuch")
