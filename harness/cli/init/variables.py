"""The environment variables that stand in a scenario for a client's secrets and inputs."""

import os
import re
from dataclasses import dataclass
from itertools import count

from ..._core import Origin, is_secret_name


@dataclass
class Variable:
    name: str
    value: str | None
    """None until the user gives it."""
    origin: Origin
    meaning: str
    """What the user should set it to."""
    secret: bool = True

    @property
    def reference(self) -> str:
        return f"${{env.{self.name}}}"

    @property
    def is_set(self) -> bool:
        return self.value is not None and os.environ.get(self.name) == self.value


class Variables(dict[str, Variable]):
    def for_secret(self, value: str, name: str, server: str, origin: Origin, meaning: str) -> Variable:
        """Return the one variable for this value, under a name that no other value has."""
        if known := next((each for each in self.values() if each.value == value and each.secret), None):
            return known
        name = _redactable(name)
        numbered = (f"{server}_{name}_{number}" for number in count(2))
        free = next(
            each for names in ([name, f"{server}_{name}"], numbered) for each in map(_legal, names) if each not in self
        )
        return self.setdefault(free, Variable(free, value, origin, meaning))

    def for_input(self, name: str, origin: Origin, description: str, *, secret: bool) -> Variable:
        name = _legal(_redactable(name) if secret else name)
        return self.setdefault(name, Variable(name, os.environ.get(name), origin, description, secret))

    def for_environment(self, name: str, origin: Origin) -> Variable:
        variable = Variable(
            name, os.environ.get(name), origin, "what your client's environment holds", is_secret_name(name)
        )
        return self.setdefault(name, variable)


def _redactable(name: str) -> str:
    """A run redacts the variables that are named like secrets, and only those."""
    return name if is_secret_name(name) else f"{name}_SECRET"


def _legal(name: str) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").upper()
    return words if words[:1].isalpha() else f"MCP_{words}"
