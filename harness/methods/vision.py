"""Image models as plain modules that take pixels in [0, 1]: from a hub, a folder or the user's code, or a small CNN."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core import BadInput, Origin, describe, suggest
from ..scenario import import_function
from ..training import load_tensors, save_tensors
from .hooks import ModelInputs, batches
from .images import Images

_NOWHERE = Origin()
_USUAL_BLOCKS = ("layers.*", "layer.*", "layer[0-9].*", "blocks.*")
_FUNCTION = re.compile(r".+:[^\W\d]\w*")


class HubModel(nn.Module):
    """A transformers image model behind its own normalisation. Returns logits, or features if it has no head."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, mean: Sequence[float] = (0,), std: Sequence[float] = (1,), size: int = 224) -> None:
        super().__init__()
        self.model, self.size = model, size
        self.classes: list[str] = [name for _, name in sorted(model.config.id2label.items())]
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1), persistent=False)
        any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if any_size else {}

    def forward(self, pixels: Tensor) -> Tensor:
        # Convolutions take about half the time in this layout.
        pixels = ((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        output = self.model(pixel_values=pixels, **self._options)
        if "logits" in output:
            return output.logits
        pooled = output.get("pooler_output")
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs))
        self.shortcut = nn.Identity() if (inputs, stride) == (outputs, 1) else _convolution(inputs, outputs, 1)
        self._stride = stride

    def forward(self, x: Tensor) -> Tensor:
        # Sliced by hand: on an AVX2 CPU, the backward pass of a strided 1 by 1 convolution from fewer than 8 channels
        # corrupts the heap when channels come last.
        return torch.relu(self.shortcut(x[..., :: self._stride, :: self._stride]) + self.branch(x))


class SmallCNN(nn.Module):
    """A residual network for images of any size, with one block per width. Each block after the first halves them."""

    def __init__(self, classes: int, widths: Sequence[int] = (16, 32, 64), channels: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.classes: list[str] = [str(number) for number in range(classes)]
        self._shape = {"classes": classes, "widths": list(widths), "channels": channels, "stride": stride}
        self.stem = nn.Sequential(_convolution(channels, widths[0], 3, stride), nn.ReLU())
        steps = enumerate(zip([widths[0], *widths], widths, strict=False))
        self.blocks = nn.Sequential(*(ResidualBlock(a, b, 2 if index else 1) for index, (a, b) in steps))
        self.head = nn.Linear(widths[-1], classes)

    def features(self, pixels: Tensor) -> Tensor:
        """(n, channels, height, width) to (n, widths[-1])."""
        return self.blocks(self.stem(2 * pixels - 1)).mean((2, 3))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))

    def save(self, path: Path | str) -> None:
        save_tensors(path, "small-cnn", self.state_dict(), {"shape": self._shape, "classes": self.classes})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        tensors, settings = load_tensors(path, "small-cnn")
        model = cls(**settings["shape"])
        model.load_state_dict(tensors)
        model.classes = settings["classes"]
        return model.eval()


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def is_function(source: str) -> bool:
    """Whether `source` names the user's code, as `file.py:function` or `package.module:function`."""
    return _FUNCTION.fullmatch(source) is not None


def user_module(source: str, origin: Origin = _NOWHERE) -> nn.Module:
    """Call `file.py:function`, which takes no arguments, and return its module in evaluation mode."""
    function = import_function(source, origin)
    try:
        model = function()
    except Exception as error:
        raise origin.error(f"{source} failed: {describe(error)}") from error
    if not isinstance(model, nn.Module):
        raise origin.error(f"{source} must return a torch module, not {type(model).__name__}.")
    return model.eval()


def load_classifier(source: str, origin: Origin = _NOWHERE) -> nn.Module:
    """Return a module from (n, 3, height, width) in [0, 1] to logits.

    `source` is a hub name, a folder, `file.py:function`, or the `.safetensors` file of a `SmallCNN`.
    """
    if source.endswith(".safetensors"):
        try:
            return SmallCNN.load(origin.folder / Path(source).expanduser())
        except BadInput as error:
            raise origin.error(str(error)) from error
    return user_module(source, origin) if is_function(source) else _from_hub(source, origin, head=True)


def load_encoder(source: str, origin: Origin = _NOWHERE) -> nn.Module:
    """As `load_classifier`, but the module returns (n, features)."""
    return user_module(source, origin) if is_function(source) else _from_hub(source, origin, head=False)


def _from_hub(source: str, origin: Origin, head: bool) -> HubModel:
    from transformers import AutoModel, AutoModelForImageClassification

    from ..training import load_part

    options = {"dtype": torch.float32, "use_safetensors": True, "output_loading_info": True}
    model, loading = load_part(AutoModelForImageClassification if head else AutoModel, source, origin, **options)
    # What a checkpoint lacks is left random.
    missing = sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked"))
    if not head and missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None
    elif missing:
        raise origin.error(f'"{source}" is not a trained {"classifier" if head else "encoder"}: it lacks {missing[0]}.')
    name, model = model.name_or_path, getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise origin.error(f'"{source}" is not an image model.')
    try:
        return HubModel(model, *_preprocessing(name)).eval()
    except OSError as error:
        raise origin.error(f'"{source}" lacks preprocessor_config.json, which says how to scale its pixels.') from error


def _preprocessing(name: str) -> tuple[list[float], list[float], int]:
    from transformers.image_processing_base import ImageProcessingMixin

    settings, _ = ImageProcessingMixin.get_image_processor_dict(name)
    size = (settings.get("do_center_crop", True) and settings.get("crop_size")) or settings.get("size") or 224
    size = min(filter(None, size.values())) if isinstance(size, dict) else size
    if not settings.get("do_normalize", True):
        return [0], [1], size
    return settings.get("image_mean") or [0.5], settings.get("image_std") or [0.5], size


def output_width(model: nn.Module, inputs: ModelInputs, origin: Origin = _NOWHERE) -> int:
    """Try a model in evaluation mode on two inputs, and return how many logits or features it gives."""
    batch = next(batches(inputs, 2, model))
    try:
        with torch.no_grad():
            output = model(batch)
    except Exception as error:
        given = f"images of shape {tuple(batch.shape[1:])}" if isinstance(batch, Tensor) else "a list of texts"
        raise origin.error(f"the model fails on {given}: {describe(error)}") from error
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != len(batch):
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise origin.error(f"the model must return a tensor with one row for each input, not {found}.")
    return output.shape[1]


def with_model_labels(images: Images, model: nn.Module, origin: Origin = _NOWHERE) -> Images:
    """Number the classes as the classifier does: by its `classes`, by their numbers, or in order if all are there."""
    width = output_width(model, images.pixels, origin)
    known: list[str] = list(getattr(model, "classes", []))
    by_name = {word.strip().lower(): number for number, name in enumerate(known) for word in name.split(",")}
    by_name |= {name.lower(): number for number, name in enumerate(known)}
    numbers = [by_name.get(name.lower(), by_name.get(name.lower().replace("_", " "))) for name in images.classes]
    if None in numbers and all(name.isdecimal() and int(name) < width for name in images.classes):
        numbers = [int(name) for name in images.classes]
    if None in numbers and len(images.classes) == width:
        return images
    if None in numbers:
        name = next(name for name, number in zip(images.classes, numbers, strict=True) if number is None)
        raise origin.error(
            f'the images have {len(images.classes)} classes and the model has {width}, none named "{name}". '
            f"Name each class as the model does, or by its number.{suggest(name, by_name)}"
        )
    return replace(images, labels=torch.tensor(numbers)[images.labels], classes=known or list(map(str, range(width))))


def find_blocks(model: nn.Module, patterns: Sequence[str] = (), origin: Origin = _NOWHERE) -> dict[str, nn.Module]:
    """Return the outermost modules whose names end in a pattern such as `stages.*.layers.*`, in the model's order.

    A full name means that module alone, and a `*` stays within one part of a name. With no pattern, the blocks of the
    usual ResNets and transformers are found.
    """
    modules = {name: module for name, module in model.named_modules() if name}
    for pattern in patterns:
        if not any(_ends_in(name, pattern) for name in modules):
            raise origin.error(f'the model has no module "{pattern}".{suggest(pattern, modules)}')
    found: dict[str, nn.Module] = {}
    for name, module in modules.items():
        inside = any(name.startswith(f"{outer}.") for outer in found)
        matches = (name == each if each in modules else _ends_in(name, each) for each in patterns or _USUAL_BLOCKS)
        if not inside and any(matches):
            found[name] = module
    if not found:
        raise origin.error(f"the model's blocks must be named.{suggest('', modules)}")
    return found


def _ends_in(name: str, pattern: str) -> bool:
    parts, wanted = name.split("."), pattern.split(".")
    return len(parts) >= len(wanted) and all(map(fnmatchcase, parts[-len(wanted) :], wanted))
