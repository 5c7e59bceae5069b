from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from support.pictures import run_method, save_tiny_vit, write_colours
from tiltyard.harness import BadInput
from tiltyard.harness.methods import SmallCNN
from tiltyard.scenarios.pea.adapter import PEA, Source
from tiltyard.scenarios.pea.baselines import BatchStatistics, Tent, entropy
from tiltyard.scenarios.pea.cost import with_peak_memory
from tiltyard.scenarios.pea.moments import block_weights


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def features(count=400, channels=5):
    """Each call has another covariance, so no two commute."""
    return (torch.randn(count, channels) @ (3 * torch.eye(channels) + torch.randn(channels, channels))).double()


class Chain(nn.Module):
    def __init__(self, count=2):
        super().__init__()
        self.blocks = nn.Sequential(*(nn.Identity() for _ in range(count)))

    def forward(self, x, attention_mask=None):
        return self.blocks(x)


def in_full(clean, group=32, **options):
    return PEA(model := Chain(), Source.measure(model, clean.split(150), group=group), weighted=False, **options)


def test_each_group_gets_the_source_mean_and_covariance():
    clean, stream = features() + 3, features()
    aligned = in_full(clean, group=3)(stream)
    assert_close(aligned.mean(0), clean.mean(0))
    for group in (slice(3), slice(3, 5)):
        assert_close(aligned[:, group].T.cov(), clean[:, group].T.cov(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("alignment", "scale"), [("covariance", 2.5), ("diagonal", torch.arange(1, 6)), ("mean", 1)])
def test_a_shift_and_a_scaling_are_undone(alignment, scale):
    clean = features()
    assert_close(in_full(clean, alignment=alignment)(scale * clean + 7), clean, atol=1e-3, rtol=1e-3)


def test_equal_distances_leave_the_output_alone():
    model, stream = Chain(), features() + 5
    assert torch.equal(PEA(model, Source.measure(model, [features()]))(stream), stream)
    assert block_weights({"a": 2, "b": 6, "c": 3}) == {"a": 0, "b": 1, "c": 0.25}


def test_a_block_is_blended_by_its_weight_and_sees_what_was_corrected_before_it():
    model, clean, seen = Chain(3), features(), []
    for block, scale in zip(model.blocks, (1, 2, 2), strict=True):
        block.forward = lambda x, scale=scale: seen.append(x) or scale * x
    adapter = PEA(model, Source.measure(model, [clean]))
    output = adapter(clean + 6)
    assert list(adapter.weights.values()) == pytest.approx([0, 1 / 3, 1])
    assert_close(seen[-1], 2 * clean + 8, atol=1e-3, rtol=1e-3)
    assert_close(output, 4 * clean, atol=1e-3, rtol=1e-3)


def test_a_batch_takes_two_passes_and_leaves_the_model_as_it_was():
    model, passes = SmallCNN(3, (4, 6, 8)).train(), []
    before = deepcopy(model.state_dict())
    adapter = PEA(model, Source.measure(model, [torch.rand(8, 3, 8, 8)]))
    with model.head.register_forward_hook(lambda *_: passes.append(torch.is_grad_enabled())):
        adapter(torch.rand(8, 3, 8, 8) / 2)
    with pytest.raises(BadInput, match="NaN"):
        adapter(torch.full((8, 3, 8, 8), torch.nan))
    assert passes == [False, False]
    assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert all(each.training and not each._forward_hooks for each in model.modules())


def test_statistics_follow_slowly_until_a_jump_or_a_reset():
    clean = features()
    adapter = in_full(clean, momentum=0.1, entropy_jump=99, alignment="mean")
    adapter(clean)
    # Each block takes up a tenth of what reaches it.
    assert_close(adapter(clean + 1), clean + 0.81)
    assert_close(adapter(clean + 100), clean, atol=0.2, rtol=0)
    adapter.reset()
    assert_close(adapter(clean + 101), clean)


def test_a_rise_in_entropy_forgets_the_stream():
    clean = 30 * features()
    adapter = in_full(clean, momentum=0, drift_jump=99, alignment="mean")
    adapter(clean)
    adapter(clean / 1000)
    assert_close(adapter(clean + 1), clean)


def test_the_gate_passes_clean_batches_and_corrects_shifted_ones():
    clean = features(1000)
    adapter = in_full(clean[:900], gate=3)
    assert torch.equal(adapter(clean[900:]), clean[900:])
    assert_close(adapter(clean[900:] + 20).mean(0), clean[:900].mean(0))


def test_padding_counts_in_no_statistic():
    tokens, mask = features(60).view(10, 6, 5), torch.arange(6) < torch.randint(2, 6, (10, 1))
    source = Source.measure(model := Chain(), [{"x": tokens, "attention_mask": mask}])
    stream = {"x": torch.where(mask[..., None], 2 * tokens + 1, 1000), "attention_mask": mask}
    assert_close(PEA(model, source, weighted=False)(stream)[mask], tokens[mask], atol=1e-3, rtol=1e-3)


def test_saved_statistics_give_the_same_logits(tmp_path):
    model, images = SmallCNN(3, (4, 6)).eval(), torch.rand(8, 3, 10, 10)
    (source := Source.measure(model, images.split(4))).save(tmp_path / "source")
    loaded = Source.load(tmp_path / "source")
    assert torch.equal(PEA(model, loaded, views=True)(images / 2), PEA(model, source, views=True)(images / 2))
    with pytest.raises(BadInput, match="has 5 channels"):
        PEA(SmallCNN(3, (5, 6)), loaded)(images)


def test_the_baselines_use_batch_statistics_and_tent_lowers_the_entropy():
    model, images = SmallCNN(3, (4, 6)).eval(), torch.rand(8, 3, 8, 8)
    before, tent = deepcopy(model), Tent(model, 0.05)
    first, *_, last = (tent(images) for _ in range(6))
    assert entropy(last).mean() < entropy(first).mean()
    assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert_close([first, BatchStatistics(model)(images)], [before.train()(images)] * 2)


def test_peak_memory_counts_what_is_held_at_once(capfd):
    _, peak = with_peak_memory(lambda: sum(torch.ones(2**18).sum() for _ in range(5)), torch.device("cpu"))
    assert peak == pytest.approx(2**20, rel=0.01)
    assert not capfd.readouterr().err


def test_the_scenario_recovers_accuracy_on_a_users_shifted_folder(tmp_path):
    data, dark = write_colours(tmp_path / "data"), write_colours(tmp_path / "dark", dim=0.08)
    small = {"widths": [4, 6], "train_steps": 40, "seeds": 1, "arms": "[unadapted, pea-unweighted]"}
    ended, values = run_method("pea", tmp_path / "out", data=data, shifted=dark, **small)
    assert ended.status == 0, ended.said
    assert values["pea-unweighted", "shifted_accuracy"] > values["unadapted", "shifted_accuracy"] + 0.3


def test_the_scenario_takes_a_saved_transformer_and_refuses_bad_settings(tmp_path):
    own = {"data": write_colours(tmp_path / "data"), "model": save_tiny_vit(tmp_path / "vit"), "seeds": 1}
    own["shifts"] = "{noise: 1, contrast: 1, blur: 1, brightness: 1, pixelate: 1}"
    ended, values = run_method("pea", tmp_path / "out", **own)
    assert "batch-norm was left out" in ended.said
    assert {arm for arm, _ in values} == {"unadapted", "tent", "pea"}
    for bad, message in [({"blocks": "[layers.0]"}, "at least two"), ({"data": "digits"}, "10 classes")]:
        ended, _ = run_method("pea", tmp_path / "bad", **own | bad)
        assert ended.status == 2
        assert message in ended.said
