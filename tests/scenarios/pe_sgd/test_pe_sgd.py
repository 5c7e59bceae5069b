import json
import math

import dp_accounting
import numpy as np
import pytest
import torch
from peft import PeftModel

from support.command import exported, tiltyard
from support.tiny_model import save_tiny_model
from tiltyard.harness import BadInput, load
from tiltyard.harness.training import Noise, load_language_model, trainable, with_lora
from tiltyard.scenarios.pe_sgd import accounting, tuner
from tiltyard.scenarios.pe_sgd.accounting import Budget, calibrate
from tiltyard.scenarios.pe_sgd.data import read_texts
from tiltyard.scenarios.pe_sgd.gradients import all_gradients
from tiltyard.scenarios.pe_sgd.mechanism import Subspace, noisy_coefficients, poisson_sample, survivors, unit_sum
from tiltyard.scenarios.pe_sgd.settings import Settings
from tiltyard.scenarios.pe_sgd.tuner import PrivateTuner

SMALL = {"domain": "Notes.", "steps": 2, "survivors": 2, "max_tokens": 8, "lora_rank": 2, "sample_rate": 0.5}
TEXTS = [f"note {number} of a patient" for number in range(8)]


def rows(count, width, seed=0):
    return torch.randn(count, width, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), num_hidden_layers=1)


@pytest.fixture(scope="module")
def private_tuner(folder):
    return PrivateTuner(*load_language_model(folder, dtype=torch.float32), Settings(**SMALL))


def run_scenario(out, folder, **settings):
    words = [
        word for pair in (SMALL | {"model": folder} | settings).items() for word in ("--set", "{}={}".format(*pair))
    ]
    return tiltyard("run", "pe-sgd", "--out", out, *words)


def test_coefficients_are_the_least_squares_fit():
    basis, private = rows(5, 40), rows(3, 40, 1)
    subspace = Subspace(basis)
    expected = np.linalg.lstsq(basis.T, private.T)[0].T
    np.testing.assert_allclose(subspace.solve(subspace.products(private)), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6, 1e200, math.inf, math.nan])
def test_one_text_moves_the_sum_by_at_most_one_even_in_a_degenerate_subspace(scale):
    subspace, private = Subspace(rows(3, 40).repeat(2, 1)), rows(4, 40, 1)
    more = torch.cat([private, scale * rows(1, 40, 2)])
    without, within = (noisy_coefficients(subspace, [each], 0, Noise(0)) for each in (private, more))
    assert (within - without).norm() <= 1 + 1e-9
    assert (unit_sum(more) - unit_sum(private)).norm() == pytest.approx(1 if scale <= 1e6 else 0)


@pytest.mark.parametrize(("on", "power"), [("coefficients", 0), ("gradient", -1), ("products", -2)])
def test_an_empty_batch_gives_noise_of_the_stated_covariance(on, power):
    basis, noise = rows(3, 6), Noise(0)
    subspace = Subspace(basis)
    updates = torch.stack([subspace.combine(noisy_coefficients(subspace, [], 2, noise, on)) for _ in range(2000)])
    expected = 4 * basis.T @ torch.linalg.matrix_power(basis @ basis.T, power) @ basis
    assert (updates.T.cov() - expected).norm() < 0.1 * expected.norm()
    assert torch.linalg.matrix_rank(torch.cat([basis, updates])) == 3


def test_a_batch_is_a_poisson_sample():
    noise = Noise(0)
    sizes = [len(poisson_sample(50, 0.2, noise)) for _ in range(2000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((10, 8), rel=0.08)


@pytest.mark.parametrize(("rule", "chance"), [("softmax", 1 / (1 + math.exp(-2))), ("proportional", 0.75)])
def test_survivors_follow_the_size_of_their_coefficients(rule, chance):
    torch.manual_seed(0)
    drawn = [survivors(torch.tensor([1.0, -3.0]), 1, rule)[0] for _ in range(2000)]
    assert np.mean(drawn) == pytest.approx(chance, abs=0.03)


def test_the_papers_setting_needs_the_known_noise_and_both_accountants_agree():
    budget = calibrate(1, 1e-5, 0.2, 10)
    assert budget.noise_multiplier == pytest.approx(2.85, abs=0.01)
    assert budget.epsilon_dp_accounting == pytest.approx(0.989, abs=0.003)
    assert budget.epsilon_dp_accounting < budget.epsilon_opacus == budget.epsilon <= 1


def test_without_sampling_epsilon_is_that_of_one_gaussian():
    exact = dp_accounting.get_epsilon_gaussian(8 / 2, 1e-5)
    assert exact <= Budget(8, 1, 2, 1e-5).times(2).epsilon < exact + 0.02


def test_an_accountant_that_understates_is_overruled(monkeypatch):
    monkeypatch.setattr(accounting, "_by_opacus", lambda _: 0.1)
    assert Budget(2.85, 0.2, 10, 1e-5).epsilon > 0.98


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_batched_gradients_are_those_of_each_text_alone(tmp_path, kind):
    model = with_lora(load_language_model(save_tiny_model(tmp_path, kind=kind), dtype=torch.float32)[0], 2).eval()
    for weight in trainable(model):
        torch.nn.init.normal_(weight, std=0.1)
    texts = [list(range(3, 3 + length)) for length in (2, 12, 5, 9, 4)]
    for tokens, found in zip(texts, all_gradients(model, texts, 2), strict=True):
        loss = model(input_ids=torch.tensor([tokens]), labels=torch.tensor([tokens])).loss
        expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, trainable(model))])
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_a_texts_gradient_in_bfloat16_does_not_depend_on_its_neighbours(folder):
    model = with_lora(load_language_model(folder, dtype=torch.bfloat16)[0], 2).eval()
    texts = [list(range(3, 3 + length)) for length in (30, 7, 8, 6)]
    assert torch.equal(all_gradients(model, texts, 4)[-1], all_gradients(model, texts[-1:], 4)[0])


@pytest.mark.parametrize("variant", ["pe-sgd", "dp-sgd"])
def test_with_the_noisy_sums_held_fixed_nothing_released_depends_on_the_texts(private_tuner, monkeypatch, variant):
    def fixed(batches, zero, sigma, noise):
        list(batches)
        return rows(1, len(zero))[0]

    for module in ("tuner", "mechanism"):
        monkeypatch.setattr(f"tiltyard.scenarios.pe_sgd.{module}.noisy_sum", fixed)
    one = private_tuner.train(TEXTS, variant, Noise(1))
    other = private_tuner.train(["something else"] * len(TEXTS), variant, Noise(2))
    assert one.synthetic == other.synthetic and torch.equal(one.weights, other.weights)


def test_an_empty_batch_takes_a_step_scaled_by_the_expected_size(private_tuner, monkeypatch):
    updates = []
    monkeypatch.setattr(tuner, "poisson_sample", lambda *_: [])
    monkeypatch.setattr(private_tuner, "_step", lambda _, update: updates.append(update))
    private_tuner.train(TEXTS, "dp-sgd", Noise(0))
    assert [float(each.std()) for each in updates] == pytest.approx(
        [private_tuner.budget.noise_multiplier / 4] * 2, rel=0.06
    )


@pytest.mark.parametrize(
    ("variant", "kept"),
    [
        ("pe-sgd", True),
        ("noisy-products", True),
        ("regenerated", False),
        ("fixed-subspace", None),
        ("projected-dp-sgd", None),
    ],
)
def test_only_evolving_variants_change_their_synthetic_texts(private_tuner, variant, kept):
    first, last = private_tuner.warm_up(), private_tuner.train(TEXTS, variant, Noise(0)).synthetic
    assert len(last) == 4 and (last == first) == (kept is None)
    assert kept is not False or not set(first) & set(last)


def test_with_little_noise_the_private_texts_are_learnt(folder):
    settings = Settings(**SMALL | {"survivors": 8, "learning_rate": 0.01})
    learner = PrivateTuner(*load_language_model(folder, dtype=torch.float32), settings)
    learner.budget = Budget(1e-3, 0.5, 2, 1e-5)
    learner.warm_up()
    before = np.mean(learner.losses(TEXTS))
    learner.train(TEXTS, "pe-sgd", Noise(0))
    assert np.mean(learner.losses(TEXTS)) < before - 0.05


def test_a_users_csv_gets_secret_noise_and_a_release_that_loads(tmp_path, folder):
    (tmp_path / "notes.csv").write_text("who,text\n" + "".join(f"{len(text) % 2},{text}\n" for text in TEXTS))
    (tmp_path / "test.jsonl").write_text('{"text": "a public note"}\n{"text": "another"}\n')
    data = {"data": tmp_path / "notes.csv", "test_data": tmp_path / "test.jsonl", "person_column": "who"}
    for out, arms in {"one": "[base, dp-sgd, pe-sgd]", "two": "pe-sgd"}.items():
        ended = run_scenario(tmp_path / out, folder, arms=arms, merge=out == "two", **data)
        assert ended.status == 0, ended.said
    one, two = (tmp_path / out / "release/pe-sgd-seed-0" for out in ("one", "two"))
    assert (one / "adapter_model.safetensors").read_bytes() != (two / "adapter_model.safetensors").read_bytes()
    found = {(row["arm"], row["metric"]): row["value"] for row in exported(tmp_path / "one")}
    assert json.loads((one / "privacy.json").read_text())["epsilon"] == found["all-together", "epsilon"] <= 1
    assert found["pe-sgd", "epsilon"] < 0.8 and ("dp-sgd", "test_loss") in found
    report = (tmp_path / "one/report.html").read_text()
    assert not any(stage.name[-8:] in report for stage in (tmp_path / "one/stages").iterdir())
    assert not any(b"patient" in file.read_bytes() for file in (tmp_path / "one").rglob("*") if file.is_file())
    tokens = torch.tensor([[5, 6, 7]])
    base, merged = (load_language_model(each, dtype=torch.float32)[0] for each in (folder, two / "merged"))
    before = base(tokens).logits
    adapted = PeftModel.from_pretrained(base, two)(tokens).logits
    torch.testing.assert_close(merged(tokens).logits, adapted, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(before, adapted, atol=1e-3)


def test_on_private_data_one_arm_trains_by_default_and_each_certificate_covers_the_whole_release(tmp_path, folder):
    (data := tmp_path / "notes.jsonl").write_text("".join(json.dumps({"text": each}) + "\n" for each in TEXTS))
    for seeds, names in ((1, ["pe-sgd-seed-0"]), (2, ["pe-sgd-seed-0", "pe-sgd-seed-1"])):
        ended = run_scenario(tmp_path / "out", folder, data=data, seeds=seeds, max_tokens=2)
        assert ended.status == 0, ended.said
        adapters = sorted((tmp_path / "out/release").iterdir())
        assert [each.name for each in adapters] == names
        certificates = [json.loads((each / "privacy.json").read_text()) for each in adapters]
        accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
        for each in certificates:
            noise = dp_accounting.GaussianDpEvent(each["noise_multiplier"])
            accountant.compose(dp_accounting.PoissonSampledDpEvent(each["sample_rate"], noise), each["steps"])
        assert all(0.95 < accountant.get_epsilon(1e-5) <= each["epsilon"] <= 1 for each in certificates)


def test_public_data_is_compared_with_dp_sgd_by_default():
    assert load("pe-sgd").all_arms == ["base", "warm-up", "dp-sgd", "fixed-subspace", "pe-sgd"]


def test_a_release_holds_no_adapter_of_an_earlier_run(tmp_path, folder):
    for arms in ("dp-sgd", "fixed-subspace"):
        ended = run_scenario(tmp_path, folder, arms=arms, max_tokens=2)
        assert ended.status == 0, ended.said
    assert [each.name for each in (tmp_path / "release").iterdir()] == ["fixed-subspace-seed-0"]


def test_seeded_noise_certifies_nothing(tmp_path, private_tuner):
    private_tuner.train(TEXTS, "dp-sgd", Noise(0)).save(tmp_path / "adapter")
    assert json.loads((tmp_path / "adapter/privacy.json").read_text())["epsilon"] is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain": '" "'}, "say in one public line"),
        ({"test_data": "notes.jsonl"}, "also in the private data"),
        ({"delta": 0.01}, "publishing one of the 120 texts"),
        ({"text_column": "txt"}, 'Did you mean "text"'),
        ({"epsilon": 0}, "epsilon"),
        ({"max_tokens": 4000}, "the model has 4096"),
        ({"lora_modules": "embed_tokens", "arms": "dp-sgd"}, "only linear layers"),
    ],
)
def test_bad_input_is_refused(tmp_path, folder, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"text": each}) + "\n" for each in TEXTS * 15))
    ended = run_scenario(tmp_path / "out", folder, data="notes.jsonl", **settings)
    assert ended.status == 2 and message in ended.said


def test_one_person_never_counts_as_two(tmp_path):
    def read(*people):
        lines = (json.dumps({"who": who, "text": text}) for who, text in zip(people, TEXTS, strict=False))
        (tmp_path / "notes.jsonl").write_text("\n".join(lines))
        settings = {"data": str(tmp_path / "notes.jsonl"), "domain": "Notes.", "person_column": "who"}
        return read_texts(load("pe-sgd", settings)).private

    assert read("ann", "ann ", 7, "7") == [TEXTS[0], TEXTS[2]]
    with pytest.raises(BadInput, match="'Ann' is also written 'ann'"):
        read("ann", "Ann")
