"""The base of every scenario section and every plug-in's options."""

from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Self, TypeVar, Union, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails

from .errors import BadInput, suggest
from .origin import Block, Origin, as_block, as_items, origin_of

T = TypeVar("T")
_MAX_ERRORS_SHOWN = 10
Options = Annotated[
    dict[str, Any], WrapValidator(lambda value, check: value if isinstance(value, Block) else check(value))
]
"""Settings that a plug-in validates later, so they keep their origins."""

# Each field of a scenario's sections says with one of these what a change to it does to a stored episode.
# tests/harness/scenario/test_identity.py changes every field, and holds the runner's digests to that.
Played = Annotated[T, "played"]
"""The episode gets another id, and is played again."""
Scripted = Annotated[T, "scripted"]
"""The same, but only for the controls, which play it."""
Scored = Annotated[T, "scored"]
"""The episode keeps its id, and its record is judged again."""
Neutral = Annotated[T, "neutral"]
"""The episode and its verdict are kept."""


class Config(BaseModel):
    """Settings that refuse unknown keys, keep text as it was typed, and report errors by file and line."""

    model_config = ConfigDict(
        extra="forbid", populate_by_name=True, use_attribute_docstrings=True, defer_build=True, allow_inf_nan=False
    )

    shorthand: ClassVar[str | None] = None
    """The field that a bare value stands for, as in `called: bank.transfer`."""

    _origin: Origin = PrivateAttr(default=Origin())
    _origins: dict[Any, Origin] | None = PrivateAttr(default=None)

    @classmethod
    def parse(cls, data: Any, origin: Origin | None = None) -> Self:
        """Validate `data`, raising `BadInput` with the place of each mistake."""
        if not isinstance(data, cls):
            data = cls._as_mapping({} if data is None else data, origin or Origin())
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            found = {(place := _find(data, detail)).path: place.locate(_explain(detail)) for detail in error.errors()}
            raise BadInput("\n".join(list(found.values())[:_MAX_ERRORS_SHOWN])) from None

    def where(self, key: str | None = None) -> Origin:
        """Return where this section, or one key of it, was written."""
        if key is None:
            return self._origin
        return (self._origins or {}).get(key) or self._origin.child(key)

    @property
    def folder(self) -> Path:
        """The folder of the file that this section was written in."""
        return self._origin.folder

    @classmethod
    def _as_mapping(cls, data: Any, origin: Origin) -> Any:
        if isinstance(data, dict) and not cls._is_bare(data):
            return as_block(data, origin)
        if cls.shorthand is None:
            raise origin.error(f"expected keys and values, such as {', '.join(list(_keys(cls))[:3]) or '{}'}.")
        block = Block(origin)
        block.put(cls.shorthand, data, origin)
        return block

    @classmethod
    def _is_bare(cls, data: dict[str, Any]) -> bool:
        """Whether a mapping is the value of the shorthand field rather than the settings themselves."""
        return False

    @model_validator(mode="wrap")
    @classmethod
    def _read_with_origins(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if cls.shorthand and not isinstance(data, dict | BaseModel):
            data = {cls.shorthand: data}
        if not isinstance(data, Block):
            return handler(data)
        keys = _keys(cls)
        values = Block(data.origin)
        for key, value in data.items():
            origin = origin_of(data, key)
            if key not in keys and cls.model_config.get("extra") == "forbid":
                raise origin.error(f'unknown key "{key}".{suggest(key, keys)}')
            values.put(key, _as_typed(value, keys.get(key), origin), origin)
        config = handler(values)
        config._origin, config._origins = data.origin, data.origins
        return config


@cache
def _keys(cls: type[Config]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in cls.model_fields.items()}


def _as_typed(value: Any, annotation: Any, origin: Origin) -> Any:
    """Give back the spelling of scalars where `annotation` expects text, and open shorthands with their origin."""
    kind, args = get_origin(annotation), get_args(annotation)
    if kind is Annotated:
        return _as_typed(value, args[0], origin)
    if kind in (Union, UnionType):
        options = [option for option in args if option is not NoneType]
        if len(options) > 1 and set(map(_container, options)) <= {str, list, dict}:
            shape = list if isinstance(value, list) else dict if isinstance(value, dict) else str
            options = [option for option in options if _container(option) is shape]
        return _as_typed(value, options[0], origin) if len(options) == 1 and value is not None else value
    if annotation is str:
        return origin.typed if origin.typed is not None else value
    if kind is dict and isinstance(value, Block):
        return value.holding({key: _as_typed(item, args[1], origin_of(value, key)) for key, item in value.items()})
    if kind in (list, set, frozenset) and value is not None:
        items = as_items(value, origin)
        return items.holding(_as_typed(item, args[0], origin_of(items, index)) for index, item in enumerate(items))
    if isinstance(annotation, type) and issubclass(annotation, Config) and annotation.shorthand:
        return value if isinstance(value, Config) or value is None else annotation._as_mapping(value, origin)
    return value


def _container(annotation: Any) -> Any:
    return get_origin(annotation) or annotation


def _find(data: Any, detail: ErrorDetails) -> Origin:
    origin = data.origin if isinstance(data, Block) else Origin()
    for key in detail["loc"]:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and key in range(len(data))):
            origin, data = origin_of(data, key, origin), cast(Any, data)[key]
    return origin


def _explain(detail: ErrorDetails) -> str:
    value = detail["input"]
    match detail["type"]:
        case "missing":
            return f'the key "{detail["loc"][-1]}" is missing.'
        case "extra_forbidden":
            return f'unknown key "{detail["loc"][-1]}".'
        case "value_error":
            return detail["msg"].removeprefix("Value error, ")
        case "string_type" if isinstance(value, dict):
            return 'expected text, not keys and values. Put text that holds ": " or starts with "{" in quotes.'
        case "model_type" | "dict_type":
            expected = "expected keys and values"
        case _:
            expected = detail["msg"].replace("Input should be", "expected", 1)
    if isinstance(value, dict | list):
        return f"{expected}."
    return f"{expected}, not {'an empty value' if value is None else repr(value)[:60]}."
