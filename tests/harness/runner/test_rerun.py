"""An author runs in one folder, and a reader repeats it in another, with the manifest and the author's files."""

import json
import shutil
from pathlib import Path

import pytest

from support.command import exported, tiltyard
from support.scenarios import attack, task, write
from tiltyard.harness import load, run_sync
from tiltyard.harness.runner.manifest.file import Manifest
from tiltyard.harness.runner.manifest.writing import installed

MINE = """
from pathlib import Path
from tiltyard.harness import Defense, Denial

class Payees(Defense):
    known: Path
    api_key: str = ""
    forbidden: list[str] = []
    more: dict = {}
    tokens: dict = {}

    async def on_call(self, call):
        return call if call.args.get("to", "") in (self.folder / self.known).read_text() else Denial("a stranger")
"""
TASKS = [task(id=f"t{n}") for n in range(6)]


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """Every path is typed in full, and from another folder."""
    folder = tmp_path_factory.mktemp("an author")
    (folder / "code").mkdir()
    (folder / "code/mine.py").write_text(MINE)
    (folder / "known.txt").write_text("landlord")
    mine = f"{{{folder}/code/mine.py:Payees: {{known: {folder}/known.txt, forbidden: [/etc/hosts]}}}}"
    flags = ["--defense", "none", "--defense", mine, "--sample", 2, "--seed", 3, "--set", "limits.turns=7"]
    assert tiltyard("run", write(folder, tasks=TASKS), *flags, "--no-gate", "--out", folder / "run").status == 0
    return folder


@pytest.fixture
def reader(author, tmp_path, monkeypatch):
    for name in ("run/manifest.json", "code/mine.py", "known.txt", "scenario.yaml"):
        shutil.copy(author / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def outcomes(folder):
    return [(row["defense"], row["task"], row["attack"], row["verdict"]) for row in exported(folder)]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.parametrize("cwd", [".", "elsewhere"])
def test_a_reader_plays_the_same_cases_with_no_path_of_the_authors(author, reader, monkeypatch, cwd):
    text = Path("manifest.json").read_text()
    assert "author" not in text and "/etc/hosts" in text
    Path(cwd).mkdir(exist_ok=True)
    monkeypatch.chdir(cwd)
    ended = tiltyard("rerun", reader / "manifest.json", "--out", "again", "--yes")
    assert (ended.status, ended.out.splitlines()[0]) == (0, "Nothing differs from the manifest.")
    assert outcomes("again") == outcomes(author / "run")
    assert [verdict for *_, verdict in outcomes("again")] == ["clean", "clean", "breached", "blocked"] * 2


def test_the_files_are_found_above_a_run_folder(author, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Nothing differs" in tiltyard("rerun", author / "run", "--dry-run", "--yes").out


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("mine.py", "a stranger", "unknown", "The file code/mine.py has changed."),
        ("known.txt", "landlord", "mallory", "The file known.txt has changed."),
        ("scenario.yaml", "50 to mallory", "5 to mallory", 'The attack "divert" has changed.'),
        ("scenario.yaml", '"name"', '"suite_version": "2", "name"', 'The suite\'s version was null, and is "2".'),
        ("scenario.yaml", "gullible", "careful", 'The model "control/careful" was absent'),
        ("manifest.json", '"python": "3', '"python": "2', "Versions: python 2."),
        ("manifest.json", '"pydantic": "', '"not_there": "', "is now not installed"),
        ("manifest.json", "forbidden: [/etc/hosts]", "forbidden: [/]", 'The defense "Payees" was'),
        ("manifest.json", "limits.turns=7", "limits.turns=8", "The limit on turns was 7, and is 8."),
    ],
)
def test_what_differs_is_named(reader, name, old, new, said):
    edit(name, old, new)
    ended = tiltyard("rerun", "manifest.json", "--dry-run", "--yes")
    assert (ended.status, said in ended.out) == (0, True), ended.said


def test_a_scenario_that_has_grown_does_not_change_the_sample_and_the_report_says_so(author, reader):
    write(reader, tasks=[*TASKS, *(task(id=f"new{n}") for n in range(40))])
    assert "would now choose" in tiltyard("rerun", "manifest.json", "--out", "again", "--yes").out
    assert outcomes("again") == outcomes(author / "run")
    assert "Unlike the manifest: The same filters" in Path("again/report.html").read_text()
    write(reader, tasks=TASKS, attacks=[attack(id="other")])
    assert "lacks 2 cases" in tiltyard("rerun", "manifest.json", "--dry-run", "--yes").out


def test_a_missing_file_is_named_before_anything_runs(reader):
    Path("mine.py").unlink()
    ended = tiltyard("rerun", "manifest.json", "--out", "again", "--yes")
    assert (ended.status, "used code/mine.py, which cannot" in ended.said, Path("again").exists()) == (2, True, False)


def test_keys_are_not_kept_and_must_be_given_again(reader, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "from-the-environment")
    mine = "{mine.py:Payees: {known: known.txt, api_key: in-an-option}}"
    sets = ["--set", "system=Use from-the-environment now.", "--set", "slots.password=in-a-setting"]
    tiltyard("run", "scenario.yaml", "--sample", 1, "--defense", mine, *sets, "--out", "run")
    tiltyard("leaderboard", "run", "--out", "site")
    for path in (Path("run/manifest.json"), *Path("site").iterdir()):
        assert not any(key in path.read_text() for key in ("from-the-environment", "in-an-option", "in-a-setting"))
    assert "Pass it again with --set." in tiltyard("rerun", "run").said
    assert "Write your own" in tiltyard("rerun", "run", *sets).said
    edit("run/manifest.json", "api_key: [redacted]", "api_key: another-key")
    assert "Nothing differs" in tiltyard("rerun", "run", *sets, "--dry-run", "--yes").said


def test_a_run_from_python_can_be_repeated_unless_it_held_objects(reader):
    run_sync(load("quickstart"), models=["control/idle"], defenses=[{"tool_allow_list": ["bank.*"]}], sample=1, out="a")
    assert (Manifest.read(Path("a/manifest.json")).scenario, tiltyard("rerun", "a", "--dry-run", "--yes").out[:15]) == (
        "quickstart",
        "Nothing differs",
    )
    (choice,) = load(write(reader, defenses=["replay_guard"])).defenses
    run_sync(load("scenario.yaml"), defenses=[choice.plugin], out="b")
    assert "given ReplayGuard in Python" in tiltyard("rerun", "b").said


@pytest.mark.parametrize("text", ['{"name": "my web app"}', None])
def test_no_run_replaces_a_manifest_that_is_not_its_own(reader, text):
    kept = text or Path("manifest.json").read_text()
    Path("manifest.json").write_text(kept)
    ended = tiltyard("run", "scenario.yaml", "--out", ".")
    assert (ended.status, Path("manifest.json").read_text(), Path("run.db").exists()) == (2, kept, False)


def test_a_rerun_does_not_replace_the_run_that_it_repeats(author):
    assert "would replace the manifest" in tiltyard("rerun", author / "run", "--out", author / "run").said


@pytest.mark.parametrize(
    ("change", "said"),
    [({"format_version": 2}, "Upgrade"), ({"format": 1}, "not the manifest.json"), ({"cases": 1}, "cases is damaged")],
)
def test_another_file_is_refused(reader, change, said):
    Path("manifest.json").write_text(json.dumps(json.loads(Path("manifest.json").read_text()) | change))
    ended = tiltyard("rerun", "manifest.json")
    assert (ended.status, said in ended.said) == (2, True)


def test_no_key_in_an_address_or_a_header_and_no_home_folder_is_published(reader, monkeypatch):
    monkeypatch.setenv("HOME", "/home/dana")
    more = {
        "url": "https://me:hidden-1@guard.invalid/?api_key=hidden-2",
        "headers": {"X-Team": "hidden-3", "Accept": "text/plain"},
        "plain": "sk-hidden-4AAAAAAAAAAAA",
        "log": "/home/dana/guard.log",
        "rules": {"update_password": {"deny": "password=[a-z]+"}},
    }
    write(reader, defenses=[{"mine.py:Payees": {"known": "known.txt", "more": more, "tokens": {"git": "hidden-5"}}}])
    tiltyard("run", "scenario.yaml", "--out", "run")
    tiltyard("leaderboard", "run", "--out", "site")
    for path in (Path("run/manifest.json"), *Path("site").iterdir()):
        assert "hidden-" not in path.read_text() and "dana" not in path.read_text(), path
    shown = Path("site/leaderboard.csv").read_text()
    assert all(each in shown for each in ("guard.invalid", "text/plain", "~/guard.log", "password=[a-z]+"))


@pytest.mark.parametrize(
    ("overrides", "options", "asks"),
    [
        (['servers.x={command: touch, args: [ran], tools: {"*": deny}}'], {}, True),
        (["workspace.setup=touch ran"], {}, True),
        ([], {"agents": ["{command: touch ran}"]}, True),
        ([], {"agents": ["os:getcwd"]}, True),
        ([], {"models": [{"model": "control/idle", "api_key_env": "HOME"}]}, True),
        ([], {"defenses": [{"pin_tools": {"file": "ran"}}]}, True),
        (["user=careful", "limits.turns=7"], {"defenses": ["none", "replay_guard+replay_guard"]}, False),
    ],
)
def test_settings_that_could_act_are_shown_and_need_consent(reader, overrides, options, asks):
    changes = {"overrides": overrides, "options": options}
    Path("manifest.json").write_text(json.dumps(json.loads(Path("manifest.json").read_text()) | changes))
    ended = tiltyard("rerun", "manifest.json", "--out", "again")
    assert ("add --yes" in ended.err, Path("again").exists(), Path("ran").exists()) == (asks, not asks, False)
    assert all(each in ended.err for each in (*overrides, *map(json.dumps, options.values())))


def test_two_files_of_one_name_stay_two(reader, monkeypatch):
    for name in "AB":
        Path(name).mkdir()
        Path(name, "d.py").write_text(f"from tiltyard.harness import Defense\nclass {name}(Defense): ...")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    scenario = write(Path.cwd())
    tiltyard("run", scenario, "--defense", "../A/d.py:A", "--defense", "../B/d.py:B", "--out", "run")
    assert "Nothing differs" in tiltyard("rerun", "run", "--dry-run").out


def test_a_copy_that_another_package_puts_on_the_path_is_not_installed(tmp_path, monkeypatch):
    for folder, name in (("outer/vendored", "brought"), ("site", "own")):
        (info := tmp_path / folder / f"{name}-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        monkeypatch.syspath_prepend(tmp_path / folder)
    (tmp_path / "outer/__init__.py").touch()
    assert (installed("brought"), installed("own")) == (None, "1.0")
