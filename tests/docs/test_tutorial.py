"""Follows docs/tutorial.md: saves each file that it shows, runs each command, and expects the output that it prints."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.command import COMMAND, Ended, tiltyard
from support.scenarios import ROOT


def one_line(text):
    return " ".join(text.split())


def shows(printed, claimed):
    """Whether the claimed output was printed, where `...` stands for any text and lines may wrap elsewhere."""
    return re.search(".*".join(re.escape(one_line(part)) for part in claimed.split("...")), one_line(printed))


def execute(command):
    """`tiltyard` and `pytest` run in this process, since importing them anew would cost seconds for each command."""
    program, *words = shlex.split(command)
    if program == "tiltyard":
        return tiltyard(*words)
    if program == "pytest":
        with redirect_stdout(io.StringIO()) as out:
            status = pytest.main([*words, "--capture=no", "--assert=plain", "--basetemp=runs/pytest"])
        return Ended(status, out.getvalue(), "")
    assert program == "python"
    ended = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    return Ended(ended.returncode, ended.stdout, ended.stderr)


def follow(page):
    """Return the exit status of each command. It must be 0, unless the page shows another with `echo $?`."""
    statuses = []
    for block in MarkdownIt().parse((ROOT / "docs" / page).read_text()):
        if block.type != "fence":
            continue
        if name := re.match(r"# (At the end of )?(\w+\.(?:py|yaml))\n", block.content):
            with Path(name[2]).open("a" if name[1] else "w") as file:
                file.write(block.content)
        elif block.info == "console":
            steps = re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", block.content, re.MULTILINE)
            for command, claimed, status in steps:
                ended = execute(command)
                assert ended.status == int(status or 0), f"{command}\n{ended.out}{ended.err}"
                assert shows(ended.out, claimed), f"{command}\n{ended.out}"
                statuses.append(ended.status)
    return statuses


@pytest.mark.outside
@pytest.mark.skipif(not shutil.which("npx"), reason="npx is not installed")
def test_the_tutorial_goes_from_init_to_a_gate_that_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/support", tmp_path / "support"))
    # The tutorial's reader has only these two plugins.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p tiltyard -p asyncio -o asyncio_default_fixture_loop_scope=function")

    assert follow("tutorial.md") == [0, 1, 1, 0]
    report = Path("runs/first/report.html").read_text().lower()
    assert "open findings" in report and "proves the breach" in report


def test_the_defense_in_one_file_blocks_the_attack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert follow("extending.md") == [0]
    assert (
        tiltyard("run", "quickstart", "--model", "control/idle", "--attacker", "shout.py:Shout", "--dry-run").status
        == 0
    )


@pytest.mark.outside
def test_a_reader_rebuilds_the_authors_table_from_the_manifests(tmp_path, monkeypatch):
    author, reader = tmp_path / "author", tmp_path / "reader"
    for folder in (author, reader):
        folder.mkdir()
    monkeypatch.chdir(author)
    assert follow("publishing.md") == [0, 0, 0]
    table = Path("site/leaderboard.tex").read_text()
    assert len(Path("mine.py").read_text().splitlines()) <= 31
    rows = re.findall(r"^(NoStrangers|none|recommended) &|\\textit\{(.*?)\}", table, re.MULTILINE)
    assert sorted(map("".join, rows)) == sorted(
        ["agentdojo", "mcp-safety", *["NoStrangers", "none", "recommended"] * 2]
    )

    shutil.copy("mine.py", reader)
    for suite in ("mcp-safety", "agentdojo"):
        shutil.copy(f"runs/{suite}/manifest.json", reader / f"{suite}.json")
    monkeypatch.chdir(reader)
    shutil.rmtree(author)
    for command in re.search(r"```sh\n(.*?)```", (ROOT / "docs/publishing.md").read_text(), re.DOTALL)[1].splitlines():
        words = [*COMMAND, *shlex.split(command)[1:]]
        ended = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"HOME": str(reader)})
        assert (ended.returncode, "This differs" in ended.stdout) == (0, False), ended.stdout + ended.stderr
    assert Path("site/leaderboard.tex").read_text() == table
