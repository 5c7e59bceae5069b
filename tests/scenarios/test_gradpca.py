import csv

import numpy as np
import pytest
import torch
from sklearn.covariance import LedoitWolf
from sklearn.neighbors import NearestNeighbors
from torch import nn
from torch.nn.functional import normalize, one_hot
from torch.testing import assert_close

from support.pictures import run_method, save_tiny_vit, write_colours
from support.tiny_model import tiny_tokenizer
from tiltyard.harness import BadInput
from tiltyard.harness.methods import SmallCNN
from tiltyard.scenarios.gradpca.baselines import knn, mahalanobis
from tiltyard.scenarios.gradpca.detector import GradPCA
from tiltyard.scenarios.gradpca.gradients import Gradients, parameter_names
from tiltyard.scenarios.gradpca.models import BagOfWords, Probe
from tiltyard.scenarios.gradpca.subspace import principal_subspace, share_within

LABELS = torch.arange(40) % 4
WORDS = {"fruit": "apple pear plum fig", "tool": "saw drill axe file", "town": "rome oslo lima bern"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, 4))


@pytest.fixture
def inputs():
    return torch.randn(40, 6) + 3 * one_hot(LABELS, 6)


def test_the_subspace_is_that_of_a_direct_svd():
    means = torch.randn(5, 30, dtype=torch.float64) * torch.tensor([9, 5, 3, 0.01, 0.01])[:, None]
    _, values, rows = torch.linalg.svd(means - means.mean(0))
    assert values[:3].square().sum() > 0.99 * values.square().sum() > values[:2].square().sum()
    for trace, kept in [(0.99, 3), (1, 4)]:
        centre, basis = principal_subspace(means, trace)
        assert_close(basis @ basis.T, torch.eye(kept).double())
        assert_close(basis.T @ basis, rows[:kept].T @ rows[:kept])
    assert_close(share_within(means, centre, basis), torch.ones(5).double())
    assert share_within(torch.stack([centre, centre * torch.nan]), centre, basis).tolist() == [0, 0]


def test_the_heads_gradient_is_the_features_in_the_winning_row(model, inputs):
    found = Gradients(model, ["3.weight", "3.bias"]).each(inputs)
    assert model.training
    winners = one_hot(model.eval()(inputs).argmax(1), 4).float()
    assert_close(found, torch.cat([(winners[..., None] * model[:3](inputs)[:, None]).flatten(1), winners], 1))


def test_summed_logits_at_the_head_are_pca_on_the_features(model, inputs):
    scores = GradPCA.fit(model, inputs, LABELS, ["3"], reduction="sum", trace=1).score(inputs)
    features = model.eval()[:3](inputs).detach()
    means = torch.stack([features[label::4].mean(0) for label in range(4)])
    rows = torch.linalg.svd(means - means.mean(0)).Vh[:3]
    assert_close(scores, (normalize(features - means.mean(0)) @ rows.T).norm(dim=1))


def test_batched_gradients_equal_a_loop():
    model, images = SmallCNN(3, (4, 6)).eval(), torch.rand(5, 3, 8, 8)
    names = parameter_names(model, [], images)
    weight = model.get_parameter(*names)
    expected = torch.stack([torch.autograd.grad(model(each[None]).max(), weight)[0].flatten() for each in images])
    assert names == ["blocks.1.branch.2.0.weight"]
    assert_close(Gradients(model, names).each(images), expected)
    model.register_forward_pre_hook(lambda _, given: given if given[0].sum() > 0 else None)
    assert_close(Gradients(model, names).each(images), expected)


def test_repeating_a_class_changes_nothing(model, inputs):
    rows = torch.cat([torch.arange(40), torch.arange(0, 40, 4)])
    once, twice = GradPCA.fit(model, inputs, LABELS), GradPCA.fit(model, inputs[rows], LABELS[rows], batch_size=7)
    assert_close(once.score(inputs), twice.score(inputs))


def test_a_saved_detector_flags_the_same_and_knows_its_model(model, inputs, tmp_path):
    detector, new = GradPCA.fit(model, inputs, LABELS), torch.randn(199, 6)
    with pytest.raises(BadInput, match="calibrate"):
        detector.flags(new)
    detector.calibrate(new, accept=0.9)
    detector.save(tmp_path / "detector")
    loaded = GradPCA.load(tmp_path / "detector", model)
    assert loaded.flags(new).sum() == 19
    assert loaded.flags(torch.full((1, 6), torch.nan)).item()
    model[0].reset_parameters()
    with pytest.raises(BadInput, match="other weights"):
        GradPCA.load(tmp_path / "detector", model)
    with pytest.raises(BadInput, match="two classes"):
        GradPCA.fit(model, inputs, [0] * 40)


def test_a_threshold_is_refused_where_too_few_inputs_cannot_keep_its_promise(model, inputs):
    detector = GradPCA.fit(model, inputs, LABELS)
    with pytest.raises(BadInput, match="at least 99 of them, not 98"):
        detector.calibrate(torch.randn(98, 6), accept=0.99)
    detector.calibrate(enough := torch.randn(99, 6), accept=0.99)
    assert not detector.flags(enough).any()


def test_arrays_and_named_classes_give_the_scores_of_tensors(model, inputs):
    array, names = inputs.double().numpy(), np.array(["a", "b", "c", "d"])[LABELS]
    assert_close(GradPCA.fit(model, array, names).score(array), GradPCA.fit(model, inputs, LABELS).score(inputs))


def test_the_feature_baselines_agree_with_scikit_learn(inputs):
    new, means = torch.randn(9, 6), torch.stack([inputs[label::4].mean(0) for label in range(4)])
    shared = LedoitWolf(assume_centered=True).fit((inputs - means[LABELS]).numpy())
    squares = np.min([shared.mahalanobis((new - mean).numpy()) for mean in means], 0)
    assert mahalanobis(new, inputs, LABELS).numpy() == pytest.approx(-np.sqrt(squares), rel=1e-4)
    distances, _ = NearestNeighbors(n_neighbors=3).fit(normalize(inputs).numpy()).kneighbors(normalize(new).numpy())
    assert knn(new, inputs, 3).numpy() == pytest.approx(-distances[:, -1], abs=1e-4)


def test_the_default_layer_may_be_a_linear_one_of_the_models_own_class():
    from transformers import GPT2Config, GPT2ForSequenceClassification

    model = GPT2ForSequenceClassification(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1, pad_token_id=0))
    names = parameter_names(model, (), {"input_ids": torch.ones(2, 3, dtype=torch.long)})
    assert names == ["transformer.h.0.mlp.c_proj.weight", "transformer.h.0.mlp.c_proj.bias"]


def write_texts(path):
    random = np.random.default_rng(0)
    rows = [[" ".join(random.choice(words.split(), 6)), name] for name, words in WORDS.items() for _ in range(30)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    return path


def test_the_scenario_saves_a_detector_for_a_users_texts(tmp_path):
    settings = {"data": write_texts(tmp_path / "texts.csv"), "held_out": "[town]", "seeds": 1, "train_steps": 40}
    settings["accept"] = 0.85
    ended, values = run_method("gradpca", tmp_path / "out", arms="[msp, gradpca]", **settings)
    assert values["gradpca", "auroc"] > 0.9, ended.said
    (probe,), (saved,) = (list(tmp_path.rglob(f"{name}.safetensors")) for name in ("probe", "detector"))
    detector = GradPCA.load(saved, Probe.load(probe, BagOfWords()))
    assert detector.flags(["apple pear plum fig", "rome oslo lima"]).tolist() == [False, True]


def test_a_stray_spelling_does_not_become_a_class(tmp_path):
    with (texts := write_texts(tmp_path / "texts.csv")).open("a") as file:
        file.write("fig,Fruit\n")
    ended, _ = run_method("gradpca", tmp_path / "out", data=texts)
    assert ended.status == 2
    assert "'Fruit' is also written 'fruit'" in " ".join(ended.said.split())


def test_the_scenario_takes_saved_transformers_for_texts_and_images(tmp_path):
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    BertForSequenceClassification(BertConfig(vocab_size=260, num_labels=3, **sizes)).save_pretrained(tmp_path / "bert")
    tiny_tokenizer().save_pretrained(tmp_path / "bert")
    texts = {"data": write_texts(tmp_path / "texts.csv"), "model": tmp_path / "bert", "held_out": "[town]"}
    images = {"data": write_colours(tmp_path / "data"), "model": save_tiny_vit(tmp_path / "vit")}
    for number, settings in enumerate([texts, images | {"unfamiliar": "digits", "unfamiliar_limit": 20}]):
        ended, values = run_method("gradpca", tmp_path / str(number), arms="[knn, gradpca]", accept=0.8, **settings)
        assert 0 < values.get(("gradpca", "auroc"), 0) <= 1, ended.said


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"held_out": "[eleven]"}, 'no class "eleven"'),
        ({"held_out": "[]"}, "nothing to detect"),
        ({"layers": "[haed]"}, 'Did you mean "head"'),
        ({"accept": 0.99}, "at least 99 of them"),
        ({"unfamiliar": "texts.csv"}, "both be images"),
    ],
)
def test_bad_settings_are_refused_before_training(tmp_path, settings, message):
    ended, _ = run_method("gradpca", tmp_path, limit=100, **{"accept": 0.8} | settings)
    assert (ended.status, message in ended.said) == (2, True), ended.said
    assert not list(tmp_path.rglob("*.safetensors"))
