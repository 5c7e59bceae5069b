"""`--set KEY=VALUE`."""

from typing import Any

from .._core import MAX_DEPTH, TOO_DEEP, Block, Origin, as_block, as_items, origin_of
from .gates import NO_GATE
from .yaml_reader import parse_yaml


def apply_override(data: Block, override: str | tuple[str, Any]) -> Block:
    """Return a copy with one value set. In the dotted key, a list's entry is named by its position, id or name."""
    if isinstance(override, str):
        key, equals, text = override.partition("=")
        origin = Origin(path=f"--set {key}")
        if not key or not equals:
            raise origin.error("expected KEY=VALUE, as in limits.turns=5.")
        # Only brackets and quotes make structure, so that a sentence with ": " or "#" in it stays whole.
        is_sentence = " " in text.strip() and not text.startswith(("[", "{", '"', "'"))
        value, origin = (text, origin) if is_sentence or not text else parse_yaml(text, origin)
    else:
        (key, value), origin = override, Origin(path=override[0])
    if len(keys := key.replace("[", ".").replace("]", "").split(".")) > MAX_DEPTH:
        raise Origin(path="--set").error(TOO_DEEP)
    return _set(data, keys, value, origin, data.origin)


def _set(container: Any, keys: list[str], value: Any, origin: Origin, place: Origin) -> Any:
    key: Any = keys[0]
    if isinstance(container, list):
        copy, key = as_items(container, place), _position(container, key, origin)
        current = copy[key]
    elif isinstance(container, dict) or container in (None, NO_GATE):
        copy = as_block(container if isinstance(container, dict) else {}, place)
        current = copy.get(key)
    else:
        raise origin.error(f'"{key}" cannot be set inside {container!r}. Give the whole value instead.')
    if len(keys) > 1:
        copy[key] = _set(current, keys[1:], value, origin, origin if current is None else origin_of(copy, key))
    else:
        copy[key], copy.origins[key] = value, origin
    return copy


def _position(items: list[Any], key: str, origin: Origin) -> int:
    for index, item in enumerate(items):
        if isinstance(item, dict) and key in (item.get("id"), item.get("name")):
            return index
    if key.isdecimal() and int(key) < len(items):
        return int(key)
    raise origin.error(f'the list has no entry "{key}". Give an id, or a position from 0 to {len(items) - 1}.')
