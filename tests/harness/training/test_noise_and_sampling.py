import numpy as np
import pytest
import torch
from scipy import stats

from tiltyard.harness.training import DrawFromTop, Noise, noise, seed_everything


def test_secret_noise_ignores_every_seed_and_seeded_noise_repeats():
    draws = []
    for _ in range(2):
        seed_everything(0)
        draws.append((Noise().normal(4), Noise(0).normal(4)))
    assert not torch.equal(draws[0][0], draws[1][0])
    assert torch.equal(draws[0][1], draws[1][1])
    assert Noise().is_secret and not Noise(0).is_secret


def test_the_systems_bytes_become_standard_normal_and_uniform_values(monkeypatch):
    monkeypatch.setattr(noise.os, "urandom", np.random.default_rng(0).bytes)
    assert stats.kstest(Noise().normal(100, 200).flatten(), "norm").pvalue > 0.01
    assert stats.kstest(Noise().uniform(20_000), "uniform").pvalue > 0.01


@pytest.mark.parametrize("byte", [b"\x00", b"\xff"])
def test_the_most_extreme_bytes_give_finite_noise(monkeypatch, byte):
    monkeypatch.setattr(noise.os, "urandom", lambda size: byte * size)
    assert Noise().normal(3).isfinite().all()


def test_a_draw_follows_the_softmax_of_the_top_tokens():
    torch.manual_seed(0)
    scores = torch.tensor([0.1, 0.6, 0.05, 0.2]).log().expand(8000, -1)
    drawn = DrawFromTop(2)(torch.zeros(8000, 1), scores).argmax(1)
    assert (drawn.bincount(minlength=4) / 8000).tolist() == pytest.approx([0, 0.75, 0, 0.25], abs=0.015)
