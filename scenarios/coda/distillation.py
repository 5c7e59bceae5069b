"""From a labelled set of images to a few for each class."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import torch
from PIL import Image
from torch import Tensor

from ...harness import BadInput
from ...harness._core import replacing
from ...harness.methods import Images
from ...harness.training import StepReport, silent
from .discovery import discover
from .generator import Generator
from .settings import Discovery, Steering


def distill(
    images: Images,
    generator: Generator,
    per_class: int,
    discovery: Discovery | None = None,
    steering: Steering | None = None,
    *,
    prompt: str = "{}",
    seed: int = 0,
) -> tuple[Images, Images]:
    """Return the representative real images, and those generated toward them. In `prompt`, {} is the class's name."""
    check_classes(images, per_class)
    batch_size = (steering or Steering()).batch_size
    rows = choose(images, lambda pixels: discover(generator.encode(pixels, batch_size), per_class, discovery, seed))
    real = images.take(torch.tensor(rows))
    return real, redraw(real, generator, steering, prompt, seed)


def check_classes(images: Images, per_class: int) -> None:
    for label, name in enumerate(images.classes):
        if (count := len({hash(each.numpy().tobytes()) for each in images.pixels[images.labels == label]})) < per_class:
            raise BadInput(f'the class "{name}" has {count} different images to distill, fewer than {per_class}.')


def choose(images: Images, pick: Callable[[Tensor], list[int]], report: StepReport = silent) -> list[int]:
    """Return the rows that `pick` chooses from each class's pixels."""
    rows: list[int] = []
    for label in range(len(images.classes)):
        report(label, len(images.classes))
        members = (images.labels == label).nonzero()[:, 0]
        rows += members[pick(images.pixels[members])].tolist()
    report(len(images.classes), len(images.classes))
    return rows


def prompts_for(classes: list[str], prompt: str) -> list[str]:
    return [prompt.replace("{}", name.replace("_", " ")) for name in classes]


def redraw(
    real: Images, generator: Generator, steering: Steering | None, prompt: str, seed: int, report: StepReport = silent
) -> Images:
    prompts = prompts_for(real.classes, prompt)
    asked = [prompts[label] for label in real.labels]
    return replace(real, pixels=generator.generate(asked, real.pixels, steering, seed, report))


def save_folder(images: Images, path: Path | str) -> None:
    """Write PNG files in one sub-folder per class. A folder that is already there must be empty."""
    if Path(path).is_dir() and any(Path(path).iterdir()):
        raise BadInput(f"{path} is not empty. Choose another folder.")
    with replacing(Path(path)) as root:
        for row, (pixels, label) in enumerate(zip(images.pixels, images.labels, strict=True)):
            # A class's name may hold slashes and dots.
            folder = root / (quote(images.classes[label], safe=" ,").replace(".", "%2E") or "%")
            folder.mkdir(parents=True, exist_ok=True)
            values = (255 * pixels).round().byte().expand(3, -1, -1).permute(1, 2, 0)
            Image.fromarray(values.numpy()).save(folder / f"{row:05}.png")
