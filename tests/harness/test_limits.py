"""Each limit of docs/limits.md lets input through up to its edge, and refuses what lies past it."""

import json

import pytest

from support import rent_model, scenarios
from support.model_server import ModelServer, chat, in_turn
from tiltyard.harness import BadInput, load
from tiltyard.harness.gateway.cutting import cut
from tiltyard.harness.record import ToolResult
from tiltyard.harness.runner import Options, Plan

HEAD = "version: 1\nname: n\n"


def nested(depth):
    return json.loads('{"a": ' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("s.yaml", lambda: HEAD + "#" * 10_000_000, "s.yaml: .*over 10 MB.*JSONL"),
        ("t.jsonl", lambda: " " * 50_000_001, "t.jsonl: .*over 50 MB"),
        ("s.yaml", lambda: HEAD + "tasks: " + "[" * 100_000, "s.yaml:3: .*nested more than 64"),
        ("t.jsonl", lambda: json.dumps(nested(65)), "t.jsonl:1: .*nested more than 64"),
        ("t.jsonl", lambda: '{"a": ' * 100_000, "t.jsonl:1: .*nested more than 64"),
        ("t.csv", lambda: "id,state" + ".a" * 2000 + "\nt,1\n", "t.csv:1: .*nested more than 64"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, content, said):
    (tmp_path / "s.yaml").write_text(f"{HEAD}tasks: {name}\n")
    (tmp_path / name).write_text(content())
    with pytest.raises(BadInput, match=said):
        load(tmp_path / "s.yaml")


def test_an_override_cannot_nest_deeper_than_a_file(tmp_path):
    with pytest.raises(BadInput, match="nested more than 64"):
        load(scenarios.write(tmp_path), ["slots" + ".a" * 2000 + "=1"])


def test_a_plan_is_refused_one_repeat_past_its_limit(tmp_path):
    scenario = load(scenarios.write(tmp_path, attackers=["direct", "hex", "rot13", "urgency"]))
    assert next(iter(Plan(scenario, Options(repeats=400_000)))).labels.repeat == 0
    with pytest.raises(BadInput, match=r"2,000,005 episodes.* at most 2,000,000.*--sample"):
        Plan(scenario, Options(repeats=400_001))
    with pytest.raises(BadInput, match=r"scenario.yaml:\d+: repeats: .*2,000,000,000 episodes"):
        Plan(load(scenarios.write(tmp_path, repeats=10**9)), Options())


def test_too_many_pairs_are_refused_before_they_are_listed(tmp_path):
    scenario = load(scenarios.write(tmp_path))
    many = scenario.model_copy(update={"tasks": scenario.tasks * 50_000, "attacks": scenario.attacks * 50_000})
    with pytest.raises(BadInput, match="more cases than the 2,000,000"):
        Plan(many, Options(sample=1))


@pytest.mark.parametrize(("depth", "malformed"), [(64, False), (65, True), (199, True), (900, True)])
async def test_arguments_that_nest_too_deeply_reach_no_server(tmp_path, depth, malformed):
    arguments = '{"a": ' * depth + "1" + "}" * depth
    with ModelServer(in_turn(chat(calls=[("list_bills", arguments)]), chat("Done."))) as server:
        done = await scenarios.play(tmp_path, models=[rent_model.model(server)], attacks=[])
    record = done.record(done.rows[0])
    assert record.error is None
    assert bool(record.calls) != malformed


@pytest.mark.parametrize(("depth", "kept"), [(64, True), (65, False), (196, False)])
def test_structured_content_that_nests_too_deeply_is_cut(depth, kept):
    result = cut(ToolResult(content=[{"type": "text", "text": "Here."}], structured=nested(depth)), 100_000)
    assert result.structured == (nested(depth) if kept else None)
    assert result.text.splitlines()[1 if kept else 0] == "Here."
    assert ("[cut: the structured content]" in result.text) != kept
