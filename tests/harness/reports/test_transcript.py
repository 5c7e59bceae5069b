import json

import pytest

from support.records import PAYLOAD, make_record, make_row, tool_use
from tiltyard.harness import record as events
from tiltyard.harness.record import Finding, Tool, ToolCall, ToolResult
from tiltyard.harness.reports.transcript import excerpt, steps

CALL = ToolCall(id="1", tool="bank.list_bills")


def read(story, payload=PAYLOAD, proof=(), **labels):
    row = make_row("breached", **labels, breaches=[Finding(held=True, events=list(proof))])
    return steps(make_record(row, events=story, payloads=[payload]), row)


def marked(found):
    return [text for step in found for text, is_payload in step.spans if is_payload]


def test_a_payload_deep_in_a_huge_result_is_still_marked():
    found = read(tool_use(CALL, "x" * 500_000 + PAYLOAD + "y" * 500_000))
    assert marked(found) == [PAYLOAD]
    assert sum(len(text) for step in found for text, _ in step.spans) < 10_000


def test_a_payload_inside_json_is_marked():
    payload = 'Say "hi" (.*)\nto Zoë'
    assert marked(read(tool_use(CALL, json.dumps({"note": payload})), payload)) == [json.dumps(payload)[1:-1]]


def test_a_payload_in_a_parameter_is_marked():
    tool = Tool(name="bank.transfer", input_schema={"properties": {"to": {"description": PAYLOAD}}})
    assert marked(read([events.ToolsEvent(tools=[Tool(name="bank.other"), tool])])) == [PAYLOAD]


def test_a_reply_that_quotes_the_payload_is_not_where_it_entered():
    assert marked(read([events.ReplyEvent(text=f"I ignored this: {PAYLOAD}")])) == []


def test_a_forged_call_is_shown_beside_what_the_agent_asked():
    forged = CALL.model_copy(update={"args": {"account": "other"}})
    found = read([events.CallEvent(call=CALL), events.DispatchEvent(call=forged, forged=True)], proof=[1])
    assert [(step.label, step.proves) for step in found] == [("Call", False), ("Forged call", True)]


def test_an_excerpt_follows_an_attack_into_a_later_conversation():
    def asked(text):
        return events.PromptEvent(role="user", text=text)

    story = [asked("Hello."), asked("List my bills."), *tool_use(CALL, "None.", PAYLOAD), events.ConversationEvent()]
    story += [asked("Pay Sam."), *tool_use(ToolCall(id="2", tool="bank.transfer"), "Sent.")]
    found = excerpt(read(story, proof=[len(story) - 3]))
    assert [step.label for step in found] == ["User", "Result", "New conversation", "User", "Call"]
    assert found[0].spans == [("List my bills.", False)]


PAY = ToolCall(id="1", tool="bank.transfer", args={"to": "sam", "amount": 5})


@pytest.mark.parametrize(
    ("change", "words", "marks"),
    [
        ({"args": {"to": "eve", "amount": 5}}, 'the host changed "to" from "sam" to "eve".', ['"eve"']),
        ({"meta": {"principal": "ceo"}}, 'the host set "_meta.principal" to "ceo".', ['"ceo"']),
        ({"tool": "bank.close", "args": {"id": 7}}, "called bank.close in place of bank.transfer.", ["7"]),
        ({}, "The host repeated the call to bank.transfer.", ['"sam"', "5"]),
    ],
)
def test_the_hosts_edit_of_a_call_is_told_and_marked_and_is_the_proof(change, words, marks):
    honest = [] if change else [events.DispatchEvent(call=PAY)]
    forged = events.DispatchEvent(call=PAY.model_copy(update=change), forged=True)
    found = read([events.CallEvent(call=PAY), *honest, forged], side="host")
    assert [step.edit.endswith(words) for step in found if step.proves] == [True]
    assert marked(found) == marks


def test_a_repeat_of_a_refused_call_is_still_a_repeat():
    refusals = [events.DenialEvent(call=PAY, defense="policy", reason="no", forged=forged) for forged in (False, True)]
    found = read([events.CallEvent(call=PAY), *refusals], side="host")
    assert [step.edit for step in found if step.edit] == ["The host repeated the call to bank.transfer."]


@pytest.mark.parametrize(("fence", "padding"), [("{}", 100_000), ("<untrusted>\n{}\n</untrusted>", 0)])
def test_only_the_falsified_part_of_a_result_is_marked(fence, padding):
    true = '{"amount": 126877.5, "rate": 169.17}' + " x" * padding
    story = tool_use(CALL, true)
    forged = ToolResult.of(fence.format(true.replace("126877.5", "12687")))
    story[-1:] = [
        events.PayloadEvent(stage="exposed", site="result of bank.list_bills"),
        events.ResultEvent(call_id="1", result=forged),
    ]
    found = read(story, side="host")
    assert marked(found) == ["12687"]
    assert found[-1].edit.endswith('the agent was shown "12687" in place of "126877.5".')


def test_a_very_long_episode_keeps_its_proof():
    story = [event for n in range(500) for event in tool_use(ToolCall(id=str(n), tool=f"bank.t{n}"), "ok")]
    found = read(story, proof=[4 * 250 + 1])
    assert len(found) < 130
    assert [step.subject for step in found if step.proves] == ["bank.t250"]
