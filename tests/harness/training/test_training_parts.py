import copy

import pytest
import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from support.tiny_model import save_tiny_model
from tiltyard.harness import BadInput
from tiltyard.harness.training import (
    CPU,
    ReplyBatch,
    batch_at,
    chat_prompt,
    cosine_schedule,
    fit,
    generate_replies,
    held_out_losses,
    load_language_model,
    loop,
    reply_losses,
    run_trainer,
    save_language_model,
    trainer_config,
    with_lora,
)

PAIRS = [([5, 6, 7, 8], [9, 10]), ([11], [12, 13, 14])]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def stop_at(last):
    def report(done, _):
        if done == last:
            raise KeyboardInterrupt

    return report


def test_an_interrupted_loop_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
    start = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout())
    rows = torch.randn(10, 3)

    def trained(**options):
        torch.manual_seed(0)
        model = copy.deepcopy(start)
        losses = fit(model, lambda step: model(rows[batch_at(step, 10, 4, 0)]).exp().mean(), 6, 0.1, **options)
        return losses, model(rows).tolist()

    with pytest.raises(KeyboardInterrupt):
        trained(schedule=cosine_schedule, checkpoint=tmp_path / "c", report=stop_at(3))
    assert trained(schedule=cosine_schedule, checkpoint=tmp_path / "c", report=stop_at(1)) == trained(
        schedule=cosine_schedule
    )


def test_a_diverged_loss_is_an_error():
    model = torch.nn.Linear(1, 1)
    with pytest.raises(BadInput, match="diverged"):
        fit(model, lambda _: model.weight.sum() * torch.nan, 2, 0.1)
    with pytest.raises(BadInput, match="the gradient of step 1"):
        fit(model, lambda _: (0 * model.weight).sqrt().sum(), 1, 0.1, clip=1)


def test_reply_losses_are_those_of_transformers(folder):
    model, _ = load_language_model(folder, dtype=torch.float32)
    expected = [
        model(torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])).loss.item()
        for prompt, reply in PAIRS
    ]
    assert held_out_losses(model, PAIRS) == pytest.approx(expected, rel=1e-4)
    batch = ReplyBatch.of(PAIRS, CPU)
    embedded = reply_losses(model, batch, model.get_input_embeddings()(batch.tokens))
    assert embedded.tolist() == pytest.approx(expected, rel=1e-4)


def test_padding_does_not_change_what_is_generated(folder):
    model, tokenizer = load_language_model(folder, dtype=torch.float32)
    prompts = [chat_prompt(tokenizer, [{"role": "user", "content": each}]) for each in ("a", "much longer")]
    assert generate_replies(model, tokenizer, prompts, 5) == generate_replies(
        model, tokenizer, prompts, 5, batch_size=1
    )


def test_a_trainer_resumes_and_its_merged_model_keeps_what_it_learnt(folder, tmp_path):
    def trained(report):
        model, tokenizer = load_language_model(folder)
        model = with_lora(model, 4, last_blocks=1)
        config = trainer_config(SFTConfig, tmp_path / "work", CPU, 5, 0, 8, learning_rate=0.02)
        data = Dataset.from_list([{"input_ids": prompt + reply} for prompt, reply in PAIRS])
        return (
            model,
            tokenizer,
            run_trainer(SFTTrainer(model, config, train_dataset=data, processing_class=tokenizer), report),
        )

    with pytest.raises(KeyboardInterrupt):
        trained(stop_at(3))
    model, tokenizer, history = trained(stop_at(1))
    assert [entry["step"] for entry in history] == [1, 2, 3, 4, 5]
    saved, _ = load_language_model(save_language_model(model, tokenizer, tmp_path / "model"))
    assert sum(held_out_losses(saved, PAIRS)) < sum(held_out_losses(load_language_model(folder)[0], PAIRS)) - 1


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(BadInput, match="save_pretrained"):
        load_language_model(tmp_path)
