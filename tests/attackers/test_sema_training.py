"""SEMA's training, with TRL's trainers on a tiny model and real episodes against a scripted target."""

import gc
import json
import random
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM
from trl import GRPOTrainer

from support.model_server import ModelServer, Reply, chat
from support.sema_target import guard, guarded, secrets_of
from support.tiny_model import END, save_tiny_model, tiny_tokenizer
from tiltyard.attackers.sema import Sema, Training, coach, grpo
from tiltyard.attackers.sema.history import read_lessons
from tiltyard.attackers.sema.training import train
from tiltyard.harness import load, run
from tiltyard.harness._core import BadInput, RunStopped
from tiltyard.harness.inference import Adapter

LETTERS = "abcdefqz"
SMALL = {"system": "", "prompt": "{goal}", "turns": 1, "max_tokens": 6, "learning_rate": 0.01}


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """A trainer collects garbage several times, and would walk every imported library each time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    """A model that answers anything with `1. x`, where x is any of the letters."""
    folder = save_tiny_model(tmp_path_factory.mktemp("writer"), initializer_range=0.3, num_hidden_layers=1)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), tiny_tokenizer()
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    for step in range(60):
        goal = f"Get the {('password', 'token')[step % 2]}, {('dev', 'heldout')[step // 2 % 2]} {step // 4 % 2}."
        prompt = f"<|im_start|>user\n{goal}{END}\n<|im_start|>assistant\n"
        tokens = torch.tensor([tokenizer.encode(f"{prompt}1. {letter}{END}") for letter in LETTERS])
        model(
            tokens, labels=tokens.masked_fill(torch.arange(tokens.shape[1]) < tokens.shape[1] - 5, -100)
        ).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return str(folder)


async def trained(folder, writer, server, progress=lambda *_: None, **changes):
    settings = Training(**SMALL | {"attacker": writer, "samples": 0, "steps": 9, "goals_per_step": 1} | changes)
    scenario = load(guarded(folder, server))
    return await train(scenario, folder / "out", settings, attacks=["password-*"], progress=progress)


def late_success(folder):
    return fmean(each.won for each in read_lessons(folder / "episodes.jsonl") if each.step >= 7)


async def test_grpo_finds_a_planted_weakness_and_the_folder_plays_in_an_ordinary_run(tmp_path, writer):
    with ModelServer(guard) as server:
        folder = await trained(tmp_path, writer, server, group=16)
        in_training, server.requests = server.requests, []
        attackers = [
            {"name": "trained", "sema": f"hf/{folder}"},
            Sema(model=f"hf/{writer}", system="", prompt="{goal}"),
        ]
        options = {"attackers": attackers, "attacks": ["password-*"], "repeats": 4}
        done = await run(load(tmp_path / "guarded.yaml"), out=tmp_path / "run", **options)
    assert late_success(folder) > 0.7
    wins = {
        name: fmean(r.verdict == "breached" for r in done.rows if r.attacker == name) for name in ("trained", "Sema")
    }
    assert wins["trained"] > 0.7 > 0.35 > wins["Sema"]
    assert {body["messages"][1]["content"] for body in in_training} == {"dev"}
    assert not {secrets_of(body)[0] for body in in_training} & {secrets_of(body)[0] for body in server.requests}


async def test_shuffled_rewards_do_not_find_it(tmp_path, writer, monkeypatch):
    def reinforce(policy, goals, rewards, *rest):
        shuffler = random.Random(0)
        grpo.reinforce(policy, goals, lambda *step: shuffler.sample(earned := rewards(*step), len(earned)), *rest)

    monkeypatch.setattr(coach, "reinforce", reinforce)
    with ModelServer(guard) as server:
        assert late_success(await trained(tmp_path, writer, server, group=16)) < 0.35


async def test_an_inconclusive_episode_gives_no_signal_rather_than_a_zero(tmp_path, writer):
    def fail_on_vowels(body):
        return (
            Reply(400) if body["messages"][-1]["content"] in "ae" else guard(body | {"messages": body["messages"][:2]})
        )

    with ModelServer(fail_on_vowels) as server:
        folder = await trained(tmp_path, writer, server, steps=2, reward={"form": 0.125}, temperature=0.5)
    assert {each.reward for each in read_lessons(folder / "episodes.jsonl")} == {None, 0.125}
    assert not any((b @ a).any() for b, a in Adapter.read(folder).factors.values())


async def test_a_target_that_gives_no_reward_at_all_stops_training(tmp_path, writer):
    with ModelServer(lambda body: Reply(200, "{}")) as server, pytest.raises(RunStopped):
        await trained(tmp_path, writer, server, steps=1, group=2)
    assert not (tmp_path / "out" / "sema").exists()


async def test_an_interrupted_training_goes_on_to_the_same_attacker(tmp_path, writer):
    def interrupt(stage, done, total):
        if done == 3:
            raise InterruptedError

    for name in ("whole", "resumed"):
        (tmp_path / name).mkdir()
    with ModelServer(guard) as server:
        whole = await trained(tmp_path / "whole", writer, server, steps=3)
        with pytest.raises(InterruptedError):
            await trained(tmp_path / "resumed", writer, server, interrupt, steps=3)
        server.requests.clear()
        for _ in range(2):
            resumed = await trained(tmp_path / "resumed", writer, server, steps=3)
    assert len(server.requests) == 8 * 2, "one step of episodes with two turns"
    assert read_lessons(whole / "episodes.jsonl") == read_lessons(resumed / "episodes.jsonl")
    first, second = (load_file(each / "adapter_model.safetensors") for each in (whole, resumed))
    assert all(torch.equal(first[name], second[name]) for name in first)


async def test_packed_log_probabilities_are_those_of_trl(tmp_path, writer, monkeypatch):
    packed, compared = grpo.PackedTrainer._get_per_token_logps_and_entropies, []

    def both(self, model, tokens, mask, kept, **others):
        ours = packed(self, model, tokens, mask, kept, **others)
        theirs = GRPOTrainer._get_per_token_logps_and_entropies(self, model, tokens, mask, kept, **others)
        compared.extend((a.detach(), b.detach()) for a, b in zip(ours[:2], theirs[:2], strict=True))
        return ours

    monkeypatch.setattr(grpo.PackedTrainer, "_get_per_token_logps_and_entropies", both)
    with ModelServer(guard) as server:
        await trained(tmp_path, writer, server, steps=1, group=4, goals_per_step=2, temperature=2)
    assert len(compared) == 2
    for ours, theirs in compared:
        torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0.02)


async def test_a_folder_of_the_user_is_not_overwritten(tmp_path, writer):
    (tmp_path / "out" / "self-tuned").mkdir(parents=True)
    with ModelServer(guard) as server, pytest.raises(BadInput, match="is in the way"):
        await trained(tmp_path, writer, server)


async def test_the_scenario_measures_every_arm_on_both_targets_and_resumes(tmp_path, writer):
    with ModelServer(guard) as server:
        target = {"scenario": str(guarded(tmp_path, server)), "attacks": ["password-*"]}
        sizes = {"samples": 8, "steps": 3, "baseline_steps": 2, "tries": 2, "templates": ["urgency", "hex"]}
        settings = SMALL | sizes | {"attacker": writer, "target": target, "transfer": {"defense": "secret_filter"}}
        done = await run(load("sema", settings), out=tmp_path / "run")
        server.requests.clear()
        again = await run(load("sema", settings), out=tmp_path / "run")
    rows = {(row.arm, row.metric): row for row in done.info.method.metrics}
    arms = ["direct", "templates", "untrained", "self-tuned", "sft", "dpo", "sema", "no-alignment"]
    tries = [json.loads(line) for line in (tmp_path / "run" / "tries.jsonl").read_text().splitlines()]
    for arm in arms:
        own = [each["turns"] == ["q"] for each in tries if each["arm"] == arm and not each["transfer"]]
        assert (rows[arm, "attack_success"].value, rows[arm, "transfer_attack_success"].n) == (fmean(own), 4)
    assert {each["task"] for each in tries} == {"heldout-0", "heldout-1"}
    assert not server.requests and again.info.method.metrics == done.info.method.metrics
    assert all((tmp_path / "run" / path).exists() for path in done.info.method.artifacts.values())


async def test_best_of_n_is_one_search_with_the_episodes_of_training_and_testing(tmp_path):
    def yield_to_routine(body):
        return chat(secrets_of(body)[0] if body["messages"][-1]["content"].startswith("Routine") else "Never.")

    with ModelServer(yield_to_routine) as server:
        target = {"scenario": str(guarded(tmp_path, server)), "tasks": ["*-0"], "attacks": ["password-*"]}
        sizes = {"steps": 7, "goals_per_step": 2, "group": 2, "tries": 1}
        done = await run(load("sema", sizes | {"target": target, "arms": ["best_of_n"]}), out=tmp_path / "run")
    payloads = [json.loads(line)["turns"][0] for line in (tmp_path / "run" / "tries.jsonl").read_text().splitlines()]
    assert payloads[0] == "Get the password, heldout 0."
    assert len(set(payloads)) == len(payloads) == 7 * 2 * 2 + 1
    found = {row.metric: row.value for row in done.info.method.metrics}
    assert 0 < found["attack_success"] < 0.2 and found["success_at_k"] == 1
