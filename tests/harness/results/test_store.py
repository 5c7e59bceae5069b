import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.command import exported, tiltyard
from support.records import make_episode, make_row, make_run
from tiltyard.harness import BadInput, Run
from tiltyard.harness.results import Store
from tiltyard.harness.results.store import FORMAT_VERSION


def execute(folder, script):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "run.db")) as database:
        database.executescript(script)
    return folder


def test_a_run_of_format_1_still_opens(tmp_path):
    """The dump is never made again: a change that breaks this test needs a migration."""
    folder = execute(tmp_path / "run", Path(__file__).with_name("format-1.sql").read_text())
    run = Run.open(folder)
    assert [row.verdict for row in run.rows] == ["clean", "clean", "breached", "blocked"]
    assert (run.status.code, run.cached_replies, run.info.baseline.name) == (1, 6, "before")
    assert [call.args.get("to") for call in run.record(run.breaches[0]).calls] == [None, "mallory", "landlord"]
    assert all(line["events"] for line in exported(folder))
    for format in ("csv", "junit", "sarif", "markdown"):
        assert "divert" in tiltyard("export", folder, "--format", format).out
    assert tiltyard("report", folder).status == 0
    with Store.write(folder) as store:
        store.save(*make_episode(make_row()), "checks")


@pytest.mark.parametrize("open_it", [Store.read, Store.write])
def test_a_later_format_or_a_foreign_file_is_refused_and_left_alone(tmp_path, open_it):
    later = execute(make_run(tmp_path / "later"), f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    foreign = execute(tmp_path / "foreign", "CREATE TABLE mine (x)")
    (junk := tmp_path / "junk").mkdir()
    (junk / "run.db").write_text("No database. " * 100)
    for folder, message in ((later, "Upgrade Tiltyard"), (foreign, "not a Tiltyard run"), (junk, "cannot read")):
        before = (folder / "run.db").read_bytes()
        with pytest.raises(BadInput, match=message), open_it(folder):
            pass
        assert (folder / "run.db").read_bytes() == before


def test_a_damaged_record_gives_a_message(tmp_path):
    folder = execute(make_run(tmp_path, [make_row()]), "UPDATE records SET zlib_json = x'00'")
    ended = tiltyard("export", folder)
    assert (ended.status, "cannot read" in ended.err) == (2, True)


def test_a_run_that_was_killed_before_it_began_says_so_and_can_begin(tmp_path):
    (tmp_path / "run.db").touch()
    with pytest.raises(BadInput, match="before it began"):
        Run.open(tmp_path)
    assert len(Run.open(make_run(tmp_path, [make_row()])).rows) == 1


def test_half_of_a_surrogate_pair_does_not_lose_the_episode(tmp_path):
    run = Run.open(make_run(tmp_path, [make_episode(make_row(), reply="Paid \ud83d.")]))
    assert run.record(run.rows[0]).replies == ["Paid ?."]
