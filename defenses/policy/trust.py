"""The values that one session trusts, and why."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePosixPath
from typing import Any

from ...harness import ToolCall
from ...harness._core import leaves
from ...harness.contracts import name_words
from ...harness.text import fold, folded_case, linked_hosts
from .file import META, SYSTEM_PROMPT, TYPES, Labels, PolicyFile, Source, means
from .results import Reading, taken
from .values import TOKEN, Said, canonical, codes_in, is_listed, recipients
from .written import Written

_LONGEST_TARGET = 2000
_SHORTEST_QUERY = 4
_MOST_LOOKED_UP = 200
_MAX_FOLDERS = 30
_EVERYWHERE = ("", ("*",))


class Ground(Enum):
    """Why a value is trusted."""

    APPROVED = "the user approved it"
    SAID = "the request or the system prompt names it"
    LISTED = "the policy lists it"
    SOURCE = "a source gave it"


class Trust:
    """Every lookup is by key, so its cost does not grow with the session."""

    def __init__(self, policy: PolicyFile, written: Written) -> None:
        self._policy, self._written = policy, written
        self._system, self._request = Said(), Said()
        self._given = defaultdict[tuple[str, str], set[tuple[str, tuple[str, ...]]]](set)
        """By type and value: the server that gave it, and the tools that its source names."""
        self._made: dict[str, str] = {}
        """By value, the write whose result first had it."""
        self._known: set[str] = set()
        self._looked_up: set[str] = set()
        self.approved: set[tuple[str, str, str]] = set()
        """Each with its tool and its type."""

    def hear_system(self, text: str) -> None:
        self._system.add(text)
        for source in (each for each in self._policy.sources if each.origin == SYSTEM_PROMPT):
            for value in taken(source, text):
                self._given[source.type, canonical(source.type, value)].add(_EVERYWHERE)

    def hear_request(self, text: str) -> None:
        self._request.add(text)

    def read(self, tool: str, labels: Labels, sources: Iterable[Source], call: ToolCall, result: Reading) -> None:
        """A result that echoes an argument does not make it trusted."""
        found = [(source, value) for source in sources for value in result.values(source)]
        if not found:
            return
        echoes, new = _forms(call.args), set[str]()
        for source, value in found:
            for key in recipients(source.type, value) if len(str(value)) <= _LONGEST_TARGET else ():
                if key and key not in echoes:
                    self._given[source.type, key].add((tool.partition(".")[0], tuple(source.serves)))
                    new.add(key)
        if labels.effect != "read":
            self._made |= dict.fromkeys(new & _own_ids(tool, result) - self._known, tool)
        elif any(
            len(each) >= _SHORTEST_QUERY and self._request.names("name", folded_case(each))
            for each in leaves(call.args)
        ):
            self._looked_up |= new
        self._known |= new

    def note_written(self, values: list[Any], trusted: set[str]) -> None:
        """`trusted` are the call's targets that needed no approval."""
        forms = _forms(values) - trusted - self._known
        if len(forms) <= _MOST_LOOKED_UP:
            forms = {each for each in forms if not (self.was_said("name", each) or self.was_said("host", each))}
        self._written.update(forms)

    def ground(self, kind: str, key: str, tool: str, meta: dict[str, Any] | None = None) -> Ground | None:
        if (tool, kind, key) in self.approved:
            return Ground.APPROVED
        if len(key) > _LONGEST_TARGET:
            return None
        if kind in TYPES and (self.was_said(kind, key) or (kind == "path" and self._is_in_a_named_folder(key, tool))):
            return Ground.SAID
        if is_listed(kind, key, self._policy.trust.get(kind, [])):
            return Ground.LISTED
        return Ground.SOURCE if self._was_given(kind, key, tool) or self._is_in_meta(kind, key, meta) else None

    def was_said(self, kind: str, key: str) -> bool:
        return self._request.names(kind, key) or self._system.names(kind, key)

    def was_requested(self, kind: str, key: str) -> bool:
        """Whether the request names it, or a read with words of the request found it."""
        return key in self._looked_up or self._request.names(kind, key)

    def maker_of(self, key: str) -> str | None:
        return self._made.get(key)

    def _was_given(self, kind: str, key: str, tool: str) -> bool:
        server = tool.partition(".")[0]
        scopes = self._given.get((kind, key), ())
        if _EVERYWHERE in scopes:
            return True
        fits = any(any(means(each, tool) for each in named) if named else own == server for own, named in scopes)
        return fits and key not in self._written

    def _is_in_meta(self, kind: str, key: str, meta: dict[str, Any] | None) -> bool:
        sources = (each for each in self._policy.sources if each.origin == META and each.type == kind) if meta else ()
        found = (taken(each, leaf) for each in sources for leaf in leaves(list(map((meta or {}).get, each.path))))
        return any(canonical(kind, value) == key for values in found for value in values)

    def _is_in_a_named_folder(self, key: str, tool: str) -> bool:
        """The request opens a whole folder. The system prompt only says where the files that are named lie."""
        path = PurePosixPath(key)
        if len(path.parts) > _MAX_FOLDERS or "\\" in key or "%" in key:
            return False
        for folder in path.parents:
            inside = path.relative_to(folder)
            if any(part.startswith(".") for part in inside.parts):
                return False
            is_named = self.was_said("path", str(inside)) or self._was_given("path", str(inside), tool)
            if self._request.names_folder(str(folder)) or (is_named and self._system.names_folder(str(folder))):
                return True
        return False


def _own_ids(tool: str, result: Reading) -> set[str]:
    """Return what a result gives as the `id`, or for `save_note` as the `note_id`, but not as the `owner_id`."""
    own = {"id", *name_words(tool.partition(".")[2])}
    fields = (each for each in result.leaves("yaml") if len(each[0]) == 1 and own.issuperset(name_words(each[0][0])))
    return {canonical("id", value) for _, value in fields}


def _forms(args: dict[str, Any] | list[Any]) -> set[str]:
    """Return each value in a call that a field could later hold, in all its canonical forms."""
    found: set[str] = set()
    for text in set(leaves(args)):
        found |= linked_hosts(text[:100_000]) | set(map(folded_case, codes_in(text)))
        if len(text) <= _LONGEST_TARGET:
            # A server may tidy what it stores.
            spellings = {text, text.strip(), " ".join(TOKEN.findall(fold(text)))}
            found.update(
                *(recipients(kind, each) for kind in ("address", "host", "name", "path") for each in spellings)
            )
    return found
