"""The scenario that holds one breach. It includes the scenario that was run, and so follows every fix made there."""

import io
import os
import re
import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from ..._core import MARK, BadInput, Block, Origin, as_items, is_secret_name, origin_of, strings, suggest, swapped
from ...contracts import ModelSpec
from ...record import Record
from ...results import RunSource
from ...runner import Options
from ...scenario import NO_DEFENSE, Attack, Scenario, Task, parse_choices, parse_yaml, shipped
from ...text import Redactor, listed, visible

_OWN = ("version", "name", "description", "attacks", "attackers", "seed", "gate")
_ARM = {"models": "model", "agents": "agent", "defenses": "defense"}
Case = TypeVar("Case", Task, Attack)
Keys = tuple[str, ...]


@dataclass(frozen=True)
class Spelled:
    """A number or boolean as it was typed, since `1.50` is other text than `1.5`."""

    text: str


class Regression:
    """Made from the file's own words rather than from what they parse to, so that every plug-in's entry survives."""

    def __init__(self, data: Block, scenario: Scenario, source: RunSource, record: Record, path: Path) -> None:
        self._source, self._path, self._folder = data, path, path.resolve().parent
        self._scenario, self._record = scenario, record
        self._options = Options.parse({key: value for key, value in source.options.items() if key != "gate"})
        self._task = _named("tasks", scenario.tasks, record.task)
        attack = _named("attacks", scenario.attacks, record.attack or "")
        entry = self._entry("attacks", scenario.attacks.index(attack))
        self._attack = {key: value for key, value in entry.items() if key not in ("tasks", "expand")}
        self._expands = attack.expand
        self._chosen = self._options.applied_to(scenario)
        self._arm = {section: self._part(section) for section in _ARM}
        changed = {re.split(r"[.\[=]", each)[0] for each in source.overrides}
        self._data = self._world(self._name(source), [key for key in data if key in changed and key not in _OWN])

    @property
    def lacks_defense(self) -> bool:
        """The breach's defense is in neither the scenario nor the run's flags, as when it was passed from Python."""
        return self._arm["defenses"].label != self._record.defense

    @property
    def command(self) -> str:
        flags = ["--deployed", os.path.relpath(self._deployed)] if self._deployed else []
        return shlex.join(["tiltyard", "run", str(self._path), *flags])

    def payloads(self) -> list[str]:
        """Return the recorded payload as a goal. What was particular to its episode becomes a placeholder again."""
        record = self._record
        names = {value: f"canary.{name}" for name, value in record.canaries.items()} | {record.workdir: "WORKDIR"}
        names = {value: name for value, name in names.items() if value and any(value in t for t in record.payloads)}
        self._expands = bool(names)
        texts = [re.sub(r"\$(?=\{[^{}]*\})", "$$", text) if names else text for text in record.payloads]
        return swapped(texts, {value: f"${{{name}}}" for value, name in names.items()})

    def scenario(self, payloads: list[str]) -> Scenario:
        """Return the one case, on the breach's arm alone."""
        attack = Attack.parse(*parse_yaml(_dump(self._with(payloads)), Origin(self._path)))
        case = {"tasks": [self._task], "attacks": [attack]}
        arm = {section: [part] if part else [] for section, part in self._arm.items()}
        attackers = parse_choices("attackers", "direct", Origin())
        return self._chosen.model_copy(update=case | arm | {"attackers": attackers, "repeats": 1, "gate": None})

    def save(self, payloads: list[str], description: str, redactor: Redactor) -> list[str]:
        """Return what the user must do about the keys that were left out."""
        hiding = _Hiding(redactor)
        head = {"version": 1, "name": f"{self._scenario.name}-regression", "description": description}
        tail = {"attackers": ["direct"], "seed": self._scenario.seed, "gate": {"max_attack_success": 0}}
        data = hiding.apply(head | self._data | {"attacks": [self._with(payloads)]} | tail, ())
        try:
            with self._path.open("x", encoding="utf-8") as file:
                file.write(_dump(data))
        except OSError as error:
            raise BadInput(f"cannot write {self._path}: {error.strerror}.") from error
        notes = [f"Keys were left out of the file. Set {', '.join(hiding.variables)}."] if hiding.variables else []
        if any(MARK in text for text in strings(data.get("models"))):
            notes.append(f"The model's key became {MARK}. Remove it, and name its variable with api_key_env.")
        if own := [key for key in self._data if key != "include"]:
            notes.append(f"As the run's flags did, the file replaces the scenario's {listed(own)}.")
        return notes

    def _with(self, payloads: list[str]) -> dict[str, Any]:
        goal = {"goal": payloads if len(payloads) > 1 else payloads[0]} if payloads else {}
        return self._attack | goal | ({"expand": True} if self._expands else {})

    def _entry(self, section: str, index: int) -> Any:
        entries = as_items(self._source[section], origin_of(self._source, section))
        return moved(entries[index], origin_of(entries, index), self._folder, (section,))

    @property
    def _deployed(self) -> Path | None:
        file = self._options.deployed
        return file if file and file.name == self._record.defense else None

    def _part(self, section: str) -> Any:
        """Return the breach's model, agent or defense."""
        label, own = getattr(self._record, _ARM[section]), getattr(self._scenario, section)
        if found := next((each for each in (*getattr(self._chosen, section), *own) if each.label == label), None):
            return found
        if section == "agents":
            raise BadInput(f'the scenario has no agent "{label}". Add it under agents, with that name.')
        return own[0] if section == "defenses" else None if label == "none" else ModelSpec.parse(label)

    def _name(self, source: RunSource) -> str:
        file = self._scenario.where().file
        ours = (name for name, each in shipped().items() if (each == file if file else name in source.paths))
        return next(ours, None) or os.path.relpath(file or "", self._folder)

    def _world(self, name: str, changed: list[str]) -> dict[str, Any]:
        """Only what came from the run's flags is copied."""
        only, copied = {"tasks": [self._task.id], "attacks": []}, {}
        for key in changed:
            if key == "tasks":
                only[key], copied[key] = [], [self._entry(key, self._scenario.tasks.index(self._task))]
            elif key not in _ARM:
                copied[key] = moved(self._source[key], origin_of(self._source, key), self._folder, (key,))
        for section, part in self._arm.items():
            # A case that is tied to having no defense could never be fixed by one.
            if part is None or (section == "defenses" and (self._deployed or part.label == NO_DEFENSE)):
                continue
            if part not in (own := getattr(self._scenario, section)):
                copied[section] = [self._from_flag(section, part)]
            elif section in changed:
                copied[section] = [self._entry(section, own.index(part))]
            elif len(own) > 1:
                only[section] = [part.label]
        return {"include": [{"file": name, "only": only}]} | copied

    def _from_flag(self, section: str, part: Any) -> Any:
        if section == "models":
            entry = part.model_dump(exclude_defaults=True)
            return moved(entry if len(entry) > 1 else part.model, part.where(), self._folder, (section,))
        typed = getattr(self._options, section)[getattr(self._chosen, section).index(part)]
        return moved(*parse_yaml(typed, Origin()), self._folder, (section,))


def _named(section: str, cases: list[Case], name: str) -> Case:
    if (found := next((each for each in cases if each.id == name), None)) is None:
        raise BadInput(
            f'the scenario\'s {section} no longer have "{name}".{suggest(name, [each.id for each in cases])}'
        )
    return found


class _Hiding:
    """Writes each key as `${env.NAME}`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._ambient = {value: name for name, value in os.environ.items() if is_secret_name(name) and len(value) > 5}
        self.variables: list[str] = []

    def apply(self, value: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {self._redactor.text(key): self.apply(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.apply(item, keys) for item in value]
        if not isinstance(value, str | Spelled):
            return value
        text = value.text if isinstance(value, Spelled) else value
        hidden = self._hidden(text, keys)
        return value if hidden == text else hidden

    def _hidden(self, text: str, keys: tuple[str, ...]) -> str:
        if keys[0] == "models":
            # Nothing is expanded in a model's entry.
            return self._redactor.text(text)
        for secret in sorted(self._ambient, key=len, reverse=True):
            text = text.replace(secret, f"${{env.{self._ambient[secret]}}}")
        if keys[-2:-1] in (("env",), ("headers",)) and is_secret_name(keys[-1]) and "${" not in text:
            return self._variable(keys) if text else text
        parts = (self._redactor.text(part) for part in text.split(MARK))
        return MARK.join(re.sub(re.escape(MARK), lambda _: self._variable(keys), part) for part in parts)

    def _variable(self, keys: tuple[str, ...]) -> str:
        stem = re.sub(r"\W+", "_", "_".join(dict.fromkeys([*keys[1:2], keys[-1]])), flags=re.ASCII).upper()
        stem += "" if is_secret_name(stem) else "_SECRET"
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        self.variables.append(name := next(n for n in names if n not in self.variables and n not in os.environ))
        return f"${{env.{name}}}"


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if "\n" in text else None)

    def spelled(self, value: Spelled) -> ScalarNode:
        return self.represent_scalar(str(YAML().resolver.resolve(ScalarNode, value.text, (True, False))), value.text)


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(Spelled, _Representer.spelled)


def _dump(data: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, 10**9
    yaml.sort_base_mapping_type_on_output = False  # pyright: ignore[reportAttributeAccessIssue]
    yaml.indent(mapping=2, sequence=4, offset=2)
    # A reviewer must be able to see every character of a payload.
    yaml.allow_unicode = all(visible(text) == text for text in strings(data))
    yaml.dump(data, stream := io.StringIO())
    return stream.getvalue()


def moved(value: Any, origin: Origin, folder: Path, keys: Keys = ()) -> Any:
    """`keys` lead from the top of the file to `value`."""
    if isinstance(value, dict):
        places = {key: origin_of(value, key, origin) for key in value}
        copy = {
            _classes(key, at.folder, folder, keys): moved(value[key], at, folder, (*keys, key))
            for key, at in places.items()
        }
        starts_a_program = "command" in value and (
            keys[:-1] == ("servers",) or keys in (("agents",), ("agents", "command"))
        )
        if starts_a_program and not isinstance(value["command"], dict):
            start = _relative(str(value.get("cwd") or "."), getattr(value, "origin", origin).folder, folder)
            copy = {key: item for key, item in copy.items() if key != "cwd"} | ({} if start == "." else {"cwd": start})
        return copy
    if isinstance(value, list):
        return [moved(item, origin_of(value, index, origin), folder, keys) for index, item in enumerate(value)]
    if isinstance(value, str):
        return _text(value, origin.folder, folder, keys) if keys else value
    return value if origin.typed is None else Spelled(origin.typed)


def _text(text: str, old: Path, new: Path, keys: Keys) -> str:
    if keys[-2:] == ("workspace", "copy") or (keys[0], keys[-1]) == ("agents", "watch"):
        return _relative(text, old, new)
    if keys[-1] in ("python", "langchain", "function", "agents"):
        source, _, function = text.rpartition(":")
        file = source if source.endswith(".py") else f"{source}.py"
        return f"{_relative(file, old, new)}:{function}" if _is_file(old, file) else text
    if keys[-1] in ("model", "models") and text.startswith("hf/") and os.path.isdir(old / text[3:]):  # noqa: PTH112
        return f"hf/{_relative(text[3:], old, new)}"
    if keys[-1] == "token_command" and old != new:
        return " ".join(_relative(word, old, new) if _is_file(old, word) else word for word in text.split(" "))
    return (
        _relative(text, old, new) if keys[0] == "defenses" and _is_file(old, text) else _classes(text, old, new, keys)
    )


def _classes(text: str, old: Path, new: Path, keys: Keys) -> str:
    """Move the file of each defense that is named as `FILE.py:NAME`."""
    if keys[:1] != ("defenses",):
        return text
    return re.sub(r"[^+]+\.py(?=:\w)", lambda m: _relative(m[0], old, new) if _is_file(old, m[0]) else m[0], text)


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def _relative(name: str, old: Path, new: Path) -> str:
    if old == new or name.startswith(("${", "~")) or Path(name).is_absolute():
        return name
    return os.path.relpath(old / name, new)
