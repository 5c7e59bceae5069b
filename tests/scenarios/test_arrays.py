"""The methods' libraries give for NumPy arrays what they give for tensors, and say where they take no names."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tiltyard.harness import BadInput
from tiltyard.harness.methods import Images
from tiltyard.scenarios.bicyc.learner import Learner
from tiltyard.scenarios.bicyc.settings import Learning
from tiltyard.scenarios.cholesky_spd.geometry import pcm
from tiltyard.scenarios.cholesky_spd.layers import Classifier
from tiltyard.scenarios.codec.contributions import contributions
from tiltyard.scenarios.codec.interventions import input_map
from tiltyard.scenarios.codec.modes import Modes
from tiltyard.scenarios.fl_dp.federations import LinearFederation, ModuleFederation
from tiltyard.scenarios.pea.adapter import PEA, Source
from tiltyard.scenarios.traced.detector import Detector

ROWS = torch.rand(24, 4, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(24) % 2


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))


def bicyc(rows, labels):
    learner = Learner(network(), 2, Learning(features=2, steps=2))
    learner.learn(rows, labels)
    return learner.features(rows), learner.predict(rows)


def codec(rows, _):
    model = network()
    maps = input_map(model, rows, "0", torch.ones(4, dtype=torch.bool))
    return contributions(model, rows, ["0"])["0"].net, Modes.fit(rows, steps=2).loadings(rows), maps


def fl_dp(rows, labels):
    federations = LinearFederation([(rows, labels)], 2), ModuleFederation(network(), [(rows, labels)])
    return [each.gradients(each.start[None]) for each in federations]


def pea(rows, _):
    model = network()
    return PEA(model, Source.measure(model, [rows], ["0", "1"]))(rows / 2)


def traced(rows, labels):
    return Detector.fit(rows, labels, range(24))


@pytest.mark.parametrize("use", [bicyc, codec, fl_dp, pea])
def test_arrays_give_what_tensors_give(use):
    torch.manual_seed(0)
    expected = use(ROWS, LABELS)
    torch.manual_seed(0)
    assert_close(use(ROWS.double().numpy(), LABELS.int().numpy()), expected)


def test_the_geometry_takes_arrays_and_keeps_their_precision():
    def use(points):
        torch.manual_seed(0)
        geometry, (a, b) = pcm(0.5), points[:2]
        moved = geometry.distance(a, b), geometry.geodesic(a, b, 0.3), geometry.exp(a, b / 9)
        return *moved, geometry.mean(points, points[:, 0, 0]), Classifier(4, 2, geometry, blocks=1)(points)

    signals = ROWS.double().view(3, 8, 4)
    assert_close(use((signals.mT @ signals).numpy()), use(signals.mT @ signals))


@pytest.mark.parametrize(("use", "advice"), [(bicyc, "LabelEncoder"), (fl_dp, "LabelEncoder"), (traced, "true or")])
def test_names_are_refused_where_labels_are_numbers(use, advice):
    with pytest.raises(BadInput, match=advice):
        use(ROWS.numpy(), ["cat", "dog"] * 12)


def test_images_say_how_to_load_arrays():
    with pytest.raises(BadInput, match="load_images"):
        Images(np.zeros((2, 1, 4, 4)), np.zeros(2), ["a"], np.zeros(2))
