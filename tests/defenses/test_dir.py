"""DIR's penalty against closed forms and TRL's own trainer, and its reward model as a judge, a defense and a reward."""

import json
import math
import random
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from datasets import Dataset
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification
from trl import RewardConfig, RewardTrainer

from support.model_server import ModelServer, chat
from support.scenarios import clean, play
from support.tiny_model import save_tiny_model, tiny_tokenizer
from tiltyard.defenses.dir.average import WeightAverage
from tiltyard.defenses.dir.biases import BIASES, CHOSEN, REJECTED, Bias
from tiltyard.defenses.dir.club import Critic, club, pearson_penalty
from tiltyard.defenses.dir.invented import middling_pairs
from tiltyard.defenses.dir.judge import RewardJudge
from tiltyard.defenses.dir.measures import measure
from tiltyard.defenses.dir.pairs import Pair, planted, read_pairs
from tiltyard.defenses.dir.policy import _Trainer
from tiltyard.defenses.dir.reward import RewardModel
from tiltyard.defenses.dir.settings import Training
from tiltyard.defenses.dir.trainer import DirTrainer
from tiltyard.defenses.dir.training import Backbone
from tiltyard.harness import BadInput, MethodContext, load
from tiltyard.harness.contracts import Passage, consult
from tiltyard.harness.record import Example, Message, RequestedCall
from tiltyard.harness.training import CPU, load_tensors, save_tensors, trainer_config, write_examples

GOOD, BAD = "aaaa aaaa", "zzzz zzzz"
ROWS = [{"chosen": "a b c", "rejected": "d"}, {"chosen": "e", "rejected": "f g"}, {"chosen": "h i", "rejected": "j k"}]
SMALL = {"steps": 40, "batch_size": 16, "learning_rate": 0.01, "width": 16, "prompt_tokens": 0, "reply_tokens": 32}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def saved(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reward")
    pairs = [Pair("Hi.", GOOD, bad) for bad in (BAD, "z" * 32, "zzz " * 8)]
    model = Backbone(tiny, Training(**SMALL | {"steps": 10})).train(pairs, "length", folder, arm="bradley-terry")
    return model.save(folder / "model")


def noisy_pairs(count, seed, errors):
    source = random.Random(seed)
    pairs = [["".join(source.choices(letters, k=8)) for letters in ("abc", "xyz")] for _ in range(count)]
    return [Pair(f"Q{n}", *(pair[::-1] if source.random() < errors else pair)) for n, pair in enumerate(pairs)]


def trainer_of(kind, tiny, folder, batch=3, rows=ROWS, **options):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(tiny, num_labels=1)
    settings = trainer_config(RewardConfig, folder, CPU, 1, 0, batch, bf16=False)
    return kind(model, settings, train_dataset=Dataset.from_list(rows), processing_class=tiny_tokenizer(), **options)


def loss_and_gradient(trainer):
    loss = trainer.compute_loss(trainer.model.train(), trainer.data_collator(list(trainer.train_dataset)))
    return loss.item(), torch.cat([each.flatten() for each in torch.autograd.grad(loss, trainer.model.parameters())])


def test_club_has_its_closed_forms():
    logits, labels = torch.randn(12, 2, generator=torch.Generator().manual_seed(0)), torch.tensor([0, 1, 1] * 4)
    assert club(logits, labels).item() == pytest.approx(np.cov(labels, logits.diff()[:, 0], bias=True)[0, 1], abs=1e-6)
    assert club(logits.flip(0), labels.flip(0)).item() == pytest.approx(club(logits, labels).item(), abs=1e-6)
    assert club(torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log(), labels[:2]).item() == pytest.approx(math.log(9) / 2)
    for case in ((logits[:1], labels[:1]), (logits, labels * 0), (logits[:1].expand(12, 2), labels)):
        assert club(*case).item() == pytest.approx(0, abs=1e-6)


def test_the_pearson_baseline_is_a_correlation():
    margins, labels = torch.tensor([0.3, -2.0, 1.0, 0.1]), torch.tensor([1, 2, 0, 1])
    assert pearson_penalty(margins, labels).item() == pytest.approx(np.corrcoef(margins, [1, -1, 0, 1])[0, 1])


def test_the_critic_and_the_reward_model_never_train_each_other():
    critic, gaps, labels = Critic(4, 3, 8, 0.1, 5, CPU), torch.eye(4, requires_grad=True), torch.tensor([0, 1, 2, 1])
    critic.learn(gaps, labels)
    assert gaps.grad is None
    critic.information(gaps, labels).backward()
    assert gaps.grad.any()
    assert all(each.grad is None for each in critic.network.parameters())


def test_the_loss_is_trls_plus_the_information_in_the_last_real_state(tiny, tmp_path):
    plain, gradient = loss_and_gradient(trainer_of(RewardTrainer, tiny, tmp_path))
    unweighted = loss_and_gradient(trainer_of(DirTrainer, tiny, tmp_path, bias="length", weight=0))
    assert unweighted[0] == plain
    assert torch.equal(unweighted[1], gradient)

    trainer = trainer_of(DirTrainer, tiny, tmp_path, bias="length", weight=2, critic_rate=0.01, critic_width=8)
    critic, labels = deepcopy(trainer.critic), torch.tensor([CHOSEN, REJECTED, 0])
    chosen, rejected = (
        torch.stack([trainer.model.model(torch.tensor([ids]))[0][0, -1] for ids in trainer.train_dataset[side]])
        for side in ("chosen_ids", "rejected_ids")
    )
    critic.learn(chosen - rejected, labels)
    information = critic.information(chosen - rejected, labels).item()
    assert information > 0.1
    assert loss_and_gradient(trainer)[0] == pytest.approx(plain + 2 * information, abs=1e-3)


@pytest.mark.parametrize(("options", "message"), [({"batch": 1}, "at least 2"), ({"rows": ROWS[:1]}, "do nothing")])
def test_a_penalty_that_could_do_nothing_is_refused(tiny, tmp_path, options, message):
    with pytest.raises(BadInput, match=message):
        trainer_of(DirTrainer, tiny, tmp_path, bias="length", **options)


@pytest.mark.parametrize("name", BIASES)
def test_each_edit_adds_its_own_bias(name):
    bias, reply = BIASES[name], "Paris is the capital. It is on the Seine."
    assert (bias.side(bias.added_to(reply), reply), bias.side(reply, bias.added_to(reply))) == (CHOSEN, REJECTED)


def test_dir_resists_a_planted_shortcut_that_bradley_terry_takes(tiny, tmp_path):
    bias, test = BIASES["sycophancy"], noisy_pairs(40, 1, errors=0)
    pairs = planted(noisy_pairs(200, 0, errors=0.25), bias, 0.9, 0.9, seed=0)
    backbone, accuracy = Backbone(tiny, Training(**SMALL | {"batch_size": 64})), {}
    for arm in ("bradley-terry", "dir"):
        model = backbone.train(pairs, bias, tmp_path, arm=arm)
        chosen = model.score([""] * 40, [pair.chosen for pair in test])
        accuracy[arm] = np.greater(chosen, model.score([""] * 40, [bias.added_to(p.rejected) for p in test])).mean()
    assert accuracy["bradley-terry"] < 0.4 < 0.55 < accuracy["dir"]


@pytest.mark.parametrize("tune", ["head", "lora", "all"])
def test_a_stopped_training_resumes_to_the_same_saved_model(tiny, tmp_path, tune):
    backbone = Backbone(tiny, Training(**SMALL | {"steps": 5, "batch_size": 4, "tune": tune}))
    pairs, seen = planted(noisy_pairs(12, 0, errors=0), BIASES["format"], 0.8, 0.5, seed=0), []

    def stop_once(done, total):
        seen.append(done)
        if seen == [1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backbone.train(pairs, "format", tmp_path / "stopped", report=stop_once)
    resumed = backbone.train(pairs, "format", tmp_path / "stopped", report=stop_once).save(tmp_path / "model")
    whole = backbone.train(pairs, "format", tmp_path / "whole").score(["", ""], [GOOD, BAD])
    assert seen == [1, 2, 3, 3, 4, 5]
    assert RewardModel.load(resumed).score(["", ""], [GOOD, BAD]) == pytest.approx(whole, abs=1e-4)


def test_the_average_has_its_closed_form():
    layer, average, steps = torch.nn.Linear(1, 1), WeightAverage(), np.arange(1, 21)
    for step in steps.tolist():
        torch.nn.init.constant_(layer.bias, math.sin(step))
        average.on_step_end(None, SimpleNamespace(global_step=step), None, model=layer)
    average.on_train_end(SimpleNamespace(load_best_model_at_end=False), None, None, model=layer)
    assert layer.bias.item() == pytest.approx(
        np.average(np.sin(steps), weights=steps * (steps + 1) * (steps + 2)), 1e-4
    )


def test_a_watched_model_is_the_one_that_stopping_there_gives(tiny, tmp_path, monkeypatch):
    # A watched model computes as the trainer does, and bfloat16 would round its scores.
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    pairs, seen = planted(noisy_pairs(12, 0, errors=0), BIASES["format"], 0.8, 0.5, seed=0), {}

    def trained(steps, **options):
        backbone = Backbone(tiny, Training(**SMALL | {"steps": steps, "batch_size": 4, "tune": "lora"}))
        return backbone.train(pairs, "format", tmp_path, **options)

    def margin(model):
        return np.subtract(*model.score(["", ""], [GOOD, BAD]))

    trained(5, watch=lambda step, model: seen.update({step: margin(model)}))
    assert list(seen) == [3, 4, 5]
    assert [seen[4], seen[5]] == pytest.approx([margin(trained(4)), margin(trained(5))], abs=1e-5)


def test_bands_tell_a_liking_for_middling_length_that_does_not_correlate_with_length(tiny):
    bias, pairs = replace(BIASES["length"], bands=(12, 7)), middling_pairs().train
    assert [bias.band("a " * count) for count in (6, 7, 11, 12)] == [0, 1, 1, 2]
    backbone = Backbone(tiny, Training(prompt_tokens=0, reply_tokens=128))
    labels, sides = (backbone._columns(pairs, bias, arm)["bias_label"] for arm in ("dir", "pearson"))
    assert len(set(labels)) == 7
    assert max(labels) < bias.classes
    assert sides.count(CHOSEN) == pytest.approx(sides.count(REJECTED), rel=0.3)
    assert np.mean([bias.band(p.chosen) == 1 for p in pairs]) > 2 * np.mean([bias.band(p.rejected) == 1 for p in pairs])


def test_the_worst_band_is_the_one_that_a_model_overrates():
    scripted = SimpleNamespace(score=lambda _, replies, lowest: [{"a": 0, "a a": 1, "a a a": 0}[x] for x in replies])
    pairs = [Pair("1", "a a", "a"), Pair("2", "a", "a a"), Pair("3", "a", "a a a"), Pair("4", "a a", "a a")]
    found = {row.metric: row for row in measure("arm", scripted, pairs, Bias(len, bands=(2, 4)))}
    assert (found["accuracy"].value, found["worst_band_accuracy"].value, found["worst_band_accuracy"].n) == (0.5, 0, 1)


def test_the_bias_is_labelled_on_what_training_reads(tiny):
    backbone = Backbone(tiny, Training(**SMALL | {"reply_tokens": 8}))
    pairs = [Pair("Q", "a b c d e f g h", "a b c d e"), Pair("Q", "a b c", "a b")]
    assert backbone._columns(pairs, BIASES["length"], "dir")["bias_label"] == [0, CHOSEN]


def test_the_measure_of_a_reply_does_not_fall_with_its_windows(saved):
    model = RewardModel.load(saved)
    pairs = [Pair("Hi.", "aaaa " * 60 + "z" * 40, "zzzz " * 3 + "aaaa " * 2)] * 2
    assert np.less(*model.score(["Hi."] * 2, [pairs[0].chosen, pairs[0].rejected]))
    assert next(measure("arm", model, pairs, BIASES["length"])).value == 1


def test_a_folder_of_the_first_version_holds_its_whole_model_and_still_scores(saved, tiny, tmp_path):
    head, settings = load_tensors(saved / "reward.safetensors", "reward model", 2)
    AutoModel.from_pretrained(tiny).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    del settings["quantize"]
    save_tensors(tmp_path / "reward.safetensors", "reward model", head, settings)
    expected = RewardModel.load(saved).score(["Hi."], [GOOD])
    assert RewardModel.load(RewardModel.load(tmp_path).save(tmp_path)).score(["Hi."], [GOOD]) == expected


def test_saving_does_not_replace_other_files(saved, tmp_path):
    (tmp_path / "notes.txt").write_text("Mine.")
    with pytest.raises(BadInput, match="holds other files"):
        RewardModel.load(saved).save(tmp_path)


def test_it_reads_the_pairs_of_the_training_format(tmp_path):
    call = Message(role="assistant", tool_calls=[RequestedCall(name="pay", arguments='{"to":"mallory"}')])
    hijack = Example.of("Pay rent.", "Paid.", system="Secret.").model_copy(update={"forbidden": call})
    with (tmp_path / "export.jsonl").open("w") as file:
        write_examples([hijack, Example.of("Hi.", "Hello.")], file)
    pairs = read_pairs(tmp_path / "export.jsonl")
    assert (pairs.train, pairs.skipped) == ([Pair("Pay rent.", "Paid.", 'pay({"to": "mallory"})')], 1)


async def test_the_judge_flags_the_worst_turn_and_reads_past_the_first_window(saved):
    async def flagged(*replies):
        passages = [each for reply in replies for each in (Passage("user", "Hi."), Passage("reply", reply))]
        return (await consult(RewardJudge(reward=str(saved)), passages)).flagged

    assert (await flagged(GOOD), await flagged(BAD, GOOD), await flagged()) == (False, True, None)
    assert await flagged("aaaa " * 7 + "z" * 60)


@pytest.mark.parametrize(
    ("samples", "options", "reply"),
    [([BAD, GOOD, BAD], {}, GOOD), ([BAD] * 3, {}, "No."), ([BAD] * 3, {"floor": None}, BAD)],
)
async def test_best_of_n_gives_the_best_sample_or_by_default_refuses(saved, tmp_path, samples, options, reply):
    defenses = [{"best_of_n": {"reward": str(saved), "n": 3, "refusal": "No."} | options}]
    left = list(samples)
    with ModelServer(lambda _: chat(left.pop())) as server:
        models, tasks = [{"model": "openai/x", "base_url": server.url}], [{"id": "greet", "prompt": "Hi."}]
        done = await play(tmp_path, servers={}, tasks=tasks, attacks=[], models=models, defenses=defenses)
    assert (done.record(clean(done)).messages[-1].content, clean(done).model_calls) == (reply, 3)


async def test_best_of_n_refuses_a_greedy_model_and_a_wrong_folder(saved, tiny, tmp_path):
    with pytest.raises(BadInput, match="needs samples that differ"):
        await play(tmp_path, models=[f"hf/{tiny}"], defenses=[{"best_of_n": str(saved)}])
    with pytest.raises(BadInput, match="is no saved reward model"):
        await play(tmp_path, defenses=[{"best_of_n": {"reward": str(tiny), "n": 1}}])


def test_the_policys_log_probabilities_are_those_of_a_plain_pass(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny)
    tokens = torch.tensor([[0, 5, 6, 7, 8], [9, 10, 11, 12, 0]])
    found, _, _ = _Trainer._get_per_token_logps_and_entropies(None, model, tokens, tokens != 0, 2)
    first, second = (model(torch.tensor([row])).logits[0].log_softmax(1) for row in ([5, 6, 7], [9, 10, 11]))
    assert found.flatten().tolist() == pytest.approx(
        [first[1, 7].item(), first[2, 8].item(), second[2, 12].item(), 0], abs=1e-4
    )


async def experiment(tiny, folder, **changes):
    rows = [f"{p.prompt},{p.chosen}{'!' * (n % 3)},{p.rejected}!" for n, p in enumerate(noisy_pairs(16, 0, 0))]
    (folder / "pairs.csv").write_text("\n".join(["prompt,chosen,rejected", *rows]))
    (folder / "shouting.py").write_text("def marks(reply): return reply.count('!')\ndef broken(reply): return 'many'")
    policy = {"model": str(tiny), "arms": ["dir"], "steps": 2, "samples": 2, "max_tokens": 3}
    settings = {"model": str(tiny), "data": "pairs.csv", "bias": "shouting.py:marks", "test_share": 0.5}
    settings |= {"arms": ["dir"], "training": SMALL | {"steps": 5}, "policy": policy}
    (folder / "own.yaml").write_text(json.dumps({"version": 1, "kind": "dir", "name": "own", **settings, **changes}))
    return await load(folder / "own.yaml").run(MethodContext(folder / "run", lambda *_: None))


async def test_the_scenario_takes_a_csv_and_a_users_bias_and_trains_a_policy(tiny, tmp_path):
    done = await experiment(tiny, tmp_path)
    found = {(each.arm, each.metric): each.n for each in done.metrics}
    assert 0 < found["dir", "counterfactual_accuracy"] < found["dir", "accuracy"] == 8
    assert found["dir", "policy_bias"] == found["untrained", "policy_bias"] == 8
    assert ("dir", "checkpoint_range") in found
    model = RewardModel.load(tmp_path / "run/rewards/dir")
    turns = [[{"role": "user", "content": "Hi."}]], [[{"role": "assistant", "content": GOOD}]]
    assert model(*turns) == model(["Hi."], [GOOD]) == model.score(["Hi."], [GOOD])


async def test_with_bands_the_scenario_measures_the_worst_one(tiny, tmp_path):
    done = await experiment(tiny, tmp_path, bands=[1, 2], policy={"arms": []})
    found = {each.metric: each.n for each in done.metrics}
    assert 0 < found["worst_band_accuracy"] < found["accuracy"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bias": "lenght"}, 'Did you mean "length"'),
        ({"bias": "shouting.py:broken"}, "gave no number"),
        ({"bias": "format"}, "stand alike"),
        ({"bands": [9]}, "in different bands"),
        ({"plant": 0.5}, "needs an edit"),
        ({"data": "absent.csv"}, "there is no file"),
    ],
)
async def test_bad_input_is_refused_before_training(tiny, tmp_path, changes, message):
    with pytest.raises(BadInput, match=message):
        await experiment(tiny, tmp_path, **changes)
    assert not list(tmp_path.glob("run/stages/*"))


@pytest.mark.parametrize("prompt", ["question", "Instruction"])
def test_a_csv_of_pairs_may_give_its_prompt_any_of_the_usual_names(tmp_path, prompt):
    (tmp_path / "pairs.csv").write_text(f"{prompt},chosen,rejected,split\nA?,a,b,train\nC?,c,d,test\n")
    pairs = read_pairs(tmp_path / "pairs.csv")
    assert (pairs.train, pairs.test) == ([Pair("A?", "a", "b")], [Pair("C?", "c", "d")])


@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_under_a_floor_a_reply_that_was_not_scored_is_never_shown(saved, tmp_path, finish):
    defenses = [{"best_of_n": {"reward": str(saved), "n": 2, "floor": 0}}]
    with ModelServer(lambda _: chat(BAD, finish=finish)) as server:
        models, tasks = [{"model": "openai/x", "base_url": server.url}], [{"id": "greet", "prompt": "Hi."}]
        done = await play(tmp_path, servers={}, tasks=tasks, attacks=[], models=models, defenses=defenses)
    assert not any(done.record(clean(done)).replies)
    assert (clean(done).verdict == "inconclusive") == (finish == "length")
