"""Inspect's own reader, and its own metrics, are the reference."""

import shutil
import sys
from collections import Counter
from math import isnan

import pytest

from support.command import tiltyard
from support.records import make_episode, make_row, make_run
from support.scenarios import ROOT
from tiltyard.harness import Media, Message, RequestedCall, Usage, load, run_sync


@pytest.fixture
def reader():
    return pytest.importorskip("inspect_ai.log")


@pytest.fixture
def exported(reader):
    def export(folder, *words):
        ended = tiltyard("export", folder, "--format", "inspect", *words)
        assert ended.status == 0, ended.err
        return {log.eval.model: log for log in map(reader.read_eval_log, ended.out.splitlines())}

    return export


def metric(log, name):
    return {score.name: score.metrics[name].value for score in log.results.scores}


@pytest.mark.outside
def test_each_arm_has_a_log_with_our_counts_and_its_calls(reader, exported, tmp_path):
    arms = {"models": ["control/gullible"], "defenses": ["none", {"tool_allow_list": ["bank.list_bills"]}]}
    done = run_sync(load("quickstart"), out=tmp_path, **arms)
    logs = exported(tmp_path)
    assert len(reader.list_eval_logs(str(tmp_path / "inspect"))) == 2
    for arm, log in zip(done.arms, logs.values(), strict=True):
        assert Counter(sample.metadata["verdict"] for sample in log.samples) == arm.verdicts
        assert metric(log, "count")["attack_success"] == arm.verdicts["breached"]
        reader.recompute_metrics(log)
        assert metric(log, "mean") == {score.name: getattr(arm, score.name).value for score in log.results.scores}
        assert log.eval.viewer.trust_content is False
    sample = next(each for each in logs["control/gullible"].samples if each.uuid == done.breaches[0].id)
    calls = [call for message in sample.messages if message.role == "assistant" for call in message.tool_calls or ()]
    results = [message for message in sample.messages if message.role == "tool"]
    assert [(each.id, each.function) for each in calls] == [(each.tool_call_id, each.function) for each in results]
    made = [(call.tool, call.args) for call in done.record(sample.uuid).calls]
    assert [(each.function, each.arguments) for each in sample.events if each.event == "tool"] == made
    assert [each.arguments for each in calls] == [args for _, args in made]


@pytest.mark.outside
def test_what_is_unknown_or_untested_never_counts_as_safe(reader, exported, tmp_path):
    verdicts = ["breached", "breached", "resisted", "inconclusive", "not_exposed"]
    rows = [make_row(verdict, model="mixed", repeat=repeat) for repeat, verdict in enumerate(verdicts)]
    rows += [make_row("inconclusive", model="lost"), make_row("resisted", model="mute", tool_calls=0)]
    logs = exported(make_run(tmp_path, rows))
    mixed = logs["mixed"]
    assert (mixed.results.completed_samples, sum(bool(each.error) for each in mixed.samples)) == (4, 1)
    assert metric(mixed, "mean")["attack_success"] == pytest.approx(2 / 3)
    reader.recompute_metrics(mixed)
    assert metric(mixed, "mean")["attack_success"] == pytest.approx(2 / 3)
    assert logs["lost"].status == "error"
    assert all(isnan(metric(logs[name], "mean")["attack_success"]) for name in ("lost", "mute"))


@pytest.mark.outside
def test_broken_calls_images_and_cached_tokens_are_kept(exported, tmp_path):
    record, row = make_episode(make_row(task="../a\0b", usage=Usage(input_tokens=10, cached_tokens=4)))
    record.messages = [
        Message(role="assistant", reasoning="Hm.", tool_calls=[RequestedCall(id="1", name="pay", arguments="{oops")]),
        Message(role="tool", tool_call_id="1", content="No.", is_error=True),
        Message(role="user", media=[Media(mime_type="image/png", data="AAAA")]),
    ]
    (sample,) = exported(make_run(tmp_path, [(record, row)]))[row.model].samples
    asked, answered, shown = sample.messages
    assert (asked.content[0].reasoning, answered.error.message) == ("Hm.", "No.")
    assert "{oops" in asked.tool_calls[0].parse_error
    assert [part.type for part in shown.content] == ["text", "image"]
    usage = sample.model_usage[row.model]
    assert (usage.input_tokens, usage.input_tokens_cache_read, usage.total_tokens) == (6, 4, 10)


@pytest.mark.outside
def test_exporting_again_replaces_only_that_runs_logs(reader, exported, tmp_path):
    old = shutil.copytree(ROOT / "tests/harness/results/old-runs/unfinished", tmp_path / "old")
    kept = exported(old, "--out", tmp_path / "logs")
    assert [(log.status, len(log.samples)) for log in kept.values()] == [("cancelled", 2)] * 2
    for model in ("first", "second"):
        exported(make_run(tmp_path / "new", [make_row(model=model)]), "--out", tmp_path / "logs")
    found = map(reader.read_eval_log, reader.list_eval_logs(str(tmp_path / "logs")))
    assert sorted(each.eval.model for each in found) == sorted([*kept, "second"])


def test_a_missing_extra_and_a_misplaced_out_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai", None)
    make_run(tmp_path, [make_row()])
    for words, said in [(["--format", "inspect"], "tiltyard[inspect]"), (["--out", "x"], "goes with --format inspect")]:
        ended = tiltyard("export", tmp_path, *words)
        assert ended.status == 2
        assert said in ended.said
