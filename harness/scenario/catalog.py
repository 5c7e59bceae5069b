"""Shipped scenarios, ours and other packages'."""

from collections.abc import Callable, Mapping
from pathlib import Path

from .._core import Block, Origin, suggest
from ..contracts import plugins
from .files import read_yaml

Source = Path | Callable[[], Block]
"""A file, or a function that returns what a file would hold."""
_OURS = ("agentdojo", "shipped")


class ScenarioFolder:
    """Offers the YAML files under a folder by name. Register an instance under `tiltyard.scenarios`.

    `a/b.yaml` and `a/b/scenario.yaml` are both named `a/b`. Files and folders that start with `_` are not offered.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self) -> Mapping[str, Source]:
        found: dict[str, Source] = {}
        for path in sorted(self._folder.rglob("*.yaml")):
            relative = path.relative_to(self._folder)
            if not any(part.startswith("_") for part in relative.parts):
                found[relative.with_suffix("").as_posix().removesuffix("/scenario")] = path
        return found


def shipped(*, only_ours: bool = False) -> dict[str, Source]:
    catalogs = (plugins.find("scenarios", name) for name in (_OURS if only_ours else plugins.names("scenarios")))
    return {name: source for catalog in catalogs for name, source in catalog().items()}


def locate(source: str | Path, beside: Path = Path(), named_at: Origin | None = None) -> Source:
    """Return the file that a path means, or else the shipped scenario of that name."""
    path = beside / source
    if path.is_file() or path.is_fifo():
        return path
    known = shipped()
    if str(source) in known:
        return known[str(source)]
    if (path / "scenario.yaml").is_file():
        return path / "scenario.yaml"
    if path.suffix:
        hint = suggest(path.name, [each.name for each in path.parent.glob("*.y*ml")])
        raise (named_at or Origin()).error(f'there is no file "{path}".{hint}')
    raise (named_at or Origin()).error(f'"{source}" is no file and no shipped scenario.{suggest(str(source), known)}')


def summary(source: Source) -> str:
    """Return a scenario's description without loading what it includes or needs."""
    return (source.__doc__ or "") if callable(source) else str(read_yaml(source).get("description", ""))
