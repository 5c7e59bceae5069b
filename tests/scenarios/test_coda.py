import sys
from types import SimpleNamespace

import diffusers
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from support.command import exported, tiltyard
from support.diffusion import tiny_pipeline
from tiltyard.harness import BadInput, load
from tiltyard.harness.methods import Images, load_images
from tiltyard.scenarios.coda.discovery import discover
from tiltyard.scenarios.coda.distillation import distill, save_folder
from tiltyard.scenarios.coda.generator import Generator
from tiltyard.scenarios.coda.settings import Discovery, Prior, Steering
from tiltyard.scenarios.coda.small_model import SmallPipeline
from tiltyard.scenarios.coda.steering import corrected

# diffusers' schedulers pass a tensor to numpy.array, which NumPy 2 warns about.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
# UMAP compiles for a minute or more in every process.
PCA = Discovery(reduction="pca", min_cluster_size=8)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def blobs(sizes, outliers=0):
    chance = np.random.default_rng(0)
    centers = 20 * np.eye(6)[: len(sizes)]
    points = [chance.normal(center, 0.5, (size, 6)) for center, size in zip(centers, sizes, strict=True)]
    return np.concatenate([*points, chance.uniform(-40, 60, (outliers, 6))]), np.repeat(
        [*range(len(sizes)), -1], [*sizes, outliers]
    )


def test_discovery_picks_one_member_of_each_blob_and_no_outlier():
    points, blob = blobs([30, 20, 25, 15], outliers=6)
    assert sorted(blob[discover(points, 4, PCA)]) == [0, 1, 2, 3]
    assert sorted(blob[discover(points, 2, PCA)]) == [0, 2]


@pytest.mark.parametrize(("outliers", "count"), [(0, 3), (0, 7), (0, 39), (0, 40), (30, 5), (30, 20)])
def test_discovery_returns_exactly_as_many_different_members_as_asked(outliers, count):
    points, _ = blobs([20, 20], outliers)
    doubled = np.concatenate([points, points])
    rows = discover(doubled, count, PCA)
    assert len(rows) == len(np.unique(doubled[rows], axis=0)) == count


def test_discovery_keeps_the_number_of_threads_that_umap_changes(monkeypatch):
    threads = torch.get_num_threads()
    scripted = SimpleNamespace(fit_transform=lambda points: torch.set_num_threads(threads + 1) or points)
    monkeypatch.setitem(sys.modules, "umap.umap_", SimpleNamespace(UMAP=lambda *_, **__: scripted))
    discover(blobs([20, 20])[0], 2)
    assert torch.get_num_threads() == threads


def test_discovery_refuses_too_few_different_images():
    with pytest.raises(BadInput, match="cannot choose 3 of 1 different"):
        discover(np.ones((50, 4)), 3, PCA)


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample", "flow_prediction"])
def test_the_correction_moves_the_schedulers_own_clean_guess(prediction):
    flow = prediction == "flow_prediction"
    scheduler = diffusers.DPMSolverMultistepScheduler(prediction_type=prediction, use_flow_sigmas=flow)
    scheduler.set_timesteps(10)
    scheduler._step_index, sigma = 6, float(scheduler.sigmas[6])
    output, noisy, target = torch.randn(3, 2, 4)
    before = scheduler.convert_model_output(output, sample=noisy)
    after = scheduler.convert_model_output(corrected(output, noisy, target, prediction, sigma, 0.05), sample=noisy)
    assert_close(after - before, 0.05 * (sigma / (1 - sigma) if flow else sigma) * (target - before))
    assert_close(corrected(output, noisy, before, prediction, sigma, 0.05), output)


def test_the_stand_in_denoises_as_a_dense_gaussian_does(monkeypatch):
    monkeypatch.setattr(Prior, "ROTATION", 0)
    images, noisy, sigma = torch.rand(10, 1, 4, 4), torch.randn(3, 1, 4, 4), 0.7
    points, labels = 2 * images.flatten(1) - 1, torch.zeros(10, dtype=torch.long)
    covariance = points.T.cov(correction=0) + Prior.VARIANCE * torch.eye(16)
    offsets = noisy.flatten(1) * (1 + sigma**2) ** 0.5 - points.mean(0)
    expected = points.mean(0) + offsets @ torch.linalg.solve(covariance + sigma**2 * torch.eye(16), covariance)
    assert_close(SmallPipeline(images, labels, ["any"]).unet(noisy, sigma, labels[:3])[0].flatten(1), expected)


def test_only_the_stand_in_has_steering_of_its_own():
    def steering(**overrides):
        found = load("coda", overrides).steering
        return found.guidance, found.strength

    assert [steering(), steering(generator="any")] == [(1, 1), (5, 0.05)]
    assert [steering(steering={"guidance": 5}), steering(steering={"strength": 0})] == [(5, 0.2), (1, 0)]


def test_a_stronger_pull_ends_nearer():
    pipeline = SmallPipeline(torch.rand(50, 1, 4, 4), torch.zeros(50), ["any"])
    target = torch.full((20, 1, 4, 4), 0.9)
    drawn = [Generator(pipeline).generate(["any"] * 20, target, Steering(strength=each)) for each in (0, 0.01, 0.05)]
    far, nearer, nearest = ((each - target).norm() for each in drawn)
    assert far > nearer > nearest


def test_the_small_model_draws_the_class_that_it_is_asked_for():
    labels = torch.arange(64) % 2
    images = (0.2 + 0.6 * labels.view(-1, 1, 1, 1)).expand(-1, 1, 4, 4)
    pipeline = SmallPipeline(images, labels, ["dark", "light"])
    drawn = Generator(pipeline).generate(["dark", "light"], images[[1, 0]], Steering(strength=0, guidance=1))
    assert drawn[0].mean() < 0.4 < 0.6 < drawn[1].mean()


@pytest.mark.parametrize("kind", ["plain", "xl", "flow"])
def test_a_diffusers_pipeline_is_unchanged_at_strength_zero_and_else_ends_nearer(kind):
    pipeline, target = tiny_pipeline(kind), torch.rand(1, 3, 16, 16)
    pipeline.set_progress_bar_config(disable=True)
    generator, decode, decoded = Generator(pipeline), pipeline.vae.decode, []
    pipeline.vae.decode = lambda latents, **options: decoded.append(latents) or decode(latents, **options)
    plain = generator.generate(["cat"], target, Steering(strength=0, steps=4))
    generator.generate(["cat"], target, Steering(strength=0.02, steps=4))
    seed = [torch.Generator().manual_seed(0)]
    stock = pipeline(["cat"], num_inference_steps=4, guidance_scale=5, generator=seed, output_type="pt").images
    assert torch.equal(plain, stock)
    mode = pipeline.vae.encode(2 * target - 1).latent_dist.mode()
    assert (decoded[1] - mode).norm() < 0.9 * (decoded[0] - mode).norm()
    # The pipeline's own unscaling must undo the scaling in `encode`.
    pipeline.scheduler.step = lambda *_, **__: (generator.encode(target),)
    pipeline(["cat"], num_inference_steps=1, output_type="pt")
    assert_close(decoded[-1], mode)


def test_distilled_images_keep_their_classes_and_stay_in_their_folder(tmp_path):
    names = ["../up", "T-shirt/top"]
    images = Images(torch.rand(12, 1, 4, 4), torch.arange(12) % 2, names, torch.zeros(12, dtype=torch.bool))
    real, drawn = distill(
        images, Generator(SmallPipeline(images.pixels, images.labels, names)), 2, PCA, Steering(steps=2)
    )
    assert all(
        (images.pixels[images.labels == c] == x).flatten(1).all(1).any()
        for x, c in zip(real.pixels, real.labels, strict=True)
    )
    save_folder(drawn, tmp_path / "out")
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    assert_close(load_images(tmp_path / "out", channels=1).pixels, drawn.pixels, atol=0.003, rtol=0)
    with pytest.raises(BadInput, match="not empty"):
        save_folder(drawn, tmp_path / "out")


def run(tmp_path, *settings):
    return tiltyard("run", "coda", *(word for each in settings for word in ("--set", each)), "--out", tmp_path / "run")


def test_the_scenario_distills_a_folder_with_a_saved_pipeline(tmp_path):
    tiny_pipeline("plain").save_pretrained(tmp_path / "model")
    labels = torch.arange(24) % 2
    pixels = torch.rand(24, 3, 8, 8) / 4 + 0.7 * labels.view(-1, 1, 1, 1)
    save_folder(Images(pixels, labels, ["dark", "light"], labels < 0), tmp_path / "images")
    settings = [f"data={tmp_path / 'images'}", f"generator={tmp_path / 'model'}", "size=8", "per_class=2"]
    settings += ["discovery.reduction=pca", "steering.steps=2", "classifier_steps=25", "arms=[representatives, coda]"]
    ended = run(tmp_path, *settings)
    assert ended.status == 0, ended.said
    rows = {(row["arm"], row["metric"]): row["value"] for row in exported(tmp_path / "run")}
    assert rows["representatives", "accuracy"] == 1
    assert rows["coda", "gain_over_representatives"] == pytest.approx(rows["coda", "accuracy"] - 1)
    assert load_images(tmp_path / "run" / "distilled" / "coda").labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("per_class=500", 'the class "0" has'), ("prompt=a digit", "prompt"), ("size=128", "Set a `generator`")],
)
def test_bad_settings_are_refused(tmp_path, setting, message):
    ended = run(tmp_path, setting, "limit=100")
    assert ended.status == 2
    assert message in ended.said
