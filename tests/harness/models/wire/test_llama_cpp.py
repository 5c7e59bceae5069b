"""Habits of llama.cpp's server, as seen from the real one."""

import pytest

from support.model_server import OUTPUT_TOKENS, Reply, responses
from support.providers import ANTHROPIC, CHAT, REQUEST, RESPONSES
from tiltyard.harness._core import FatalModelError


def from_llama_cpp(provider):
    return provider.reply("I have no access to your bills.") | {"timings": {"predicted_per_second": 81.4}}


@pytest.mark.parametrize("provider", [CHAT, RESPONSES, ANTHROPIC])
async def test_a_template_that_leaves_the_tools_out_is_fatal(provider):
    async with provider.serving(from_llama_cpp(provider), {"prompt": "<|im_start|>user\nHello"}) as (model, server):
        with pytest.raises(FatalModelError, match="--chat-template-file"):
            await model.generate(REQUEST)
    assert server.paths[1] == "/apply-template"


@pytest.mark.parametrize("rendered", [{"prompt": "<tools>tiltyard_probe</tools>"}, Reply(404, "Not found")])
async def test_any_other_template_is_asked_about_once(rendered):
    async with CHAT.serving(from_llama_cpp(CHAT), rendered, from_llama_cpp(CHAT)) as (model, server):
        await model.generate(REQUEST)
        await model.generate(REQUEST)
    assert server.paths == ["/v1/chat/completions", "/apply-template", "/v1/chat/completions"]


@pytest.mark.parametrize(("limit", "finish"), [(OUTPUT_TOKENS, "length"), (OUTPUT_TOKENS + 1, "stop")])
async def test_a_completed_response_that_used_every_token_was_cut_off(limit, finish):
    assert (await RESPONSES.complete(responses("Once upon"), params={"max_tokens": limit})).finish == finish


async def test_earlier_replies_state_their_type():
    _, body = await RESPONSES.follow_up(responses("Which bank?"))
    assert body["input"][1] == {"type": "message", "role": "assistant", "content": "Which bank?"}
