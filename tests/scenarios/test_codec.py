import json

import pytest
import torch
from captum.attr import LayerConductance
from torch import nn
from torch.testing import assert_close

from support.pictures import run_method, save_tiny_vit, write_colours
from tiltyard.harness import BadInput
from tiltyard.scenarios.codec.contributions import contributions
from tiltyard.scenarios.codec.interventions import input_map, keeping, top_channels
from tiltyard.scenarios.codec.modes import Modes, explained
from tiltyard.scenarios.codec.retina import Retina, flicker, rate, receptive_fields
from tiltyard.scenarios.codec.trends import class_correlations, dimensionality, hoyer_sparsity

RULES = ("path", "gradient", "unit-gradient")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network(unit=nn.Tanh):
    return nn.Sequential(
        nn.Conv2d(2, 4, 3), unit(), nn.Conv2d(4, 5, 3), unit(), nn.Flatten(), nn.Linear(20, 3)
    ).double()


@pytest.fixture
def images():
    return 2 * torch.randn(6, 2, 6, 6, dtype=torch.float64)


def first_logit(logits, final):
    return logits[:, 0]


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("top-logit", lambda logits, order: logits.gather(1, order)[:, 0]),
        ("top-probability", lambda logits, order: logits.softmax(1).gather(1, order)[:, 0]),
        ("margin", lambda logits, order: logits.gather(1, order)[:, 0] - logits.gather(1, order)[:, 1]),
        ("entropy", lambda logits, order: torch.distributions.Categorical(logits=logits).entropy()),
    ],
)
def test_each_layer_adds_up_to_the_change_in_the_target(images, target, value):
    model = network()
    order = model(images).argsort(descending=True)
    change = (value(model(images), order) - value(model(0 * images + 0.5), order)).detach()
    for found in contributions(model, images, ["1", "3"], target=target, steps=60, baseline=0.5).values():
        assert_close([found.net.sum(1), found.change], [change, change], atol=1e-4, rtol=0)


def test_contributions_are_captums_conductance_with_the_signs_parted_first(images):
    model = network()
    found = contributions(model, images, ["1"], target=first_logit, steps=100, batch_size=4)["1"]
    units = LayerConductance(model, model[1]).attribute(images, target=0, n_steps=1000, method="riemann_trapezoid")
    assert_close(found.positive, units.relu().sum((2, 3)), atol=1e-3, rtol=0)
    assert_close(found.negative, -(-units).relu().sum((2, 3)), atol=1e-3, rtol=0)


def test_a_linear_head_gives_weight_times_change(images):
    model = network()
    weights, features = model[5].weight[0], model[:5](images)
    found = {rule: contributions(model, images, ["4"], target=first_logit, rule=rule)["4"].net for rule in RULES}
    assert_close(found["path"], weights * (features - model[:5](0 * images)))
    assert_close(found["gradient"], weights * features)
    assert_close(found["unit-gradient"], weights / weights.norm() * features)


def test_contributions_follow_effect_and_not_activity(images):
    model = network(lambda: nn.ReLU(inplace=True)).requires_grad_(False)
    model[2].weight[:, 0] = 0
    before = contributions(model, images, ["0"])["0"]
    model[0].weight[1] *= 5
    model[0].bias[1] *= 5
    model[2].weight[:, 1] /= 5
    after = contributions(model, images, ["0"])["0"]
    assert before.activations[:, 0].all()
    assert not before.positive[:, 0].any()
    assert_close(after.activations[:, 1], 5 * before.activations[:, 1])
    assert_close([after.positive, after.negative], [before.positive, before.negative])


def test_the_statistics_have_their_closed_forms():
    assert hoyer_sparsity(torch.tensor([[0, 3.0, 0, 0], [2, 2, 2, 2], [0, 0, 0, 0]])).tolist() == [1, 0, 0]
    assert dimensionality(torch.eye(4).repeat(2, 1)) == 3
    loadings, labels = torch.rand(20, 3), torch.arange(20) % 2
    expected = torch.cat([labels[None], loadings.T]).corrcoef()[0, 1:]
    assert_close(class_correlations(loadings, labels, torch.tensor([0, 1])), torch.stack([-expected, expected]))


def test_removing_channels_equals_cutting_their_weights(images):
    model, mask = network(), top_channels(torch.tensor([0.1, 0.9, 0.2, 0.8]), 0.5)
    with keeping(model, "1", ~mask):
        ablated = model(images)
    assert not torch.allclose(ablated, model(images))
    model[2].weight.data[:, [1, 3]] = 0
    assert_close(ablated, model(images))


def test_the_maps_of_all_channels_add_up_to_gradient_times_input(images):
    model, mask = network(), torch.tensor([True, False, False, True])
    parts = [input_map(model, images, "1", each, first_logit) for each in (mask, ~mask)]
    (gradient,) = torch.autograd.grad(model(images.requires_grad_())[:, 0].sum(), images)
    assert_close(sum(parts), gradient * images)
    model[2].weight.data[:, mask] = 0
    assert not input_map(model, images, "1", mask).any()


def test_planted_modes_are_found_and_saved(tmp_path):
    labels, planted = torch.arange(150) % 3, torch.eye(3).repeat_interleave(4, 1)
    rows = planted[labels] + 0.05 * torch.rand(150, 12)
    Modes.fit(rows, steps=250, learning_rate=0.01).save(tmp_path / "modes")
    modes = Modes.load(tmp_path / "modes")
    best = class_correlations(modes.loadings(rows), labels, labels.unique()).argmax(1)
    assert explained(rows, modes(rows)) > 0.9
    assert torch.equal(top_channels(modes.dictionary[best], 1 / 3), planted.bool())
    with pytest.raises(BadInput, match="not negative"):
        Modes.fit(-rows)


def test_the_retinas_receptive_field_flips_with_the_interneurons_that_drive_it():
    model, clips = Retina(), flicker(400, 0)
    net = contributions(model, clips, ["interneurons"], target=rate, batch_size=400)["interneurons"].net
    on, off = (receptive_fields(model, clips[net[:, cell].topk(20).indices]).mean(0)[-1] for cell in (0, 1))
    assert on[6, 6] > 0 > off[6, 6]
    assert (net[:, :4] >= 0).all()
    assert (net[:, 4:] <= 0).all()


def test_the_scenario_finds_the_channels_of_a_users_own_model(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\nfrom torch import nn\n\n"
        "def build():\n"
        "    model = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())\n"
        "    model[0].weight.data = torch.eye(3).flip(0)[..., None, None]\n"
        "    return model\n"
    )
    own = {"data": write_colours(tmp_path / "data"), "model": f"{tmp_path}/own.py:build", "layers": "['1']"}
    ended, values = run_method("codec", tmp_path / "out", parts="[modes]", arms="[class-mean, nmf]", share=0.3, **own)
    assert ended.status == 0, ended.said
    for arm in ("class-mean", "nmf"):
        assert [values[arm, f"{each}_accuracy"] for each in ("ablated", "other_class", "preserved")] == [0, 1, 1]
        assert values[arm, "mistaken_for_preserved"] == 1
    chosen = json.loads(next(tmp_path.rglob("channels.json")).read_text())
    assert chosen["channels"] == {"blue": [0], "green": [1], "red": [2]}


def test_a_channel_that_helps_by_falling_silent_is_not_chosen_for_removal(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\nfrom torch import nn\n\n"
        "def build():\n"
        "    head = nn.Linear(3, 3, bias=False)\n"
        "    head.weight.data = (torch.eye(3) - 3 * torch.eye(3).roll(1, 0)).flip(0)\n"
        "    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)\n"
    )
    own = {"data": write_colours(tmp_path / "data"), "model": f"{tmp_path}/own.py:build", "layers": "['0']"}
    ended, _ = run_method("codec", tmp_path / "out", parts="[modes]", arms="[class-mean]", baseline=0.5, **own)
    assert ended.status == 0, ended.said
    chosen = json.loads(next(tmp_path.rglob("channels.json")).read_text())
    assert chosen["channels"] == {"blue": [2], "green": [1], "red": [0]}


def test_the_scenario_takes_a_saved_transformer_and_refuses_bad_settings(tmp_path):
    own = {"data": write_colours(tmp_path / "data"), "model": save_tiny_vit(tmp_path / "vit"), "mode_steps": 5}
    own |= {"parts": "[depth, modes]", "arms": "[random-channels, codec]", "baseline": 0.3}
    ended, values = run_method("codec", tmp_path / "out", **own)
    assert values.get(("codec", "completeness_error"), 1) < 0.2, ended.said
    assert len(list(tmp_path.rglob("figures/*.png"))) == 3
    for bad, message in [({"layer": "layers.*"}, "names 2 layers"), ({"limit": 6}, "3 training images")]:
        ended, _ = run_method("codec", tmp_path / "bad", **own | bad)
        assert (ended.status, message in ended.said) == (2, True), ended.said
