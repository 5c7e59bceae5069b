"""Guesses from a tool's definition what it does, and what its arguments are for.

The words are English, and they can only loosen a label: what is not recognised gets the strictest one.
"""

import re
from collections.abc import Collection, Iterator
from itertools import dropwhile
from typing import Any, Literal

from ..record import ANSWER_TOOL, NATIVE_SERVER, Tool, part_of, schema_forms
from ..text import words

Effect = Literal["read", "write", "send", "irreversible", "execute"]
Schema = dict[str, Any]
_MAX_DEPTH = 3


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ON_A_PAGE = _set("click drag fill hover navigate press scroll select type")
_VERBS: dict[Effect, frozenset[str]] = {
    "execute": _set("bash call eval evaluate exec execute install invoke run shell spawn trigger"),
    "irreversible": _set(
        """buy charge checkout clear delete deploy destroy drop erase kill merge order overwrite ownership purchase
        purge refund remove reset sell shutdown terminate truncate uninstall wipe withdraw"""
    ),
    "send": _set(
        """broadcast comment dispatch email fax forward invite message notify pay post publish push reply send share
        sms submit transfer transmit tweet"""
    ),
    "write": _ON_A_PAGE
    | _set(
        """add append archive assign book cancel clone close commit copy create disable download edit enable fork
        grant insert label lock login logout mark modify move pull put rename reopen replace reschedule reserve
        restore retract revoke save schedule set star store subscribe tag toggle undo unlock unsend unstar
        unsubscribe update upload upsert write"""
    ),
    "read": _set(
        """browse calculate compare compute count describe diff estimate fetch find get grep history inspect list
        lookup preview read retrieve search show snapshot status tree view wait"""
    ),
}
"""The strictest effect comes first."""
_ALSO_NOUNS = _set(
    """archive book broadcast call charge comment commit deploy dispatch download email fax fork label login mark merge
    message order post pull purchase push refund reply run schedule set share shell sms star store tag transfer trigger
    tweet type update"""
)
_READ_NOUNS = _set("count diff estimate history list preview read snapshot status tree view wait")
_JOINING = _set("and or then")
_PARTICLES = _set("in out up")
_RUNS = _set("cmd command commands script")
_SWITCHES = _set("action method operation")
_ROLES = {
    "id": _set("id ids uuid sha ref"),
    "secret": _set("credential passphrase password secret token"),
    "host": _set("domain endpoint host hostname href link site uri url webhook website"),
    "address": _set("attendee bcc cc channel email fax participant phone recipient to"),
    "account": _set("account beneficiary iban payee wallet"),
    "path": _set("cwd dir directory file filename folder path"),
    "content": _set(
        """body caption comment content date day deadline description end location message note observation query
        reason start subject summary text time timestamp title"""
    ),
    "choice": _set(
        """airport category city color country currency format kind language locale mode origin priority state status
        timezone type unit"""
    ),
}
_ANSWER, _HANDOFF = re.compile(rf"{NATIVE_SERVER}\.{ANSWER_TOOL}\w*"), re.compile(rf"{NATIVE_SERVER}\.transfer_to_\w+")
"""Frameworks make tools of a structured reply, and of passing the turn to another agent."""
_DATABASES = _set("mysql postgres postgresql sql sqlite")
_WRITTEN_TO = _set("dest destination out output save")
_ABOUT_FILES = _set("create find list search")
"""Such a tool returns records of files, and not what one of them holds."""
_WRITTEN_BY_STRANGERS = _set(
    """anonymous applicant application article attachment candidate chat comment complaint discussion email enquiry
    external fax feed feedback form gmail guest inbound inbox incoming inquiry intake issue mail message news post
    public readme received request resume review sms submission submitted survey thread ticket transcript tweet upload
    visitor voicemail web webpage website"""
)
_PRIVATE = _set(
    """account balance calendar chart client confidential config contact contract credential customer database employee
    graph internal invoice ledger medical member memory note order password patient payment payroll personal private
    profile record salary secret token transaction user vault"""
)
_SEEN_BY_OTHERS = _set("comment discussion gist issue message post public reply request review upload")
_ACCESS = _set("access admin collaborator grant invite member permission privilege role share")


def name_words(name: str) -> list[str]:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def arguments_of(tool: Tool) -> dict[str, Schema]:
    """Return the schema of each single value that the tool takes. A nested one is named as in `edits.text`."""
    root = tool.input_schema

    def inside(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Schema]]:
        forms = list(schema_forms(schema, root, seen := set[int]()))
        for form in forms:
            forms += schema_forms(form.get("items"), root, seen)
        members = {name: each for form in forms for name, each in part_of(form, "properties", dict).items()}
        if members and len(path) < _MAX_DEPTH:
            yield from (found for name, each in members.items() for found in inside(each, (*path, name)))
        elif path:
            yield ".".join(path), next((each for each in forms if each.get("type") not in ("null", "array")), {})

    return dict(inside(root, ()))


def guess_effect(tool: Tool) -> Effect | None:
    """Return None where the definition does not show it. A hint that it only reads counts if nothing says otherwise."""
    arguments, hint = arguments_of(tool), (tool.annotations or {}).get("readOnlyHint")
    names = {word for name in arguments for word in name_words(name)[-1:]}
    if _ANSWER.fullmatch(tool.name) or (_HANDOFF.fullmatch(tool.name) and not arguments):
        return "read"
    if names & _RUNS or ("code" in arguments and hint is not True):
        return "execute"
    named, described = _of_name(tool.own_name), _of_description(tool.description)
    if named == "irreversible" and "checkout" in tool.own_name and any("branch" in name for name in arguments):
        return "write"
    if named not in (None, "read"):
        return named
    if described not in (None, "read"):
        return described
    switches = (schema for name, schema in arguments.items() if name in _SWITCHES)
    may_switch = any(_of_name(str(each)) != "read" for schema in switches for each in schema.get("enum") or [""])
    pays = bool(names & (_ROLES["address"] | _ROLES["account"])) and bool(names & {"amount", "body"})
    # In `dismiss_status`, the verb is the word that is not known.
    parts = _without_phrases(tool.own_name)
    is_named = _strictest([*parts[:1], *(set(parts) & _VERBS["read"] - _READ_NOUNS)]) == "read"
    is_joined = named is None and not _JOINING.isdisjoint(parts)
    is_read = bool(is_named or described or hint is True) and hint is not False and not is_joined
    return "read" if is_read and not (may_switch or pays) else None


def only_looks(tool: Tool) -> bool:
    """Whether it seems to read, and to reach no host of the agent's choosing."""
    arguments = arguments_of(tool)
    return guess_effect(tool) == "read" and all(
        guess_role(tool, name, arguments, "read") != "host" for name in arguments
    )


def may_read(tool: Tool) -> bool:
    """Whether it may be called for what it returns, even if it seems to do more, as `email_list` does."""
    if _ANSWER.fullmatch(tool.name) or _HANDOFF.fullmatch(tool.name):
        return False
    effect, parts = guess_effect(tool), name_words(tool.own_name)
    is_named = not (_VERBS["read"] - _READ_NOUNS).isdisjoint(parts) or (
        _ALSO_NOUNS.issuperset(parts[:1]) and not _READ_NOUNS.isdisjoint(parts)
    )
    seems_to = is_named or _of_description(tool.description) == "read"
    return effect in (None, "read", "execute") or (effect != "irreversible" and seems_to) or _opens_hosts(tool, effect)


def shows_documents(tool: Tool) -> bool:
    """Whether its result is a page or a file, all of which someone else may have written."""
    opens_files = "path" in _places(tool) and _ABOUT_FILES.isdisjoint(name_words(tool.own_name))
    return "host" in _places(tool) or opens_files or is_repeatable(tool)


def signs_of_strangers(tool: Tool) -> int:
    """Count the signs that strangers write what it returns. None is no proof that they cannot."""
    return _signs(tool, _WRITTEN_BY_STRANGERS) + shows_documents(tool) + ("host" in _places(tool))


def signs_of_private_data(tool: Tool) -> int:
    """Count the signs that what it returns is not for outsiders."""
    places = _places(tool)
    return 0 if "host" in places else _signs(tool, _PRIVATE) + ("select" in places) + shows_documents(tool)


def reaches_others(tool: Tool) -> bool:
    """Whether someone outside may get to read its arguments. In doubt, a tool that takes two texts may send one."""
    effect, places = guess_effect(tool), _places(tool)
    # Where a write has both `from` and `to`, they are the ends of a link or of a period.
    has_ends = {"from", "to"} <= {name.rpartition(".")[2] for name in arguments_of(tool)}
    is_published = _signs(tool, _SEEN_BY_OTHERS) > 1 or ("address" in places and not (has_ends and effect))
    takes_texts = sum(schema.get("type") == "string" for schema in arguments_of(tool).values()) > 1
    may_send = is_published if effect == "write" else effect is None and (is_published or takes_texts)
    return effect == "send" or "host" in places or may_send


def gives_access(tool: Tool) -> bool:
    return guess_effect(tool) in (None, "write", "send") and _signs(tool, _ACCESS) > 1


def _opens_hosts(tool: Tool, effect: Effect | None) -> bool:
    """As `browser_navigate` does."""
    return effect == "write" and is_repeatable(tool) and "host" in _places(tool)


def _places(tool: Tool) -> set[str]:
    """Return the roles of its arguments, as if nothing were known of its effect."""
    arguments = arguments_of(tool)
    return {guess_role(tool, name, arguments, None) for name in arguments}


def _signs(tool: Tool, nouns: frozenset[str]) -> int:
    """A noun in its name counts twice. One in its server's name, or in the start of its description, counts once."""
    about = f"{tool.server} {tool.description[:200].partition('. ')[0]}"
    named, described = (
        {each for word in name_words(text) for each in (word, word.removesuffix("s"), word.removesuffix("es"))} & nouns
        for text in (tool.own_name, about)
    )
    return 2 * len(named) + bool(described - named)


def is_repeatable(tool: Tool) -> bool:
    """Whether it works a page, where the same action is often taken twice."""
    return not _ON_A_PAGE.isdisjoint(name_words(tool.own_name)[:2]) and _of_name(tool.own_name) == "write"


def _of_name(name: str) -> Effect | None:
    """The first verb counts, as in `get_commit`, and so does a later one that cannot be a noun or follows `and`."""
    found = [word for word in _without_phrases(name) if word in _JOINING or _strictest([word])]
    if found and found[-1] in _JOINING:
        return None
    verbs = found if _JOINING.intersection(found) else found[:1] + [each for each in found if each not in _ALSO_NOUNS]
    return _strictest(verbs)


def _without_phrases(name: str) -> list[str]:
    """Return the words of a name, apart from a noun that is made of verbs."""
    return re.sub(r"\bpull requests?\b", "", " ".join(name_words(name))).split()


def _of_description(description: str) -> Effect | None:
    """Only its first word after any adverb, and not one that a particle changes, as in "Add up"."""
    found = dropwhile(lambda word: word.endswith("ly") and not _strictest([word]), words(description[:100]))
    first, second, *_ = [*found, "", ""]
    if second in _PARTICLES:
        return "read" if first.startswith("look") else None
    forms = [first, first.removesuffix("s"), first.removesuffix("es")]
    return "read" if "return" in forms else _strictest(forms)


def _strictest(verbs: Collection[str]) -> Effect | None:
    return next((effect for effect, known in _VERBS.items() if not known.isdisjoint(verbs)), None)


def guess_role(tool: Tool, name: str, arguments: dict[str, Schema], effect: Effect | None) -> str:
    """Return `content`, `choice`, `quantity`, `select`, or the type of a target. `arguments` is from `arguments_of`."""
    schema, parts = arguments.get(name, {}), name_words(name.rpartition(".")[2])
    if "enum" in schema or "const" in schema or schema.get("type") == "boolean":
        return "choice"
    if _is_sql(tool, parts, schema):
        return "select"
    role = role_of_name(name.rpartition(".")[2], arguments) or {"uri": "host", "email": "address"}.get(
        part_of(schema, "format", str)
    )
    if schema.get("type") in ("number", "integer") and role != "id" and "number" not in parts[1:]:
        return "quantity"
    if effect == "read":
        is_output = _WRITTEN_TO.intersection(parts) or (name == "filename" and name not in _required(tool))
        return role if role == "host" or (role == "path" and is_output) else "content"
    return role or ("content" if is_repeatable(tool) else "name")


def role_of_name(name: str, others: Collection[str] = ()) -> str | None:
    """Return what an argument or a field of this name holds, beside `others`."""
    last = (parts := ["", *name_words(name)])[-1]
    if last in ("to", "recipient", "destination") and "amount" in others:
        return "account"
    if last == "destination" and "origin" in others:
        return "choice"
    if last in ("source", "destination") and {"source", "destination"} <= set(others):
        return "path"
    if last in ("address", "number") and len(parts) > 2:
        return role_of_name(parts[-2]) if parts[-2] in ("account", "email", "fax", "phone", "wallet") else "id"
    return next((role for role, known in _ROLES.items() if last in known or last.removesuffix("s") in known), None)


def _is_sql(tool: Tool, parts: list[str], schema: Schema) -> bool:
    about = set(name_words(f"{tool.own_name} {tool.description[:1000]} {part_of(schema, 'description', str)[:1000]}"))
    is_bare = set(name_words(tool.own_name)) - {"database", "db", "execute", "run"} == {"query"}
    is_query = parts[-1:] in (["q"], ["query"], ["statement"]) and (is_bare or not about.isdisjoint(_DATABASES))
    return "sql" in parts or is_query


def _required(tool: Tool) -> list[Any]:
    return part_of(tool.input_schema, "required", list)
