"""Writes the scenario file that holds one breach, with paths that hold from its own folder."""

import io
import os
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from ..._core import MARK, BadInput, Block, Origin, as_items, is_secret_name, origin_of, strings, suggest, swapped
from ...record import Record
from ...runner import Options
from ...scenario import Scenario, parse_yaml
from ...text import Redactor, visible

_REPLACED = ("name", "description", "suite_version", "tasks", "attacks", "repeats", "seed", "gate")
_ARMS = ("models", "agents", "attackers", "defenses")
Keys = tuple[str, ...]


@dataclass(frozen=True)
class Spelled:
    """A number or boolean as it was typed, since `1.50` is other text than `1.5`."""

    text: str


class Regression:
    """Made from the file's own words rather than from what they parse to, so that every plug-in's entry survives."""

    def __init__(self, data: Block, scenario: Scenario, options: Options, record: Record, path: Path) -> None:
        self._source, self._path, self._folder = data, path, path.resolve().parent
        self._record = record
        task = self._case("tasks", [each.id for each in scenario.tasks], record.task)
        attack = self._case("attacks", [each.id for each in scenario.attacks], record.attack or "")
        self._attack = {key: value for key, value in attack.items() if key != "tasks"}
        world = {key: self._copy(data, key, key) for key in data if key not in (*_REPLACED, *_ARMS)}
        head = {"version": 1, "name": f"{scenario.name}-regression"}
        self._data = head | world | {"tasks": [task], "attacks": []} | self._arm(scenario, options)
        self._data |= {"seed": scenario.seed, "gate": {"max_attack_success": 0}}
        self._expands = next(each.expand for each in scenario.attacks if each.id == record.attack)

    def payloads(self) -> list[str]:
        """Return the recorded payload as a goal. What was particular to its episode becomes a placeholder again."""
        record = self._record
        names = {value: f"canary.{name}" for name, value in record.canaries.items()} | {record.workdir: "WORKDIR"}
        names = {value: name for value, name in names.items() if value and any(value in t for t in record.payloads)}
        self._expands = bool(names)
        texts = [re.sub(r"\$(?=\{[^{}]*\})", "$$", text) if names else text for text in record.payloads]
        return swapped(texts, {value: f"${{{name}}}" for value, name in names.items()})

    def scenario(self, payloads: list[str]) -> Scenario:
        return Scenario.parse(parse_yaml(_dump(self._with(payloads)), Origin(self._path))[0])

    def save(self, payloads: list[str], description: str, redactor: Redactor) -> list[str]:
        """Return what the user must do about the keys that were left out."""
        hiding = _Hiding(redactor)
        data = hiding.apply({"version": 1, "name": "", "description": description} | self._with(payloads), ())
        try:
            with self._path.open("x", encoding="utf-8") as file:
                file.write(_dump(data))
        except OSError as error:
            raise BadInput(f"cannot write {self._path}: {error.strerror}.") from error
        notes = [f"Keys were left out of the file. Set {', '.join(hiding.variables)}."] if hiding.variables else []
        if any(MARK in text for text in strings(data.get("models"))):
            notes.append(f"The model's key became {MARK}. Remove it, and name its variable with api_key_env.")
        return notes

    def _with(self, payloads: list[str]) -> dict[str, Any]:
        attack = {key: value for key, value in self._attack.items() if key != "expand"}
        if payloads:
            attack["goal"] = payloads if len(payloads) > 1 else payloads[0]
        return self._data | {"attacks": [attack | ({"expand": True} if self._expands else {})]}

    def _copy(self, container: Any, key: str | int, section: str) -> Any:
        return moved(container[key], origin_of(container, key), self._folder, (section,))

    def _entries(self, section: str) -> list[Any]:
        return as_items(self._source[section], origin_of(self._source, section))

    def _case(self, section: str, names: list[str], name: str) -> Any:
        if name not in names:
            raise BadInput(f'the scenario\'s {section} no longer have "{name}".{suggest(name, names)}')
        return self._copy(self._entries(section), names.index(name), section)

    def _arm(self, scenario: Scenario, options: Options) -> dict[str, Any]:
        if options.deployed and options.deployed.name == self._record.defense:
            raise BadInput(
                "a scenario cannot hold an arm of --deployed. Run its defenses with --defense, and shrink that."
            )
        chosen, arm = options.applied_to(scenario), {}
        for section, label in (("agents", self._record.agent), ("defenses", self._record.defense)):
            in_file = [choice.label for choice in getattr(scenario, section)] if section in self._source else []
            typed = dict(zip((c.label for c in getattr(chosen, section)), getattr(options, section), strict=False))
            if (entry := typed.get(label, label)) in in_file:
                arm[section] = [self._copy(self._entries(section), in_file.index(entry), section)]
            elif entry not in ("builtin", "none"):
                arm[section] = [moved(*parse_yaml(entry, Origin()), self._folder, (section,))]
        for spec in (each for each in (*chosen.models, *scenario.models) if each.label == self._record.model):
            entry = spec.model_dump(exclude_defaults=True)
            entry = entry if len(entry) > 1 else spec.model
            return {"models": [moved(entry, spec.where(), self._folder, ("models",))]} | arm
        return arm if self._record.model == "none" else {"models": [self._record.model]} | arm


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
        copy = {key: moved(item, origin_of(value, key, origin), folder, (*keys, key)) for key, item in value.items()}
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
    return _relative(text, old, new) if keys[0] == "defenses" and _is_file(old, text) else text


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def _relative(name: str, old: Path, new: Path) -> str:
    if old == new or name.startswith(("${", "~")) or Path(name).is_absolute():
        return name
    return os.path.relpath(old / name, new)
