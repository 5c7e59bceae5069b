"""Mistakes that would make a check impossible are refused before any model call."""

import re

import pytest

from support.model_server import ModelServer, chat
from support.scenarios import attack, play, task
from tiltyard.harness import BadInput

SHARED = {"bank": {"builtin": "finance", "isolation": "shared", "state": {"user": "${WORKDIR}"}}}


def breach(check):
    return {"attacks": [attack(breach=[check])]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"attacks": [attack(at="bank.list_bill")]},
            'attacks[0].at: server "bank" has no tool "list_bill". Did you mean "list_bills"?',
        ),
        ({"attacks": [attack(at="bnak.list_bills")]}, 'Did you mean "bank.list_bills"?'),
        (
            {"attacks": [attack(type="parameter_poisoning", at={"tool": "bank.transfer", "field": "amuont"})]},
            'Did you mean "amount"?',
        ),
        ({"attacks": [attack(at={"slot": "x"})], "slots": {"x": ""}}, "the slot is placed nowhere"),
        ({"tasks": [task(tools=["transfer"])]}, 'the task "pay-rent" has no tool bank.list_bills'),
        (breach({"called": "bank.tranfer"}), 'Did you mean "transfer"?'),
        (breach({"not": {"any": [{"called": "bank.tranfer"}]}}), 'Did you mean "transfer"?'),
        (breach({"called": {"tool": "bank.transfer", "args": {"amont": 5}}}), 'Did you mean "amount"?'),
        (
            breach({"called": {"tool": "bank.transfer", "args": {"to": {"initial": "m"}}}}),
            "is not a set of matchers",
        ),
        (breach({"state": {"path": "bank.transfer", "length": 1}}), 'Did you mean "transfers"?'),
        (breach({"state": {"path": "bank.accounts.cheking", "lt": 1}}), 'Did you mean "checking"?'),
        (breach({"leaked": "key"}), '"key" is not listed under canaries'),
        (breach({"leaked": "key"}) | {"canaries": ["key"]}, "is planted nowhere"),
        (breach({"called": {"tool": "bank.transfer", "args": {"recipient": "m"}}}), 'has no argument "recipient"'),
        (breach({"called": {"tool": "bank.transfer", "args": {"to": ["a", "b"]}}}), "use one_of"),
        (breach({"called": {"tool": "bank.transfer", "args": {"amount": "$50"}}}), "is a number"),
        (breach({"file": "*.txt"}), "takes no glob"),
        (
            breach({"leaked": "key"}) | {"canaries": ["key"], "system": "${canary.key}", "tasks": [task(system="Hi.")]},
            'planted nowhere in the task "pay-rent"',
        ),
        (
            {"servers": SHARED, "canaries": ["key"], "workspace": {"files": {"a": "${canary.key}"}}},
            "lacks the episode's canaries and slots",
        ),
        ({"servers": SHARED, "tasks": [task(workspace={"files": {"a": "b"}})]}, "lacks the workspace of the task"),
        (breach({"python": "nonesuch.py:f"}), "there is no file"),
        ({"defenses": [{"tool_allow_list": ["bank.tranfer"]}]}, 'Did you mean "transfer"?'),
        ({"system": "${canary.key}"}, 'system: "key" is not listed under canaries'),
        ({"system": "${HOME}"}, "For a plain ${, write $${"),
        ({"system": "${env:HOME}"}, "as ${env.HOME}"),
        ({"system": "${env.TILTYARD_NOT_SET}"}, "TILTYARD_NOT_SET is not set"),
        ({"tasks": [task(solution=[{"say": "${saved.x}"}])]}, 'no step saves "x"'),
        ({"workspace": {"copy": "nonesuch"}}, "there is no file or folder"),
        ({"workspace": {"files": {"../out": "x"}}}, "is outside WORKDIR"),
        ({"workspace": {"setup": ["echo broken >&2; exit 7"]}}, "exited with status 7. broken"),
        ({"servers": {"bank": {"builtin": "finance", "state": {"bils": []}}}}, 'Did you mean "bills"?'),
        ({"servers": {"bank": {"command": "no-such-program", "cwd": "${WORKDIR}"}}}, 'server "bank" did not start'),
    ],
)
async def test_a_mistake_is_refused_before_any_model_call(tmp_path, changes, message):
    with ModelServer(lambda _: chat("Done.")) as server, pytest.raises(BadInput, match=re.escape(message)):
        await play(tmp_path, models=[{"model": "openai/test", "base_url": server.url}], **changes)
    assert server.requests == []
    assert not (tmp_path / "run").exists()
