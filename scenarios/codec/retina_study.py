"""Finds the modes of the synthetic retina's interneurons, and the receptive field that goes with each."""

from pathlib import Path

import torch
from matplotlib.axes import Axes
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from ...harness import Metric
from ...harness.methods import COLOURS, Gallery, exact
from ...harness.training import StepReport
from .contributions import contributions
from .modes import Modes, explained
from .retina import INTERNEURONS, Retina, flicker, rate, receptive_fields

_CLIPS, _STEPS, _SHOWN = 2000, 600, 6


class RetinaMode(BaseModel):
    share: float
    contributions: list[float]
    field: list[list[float]]
    course: list[float]


class RetinaFindings(BaseModel):
    metrics: list[Metric]
    modes: list[RetinaMode]


def study_retina(seed: int, report: StepReport, folder: Path) -> RetinaFindings:
    model, clips = Retina().requires_grad_(False), flicker(_CLIPS, seed)
    # Only a cell that responds has a receptive field to speak of.
    clips = clips[model(clips)[:, 0].topk(_CLIPS // 2).indices.sort().values]
    (found,) = contributions(model, clips, ["interneurons"], target=rate, batch_size=250).values()
    rows, half = torch.cat([found.positive, -found.negative], 1), len(clips) // 2
    modes = Modes.fit(rows[:half], steps=_STEPS, learning_rate=0.01, seed=seed, report=report)
    modes.save(folder / "modes.safetensors")
    leading = (modes.loadings(rows) * modes.dictionary.norm(dim=1)).argmax(1)
    fields = normalize(receptive_fields(model, clips).flatten(1))
    shuffled = leading[torch.randperm(len(leading), generator=torch.Generator().manual_seed(seed))]
    metrics = [
        exact("synthetic-retina", "reconstruction_r2", explained(rows[half:], modes(rows[half:]))),
        exact("synthetic-retina", "field_r2", _predicted(fields, leading, half)),
        exact("synthetic-retina", "shuffled_field_r2", _predicted(fields, shuffled, half)),
    ]
    members = [leading == mode for mode in leading.bincount().argsort(descending=True)[:_SHOWN]]
    shape = clips.shape[1:]
    shown = [_summary(each, found.net, fields[each].mean(0).view(shape)) for each in members if each.any()]
    return RetinaFindings(metrics=metrics, modes=shown)


def _predicted(fields: Tensor, groups: Tensor, half: int) -> float:
    """How much of the variance in the second half's fields their groups' means in the first half explain."""
    members, overall = one_hot(groups).float(), fields[:half].mean(0)
    means = members[:half].T @ (fields[:half] - overall) / members[:half].sum(0).clamp(min=1)[:, None]
    return explained(fields[half:], overall + members[half:] @ means)


def _summary(members: Tensor, net: Tensor, field: Tensor) -> RetinaMode:
    """The field at its strongest frame, and the course over time of its strongest pixel."""
    frame, row, column = torch.unravel_index(field.abs().argmax(), field.shape)
    return RetinaMode(
        share=float(members.float().mean()),
        contributions=net[members].mean(0).tolist(),
        field=field[frame].tolist(),
        course=field[:, row, column].tolist(),
    )


def draw_retina(gallery: Gallery, modes: list[RetinaMode]) -> None:
    caption = (
        "A synthetic retina. For the clips that each mode leads: the interneurons' contributions, and the ganglion "
        "cell's receptive field in space (red: light excites) and in time."
    )
    with gallery.draw("retina", caption, 3, len(modes), panel=(1.7, 1.6)) as panels:
        for column, mode in enumerate(modes):
            _draw_mode(panels[column :: len(modes)], mode, labelled=not column)


def _draw_mode(panels: list[Axes], mode: RetinaMode, labelled: bool) -> None:
    bars, space, time = panels
    bars.barh(INTERNEURONS, mode.contributions, color=[COLOURS[each < 0] for each in mode.contributions])
    bars.set_title(f"{mode.share:.0%} of clips")
    bars.tick_params(labelleft=labelled)
    bars.invert_yaxis()
    reach = max(abs(each) for row in mode.field for each in row)
    space.imshow(mode.field, cmap="RdBu_r", vmin=-reach, vmax=reach)
    space.set_axis_off()
    time.plot(range(1 - len(mode.course), 1), mode.course, "o-")
    time.axhline(0, color="grey", linewidth=0.5)
    time.set(xlabel="frame", yticks=[], ylim=(-1.2 * reach, 1.2 * reach))
