"""A user's arrays, never through pickle, and labelled images from a folder, an npz file or the digits."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from .._core import BadInput, Origin, describe, suggest

DIGITS = "digits"
SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_NOWHERE = Origin()
_TRAIN_FOLDERS = ("train", "training")
_HELD_OUT = re.compile(r"test(ing)?|val(id(ation)?)?|eval|h[eo]ld.?out")
_MAX_BYTES = 8 * 2**30


def read_arrays(path: Path, required: Sequence[str] = (), named_at: Origin | None = None) -> dict[str, np.ndarray]:
    """Return an .npz file's arrays by name. An .npy file's one array takes the first required name, or else `x`."""
    origin = named_at or Origin()
    try:
        with path.open("rb") as file:
            found = np.load(file, allow_pickle=False)
            arrays = {next(iter(required), "x"): found} if isinstance(found, np.ndarray) else dict(found)
    except OSError as error:
        raise origin.error(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise origin.error(
            f"{path} is not an .npz or .npy file of numbers and text. Python objects in one are refused, since they "
            "can run code: save plain arrays with numpy.savez."
        ) from None
    for name in required:
        if name not in arrays:
            raise origin.error(f'{path} has no array "{name}".{suggest(name, arrays)}')
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise origin.error(f'{path} holds "{name}", which is no array. Save it with numpy.savez.')
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0].tolist()
            raise origin.error(f'the array "{name}" of {path} holds NaN or infinity, first at {place}.')
    return arrays


@dataclass(frozen=True)
class Images:
    pixels: Tensor
    """(n, channels, height, width), float32 in [0, 1]."""
    labels: Tensor
    """(n,) indexes into `classes`."""
    classes: list[str]
    is_test: Tensor
    """(n,) the source's own split. All false if it has none."""

    def __post_init__(self) -> None:
        if not all(isinstance(each, Tensor) for each in (self.pixels, self.labels, self.is_test)):
            raise BadInput("Images holds tensors. Save arrays as x and y with numpy.savez, and use load_images.")

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Tensor | slice) -> Self:
        return replace(self, pixels=self.pixels[rows], labels=self.labels[rows], is_test=self.is_test[rows])

    def sample(self, count: int | None, seed: int = 0) -> Self:
        """Return at most `count` images in random order, with each class in proportion."""
        chosen = stratified_order(self.labels, seed)[:count]
        return self.take(chosen[torch.randperm(len(chosen), generator=torch.Generator().manual_seed(seed))])

    def split(self, test_share: float = 0.25, seed: int = 0) -> tuple[Self, Self]:
        """Return (train, test): the source's own split if it has one, or else a stratified one."""
        is_test = choose_test_rows(self.labels, self.is_test, test_share, seed)
        if is_test.all():
            raise BadInput(f"{len(self)} images are too few to split into training and test images.")
        return self.take(~is_test), self.take(is_test)

    def of_classes(self, names: Sequence[str], origin: Origin = _NOWHERE) -> Self:
        """Return the images of these classes, numbered from 0 in this order."""
        numbers = torch.full((len(self.classes),), -1)
        for number, name in enumerate(names):
            if name not in self.classes:
                raise origin.error(f'the images have no class "{name}".{suggest(name, self.classes)}')
            numbers[self.classes.index(name)] = number
        kept = self.take(numbers[self.labels] >= 0)
        return replace(kept, labels=numbers[kept.labels], classes=list(names))


def choose_test_rows(labels: Tensor, is_test: Tensor, share: float, seed: int = 0) -> Tensor:
    """Return the source's own split if it has one, or else mark a stratified share."""
    if is_test.any() and not is_test.all():
        return is_test
    chosen = stratified_order(labels, seed)[: max(1, round(share * len(labels)))]
    return torch.zeros_like(is_test).index_fill(0, chosen, True)


def stratified_order(labels: Tensor, seed: int) -> Tensor:
    """Return a permutation of which every prefix holds each class in proportion, to within about one example."""
    generator = torch.Generator().manual_seed(seed)
    places = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        rows = (labels == label).nonzero()[:, 0]
        offset = 0.4 + 0.2 * torch.rand(1, generator=generator, dtype=torch.float64)
        places[rows] = (torch.randperm(len(rows), generator=generator) + offset) / len(rows)
    return places.argsort()


def read_image(file: str | Path | bytes, name: str | None = None) -> Image.Image:
    """Return an upright 8-bit RGB image, on white where it was transparent. `name` stands for bytes in errors."""
    try:
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):
                # Pillow's own conversion clips these at 255, which turns a 16-bit image white.
                values = np.asarray(image, dtype=np.float64)
                top = 1 if image.mode == "F" and values.max() <= 1 else 255 if image.mode == "F" else 65535
                image = Image.fromarray((np.clip(values / top, 0, 1) * 255).round().astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        shown = name or ("the data" if isinstance(file, bytes) else file)
        raise BadInput(f"{shown} cannot be read as an image: {describe(error)}") from error


def to_tensor(image: Image.Image, size: int | None = None) -> Tensor:
    """Return (3, height, width) in [0, 1]; with `size`, the central square at that size."""
    if size and image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1) / 255


def load_images(
    source: str | Path,
    size: int | None = None,
    *,
    channels: Literal[1, 3] = 3,
    limit: int | None = None,
    seed: int = 0,
    labelled: bool = True,
    origin: Origin = _NOWHERE,
) -> Images:
    """Load `digits`, an npz file, or a folder with one sub-folder per class, which may lie in `train` and `test`.

    `size` gives the central square at that size. `limit` draws a stratified sample before any image is decoded.
    Unless `labelled`, labels may be missing, and every image then has the class "0".
    """
    try:
        listing = _digits() if str(source) == DIGITS else _listing(origin.folder / Path(source).expanduser(), labelled)
        rows = torch.arange(len(listing.labels))
        if limit is not None and limit < len(rows):
            rows = stratified_order(listing.labels * 2 + listing.is_test, seed)[:limit].sort().values
        pixels = _read_all(listing, rows.tolist(), size, channels)
    except BadInput as error:
        raise origin.error(str(error)) from error
    return Images(pixels, listing.labels[rows], listing.classes, listing.is_test[rows])


@dataclass(frozen=True)
class _Listing:
    read: Callable[[int, int | None], Tensor]
    labels: Tensor
    classes: list[str]
    is_test: Tensor


def _read_all(listing: _Listing, rows: list[int], size: int | None, channels: int) -> Tensor:
    shape = listing.read(rows[0], size).shape[1:]
    if (needed := 4 * len(rows) * channels * shape.numel()) > _MAX_BYTES:
        raise BadInput(f"{len(rows)} images would take {needed / 2**30:.0f} GB. Set a lower `limit` or `size`.")
    pixels = torch.empty(len(rows), channels, *shape)
    for place, row in enumerate(rows):
        image = listing.read(row, size)
        if image.shape[1:] != shape:
            raise BadInput(f"the images differ in size, {tuple(shape)} and {tuple(image.shape[1:])}. Set one size.")
        pixels[place] = image if len(image) <= channels else image.mean(0)
    return pixels


def _listing(path: Path, labelled: bool) -> _Listing:
    if path.is_dir():
        return _folder(path, labelled)
    if not path.is_file():
        raise BadInput(f'there is no folder or npz file "{path}".')
    arrays = read_arrays(path)
    try:
        return _archive(arrays, labelled, path)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from error


def _digits() -> _Listing:
    from sklearn.datasets import load_digits

    digits: Any = load_digits()
    return _archive({"x": digits.images / 16, "y": digits.target}, True, Path(DIGITS))


def _folder(path: Path, labelled: bool) -> _Listing:
    train, test = _split_folders(path)
    roots = [train, test] if test else [train]
    found = [(file, root) for root in roots for file in _image_files(root)]
    if not found:
        raise BadInput(f"{path} holds no image. Expected one sub-folder per class, with files such as .png or .jpg.")
    loose = [file for file, root in found if file.parent == root]
    if loose and labelled:
        raise BadInput(f"{loose[0]} has no class. Put each image in a sub-folder named after its class.")
    names = np.array(["0" if loose else file.relative_to(root).parts[0] for file, root in found])
    is_test = torch.tensor([root == test for _, root in found])
    return _Listing(lambda row, size: to_tensor(read_image(found[row][0]), size), *_numbered(names, None), is_test)


def _split_folders(path: Path) -> tuple[Path, Path | None]:
    """Return the folders that hold the classes of the training images, and of the test images if those lie apart."""
    folders = {each.name.lower(): each for each in path.iterdir() if each.is_dir() and not each.name.startswith(".")}
    train = next((folders[name] for name in _TRAIN_FOLDERS if name in folders), None)
    held_out = sorted(
        filter(_HELD_OUT.fullmatch, folders), key=lambda name: (name[:4] != "test", name[:3] != "val", name)
    )
    test = folders[held_out[0]] if held_out else None
    # Among other folders, and with no test images, `train` is a class.
    return (train, test) if train and (test or len(folders) == 1) else (path, None)


def _image_files(root: Path) -> list[Path]:
    # `rglob` does not enter linked folders, and class folders are often links.
    files = [file for entry in root.iterdir() for file in (entry.rglob("*") if entry.is_dir() else [entry])]
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(root).parts))
    return sorted(file for file in visible if file.suffix.lower() in SUFFIXES and not file.is_dir())


def _archive(arrays: dict[str, np.ndarray], labelled: bool, path: Path) -> _Listing:
    if "jpeg" in arrays and "offsets" in arrays:
        counts, keys = [len(arrays["offsets"]) - 1], ["y" if "y" in arrays else "label"]
        read = _encoded(arrays["jpeg"], arrays["offsets"], path)
    else:
        parts = [part for part in ([""] if "x" in arrays else ["_train", "_test"]) if f"x{part}" in arrays]
        if not parts:
            raise ValueError(f"expected x and y, x_train and y_train, or jpeg and offsets, not {', '.join(arrays)}.")
        stacks = [_channels_first(arrays[f"x{part}"], f"x{part}") for part in parts]
        if len({stack.shape[1:] for stack in stacks}) > 1:
            raise ValueError("the images of x_train and x_test differ in shape.")
        counts, keys = [len(stack) for stack in stacks], [f"y{part}" for part in parts]
        read = _raw(np.concatenate(stacks))
    if sum(counts) < 1:
        raise ValueError("it holds no image.")
    labels = np.concatenate([_labels(arrays, key, count, labelled) for key, count in zip(keys, counts, strict=True)])
    return _Listing(read, *_numbered(labels, arrays.get("classes")), torch.arange(len(labels)) >= counts[0])


def _labels(arrays: dict[str, np.ndarray], key: str, count: int, labelled: bool) -> np.ndarray:
    if key not in arrays and labelled:
        raise ValueError(f'the labels, "{key}", are missing.')
    labels = arrays.get(key, np.zeros(count, dtype=int))
    if labels.size != count:
        raise ValueError(f"{key} has the shape {labels.shape}. Expected one label for each of {count} images.")
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise ValueError(f"{key} must hold whole numbers or names.")
    return labels.reshape(-1).astype(str if labels.dtype.kind in "SU" else np.int64)


def _numbered(labels: np.ndarray, classes: np.ndarray | None) -> tuple[Tensor, list[str]]:
    """Classes that are numbers are named by them, so a model's own numbering can be found again."""
    if classes is not None and labels.dtype.kind == "i":
        if labels.min() < 0 or labels.max() >= len(classes):
            raise ValueError(f"labels run from {labels.min()} to {labels.max()}, but there are {len(classes)} classes.")
        return torch.from_numpy(labels), classes.astype(str).tolist()
    names = np.unique(labels).astype(str).tolist()
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
    numbers = {name: number for number, name in enumerate(names)}
    return torch.tensor([numbers[str(label)] for label in labels]), names


def _encoded(data: np.ndarray, offsets: np.ndarray, path: Path) -> Callable[[int, int | None], Tensor]:
    if offsets.dtype.kind not in "iu":
        raise ValueError("offsets must be whole numbers.")
    return lambda row, size: to_tensor(
        read_image(data[offsets[row] : offsets[row + 1]].tobytes(), f"{path}: image {row}"), size
    )


def _channels_first(images: np.ndarray, key: str) -> np.ndarray:
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and images.shape[3] in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    if images.ndim != 4 or images.shape[1] not in (1, 3) or images.dtype.kind not in "biuf":
        raise ValueError(f"{key} holds {images.dtype} of shape {images.shape}. Expected grey or RGB images.")
    return images


def _raw(images: np.ndarray) -> Callable[[int, int | None], Tensor]:
    low, high = float(images.min(initial=0)), float(images.max(initial=0))
    top = 65535 if images.dtype == np.uint16 else 255 if images.dtype == np.uint8 or high > 2 else 1
    if not 0 <= low <= high <= top * 1.001:
        raise ValueError(f"pixels run from {low:g} to {high:g}. Expected 0 to 1 or 0 to 255, not normalised.")
    return lambda row, size: _fit(torch.from_numpy(images[row].astype(np.float32)) / top, size).clamp(0, 1)


def _fit(image: Tensor, size: int | None) -> Tensor:
    height, width = image.shape[1:]
    if size is None or height == width == size:
        return image
    side = min(height, width)
    square = image.narrow(1, (height - side) // 2, side).narrow(2, (width - side) // 2, side)
    return torch.nn.functional.interpolate(square[None], size, mode="bilinear", antialias=True)[0]
