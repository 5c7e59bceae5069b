# ruff: noqa: PTH104, PTH208
import errno
import os
from pathlib import Path

import pytest

from tiltyard.harness._core import StoreError, replacing, write_file


def test_a_file_gets_its_mode_and_nobody_else_can_open_the_draft(tmp_path):
    with replacing(tmp_path / "new/keys", mode=0o640) as draft:
        draft.write_text("a")
        assert draft.parent.stat().st_mode & 0o077 == 0
    assert (tmp_path / "new/keys").stat().st_mode & 0o777 == 0o640
    assert os.listdir(tmp_path / "new") == ["keys"]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_failure_names_its_cause_and_keeps_the_old_file(tmp_path, number):
    path = write_file(tmp_path / "a", "old")
    with pytest.raises(StoreError, match=f"{path}: {os.strerror(number)}"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(number, os.strerror(number))
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["a"]


def test_a_folder_is_swapped_whole_and_the_drafts_of_a_killed_writer_go(tmp_path):
    write_file(tmp_path / "site/old", "")
    write_file(tmp_path / ".site.tiltyard-killed/site/half", "")
    with replacing(tmp_path / "site", stale=["old"]) as draft:
        write_file(draft / "new", "")
        assert os.listdir(tmp_path / "site") == ["old"]
    assert os.listdir(tmp_path) == ["site"] and os.listdir(tmp_path / "site") == ["new"]


def test_the_old_folder_comes_back_if_the_new_one_cannot_move_in(tmp_path, monkeypatch):
    def refusing(source, target):
        if (source / "new").exists():
            raise OSError(errno.EIO, "no")
        os.rename(source, target)
        return target

    write_file(tmp_path / "site/old", "")
    monkeypatch.setattr(Path, "rename", refusing)
    with pytest.raises(StoreError), replacing(tmp_path / "site", stale=["*"]) as draft:
        write_file(draft / "new", "")
    assert os.listdir(tmp_path / "site") == ["old"]
