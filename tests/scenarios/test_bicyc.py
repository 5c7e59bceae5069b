import csv

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import mahalanobis
from torch import nn
from torch.testing import assert_close

from support.command import exported, tiltyard
from tiltyard.harness import BadInput
from tiltyard.harness.training import load_tensors, save_tensors
from tiltyard.scenarios.bicyc.gaussians import Gaussians
from tiltyard.scenarios.bicyc.learner import _KIND, Learner
from tiltyard.scenarios.bicyc.losses import Projectors, collapse_loss
from tiltyard.scenarios.bicyc.scores import accuracy_matrix, forgetting
from tiltyard.scenarios.bicyc.settings import Learning

QUICK = Learning(features=4, projector_width=16, steps=4, adapter_steps=4, batch_size=16, samples=50)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def encoder():
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU())


def task(classes, each=20):
    labels = torch.tensor(classes).repeat_interleave(each)
    return 5 * torch.eye(8)[labels] + torch.randn(len(labels), 8) / 2, labels


def whitened(rows, width):
    return torch.linalg.qr(torch.randn(rows, width)).Q * rows**0.5


@pytest.mark.parametrize(
    ("term", "reached"),
    [
        ("backward", {"encoder", "distiller"}),
        ("forward", {"adapter"}),
        ("new cycle", {"adapter"}),
        ("old cycle", {"distiller"}),
    ],
)
def test_each_loss_reaches_only_its_own_parts(term, reached):
    parts = {name: nn.Linear(3, 3) for name in ("encoder", "adapter", "distiller")}
    new = parts["encoder"](torch.randn(9, 3))
    Projectors(parts["adapter"], parts["distiller"]).losses(new, torch.randn(9, 3))[term].backward()
    assert {name for name, part in parts.items() if part.weight.grad is not None} == reached


def test_the_cycle_loss_of_linear_maps_is_their_distance_from_being_inverses():
    adapter, distiller, features = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False), whitened(50, 4)
    losses = Projectors(adapter, distiller).losses(features, features)
    assert_close(4 * losses["new cycle"], (adapter.weight @ distiller.weight - torch.eye(4)).square().sum())
    assert_close(4 * losses["old cycle"], (distiller.weight @ adapter.weight - torch.eye(4)).square().sum())


def test_the_collapse_loss_counts_directions_that_are_lost():
    spread = 3 * whitened(50, 4)
    assert collapse_loss(spread) == -1
    assert collapse_loss(spread[:, [0, 1, 0, 1]]).item() == pytest.approx(-0.5, abs=0.01)


def test_an_affine_adapter_moves_gaussians_as_the_closed_form_says():
    adapter = nn.Linear(3, 3).requires_grad_(False)
    before = Gaussians.fit(torch.randn(12, 3) + 2, torch.tensor([7] * 10 + [9] * 2))
    after, weight = before.moved(adapter, 100_000), adapter.weight.double()
    assert_close(after.means, before.means @ weight.T + adapter.bias, atol=0.02, rtol=0)
    assert_close(after.covariances, weight @ before.covariances @ weight.T, atol=0.02, rtol=0)


def test_distances_are_scipys_mahalanobis_after_shrinkage():
    features, point = torch.randn(30, 3).double() * torch.tensor([1, 2, 5]), torch.ones(1, 3)
    gaussians, covariance = Gaussians.fit(features, torch.zeros(30).long()), np.cov(features.numpy().T)
    covariance += 3 * covariance.diagonal().mean() * np.eye(3)
    mean = features.mean(0).numpy()
    assert gaussians.distances(point, 3).item() == pytest.approx(
        mahalanobis([1] * 3, mean, np.linalg.inv(covariance)) ** 2
    )
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    expected = mahalanobis([3**-0.5] * 3, mean / np.linalg.norm(mean), np.linalg.inv(correlation)) ** 2
    assert gaussians.distances(point, 3, normalize=True).item() == pytest.approx(expected)


def test_forgetting_is_the_drop_from_each_tasks_best():
    correct = np.array([[1, 0, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0], [0, 0, 1, 0, 1, 1]], bool)
    tasks = np.repeat([0, 1, 2], 2)
    np.testing.assert_array_equal(accuracy_matrix(correct, tasks), [[0.5, np.nan, np.nan], [1, 1, np.nan], [0, 0.5, 1]])
    assert forgetting(correct, tasks).mean() == 0.75


def test_moved_gaussians_end_nearer_to_the_old_classes_than_stale_ones():
    first, second, errors = task([0, 1], 60), task([2, 3], 60), {}
    # Shared directions let the adapter learn, from new classes, how the old ones drift.
    second = (second[0] + 3 * torch.randn(120, 8) * (torch.arange(8) < 2), second[1])
    for variant in ("fine-tuning", "stale", "one-way", "bicyc"):
        torch.manual_seed(1)
        settings = QUICK.model_copy(update={"steps": 40, "adapter_steps": 60, "learning_rate": 0.02, "samples": 500})
        learner = Learner(nn.Linear(8, 4), 4, settings, variant)
        learner.learn(*first)
        learner.learn(*second)
        errors[variant] = (
            learner.gaussians.means[:2] - Gaussians.fit(learner.features(first[0]), first[1]).means
        ).norm()
    assert max(errors["bicyc"], errors["one-way"]) < min(errors["stale"], errors["fine-tuning"])


def test_every_variant_gives_its_adapter_as_many_steps(monkeypatch):
    counts = {}
    for variant in ("one-way", "no-cycle", "bicyc"):
        learner, steps = Learner(encoder(), 16, QUICK, variant), []
        learner.learn(*task([0, 1]))
        adapter = nn.Linear(4, 4)
        adapter.weight.register_post_accumulate_grad_hook(lambda _, steps=steps: steps.append(1))
        monkeypatch.setattr(learner, "_projector", iter([adapter, nn.Linear(4, 4)]).__next__)
        learner.learn(*task([2, 3]))
        counts[variant] = len(steps)
    assert set(counts.values()) == {QUICK.steps + QUICK.adapter_steps}


def test_the_saved_state_does_not_grow_with_examples_and_learning_goes_on_from_it(tmp_path):
    for each in (10, 200):
        learner = Learner(encoder(), 16, QUICK)
        learner.learn(*task([5, 2], each))
        learner.save(tmp_path / f"{each}")
    assert (tmp_path / "10").stat().st_size == (tmp_path / "200").stat().st_size
    loaded, second = Learner.load(tmp_path / "200", encoder()), task([0, 7])
    for each in (learner, loaded):
        each.learn(*second)
    assert_close(vars(loaded.gaussians), vars(learner.gaussians))
    assert loaded.gaussians.labels.tolist() == [2, 5, 0, 7]
    with pytest.raises(BadInput, match="other layers"):
        Learner.load(tmp_path / "200", nn.Linear(8, 16))


def test_a_saved_state_that_holds_the_weights_of_its_losses_opens(tmp_path):
    learner, path = Learner(encoder(), 16, QUICK), tmp_path / "state"
    learner.learn(*task([5, 2]))
    learner.save(path)
    tensors, stored = load_tensors(path, _KIND)
    stored["learning"] |= {"collapse_weight": 1, "alignment_weight": 5, "pair_weight": 0.05}
    save_tensors(path, _KIND, tensors, stored)
    assert_close(vars(Learner.load(path, encoder()).gaussians), vars(learner.gaussians))


def test_bad_tasks_are_refused_before_the_encoder_changes():
    learner = Learner(encoder(), 16, QUICK)
    learner.learn(*task([0, 1]))
    before = {name: each.clone() for name, each in learner.network.state_dict().items()}
    for bad, message in [
        (task([1, 2]), "earlier task"),
        (task([2], 3), "more examples"),
        (task(range(2, 8), 1), "two"),
    ]:
        with pytest.raises(BadInput, match=message):
            learner.learn(*bad)
    learner.predict(task([0])[0])
    assert_close(learner.network.state_dict(), before)
    with pytest.raises(BadInput, match="no weights to train"):
        Learner(encoder().requires_grad_(False), 16)


def run(tmp_path, *settings):
    return tiltyard("run", "bicyc", *(word for each in settings for word in ("--set", each)), "--out", tmp_path / "run")


def test_the_scenario_takes_a_folder_the_users_encoder_and_an_order(tmp_path):
    for shade, name in enumerate(["ant", "bee", "cat", "dog"]):
        (tmp_path / "images" / name).mkdir(parents=True)
        for index in range(12):
            pixels = np.random.default_rng([shade, index]).integers(60, size=(8, 8, 3)) + 60 * shade
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "images" / name / f"{index}.png")
    code = "from torch import nn\ndef make():\n    return nn.Sequential(nn.Conv2d(3, 4, 7), nn.Flatten())\n"
    (tmp_path / "own.py").write_text(code)
    learning = "learning={features: 3, steps: 3, adapter_steps: 3, samples: 50, rotations: true}"
    settings = [f"data={tmp_path / 'images'}", f"encoder={tmp_path / 'own.py'}:make", "order=[[dog, ant], [bee]]"]
    ended = run(tmp_path, *settings, learning, "seeds=1", "arms=[bicyc, joint]")
    assert ended.status == 0, ended.said
    with (tmp_path / "run" / "accuracy-matrix.csv").open() as file:
        first, kept, second = (float(row["accuracy"]) for row in csv.DictReader(file))
    rows = {row["metric"]: row for row in exported(tmp_path / "run") if row["arm"] == "bicyc"}
    assert rows["final_accuracy"]["n"] == 9
    assert rows["final_accuracy"]["value"] == pytest.approx((2 * kept + second) / 3)
    assert rows["forgetting"]["value"] == pytest.approx(first - kept)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tasks=11", "only 10 classes"),
        ("order=[[0], [0]]", "twice"),
        ("learning.batch_size=16", "more than `features`"),
    ],
)
def test_bad_settings_are_refused(tmp_path, setting, message):
    ended = run(tmp_path, setting, "limit=400")
    assert ended.status == 2
    assert message in ended.said
