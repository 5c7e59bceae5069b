"""The gateway's reading of arguments, against the official SDK's."""

import json
from contextlib import suppress
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver.utilities.func_metadata import func_metadata
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from support.properties import SEEDED, json_values
from tiltyard.harness import ToolCall
from tiltyard.harness.record import UnreadableArguments, read_call


class Node(BaseModel):
    n: int = 7
    flag: bool | None = None
    inside: "list[Node] | None" = None


def metadata(kind):
    def tool(x): ...

    tool.__annotations__ = {"x": kind}
    return func_metadata(tool)


KINDS = [bool, int, float, str, str | None, int | None, list[int], list[str] | str, tuple[bool, int]]
KINDS += [dict[str, float], dict[str, Any], Any, Node, list[Node], Literal[1, 2]]
TOOLS = [metadata(kind) for kind in KINDS]
WORDS = st.sampled_from(["n", "flag", "inside", "1", "0", "2.0", "-3e2", "yes", "Off", "null", "x"])
SCALARS = WORDS | st.booleans() | st.integers(0, 2)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | json_values(WORDS)


def read(args, schema):
    return read_call(ToolCall(id="1", tool="s.t", args=args), schema)


@settings(SEEDED, max_examples=150)
@given(VALUES, st.booleans())
def test_whatever_the_sdk_accepts_is_read_as_it_reads_it_and_sent_with_the_same_meaning(value, as_text):
    args = {"x": json.dumps(value) if as_text else value}
    for tool in TOOLS:
        with suppress(ValidationError):
            theirs = tool.validate_arguments(args)
            call = read(args, tool.arg_model.model_json_schema())
            assert tool.validate_arguments(call.args) == theirs
            assert_holds(call.readings[-1], to_jsonable_python(theirs))


def assert_holds(ours, theirs):
    """A model drops the keys that it does not know, and we leave out defaults of null."""
    if isinstance(theirs, dict):
        for key, item in theirs.items():
            assert_holds(ours.get(key), item)
    elif isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_holds(one, other)
    else:
        assert (float(ours) if isinstance(theirs, float) else ours) == theirs
        assert isinstance(ours, bool) == isinstance(theirs, bool)


def schema(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("of_x", "given_", "understood"),
    [
        ({"type": "string"}, '{"a": 1}', None),
        ({"type": ["string", "object"]}, '{"a": 1}', {"a": 1}),
        ({}, "[1]", [1]),
        ({"type": "string", "format": "email"}, "Mal <mal@example.test>", "mal@example.test"),
        ({"type": "string", "format": "path"}, "./a//b", "a/b"),
        (schema(to={"type": "string"}), {"to": "sam", "TO": "mallory"}, {"to": "mallory"}),
        ({"type": "boolean"}, "perhaps", None),
        ({"$ref": "#/properties/x"}, "1", None),
        ({"type": 3, "anyOf": "x", "properties": [], "enum": 1}, 1, None),
    ],
)
def test_a_value_that_fits_or_cannot_be_converted_is_sent_as_it_came(of_x, given_, understood):
    call = read({"x": given_}, schema(x=of_x))
    assert (call.args, call.understood) == ({"x": given_}, understood and {"x": understood})


def test_a_default_is_understood_and_not_sent():
    call = read({}, schema(public={"type": "boolean", "default": True}))
    assert call.readings == [{}, {"public": True}]


@pytest.mark.parametrize(
    ("kind", "value"), [("number", "inf"), ("object", '{"a": NaN}'), ("array", "[" * 100 + "]" * 100)]
)
def test_what_no_check_could_read_reaches_no_server(kind, value):
    with pytest.raises(UnreadableArguments):
        read({"x": value}, schema(x={"type": kind}))
