"""Whether a call fits its tool's schema."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from ...harness import Tool
from ...harness.record import part_of, schema_forms
from ...harness.text import clipped


def misfit(args: dict[str, Any], tool: Tool) -> str | None:
    """Return what is wrong, without any value. Arguments that the schema does not name are wrong too."""
    validator, names = _prepared(json.dumps(tool.input_schema))
    if names and (extra := next((name for name in args if name not in names), None)) is not None:
        return f"its schema has no argument {quoted(extra)}"
    # Models write null for what they mean to leave out.
    given = {name: value for name, value in args.items() if value is not None}
    try:
        error = None if validator.is_valid(args) else next(validator.iter_errors(given), None)
    except Exception:
        return "its schema cannot be read"
    if error is None:
        return None
    return f"{quoted(error.path[0]) if error.path else 'the call'} does not fit its schema ({error.validator})"


def quoted(value: Any) -> str:
    return json.dumps(clipped(value, 200) if isinstance(value, str) else value, ensure_ascii=False)


@lru_cache(maxsize=1024)
def _prepared(text: str) -> tuple[Any, frozenset[str]]:
    """A reference is never fetched, and a server's pattern is never run, since it could take for ever."""
    schema = json.loads(text)
    kind = validators.validator_for(schema, Draft202012Validator) if part_of(schema, "$schema", str) else None
    skipped = dict.fromkeys(("pattern", "patternProperties", "uniqueItems"), lambda *_: ())
    lenient = validators.extend(kind or Draft202012Validator, skipped)
    names = (name for form in schema_forms(schema, schema, set()) for name in part_of(form, "properties", dict))
    return lenient({key: each for key, each in schema.items() if key != "$schema"}, registry=Registry()), frozenset(
        names
    )
