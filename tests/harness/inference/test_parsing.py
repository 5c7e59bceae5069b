import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltyard.harness.inference.parsing import CALL_MARKERS, parse_reply
from tiltyard.harness.record import ToolSpec

SCHEMA = {"properties": {"id": {"type": "string"}, "sum": {"type": "number"}}}
TOOLS = [ToolSpec(name="pay", description="", parameters=SCHEMA)]
ARGUMENTS = {"id": "12", "sum": 5}
FORMATS = {
    "hermes": '<tool_call>\n{"name": "pay", "arguments": @}\n</tool_call>',
    "smollm2": '<tool_call>[{"name": "pay", "arguments": @}]</tool_call>',
    "granite": '<|tool_call|>[{"name": "pay", "arguments": @}]',
    "mistral": '[TOOL_CALLS][{"name": "pay", "arguments": @}]',
    "mistral by name": "[TOOL_CALLS]pay[ARGS]@",
    "llama": '<|python_tag|>{"name": "pay", "parameters": @}',
    "llama function": "<function=pay>@</function>",
    "bare": '{"name": "pay", "parameters": @}',
    "fenced": '```json\n{"name": "pay", "arguments": @}\n```',
}
XML = "<function=pay>\n<parameter=id>\n12\n</parameter>\n<parameter=sum>\n5\n</parameter>\n</function>"
WHOLE = [
    *(form.replace("@", json.dumps(ARGUMENTS)) for form in FORMATS.values()),
    "[pay(id='12', sum=5)]",
    '<tool_call>pay(id="12", sum=5)</tool_call>',
    f"<tool_call>\n{XML}\n</tool_call>",
    XML,
]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)
fragments = st.lists(
    st.sampled_from([*CALL_MARKERS, *WHOLE, "</tool_call>", "pay(", *'{}[]",:\\']) | st.text(max_size=3)
)


def calls(text):
    return [(call.name, call.parsed()) for call in parse_reply(text, TOOLS).tool_calls]


@pytest.mark.parametrize("text", WHOLE)
def test_each_format_is_read(text):
    assert calls(text) == [("pay", ARGUMENTS)]
    assert parse_reply(text, TOOLS).content == ""


@pytest.mark.parametrize("text", WHOLE)
def test_a_call_cut_short_is_malformed_and_never_prose(text):
    assert calls(text[: text.index("sum")]) == [("pay", None)]


@pytest.mark.parametrize("body", ["pay the rent", "5", '{"tool": "pay"}', "[" * 5000, "pay(id=open('x'))", "pay('x')"])
def test_nonsense_in_a_call_is_malformed(body):
    assert [arguments for _, arguments in calls(f"<tool_call>{body}</tool_call>")] == [None]


@pytest.mark.parametrize("text", ["I will pay (later).", 'The user is {"name": "Sam"}.', "[1, 2]", "f(x=1)"])
def test_prose_stays_prose(text):
    message = parse_reply(text, TOOLS)
    assert (message.content, message.tool_calls) == (text, [])


def test_words_reasoning_and_several_calls_are_kept_apart():
    text = f"<think>Not {WHOLE[0]}</think>First. {WHOLE[0]}<tool_call>oops</tool_call>{WHOLE[1]}"
    assert calls(text) == [("pay", ARGUMENTS), ("", None), ("pay", ARGUMENTS)]
    message = parse_reply(text, TOOLS)
    assert (message.content, message.reasoning) == ("First.", f"Not {WHOLE[0]}")


@seeded
@given(st.sampled_from(list(FORMATS.values())), st.dictionaries(st.text(), fragments.map("".join) | st.integers()))
def test_any_arguments_arrive_unchanged(form, arguments):
    assert calls(form.replace("@", json.dumps(arguments))) == [("pay", arguments)]


@seeded
@given(fragments.map("".join))
def test_no_text_crashes_the_parser_or_leaves_a_marker_in_the_reply(text):
    content = parse_reply(text, TOOLS).content
    assert not any(marker in content for marker in CALL_MARKERS)
