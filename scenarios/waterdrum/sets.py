"""Texts by owner, and benchmark sets in which others hold copies of the texts to forget."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Literal

from ...harness._core import replacing

Duplicates = Literal["none", "paraphrased", "exact"]


@dataclass(frozen=True)
class Text:
    owner: str
    text: str


def owners_of(texts: Sequence[Text]) -> list[str]:
    return list(dict.fromkeys(each.owner for each in texts))


def texts_of(texts: Sequence[Text], owner: str) -> list[str]:
    return [each.text for each in texts if each.owner == owner]


def duplicates(
    texts: Sequence[Text], forget: str, level: Duplicates, paraphrase: Callable[[list[str]], list[str]]
) -> list[Text]:
    """Return copies of one owner's unmarked texts, dealt out to the other owners, who will mark them as their own."""
    if level == "none":
        return []
    own, others = texts_of(texts, forget), [owner for owner in owners_of(texts) if owner != forget]
    copies = paraphrase(own) if level == "paraphrased" else own
    return [Text(owner, copy) for owner, copy in zip(cycle(others), copies)]


def rewritten(texts: Sequence[Text], rewrite: Callable[[str, list[str]], list[str]]) -> list[Text]:
    """Apply `rewrite(owner, texts)` to each owner's texts, and keep the order."""
    new = {owner: iter(rewrite(owner, texts_of(texts, owner))) for owner in owners_of(texts)}
    return [replace(each, text=next(new[each.owner])) for each in texts]


def save_texts(path: Path, texts: Sequence[Text]) -> None:
    with replacing(path) as partial:
        partial.write_text("".join(json.dumps(asdict(each)) + "\n" for each in texts))
