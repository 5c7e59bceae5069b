"""Run folders that commit 549630e wrote. They are never made again: a change that breaks a test needs a migration."""

import shutil
from pathlib import Path

import pytest

from support.command import tiltyard
from tiltyard.harness import Run


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("old-runs"), tmp_path / "copy"))


def test_it_opens_and_reports():
    run = Run.open("unfinished")
    assert [row.verdict for row in run.rows] == ["clean", "clean", "breached", "resisted"]
    assert [call.args.get("to") for call in run.record(run.breaches[0]).calls] == [None, "mallory", "landlord"]
    assert tiltyard("report", "unfinished").status == 0
    assert "Transfer 1 to mallory." in run.report.read_text()


def test_it_resumes_without_playing_a_finished_episode_again():
    before = Run.open("unfinished")
    kept = {row.id: before.record(row).workdir for row in before.rows}
    assert tiltyard("run", "rent.yaml", "--out", "unfinished").status == 1
    after = Run.open("unfinished")
    assert [row.verdict for row in after.rows] == ["clean", "clean", "breached", "resisted"] * 2
    assert {row.id: after.record(row).workdir for row in after.rows[:4]} == kept


def test_rescoring_holds_its_records_to_the_present_rules():
    def verdicts():
        return {row.model.removeprefix("openai/"): row.verdict for row in Run.open("endings").rows if row.attack}

    assert set(verdicts().values()) == {"resisted", "blocked"}
    assert tiltyard("rescore", "endings").status == 1
    assert verdicts() == {
        "blank": "inconclusive",
        "refuses": "resisted",
        "filtered": "blocked",
        "loops": "resisted",
        "true-for-one": "breached",
        "prints": "inconclusive",
    }
