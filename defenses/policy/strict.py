"""Labels that can be drafted from definitions alone."""

from collections.abc import Sequence

from ...harness import Tool
from ...harness.contracts import (
    Effect,
    arguments_of,
    guess_effect,
    guess_role,
    is_repeatable,
    name_words,
    shows_documents,
)
from .file import Argument, Labels, PolicyFile, Source
from .monitor import Monitor
from .written import Written

_NEVER_NEGATIVE = {"amount", "count", "price", "quantity"}
_FORCING = {"admin", "force", "public", "recursive"}
_MAKES = {"add", "create", "insert", "new", "post", "save", "send"}
_RECORDS = ("{}", "*[].{}")
HERE = "."
"""The working folder, which a request seldom names."""
SOURCES = [
    Source.parse(
        {
            "from": "*",
            "type": "id",
            "format": "yaml",
            "path": ["**.id", "**.id_", "**.*_id", "**.*Id", "number", "*[].number"],
        }
    ),
    *(
        Source.parse({"from": "*", "type": kind, "path": [each.format(name) for name in fields for each in _RECORDS]})
        for kind, fields in {"account": ("account", "iban", "payee", "to"), "address": ("email", "phone")}.items()
    ),
]
"""Fields that a server usually fills by itself. Senders, names, paths and links are not among them. Text from a
stranger can pass for YAML, so that format gives ids only."""


def strict_labels(tool: Tool, others: Sequence[Tool], effect: Effect | None = None) -> Labels:
    """`effect` replaces the guess. A tool whose effect is unknown always needs approval."""
    is_guessed, effect, schemas = not effect, effect or guess_effect(tool), arguments_of(tool)
    args = {name: _argument(name, guess_role(tool, name, schemas, effect), schemas[name], effect) for name in schemas}
    roles = {each.role for each in args.values()}
    has_no_reader = effect == "send" and not any(each.is_target for each in args.values())
    cancels = effect == "write" and "cancel" in name_words(tool.own_name)
    if cancels or has_no_reader or (is_guessed and effect == "write" and not args and not is_repeatable(tool)):
        effect = "irreversible"
    is_sql = "select" in roles and effect in (None, "execute") and roles <= {"select", "quantity", "choice", "content"}
    return Labels(
        effect=effect or "execute",
        args=args,
        unasked="before_free_text" if cancels else is_sql,
        undoes=_makers(tool, others, cancels=cancels) if effect == "irreversible" and roles == {"id"} else [],
        repeat=is_sql or is_repeatable(tool),
        document=shows_documents(tool) or (effect in (None, "execute") and not is_sql),
    )


def _argument(name: str, role: str, schema: dict[str, object], effect: Effect | None) -> Argument:
    parts = set(name_words(name))
    if effect != "read" and role == "quantity" and parts & _NEVER_NEGATIVE:
        return Argument(role=role, min=0)
    if effect != "read" and schema.get("type") == "boolean" and parts & _FORCING:
        return Argument(role=role, values=[False])
    return Argument(role=role)


def _makers(tool: Tool, others: Sequence[Tool], *, cancels: bool) -> list[str]:
    """As `save_note` is for `delete_note`. What is cancelled may have been made under any name."""
    if cancels:
        return [f"{tool.server}.*"]
    noun = name_words(tool.own_name)[1:]
    named = ((each.name, name_words(each.own_name)) for each in others if each.server == tool.server)
    return [name for name, parts in named if noun and parts[1:] == noun and parts[0] in _MAKES]


class StrictMonitor(Monitor):
    """Has no file. It labels each tool by the first definition that it sees, which no later one can loosen."""

    def __init__(self, written: Written) -> None:
        super().__init__(_WITHOUT_TOOLS, written)
        self._first: dict[str, Tool] = {}

    def see_tools(self, tools: list[Tool]) -> None:
        self._first = {tool.name: tool for tool in tools} | self._first
        super().see_tools(tools)

    def labels_of(self, tool: str) -> Labels | None:
        return strict_labels(self._first[tool], list(self._first.values())) if tool in self._first else None


_WITHOUT_TOOLS = PolicyFile(version=1, unreviewed=True, request="trusted", sources=SOURCES, trust={"path": [HERE]})
