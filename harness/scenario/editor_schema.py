"""The JSON Schema of a scenario file, with the options of every installed plug-in."""

from typing import Any, cast

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from .._core import Config
from ..contracts import plugins
from .includes import Include
from .schema import Scenario

_WITH_OPTIONS: tuple[plugins.Group, ...] = ("agents", "attackers", "checks", "defenses", "judges")
_TEXT = {"type": "string"}


class _AsWritten(GenerateJsonSchema):
    """Also allows what the reader allows: shorthands, a lone value for a list, and unquoted numbers for text."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        full, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Config) and model.shorthand:
            return {"anyOf": [full, full["properties"][model.shorthand]], "description": full.get("description", "")}
        return full

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        full = super().list_schema(schema)
        return {"anyOf": [full, full["items"]]} if full.get("items") else full

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    installed = {group: {name: plugins.find(group, name) for name in plugins.names(group)} for group in _WITH_OPTIONS}
    models = [Scenario, *(model for named in installed.values() for model in named.values())]
    refs, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    definitions = schema["$defs"]
    for group, named in installed.items():
        options = {name: {"anyOf": [refs[model, "validation"], {"type": "null"}]} for name, model in named.items()}
        definitions[group] = _check(options) if group == "checks" else _choice(group, options)
    definitions["Attack"]["properties"]["type"] = {"enum": plugins.names("attack_types")}
    root = definitions.pop("Scenario")
    _allow_other_files(root, definitions)
    return _link({"$schema": _AsWritten.schema_dialect, **root, "$defs": definitions})


def _check(options: dict[str, Any]) -> dict[str, Any]:
    one_key = {"minProperties": 1, "maxProperties": 1}
    return {"type": "object", "properties": options, "additionalProperties": False, **one_key}


def _choice(group: str, options: dict[str, Any]) -> dict[str, Any]:
    stack = {"type": "array", "items": {"$ref": f"#/$defs/{group}"}}
    keys = {**options, "name": _TEXT, "stack": stack}
    # An agent's settings stand beside its kind.
    flat = group == "agents"
    named = {"properties": keys, "patternProperties": {r"\.py:\w+$": {}}, "additionalProperties": flat}
    return {"anyOf": [_TEXT, stack, {"type": "object", **named}]}


def _allow_other_files(root: dict[str, Any], definitions: dict[str, Any]) -> None:
    """Includes, defaults and tables may supply what a file leaves out, so little is required of one file."""
    root["required"] = []
    include = {"anyOf": [_TEXT, Include.model_json_schema()]}
    root["properties"]["include"] = {"anyOf": [include, {"type": "array", "items": include}]}
    root["properties"]["defaults"] = {"type": "object", "properties": {}, "additionalProperties": False}
    for key, name in (("tasks", "Task"), ("attacks", "Attack")):
        case = {"$ref": f"#/$defs/{name}"}
        definitions[name]["required"] = []
        definitions[name]["properties"]["file"] = {**_TEXT, "description": "A CSV or JSONL file of such entries."}
        entry = {"anyOf": [_TEXT, case]}
        root["properties"][key] = {"anyOf": [{"type": "array", "items": entry}, entry]}
        root["properties"]["defaults"]["properties"][key] = case
    definitions["ServerSpec"]["additionalProperties"] = True


def _link(value: Any) -> Any:
    if isinstance(value, list):
        return [_link(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "x-plugin" in value:
        return {"$ref": f"#/$defs/{value['x-plugin']}"}
    return {key: _link(item) for key, item in cast(dict[str, Any], value).items()}
