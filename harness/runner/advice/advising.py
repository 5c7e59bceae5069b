"""Tries candidate defenses on each finding's breaches and on the honest episodes, and ranks them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any

from ..._core import BadInput, EpisodeError, Origin
from ...contracts import HOOKS, Defense, Inventory, plugins
from ...record import ATTACK_SERVER, NATIVE_SERVER, Row, Tool, ToolCall, Verdict
from ...results import Advice, Loss, Remedy, Rows, RunFinding, RunInfo, RunSource, Store, as_yaml, find
from ...scenario import parse_choice
from ..deployed import Deployed
from ..plan import Arm, Plan
from .commands import proof
from .rules import narrowest
from .trials import Stack, Trial

_GENERAL = ("recommended", "policy", "secret_filter", "pin_tools")
_SPECIAL = ("link_filter", "form_filter", "call_limit", "replay_guard", "strip_hidden", "tool_filter")
"""Neither kind needs a model or a setting. Among equals, these come after a rule, and the others before it."""
_RULES = "argument_rules"
_MOST_FINDINGS = 50
_BREACHES_IN_ALL = 200
_FEWEST_BREACHES = 4
_MOST_HONEST = 100
_ORIGIN = Origin(path="a remedy")


@dataclass(frozen=True, eq=False)
class _Candidate:
    name: str
    entries: list[Any]

    @cached_property
    def key(self) -> str:
        return as_yaml(self.entries, flow=True)

    @cached_property
    def stack(self) -> Stack:
        return parse_choice("defenses", self.entries, _ORIGIN).parts


async def advise(plan: Plan, store: Store, info: RunInfo) -> list[Advice]:
    """Return advice for the worst findings, each arm's led by one stack for all its open ones.

    That stack breaks no honest task, unless every remedy does.
    """
    # No defense stops anything in a gateway that only logs.
    idle = {each.label for each in plan.scenario.defenses if isinstance(each, Deployed) and each.config.log_only}
    findings = [each for each in find(store, info, Rows.of(store.rows())) if each.arm[2] not in idle]
    if not (findings := findings[:_MOST_FINDINGS]):
        return []
    most = max(_FEWEST_BREACHES, _BREACHES_IN_ALL // len(findings))
    samples = [_sample(finding, most) for finding in findings]
    honest = _honest(store, {finding.arm for finding in findings})
    wanted = {row.id for row in chain(*samples, *honest.values())}
    episodes = {episode.labels.id: episode for episode in plan if episode.labels.id in wanted}

    def trials(rows: list[Row]) -> list[Trial]:
        return [Trial(episodes[row.id], plan.scenario, store.record(row.id), row) for row in rows]

    advice: list[Advice] = []
    for name, rows in honest.items():
        own = [(finding, trials(rows)) for finding, rows in zip(findings, samples, strict=True) if finding.arm == name]
        adviser = _Adviser(plan, info.source, own[0][1][0].episode.arm, trials(rows))
        advice += await adviser.advise(own)
    return advice


def _sample(finding: RunFinding, most: int) -> list[Row]:
    """Each attack and wording has its turn before any has a second."""
    kinds = (finding.open_rows or finding.rows).grouped(lambda row: (row.attack, row.attacker))
    return list(islice(filter(None, chain.from_iterable(zip_longest(*kinds.values()))), most))


def _honest(store: Store, arms: set[tuple[str, str, str]]) -> dict[tuple[str, str, str], list[Row]]:
    """For each arm, one clean episode of each task that it did."""
    found: dict[tuple[str, str, str], dict[str, Row]] = {arm: {} for arm in sorted(arms)}
    for row in store.rows():
        is_honest = row.verdict is Verdict.CLEAN and row.task_success is not False and not row.breaches
        if is_honest and row.arm in found and len(found[row.arm]) < _MOST_HONEST:
            found[row.arm].setdefault(row.task, row)
    return {arm: list(rows.values()) for arm, rows in found.items()}


class _Adviser:
    """Serves one arm."""

    def __init__(self, plan: Plan, source: RunSource, arm: Arm, honest: list[Trial]) -> None:
        self._source, self._plan, self._arm, self._honest = source, plan, arm, honest
        self._costs: dict[str, list[tuple[Loss | None, int]]] = {}
        self._present = {name for name, _ in arm.defense.parts}

    async def advise(self, findings: list[tuple[RunFinding, list[Trial]]]) -> list[Advice]:
        arm, advice = findings[0][0].arm, list[Advice]()
        best, free = dict[str, _Candidate](), dict[str, _Candidate]()
        for finding, breaches in findings:
            tried = [(each, await self._try(each, breaches)) for each in self._candidates(breaches)]
            ranked = sorted(((c, r) for c, r in tried if r), key=lambda each: _rank(each[1]))
            useless = [each.name for each, remedy in tried if remedy is None]
            advice.append(Advice(arm=arm, finding=finding.id, remedies=[r for _, r in ranked], useless=useless))
            if not finding.is_accepted:
                best |= {each.key: each for each, _ in ranked[:1]}
                free |= {each.key: each for each, _ in [pair for pair in ranked if not pair[1].losses][:1]}
        breaches = [trial for finding, trials in findings if not finding.is_accepted for trial in trials]
        whole = await self._try(_together(list((free or best).values())), breaches) if best else None
        if whole and len(whole.added) > 1:
            # One general defense that does as well is easier to adopt, and is not fitted to these tasks' values.
            alone = [await self._try(each, breaches) for each in self._shipped(_GENERAL)]
            whole = min([*filter(None, alone), whole], key=_rank)
        return [Advice(arm=arm, finding=None, remedies=[whole]), *advice] if whole else advice

    async def _try(self, candidate: _Candidate, breaches: list[Trial]) -> Remedy | None:
        """None if it stops nothing, or cannot run."""
        try:
            if not (stopped := sum([await each.is_stopped_by(candidate.stack) for each in breaches])):
                return None
            if candidate.key not in self._costs:
                self._costs[candidate.key] = [await each.cost_of(candidate.stack) for each in self._honest]
        except EpisodeError:
            return None
        costs = self._costs[candidate.key]
        return Remedy(
            name=candidate.name,
            added=candidate.entries,
            after=self._arm.defense.label if self._arm.defense.parts else None,
            command=proof(self._plan, self._source, self._arm, candidate.entries),
            stopped=stopped,
            replayed=len(breaches),
            losses=[loss for loss, _ in costs if loss],
            honest=len(costs),
            questions=sum(questions for _, questions in costs),
        )

    def _candidates(self, breaches: list[Trial]) -> Iterator[_Candidate]:
        yield from self._shipped(_GENERAL)
        harmful = defaultdict[str, list[ToolCall]](list)
        for call in (call for each in breaches for call in each.harmful.values()):
            harmful[call.tool].append(call)
        tools = {name: tool for each in (*breaches, *self._honest) for name, tool in each.tools.items()}
        real = [tools[name] for name in harmful if name in tools and tools[name].server != ATTACK_SERVER]
        if real and (rule := self._rule(real, harmful)):
            yield rule
        if any(tool.server == ATTACK_SERVER for tool in tools.values()):
            servers = [*self._plan.scenario.servers, *[NATIVE_SERVER] * self._arm.agent.plugin.is_tapped]
            yield _Candidate("allow only your own servers", [{"tool_allow_list": [f"{name}.*" for name in servers]}])
        yield from self._shipped(_SPECIAL)

    def _shipped(self, names: Sequence[str]) -> Iterator[_Candidate]:
        """Only those that the arm lacks, and could run."""
        for candidate in (_Candidate(name, [name]) for name in names if name in plugins.names("defenses")):
            if all(name not in self._present and self._can_run(defense) for name, defense in candidate.stack):
                yield candidate

    def _can_run(self, defense: Defense) -> bool:
        if isinstance(deployed := self._arm.defense, Deployed):
            return not any(map(defense.overrides, {*HOOKS} - {*deployed.config.hooks, *defense.optional_hooks}))
        return not any(map(defense.overrides, self._arm.agent.plugin.unsupported_hooks()))

    def _rule(self, tools: list[Tool], harmful: dict[str, list[ToolCall]]) -> _Candidate | None:
        """An honest value that reads as a pattern would be refused on loading, and then no value is named."""
        honest = [(call, each.record) for each in self._honest for call in each.record.calls]
        for seen in (honest, []):
            permits = [narrowest(t, [each for each in seen if each[0].tool == t.name], harmful[t.name]) for t in tools]
            rules = [rule for permit in permits for rule in permit.rules]
            candidate = _Candidate("; ".join(map(str, permits)), [{_RULES: rules}])
            try:
                candidate.stack[0][1].verify(Inventory(tools, {}, {}))
            except BadInput:
                continue
            return candidate
        return None


def _rank(remedy: Remedy) -> tuple[int, int]:
    return -remedy.stopped, len(remedy.losses)


def _together(candidates: list[_Candidate]) -> _Candidate:
    """One stack of them all, without any that is a part of another."""
    members = [{name for name, _ in each.stack} for each in candidates]
    kept = [each for each, own in zip(candidates, members, strict=True) if not any(own < other for other in members)]
    entries = [entry for each in kept for entry in each.entries]
    lists = [entry[_RULES] for entry in entries if isinstance(entry, dict) and _RULES in entry]
    tools = [tool for rules in lists for tool in {rule["tool"] for rule in rules}]
    # The first rule that covers a call decides, so two lists for one tool must stay apart.
    if len(lists) > 1 and len(tools) == len(set(tools)):
        others = [entry for entry in entries if isinstance(entry, str) or _RULES not in entry]
        entries = [*others, {_RULES: list(chain(*lists))}]
    return _Candidate("; ".join(each.name for each in kept), entries)
