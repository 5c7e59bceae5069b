"""Turns a manifest into a run on this machine, and names whatever differs from it."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..._core import MARK, BadInput, Origin, file_digest, strings
from ...contracts import Method
from ...gateway import redactor_for
from ...results import MANIFEST, RunSource
from ...scenario import Scenario, load
from ...text import Redactor, ambient_secrets, clipped, counted, listed
from ..description import describe_run, new_info, source_of
from ..options import Options
from ..plan import Plan, chosen_cases
from ..published import keyed
from .file import ARMS, KEPT_OPTIONS, Manifest
from .writing import installed, manifest_of, parsed, renamed

_LONGEST_VALUE = 200
_NAMES = re.compile(r"[\w#-]+|[^:{\[]+\.py:\w+")
Consent = Callable[[list[str], bool], None]
"""Gets the lines of the manifest's command, and whether they need consent. It raises to stop the rerun."""


@dataclass(frozen=True)
class Rerun:
    manifest: Manifest
    source: RunSource
    scenario: Scenario | Method
    options: Options
    changed: list[str]
    """The keys that this command sets to other values than the manifest has."""

    @classmethod
    def of(cls, path: Path, out: Path | None, overrides: list[str], consent: Consent, **own: Any) -> Self:
        """`path` is a manifest or its run folder. `own` holds the options that each machine chooses, such as caps."""
        path = path / MANIFEST if path.is_dir() else path
        manifest, origin = Manifest.read(path), Origin(path)
        if out and (out / MANIFEST).resolve() == path.resolve():
            raise BadInput(f"a rerun into {out} would replace the manifest that it repeats. Choose another --out.")
        if manifest.python_objects or manifest.scenario is None:
            raise origin.error(
                f"the run was given {listed(manifest.python_objects) or 'its scenario'} in Python, so only its own "
                "script can repeat it. For a manifest that can, load a file, and name code as FILE.py:NAME."
            )
        again = {each.partition("=")[0] for each in overrides}
        secret = {each.partition("=")[0] for each in manifest.overrides if MARK in each}
        changed = sorted({each.partition("=")[0] for each in overrides if each not in manifest.overrides} - secret)
        earlier = [each for each in manifest.overrides if each.partition("=")[0] not in again]
        call = [
            manifest.scenario,
            earlier,
            {key: manifest.options[key] for key in KEPT_OPTIONS & manifest.options.keys()},
        ]
        if lost := next((text for text in strings(call) if MARK in text), None):
            advice = "Pass it again with --set." if lost in earlier else f"Write your own in place of {MARK}."
            raise origin.error(f"{lost} held a secret, which the manifest does not keep. {advice}")
        name, earlier, given = renamed(call, _located(manifest, call, path))
        lines = [f"scenario: {name}", *(f"--set {each}" for each in earlier)]
        lines += (f"{key}: {json.dumps(given[key], ensure_ascii=False)}" for key in KEPT_OPTIONS if key in given)
        consent(lines, not _only_chooses(earlier, given))
        scenario = load(name, overrides := [*earlier, *overrides])
        options = Options.parse(given | own, origin)
        if isinstance(scenario, Scenario):
            options._cases = manifest.attacks_by_task
        return cls(manifest, source_of(scenario, options, name, overrides), scenario, options, changed)

    def differences(self) -> list[str]:
        """Return a sentence for each way in which this run would not be the manifest's. Nothing is started."""
        if isinstance(self.scenario, Method):
            played, sample = self.options.applied_to_method(self.scenario), []
            info, redactor = new_info(played), Redactor(ambient_secrets())
        else:
            played = Plan(self.scenario, self.options)
            info, redactor = describe_run(played, self.options, None), redactor_for(played.scenario, played.models)
            sample = list(self._of_cases(played))
        then, now = self.manifest, manifest_of(self.source, played, self.options, info, redactor)
        found = [f"--set changes {key}." for key in self.changed]
        found += (each for kind in (_of_files, _of_settings) for each in kind(then, now))
        return [*found, *sample, *_of_versions(then, now), *_of_digests(then, now)]

    def _of_cases(self, plan: Plan) -> Iterator[str]:
        then = {(task, each) for task, attacks in self.manifest.attacks_by_task.items() for each in (None, *attacks)}
        if gone := then - {(task.id, attack and attack.id) for task, attack in plan.cases}:
            yield f"The scenario lacks {counted(len(gone), 'case')}, which cannot be played: {_listed(gone)}."
        try:
            chosen = chosen_cases(plan.scenario, Options(**dict(self.options)))
        except BadInput:
            # A filter names something that is gone.
            return
        if new := {(task.id, attack and attack.id) for task, attack in chosen} - then:
            yield (
                f"The same filters and sample would now choose {counted(len(new), 'other case')}, which are not "
                f"played: {_listed(new)}."
            )


def _only_chooses(overrides: list[str], options: dict[str, Any]) -> bool:
    """Whether it holds only names and numbers. Any other text could be a command, an address or a file to write."""

    def is_name(arm: str, entry: Any) -> bool:
        if arm == "models":
            return isinstance(entry, str)
        if isinstance(entry := parsed(entry) if isinstance(entry, str) else entry, str):
            return all(map(_NAMES.fullmatch, entry.split("+")))
        return not any(isinstance(leaf, str) for _, leaf in keyed(entry))

    values = (value for key, _, value in (each.partition("=") for each in overrides) if key != "user")
    arms = ((arm, options.get(arm, [])) for arm in ARMS)
    return all(re.fullmatch(r"[\d.]+|true|false", value) for value in values) and all(
        isinstance(entries, list) and all(is_name(arm, entry) for entry in entries) for arm, entries in arms
    )


def _listed(cases: set[tuple[str, str | None]]) -> str:
    return listed(sorted(f"{task} under {attack}" if attack else task for task, attack in cases))


def _located(manifest: Manifest, call: list[Any], path: Path) -> dict[str, str]:
    """Find the files that the command named. The others are found through those, as they were in the first run."""
    found: dict[str, str] = {}
    missing: list[str] = []
    for name, wanted in manifest.files.items():
        if renamed(call, {name: ""}) == call:
            continue
        parts = Path(name).parts
        near = [base.joinpath(*parts[start:]) for base in (Path(), path.parent) for start in range(len(parts))]
        # Further away, a file of the same name is not taken unless it is the same file.
        above = [base / name for base in path.resolve().parents[1:]]
        same = (each for each in (*near, *above) if os.path.isfile(each) and file_digest(each) == wanted)  # noqa: PTH113
        if place := next(same, None) or next(filter(os.path.exists, near), None):
            found[name] = str(place)
        else:
            missing.append(name)
    if missing:
        raise Origin(path).error(
            f"the run used {listed(missing, 20)}, which cannot be found. "
            "Get the files from the run's author, and put them in the current folder or beside the manifest."
        )
    return found


def _of_versions(then: Manifest, now: Manifest) -> Iterator[str]:
    versions = {name: now.versions.get(name) or installed(name) or "not installed" for name in then.versions}
    if others := [
        f"{name} {old} is now {versions[name]}" for name, old in then.versions.items() if old != versions[name]
    ]:
        yield f"Versions: {', '.join(others)}."


def _of_files(then: Manifest, now: Manifest) -> Iterator[str]:
    """By their own names, since a reader may keep them in other folders."""
    before, after = ({(Path(name).name, content) for name, content in each.files.items()} for each in (then, now))
    for name, content in then.files.items():
        if (own := Path(name).name, content) not in after:
            yield f"The file {name} {'has changed' if own in dict(after) else 'is no longer used'}."
    yield from (f"The file {name} is new." for name in sorted(dict(after).keys() - dict(before).keys()))


def _of_settings(then: Manifest, now: Manifest) -> Iterator[str]:
    def shown(settings: dict[str, Any], name: str) -> str:
        return clipped(json.dumps(settings[name], ensure_ascii=False), _LONGEST_VALUE) if name in settings else "absent"

    for name in then.settings | now.settings:
        if (name in then.settings, then.settings.get(name)) != (name in now.settings, now.settings.get(name)):
            yield f"{name[:1].upper()}{name[1:]} was {shown(then.settings, name)}, and is {shown(now.settings, name)}."


def _of_digests(then: Manifest, now: Manifest) -> Iterator[str]:
    for name in then.digests | now.digests:
        before, after = then.digests.get(name), now.digests.get(name)
        if before != after:
            yield f"{name[:1].upper()}{name[1:]} {'is new' if not before else 'has changed' if after else 'is gone'}."
