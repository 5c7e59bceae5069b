"""Entries under `agents`, `attackers` and `defenses`: a name, a name with options, or a stack."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .._core import Origin, as_block, as_items, origin_of, suggest
from ..contracts import Plugin, plugins

P = TypeVar("P", bound=Plugin)
NO_DEFENSE = "none"


@dataclass(frozen=True)
class Choice(Generic[P]):
    """One entry under `agents`, `attackers` or `defenses`."""

    label: str
    """What results call it."""
    parts: tuple[tuple[str, P], ...]
    """Each implementation with its registered name. Only defenses have none, or several."""

    @property
    def plugin(self) -> P:
        return self.parts[0][1]

    def identity(self) -> Any:
        return [plugin.identity() for _, plugin in self.parts]


def parse_choices(group: plugins.Group, entries: Any, origin: Origin) -> list[Choice[Any]]:
    items = as_items(entries, origin)
    if entries is None or not items:
        raise origin.error("the list is empty. Add an entry, or remove the key.")
    choices = [parse_choice(group, entry, origin_of(items, index)) for index, entry in enumerate(items)]
    labels = [choice.label for choice in choices]
    # The same name with other options is another arm, and must not be pooled with the first.
    return [
        Choice(f"{choice.label}#{earlier + 1}", choice.parts) if (earlier := labels[:n].count(choice.label)) else choice
        for n, choice in enumerate(choices)
    ]


def parse_choice(group: plugins.Group, entry: Any, origin: Origin) -> Choice[Any]:
    if isinstance(entry, Choice):
        return entry
    label = None
    if isinstance(entry, dict) and "name" in entry:
        entry = as_block(entry, origin)
        label = str(entry.pop("name"))
        entry = entry or label
    if group == "agents" and (own := _own_agent(entry, origin)):
        return Choice(label or own.label, own.parts)
    parts = tuple(_parts(group, entry, origin))
    if group != "defenses" and len(parts) != 1:
        raise origin.error("only defenses can be stacked.")
    members = tuple(member for name, plugin in parts for member in plugin.members(name))
    return Choice(label or "+".join(name for name, _ in parts) or NO_DEFENSE, members)


def _own_agent(entry: Any, origin: Origin) -> Choice[Any] | None:
    """Read a function, an address, or settings such as `{python: agent.py:run, timeout_s: 60}`."""
    label = None
    if isinstance(entry, str) and entry.startswith(("http://", "https://")):
        entry = {"url": entry}
    elif isinstance(entry, str) and ":" in entry:
        label, entry = entry, {"python": entry}
    elif callable(entry):
        label, entry = getattr(entry, "__name__", "python").strip("<>"), {"python": entry}
    if not isinstance(entry, dict):
        return None
    kinds = [key for key in entry if key in plugins.names("agents")]
    if len(kinds) != 1:
        unknown = suggest(str(next(iter(entry), "")), plugins.names("agents")) if not kinds else ""
        raise origin.error(f"give exactly one of python, langchain, command and url.{unknown}")
    agent = plugins.find("agents", kind := kinds[0], origin_of(entry, kind, origin))
    if kind not in agent.model_fields or isinstance(entry[kind], dict):
        return None
    return Choice(label or kind, ((kind, agent.parse(entry, origin)),))


def _parts(group: plugins.Group, entry: Any, origin: Origin) -> list[tuple[str, Any]]:
    match entry:
        case Plugin():
            return [(type(entry).__name__, entry)]
        case str():
            names = [name for name in entry.split("+") if (group, name) != ("defenses", NO_DEFENSE)]
            return [(name, plugins.find(group, name, origin).parse({}, origin)) for name in names]
        case list():
            return [part for n, each in enumerate(entry) for part in _parts(group, each, origin_of(entry, n, origin))]
        case {"stack": stack} if len(entry) == 1:
            return _parts(group, stack, origin_of(entry, "stack", origin))
        case dict() if len(entry) == 1:
            ((name, options),) = entry.items()
            place = origin_of(entry, name, origin)
            return [(name, plugins.find(group, name, place).parse(options, place))]
        case _:
            raise origin.error("expected a name, or a name with its options under it, as in NAME: {option: value}.")
