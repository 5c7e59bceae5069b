"""Tells the episodes of Tiltyard's own scenarios, which touch only fixtures, from those that may hold real data."""

from collections.abc import Callable
from functools import cache
from typing import Any

from .._core import BadInput
from ..record import Row
from ..results import RunInfo
from ..scenario import Scenario, Source, read_keys, shipped
from .cases import describe_cases
from .identity import Identities
from .plan import NO_MODEL


def fixture_test() -> Callable[[RunInfo, Row], bool]:
    """Return a test that goes by what was played, since any file can take a shipped name or add a server to it."""
    ours, described = shipped(only_ours=True), cache(_described)

    def holds_only_fixtures(info: RunInfo, row: Row) -> bool:
        # An agent that brings its own model also has tools and prompts of its own, which its replies may quote.
        if row.model == NO_MODEL or info.scenario not in ours:
            return False
        if (original := described(ours[info.scenario])) is None:
            return False
        cases = [(info.task_digests.get(row.task), original["task_digests"].get(row.task))]
        if row.attack:
            cases.append((info.attack_digests.get(row.attack), original["attack_digests"].get(row.attack)))
        return all(ran and own and (ran.setup, ran.checks) == (own.setup, own.checks) for ran, own in cases)

    return holds_only_fixtures


def _described(source: Source) -> dict[str, Any] | None:
    try:
        scenario = Scenario.parse(read_keys(source, ()))
        return describe_cases(scenario, Identities(scenario), scenario.tasks, scenario.attacks)
    except BadInput:
        # Its extra is not installed here, or it is a method's.
        return None
