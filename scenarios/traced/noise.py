"""Makes wrong captions from trusted ones, in three ways."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import punctuation

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .captions import Caption
from .method import Noise

_ALIKE = [
    line.split()
    for line in (
        "red blue green yellow black white purple orange brown pink",
        "circle square triangle",
        "two three four five six",
        "dog cat horse cow sheep bird elephant giraffe zebra bear",
        "car bus truck train bicycle motorcycle boat airplane",
        "table bed chair couch bench desk",
        "kitchen bathroom bedroom street field beach",
        "pizza cake sandwich banana apple",
        "sitting standing running lying",
    )
]


@dataclass(frozen=True)
class Pair:
    image: Path
    caption: str
    wrong: bool
    planted: tuple[int, ...] = ()
    """The places of the words that an edit put in."""


def corrupt(captions: Sequence[Caption], noise: Noise, per_image: int = 1, seed: int = 0) -> list[Pair]:
    """Return up to `per_image` right captions of each image, each followed by a wrong one.

    `random` takes another image's caption, and `related` the one that shares most content words. `minimal` takes the
    file's own edits, without those that add words, whose length gives them away. Failing those, it swaps a word.
    """
    by_image: dict[Path, list[Caption]] = defaultdict(list)
    for caption in captions:
        by_image[caption.image].append(caption)
    draw, pairs = random.Random(seed), []
    for image, own in by_image.items():
        made = []
        for right in sorted(own, key=lambda each: noise == "minimal" and not _own_edit(each)):
            if len(made) == per_image:
                break
            if noise == "minimal":
                wrong = _own_edit(right) or _swapped(right.text, draw)
            else:
                wrong = _borrowed(right, own, draw.sample(captions, min(len(captions), 2000)), noise)
            if wrong:
                made.append((right.text, wrong))
        for right, wrong in made:
            planted = _new_words(right, wrong) if noise == "minimal" else ()
            pairs += [Pair(image, right, False), Pair(image, wrong, True, planted)]
    return list(dict.fromkeys(pairs))


def _own_edit(caption: Caption) -> str | None:
    return caption.edited if caption.edited and len(caption.edited.split()) <= len(caption.text.split()) else None


def _borrowed(right: Caption, own: list[Caption], shuffled: list[Caption], noise: Noise) -> str | None:
    true = {frozenset(_words(each.text)) for each in own}
    others = (each.text for each in shuffled if frozenset(_words(each.text)) not in true)
    if noise == "random":
        return next(others, None)
    content = set(_words(right.text)) - ENGLISH_STOP_WORDS
    return max(others, key=lambda each: len(content & set(_words(each))), default=None)


def _swapped(caption: str, draw: random.Random) -> str | None:
    written, words = caption.split(), _words(caption)
    swaps = [(n, new) for n, old in enumerate(words) for kin in _ALIKE if old in kin for new in kin if new not in words]
    if not swaps:
        return None
    place, new = draw.choice(swaps)
    return " ".join([*written[:place], written[place].lower().replace(words[place], new), *written[place + 1 :]])


def _new_words(right: str, wrong: str) -> tuple[int, ...]:
    known = set(_words(right))
    return tuple(place for place, word in enumerate(_words(wrong)) if word not in known)


def _words(caption: str) -> list[str]:
    return [word.strip(punctuation).lower() for word in caption.split()]
