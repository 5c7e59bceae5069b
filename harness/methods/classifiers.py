"""Loads or trains the classifier of a `ClassifierExperiment`, with its images."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from .._core import digest
from ..contracts import MethodContext
from ..training import StepReport, batch_at, cosine_schedule, fit, mixed_precision, seed_everything, silent
from .experiment import ClassifierExperiment
from .hooks import ModelInputs, batches, evaluating, model_output
from .images import Images, load_images
from .stages import Stages, values_of
from .vision import HubModel, SmallCNN, load_classifier, with_model_labels


def read_images(settings: ClassifierExperiment, model: nn.Module | None) -> Images:
    size, origin = settings.size or (model.size if isinstance(model, HubModel) else None), settings.where("data")
    return load_images(settings.data, size, channels=settings.channels, limit=settings.limit, origin=origin)


def read_like(settings: ClassifierExperiment, key: str, like: Images, labelled: bool, limit: int) -> Images:
    """Load the images that another setting names, in the shape of those of `data`."""
    (height, width), source, origin = like.pixels.shape[2:], getattr(settings, key), settings.where(key)
    size = height if height == width else None
    images = load_images(source, size, channels=settings.channels, limit=limit, labelled=labelled, origin=origin)
    if images.pixels.shape[2:] != (height, width):
        raise origin.error(f"these images are not {width} by {height} pixels, as those of `data` are. Set `size`.")
    return images


class ClassifierTrainer:
    """Trains small CNNs, and keeps them in the run's folder."""

    def __init__(self, settings: ClassifierExperiment, context: MethodContext) -> None:
        self._settings, self._progress, self.device = settings, context.progress, settings.torch_device()
        others = values_of(settings).keys() - ClassifierExperiment.model_fields.keys()
        self._stages = Stages(settings, context.out, ignore=others)
        self.artifacts: dict[str, str] = {}

    def untrained(self, pixels: Tensor, classes: list[str]) -> SmallCNN:
        stride = 2 if min(pixels.shape[2:]) >= 32 else 1
        model = SmallCNN(len(classes), self._settings.widths, self._settings.channels, stride)
        model.classes = classes
        return model.to(self.device).eval()

    def trained(self, pixels: Tensor, labels: Tensor, classes: list[str], seed: int) -> SmallCNN:
        file = self._stages.folder(f"classifier, seed {seed}, {digest(classes)[:4]}") / "classifier.safetensors"
        if not file.is_file():
            seed_everything(seed)
            model, report = self.untrained(pixels, classes), partial(self._progress, f"training, seed {seed}")
            train_classifier(model, pixels, labels, self._settings.train_steps, seed, report, nudged)
            model.save(file)
        self.artifacts[f"classifier, seed {seed}"] = self._stages.relative(file)
        return SmallCNN.load(file).to(self.device)


class StudiedClassifier:
    """`given` is the user's model. The images' classes are numbered as the classifier numbers them."""

    def __init__(self, settings: ClassifierExperiment, context: MethodContext) -> None:
        self._trainer = ClassifierTrainer(settings, context)
        self.device, self.artifacts = self._trainer.device, self._trainer.artifacts
        context.progress("loading", 0, 0)
        self.given = None if settings.model is None else load_classifier(settings.model, settings.where("model"))
        images = read_images(settings, self.given)
        if self.given is not None:
            images = with_model_labels(images, self.given.to(self.device), settings.where("data"))
        elif len(images.classes) < 2:
            raise settings.where("data").error("training a classifier takes at least two classes.")
        # The same for every seed, so that seeds share their test images.
        self.train, self.test = images.split(settings.test_share)

    def untrained(self) -> nn.Module:
        """Return the user's model, or the small CNN as it starts, so that settings can be checked before training."""
        return self._trainer.untrained(self.train.pixels, self.train.classes) if self.given is None else self.given

    def classifier(self, seed: int) -> nn.Module:
        if self.given is not None:
            return self.given
        return self._trainer.trained(self.train.pixels, self.train.labels, self.train.classes, seed)


def train_classifier(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    steps: int,
    seed: int,
    report: StepReport = silent,
    augment: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> None:
    device = next(model.parameters()).device

    def loss_at(step: int) -> Tensor:
        rows = batch_at(step, len(labels), 64, seed)
        with mixed_precision(device):
            return cross_entropy(model(augment(inputs[rows].to(device))), labels[rows].to(device))

    fit(model, loss_at, steps, 3e-3, schedule=cosine_schedule, report=report)


def nudged(pixels: Tensor) -> Tensor:
    """Move a batch of images by up to a twelfth of their side."""
    height, width = pixels.shape[2:]
    margin = min(height, width) // 12
    top, left = np.random.randint(2 * margin + 1, size=2)
    padded = pad(pixels, [margin] * 4, "replicate")
    return padded[..., top : top + height, left : left + width].contiguous(memory_format=torch.channels_last)


def all_outputs(model: nn.Module, inputs: ModelInputs, batch_size: int = 64) -> Tensor:
    """Return the model's output for all inputs, in float32 on the CPU."""
    with torch.no_grad(), evaluating(model):
        return torch.cat([model_output(model, batch).float().cpu() for batch in batches(inputs, batch_size, model)])
