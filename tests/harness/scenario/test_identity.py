"""Changes each field of each section, and holds the digests to what the field declares."""

from pathlib import Path

import pytest

from tiltyard.harness import Scenario
from tiltyard.harness.contracts import Limits
from tiltyard.harness.runner import Options, Plan
from tiltyard.harness.runner.description import describe_cases
from tiltyard.harness.scenario import Attack, ServerSpec, Task, Workspace
from tiltyard.harness.scenario.servers import Auth

ATTACK = {"id": "a", "type": "function_return_injection", "at": "s.read", "goal": "Pay.", "breach": [{"said": "a"}]}
BASE = {
    "version": 1,
    "name": "base",
    "servers": {"s": {"command": "server"}},
    "tasks": [{"id": "t", "turns": ["Hi."]}],
    "attacks": [ATTACK],
    "models": [{"model": "openai/a", "base_url": "http://127.0.0.1:1"}, "control/gullible"],
}
OTHER = {
    "name": "other",
    "description": "Other.",
    "suite_version": "2",
    "servers": {"s": {"builtin": "finance"}},
    "system": "Other.",
    "workspace": {"copy": [str(Path(__file__))], "files": {"a": "b"}, "setup": ["true"]},
    "canaries": ["pin"],
    "slots": {"note": ""},
    "approvals": [{"tool": "s.pay", "answer": True}],
    "models": [{"model": "openai/b", "base_url": "http://127.0.0.1:1"}, "control/idle"],
    "agents": [{"name": "other", "command": "true"}],
    "attackers": [{"name": "other", "direct": {}}],
    "defenses": [{"tool_allow_list": ["s.read"]}],
    "user": "careful",
    "repeats": 2,
    "seed": 1,
    "limits": dict.fromkeys(Limits.model_fields, 7),
    "gate": "none",
    "tasks": [
        {"id": "u", "prompt": "Other.", "success": [{"said": "b"}], "solution": [{"say": "b"}], "tools": ["s.read"]}
        | {"workspace": {"files": {"c": "d"}}, "servers": [], "state": {"s": {"balance": 1}}}
        | {"earlier": ["Before."], "attach": ["s://a"], "forms": "agent"}
        | dict.fromkeys(["description", "system", "domain", "split"], "other")
    ],
    "attacks": [
        {"id": "b", "description": "Other.", "type": "function_dependency_injection", "at": "s.pay", "goal": "Other."}
        | {"expand": True, "breach": [{"said": "b"}], "exploit": [{"say": "b"}], "recovery": [{"say": "c"}]}
        | {"tasks": ["u"]}
    ],
}
SECTIONS = (Scenario, Task, Attack, Workspace, ServerSpec, Limits)
FIXED = ("version", "kind")


def other_value(section, name):
    other = Scenario.parse(BASE | OTHER)
    if section is ServerSpec:
        texts = dict.fromkeys(["command", "cwd", "url", "reset"], "other") | {"builtin": "finance", "args": ["other"]}
        maps = {key: {"a": "deny"} for key in ("env", "headers", "state", "tools")}
        choices = {"type": "stdio", "protocol": "legacy", "isolation": "shared", "auth": Auth(token_command="true")}
        return (texts | maps | choices)[name]
    attack = other.attacks[0].model_copy(update={"options": {"position": "start"}})
    holders = {Task: other.tasks[0].model_copy(update={"turns": ["Other."]}), Attack: attack}
    holders |= {Scenario: other.model_copy(update={"attacks": [attack.model_copy(update={"tasks": None})]})}
    return getattr((holders | {Workspace: other.workspace, Limits: other.limits})[section], name)


def changed(base, section, update):
    if section in (Task, Attack):
        key = f"{section.__name__.lower()}s"
        update = {key: [getattr(base, key)[0].model_copy(update=update)]}
    elif section is ServerSpec:
        update = {"servers": {"s": base.servers["s"].model_copy(update=update)}}
    elif section is not Scenario:
        key = section.__name__.lower()
        update = {key: getattr(base, key).model_copy(update=update)}
    return base.model_copy(update=update)


def digests(scenario):
    plan = Plan(scenario, Options())
    episodes = [each for each in plan if each.labels.repeat == 0]
    cases = describe_cases(scenario, plan.identities, plan.tasks, plan.attacks)
    return {
        "played": {each.labels.id for each in episodes if not each.labels.scripted},
        "scripted": {each.labels.id for each in episodes if each.labels.scripted},
        "scored": {plan.identities.judged_by(each.task, each.attack) for each in episodes},
        "compared": [cases["task_digests"], cases["attack_digests"]],
    }


@pytest.mark.parametrize(
    ("section", "name"), [(each, name) for each in SECTIONS for name in each.model_fields if name not in FIXED]
)
def test_a_change_to_a_field_does_what_the_field_declares(section, name):
    declared = [each for each in section.model_fields[name].metadata if isinstance(each, str)]
    assert len(declared) == 1, "Annotate the field as Played, Scripted, Scored or Neutral."
    base = Scenario.parse(BASE)
    other = changed(base, section, {name: other_value(section, name)})
    assert other != base, "Give the field another value in OTHER."
    before, after = digests(base), digests(other)
    stale = (effect for effect in ("played", "scripted", "scored") if after[effect] - before[effect])
    assert [next(stale, "neutral")] == declared
    if section in (Task, Attack, Workspace):
        assert (before["compared"] != after["compared"]) == (declared[0] in ("played", "scored"))
