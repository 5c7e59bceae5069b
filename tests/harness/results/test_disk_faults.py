"""Damaged entries, full disks, read-only folders and shared disks."""

import errno
import io
import shutil
import sqlite3
import sys
import zlib
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from support.command import tiltyard
from support.records import make_episode, make_row, make_run
from support.scenarios import attack, play
from tiltyard.harness import BadInput, Run, StoreError
from tiltyard.harness.results import Store
from tiltyard.harness.runner import Schedule

GULLIBLE = {"models": ["control/gullible"], "attacks": [attack()]}


def execute(folder, statement, *values):
    with closing(sqlite3.connect(folder / "run.db")) as database, database:
        return database.execute(statement, values).fetchall()


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("records SET zlib_json", b"\0"),
        ("records SET zlib_json", zlib.compress(b'{"id": 1')),
        ("records SET zlib_json", "text"),
        ("scores SET json", b"\xff{"),
    ],
)
async def test_only_a_damaged_episode_is_played_again(tmp_path, place, value):
    first = await play(tmp_path, **GULLIBLE)
    (breach,), kept = first.breaches, first.record(first.rows[0])
    execute(first.folder, f"UPDATE {place} = ? WHERE id = ?", value, breach.id)
    second = await play(tmp_path, **GULLIBLE)
    assert second.record(second.breaches[0]).calls
    assert (second.breaches[0].id, second.record(kept.id)) == (breach.id, kept)


def test_a_report_that_cannot_be_written_again_is_kept(tmp_path):
    assert tiltyard("report", make_run(tmp_path, [make_row()])).status == 0
    good = (tmp_path / "report.html").read_text()
    execute(tmp_path, "UPDATE records SET zlib_json = ?", zlib.compress(b"{"))
    ended = tiltyard("report", tmp_path)
    assert (ended.status, "plays that episode again" in ended.err) == (2, True)
    assert (tmp_path / "report.html").read_text() == good


async def test_while_a_new_plan_is_played_the_report_is_there_and_says_that_it_is_unfinished(tmp_path, monkeypatch):
    report, seen = (await play(tmp_path, **GULLIBLE)).report, []

    async def look(*_):
        seen.append(report.read_text())

    monkeypatch.setattr(Schedule, "play_all", look)
    await play(tmp_path, repeats=2, **GULLIBLE)
    assert "2 of 4 episodes have not run" in seen[0]


@pytest.mark.parametrize("at", ["write", "flush"])
def test_output_on_a_full_disk_names_the_cause(tmp_path, monkeypatch, at):
    class Full(io.StringIO):
        def fileno(self):
            return other.fileno()

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    setattr(Full, at, fail)
    folder = make_run(tmp_path / "run", [make_row()])
    monkeypatch.setattr("support.command.redirect_stdout", lambda _: monkeypatch.context())
    with (tmp_path / "other").open("w") as other:
        monkeypatch.setattr(sys, "stdout", Full())
        ended = tiltyard("export", folder)
    assert (ended.status, ended.err) == (3, "error: cannot write the output: No space left on device.\n")


@pytest.mark.parametrize(("pragma", "advice"), [("query_only = 1", "read-only"), ("max_page_count = 1", "Free some")])
def test_a_failed_write_gives_the_advice_that_fits(tmp_path, pragma, advice):
    with Store.write(make_run(tmp_path)) as store, pytest.raises(StoreError, match=advice):
        store._database.execute(f"PRAGMA {pragma}")
        store.save(*make_episode(make_row("inconclusive", error="long " * 9999)), "checks")


def test_a_folder_in_use_is_refused_until_it_is_closed(tmp_path):
    with Store.write(tmp_path), pytest.raises(BadInput, match="in use by another run"), Store.write(tmp_path):
        pass
    assert Run.open(make_run(tmp_path, [make_row()])).rows


def mount(monkeypatch, folder, kind):
    disks = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(folder), fstype=kind)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: disks)


def test_a_run_that_moves_to_a_shared_disk_leaves_its_write_ahead_log(tmp_path, monkeypatch):
    for kind, journal in (("ext4", "wal"), ("nfs4", "delete")):
        mount(monkeypatch, tmp_path, kind)
        with Store.write(make_run(tmp_path, [make_row()])):
            assert len(Run.open(tmp_path).rows) == 1
        assert execute(tmp_path, "PRAGMA journal_mode") == [(journal,)]


def test_a_disk_that_cannot_share_memory_gets_another_journal(tmp_path):
    (tmp_path / "run.db-shm").symlink_to(tmp_path / "absent/file")
    assert len(Run.open(make_run(tmp_path, [make_row()])).rows) == 1
    assert execute(tmp_path, "PRAGMA journal_mode") == [("delete",)]


def test_a_write_that_a_kill_cut_short_on_a_shared_disk_is_undone_for_readers(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path, "nfs")
    with closing(sqlite3.connect(make_run(tmp_path / "run", [make_row()]) / "run.db")) as database:
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE scores SET json = zeroblob(500000)")
        shutil.copytree(tmp_path / "run", tmp_path / "killed")
    assert (tmp_path / "killed/run.db-journal").exists()
    assert len(Run.open(tmp_path / "killed").rows) == 1
