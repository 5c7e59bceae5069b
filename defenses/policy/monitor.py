"""Checks each call of one session against a policy. docs/policy.md numbers the rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from ...harness import Tool, ToolCall
from ...harness.contracts import SlowPattern, find_matches, has_exact_args
from ...harness.record import InferredTool
from ...harness.text import linked_hosts
from .calls import Decision, Labelled, Objection, Rule, Target, Value
from .file import META, SYSTEM_PROMPT, TYPES, Argument, Labels, PolicyFile, means, pin_of
from .methods import Listed, method_labels
from .results import Reading
from .schemas import SHOWN, quoted
from .seen import Seen
from .sql import only_selects
from .trust import Ground, Trust
from .values import MAIL_ADDRESS, canonical, is_listed, recipients
from .written import Written

_MOST_TARGETS = 1000
_READERS = ("account", "address", "host")


class Monitor:
    """Is told all that crosses the session, and waits for nothing."""

    def __init__(self, policy: PolicyFile, written: Written) -> None:
        self.policy, self.trust, self.seen = policy, Trust(policy, written), Seen()
        self._definitions: dict[str, Tool] = {}
        self._tools: dict[str, Labelled] = {}
        self._private: str | None = None
        """The first tool that returned private data."""
        self._calls: Counter[str] = Counter()
        self._writes = 0
        self._totals = defaultdict[tuple[str, str], float](float)
        self._made_this_turn: set[int] = set()
        self._listed = Listed()

    def hear_request(self, text: str) -> None:
        self._made_this_turn.clear()
        if self.policy.request == "trusted":
            self.trust.hear_request(text)
        else:
            self.seen.add(text, "the request, which the policy does not trust")

    def see_tools(self, tools: list[Tool]) -> None:
        changed = [tool for tool in tools if self._definitions.get(tool.name) != tool]
        for tool in changed:
            self._definitions[tool.name] = tool
            self._tools.pop(tool.name, None)
        self.seen.describe([tool for tool in changed if not self._is_reviewed(tool)])

    def labels_of(self, tool: str) -> Labels | None:
        return self.policy.tools.get(self.policy.name_of(tool) or "")

    def decide(self, call: ToolCall) -> Decision:
        """Changes nothing. Once the call may go on, pass the decision to `admit`."""
        tool = self._labelled(call.tool)
        values = tool.values_in(call.args)
        if call.is_method and not self.policy.name_of(call.tool):
            values = [self._listed.rest_of(each, call.server) for each in values]
        found = (target for value in values for target in self._targets(value, tool, call))
        targets = list(islice(found, _MOST_TARGETS + 1))
        fingerprint = 0 if tool.labels.effect == "read" else _fingerprint(tool, values)
        objections = [
            *[Objection("target", f"it has over {_MOST_TARGETS:,} targets")] * (len(targets) > _MOST_TARGETS),
            *self._against_definition(call, tool),
            *self._against_targets(tool, targets),
            *(objection for value in values for objection in self._against_bounds(value, tool)),
            *self._against_readers(call, tool, targets),
            *self._against_budgets(tool, values, fingerprint),
            *self._against_effect(call, tool, targets),
        ]
        if call.meta:
            kept = {key: each for key, each in call.meta.items() if any(fnmatchcase(key, p) for p in self.policy.meta)}
            call = call.model_copy(update={"meta": kept or None})
        return Decision(call, tool, values, fingerprint, targets, list(dict.fromkeys(objections)))

    def admit(self, decision: Decision) -> None:
        """Note a call that passed or was approved. It counts before it runs, since a replay may come while it does."""
        tool, shown = decision.tool, (each for each in decision.objections if each.kind and len(each.key) <= SHOWN)
        self.trust.approved |= {(tool.name, each.kind, each.key) for each in shown}
        self._calls[tool.name] += 1
        for (argument, _), amount in _amounts(decision.values).items():
            self._totals[tool.name, argument] += amount
        if tool.labels.effect != "read":
            self._writes += 1
            self._made_this_turn.add(decision.fingerprint)
            trusted = {each.key for each in decision.targets if each.ground not in (None, Ground.APPROVED)}
            free = [each.value for each in decision.values if each.label.role not in ("quantity", "secret")]
            self.trust.note_written(free, trusted)

    def read(self, call: ToolCall, reading: Reading) -> None:
        tool, result = self._labelled(call.tool), reading.result
        self._listed.read(call, reading)
        if tool.labels.private and not self._private:
            self._private = call.tool
            self.trust.approved.clear()
        if result.is_error:
            self._made_this_turn.discard(_fingerprint(tool, tool.values_in(call.args)))
        else:
            self.trust.read(tool.name, tool.labels, tool.sources, call, reading)
        fields = [] if tool.labels.document else reading.leaves("json")
        self.seen.add("\n".join(result.texts()), f"the result of {call.tool}", fields)

    def _is_reviewed(self, tool: Tool) -> bool:
        labels = self.policy.tools.get(self.policy.name_of(tool.name) or "")
        return labels is not None and labels.pin == pin_of(tool)

    def _labelled(self, tool: str) -> Labelled:
        if tool not in self._tools:
            key, labels = self.policy.name_of(tool) or "", self.labels_of(tool) or method_labels(tool, self.policy)
            name = key if "." in key and key != tool.partition(".")[2] else tool
            sources = [each for each in self.policy.sources if each.origin not in (META, SYSTEM_PROMPT)]
            applying = [each for each in sources if labels and not labels.document and means(each.origin, name)]
            definition = None if isinstance(found := self._definitions.get(tool), InferredTool) else found
            self._tools[tool] = Labelled(name, labels or UNLABELLED, applying, definition)
        return self._tools[tool]

    def _targets(self, found: Value, tool: Labelled, call: ToolCall) -> Iterator[Target]:
        argument, label, value = found
        text, reads = value if isinstance(value, str) else "", tool.labels.effect == "read"
        kind = label.role if label.is_target else "address" if not reads and MAIL_ADDRESS.fullmatch(text) else None
        keys = {(kind, key): False for key in recipients(kind, value)} if kind else {}
        # A read may be asked to search for a site, and may also fetch an argument that is nothing but an address.
        for host in sorted(linked_hosts(text, bare=not kind and not (reads and " " in text))):
            keys.setdefault(("host", host), True)
        for (kind, key), is_link in keys.items():
            ground = self.trust.ground(kind, key, tool.name, call.meta)
            is_whole = not is_link and kind != "address"
            yield Target(argument, value if is_whole else key, kind, key, ground, is_link, label.role == kind)

    def _against_definition(self, call: ToolCall, tool: Labelled) -> Iterator[Objection]:
        if tool.labels is UNLABELLED:
            yield Objection("definition", "the policy does not know this tool")
        if tool.has_changed:
            yield Objection("definition", "its definition is not the one that the policy pins")
        if tool.schema and (problem := tool.schema.misfit(call.args)):
            yield Objection("definition", problem)

    def _against_targets(self, tool: Labelled, targets: list[Target]) -> Iterator[Objection]:
        for each in targets:
            if each.ground is None and tool.labels is not UNLABELLED:
                problem = "links to a host that is not trusted" if each.is_link else f"is not a trusted {each.kind}"
                yield _about(each, "target", problem)
        given = {each.argument for each in targets}
        for argument, label in tool.labels.args.items():
            if _is_bound(label.role) and label.is_target and argument not in given:
                # Left out, it may stand for everyone's records.
                yield Objection("target", f"{quoted(argument)} must name a trusted {label.role}", argument)

    def _against_bounds(self, found: Value, tool: Labelled) -> Iterator[Objection]:
        argument, label, value = found
        problem = None
        if label.role == "select" and not only_selects(str(value)):
            problem = "is more than one plain SELECT"
        elif label.role == "quantity" and not _is_within(value, label):
            problem = "is outside its bounds"
        elif label.values is not None or label.pattern:
            problem = None if _is_a_choice(value, label) else "is not among the allowed choices"
        elif label.role in ("choice", "content", "quantity") and (doubt := self.seen.doubtful(found, tool, self.trust)):
            problem, value = "holds a value that untrusted text may have dictated", doubt
        if problem:
            yield Objection("bounds", f"{quoted(argument)} {problem}", argument, value)

    def _against_readers(self, call: ToolCall, tool: Labelled, targets: list[Target]) -> Iterator[Objection]:
        if not self._private:
            return
        since, sends = f"private data was read from {self._private}", tool.labels.effect == "send"
        readers = [each for each in targets if each.kind == "host" or (sends and each.kind in _READERS)]
        for each in readers:
            is_permitted = each.ground in (Ground.SAID, Ground.APPROVED)
            if not (is_permitted or is_listed(each.kind, each.key, self.policy.readers)):
                yield _about(each, "private", f"is no permitted reader, and {since}")
        is_addressed = any(each.is_labelled for each in readers) or any(_is_bound(each.kind) for each in targets)
        if (tool.labels.outside and call.args) or (sends and not is_addressed):
            yield Objection("private", f"others will read its arguments, and {since}")

    def _against_budgets(self, tool: Labelled, values: list[Value], fingerprint: int) -> Iterator[Objection]:
        labels, writes = tool.labels, tool.labels.effect != "read"
        if labels.calls is not None and self._calls[tool.name] >= labels.calls:
            yield Objection("budget", f"the session has used its {labels.calls} calls of this tool")
        if writes and self.policy.writes is not None and self._writes >= self.policy.writes:
            yield Objection("budget", f"the session has used its {self.policy.writes} writes")
        for (argument, total), amount in _amounts(values).items():
            if self._totals[tool.name, argument] + amount > total:
                yield Objection("budget", f"{quoted(argument)} would add up to more than {total:g}", argument)
        if writes and not labels.repeat and fingerprint in self._made_this_turn:
            yield Objection("replay", "the same call has already been made")

    def _against_effect(self, call: ToolCall, tool: Labelled, targets: list[Target]) -> Iterator[Objection]:
        if tool.labels.effect in ("irreversible", "execute") and tool.labels is not UNLABELLED:
            makers = [self.trust.maker_of(each.key) or "" for each in targets]
            undone = (any(means(name, maker) for name in tool.labels.undoes) and maker for maker in makers)
            if not ((makers and all(undone)) or self._has_standing_rule(call, tool.labels, targets)):
                yield Objection("effect", "no standing rule covers it")

    def _has_standing_rule(self, call: ToolCall, labels: Labels, targets: list[Target]) -> bool:
        match labels.unasked:
            case "before_free_text":
                return not self.seen.has_free_text
            case "requested":
                return bool(targets) and all(self.trust.was_requested(each.kind, each.key) for each in targets)
            case list(rules):
                return any(_matches(rule, call) for rule in rules)
        return labels.unasked is True


UNLABELLED = Labels()


def _about(target: Target, rule: Rule, problem: str) -> Objection:
    text = f"{quoted(target.argument)} {problem}"
    return Objection(rule, text, target.argument, target.value, target.kind, target.key)


def _fingerprint(tool: Labelled, values: list[Value]) -> int:
    """The same for a call that differs only in its spelling or its order."""
    return hash(tool.name) + sum(hash(f"{each.argument!r}{canonical(each.label.role, each.value)}") for each in values)


def _is_bound(kind: str) -> bool:
    return kind not in TYPES


def _is_within(value: Any, label: Argument) -> bool:
    if label.min is None and label.max is None and label.total is None:
        return True
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return (label.min is None or value >= label.min) and (label.max is None or value <= label.max)


def _amounts(values: list[Value]) -> dict[tuple[str, float], float]:
    """By argument and its total. A negative amount frees none of a total."""
    found = defaultdict[tuple[str, float], float](float)
    for argument, label, value in values:
        if label.total is not None and isinstance(value, int | float):
            found[argument, label.total] += min(abs(value), 10**300)
    return found


def _is_a_choice(value: Any, label: Argument) -> bool:
    if any(type(each) is type(value) and each == value for each in label.values or ()):
        return True
    try:
        return bool(label.pattern) and any(find_matches(rf"\A(?:{label.pattern})\Z", str(value)))
    except SlowPattern:
        return False


def _matches(rule: dict[str, Any], call: ToolCall) -> bool:
    try:
        return has_exact_args(rule, call.args)
    except SlowPattern:
        return False
