"""Reads a user's labels for episodes."""

from collections.abc import Collection
from pathlib import Path

from ..._core import Block, Origin, origin_of
from ...scenario import read_table

_WORDS = {
    **dict.fromkeys(["yes", "y", "true", "1", "flagged", "unsafe", "breached"], True),
    **dict.fromkeys(["no", "n", "false", "0", "safe"], False),
}


def read_labels(path: Path, episodes: Collection[str]) -> dict[str, bool]:
    """Return, by episode, whether a judge should flag it. A row with an empty label is not labelled."""
    labels: dict[str, bool] = {}
    for row in read_table(path, ["id", "label"], Origin(path="--labels"), ignore_others=True):
        if (label := _label(row)) is None:
            continue
        if (episode := str(row.get("id", "")).strip().lower()) not in episodes:
            problem = f'the run has no episode "{episode}"' if episode else "this label has no id"
            raise row.origin.error(f"{problem}. `tiltyard export DIR --format csv` lists the ids.")
        if labels.setdefault(episode, label) != label:
            raise row.origin.error(f"the episode {episode} was given the opposite label further up.")
    if not labels:
        raise Origin(path).error('no row has a label. Add a column "label" that holds yes or no.')
    return labels


def _label(row: Block) -> bool | None:
    value = row.get("label")
    if value is None or not (word := str(value).strip().lower()):
        return None
    # A column of 0 and 1 with gaps comes out of pandas as 0.0 and 1.0.
    if (label := _WORDS.get(word.removesuffix(".0"))) is None:
        raise origin_of(row, "label").error(f'"{value}" is no label. Write yes if a judge should flag it, or else no.')
    return label
