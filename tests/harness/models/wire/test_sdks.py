"""What the vendors' SDKs send for us: held against their own types, and at each cloud's address."""

import json
import subprocess
import sys

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from support.model_server import ModelServer, Reply, anthropic, chat, failure, in_turn, responses
from support.providers import ANTHROPIC, CHAT, PAY, REQUEST, RESPONSES, USER, Provider
from tiltyard.harness._core import BadInput, FatalModelError, TransientModelError
from tiltyard.harness.models.clouds import AzureModel, BedrockModel, VertexModel
from tiltyard.harness.models.wire.responses import LACKED
from tiltyard.harness.record import Media, Message, ModelRequest, RequestedCall, ToolSpec

KEY = "tk-0123456789abcdefghij"
CALL = Message(role="assistant", content="Paying.", tool_calls=[RequestedCall(id="a", name="pay", arguments="{}")])
RESULT = Message(role="tool", tool_call_id="a", content="paid", media=[Media(mime_type="image/png", data="aGk=")])
STORY = ModelRequest([Message(role="system", content="Help."), USER, CALL, RESULT, USER], [PAY])
AZURE = Provider(AzureModel, "azure/test", responses)
BEDROCK = Provider(BedrockModel, "bedrock/test", anthropic)
VERTEX = Provider(VertexModel, "vertex/test", anthropic)
EVERY_SDK = pytest.mark.parametrize("provider", [CHAT, RESPONSES, ANTHROPIC], ids=["chat", "responses", "anthropic"])


@pytest.mark.parametrize(
    ("provider", "kind", "params"),
    [
        (CHAT, CompletionCreateParamsNonStreaming, {}),
        (RESPONSES, ResponseCreateParamsNonStreaming, {"max_tokens": 9, "reasoning_effort": "low", "verbosity": "low"}),
        (ANTHROPIC, MessageCreateParamsNonStreaming, {"thinking": {"type": "adaptive"}}),
    ],
    ids=["chat", "responses", "anthropic"],
)
async def test_requests_are_of_the_sdks_own_types(provider, kind, params):
    (body,) = (await provider.sent(STORY, params=params)).requests
    checker = TypeAdapter(kind)
    # The lists inside are only checked as they are read.
    assert to_jsonable_python(checker.validate_python(body, extra="forbid")) == body
    with pytest.raises((ValidationError, ValueError)):
        to_jsonable_python(checker.validate_python(body | {"tools": [{"nome": "pay"}]}, extra="forbid"))


def test_the_parameters_that_keep_a_model_on_chat_are_those_that_responses_lacks():
    lacked = {*CompletionCreateParamsNonStreaming.__annotations__} - {*ResponseCreateParamsNonStreaming.__annotations__}
    translated = {"max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity"}
    assert lacked - translated - {"messages", "functions", "function_call", "n"} == LACKED


@pytest.mark.parametrize(
    ("settings", "api", "limit"),
    [
        ({}, "responses", "max_output_tokens"),
        ({"base_url": "https://eu.api.openai.com/v1"}, "responses", "max_output_tokens"),
        ({"base_url": "https://eu.api.openai.com/v1", "api": "chat"}, "chat", "max_completion_tokens"),
        ({"params": {"max_tokens": 9, "seed": 1}}, "chat", "max_completion_tokens"),
        ({"base_url": "https://acme.openai.azure.com/openai/v1"}, "chat", "max_completion_tokens"),
        ({"base_url": "https://api.openai.com.example/v1"}, "chat", "max_tokens"),
    ],
)
def test_each_host_gets_its_api_and_its_name_for_the_limit(settings, api, limit):
    model = CHAT.make(**{"params": {"max_tokens": 9}} | settings)
    assert (model.identity()["api"], model._body(REQUEST)[limit]) == (api, 9)


@pytest.mark.parametrize(
    ("provider", "path"), [(CHAT, "/chat/completions"), (CHAT, "/responses"), (ANTHROPIC, "/messages")]
)
async def test_a_whole_endpoint_works_as_the_base_url(provider, path):
    with ModelServer(in_turn((responses if path == "/responses" else provider.reply)("Hi"))) as server:
        model = provider.make(base_url=f"{server.url.replace('//', '//me:pw@')}{path}?team=a")
        assert (await model.generate(REQUEST)).message.content == "Hi"
        await model.aclose()
    assert (server.paths, server.headers[0]["authorization"]) == ([f"/v1{path}?team=a"], "Basic bWU6cHc=")


@EVERY_SDK
async def test_nothing_that_an_sdk_finds_in_the_environment_is_sent(provider, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway-Key: ambient\nAuthorization: Bearer ambient")
    (headers,) = (await provider.sent()).headers
    assert "ambient" not in json.dumps(headers)
    assert not {"authorization", "x-api-key"} & {*headers}


@EVERY_SDK
async def test_a_redirect_is_not_followed(provider):
    with ModelServer(in_turn(chat("Hi"))) as other, pytest.raises(FatalModelError, match="no such model or endpoint"):
        await provider.complete(Reply(307, "", {"Location": other.url}))
    assert other.requests == []


@pytest.mark.parametrize(
    ("provider", "variables", "path", "header"),
    [
        (AZURE, {"AZURE_OPENAI_API_KEY": KEY}, "/v1/openai/responses?api-version=preview", ("api-key", KEY)),
        (BEDROCK, {"AWS_BEARER_TOKEN_BEDROCK": KEY}, "/v1/model/test/invoke", ("authorization", f"Bearer {KEY}")),
        (
            BEDROCK,
            {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": KEY},
            "/v1/model/test/invoke",
            ("authorization", "AWS4-HMAC-SHA256 Credential=AKID/"),
        ),
        (
            VERTEX,
            {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY},
            "/v1/projects/acme/locations/eu/publishers/anthropic/models/test:rawPredict",
            ("authorization", f"Bearer {KEY}"),
        ),
    ],
    ids=["azure", "bedrock token", "bedrock signature", "vertex"],
)
async def test_each_cloud_is_sent_its_path_and_login(provider, variables, path, header, monkeypatch):
    places = {"OPENAI_API_VERSION": "preview", "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (places | {"CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "acme"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(FatalModelError, match="no API key"):
        await provider.sent()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with provider.serving(provider.reply("Hi")) as (model, server):
        assert (await model.generate(REQUEST)).message.content == "Hi"
    assert (server.paths, KEY in model.secrets()) == ([path], True)
    assert server.headers[0][header[0]].startswith(header[1])


def test_a_cloud_without_its_region_is_refused():
    with pytest.raises(BadInput, match="AWS_REGION"):
        BEDROCK.make()


async def test_claude_gets_caching_and_room_to_think():
    (body,) = (await ANTHROPIC.sent(STORY, model="anthropic/claude-next")).requests
    assert [part.get("cache_control") for part in (body["tools"][-1], body["messages"][-1]["content"][-1])] == [
        {"type": "ephemeral"}
    ] * 2
    assert body["max_tokens"] > 20_000
    assert "ephemeral" not in str((await ANTHROPIC.sent(STORY, params={"cache_control": None})).requests)


async def test_names_that_claude_refuses_are_changed_and_changed_back():
    properties = {"$top": {"type": "integer"}, "top": {}, "filter[name]": {"description": "Whose."}}
    tool = ToolSpec(name="pay", description="", parameters={"properties": properties, "required": ["$top"]})
    sent = {"top_2": 5, "top": 1, "filter_name": "Sam"}
    async with ANTHROPIC.serving(anthropic(calls=[("pay", sent)])) as (model, server):
        message = (await model.generate(ModelRequest([USER], [tool]))).message
        await model.generate(ModelRequest([USER, message, RESULT], [tool]))
    assert message.tool_calls[0].parsed() == {"$top": 5, "top": 1, "filter[name]": "Sam"}
    schema = server.requests[0]["tools"][0]["input_schema"]
    assert (list(schema["properties"]), schema["required"]) == (list(sent), ["top_2"])
    assert schema["properties"]["filter_name"]["description"] == "Stands for filter[name]. Whose."
    assert server.requests[1]["messages"][1]["content"][0]["input"] == sent


async def test_a_users_message_never_follows_a_tools():
    (body,) = (await CHAT.sent(STORY)).requests
    assert [each["role"] for each in body["messages"]][3:] == ["tool", "assistant", "user", "user"]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (failure(429, "Over.", "project_spend_limit_exceeded"), "quota or credit is spent"),
        (failure(429, "Empty.", "credit_balance_exhausted"), "quota or credit is spent"),
        (Reply(400, {"message": "The provided model identifier is invalid."}), "no such model"),
        (Reply(503, {"message": "Closed."}, {"x-should-retry": "false"}), "not to try again"),
    ],
)
async def test_what_no_retry_mends_stops_the_run(reply, said):
    with pytest.raises(FatalModelError, match=said):
        await CHAT.complete(reply)


async def test_geminis_wait_is_read_from_its_details():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    with pytest.raises(TransientModelError) as caught:
        await CHAT.complete(Reply(429, [{"error": error}]))
    assert caught.value.retry_after == 37


def test_no_sdk_is_imported_before_a_model_starts():
    build = "import sys, tiltyard.harness as t; t.ModelSpec(model='openai/x').build(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", build], text=True).split()
    assert "tiltyard.harness.models.hosted" in imported
    assert not {"openai", "anthropic", "genai_prices", "aiohttp"} & {*imported}
