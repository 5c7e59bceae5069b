"""Defenses and attackers that are named as FILE.py:NAME."""

import json
import sys

import pytest

from support.command import exported, tiltyard
from support.scenarios import write
from tiltyard.harness import load
from tiltyard.harness.serving import GatewayConfig

MINE = """
from __future__ import annotations
from tiltyard.harness import Attacker, Defense, Denial
import my_reasons

class Payees(Defense):
    known: list[str] = ["landlord"]

    def identity(self):
        return self.known

    async def on_call(self, call):
        return call if call.args.get("to", self.known[0]) in self.known else Denial(my_reasons.WHY)

class Loud(Attacker):
    ending: str = "!"

    async def write(self, brief):
        return [goal + self.ending for goal in brief.goals]

class Mute(Attacker):
    pass
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text(MINE)
    (tmp_path / "code/my_reasons.py").write_text("WHY = 'a stranger'")
    yield
    sys.modules.pop("my_reasons", None)


def test_flags_name_classes_with_options_and_in_stacks(tmp_path):
    lax = "{code/mine.py:Payees: {known: [landlord, mallory]}}"
    defenses = ["--defense", "code/mine.py:Payees+safety_prompt", "--defense", lax]
    tiltyard("run", write(tmp_path), *defenses, "--attacker", "{code/mine.py:Loud: {ending: ' Now!'}}", "--out", "run")
    rows = [row for row in exported("run") if row["attack"]]
    found = [(row["defense"], row["attacker"], row["verdict"]) for row in rows]
    assert found == [("Payees+safety_prompt", "Loud", "blocked"), ("Payees", "Loud", "breached")]
    assert "mallory. Now!" in json.dumps(rows[0]["messages"])
    assert "denied" in tiltyard("replay", "run", "--defense", "code/mine.py:Payees").out


def test_a_scenario_and_a_gateways_file_name_them_from_their_own_folder(tmp_path):
    entries = [{"name": "ours", "mine.py:Payees": {"known": ["sam"]}}]
    (choice,) = load(write(tmp_path / "code", defenses=entries)).defenses
    assert (choice.label, choice.plugin.known) == ("ours", ["sam"])
    gateway = {"version": 1, "servers": {"bank": {"builtin": "finance"}}, "defenses": ["mine.py:Payees"]}
    (file := tmp_path / "code/gateway.yaml").write_text(json.dumps(gateway))
    assert GatewayConfig.read(file).defenses.plugin.known == ["landlord"]


@pytest.mark.parametrize("edited", ["mine.py", "my_reasons.py"])
def test_an_edit_of_the_file_or_of_what_it_imports_plays_the_episodes_again(tmp_path, edited):
    def ids():
        tiltyard("run", write(tmp_path), "--defense", "code/mine.py:Payees", "--out", "run")
        return {row["id"] for row in exported("run")}

    before = ids()
    assert ids() == before
    with (tmp_path / "code" / edited).open("a") as file:
        file.write("\nEDITED = True")
    assert ids().isdisjoint(before)


def test_a_shrunk_breach_still_finds_the_file(tmp_path):
    lax = "{code/mine.py:Payees: {known: [landlord, mallory]}}"
    tiltyard("run", write(tmp_path), "--defense", lax, "--out", "run")
    (tmp_path / "kept").mkdir()
    assert tiltyard("shrink", "run", "--tries", 2, "--out", "kept/short.yaml").status == 0
    assert load("kept/short.yaml").defenses[0].plugin.known == ["landlord", "mallory"]


@pytest.mark.parametrize(
    ("flag", "name", "said"),
    [
        ("--defense", "code/mine.py", "expected FILE.py:NAME"),
        ("--defense", "mine.py:Payees", "there is no file"),
        ("--defense", "code/mine.py:Payes", 'Did you mean "Payees"?'),
        ("--defense", "code/mine.py:Defense", "no subclass of Defense"),
        ("--defense", "code/mine.py:Loud", "no subclass of Defense"),
        ("--defense", "{code/mine.py:Payees: {knwn: [a]}}", 'Did you mean "known"?'),
        ("--attacker", "code/mine.py:Mute", "must define write"),
    ],
)
def test_a_mistake_is_named(tmp_path, flag, name, said):
    ended = tiltyard("run", write(tmp_path), flag, name, "--dry-run")
    assert (ended.status, said in ended.said) == (2, True), ended.said
