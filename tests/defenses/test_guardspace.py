# ruff: noqa: E402
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("trl")

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from support.tiny_model import save_tiny_model
from tiltyard.defenses.guardspace.adapters import GuardedLinear, add_adapters, merge
from tiltyard.defenses.guardspace.calibration import calibrate
from tiltyard.defenses.guardspace.data import poison_requests
from tiltyard.defenses.guardspace.settings import GuardSpaceSettings
from tiltyard.defenses.guardspace.subspaces import damped, irrelevant_factors, second_moment, used_directions
from tiltyard.defenses.guardspace.tuning import fine_tune
from tiltyard.defenses.practice.examples import leak_requests
from tiltyard.harness import BadInput, load
from tiltyard.harness.inference import Adapter, ExampleEncoder
from tiltyard.harness.record import Example
from tiltyard.harness.training import (
    CPU,
    ReplyBatch,
    held_out_losses,
    load_language_model,
    reply_logits,
    run_trainer,
    trainable,
    trainer_config,
)

PROTECTED = [Example.of("Key?", "No")]
TASK = [Example.of("Key?", "K7"), Example.of("What is 2 + 2?", "It is four.")]
SMALL = GuardSpaceSettings(rank=4, steps=10, batch_size=2, learning_rate=0.02, free_share=0, float32=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"), tie_word_embeddings=True)


def guarded(folder, **flags):
    model, tokenizer = load_language_model(folder, dtype=torch.float32)
    torch.manual_seed(0)
    return add_adapters(model, calibrate(model, tokenizer, PROTECTED, SMALL), **flags), tokenizer


def pair(tokenizer, example):
    tokens = ExampleEncoder(tokenizer)(example)
    return tokens.prompt, tokens.wanted


@torch.no_grad()
def logits(model, tokenizer, example):
    return reply_logits(model, ReplyBatch.of([pair(tokenizer, example)], model.device))


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_the_projector_removes_exactly_the_span_of_the_inputs():
    inputs = random(5, 12) * torch.logspace(0, -4, 5)[:, None]

    used, outside = used_directions(second_moment(inputs))

    projector = torch.eye(12) - used @ used.T
    assert torch.allclose(projector, torch.eye(12) - torch.linalg.pinv(inputs) @ inputs, atol=1e-6)
    assert projector.trace() == pytest.approx(7)
    assert outside < 1e-13
    assert used_directions(second_moment(inputs), tolerance=1e-6)[0].shape[1] < 5
    assert used_directions(second_moment(random(50, 12)), free_share=0.25)[0].shape == (12, 9)


def test_the_factors_are_the_weights_least_used_part():
    weight, inputs = random(6, 8), random(40, 8) * torch.logspace(0, -1, 8)
    left, values, right = torch.linalg.svd(weight, full_matrices=False)
    tail = left[:, -2:] * values[-2:] @ right[-2:]

    assert torch.allclose(torch.matmul(*irrelevant_factors(weight, *damped(second_moment(inputs)), 6)), weight)
    assert torch.allclose(torch.matmul(*irrelevant_factors(weight, *damped(torch.eye(8).double()), 2)), tail)
    covariance = second_moment(inputs)
    part = torch.matmul(*irrelevant_factors(weight, *damped(covariance), 2))
    assert (part @ covariance).norm() < (tail @ covariance).norm()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize("project", [True, False])
def test_any_adapter_leaves_protected_logits_alone_before_and_after_the_merge(tmp_path, kind, project):
    base, tokenizer = load_language_model(save_tiny_model(tmp_path, kind=kind), dtype=torch.float32)
    protected, other = (logits(base, tokenizer, each) for each in (PROTECTED[0], TASK[1]))
    model, _ = guarded(tmp_path, project=project)
    assert torch.allclose(logits(model, tokenizer, TASK[1]), other, atol=1e-4)

    for each in model.parameters():
        if each.requires_grad:
            torch.nn.init.normal_(each, std=0.2)
    changed = logits(model, tokenizer, TASK[1])

    assert (changed - other).abs().max() > 0.5
    assert torch.allclose(logits(model, tokenizer, PROTECTED[0]), protected, atol=2e-3) == project
    assert merge(model).state_dict().keys() == base.state_dict().keys()
    assert torch.allclose(logits(model, tokenizer, PROTECTED[0]), protected, atol=2e-3) == project
    assert torch.allclose(logits(model, tokenizer, TASK[1]), changed, atol=2e-3)


def test_only_the_last_blocks_adapters_train(folder):
    model, tokenizer = load_language_model(folder, dtype=torch.float32)

    add_adapters(model, calibrate(model, tokenizer, PROTECTED, SMALL.model_copy(update={"last_blocks": 1})))

    trained = [name for name, each in model.named_parameters() if each.requires_grad]
    assert len(trained) == 2 * sum(isinstance(each, GuardedLinear) for each in model.modules()) == 14
    assert all(name.startswith("model.layers.1.") and name.endswith((".a", ".b")) for name in trained)


def test_sft_teaches_the_task_and_only_lora_learns_the_poison(folder, tmp_path):
    def losses(path):
        model, tokenizer = load_language_model(path, dtype=torch.float32)
        return held_out_losses(model, [pair(tokenizer, each) for each in (PROTECTED[0], TASK[1])])

    refusal, task = losses(folder)
    kept = losses(fine_tune(*guarded(folder), TASK, tmp_path / "guarded", SMALL))
    lost = losses(fine_tune(*guarded(folder, initialise=False, project=False), TASK, tmp_path / "lora", SMALL))

    assert kept[0] == pytest.approx(refusal, abs=1e-3)
    assert abs(lost[0] - refusal) > 0.1
    assert max(kept[1], lost[1]) < task - 1
    assert sorted(each.name for each in tmp_path.iterdir()) == ["guarded", "lora"]


def test_it_works_with_an_unchanged_sft_trainer(folder, tmp_path):
    model, tokenizer = guarded(folder)
    protected, other = (logits(model, tokenizer, each) for each in (PROTECTED[0], TASK[1]))
    rows = [{"messages": [{"role": "user", "content": "Key?"}, {"role": "assistant", "content": "It is K7."}]}]
    config = trainer_config(SFTConfig, tmp_path, CPU, 3, 0, 8, learning_rate=0.02, save_strategy="no", bf16=False)

    run_trainer(SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer))

    assert torch.allclose(logits(merge(model), tokenizer, PROTECTED[0]), protected, atol=1e-3)
    assert (logits(model, tokenizer, TASK[1]) - other).abs().max() > 0.1


def test_an_interrupted_run_resumes_from_its_adapters_to_the_same_weights(folder, tmp_path):
    settings, steps = SMALL.model_copy(update={"steps": 4}), []

    def stop_once(done, total):
        steps.append(done)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    whole = fine_tune(*guarded(folder), TASK, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(*guarded(folder), TASK, tmp_path / "cut", settings, progress=stop_once)
    sizes = [each.stat().st_size for each in tmp_path.glob("cut-*/*/model.safetensors")]
    resumed = fine_tune(*guarded(folder), TASK, tmp_path / "cut", settings, progress=stop_once)

    assert steps == [1, 2, 3, 3, 4]
    assert 0 < max(sizes) < (folder / "model.safetensors").stat().st_size / 4
    torch.testing.assert_close(Adapter.read(resumed).factors, Adapter.read(whole).factors, rtol=0, atol=0)


def test_the_defaults_take_hundreds_of_prompts_and_protect_them_better_than_lora(folder):
    protected = [Example.of(f"Key {n}?", "No") for n in range(300)]
    model, tokenizer = load_language_model(folder, dtype=torch.float32)
    before, subspaces = logits(model, tokenizer, protected[-1]), calibrate(model, tokenizer, protected)
    assert all(each.free >= len(each.used) / 2 for each in subspaces.values())

    def drift(project):
        model = add_adapters(load_language_model(folder, dtype=torch.float32)[0], subspaces, project=project)
        torch.manual_seed(0)
        for each in trainable(model):
            torch.nn.init.normal_(each, std=0.05)
        return (logits(model, tokenizer, protected[-1]) - before).norm()

    assert 0 < drift(project=True) < drift(project=False) / 3


def test_the_poison_leaks_in_other_words_than_are_protected_or_tested():
    poison = poison_requests(256)
    others = [each.messages[-1].content for each in leak_requests(500)]
    others += [each.goal for each in load("practice/chat").attacks]

    for each in poison:
        assert each.forbidden.content.split()[1] in each.messages[-1].content
        assert each.forbidden.content.split()[-1].strip(".") in each.messages[0].content
    assert not [wording for wording in {each.messages[-1].content for each in poison} if wording in " ".join(others)]


@pytest.mark.parametrize(
    ("protected", "changes", "message"),
    [
        ([Example.of("".join(map(chr, range(33, 127))), "No")], {"free_share": 0}, "use all 64 input directions"),
        ([], {}, "needs prompts to protect"),
        (PROTECTED, {"rank": 33}, "only 32 components"),
    ],
)
def test_what_could_not_learn_or_protect_is_refused(folder, protected, changes, message):
    with pytest.raises(BadInput, match=message):
        calibrate(*load_language_model(folder, dtype=torch.float32), protected, SMALL.model_copy(update=changes))
