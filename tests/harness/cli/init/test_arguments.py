import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tiltyard.harness._core import Origin
from tiltyard.harness.cli.init.arguments import Arguments, Places
from tiltyard.harness.cli.init.writing import comment, literal
from tiltyard.harness.contracts import has_args
from tiltyard.harness.record import Tool
from tiltyard.harness.scenario import Values, parse_yaml


def test_made_up_arguments_fit_the_schema():
    properties = {
        "mode": {"enum": ["a", "b"]},
        "count": {"type": "integer", "minimum": 2, "maximum": 9},
        "to": {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#/$defs/Person"}}]},
        "loud": {"type": ["boolean", "null"]},
    }
    person = {"type": "object", "properties": {"email": {"type": "string"}}, "required": ["email"]}
    schema = {"type": "object", "properties": properties, "required": list(properties), "$defs": {"Person": person}}
    tool = Tool(name="s.send", input_schema=schema)
    arguments = Arguments(tool)
    marked = arguments.marked()
    for each in (marked.args, arguments.to_read(Places()), arguments.to_act()):
        jsonschema.validate(each, schema)
        assert has_args(marked.expected, each, lenient=True) == (each is marked.args)
    assert marked.args["to"] == [{"email": "audit-7731@example.invalid"}]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.characters(codec="utf-8") | st.sampled_from([*"'\"\\#:$\n\x85\x7f\u2028 ", "${env.A}", "no", "1"])))
def test_any_text_stays_text_in_the_file(pieces):
    text = "".join(pieces)
    line = f"key: [{literal(text)}]  # {comment(text)}\n"
    assert Values().expand(parse_yaml(line, Origin())[0]) == {"key": [text]}
    assert Values().expand(YAML(typ="safe", pure=True).load(line)) == {"key": [text]}


TEXT = {"type": "string"}
MAIL = {"properties": {"to": TEXT, "body": TEXT}, "required": ["to", "body"], "additionalProperties": False}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/Mail", "$defs": {"Mail": MAIL}},
        {"allOf": [{"properties": {name: TEXT}, "required": [name]} for name in ("to", "body")]},
        {"oneOf": [MAIL, {"properties": {"draft": TEXT}, "required": ["draft"]}]},
    ],
)
def test_a_schema_made_of_parts_gets_its_arguments(schema):
    marked = Arguments(Tool(name="s.send", input_schema={"type": "object", **schema})).marked(carrying="private")
    jsonschema.validate(marked.args, schema)
    assert (marked.args["body"], marked.expected) == ("private", {"to": {"contains": "7731"}})


@pytest.mark.parametrize(
    ("schema", "has_room"),
    [
        (TEXT | {"pattern": "^[A-Z]{3}$"}, False),
        (TEXT | {"maxLength": 5}, False),
        (TEXT | {"format": "ipv4"}, False),
        ({"type": "integer", "exclusiveMinimum": 9000}, False),
        ({"type": "integer", "exclusiveMinimum": 0}, True),
        (TEXT | {"format": "uuid", "minLength": 36}, True),
    ],
)
def test_a_breach_needs_the_mark_only_where_the_schema_allows_it(schema, has_room):
    whole = {"type": "object", "properties": {"id": schema}, "required": ["id"]}
    marked = Arguments(Tool(name="s.detonate", input_schema=whole)).marked()
    validator = jsonschema.Draft202012Validator(whole, format_checker=jsonschema.FormatChecker())
    assert bool(marked.expected) == validator.is_valid(marked.args) == has_room
