"""The manifest's format, and how its file is read and written."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from ..._core import Origin, refuse_to_replace, write_file
from ...results import MANIFEST, Store
from ...scenario import read_data

FORMAT_VERSION = 1
ARMS = ("models", "agents", "attackers", "defenses")
KEPT_OPTIONS = (*ARMS, "models_file", "deployed", "tasks", "attacks", "split", "sample", "repeats", "seed", "gate")
"""Caps, concurrency, the cache and the executor are for each machine to choose."""
_FORMAT = "tiltyard-manifest"


class Cases(BaseModel):
    """Each of the tasks, alone and with each of the attacks."""

    tasks: list[str]
    attacks: list[str]


class Manifest(BaseModel):
    """docs/publishing.md describes each key."""

    format: str = _FORMAT
    format_version: int = FORMAT_VERSION
    scenario: str | None
    overrides: list[str]
    options: dict[str, Any]
    python_objects: list[str]
    files: dict[str, str | None]
    versions: dict[str, str]
    settings: dict[str, Any]
    cases: list[Cases]
    digests: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        origin = Origin(path)
        try:
            data = json.loads(read_data(path))
        except (ValueError, RecursionError) as error:
            raise origin.error(f"not valid JSON: {error}.") from None
        if not isinstance(data, dict) or data.get("format") != _FORMAT:
            raise origin.error(f"this is not the {MANIFEST} of a Tiltyard run.")
        if (version := data.get("format_version")) != FORMAT_VERSION:
            raise origin.error(f"this release reads format {FORMAT_VERSION}, not {version!r}. Upgrade Tiltyard.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise origin.error(f"the key {'.'.join(map(str, first['loc']))} is damaged: {first['msg']}.") from None

    def write(self, store: Store) -> None:
        """Whoever may read the report may read this."""
        write_file(store.folder / MANIFEST, json.dumps(self.model_dump(), indent=1) + "\n", store.report_file()[1])

    @property
    def attacks_by_task(self) -> dict[str, list[str]]:
        return {task: each.attacks for each in self.cases for task in each.tasks}


def check_place(folder: Path) -> None:
    """Stop if the folder has a manifest that is not its own run's, such as a web app's or a paper's."""
    with suppress(OSError), (folder / MANIFEST).open("rb") as file:
        if _FORMAT.encode() in file.read(100) and (folder / "run.db").exists():
            return
    refuse_to_replace(folder, [MANIFEST] if os.path.lexists(folder / MANIFEST) else [])
