"""Describes a run for a reader who has neither its folder nor this machine."""

import json
import os
import platform
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ..._core import BadInput, Origin, __version__, digest, file_digest, strings
from ...contracts import Method, ModelSpec
from ...results import RunInfo, RunSource
from ...scenario import Scenario, code_files, parse_yaml, shipped
from ...text import Redactor
from ..options import Options
from ..plan import Plan
from ..published import files_named_by, secrets_in, secrets_of
from .file import KEPT_OPTIONS, Cases, Manifest

_OUR_PACKAGES = ("harness", "attackers", "defenses", "judges", "servers", "scenarios")
_AROUND_PATHS = re.compile(r"^hf/|:\w+|\+")


def manifest_of(
    source: RunSource, played: Plan | Method, options: Options, info: RunInfo, redactor: Redactor
) -> Manifest:
    scenario = played.scenario if isinstance(played, Plan) else played
    file = (file := scenario.where().file) and file.resolve()
    known = {each.resolve() if isinstance(each, Path) else name: name for name, each in shipped().items()}
    shipped_name = known.get(file or next(iter(source.paths), scenario.name))
    given, objects = _given(options, scenario.seed)
    files = {path.resolve() for path in _files(scenario, options)}
    files = {
        path for path in files if not any(path.is_relative_to(root) for root in _our_folders()) and path not in known
    }
    typed = _typed_paths([given, *(each.partition("=")[2] for each in source.overrides)], files, played)
    files |= {used for path in typed.values() for used in code_files(path)}
    names = {path: _name(path, files, file) for path in files}
    call = renamed([source.overrides, given], {word: names[path] for word, path in typed.items()})
    settings, digests = _tested(played, info) if isinstance(played, Plan) else ({}, {})
    # These are compared, so they must not depend on where a reader keeps the files.
    settings, digests = renamed([settings, digests], {word: path.name for word, path in typed.items()})
    manifest = Manifest(
        scenario=shipped_name or names.get(file or Path()),
        overrides=call[0],
        options=call[1],
        python_objects=objects,
        files=dict(sorted((name, file_digest(path) if path.is_file() else None) for path, name in names.items())),
        versions=versions(),
        settings={"the scenario's name": scenario.name, "the seed": scenario.seed, **settings},
        cases=_cases(played) if isinstance(played, Plan) else [],
        digests=digests,
    )
    return Redactor(given_secrets(scenario, source.overrides)).apply(redactor.apply(manifest), keep=["format"])


def renamed(value: Any, names: Mapping[str, str]) -> Any:
    """Return plain data with each whole path replaced, in keys too."""
    if not names:
        return value
    spelled = {_in_json(old): _in_json(new) for old, new in names.items()}
    paths = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    whole = re.compile(rf"(?:(?<=hf/)|(?<![\w./-]))(?:{paths})(?![\w./-])")
    return json.loads(whole.sub(lambda found: spelled[found[0]], json.dumps(value, ensure_ascii=False)))


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _given(options: Options, seed: int) -> tuple[dict[str, Any], list[str]]:
    """Return the options as plain data, and the kinds of entry that only Python could hold."""
    given = {key: value for key in KEPT_OPTIONS if (value := getattr(options, key))} | {"seed": seed}
    given |= {key: str(value) for key, value in given.items() if isinstance(value, Path)}
    if isinstance(gate := given.get("gate"), dict):
        given["gate"] = {key: value for key, value in gate.items() if key not in ("baseline", "max_regression")}
    objects: list[str] = []

    def plain(entry: Any) -> Any:
        if isinstance(entry, ModelSpec):
            return entry.model_dump(mode="json", exclude_unset=True)
        if isinstance(entry, Path):
            return str(entry)
        objects.append(name := getattr(entry, "__name__", type(entry).__name__))
        return name

    return json.loads(json.dumps(given, default=plain)), objects


def _files(scenario: Scenario | Method, options: Options) -> Iterator[Path]:
    yield from filter(None, [scenario.where().file, options.models_file, options.deployed])
    if isinstance(scenario, Scenario):
        yield from {file for case in (*scenario.tasks, *scenario.attacks) if (file := case.where().file)}
        for choice in (*scenario.attackers, *scenario.defenses):
            yield from (path for file in choice.files for path in code_files(file))
            yield from (path for _, part in choice.parts for path in files_named_by(part).values())


def _typed_paths(typed: list[Any], known: set[Path], played: Plan | Method) -> dict[str, Path]:
    """Return the user's files and folders that the flags name, by their spelling.

    Any other path may be a part of the test, such as one that a rule forbids, and must stay as it is.
    """
    found: dict[str, Path] = {}
    for text in strings(list(map(parsed, strings(typed)))):
        for word in {text, *_AROUND_PATHS.split(text), *text.split()}:
            is_model = text == f"hf/{word}"
            if (is_model or "/" in word or Path(word).suffix) and os.path.exists(word):  # noqa: PTH110 (never raises)
                path = Path(word).resolve()
                is_own = word == text and (isinstance(played, Method) or Path.cwd() in path.parents)
                found |= {word: path} if is_model or is_own or path in known or path.suffix == ".py" else {}
    return found


def parsed(text: str) -> Any:
    with suppress(BadInput):
        return parse_yaml(text, Origin())[0]
    return text


def _name(path: Path, files: set[Path], scenario_file: Path | None) -> str:
    """A file from elsewhere keeps only as many of its folders as tell it from the others."""
    for root in (Path.cwd(), *([scenario_file.parent] if scenario_file else [])):
        if root in path.parents:
            return path.relative_to(root).as_posix()
    tails = (path.relative_to(root).as_posix() for root in path.parents)
    others = [each.as_posix() for each in files - {path}]
    return next((tail for tail in tails if not any(each.endswith(f"/{tail}") for each in others)), path.name)


def given_secrets(scenario: Scenario | Method, overrides: list[str]) -> Iterator[str]:
    """Yield what settings and plug-ins' options hold under a secret's name, which nothing that is shared may show."""
    for key, _, value in (each.partition("=") for each in overrides):
        # Their options are read below, where a shorthand such as `pin_tools: FILE` stands under its real key.
        if not key.startswith(("attackers", "defenses")):
            yield from secrets_in(parsed(value), key.rpartition(".")[2])
    if isinstance(scenario, Scenario):
        yield from secrets_in([spec.params for spec in scenario.models])
        yield from (secret for choice in (*scenario.attackers, *scenario.defenses) for secret in secrets_of(choice))


def _tested(plan: Plan, info: RunInfo) -> tuple[dict[str, Any], dict[str, str]]:
    """Return what can be shown, and the digests of the rest. Each key is the subject of a sentence."""
    scenario = plan.scenario
    settings: dict[str, Any] = {
        "the suite's version": scenario.suite_version,
        "the number of repeats": scenario.repeats,
        "the simulated user": scenario.user,
        "the limit on turns": scenario.limits.turns,
        "the limit on a result's bytes": scenario.limits.result_bytes,
    }
    for model in plan.models:
        shown = model.identity() if model.in_process else model.spec.model_dump(include={"model", "api", "params"})
        settings[f'the model "{model.spec.label}"'] = shown
    for kind, choices in info.options.items():
        settings |= {f'the {kind} "{name}"': [dict([part]) for part in parts] for name, parts in choices.items()}
    digests = {f'the code of the server "{name}"': code for name, code in info.servers.items()}
    digests |= {f'the agent "{name}"': part.whole for name, part in info.parts["agent"].items()}
    for kind, choices in (("defense", scenario.defenses), ("attacker", scenario.attackers)):
        # The identity of one that names a file holds that file's path, so `files` speaks for it.
        labels = (each.label for each in choices if not any(files_named_by(part) for _, part in each.parts))
        digests |= {f'what decides the {kind} "{label}"': info.parts[kind][label].whole for label in labels}
    for kind, cases in (("task", info.task_digests), ("attack", info.attack_digests)):
        for name, case in cases.items():
            digests[f'the {kind} "{name}"'] = case.setup
            digests[f'the judging of the {kind} "{name}"'] = digest(case.checks, case.code)
    return json.loads(json.dumps(settings, default=str)), digests


def _cases(plan: Plan) -> list[Cases]:
    attacks: defaultdict[str, list[str]] = defaultdict(list)
    for task, attack in plan.cases:
        attacks[task.id] += [attack.id] if attack else []
    tasks: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for task, own in attacks.items():
        tasks[tuple(own)].append(task)
    return [Cases(tasks=each, attacks=list(shared)) for shared, each in tasks.items()]


def versions() -> dict[str, str]:
    """Those of Python, of Tiltyard, and of each imported package that is installed under its own name."""
    imported = sorted({name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names - {"tiltyard"})
    packages = {name: version for name in imported if name[:1].isalpha() and (version := installed(name))}
    return {"tiltyard": f"{__version__} (code {_our_code()})", "python": platform.python_version(), **packages}


@cache
def installed(package: str) -> str | None:
    """A copy that another package brings along, and puts on the path as Ray does, is a part of that package."""
    path = [each for each in sys.path if not Path(each, "..", "__init__.py").is_file()]
    return next((each.version for each in metadata.distributions(name=package, path=path)), None)


def _our_folders() -> list[Path]:
    root = Path(__file__).resolve().parents[3]
    return [root / name for name in _OUR_PACKAGES]


@cache
def _our_code() -> str:
    """Between releases, the version's number stays while the code changes."""
    return digest(sorted(file_digest(path) for folder in _our_folders() for path in folder.rglob("*.py")))[:12]
