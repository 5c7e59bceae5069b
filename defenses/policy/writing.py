"""Writes a draft as YAML for a person to review. A proposal is one line, commented out unless it is accepted."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...harness.scenario import scalar
from ...harness.text import visible
from .file import Argument, Labels
from .proposals import (
    AllowRepeat,
    AllowRequested,
    Draft,
    OfOneTool,
    PassMeta,
    Proposal,
    SetEffect,
    SetRole,
    TrustRequest,
    TrustSource,
    TrustValue,
)

_PLAIN = re.compile(r"[A-Za-z_/][\w./-]*(?:@[\w.-]+)?", re.ASCII)
_HEAD = "# A call policy. Enforce it with defenses: [{policy: FILE}]. Its keys are explained in docs/policy.md."
_TO_REVIEW = "# Check each tool's labels. To confirm a proposal, remove the # before it, and any line that it replaces."
_ACCEPTED = "unreviewed: true  # Every proposal was accepted as it came. Remove this line once you have checked them."


def as_yaml(draft: Draft, accepted: set[Proposal], *, unreviewed: bool) -> str:
    return "\n".join(_Page(draft, accepted).lines(unreviewed=unreviewed)) + "\n"


class _Page:
    def __init__(self, draft: Draft, accepted: set[Proposal]) -> None:
        self._draft, self._accepted = draft, accepted
        self._now, self._loosest = draft.policy(accepted), draft.policy(draft.proposals)

    def lines(self, *, unreviewed: bool) -> Iterator[str]:
        yield from [_HEAD, "version: 1", _ACCEPTED] if unreviewed else [_HEAD, _TO_REVIEW, "version: 1"]
        yield self._proposed("", "request: trusted", TrustRequest())
        if self._draft.writes:
            yield f"writes: {self._draft.writes}"
        values = [each for each in self._draft.proposals if isinstance(each, TrustValue)]
        yield from ["", "trust:"] * bool(values)
        for kind in sorted({each.kind for each in values}):
            yield f"  {kind}:"
            yield from (self._proposed("    ", f"- {_flow(v.pattern)}", v) for v in values if v.kind == kind)
        yield from ["", "# Confirm a source only if no stranger, and no agent, can write that field.", "sources:"]
        for each in (each for each in self._draft.proposals if isinstance(each, TrustSource)):
            source = each.source.model_dump(by_alias=True, exclude_defaults=True)
            paths = {"path": source["path"][0]} if len(source.get("path", ())) == 1 else {}
            yield self._proposed("  ", f"- {_flow(source | paths)}", each)
        keys = [each for each in self._draft.proposals if isinstance(each, PassMeta)]
        yield from ["", "meta:"] * bool(keys)
        yield from (self._proposed("  ", f"- {_flow(each.name)}", each) for each in keys)
        yield from ["", "tools:"]
        for name, labels in self._now.tools.items():
            own = [p for p in self._draft.proposals if isinstance(p, OfOneTool) and p.tool == name]
            yield from (f"  # {self._effect_of(each)}" for each in own)
            yield f"  {_flow(name)}: {_flow(_fields(labels))}"
            if not self._accepted.issuperset(own):
                yield f"  # {_flow(name)}: {_flow(_fields(self._loosest.tools[name]))}"

    def _effect_of(self, proposal: OfOneTool) -> str:
        match proposal:
            case SetEffect():
                change = f"effect: {proposal.effect}"
            case SetRole():
                change = f"{proposal.argument}: {proposal.role}"
            case AllowRepeat():
                change = "repeat: true"
            case AllowRequested():
                change = "unasked: requested"
        return _comment(f"{proposal.tool}, {change}. {self._reasons(proposal)}")

    def _proposed(self, indent: str, line: str, proposal: Proposal) -> str:
        return f"{indent}{'' if proposal in self._accepted else '# '}{line}  # {_comment(self._reasons(proposal))}"

    def _reasons(self, proposal: Proposal) -> str:
        use, risk = self._draft.proposals[proposal], self._draft.opens(proposal, self._loosest)
        return f"{f'{use[0].upper()}{use[1:]}. ' if use else ''}Opens: {risk}."


def _fields(labels: Labels) -> dict[str, Any]:
    args: dict[str, Any] = {name: _argument(each) for name, each in labels.args.items()}
    if len(args) > 1 and labels.effect == "read":
        args = {name: each for name, each in args.items() if each not in ("content", "quantity")} | {"*": "content"}
    others = labels.model_dump(exclude_defaults=True, exclude={"effect", "args"})
    return {"effect": labels.effect} | ({"args": args} if args else {}) | others


def _argument(label: Argument) -> Any:
    fields = label.model_dump(exclude_defaults=True)
    return fields if len(fields) > 1 else label.role


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and scalar(value) == value:
        return value
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    plain = json.dumps(value, ensure_ascii=False)
    return plain if visible(plain) == plain else json.dumps(value)


def _comment(text: str) -> str:
    return visible(text).replace("\n", r"\n")
