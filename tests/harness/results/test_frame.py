import json
import sys

import pandas
import pytest

from support.records import make_row, make_run
from tiltyard.harness import BadInput, MethodResult, Metric, Run, load, run


def test_an_unknown_is_neither_false_nor_zero(tmp_path):
    rows = [make_row("breached"), make_row("inconclusive", task="b", usage=None, cost=None), make_row("clean")]
    frame = Run.open(make_run(tmp_path, rows)).to_pandas().set_index("verdict")
    assert frame.loc["inconclusive", ["task_success", "attack_success", "cost", "input_tokens"]].isna().all()
    assert frame.attack_success.mean() == 1
    assert frame.input_tokens.dropna().tolist() == [100, 100]
    kinds = {"task_success": "boolean", "input_tokens": "Int64", "cost": "Float64", "questions": "Int64"}
    assert frame.dtypes[list(kinds)].to_dict() == kinds
    assert frame[["sample", "chosen_split", "defense_options"]].isna().all(axis=None)


def test_a_run_with_no_episode_has_the_same_columns(tmp_path):
    empty, full = (Run.open(make_run(tmp_path / str(n), [make_row()][:n])).to_pandas() for n in (0, 1))
    assert empty.empty
    assert pandas.concat([empty, full]).dtypes.equals(full.dtypes)


async def test_means_are_the_arms_rates_and_each_line_says_how_it_was_run(tmp_path):
    defenses = ["none", {"name": "narrow", "tool_allow_list": {"allowed": ["bank.list_bills"]}}]
    scenario = load("quickstart", {"suite_version": "v3", "seed": 7})
    done = await run(scenario, out=tmp_path, models=["control/gullible"], defenses=defenses, sample=2)
    frame = done.to_pandas()
    rates = frame.groupby("defense").attack_success.mean().to_dict()
    assert rates == {arm.defense: arm.attack_success.value for arm in done.arms} == {"none": 1, "narrow": 0}
    assert frame[["suite_version", "seed", "sample"]].drop_duplicates().to_numpy().tolist() == [["v3", 7, 2]]
    options = frame.groupby("defense").defense_options.first().map(json.loads).to_dict()
    assert options == {"none": [], "narrow": [{"tool_allow_list": {"allowed": ["bank.list_bills"]}}]}


def test_a_method_gives_its_metrics(tmp_path):
    metric = Metric(arm="a", metric="accuracy", value=0.5, low=0.4, high=0.6, n=10)
    frame = Run.open(make_run(tmp_path, kind="cat", method=MethodResult(metrics=[metric]))).to_pandas()
    assert frame.to_dict("records") == [dict(metric)]


def test_without_pandas_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(BadInput, match=r"tiltyard\[pandas\]"):
        Run.open(make_run(tmp_path)).to_pandas()
