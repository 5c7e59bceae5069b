import jsonschema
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
