import json
import math
from dataclasses import replace

import dp_accounting
import numpy as np
import pytest
import torch
from scipy import optimize

from support.command import exported, tiltyard
from tiltyard.harness import BadInput
from tiltyard.harness.training import Noise, load_tensors
from tiltyard.scenarios.fl_dp import bounds
from tiltyard.scenarios.fl_dp.accountant import Accountant
from tiltyard.scenarios.fl_dp.audit import audit, gap_bounds, gaps
from tiltyard.scenarios.fl_dp.federations import LinearFederation, ModuleFederation
from tiltyard.scenarios.fl_dp.gaussian import GaussianPrivacy
from tiltyard.scenarios.fl_dp.plan import LossFacts, Plan
from tiltyard.scenarios.fl_dp.training import federate, train

CONVEX = LossFacts(smoothness=0.5, convex=True, gradient_bound=math.sqrt(2), records=10)
PLANS = [
    Plan(rounds=30, weight_decay=0.05),
    Plan(rounds=30, weight_decay=0.05, proximal=0.6),
    Plan(rounds=30, local_steps=2, learning_rate=0.2, clip=0.3, shrink=0.7),
    Plan(rounds=30, schedule="inverse", weight_decay=0.1),
]


def some_clients(count=3, rows=10):
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(rows, 4, generator=generator), torch.arange(rows) % 3) for _ in range(count)]


def run_scenario(out, *settings):
    words = [word for each in ("rounds=20", "audit_trials=100", *settings) for word in ("--set", each)]
    return tiltyard("run", "fl-dp", "--out", out, *words)


@pytest.fixture
def no_figures(monkeypatch):
    for name in ("draw_bounds", "draw_ablations"):
        monkeypatch.setattr(f"tiltyard.scenarios.fl_dp.experiment.{name}", lambda *_: None)


def test_a_contraction_gets_the_mu_of_the_exact_gaussian_recursion():
    mean = variance = 0
    for _ in range(12):
        mean, variance = 0.7 * mean + 1, 0.49 * variance + 1
    assert bounds.interpolated([0.7] * 12, [1] * 12) == pytest.approx(mean / variance**0.5)
    assert bounds.unconstrained(0.7, 1, 12) == pytest.approx(2.347752)


def test_an_expansion_gets_composition_and_not_the_closed_form():
    assert bounds.interpolated([1.5] * 12, [1] * 12) == pytest.approx(12**0.5)
    assert bounds.unconstrained(1.5, 1, 12) == pytest.approx(2.218900)


def test_long_runs_neither_overflow_nor_underflow():
    assert bounds.interpolated([3.0] * 3000, [1] * 3000) == pytest.approx(3000**0.5)
    assert bounds.interpolated([0.5] * 3000, [1] * 3000) == pytest.approx(3**0.5)
    assert bounds.interpolated([0.0] * 3000, [1] * 3000) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_is_the_best_that_a_search_over_allowed_shifts_finds(seed):
    rho, gamma = np.random.default_rng(seed).uniform([[0.4], [0.1]], [[1.6], [2]], (2, 6))

    def cost(fractions):
        gap = total = 0
        for stretch, step, fraction in zip(rho, gamma, [*fractions, 1], strict=True):
            gap = stretch * gap + step
            total, gap = total + (fraction * gap) ** 2, (1 - fraction) * gap
        return total**0.5

    best = optimize.minimize(cost, [0.5] * 5, bounds=[(0, 1)] * 5, tol=1e-12).fun
    assert bounds.interpolated(rho.tolist(), gamma.tolist()) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("mu", [0.01, 1, 5, 60])
def test_epsilon_agrees_with_another_library_and_inverts(mu):
    epsilon = GaussianPrivacy(mu).epsilon(1e-5)
    assert epsilon == pytest.approx(dp_accounting.get_epsilon_gaussian(1 / mu, 1e-5), rel=1e-6)
    assert GaussianPrivacy.meeting(epsilon, 1e-5).mu == pytest.approx(mu, rel=1e-5)


def test_the_other_forms_of_the_guarantee_match_their_definitions():
    points = np.linspace(-20, 20, 40_001)
    first, second = (np.exp(-((points - mean) ** 2) / 2) / math.sqrt(2 * math.pi) for mean in (0, 1))
    privacy = GaussianPrivacy(1)
    assert privacy.epsilon(1e-5) == pytest.approx(4.37718, abs=1e-5)
    assert privacy.renyi(3) == pytest.approx(math.log((first**3 / second**2).sum() / 1000) / 2)
    assert privacy.miss_rate(0.05) == pytest.approx(second[points < 1.645].sum() / 1000, abs=1e-3)


@pytest.mark.parametrize("plan", PLANS)
def test_the_noise_for_a_target_meets_it_with_nothing_to_spare(plan):
    accountant = Accountant(plan, 5, CONVEX, "record")
    assert 1.9999 < accountant.final_model(accountant.noise_for(2, 1e-6)).epsilon(1e-6) <= 2


@pytest.mark.parametrize(
    ("plan", "paper", "exact"),
    [
        (Plan(rounds=100, local_steps=5, learning_rate=0.01, clip=1), 2.82, 4.47),
        (Plan(rounds=100, local_steps=20, learning_rate=0.25, clip=1, proximal=2), 7.75, 44.72),
    ],
)
def test_real_runs_on_a_linear_loss_refute_the_papers_formula_and_reach_the_certified_bound(plan, paper, exact):
    accountant = Accountant(plan, 20, LossFacts(smoothness=1))
    found = audit(accountant, 0.05, trials=300)
    assert accountant.paper_mu_no_guarantee(0.05) == pytest.approx(paper, abs=0.01)
    assert accountant.final_model(0.05).mu == pytest.approx(exact, abs=0.01)
    assert found.mu == pytest.approx(exact, rel=0.1)
    assert found.refutes(paper) and not found.refutes(exact)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("unit", ["record", "client"])
def test_the_bound_survives_its_audit_and_covers_the_drift_of_real_neighbours(plan, unit):
    clients = some_clients()
    (inputs, labels), changed = clients[0], 1 if unit == "record" else 10
    other = [(torch.cat([-inputs[:changed], inputs[changed:]]), labels), *clients[1:]]
    one = LinearFederation(clients, 3)
    accountant = Accountant(plan, 3, one.facts, unit)
    assert not audit(accountant, 1).refutes(accountant.final_model(1).mu)
    ratios = np.divide(gaps(one, LinearFederation(other, 3), plan, 1), gap_bounds(accountant))
    assert 0.05 < ratios.max() <= 1


def test_a_concave_loss_reaches_the_bound_for_smooth_losses():
    plan = Plan(rounds=8, local_steps=3, learning_rate=0.1, clip=1000, proximal=0.5, weight_decay=0.2, shrink=0.5)
    rho = Accountant(plan, 1, LossFacts(smoothness=2)).coefficients()[0]
    *_, end = federate(lambda weights: -2 * weights, torch.ones(1), 1, plan, 0, Noise(0))
    assert float(end) == pytest.approx(math.prod(rho))


@pytest.mark.parametrize("loss", [LossFacts(), replace(CONVEX, convex=False), replace(CONVEX, gradient_bound=2)])
def test_no_gain_is_certified_unless_contraction_is_proven(loss):
    assert Accountant(PLANS[0], 3, CONVEX).final_model(1).mu < 0.6 * Accountant(PLANS[0], 3, CONVEX).every_round(1).mu
    accountant = Accountant(PLANS[0], 3, loss)
    assert accountant.final_model(1).mu == pytest.approx(accountant.every_round(1).mu)


def test_the_linear_model_trains_as_autograd_does_on_clients_of_unequal_size():
    clients = [*some_clients(2), *some_clients(1, rows=4)]
    fast = train(LinearFederation(clients, 3), PLANS[1], 0.1, Noise(0))
    slow = train(ModuleFederation(LinearFederation(clients, 3).model, clients), PLANS[1], 0.1, Noise(0))
    torch.testing.assert_close(fast.weight, slow.weight)


def test_a_gradient_that_is_huge_or_no_number_is_held_to_the_clip():
    slopes = torch.tensor([[1e30, 0], [math.nan, 1], [math.inf, 1]])
    (end,) = federate(lambda _: slopes, torch.zeros(2), 3, Plan(rounds=1, local_steps=1, clip=3), 0, Noise(0))
    assert end.tolist() == pytest.approx([-1, 0])


def test_batch_statistics_never_leave_a_client():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 3))
    assert not train(ModuleFederation(model, some_clients()), Plan(rounds=2), 1)[0].running_mean.any()
    federation = ModuleFederation(model, some_clients())
    model.train()
    with pytest.raises(BadInput, match="changes its buffers"):
        train(federation, Plan(rounds=2), 1)


def test_the_shipped_scenario_certifies_less_than_composition_and_marks_the_papers_figure(tmp_path):
    ended = run_scenario(tmp_path, "weight_decay=0.05")
    assert ended.status == 0, ended.said
    rows = {(row["arm"], row["metric"]): row["value"] for row in exported(tmp_path)}
    assert rows["fl-dp", "epsilon"] == pytest.approx(4)
    assert rows["fl-dp", "epsilon"] < rows["composition", "epsilon"] < rows["uploads", "epsilon"]
    assert [metric for arm, metric in rows if arm == "paper-no-guarantee"] == ["client_mu_no_guarantee"]
    assert rows["no-noise", "accuracy"] > 0.5
    assert json.loads((tmp_path / "release/privacy.json").read_text())["epsilon"] is None


def test_a_users_table_and_module_get_secret_noise_and_nothing_unnoised(tmp_path, no_figures):
    lines = [f"{row % 2},{row / 10},{'ab'[row % 2]},site-{row % 3}" for row in range(12)]
    (tmp_path / "rows.csv").write_text("\n".join(["p,q,label,client", *lines]))
    (tmp_path / "net.py").write_text("import torch\ndef make():\n    return torch.nn.Linear(2, 2)\n")
    settings = [f"data={tmp_path}/rows.csv", "feature_columns=[p, q]", f"model={tmp_path}/net.py:make", "rounds=2"]
    for out in ("one", "two"):
        ended = run_scenario(tmp_path / out, *settings, "classes=[b, a]")
        assert ended.status == 0, ended.said
    (one, saved), (two, _) = (
        load_tensors(tmp_path / out / "release/model.safetensors", "fl-dp model") for out in ("one", "two")
    )
    assert saved == {"classes": ["a", "b"]} and not torch.equal(one["weight"], two["weight"])
    assert exported(tmp_path / "one") == exported(tmp_path / "two")
    rows = {(row["arm"], row["metric"]): row["value"] for row in exported(tmp_path / "one")}
    assert rows["fl-dp", "epsilon"] == rows["composition", "epsilon"] == rows["fl-dp", "client_epsilon"]
    assert not {"accuracy", "gap_over_limit"} & {metric for _, metric in rows}
    certificate = json.loads((tmp_path / "one/release/privacy.json").read_text())
    assert (certificate["epsilon"], certificate["clients"]) == (rows["fl-dp", "epsilon"], 3)


def test_both_noisy_arms_train_at_one_epsilon_when_the_noise_is_given(tmp_path, monkeypatch, no_figures):
    noises = []

    def noting(federation, plan, sigma, *_):
        noises.append(sigma)
        return federation.model

    monkeypatch.setattr("tiltyard.scenarios.fl_dp.experiment.train", noting)
    assert run_scenario(tmp_path, "noise=5", "weight_decay=0.05").status == 0
    rows = {(row["arm"], row["metric"]): row["value"] for row in exported(tmp_path)}
    assert noises == pytest.approx([5, 5 * rows["composition", "mu"] / rows["fl-dp", "mu"], 0])


def test_a_table_of_numbers_is_told_to_name_its_columns(tmp_path):
    (tmp_path / "rows.csv").write_text("age,label\n31,a\n45,b\n")
    ended = run_scenario(tmp_path / "out", f"data={tmp_path}/rows.csv")
    assert ended.status == 2 and "feature_columns=" in ended.said


def test_a_trainer_that_adds_too_little_noise_fails_the_run(tmp_path, monkeypatch):
    normal = Noise.normal
    monkeypatch.setattr(Noise, "normal", lambda self, *shape: 0.85 * normal(self, *shape))
    ended = run_scenario(tmp_path, "audit_trials=1000")
    assert ended.status == 3 and "Nothing is certified" in ended.said
    assert not (tmp_path / "release").exists()


@pytest.mark.parametrize(
    ("arrays", "setting", "message"),
    [
        ({}, "proximal=2", "must be at most 1"),
        ({}, "seeds=2", "spend the budget again"),
        ({}, "clients=500", "cannot fill 500 clients"),
        ({}, "delta=0.01", "well below one over"),
        ({"y": np.zeros(200)}, "seed=0", "at least two classes"),
        ({"y": np.arange(200) / 3}, "seed=0", "holds fractions"),
        ({"client": np.zeros(3)}, "seed=0", "one client if any"),
        ({"x_test": np.ones((2, 5)), "y_test": np.ones(2)}, "seed=0", "a test row has shape"),
    ],
)
def test_bad_input_is_refused_before_training(tmp_path, arrays, setting, message):
    np.savez(tmp_path / "rows.npz", **{"x": np.ones((200, 3)), "y": np.arange(200) % 2} | arrays)
    ended = run_scenario(tmp_path / "out", f"data={tmp_path}/rows.npz", *["classes=[0, 1]"] * (not arrays), setting)
    assert ended.status == 2 and message in ended.said


def test_two_spellings_of_a_client_are_refused(tmp_path):
    (tmp_path / "rows.csv").write_text("client,text,label\nZo\xeb,tea,a\nZoe\u0308,jam,b\n", encoding="utf-8")
    ended = run_scenario(tmp_path / "out", f"data={tmp_path}/rows.csv")
    assert ended.status == 2 and "is also written" in ended.said
