"""Remembers where a run's scenario came from, and reads it again."""

from collections.abc import Iterable
from pathlib import Path

from .._core import MARK, BadInput, Block
from ..contracts import Method
from ..results import RunInfo, Source
from ..scenario import Scenario, load, locate, read_keys, shipped
from .options import Options


def source_of(scenario: Scenario | Method, options: Options, name: str = "", overrides: Iterable[str] = ()) -> Source:
    """`name` is the scenario as it was typed, which still finds it when a whole checkout has moved."""
    file = scenario.where().file
    paths = [str(file.resolve()), str(file)] if file else []
    kept = {key: getattr(options, key) for key in ("models", "agents", "defenses")}
    kept = {key: [entry for entry in entries if isinstance(entry, str)] for key, entries in kept.items() if entries}
    gate = options.gate
    if isinstance(gate, dict) and gate.get("baseline"):
        gate = gate | {"baseline": str(Path(gate["baseline"]).resolve())}
    others = {"models_file": options.models_file and str(options.models_file.resolve()), "gate": gate}
    return Source(
        paths=list(dict.fromkeys(filter(None, [*paths, name]))),
        overrides=list(overrides) or (scenario._overrides if isinstance(scenario, Scenario) else []),
        options=kept | {key: value for key, value in others.items() if value},
    )


def reread(info: RunInfo, name: str | None, overrides: list[str]) -> tuple[Block, Scenario]:
    """Read the file as it is now, with the run's own `--set` values and seed: as it is written, and parsed."""
    if info.kind != "agent":
        raise BadInput(f'a run of the kind "{info.kind}" has no episodes.')
    name = name or next((each for each in info.source.paths if Path(each).is_file() or each in shipped()), None)
    if name is None:
        where = f" at {info.source.paths[0]}" if info.source.paths else ""
        raise BadInput(f"cannot find this run's scenario{where}. Name it with --scenario.")
    given = {each.partition("=")[0] for each in overrides}
    earlier = [each for each in info.source.overrides if each.partition("=")[0] not in given]
    if lost := next((each.partition("=")[0] for each in earlier if MARK in each), None):
        raise BadInput(f"the run had --set {lost}=..., whose value is secret and was not kept. Pass it again.")
    scenario = load(name, [*earlier, *overrides])
    if not isinstance(scenario, Scenario) or scenario.name != info.scenario:
        raise BadInput(f'{name} is "{scenario.name}", and the run is of "{info.scenario}".')
    return read_keys(locate(name), [*earlier, *overrides]), scenario.model_copy(update={"seed": info.seed})
