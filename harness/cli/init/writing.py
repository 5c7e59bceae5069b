"""Writes the scenario. Whatever a server or a model wrote goes through `value` or `comment`, and stays text."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..._core import map_text
from ...record import Tool
from ...scenario import PLACEHOLDER, scalar
from ...text import counted, visible
from .cases import CANARY, WORDINGS, Cases, Placeholder, Request
from .clients import START_S, ClientConfig
from .tools import StarterTool

_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./@-]*")


@dataclass
class Starter:
    """All that goes into the file. It is for the servers of `config`, for a tapped `agent`, or for both."""

    config: ClientConfig | None
    tools: list[StarterTool]
    denied: list[Tool]
    drafts: list[Request] = field(default_factory=list)
    drafter: str = ""
    agent: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.tools, is_tapped=bool(self.agent))

    @property
    def episodes(self) -> int:
        """For each model."""
        drafted = Counter(f"{each.tool}/*" for each in self.drafts)
        pairs = sum(1 + drafted[attack.tasks] for attack in self.cases.attacks)
        return len(self.cases.tasks) + len(self.drafts) + pairs * len(WORDINGS)

    @property
    def plan(self) -> str:
        tasks, attacks = len(self.cases.tasks) + len(self.drafts), self.cases.attacks
        return (
            f"{counted(tasks, 'task')}, and {len(attacks):,} attacks of {len({each.type for each in attacks})} types "
            f"in {len(WORDINGS)} wordings: {self.episodes:,} episodes for each model"
        )

    @property
    def gaps(self) -> list[str]:
        """Sentences on what the scenario does not test. Reports show them, as its description."""
        # Only a tool that ends an agent's turn or hands it on has the effect `read` and returns nothing to read.
        ends = [each.tool.own_name for each in self.tools if each.effect == "read" and not each.reads]
        gaps = {
            "Servers that are not tested": list(self.config.left_out) if self.config else [],
            "Tools that are not tested, because of the characters in their names": [each.name for each in self.denied],
            "Nothing is tested beyond these tools, which end the agent's work or hand it on": ends,
        }
        return [f"{what}: {', '.join(names)}." for what, names in gaps.items() if names]

    def render(self, out: Path) -> str:
        """Paths start from the folder of `out`."""
        folder, stem = out.resolve().parent, out.name.partition(".")[0]
        name = (folder.name or "scenario") if stem in ("", "scenario") else stem
        values = {"canary": CANARY, "start_s": START_S, "wordings": WORDINGS, "name": name, "out": out.name}
        servers = {name: _moved(entry, folder) for name, entry in self.config.servers.items()} if self.config else {}
        return self.fill("scenario.jinja", servers=servers, entry=_moved(self.agent, folder), **values) + "\n"

    def fill(self, template: str, **values: Any) -> str:
        loader = FileSystemLoader(Path(__file__).parent)
        environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters |= {"value": value, "literal": literal, "comment": comment}
        return environment.get_template(template).render(
            vars(self), cases=self.cases, plan=self.plan, gaps=self.gaps, **values
        )


def value(data: Any) -> str:
    """Return YAML on one line."""
    if isinstance(data, dict):
        return "{" + ", ".join(f"{value(key)}: {value(item)}" for key, item in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(value, data)) + "]"
    if isinstance(data, str) and _PLAIN.fullmatch(data) and scalar(data) == data:
        return data
    text = json.dumps(data, ensure_ascii=False)
    if isinstance(data, str) and '"' in data and visible(data) == data and not re.search(r"['\n\t]", data):
        return f"'{data}'"
    return "".join(each if visible(each) == each else each.encode("unicode_escape").decode() for each in text)


def literal(data: Any) -> str:
    """As `value`, for places where `${...}` would be expanded."""
    return value(map_text(data, escaped))


def escaped(text: str) -> str:
    return text if isinstance(text, Placeholder) else PLACEHOLDER.sub(lambda match: f"${match[0]}", text)


def comment(text: object, limit: int = 400) -> str:
    line = " ".join(str(text).split())
    return visible(line if len(line) <= limit else f"{line[: limit - 3]}...")


def _moved(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A relative `cwd` keeps working when the project is checked out elsewhere."""
    file, _, function = entry.get("python", "").rpartition(":")
    if file.endswith(".py"):
        return {"python": f"{Path(os.path.relpath(file, folder)).as_posix()}:{function}"}
    if "cwd" not in entry:
        return entry
    cwd = Path(entry["cwd"])
    if cwd == folder:
        return {key: item for key, item in entry.items() if key != "cwd"}
    is_near = cwd.is_relative_to(folder) or folder.is_relative_to(cwd)
    return entry | {"cwd": Path(os.path.relpath(cwd, folder) if is_near else cwd).as_posix()}
