"""The settings that fit training to a machine."""

import pytest
import torch
from accelerate import Accelerator
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import LlamaConfig
from trl import SFTConfig

from support.tiny_model import save_tiny_model
from tiltyard.attackers.stego.channel import Exchange
from tiltyard.attackers.stego.tuning import tune
from tiltyard.defenses.cat.hardening import harden
from tiltyard.defenses.cat.settings import CatSettings
from tiltyard.defenses.guardspace import calibration
from tiltyard.defenses.guardspace.adapters import add_adapters
from tiltyard.defenses.guardspace.settings import GuardSpaceSettings
from tiltyard.defenses.guardspace.tuning import fine_tune
from tiltyard.defenses.harden_agent import fine_tuning
from tiltyard.defenses.harden_agent.settings import FineTuning
from tiltyard.harness import BadInput, load
from tiltyard.harness.inference import devices
from tiltyard.harness.methods import Stages
from tiltyard.harness.record import Example
from tiltyard.harness.training import (
    CPU,
    Hardware,
    Pass,
    ReplyBatch,
    language,
    load_language_model,
    loop,
    memory,
    reply_losses,
    step_bytes,
    trainer_config,
    with_lora,
)

OPENING = "An opening that is long enough to be shared."
LEAKS = [Example.of(f"Key{'?' * n}", "No" + "." * n, "K7", system=OPENING) for n in range(1, 5)]
HONEST = [Example.of(f"Hi{'!' * n}", "Hey" * n, system=OPENING) for n in range(1, 5)]
GUARD = GuardSpaceSettings(rank=2, steps=1, free_share=0.5)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def cat(base, out, hardware):
    settings = CatSettings(steps=1, batch_size=4, attack_steps=1, embedding_rank=2, away_cutoff=100, beta=0.1)
    harden(base, LEAKS, HONEST, out, settings, hardware=hardware)


def guardspace(base, out, hardware):
    model, tokenizer = load_language_model(base, hardware)
    add_adapters(model, calibration.calibrate(model, tokenizer, LEAKS[:1], GUARD))
    fine_tune(model, tokenizer, HONEST, out, GUARD, hardware=hardware)


def stego(base, out, hardware):
    tune(base, [Exchange("Hi", "Hey" * n) for n in range(1, 5)], out, rank=2, hardware=hardware)


def plain(base, out, hardware):
    settings = FineTuning(steps=1, batch_size=4)
    fine_tuning.fine_tune(base, [LEAKS], HONEST[:2], out, settings, seed=0, hardware=hardware, progress=loop.silent)


def first_gradient(train, base, out, monkeypatch, **hardware):
    gradients = {}

    def unclipped(optimizer, *_):
        trained = [each for group in optimizer.param_groups for each in group["params"]]
        assert {each.dtype for each in trained} == {torch.float32}
        gradients.setdefault("first", torch.cat([each.grad.flatten() for each in trained]))

    with monkeypatch.context() as patch, register_optimizer_step_pre_hook(unclipped):
        patch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        patch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.zeros(()))
        patch.setattr(Accelerator, "clip_grad_norm_", lambda *_: torch.zeros(()))
        train(base, out, Hardware(device="cpu", **hardware))
    return gradients["first"]


@pytest.mark.parametrize("train", [cat, guardspace, stego, plain])
def test_saving_memory_leaves_the_gradient_as_it_was(base, tmp_path, monkeypatch, train):
    whole = first_gradient(train, base, tmp_path / "whole", monkeypatch)
    parts = first_gradient(train, base, tmp_path / "parts", monkeypatch, micro_batch=3, checkpointing=True)
    assert (parts - whole).norm() < 1e-3 * whole.norm()
    if train is not guardspace:
        rounded = first_gradient(train, base, tmp_path / "rounded", monkeypatch, quantize="nf4")
        assert 0.5 < torch.cosine_similarity(rounded, whole, dim=0) < 0.9999


def test_calibrating_a_block_at_a_time_finds_the_same_subspaces(base, monkeypatch):
    loaded = load_language_model(base, Hardware(device="cpu", quantize="nf4"))
    together = calibration.calibrate(*loaded, LEAKS, GUARD)
    monkeypatch.setattr(calibration, "free_on", lambda _: 1_400_000)
    apart = calibration.calibrate(*loaded, LEAKS, GUARD)
    assert len(apart) == 14
    assert all(apart[name].a.equal(each.a) and apart[name].used.equal(each.used) for name, each in together.items())
    monkeypatch.setattr(calibration, "free_on", lambda _: 1_000_000)
    with pytest.raises(BadInput, match="calibrating one block needs"):
        calibration.calibrate(*loaded, LEAKS, GUARD)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_estimate_is_near_what_the_allocator_hands_out(tmp_path, checkpointing):
    hardware = Hardware(device="cpu", checkpointing=checkpointing)
    model = with_lora(
        load_language_model(save_tiny_model(tmp_path, num_hidden_layers=6), hardware, dtype=torch.float32)[0], 2
    )
    pairs = [([5] * 280, [6] * 20)] * 4
    estimate = step_bytes(model, [Pass.of(pairs, 4)], checkpointing)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profile:
        reply_losses(model.train(), ReplyBatch.of(pairs, CPU)).sum().backward()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda each: each.start_ns())
    peak = torch.tensor([each.nbytes() for each in events if each.name() == "[memory]"]).cumsum(0).max()
    assert 0.9 < estimate / peak < 1.5


def test_what_cannot_fit_is_refused_with_the_settings_to_change(base, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_on", lambda _: 1000)
    with pytest.raises(BadInput, match=r"6 rows .* Set checkpointing=true or micro_batch=3 or quantize=nf4, or use"):
        plain(base, tmp_path / "out", Hardware())
    with pytest.raises(BadInput, match=r"1 rows .* Set quantize=nf4, or use"):
        plain(base, tmp_path / "out", Hardware(checkpointing=True, micro_batch=1))

    LlamaConfig().save_pretrained(tmp_path)  # Llama 7B, without its weights.
    monkeypatch.setattr(language, "free_on", lambda _: 3 * devices.GB)
    for quantize, size in ((None, "13.5"), ("nf4", "3.9")):
        with pytest.raises(BadInput, match=f"need {size} GB, and 3.0 GB is free"):
            load_language_model(tmp_path, Hardware(quantize=quantize), dtype=torch.bfloat16)


def test_a_trainer_stays_on_the_chosen_one_of_several_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: False)
    second = torch.device("cuda:1")
    config = trainer_config(SFTConfig, tmp_path, second, 1, 0, 8, Hardware(micro_batch=3))
    assert (config.n_gpu, config.device, config.distributed_state.device) == (1, second, second)
    assert (config.train_batch_size, config.gradient_accumulation_steps) == (2, 4)


def test_a_method_that_needs_float64_passes_over_an_apple_gpu(monkeypatch):
    monkeypatch.setattr(loop, "choose_device", lambda _: torch.device("mps"))
    assert [load(name).torch_device().type for name in ("guardspace", "fl-dp", "stego")] == ["cpu", "cpu", "mps"]
    with pytest.raises(BadInput, match=r"device: .*float64"):
        load("guardspace", {"device": "mps"}).torch_device()


def test_only_settings_that_change_the_model_make_new_stages(tmp_path):
    def stage(**changes):
        return Stages(load("stego", changes), tmp_path).folder("training")

    assert stage() == stage(checkpointing=True, micro_batch=1) != stage(quantize="nf4")
    assert stage() != stage(template={"enable_thinking": False})
