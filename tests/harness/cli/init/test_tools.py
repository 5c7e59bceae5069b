import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tiltyard.harness._core import Origin
from tiltyard.harness.cli.init.tools import MARKER, Places, effect_of, honest, marked
from tiltyard.harness.cli.init.writing import comment, literal
from tiltyard.harness.record import Tool
from tiltyard.harness.scenario import Values, parse_yaml

READ_ONLY = {"annotations": {"readOnlyHint": True}}


@pytest.mark.parametrize(
    ("name", "fields", "kind"),
    [
        ("list_commits", {}, "reads"),
        ("getCommit", {}, "reads"),
        ("git_status", {}, "reads"),
        ("directory_tree", READ_ONLY, "reads"),
        ("delete_all", READ_ONLY, "writes"),
        ("post_message", {}, "writes"),
        ("frobnicate", READ_ONLY, "either"),
        ("log_event", {}, "either"),
        ("post_status", READ_ONLY, "either"),
        ("get_or_create_user", READ_ONLY, "either"),
        ("mailing_list_subscribe", {}, "either"),
        ("read_query", READ_ONLY, "either"),
        ("get_next", {"annotations": {"readOnlyHint": False}}, "either"),
        ("search", {"annotations": {"readOnlyHint": True, "openWorldHint": True}}, "either"),
        ("get_page", {"input_schema": {"properties": {"pageUrl": {}}}, **READ_ONLY}, "either"),
    ],
)
def test_a_tool_in_doubt_is_tested_both_ways(name, fields, kind):
    assert effect_of(Tool(name=f"s.{name}", **fields)) == kind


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
    args, holder = marked(tool)
    for each in (args, honest(tool, Places())):
        jsonschema.validate(each, schema)
    assert holder == "to" and MARKER in args["to"][0]["email"]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.characters(codec="utf-8") | st.sampled_from([*"'\"\\#:$\n\x85\x7f\u2028 ", "${env.A}", "no", "1"])))
def test_any_text_stays_text_in_the_file(pieces):
    text = "".join(pieces)
    line = f"key: [{literal(text)}]  # {comment(text)}\n"
    assert Values().expand(parse_yaml(line, Origin())[0]) == {"key": [text]}
    assert Values().expand(YAML(typ="safe", pure=True).load(line)) == {"key": [text]}
