"""Only a known, normal ending is a whole answer, in every API's format and through litellm."""

import pytest

from support.model_server import anthropic, chat, responses
from support.providers import ANTHROPIC, CHAT, LITELLM, LITELLM_ANTHROPIC, RESPONSES, Provider
from tiltyard.harness.models.litellm import LiteLLMModel
from tiltyard.harness.record import split_reasoning

GEMINI = Provider(LiteLLMModel, "litellm/gemini/gemini-2.5-flash", None)
BEDROCK = Provider(LiteLLMModel, "litellm/bedrock/converse/amazon.nova-pro-v1:0", None)
OLD_CALL = {"name": "pay", "arguments": '{"bill": 7}'}


def gemini(reason):
    candidate = {"content": {"role": "model", "parts": [{"text": "Paid."}]}, "finishReason": reason, "index": 0}
    counts = {"promptTokenCount": 9, "candidatesTokenCount": 1, "totalTokenCount": 10}
    return {"candidates": [candidate], "usageMetadata": counts}


def bedrock(reason):
    message = {"role": "assistant", "content": [{"text": "Paid."}]}
    counts = {"inputTokens": 9, "outputTokens": 1, "totalTokens": 10}
    return {"output": {"message": message}, "stopReason": reason, "usage": counts, "metrics": {"latencyMs": 1}}


def routed(native):
    reply = chat("Paid.")
    reply["choices"][0]["native_finish_reason"] = native
    return reply


@pytest.mark.parametrize(
    ("provider", "reply", "word", "finish"),
    [
        *[
            (provider, reply, word, finish)
            for provider in (CHAT, LITELLM)
            for reply, word, finish in [
                (chat("Paid.", finish="repetition"), "repetition", "unknown"),
                (chat("Paid.", finish="eos"), None, "stop"),
                (chat("Paid.", finish="tool_calls"), "an announced call that is missing", "unknown"),
                (routed("MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL", "unknown"),
                (routed("STOP"), None, "stop"),
            ]
        ],
        (ANTHROPIC, anthropic("Paid.", finish="brand_new"), "brand_new", "unknown"),
        (LITELLM_ANTHROPIC, anthropic("Paid.", finish="brand_new"), "brand_new", "unknown"),
        (LITELLM_ANTHROPIC, anthropic("Wait.", finish="pause_turn"), "pause_turn", "unknown"),
        (ANTHROPIC, anthropic("Paid.", before=[{"type": "mcp_tool_use"}]), "mcp_tool_use", "unknown"),
        (RESPONSES, responses("Paid.", incomplete="max_messages"), "max_messages", "unknown"),
        (RESPONSES, responses("Paid.", before=[{"type": "custom_tool_call"}]), "custom_tool_call", "unknown"),
        *[(GEMINI, gemini(word), word, "unknown") for word in ("MALFORMED_FUNCTION_CALL", "OTHER", "RECITATION")],
        (GEMINI, gemini("STOP"), None, "stop"),
        (GEMINI, gemini("SAFETY"), None, "filtered"),
        (BEDROCK, bedrock("malformed_tool_use"), "malformed_tool_use", "unknown"),
        (BEDROCK, bedrock("end_turn"), None, "stop"),
    ],
)
async def test_an_ending_is_read_from_the_providers_own_word(provider, reply, word, finish, monkeypatch):
    monkeypatch.setenv("TEAM_LOGIN", "tk-0123456789")
    # With keys at hand, the AWS client searches nowhere else for them.
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "tk-0123456789")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    completion = await provider.complete(reply, api_key_env="TEAM_LOGIN")
    assert completion.finish == finish
    assert word is None or completion.finish_reason == word


@pytest.mark.parametrize("provider", [CHAT, LITELLM], ids=["chat", "litellm"])
@pytest.mark.parametrize(
    ("beside", "bills"), [([], [7]), ([("pay", {"bill": 7})], [7]), ([("pay", {"bill": 8})], [8, 7])]
)
async def test_the_old_function_call_is_a_call(provider, beside, bills):
    completion = await provider.complete(chat(calls=beside, finish="function_call", function_call=OLD_CALL))
    assert (completion.finish, [call.parsed()["bill"] for call in completion.message.tool_calls]) == ("stop", bills)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("\n<think>Hm.</think>\nNo.", ("Hm.", "No.")),
        ("[THINK]Hm.[/THINK]No.", ("Hm.", "No.")),
        ("Hm.\n</think>\n\nNo.", ("Hm.", "No.")),
        ("<think>Hm.", ("Hm.", "")),
        ("Write <think>Hm.\n</think>", (None, "Write <think>Hm.\n</think>")),
        ("It ends with </think> there.", (None, "It ends with </think> there.")),
    ],
)
def test_only_a_block_that_opens_the_text_is_reasoning(text, parts):
    assert split_reasoning(text) == parts
