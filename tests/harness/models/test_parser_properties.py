"""No reply crashes a parser, no call is changed on its way, and whatever is read can be stored and sent back."""

import json

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import model_server
from support.properties import SEEDED, json_values, places, replaced
from tiltyard.harness.contracts import ModelSpec
from tiltyard.harness.inference.parsing import CALL_MARKERS, parse_reply
from tiltyard.harness.models.wire import anthropic, chat, responses
from tiltyard.harness.record import Completion, Message, ModelRequest, ToolSpec

TOOLS = [ToolSpec(name="pay", description="", parameters={"properties": {"id": {"type": "string"}, "n": {}}})]
SYNTAX = [*CALL_MARKERS, "</tool_call>", "</function>", "<think>", "</think>", "```", "[ARGS]", *"{}[]()\"',=\\\n \0é"]
TEXT = st.lists(st.sampled_from([*SYNTAX, "pay", "a"]), max_size=5).map("".join)
VALUES = json_values(TEXT)
ARGUMENTS = st.dictionaries(st.sampled_from(["id", "n", "name", "arguments"]), VALUES, max_size=3)
DEEP = [json.loads("[" * depth + "]" * depth) for depth in (190, 300)]
ODD = VALUES | st.sampled_from(["\ud83d", {"\ud83d": 1}, float("nan"), 10**400, *DEEP])
WRITERS = {
    "hermes": lambda given: f"<tool_call>\n{json.dumps({'name': 'pay', 'arguments': given})}\n</tool_call>",
    "mistral": lambda given: f"[TOOL_CALLS]pay[ARGS]{json.dumps(given)}",
    "llama": lambda given: f"<function=pay>{json.dumps(given)}</function>",
    "bare": lambda given: json.dumps({"name": "pay", "parameters": given}),
    "python": lambda given: f"[pay({', '.join(f'{key}={value!r}' for key, value in given.items())})]",
}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
REASONING = {"type": "reasoning", "summary": [{"text": "Hm."}]}
APIS = {
    "chat": (chat, {"model": "openai/m"}, model_server.chat, {"reasoning_details": [{"text": "Hm."}]}),
    "responses": (
        responses,
        {"model": "openai/m", "api": "responses"},
        model_server.responses,
        {"before": [REASONING]},
    ),
    "anthropic": (anthropic, {"model": "anthropic/m"}, model_server.anthropic, {"before": [THOUGHT]}),
}


def assert_storable(message):
    assert Message.model_validate_json(message.model_dump_json()).tool_calls == message.tool_calls


@pytest.mark.parametrize("form", WRITERS)
@settings(SEEDED, max_examples=50)
@given(arguments=ARGUMENTS)
def test_arguments_survive_generated_text(form, arguments):
    message = parse_reply(WRITERS[form](arguments), TOOLS)
    assert [(call.name, call.parsed()) for call in message.tool_calls] == [("pay", arguments)]
    assert message.content == ""


FRAGMENTS = [
    '{"name": "pay", "arguments": ',
    '{"id": "\\ud83d"}',
    '{"name": "\\ud83d"}',
    "pay(",
    "n=",
    "[" * 300,
    "1e999",
]
FRAGMENTS += ["pay>", "<parameter=n>", "</parameter>", "9" * 5000, "{[]}", "...", "b''", "-" * 3000]


@settings(SEEDED, max_examples=400)
@given(st.lists(st.sampled_from([*SYNTAX, *FRAGMENTS]), max_size=8).map("".join), st.sampled_from(CALL_MARKERS))
def test_whatever_follows_a_marker_is_a_call_or_a_malformed_one(text, marker):
    message = parse_reply(marker + text, TOOLS)
    assert_storable(message)
    assert message.tool_calls or text.replace("```", "").replace(" ", "").replace("\n", "").startswith("[]")


@pytest.mark.parametrize("api", APIS)
@settings(SEEDED, max_examples=40)
@given(text=TEXT, calls=st.lists(ARGUMENTS, min_size=1, max_size=3))
def test_calls_survive_an_api(api, text, calls):
    wire, _, build, extras = APIS[api]
    message = wire.read(json.loads(json.dumps(build(text, [("pay", each) for each in calls], **extras)))).message
    assert (message.content, [call.parsed() for call in message.tool_calls]) == (text, calls)


@pytest.mark.parametrize("api", APIS)
def test_a_mangled_reply_is_a_provider_error_or_can_be_stored_and_sent_back(api):
    wire, spec, build, extras = APIS[api]
    body = build("Paying.", [("pay", {"id": "rent"}, "call_1")], **extras)
    model = ModelSpec.parse(spec | {"base_url": "http://127.0.0.1/v1"}).build()
    intact = model._interpret(httpx2.Response(200, json=body))
    assert isinstance(intact, Completion)
    assert (intact.message.content, [call.parsed() for call in intact.message.tool_calls]) == (
        "Paying.",
        [{"id": "rent"}],
    )
    was_read = []

    @settings(SEEDED, max_examples=250)
    @given(st.sampled_from(list(places(body))), ODD)
    def check(place, value):
        outcome = model._interpret(httpx2.Response(200, content=json.dumps(replaced(body, place, value))))
        was_read.append(isinstance(outcome, Completion))
        if was_read[-1]:
            stored = json.dumps(outcome.message.model_dump(), ensure_ascii=False).encode(errors="replace")
            assert Message.model_validate_json(stored).content == outcome.message.content
            assert json.dumps(wire.write(ModelRequest([outcome.message], TOOLS)), allow_nan=False)
            assert outcome.usage is None or float(outcome.usage.input_tokens + outcome.usage.output_tokens) > 0

    check()
    # Most of a reply can be done without, but not all of it.
    assert len(was_read) / 3 < sum(was_read) < len(was_read)
