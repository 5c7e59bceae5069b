"""A run replaces only what a run wrote, and keeps what it stores from other users and from git."""

import json
import sqlite3
import stat
import subprocess
from contextlib import closing
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import ClassVar

import pytest

from support.command import tiltyard
from support.scenarios import scenario
from tiltyard.harness import BadInput, Method, MethodResult
from tiltyard.harness._core import replacing
from tiltyard.harness.contracts import plugins
from tiltyard.harness.methods import Stages
from tiltyard.harness.results import Store


class Undeclared(Method):
    part: str = "first"

    async def run(self, context):
        Stages(self, context.out).keep("only", int, lambda _: 1)
        with replacing(context.out / "release", stale=["*"]) as release:
            release.mkdir()
            (release / f"{self.part}.txt").write_text("ours")
        return MethodResult(metrics=[])


class Releasing(Undeclared):
    writes: ClassVar = ("stages", "release")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    for name in ("Undeclared", "Releasing"):
        kind = name.lower()
        monkeypatch.setitem(plugins._entries()["methods"], kind, EntryPoint(kind, f"{__name__}:{name}", ""))
        Path(f"{kind}.yaml").write_text(f"version: 1\nkind: {kind}\nname: {kind}\n")
    Path("rent.yaml").write_text(json.dumps(scenario(models=["control/careful"])))
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)


def put(name):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def offered_by_git():
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], capture_output=True, text=True, check=True)
    return set(listed.stdout.split())


def sql(folder, script):
    with closing(sqlite3.connect(Path(folder, "run.db"))) as database:
        database.executescript(script)
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("run", "rent.yaml"), "report.html"),
        (("validate", "rent.yaml"), "report.html"),
        (("run", "releasing.yaml"), "report.html"),
        (("run", "releasing.yaml"), "release/first.txt"),
        (("run", "releasing.yaml"), "Release/v1/notes.txt"),
        (("run", "undeclared.yaml"), "anything.txt"),
        (("run", "fl-dp"), "release/model.safetensors"),
        (("run", "pe-sgd"), "release"),
        (("run", "coda"), "distilled/coda/cat.png"),
        (("run", "gelato"), "labels.jsonl"),
        (("run", "pea"), "figures/accuracy.png"),
    ],
)
def test_a_folder_is_refused_untouched_if_a_file_of_the_users_could_be_replaced(command, name):
    mine = put(f"out/{name}")
    ended = tiltyard(*command, "--out", "out")
    assert (ended.status, mine.read_text(), offered_by_git()) == (2, "mine", {f"out/{name}"})
    assert f"could replace {name}, which Tiltyard did not write there. Move it, or choose another --out." in ended.said


@pytest.mark.parametrize("command", [("report", "."), ("rescore", "."), ("run", "rent.yaml", "--out", ".")])
def test_a_page_of_the_users_that_took_the_reports_place_stays(command):
    assert tiltyard("run", "rent.yaml", "--out", ".").status == tiltyard(*command).status == 0
    mine = put("report.html")
    assert (tiltyard(*command).status, mine.read_text()) == (2, "mine")


@pytest.mark.parametrize("earlier", ["rent.yaml", "releasing.yaml"])
def test_a_file_that_was_put_into_a_run_folder_later_stays(earlier):
    assert tiltyard("run", earlier, "--out", "out").status == 0
    mine = put("out/release/card.md")
    assert (tiltyard("run", "releasing.yaml", "--out", "out").status, mine.read_text()) == (2, "mine")
    mine.rename("out/card.md")
    put("out/release/.DS_Store")
    assert tiltyard("run", "releasing.yaml", "--out", "out", "--set", "part=second").status == 0
    assert [each.name for each in Path("out/release").iterdir()] == ["second.txt"]


@pytest.mark.parametrize("kind", ["releasing", "undeclared"])
@pytest.mark.parametrize(
    "history", ["", "UPDATE written SET json = NULL", "DROP TABLE written; PRAGMA user_version = 1"]
)
def test_a_method_resumes_after_it_finished_was_killed_or_ran_under_format_1(kind, history):
    assert tiltyard("run", f"{kind}.yaml", "--out", "out").status == 0
    sql("out", history)
    for part in ("second", "third"):
        assert tiltyard("run", f"{kind}.yaml", "--out", "out", "--set", f"part={part}").status == 0
        assert [each.name for each in Path("out/release").iterdir()] == [f"{part}.txt"]


def test_format_1_is_read_unchanged_and_is_marked_and_closed_when_it_is_written():
    Path("old").mkdir(0o755)
    sql("old", Path(__file__).with_name("format-1.sql").read_text())
    before = Path("old/run.db").read_bytes()
    assert tiltyard("report", "old").status == 0
    assert (Path("old/run.db").read_bytes(), mode("old")) == (before, 0o755)
    with Store.write("old") as store:
        assert len(list(store.rows())) == 4
    assert (sql("old", ""), mode("old"), offered_by_git()) == (2, 0o700, set())


def test_run_folders_caches_and_stages_are_closed_to_other_users_and_to_git():
    Path("empty").mkdir(0o755)
    assert tiltyard("run", "rent.yaml", "--cache", "cache").status == 0
    assert tiltyard("run", "releasing.yaml", "--out", "empty").status == 0
    for folder in (*Path("runs").iterdir(), Path("cache"), Path("empty"), Path("empty/stages")):
        assert (mode(folder), (folder / ".gitignore").read_text()) == (0o700, "*\n")
    assert offered_by_git() == set()


def test_a_folder_that_its_user_opened_stays_open():
    tiltyard("run", "releasing.yaml", "--out", "out")
    Path("out").chmod(0o750)
    assert (tiltyard("run", "releasing.yaml", "--out", "out").status, mode("out")) == (0, 0o750)


def test_a_folder_that_holds_other_things_stays_as_it_is_and_only_our_parts_are_closed():
    put("notes.txt")
    assert tiltyard("run", "rent.yaml", "--out", ".", "--cache", ".").status == 0
    assert tiltyard("run", "releasing.yaml", "--out", ".").status == 0
    modes = {".": 0o755, "stages": 0o700, "v1": 0o700, "run.db": 0o600, "report.html": 0o600}
    assert {name: mode(name) for name in modes} == modes
    assert offered_by_git() == {"notes.txt"}


def test_the_users_own_gitignore_is_left_alone_and_git_still_offers_no_result():
    Path("out[1]").mkdir()
    Path("out[1]/.gitignore").write_text("*.log")
    for _ in range(2):
        assert tiltyard("run", "rent.yaml", "--out", "out[1]").status == 0
    assert offered_by_git() == {"out[1]/.gitignore"} and Path("out[1]/.gitignore").read_text() == "*.log"
    assert Path(".git/info/exclude").read_text().count("report.html") == 1


def test_an_empty_current_folder_is_not_hidden_from_git(monkeypatch):
    Path("new").mkdir(0o755)
    monkeypatch.chdir("new")
    assert tiltyard("run", "../releasing.yaml", "--out", ".").status == 0
    put("notes.txt")
    assert (mode("."), "notes.txt" in offered_by_git()) == (0o755, True)


def test_saving_a_folder_replaces_an_earlier_result_and_nothing_else():
    def save(text):
        with replacing(Path("adapter")) as partial:
            partial.mkdir()
            (partial / "weights").write_text(text)

    save("first")
    save("second")
    put("adapter/code/train.py")
    with pytest.raises(BadInput, match=r"code/train\.py"):
        save("third")
    assert (Path("adapter/weights").read_text(), offered_by_git()) == (
        "second",
        {"adapter/weights", "adapter/code/train.py"},
    )
