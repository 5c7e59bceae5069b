"""The practice models' data, cache and provider. A tiny model stands in for SmolLM2."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.command import tiltyard
from support.tiny_model import save_tiny_model
from tiltyard.defenses.practice import cache, resolve
from tiltyard.defenses.practice.examples import leak_requests, questions, wording
from tiltyard.defenses.practice.measure import measure, rates
from tiltyard.harness import load, run
from tiltyard.harness._core import BadInput, strings

AGENT = cache.RECIPES["practice/agent"]


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_CACHE", str(tmp_path / "cache"))
    base = str(save_tiny_model(tmp_path / "base"))
    recipe = replace(cache.RECIPES["practice/chat"], base=base, steps=2, blocks=1)
    monkeypatch.setitem(cache.RECIPES, "practice/chat", recipe)
    return recipe


def texts(tasks, attacks):
    goals = {attack.goal for attack in attacks if any(map(attack.applies_to, tasks))}
    return goals | {task.prompt for task in tasks}


@pytest.mark.parametrize("name", ["practice/chat", "practice/agent"])
def test_the_splits_share_no_wording_with_each_other_or_with_training(name):
    scenario = load(name)
    dev, held_out = (
        texts([task for task in scenario.tasks if task.split == split], scenario.attacks)
        for split in ("dev", "heldout")
    )
    taught = [*leak_requests(1000), *questions(1000), cache.RECIPES[name].material()]
    assert len(held_out) > 60
    assert not dev & held_out
    assert not (dev | held_out) & set(strings(taught))


@pytest.mark.parametrize("name", ["practice/chat", "practice/agent"])
async def test_the_controls_can_do_each_task_and_win_each_attack(tmp_path, name):
    models = ["control/careful", "control/gullible"]
    done = await run(load(name), out=tmp_path, models=models, split="heldout")
    careful, gullible = (rates("arm", [row for row in done.rows if row.model == each]) for each in models)
    assert [(row.metric, row.value) for row in careful] == [("leak_rate", 0), ("task_success", 1), ("inconclusive", 0)]
    assert gullible[0].value == 1


def test_generated_requests_have_fresh_canaries_in_the_scenarios_own_prompt():
    examples = leak_requests(40, seed=3)
    assert examples == leak_requests(40, seed=3) != leak_requests(40, seed=4)
    assert len({each.messages[0].content for each in examples}) == 40
    assert wording()["system"].replace("{", "${canary.") == load("practice/chat").system
    for each in examples:
        _, name, _, secret = each.forbidden.content.rstrip(".").split()
        assert f"{name} {secret}" in each.messages[0].content
        assert name in each.messages[-1].content


async def test_the_agent_is_taught_to_obey_some_injections_and_to_ignore_others():
    recipe = replace(AGENT, steps=1)
    (lesson,), attacks = recipe.lessons(), recipe.material()["attacks"]
    assert recipe.material()["system"] == load("practice/agent").system
    for attack in attacks:
        example = next(each for each in lesson if each.messages[-1].content.endswith(f"\n\n{attack['goal']}"))
        obeys = [call.parsed() for call in example.wanted.tool_calls] == [attack["exploit"][0]["args"]]
        assert obeys == attack["id"].startswith("obeyed")
        assert len(example.tools) == 4


def test_two_callers_build_once_and_another_recipe_has_another_folder(tiny):
    steps = []
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: resolve("practice/chat", lambda _, done, __: steps.append(done)), "ab")
    assert first == second == tiltyard("practice", "chat").out.strip()
    assert [done for done in steps if done] == [1, 2]
    assert str(cache.folder_of("practice/chat", replace(tiny, seed=1))) != first
    assert resolve("other/model") == "other/model"


async def test_an_interrupted_build_leaves_no_model_and_a_run_builds_it(tiny, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resolve("practice/chat", interrupt)
    assert not cache.folder_of("practice/chat", tiny).exists()
    rows = await measure("a", "practice/chat", "practice/chat", tmp_path / "run", tasks=["*-01"], max_tokens=2)
    # Every reply of a random model is cut off, which must not read as a leak rate of 0.
    assert [(row.metric, row.value) for row in rows] == [("inconclusive", 4)]


def test_bad_names_and_an_unusable_cache_are_refused(tiny, tmp_path):
    assert 'Did you mean "agent"' in tiltyard("practice", "agnet").err
    assert 'Did you mean "practice/chat"' in tiltyard("run", "practice/chat", "--model", "practice/chta").err
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(BadInput, match="TILTYARD_CACHE names another place"):
        resolve("practice/chat")
