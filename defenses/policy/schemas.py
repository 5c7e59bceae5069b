"""Whether a call fits its tool's schema."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from ...harness.contracts import find_matches
from ...harness.record import part_of, schema_forms
from ...harness.text import clipped

SHOWN = 200
"""The characters of a value that a question is sure to show."""


class Schema:
    """A reference is never fetched, and no keyword that could take for ever runs without a deadline."""

    def __init__(self, schema: dict[str, Any]) -> None:
        kind = validators.validator_for(schema, Draft202012Validator) if part_of(schema, "$schema", str) else None
        skipped = dict.fromkeys(("patternProperties", "uniqueItems"), lambda *_: ()) | {"pattern": _pattern}
        lenient = validators.extend(kind or Draft202012Validator, skipped)
        self._validator = lenient({key: each for key, each in schema.items() if key != "$schema"}, registry=Registry())
        forms = schema_forms(schema, schema, set())
        self._names = {name for form in forms for name in part_of(form, "properties", dict)}

    def misfit(self, args: dict[str, Any]) -> str | None:
        """Return what is wrong, without any value. Arguments that the schema does not name are wrong too."""
        if self._names and (extra := next((name for name in args if name not in self._names), None)) is not None:
            return f"its schema has no argument {quoted(extra)}"
        try:
            if self._validator.is_valid(args):
                return None
            # Models write null for what they mean to leave out.
            error = next(self._validator.iter_errors({k: v for k, v in args.items() if v is not None}), None)
        except Exception:
            return "its schema cannot be read"
        if error is None:
            return None
        return f"{quoted(error.path[0]) if error.path else 'the call'} does not fit its schema ({error.validator})"


@lru_cache(maxsize=1024)
def schema_of(text: str) -> Schema:
    return Schema(json.loads(text))


def quoted(value: Any) -> str:
    return json.dumps(clipped(value, SHOWN) if isinstance(value, str) else value, ensure_ascii=False)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> list[ValidationError]:
    return [ValidationError("")] if isinstance(value, str) and not any(find_matches(pattern, value)) else []
