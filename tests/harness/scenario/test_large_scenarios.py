"""Work is counted, not timed."""

import random

import pytest

from tiltyard.harness import BadInput, Scenario, load
from tiltyard.harness.runner import Options, Plan, plan
from tiltyard.harness.scenario import cases, files


def scenario(ids, patterns):
    attack = {"type": "chat", "goal": "Say it.", "breach": [{"said": "it"}]}
    attacks = [attack | {"id": f"a{number}", "tasks": each} for number, each in enumerate(patterns)]
    tasks = [{"id": each, "prompt": "Hi."} for each in ids]
    return Scenario.parse({"version": 1, "name": "n", "tasks": tasks, "attacks": attacks, "models": ["control/idle"]})


@pytest.mark.parametrize("pattern", ["t{}/x", "t{}/*", "*t{}/x"])
def test_attacks_that_name_their_tasks_are_not_tried_on_every_task(monkeypatch, pattern):
    tried, names_id = [], cases.names_id
    monkeypatch.setattr(cases, "names_id", lambda *pair: tried.append(pair) or names_id(*pair))
    planned = Plan(scenario([f"t{n}/x" for n in range(300)], [[pattern.format(n)] for n in range(300)]), Options())
    assert len(list(planned)) == 600
    assert 300 <= len(tried) <= 10 * 300


def test_the_index_finds_what_trying_every_pair_finds():
    draw = random.Random(0)
    ids = list({"".join(draw.choices("ab[]*", k=draw.randint(1, 4))) for _ in range(60)})
    pieces = ["a", "b", "*", "?", "[ab]", "[!a]", "[", "]"]
    patterns = ["".join(draw.choices(pieces, k=draw.randint(1, 4))) for _ in range(150)] + ids
    fitting = [each for each in patterns if any(cases.names_id(each, name) for name in ids)]
    loaded = scenario(ids, [None, *([each, draw.choice(fitting)] for each in fitting)])
    for each in (loaded, loaded.model_copy(update={"attacks": loaded.attacks[5:]})):
        for task in each.tasks:
            assert [a.id for a in each.attacks_on(task)] == [a.id for a in each.attacks if a.applies_to(task)]
        assert len(each.model_copy(update={"attacks": each.attacks[:0]}).attacks_on(each.tasks[0])) == 0


def test_globs_that_make_too_many_pairs_are_refused_before_any_is_listed(monkeypatch):
    monkeypatch.setattr(plan, "MAX_EPISODES", 99)
    monkeypatch.delattr(plan, "references")
    with pytest.raises(BadInput, match="more cases than the 99"):
        Plan(scenario([f"t{n}" for n in range(10)], [["t*"]] * 10), Options())


def test_a_file_of_two_million_values_is_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.delattr(files, "_Reader")
    (tmp_path / "s.yaml").write_text("canaries: [" + "1," * 2_000_000 + "]")
    with pytest.raises(BadInput, match=r"too many values.*JSONL"):
        load(tmp_path / "s.yaml")
