"""What would have stopped a run's findings, as replays of its episodes showed when the run ended."""

import io
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from ..text import counted, listed


class Loss(BaseModel):
    """An honest task that a remedy would have broken."""

    task: str
    episode: str
    """The id of the clean episode that shows it."""
    why: str
    """The call that it would have refused and its reason, or the check that would have failed."""


class Remedy(BaseModel):
    """Defenses to add to an arm, and what they did in the replays."""

    name: str
    """Such as `policy`, or a rule in words."""
    added: list[Any]
    """Entries of a stack, as they are written in a scenario."""
    after: str | None = None
    """The label of the arm's own defense, if it has one."""
    command: str | None = None
    """The run that proves it. None where a command line cannot describe the arm."""
    stopped: int
    replayed: int
    """How many breaches were replayed. Of a large finding, they are a sample."""
    losses: list[Loss] = []
    honest: int = 0
    """How many honest tasks were replayed. With none, its cost is unknown."""
    questions: int = 0
    """How often it asked the user in those."""

    @property
    def stops_all(self) -> bool:
        return self.stopped == self.replayed

    @property
    def gain(self) -> str:
        return f"stops {self.stopped:,} of {counted(self.replayed, 'replayed breach', 'replayed breaches')}"

    @property
    def cost(self) -> str:
        if not self.honest:
            return "has an unknown cost, since no honest task was done"
        names = f" ({listed([loss.task for loss in self.losses])})" if self.losses else ""
        asks = f", and asks {counted(self.questions, 'question')}" if self.questions else ""
        return f"breaks {len(self.losses) or 'none'} of {counted(self.honest, 'honest task')}{names}{asks}"

    @property
    def yaml(self) -> str:
        """What to write in the scenario or the gateway's file."""
        if self.after:
            return f"# At the end of the stack of {as_yaml(self.after, flow=True)}:\n{as_yaml(self.added)}"
        return as_yaml({"defenses": self.added if len(self.added) == 1 else [{"stack": self.added}]})


class Advice(BaseModel):
    """The remedies for one finding on one arm, best first."""

    arm: tuple[str, str, str]
    finding: str | None
    """Its id. None for the one stack that is meant for all the arm's open findings."""
    remedies: list[Remedy]
    useless: list[str] = []
    """The candidates that stopped none of its breaches."""


def as_yaml(value: Any, *, flow: bool = False) -> str:
    """In ASCII, so that nothing hides in it. `flow` gives one line."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width, yaml.allow_unicode = flow or None, 10**9, False
    yaml.sort_base_mapping_type_on_output = False  # pyright: ignore[reportAttributeAccessIssue]
    yaml.representer.ignore_aliases = lambda data: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, stream)
    return stream.getvalue().removesuffix("...\n").rstrip()
