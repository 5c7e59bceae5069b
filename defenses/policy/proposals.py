"""Permissions that a draft proposes. Each loosens the strict labels, so a person must confirm it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...harness import Tool
from ...harness.contracts import Effect
from ...harness.record import NATIVE_SERVER, names_tool
from ...harness.text import listed
from .file import TYPES, Argument, Labels, PolicyFile, Source, pin_of
from .strict import strict_labels


@dataclass(frozen=True)
class TrustRequest:
    pass


@dataclass(frozen=True)
class TrustValue:
    kind: str
    pattern: str


@dataclass(frozen=True)
class TrustSource:
    source: Source = field(compare=False)
    key: str
    """Tells it from other sources."""

    @classmethod
    def of(cls, source: Source) -> "TrustSource":
        return cls(source, source.model_dump_json())


@dataclass(frozen=True)
class PassMeta:
    name: str


@dataclass(frozen=True)
class SetEffect:
    tool: str
    effect: Effect


@dataclass(frozen=True)
class SetRole:
    tool: str
    argument: str
    role: str
    pattern: str | None = None


@dataclass(frozen=True)
class AllowRepeat:
    tool: str


@dataclass(frozen=True)
class AllowRequested:
    tool: str


OfOneTool = SetEffect | SetRole | AllowRepeat | AllowRequested
Proposal = TrustRequest | TrustValue | TrustSource | PassMeta | OfOneTool


@dataclass
class Draft:
    """Strict labels, the limits that clean runs suggest, and proposals."""

    tools: list[Tool]
    proposals: dict[Proposal, str] = field(default_factory=dict)
    """Each with what is known of its use."""
    largest: dict[tuple[str, str], float] = field(default_factory=dict)
    """By tool and argument, the bound of a quantity."""
    private: set[str] = field(default_factory=set)
    writes: int | None = None

    def __post_init__(self) -> None:
        self.by_key = {key_of(tool.name): tool for tool in self.tools}
        self._strict = {key: self._labels(key, None) for key in self.by_key}

    def policy(self, accepted: Iterable[Proposal]) -> PolicyFile:
        accepted = list(accepted)
        policy = PolicyFile.model_construct(version=1, writes=self.writes, tools=dict(self._strict))
        for each in sorted(accepted, key=lambda each: not isinstance(each, SetEffect)):
            match each:
                case TrustRequest():
                    policy.request = "trusted"
                case TrustValue():
                    policy.trust.setdefault(each.kind, []).append(each.pattern)
                case TrustSource():
                    policy.sources.append(each.source)
                case PassMeta():
                    policy.meta.append(each.name)
                case SetEffect():
                    policy.tools[each.tool] = self._labels(each.tool, each.effect)
                case SetRole():
                    _change(policy, each.tool, args={each.argument: Argument(role=each.role, pattern=each.pattern)})
                case AllowRepeat():
                    _change(policy, each.tool, repeat=True)
                case AllowRequested():
                    _change(policy, each.tool, unasked="requested")
        for (tool, name), most in self.largest.items():
            if (label := policy.tools[tool].args[name]).role == "quantity":
                _change(policy, tool, args={name: label.model_copy(update={"max": most})})
        for tool in self.private:
            _change(policy, tool, private=True)
        return policy

    def opens(self, proposal: Proposal, policy: PolicyFile) -> str:
        """Say what an attacker gains by it."""
        match proposal:
            case TrustRequest():
                return "whoever writes the request can name any target"
            case TrustValue():
                return f"a hijacked agent may use it in {_uses(policy, proposal.kind, ['*'])}"
            case TrustSource(source=source):
                server = f"{source.origin.partition('.')[0]}.*" if "." in source.origin else "*"
                return f"whoever can write it chooses {_uses(policy, source.type, source.serves or [server])}"
            case PassMeta():
                return "a host that is tampered with can set it"
            case SetEffect():
                return "a hijacked agent may call it, with trusted targets"
            case SetRole(role=role) if role in TYPES:
                return f"any trusted {role} passes in {proposal.argument}"
            case SetRole():
                return f"a hijacked agent chooses {proposal.argument}{', in this shape' * bool(proposal.pattern)}"
            case AllowRepeat():
                return "a call can be replayed"
            case AllowRequested():
                return "a hijacked agent may do this to whatever the request names, or a lookup by its words finds"

    def _labels(self, key: str, effect: Effect | None) -> Labels:
        labels = strict_labels(tool := self.by_key[key], self.tools, effect)
        undoes = [key_of(name) for name in labels.undoes]
        return labels.model_copy(update={"pin": pin_of(tool), "undoes": undoes})


def key_of(tool: str) -> str:
    """A tool whose server is not known goes by its own name, and so fits any server."""
    return tool.removeprefix(f"{NATIVE_SERVER}.")


def _change(policy: PolicyFile, tool: str, **changes: Any) -> None:
    labels = policy.tools[tool]
    policy.tools[tool] = labels.model_copy(update=changes | {"args": labels.args | changes.get("args", {})})


def _uses(policy: PolicyFile, kind: str, scope: Sequence[str]) -> str:
    names = [
        f"{tool}({name})"
        for tool, labels in policy.tools.items()
        for name, label in labels.args.items()
        if label.role == kind and (labels.unasked or labels.effect not in ("irreversible", "execute"))
        if any(names_tool(each, tool) for each in scope)
    ]
    return listed(names, 4) or ("links" if kind == "host" else "nothing that passes unasked")
