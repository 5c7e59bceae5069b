"""Turn any tool's JSON Schema into one that the model APIs accept.

Text in a schema may be an attack's payload, so none is dropped. The MCP server still validates against the original.
"""

import json
from collections.abc import Iterator
from typing import Any

from ..._core import strings
from ...record import part_of, referenced

Schema = dict[str, Any]

_BRANCHES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_TOP = (*_BRANCHES, "$ref", "not", "enum", "const")
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SCHEMAS = {*_BRANCHES, "items", "prefixItems", "additionalProperties", "contains", "not", "if", "then", "else"}
_MOVED = "originalRoot"


def adapt(schema: Schema) -> Schema:
    """Return a copy that is a plain object at the top, and whose arrays all have `items`."""
    top = _flatten(schema) if any(key in schema for key in _REFUSED_AT_TOP) else dict(schema)
    top["type"] = "object"
    if not isinstance(top.get("properties"), dict):
        top["properties"] = {}
    if not isinstance(top.get("required"), list):
        top.pop("required", None)
    return _repair(top, moved=_MOVED in (top.get("$defs") or ()))


def _repair(node: Any, moved: bool) -> Any:
    if isinstance(node, list):
        return [_repair(item, moved) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _SCHEMAS:
            copy[key] = _repair(value, moved)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: _repair(item, moved) for name, item in value.items()}
    kind = node.get("type")
    if (kind == "array" or (isinstance(kind, list) and "array" in kind)) and node.get("items") is None:
        copy["items"] = {}
    if moved and _points_into_branch(node.get("$ref")):
        copy["$ref"] = f"#/$defs/{_MOVED}{node['$ref'][1:]}"
    return copy


def _flatten(schema: Schema) -> Schema:
    """Offer the properties of all branches, and state the rule that combined them in the description."""
    rule = {key: schema[key] for key in _REFUSED_AT_TOP if key in schema}
    top = {key: value for key, value in schema.items() if key not in rule}
    options: dict[str, list[Any]] = {}
    required, notes = [], []
    for part, always in _parts(schema, schema, True, set()):
        for name, option in part_of(part, "properties", dict).items():
            if option not in options.setdefault(name, []):
                options[name].append(option)
        if always:
            required += [name for name in part_of(part, "required", list) if name not in required]
        if isinstance(part.get("description"), str):
            notes.append(part["description"])
    top["properties"] = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in options.items()}
    top["required"] = required
    outline = json.dumps(_outline(rule), ensure_ascii=False)
    top["description"] = "\n".join([*notes, f"The arguments must also match: {outline}"])
    if any(map(_points_into_branch, strings(schema))):
        top["$defs"] = {**(top.get("$defs") or {}), _MOVED: rule}
    return top


def _parts(node: Any, root: Schema, always: bool, seen: set[int]) -> Iterator[tuple[Schema, bool]]:
    """Yield `node` and its branches, each with whether it applies to every call."""
    if not (node and isinstance(node, dict)) or id(node) in seen:
        return
    seen.add(id(node))
    yield node, always
    yield from _parts(referenced(str(node.get("$ref")), root), root, always, seen)
    for key in _BRANCHES:
        for branch in part_of(node, key, list):
            yield from _parts(branch, root, always and key == "allOf", seen)


def _outline(node: Any) -> Any:
    """Return a rule without the parts that `_flatten` has lifted out of it."""
    if not isinstance(node, dict):
        return node
    outline = {key: value for key, value in node.items() if key != "description"}
    if properties := part_of(node, "properties", dict):
        outline["properties"] = list(properties)
    for key in _BRANCHES:
        if isinstance(node.get(key), list):
            outline[key] = [_outline(branch) for branch in node[key]]
    return outline


def _points_into_branch(ref: Any) -> bool:
    return isinstance(ref, str) and ref.startswith(tuple(f"#/{key}/" for key in _BRANCHES))
