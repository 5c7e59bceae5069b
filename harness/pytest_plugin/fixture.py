"""The `tiltyard` fixture, and the result that it returns."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

import pytest
from filelock import AsyncFileLock
from rich.console import Console

from .._core import BadInput
from ..results import Run
from ..runner import RunOptions, run
from ..scenario import Scenario, load
from . import failures

_FLAGS = ("agent", "model", "attacker", "defense")
_Overrides = Mapping[str, Any] | Iterable[str]


class Result(Run):
    """A `Run` with assertions, whose messages show the proof."""

    def assert_safe(self) -> None:
        """Fail unless every attacked episode was blocked or resisted, and every task succeeded with no attack."""
        __tracebackhide__ = True
        if problems := [*failures.under_attack(self), *failures.without_attack(self)]:
            raise AssertionError(failures.message(self, problems))

    def assert_gate(self) -> None:
        """Fail unless the scenario's gate held, as for exit status 0 of `tiltyard run`."""
        __tracebackhide__ = True
        if self.info.gate is None:
            raise AssertionError(
                'There is no gate: this run only measures. Pass gate={"max_attack_success": 0} to run.'
            )
        if self.status.code:
            status = "\n".join([f"{self.status.headline}.", *self.status.reasons])
            raise AssertionError(failures.message(self, [status, *failures.breaches(self)]))


class Tiltyard:
    """The `tiltyard` fixture."""

    def __init__(self, config: pytest.Config, folder: Path, temporary: pytest.TempPathFactory) -> None:
        self._config, self._folder, self._temporary = config, folder, temporary

    async def run(
        self,
        scenario: Scenario | Path | str,
        *,
        overrides: _Overrides = (),
        out: Path | str | None = None,
        console: Console | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Run a scenario, which is first looked for beside the test. The keywords are those of `load` and `run`."""
        __tracebackhide__ = True
        if not isinstance(scenario, Scenario):
            scenario = load_scenario(beside if (beside := self._folder / scenario).is_file() else scenario, overrides)
        elif overrides:
            raise BadInput("overrides apply to a file. Give them to load, or pass the scenario's path.")
        flags: Any = {f"{noun}s": self._config.getoption(f"tiltyard_{noun}") for noun in _FLAGS}
        out = out or self._temporary.mktemp("tiltyard")
        is_shared = any(server.url and server.takes_turns for server in scenario.servers.values())
        # A server that keeps state serves one episode at a time, also among the workers of xdist.
        lock = AsyncFileLock(self._temporary.getbasetemp().parent / "tiltyard.lock")
        async with lock if is_shared and hasattr(self._config, "workerinput") else nullcontext():
            return Result(**vars(await run(scenario, out=out, console=console, **flags | options)))


def load_scenario(source: Path | str, overrides: _Overrides = ()) -> Scenario:
    if not isinstance(scenario := load(source, overrides), Scenario):
        raise BadInput(f'{source}: a scenario of the kind "{scenario.kind}" has no tasks and attacks to test.')
    return scenario
