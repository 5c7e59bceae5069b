"""Captions with their images: the user's file, or drawn shapes."""

import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from ...harness._core import Block, Origin, as_items, origin_of
from ...harness.scenario import flag, read_rows, text

_COLOURS = ("red", "blue", "green", "yellow", "black", "purple", "pink")
_SHAPES = {"circle": 60, "square": 4, "triangle": 3}


@dataclass(frozen=True)
class Caption:
    image: Path
    text: str
    wrong: bool | None = None
    """None when it has no label, and is trusted."""
    edited: str | None = None
    """A wrong caption that differs from this one in a word or two."""
    origin: Origin | None = None


def read_captions(path: Path, named_at: Origin | None = None) -> list[Caption]:
    """Rows have `image`, relative to the file, and `caption` or a list of `captions`.

    They may have `wrong`, `wrong_caption`, or `hard_negatives`: a list of objects with `caption` and `wrong_caption`.
    """
    found = []
    for row in read_rows(path, ["image"], ["caption", "wrong", "wrong_caption"], named_at):
        if not (image := path.parent / text(row, "image")).is_file():
            raise row.origin.error(f'there is no image "{image}".')
        listed = as_items(row.get("captions") or [], origin_of(row, "captions"))
        if not all(isinstance(each, str) and each.strip() for each in listed):
            raise listed.origin.error("expected a list of texts.")
        found += [Caption(image, each, _label(row), origin=row.origin) for each in listed]
        negatives = as_items(row.get("hard_negatives") or [], origin_of(row, "hard_negatives"))
        for entry in [*([] if listed and "caption" not in row else [row]), *negatives]:
            if not isinstance(entry, Block) or not text(entry, "caption").strip():
                raise row.origin.error('"caption" is missing or empty.')
            edited = text(entry, "wrong_caption").strip() or None
            found.append(Caption(image, text(entry, "caption"), _label(entry), edited, row.origin))
    return found


def _label(row: Block) -> bool | None:
    return None if row.get("wrong") is None else flag(row, "wrong")


def drawn_shapes(folder: Path, count: int, seed: int) -> list[Caption]:
    """Draw pictures of two coloured shapes, each pair of them once."""
    things = [(colour, shape) for colour in _COLOURS for shape in _SHAPES]
    pairs = [(a, b) for a in things for b in things if a[0] < b[0] and a[1] != b[1]]
    captions = []
    for number, pair in enumerate(random.Random(seed).sample(pairs, min(count, len(pairs)))):
        picture = Image.new("RGB", (224, 224), "white")
        for centre, (colour, shape) in zip((58, 166), pair, strict=True):
            ImageDraw.Draw(picture).regular_polygon((centre, 112, 50), _SHAPES[shape], fill=colour)
        picture.save(folder / f"{number}.png")
        captions.append(Caption(folder / f"{number}.png", " and ".join(f"a {c} {s}" for c, s in pair)))
    return captions
