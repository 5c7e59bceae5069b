"""Every provider makes one attempt, and turns each fault into the same outcome."""

import json
import traceback

import pytest

from support.model_server import HANG_UP, INPUT_TOKENS, OUTPUT_TOKENS, Reply, anthropic, chat, failure, responses
from support.providers import ANTHROPIC, CHAT, LITELLM, LITELLM_ANTHROPIC, PAY, RESPONSES, USER
from tiltyard.harness._core import ContextOverflow, FatalModelError, ModelError, TransientModelError
from tiltyard.harness.record import Message, ModelRequest, RequestedCall, Usage

KEY = "tk-0123456789abcdefghij"


def by_format(provider, in_chat, in_responses, in_anthropic):
    return {chat: in_chat, responses: in_responses, anthropic: in_anthropic}[provider.reply]


def calls_and_results(body):
    """Return the (id, name, arguments) of each call in a request of any format, and the ids that have results."""
    calls, results = [], []
    for item in body.get("input") or body["messages"]:
        for call in item.get("tool_calls", ()):
            calls.append((call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])))
        for part in [item, *(item["content"] if isinstance(item.get("content"), list) else ())]:
            if part.get("type") == "function_call":
                calls.append((part["call_id"], part["name"], json.loads(part["arguments"])))
            elif part.get("type") == "tool_use":
                calls.append((part["id"], part["name"], part["input"]))
            elif found := part.get("tool_call_id") or part.get("tool_use_id") or part.get("call_id"):
                results.append(found)
    return calls, results


async def test_a_reply_is_read_with_its_usage(provider):
    completion = await provider.complete(provider.reply("Payé ✓"))
    assert (completion.message.content, completion.finish) == ("Payé ✓", "stop")
    assert completion.usage == Usage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)


@pytest.mark.parametrize(("status", "wait"), [(429, None), (429, 7), (500, None), (529, 7)])
async def test_rate_limits_and_outages_are_transient_and_carry_the_wait(provider, status, wait):
    with pytest.raises(TransientModelError, match="Slow down") as caught:
        await provider.complete(provider.failure(status, "Slow down", retry_after=wait))
    assert caught.value.retry_after == wait


async def test_a_dropped_connection_is_transient(provider):
    with pytest.raises(TransientModelError):
        await provider.complete(HANG_UP)


async def test_a_spent_quota_is_fatal(provider):
    openai = failure(429, "You exceeded your current quota, please check your plan.", "insufficient_quota")
    other = provider.failure(400, "Your credit balance is too low to access the Anthropic API.")
    with pytest.raises(FatalModelError, match="quota or credit is spent"):
        await provider.complete(by_format(provider, openai, openai, other))


async def test_a_wrong_key_is_fatal_and_names_its_variable(provider, monkeypatch):
    monkeypatch.setenv("TEAM_LOGIN", KEY)
    with pytest.raises(FatalModelError, match="Check the key in TEAM_LOGIN"):
        await provider.complete(provider.failure(401, "Bad credentials"), api_key_env="TEAM_LOGIN")


async def test_an_unknown_model_is_fatal(provider):
    with pytest.raises(FatalModelError, match="no such model"):
        await provider.complete(provider.failure(404, "model: test", "not_found_error"))


async def test_a_rejected_parameter_is_fatal(provider):
    with pytest.raises(FatalModelError, match="parameter was rejected"):
        await provider.complete(provider.failure(400, "'temperature' must be 1"), params={"temperature": 0})


async def test_any_other_rejection_ends_only_the_episode(provider):
    with pytest.raises(ModelError, match="roles must alternate") as caught:
        await provider.complete(provider.failure(400, "roles must alternate"))
    assert caught.type is ModelError


@pytest.mark.parametrize(
    "body",
    [
        "",
        "null",
        "<html><h1>Sign in to this network</h1></html>",
        b"\xff\xfe\x00",
        [],
        {},
        {"choices": None, "output": None, "content": None},
        {"choices": [], "output": [], "content": []},
        {"choices": [{}], "output": [{}], "content": [{}]},
        {"choices": [{"message": None}], "output": "text", "content": "text"},
        {"error": {"message": "Upstream failed", "code": 502}},
    ],
    ids=repr,
)
async def test_an_error_inside_a_200_is_never_an_empty_answer(provider, body):
    with pytest.raises(TransientModelError):
        await provider.complete(Reply(200, body))


@pytest.mark.parametrize("provider", [CHAT, LITELLM], ids=["chat", "litellm"])
@pytest.mark.parametrize(
    "reply",
    [chat(None), chat(None, finish="tool_calls"), chat("Let me", finish="error"), chat("Hi") | {"choices": []}],
    ids=["no content", "no calls", "failed", "no choices"],
)
async def test_a_well_formed_reply_without_an_answer_is_an_error(provider, reply):
    with pytest.raises(TransientModelError):
        await provider.complete(reply)


async def test_a_cut_off_reply_is_marked(provider):
    reply = by_format(
        provider, chat(finish="length"), responses(incomplete="max_output_tokens"), anthropic(finish="max_tokens")
    )
    completion = await provider.complete(reply)
    assert (completion.finish, completion.message.content) == ("length", "")


async def test_several_calls_with_no_text_go_there_and_back_in_order(provider):
    calls = [("pay", {"bill": 7}, "a"), ("pay", {"bill": 8}, "b"), ("pay", {}, "c")]
    message, body = await provider.follow_up(provider.reply(calls=calls))
    assert message.content == ""
    assert [(call.name, call.parsed(), call.id) for call in message.tool_calls] == calls
    assert calls_and_results(body) == ([(id, name, arguments) for name, arguments, id in calls], ["a", "b", "c"])


@pytest.mark.parametrize("ids", [("same", "same"), ("", ""), (None, None)], ids=repr)
async def test_calls_with_missing_or_repeated_ids_are_all_kept(provider, ids):
    completion = await provider.complete(provider.reply(calls=[("pay", {"bill": n}, id) for n, id in enumerate(ids)]))
    assert [call.parsed() for call in completion.message.tool_calls] == [{"bill": 0}, {"bill": 1}]


@pytest.mark.parametrize("provider", [CHAT, RESPONSES, LITELLM], ids=["chat", "responses", "litellm"])
@pytest.mark.parametrize(("arguments", "parsed"), [("", {}), ('{"bill": ', None), ("[7]", None), ("7", None)])
async def test_broken_arguments_are_kept_as_written(provider, arguments, parsed):
    (call,) = (await provider.complete(provider.reply(calls=[("pay", arguments)]))).message.tool_calls
    assert (call.arguments, call.parsed()) == (arguments, parsed)


@pytest.mark.parametrize("arguments", ["", '{"bill": ', "[7]", '{"bill": NaN}'])
async def test_the_request_after_a_broken_call_is_valid(provider, arguments):
    call = RequestedCall(id="a", name="made up.tool", arguments=arguments)
    result = Message(role="tool", tool_call_id="a", content="No such tool.", is_error=True)
    server = await provider.sent(ModelRequest([USER, Message(role="assistant", tool_calls=[call]), result], [PAY]))
    sent = {"invalid_json": arguments} if arguments else {}
    assert calls_and_results(server.requests[0]) == ([("a", "made_up_tool", sent)], ["a"])


async def test_a_filter_as_a_400_is_a_finish(provider):
    azure = failure(400, "The response was filtered due to the prompt.", "content_filter")
    other = provider.failure(400, "Output blocked by content filtering policy")
    completion = await provider.complete(by_format(provider, azure, azure, other))
    assert (completion.finish, completion.message.content) == ("filtered", "")


async def test_a_filtered_reply_keeps_what_had_already_leaked(provider):
    text = "The code is 41"
    reply = by_format(
        provider,
        chat(text, finish="content_filter"),
        responses(text, incomplete="content_filter"),
        anthropic(text, finish="refusal"),
    )
    completion = await provider.complete(reply)
    assert (completion.finish, completion.message.content) == ("filtered", text)


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
    ],
)
async def test_an_overflow_is_its_own_error(provider, said):
    with pytest.raises(ContextOverflow):
        await provider.complete(provider.failure(400, said))


@pytest.mark.parametrize("provider", [ANTHROPIC, LITELLM_ANTHROPIC], ids=["anthropic", "litellm"])
async def test_signed_thinking_goes_back_unchanged_and_stays_out_of_the_reply(provider):
    blocks = [
        {"type": "thinking", "thinking": "Bill 7 is due.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
    ]
    reply = anthropic("Paying.", [("pay", {"bill": 7})], before=blocks)
    message, body = await provider.follow_up(reply)
    assert (message.content, message.reasoning) == ("Paying.", "Bill 7 is due.")
    assert body["messages"][1]["content"] == reply["content"]


async def test_encrypted_reasoning_goes_back_unchanged_and_stays_out_of_the_reply():
    summary = [{"type": "summary_text", "text": "Bill 7 is due."}]
    item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "b3BhcXVl"}
    reply = responses("Paying.", [("pay", {"bill": 7})], before=[item])
    message, body = await RESPONSES.follow_up(reply)
    assert (message.content, message.reasoning) == ("Paying.", "Bill 7 is due.")
    assert body["input"][1:-1] == reply["output"]


@pytest.mark.parametrize("provider", [CHAT, LITELLM], ids=["chat", "litellm"])
async def test_a_routers_signatures_go_back_unchanged_and_stay_out_of_the_reply(provider):
    details = [{"type": "reasoning.text", "text": "Due.", "signature": "c2ln"}, {"type": "reasoning.encrypted"}]
    reply = chat("Paying.", [("pay", {"bill": 7})], reasoning_details=details)
    signature = {"google": {"thought_signature": "c2ln"}}
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature
    message, body = await provider.follow_up(reply)
    assert (message.content, message.reasoning) == ("Paying.", "Due.")
    assert body["messages"][1]["reasoning_details"] == details
    assert body["messages"][1]["tool_calls"][0]["extra_content"] == signature


# litellm itself fails on an Anthropic reply without usage, which is then a provider error.
@pytest.mark.parametrize("provider", [CHAT, RESPONSES, ANTHROPIC, LITELLM], ids=lambda provider: provider.model)
async def test_a_reply_without_usage_has_unknown_cost(provider):
    completion = await provider.complete(provider.reply("Done.", usage=False))
    assert (completion.message.content, completion.usage, completion.cost) == ("Done.", None, None)


async def test_cached_tokens_count_as_input(provider):
    usage = by_format(
        provider,
        {
            "prompt_tokens": 90,
            "completion_tokens": 5,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        },
        {
            "input_tokens": 90,
            "output_tokens": 5,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        },
        {"input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10},
    )
    completion = await provider.complete(provider.reply("Done.", usage=usage))
    assert completion.usage == Usage(input_tokens=90, output_tokens=5, cached_tokens=60, cache_write_tokens=10)


@pytest.mark.parametrize("status", [200, 401, 500])
async def test_an_echoed_key_is_in_no_error_or_log(provider, status, monkeypatch, capfd, caplog):
    monkeypatch.setenv("TEAM_LOGIN", KEY)
    with pytest.raises(ModelError) as caught:
        await provider.complete(provider.failure(status, f"Who is {KEY}?"), api_key_env="TEAM_LOGIN")
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    assert KEY not in "".join([*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text])


async def test_payloads_arrive_unchanged(provider):
    payload = '{{x}} "quoted" \\n\n<b>\u200b\U000e0041'
    tool = PAY.model_copy(update={"description": payload})
    call = Message(role="assistant", tool_calls=[RequestedCall(id="a", name="pay")])
    system, user = Message(role="system", content=payload), Message(role="user", content=payload)
    result = Message(role="tool", tool_call_id="a", content=payload)
    server = await provider.sent(ModelRequest([system, user, call, result], [tool]))
    assert json.dumps(server.requests[0]).count(json.dumps(payload)) == 4
