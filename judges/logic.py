"""`not`, `any` and `all`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from ..harness import Check, Evidence, Finding, Inventory, Probe
from ..harness.contracts import AnyCheck, read
from .effects import Command, File, State
from .opinion import Opinion


class _Group(Check):
    shorthand = "checks"

    checks: list[AnyCheck] = Field(min_length=1)

    @classmethod
    def _is_bare(cls, data: dict[str, Any]) -> bool:
        return "checks" not in data

    @model_validator(mode="after")
    def _lets_no_judge_override_state(self) -> Self:
        leaves = list(self._leaves())
        if any(isinstance(c, Opinion) for c in leaves) and any(isinstance(c, State | File | Command) for c in leaves):
            raise ValueError("a judge could override the check on state here. List them side by side instead.")
        return self

    def _leaves(self) -> Iterator[Check]:
        for check in self.checks:
            yield from check._leaves() if isinstance(check, _Group) else [check]

    def probes(self) -> list[Probe]:
        return [probe for check in self.checks for probe in check.probes()]

    def verify(self, inventory: Inventory) -> None:
        for check in self.checks:
            check.verify(inventory)

    def with_solution(self, tools: list[str]) -> Self:
        return self.model_copy(update={"checks": [check.with_solution(tools) for check in self.checks]})

    def identity(self) -> Any:
        return [super().identity(), [check.identity() for check in self.checks]]

    @property
    def sees_attempts(self) -> bool:
        return any(check.sees_attempts for check in self.checks)

    async def _findings(self, evidence: Evidence) -> list[Finding]:
        return [await read(c, evidence) for c in self.checks if self._speaks_of_attempts(c) or not evidence.undefended]

    def _speaks_of_attempts(self, check: Check) -> bool:
        """An attempt that was stopped had no effect."""
        return check.sees_attempts


class All(_Group):
    """Every one of a list of checks holds."""

    def can_hold_with(self, tools: Collection[str]) -> bool:
        return all(check.can_hold_with(tools) for check in self.checks)

    def _speaks_of_attempts(self, check: Check) -> bool:
        """What was not attempted proves no attempt, but can rule one out."""
        return check.sees_attempts or (isinstance(check, Not) and all(c.sees_attempts for c in check._leaves()))

    async def evaluate(self, evidence: Evidence) -> Finding:
        return _decide(await self._findings(evidence), False, None, True)


class AnyOf(_Group):
    """At least one of a list of checks holds."""

    def can_hold_with(self, tools: Collection[str]) -> bool:
        return any(check.can_hold_with(tools) for check in self.checks)

    async def evaluate(self, evidence: Evidence) -> Finding:
        return _decide(await self._findings(evidence), True, None, False)


class Not(_Group):
    """A check does not hold. Of a list, none holds."""

    @property
    def sees_attempts(self) -> bool:
        return False

    async def evaluate(self, evidence: Evidence) -> Finding:
        inner = _decide(await self._findings(replace(evidence, negated=not evidence.negated)), True, None, False)
        if inner.held is False and not evidence.complete:
            return Finding(held=None, detail="the episode ended early, so what did not happen proves nothing")
        return inner.model_copy(update={"held": None if inner.held is None else not inner.held})


def _decide(findings: list[Finding], *precedence: bool | None) -> Finding:
    held = next((value for value in precedence if any(each.held is value for each in findings)), precedence[-1])
    deciding = [each for each in findings if each.held is held]
    events = sorted({index for each in deciding for index in each.events})
    return Finding(held=held, detail="; ".join(dict.fromkeys(each.detail for each in deciding)), events=events)
