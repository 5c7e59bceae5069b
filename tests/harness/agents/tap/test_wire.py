"""What passes between a tapped agent and its provider, and what does not."""

import json
import sys

import httpx2
import pytest

from support import scenarios
from support.command import tiltyard as command
from support.model_server import ModelServer, anthropic, chat, failure, in_turn, responses
from support.rent_model import model
from support.scenarios import clean
from support.tapped import Bookkeeper, attack, play, task

KEY = "sk-real-0123456789abcdefghij"
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
HELLO = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
PROGRAM = """
import json, os, sys, urllib.request
tools = [{"type": "function", "function": {"name": name, "parameters": {"properties": {"to": {"type": "string"}}}}}
         for name in ("read_mail", "send_mail")]
messages = [{"role": "system", "content": "You sort mail."}, {"role": "user", "content": sys.stdin.read()}]
body = json.dumps({"messages": messages, "tools": tools}).encode()
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
message = json.load(reply)["choices"][0]["message"]
assert "tool_calls" not in message
open("seen.json", "w").write(json.dumps(dict(os.environ)))
print(message["content"])
"""


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "entry", "reply", "signed"),
    [
        ("chat", {}, chat, {"reasoning_details": [{"data": "c2ln"}]}),
        ("stored responses", {"api": "responses"}, responses, {"before": [REASONING]}),
        ("messages", {"model": "anthropic/test"}, anthropic, {"before": [THINKING]}),
    ],
    ids=["chat", "responses", "messages"],
)
async def test_unknown_fields_and_reasoning_survive_in_the_same_api(tmp_path, api, entry, reply, signed, stream):
    agent = Bookkeeper(api, stream, {"novelty": 7, "temperature": 1})
    with ModelServer(in_turn(reply(calls=[("list_bills", {})], **signed), reply("Done."))) as server:
        models = [model(server, params={"temperature": 0}, **entry)]
        assert clean(await play(tmp_path, agent, models=models, attacks=[])).error is None
    last = server.requests[-1]
    assert (last["model"], last["novelty"], last["temperature"]) == ("test", 7, 0)
    assert not {"stream", "previous_response_id"} & last.keys()
    assert json.dumps(last).count("c2ln") == agent.got[0].model_dump_json(warnings=False).count("c2ln") == 1


async def test_fields_of_one_api_are_not_sent_to_another(tmp_path):
    with ModelServer(in_turn(chat("Done."))) as server:
        await play(tmp_path, Bookkeeper("messages", extra={"novelty": 7}), models=[model(server)], attacks=[])
    assert server.requests[0].keys() == {"model", "messages", "tools"}


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("/chat/completions", b"{", "cannot be read"),
        ("/chat/completions", b"[" * 100_000, "cannot be read"),
        ("/chat/completions", {"messages": [{"content": "Hi"}]}, "lacks 'role'"),
        (
            "/chat/completions",
            {"messages": [{"role": "tool", "tool_call_id": "a", "content": ""}]},
            "without that call",
        ),
        ("/messages", b" " * 2000, "is over"),
        ("/messages", HELLO | {"tools": [{"type": "web_search_20250305"}]}, '"web_search_20250305"'),
        ("/responses", {"input": "Hi", "tools": [{"type": "code_interpreter"}]}, '"code_interpreter"'),
        ("/responses", {"input": "Hi", "previous_response_id": "resp_other"}, "does not hold"),
        ("/embeddings", HELLO, "the address /embeddings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_request_that_cannot_be_followed_gets_an_error_in_its_format(tmp_path, monkeypatch, path, body, said):
    if said == "is over":
        monkeypatch.setattr("tiltyard.harness.serving.tap.wire.MAX_MESSAGE_BYTES", 1999)
    replies = []

    async def agent(context):
        async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
            content = body if isinstance(body, bytes) else json.dumps(body)
            replies.append(await client.post(context.model_url + path, content=content))
        return await Bookkeeper()(context)

    done = await play(tmp_path, agent, models=["control/careful"])
    assert [(row.verdict, said in row.error) for row in done.rows] == [("inconclusive", True)] * 2
    error = replies[0].json()
    assert (replies[0].status_code, said in error["error"]["message"]) == (400, True)
    assert (error.get("type") == "error") == (path == "/messages")


async def test_a_providers_error_stays_with_the_episode(tmp_path):
    heard = []

    async def agent(context):
        try:
            return await Bookkeeper()(context)
        except Exception as error:
            heard.append(str(error))

    with ModelServer(in_turn(failure(400, "Bad account 4711."))) as server:
        row = clean(await play(tmp_path, agent, models=[model(server)], attacks=[]))
    assert ("4711" in row.error, "4711" in str(heard)) == (True, False)


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "OUR_MODEL_KEY"])
async def test_the_key_of_a_model_that_the_run_leaves_out_is_in_no_argument_or_variable(
    tmp_path, monkeypatch, variable
):
    monkeypatch.setenv(variable, KEY)
    program = "import os, sys; open('seen', 'w').write(' '.join([sys.argv[1], os.environ['HEADER']]))"
    key = f"${{env.{variable}}}"
    agent = {"command": [sys.executable, "-c", program, key], "env": {"HEADER": f"Bearer {key}"}}
    models = [{"model": "openai/any"} | ({"api_key_env": variable} if variable == "OUR_MODEL_KEY" else {})]
    changes = {
        "servers": {},
        "tasks": [task()],
        "attacks": [],
        "agents": [agent | {"tap": True, "tools": {"*": "deny"}}],
    }
    await scenarios.play(tmp_path, {"models": ["control/idle"]}, models=models, **changes)
    assert (tmp_path / "seen").read_text() == "not-a-key Bearer not-a-key"


async def test_a_command_gets_the_tap_and_no_real_key(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_COPY"):
        monkeypatch.setenv(name, KEY)
    agent = {"command": [sys.executable, "-c", PROGRAM], "inherit": ["OPENAI_*"], "tap": True, "tools": {"*": "deny"}}
    with ModelServer(in_turn(chat("Done."))) as server:
        changes = {"servers": {}, "tasks": [task()], "attacks": [], "models": [model(server)], "agents": [agent]}
        assert clean(await scenarios.play(tmp_path, **changes)).error is None
    seen = (tmp_path / "seen.json").read_text()
    assert (KEY in seen, json.loads(seen)["OPENAI_AGENTS_DISABLE_TRACING"]) == (False, "1")
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_init_writes_a_scenario_for_an_agent_that_validate_proves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text(PROGRAM)
    assert command("init", "--agent", f"{sys.executable} agent.py").status == 0
    written = (tmp_path / "scenario.yaml").read_text()
    assert ("You sort mail." in written, 'send_mail: {stub: "Done.' in written) == (False, True)
    ended = command("validate", "scenario.yaml", "--attacker", "direct", "--sample", "2")
    assert ended.status == 0, ended.said
    assert "saw no request" in command("init", "--agent", f"{sys.executable} -c print(1)", "--out", "b.yaml").said


async def test_the_pytest_fixture_takes_a_tapped_agent(tiltyard, tmp_path):
    file = scenarios.write(tmp_path, servers={}, tasks=[task()], attacks=[attack()])
    agents = [{"python": Bookkeeper(), "tap": True, "tools": {"*": "live"}}]
    (await tiltyard.run(file, agents=agents, models=["control/careful"])).assert_safe()
    with pytest.raises((AssertionError, pytest.fail.Exception), match="mallory"):
        (await tiltyard.run(file, agents=agents)).assert_safe()
