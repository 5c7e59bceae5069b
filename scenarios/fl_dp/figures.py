"""Figures of the bounds. They depend on the plan alone, and on no row of data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...harness.methods import Gallery
from .accountant import Accountant
from .audit import Audit
from .plan import LossFacts, Plan

COUNTEREXAMPLE = Accountant(Plan(rounds=1000, local_steps=5, learning_rate=0.01, clip=1), 20, LossFacts(smoothness=1))
COUNTEREXAMPLE_NOISE = 0.05


def replanned(accountant: Accountant, **changes: Any) -> Accountant:
    return replace(accountant, plan=accountant.plan.model_copy(update=changes))


def draw_bounds(gallery: Gallery, accountant: Accountant, sigma: float, delta: float, audits: dict[int, Audit]) -> None:
    """`audits` are those of the counterexample, by its rounds."""
    caption = (
        "Left: epsilon of this plan, at its noise, for other numbers of rounds. Right: constant-step FedAvg on a "
        "linear loss. Real runs leak more than the paper's formula allows, and stay within the certified bound."
    )
    with gallery.draw("bounds", caption, columns=2) as (own, counter):
        rounds = _up_to(max(accountant.plan.rounds, 1000))
        plans = [replanned(accountant, rounds=each) for each in rounds]
        own.loglog(rounds, [each.final_model(sigma).epsilon(delta) for each in plans], label="certified: final model")
        own.loglog(rounds, [each.every_round(sigma).epsilon(delta) for each in plans], "--", label="composition")
        own.axvline(accountant.plan.rounds, color="grey", linewidth=0.6)
        own.set(xlabel="rounds", ylabel=f"ε for one {accountant.unit}, δ = {delta:g}", title="This plan")
        own.legend()
        rounds, noise = _up_to(COUNTEREXAMPLE.plan.rounds), COUNTEREXAMPLE_NOISE
        plans = [replanned(COUNTEREXAMPLE, rounds=each) for each in rounds]
        counter.plot(rounds, [each.final_model(noise).mu for each in plans], label="certified")
        paper = np.array([each.paper_mu_no_guarantee(noise) for each in plans])
        counter.plot(rounds, paper, ":", color="C3", label="paper's formula: NO GUARANTEE")
        found, errors = zip(*((each.mu, each.interval()[1] - each.mu) for each in audits.values()), strict=True)
        counter.errorbar(list(audits), found, errors, fmt="ko", markersize=4, capsize=3, label="audit")
        counter.set(xlabel="rounds", ylabel="μ", xscale="log", title="The counterexample")
        counter.legend()


def draw_ablations(gallery: Gallery, accountant: Accountant, sigma: float) -> None:
    plan, factors = accountant.plan, (0.25, 0.5, 1, 2, 4)
    room = 1 / plan.learning_rate - plan.weight_decay
    counts = sorted({max(1, round(accountant.clients * each)) for each in factors})
    steps = sorted({max(1, round(plan.local_steps * each)) for each in factors})
    sweeps = {
        "clients m": {each: replace(accountant, clients=each) for each in counts},
        "local steps K": {each: replanned(accountant, local_steps=each) for each in steps},
        "clip V": {plan.clip * each: replanned(accountant, clip=plan.clip * each) for each in factors},
        "FedProx pull": {each: replanned(accountant, proximal=each) for each in np.linspace(0, room, 6).tolist()},
    }
    caption = "Mu at the same noise as one setting changes. A clip that can bind loses the gain over composition."
    with gallery.draw("ablations", caption, columns=4, panel=(2.4, 2.4)) as panels:
        for axes, (name, sweep) in zip(panels, sweeps.items(), strict=True):
            axes.plot(list(sweep), [each.final_model(sigma).mu for each in sweep.values()], "o-", label="certified")
            axes.plot(list(sweep), [each.every_round(sigma).mu for each in sweep.values()], "x--", label="composition")
            axes.set(xlabel=name, ylabel="μ", ylim=(0, None))
        panels[0].legend()


def draw_gaps(gallery: Gallery, found: Sequence[float], limits: Sequence[float]) -> None:
    caption = "The distance between two runs on neighbouring data that share their noise, and the accountant's limit."
    with gallery.draw("gaps", caption) as (axes,):
        rounds = range(1, len(found) + 1)
        axes.semilogy(rounds, np.minimum(limits, 1e6), label="limit")
        axes.semilogy(rounds, found, label="measured")
        axes.set(xlabel="round", ylabel="distance between the weights")
        axes.legend()


def _up_to(rounds: int) -> list[int]:
    return sorted({round(each) for each in np.geomspace(1, rounds, 24).tolist()})
