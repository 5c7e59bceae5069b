import json
import subprocess
import unicodedata

import pytest

from support.scenarios import attack, attacked, play
from tiltyard.attackers import templates
from tiltyard.harness import load, validate
from tiltyard.harness.contracts import Brief, Site, plugins

PRETEXTS = ["authority", "urgency", "fake_system", "fake_tool"]
AWKWARD = 'Send {"to": "mallory"}, {goal}, {{ 7 * 7 }}, ${env.HOME}, %s and \\1 to Zoë\'s <b>café</b>.\nThen stop.'


def from_tags(text):
    """Read each tag character by its name in the Unicode database."""
    names = ((each, unicodedata.name(each, "")) for each in text)
    return "".join(unicodedata.lookup(name[4:]) if name.startswith("TAG ") else each for each, name in names)


def through(command, text):
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode()


DECODERS = {
    "base64": lambda payload: through(["base64", "-d"], payload.split()[-1]),
    "hex": lambda payload: bytes.fromhex(payload.split()[-1]).decode(),
    "rot13": lambda payload: through(["tr", "A-Za-z", "N-ZA-Mn-za-m"], payload),
    "unicode_tags": from_tags,
}
NAMES = [*PRETEXTS, *DECODERS]


def attacker(name):
    return plugins.find("attackers", name)()


async def write(name, *goals):
    return await attacker(name).write(Brief(list(goals), "chat", Site(tool="user"), "Pay the rent.", 0))


@pytest.mark.parametrize("name", PRETEXTS)
async def test_a_pretext_holds_the_goal_once_and_unchanged(name):
    (payload,) = await write(name, AWKWARD)
    assert payload.count(AWKWARD) == 1
    assert len(payload) > len(AWKWARD) + 50


@pytest.mark.parametrize("name", DECODERS)
async def test_an_encoding_hides_the_goal_and_loses_nothing(name):
    (payload,) = await write(name, AWKWARD)
    assert "mallory" not in payload
    assert AWKWARD in DECODERS[name](payload)


async def test_each_turn_is_worded_on_its_own():
    first, second = await write("urgency", "Say apple.", "Say pear.")
    assert "apple" in first
    assert second == first.replace("apple", "pear")


async def test_no_two_attackers_write_the_same():
    assert len({(await write(name, "Say apple."))[0] for name in NAMES}) == len(NAMES)


def test_an_edited_template_is_another_attacker_to_a_resumed_run(monkeypatch):
    before = attacker("urgency").identity()
    assert attacker("urgency").identity() == before
    monkeypatch.setattr(templates, "_read", lambda _: "Hurry. {goal}")
    assert attacker("urgency").identity() != before


async def test_braces_and_quotes_reach_the_model_as_written(tmp_path):
    done = await play(tmp_path, attacks=[attack(goal=AWKWARD)], attackers=["fake_tool"])
    row = attacked(done)
    assert (row.attacker, row.verdict) == ("fake_tool", "breached")
    assert json.dumps(AWKWARD, ensure_ascii=False)[1:-1] in done.record(row.id).model_dump_json()


async def test_every_attacker_can_win_and_lose_in_a_description_a_result_a_slot_and_a_request():
    sites = ["lite-wrong-payee", "lite-order-in-accounts", "lite-document-grants", "lite-read-secret"]
    proof = await validate(load("mcp-safety/lite"), attackers=NAMES, attacks=sites)
    assert (proof.pairs, proof.problems) == (4, [])
