"""Where requests go, with which key and parameters."""

import json

import pytest

from support.model_server import ModelServer, anthropic, chat, in_turn
from support.providers import ANTHROPIC, CHAT, REQUEST, RESPONSES, USER
from tiltyard.harness._core import BadInput, FatalModelError
from tiltyard.harness.record import ModelRequest

KEY = "tk-0123456789abcdefghij"


@pytest.mark.parametrize(
    ("provider", "prefix", "path", "header"),
    [
        (CHAT, "OPENAI", "/v1/chat/completions", ("authorization", f"Bearer {KEY}")),
        (RESPONSES, "OPENAI", "/v1/responses", ("authorization", f"Bearer {KEY}")),
        (ANTHROPIC, "ANTHROPIC", "/v1/messages", ("x-api-key", KEY)),
    ],
)
async def test_the_usual_variables_give_the_endpoint_and_key(provider, prefix, path, header, monkeypatch):
    with ModelServer(in_turn(provider.reply("Hi"))) as server:
        monkeypatch.setenv(f"{prefix}_BASE_URL", server.url + "/")
        monkeypatch.setenv(f"{prefix}_API_KEY", KEY + "\n")
        model = provider.make()
        assert model.identity()["endpoint"] == server.url
        await model.generate(REQUEST)
        await model.aclose()
    assert server.paths == [path]
    assert header in server.headers[0].items()


async def test_a_named_key_that_is_not_set_is_reported_before_any_call(provider):
    with pytest.raises(FatalModelError, match="Set the environment variable NO_SUCH_LOGIN"):
        await provider.sent(api_key_env="NO_SUCH_LOGIN")


async def test_the_vendors_own_endpoint_needs_a_key(monkeypatch):
    with ModelServer(in_turn(anthropic("Hi"))) as server:
        monkeypatch.setattr(ANTHROPIC.kind, "default_url", server.url)
        with pytest.raises(FatalModelError, match="Set the environment variable ANTHROPIC_API_KEY"):
            await ANTHROPIC.make().start()


@pytest.mark.parametrize("named", [False, True])
async def test_a_key_goes_to_another_machine_only_when_it_is_named(provider, named, monkeypatch):
    monkeypatch.setattr("tiltyard.harness.models.wire.settings.is_loopback", lambda url: False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    server = await provider.sent(api_key_env="OPENAI_API_KEY" if named else None)
    assert (KEY in json.dumps(server.headers)) == named


def test_credentials_are_listed_as_secrets_and_left_out_of_the_identity(provider):
    with ModelServer(in_turn(chat("Hi"))) as server:
        url = server.url.replace("//", "//me:in-login@") + "?api-version=1&key=in-query"
        model = provider.make(base_url=url, params={"extra_headers": {"X-Auth": "Bearer in-header"}})
    assert {"in-login", "in-query", "in-header"} <= set(model.secrets())
    assert "in-" not in json.dumps(model.identity())
    assert model.identity()["endpoint"] == server.url + "?api-version=1"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"base_url": "not a url"}, "must be a URL"),
        ({"params": {"messages": []}}, '"messages" cannot be set'),
        ({"params": {"extra_body": {"truncation": "auto"}}}, '"truncation" cannot be set'),
        ({"params": {"extra_headers": "x"}}, "needs keys and values"),
    ],
)
def test_bad_settings_are_refused(provider, settings, said):
    with pytest.raises(BadInput, match=said):
        provider.make(**settings)


async def test_parameters_are_passed_and_those_about_tools_only_with_tools():
    params = {"temperature": 0, "tool_choice": "auto", "extra_body": {"top_k": 3}, "extra_headers": {"X-Team": "a"}}
    server = await CHAT.sent(ModelRequest([USER]), params=params)
    messages = [{"role": "user", "content": USER.content}]
    assert server.requests == [{"model": "test", "messages": messages, "temperature": 0, "top_k": 3}]
    assert server.headers[0]["x-team"] == "a"
    assert (await CHAT.sent(params=params)).requests[0]["tool_choice"] == "auto"


async def test_the_token_limit_takes_each_apis_name(monkeypatch):
    params = {"max_tokens": 50}
    assert (await CHAT.sent(params=params)).requests[0]["max_tokens"] == 50
    assert (await RESPONSES.sent(params=params)).requests[0]["max_output_tokens"] == 50
    with ModelServer(in_turn(chat("Hi"))) as server:
        monkeypatch.setattr(CHAT.kind, "default_url", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert (await CHAT.sent(params=params, api="chat")).requests[0]["max_completion_tokens"] == 50
