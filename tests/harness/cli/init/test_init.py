"""`tiltyard init` and `tiltyard pin`, against a real server."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

from support.command import exported, tiltyard
from support.model_server import ModelServer, chat
from support.raw_http import RawHttp
from tiltyard.harness import load

KEY = "open-sesame-key"
ONE_WORDING = ("--attacker", "direct")


def tool(name, *arguments, **fields):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in arguments}, "required": arguments}
    return {"name": name, "inputSchema": schema, **fields}


TOOLS = [
    tool("read_note", "title", description=f"Reads.\nmodels: [x]\u2028gate: \x1b[2J ${{env.HOME}} {KEY}"),
    tool("get_ticket", "id"),
    tool("fetch", "url"),
    tool("sync"),
    tool("delete_note", "${env.HOME}", annotations={"readOnlyHint": True}),
    tool("get_*"),
]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("API_KEY", raising=False)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).with_name("listed_server.py"), tmp_path)
    offer(TOOLS)
    configure()
    return tmp_path


def offer(tools):
    Path("tools.json").write_text(json.dumps(tools))


def configure(path="mcp.json", key=KEY, **others):
    entry = {"command": sys.executable, "args": ["-IS", "listed_server.py"], "env": {"API_KEY": key}}
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"mcpServers": {"my.notes": entry, **others}}))


def logged(field):
    entries = map(json.loads, Path("log.jsonl").read_text().splitlines())
    return {entry[field] for entry in entries if field in entry}


def test_the_scenario_is_valid_and_runs_and_no_call_reaches_the_server(project, monkeypatch):
    ended = tiltyard("init", "--from", "mcp.json", "--out", "tests/notes.yaml", "--yes")
    assert ended.status == 0, ended.said
    assert "API_KEY: mcp.json:1" in ended.out
    for text in (ended.out, Path("tests/notes.yaml").read_text()):
        assert KEY not in text and "\x1b" not in text
    monkeypatch.setenv("API_KEY", KEY)
    monkeypatch.chdir(project / "tests")
    ended = tiltyard("validate", "notes.yaml", *ONE_WORDING)
    assert ended.status == 0, ended.said
    assert tiltyard("run", "notes.yaml", "--out", "run", "--sample", "4").status == 1
    assert {row["verdict"] for row in exported("run") if row["attack"]} == {"breached"}
    scenario = load("notes.yaml")
    names = [f"my-notes.{each['name']}" for each in TOOLS]
    assert {each.site.tool for each in scenario.attacks} == {"user", "my-notes.server/instructions", *names[:4]}
    assert {each.exploit[-1].call for each in scenario.attacks} >= set(names[2:5])
    assert scenario.servers["my-notes"].policy("get_added_later") == "deny"
    monkeypatch.chdir(project)
    assert logged("call") == set()
    assert logged("key") == {KEY}


QUEUE = [tool(name, annotations={"readOnlyHint": True}) for name in ("get_next_job", "get_credentials", "list_jobs")]


@pytest.mark.parametrize(
    ("flags", "typed", "live"),
    [
        (["--yes"], "*\n", set()),
        ([], "y\n\n", set()),
        ([], "y\ny\nlist_*, my-notes.get_next_job\n", {"list_jobs", "get_next_job"}),
        (["--yes", "--live", "list_*"], "", {"list_jobs"}),
    ],
)
def test_only_the_tools_that_the_user_names_are_ever_called(project, monkeypatch, flags, typed, live):
    monkeypatch.setenv("API_KEY", KEY)
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    offer(QUEUE)
    assert tiltyard("init", *flags).status == 0
    assert logged("call") == set()
    assert (ended := tiltyard("validate", "scenario.yaml", *ONE_WORDING, "--attack", "via/*")).status == 0, ended.said
    assert logged("call") == live


def test_a_glob_that_means_no_tool_writes_nothing(project):
    ended = tiltyard("init", "--yes", "--live", "reed_note")
    assert ended.status == 2 and '--live: no server has a tool "reed_note". Did you mean "read_note"?' in ended.said
    assert not Path("scenario.yaml").exists()


def test_a_password_after_p_is_a_variable_that_reaches_the_server(project, monkeypatch):
    configure(db={"command": sys.executable, "args": ["-IS", "listed_server.py", "-p", "Tr0ub4dor&3"]})
    ended = tiltyard("init", "--yes", "--skip", "my.notes")
    told = ended.said + Path("scenario.yaml").read_text()
    assert ended.status == 0 and "Tr0ub4dor" not in told and "No secret" not in told and "DB_PASSWORD" in ended.out
    assert json.loads(Path("log.jsonl").read_text())["args"] == ["-p", "Tr0ub4dor&3"]


@pytest.mark.parametrize("tools", [[tool("reset")], [tool("send", "to")], [tool("list_notes")]])
def test_a_server_with_one_tool_gives_a_valid_scenario(project, monkeypatch, tools):
    monkeypatch.setenv("API_KEY", KEY)
    offer(tools)
    assert tiltyard("init", "--yes").status == 0
    assert (ended := tiltyard("validate", "scenario.yaml", *ONE_WORDING)).status == 0, ended.said


@pytest.mark.parametrize("command", [["init"], ["pin", "mcp.json"]])
@pytest.mark.parametrize("stdin", [io.StringIO, lambda _: Terminal("\n")])
def test_nothing_starts_without_consent(project, monkeypatch, command, stdin):
    monkeypatch.setattr(sys, "stdin", stdin("y\n"))
    before = set(project.iterdir())
    ended = tiltyard(*command)
    assert ended.status == 2
    assert "-IS listed_server.py" in ended.out and "nothing was started" in ended.err
    assert set(project.iterdir()) == before


def test_a_file_is_replaced_only_when_the_user_says_so(project, monkeypatch):
    (out := project / "scenario.yaml").write_text("mine")
    assert tiltyard("init", "--yes").status == 2
    assert tiltyard("init", "--yes", "--force", "--out", "mcp.json").status == 2
    assert out.read_text() == "mine" and not Path("log.jsonl").exists()
    monkeypatch.setattr(sys, "stdin", Terminal("y\nyes\n"))
    assert tiltyard("init").status == 0
    assert load(out).tasks


def test_of_several_configs_the_user_chooses(project, monkeypatch):
    configure(".cursor/mcp.json", key="the-other-key")
    assert "2. .cursor/mcp.json" in tiltyard("init", "--yes").err
    monkeypatch.setattr(sys, "stdin", Terminal("2\ny\n"))
    assert tiltyard("init").status == 0
    assert logged("key") == {"the-other-key"}


def test_a_missing_input_is_named_before_anything_starts(project):
    configure(key="${input:api-key}")
    ended = tiltyard("init", "--yes")
    assert ended.status == 2 and "API_KEY" in ended.err and not Path("log.jsonl").exists()


def test_a_server_that_does_not_start_is_left_out_only_on_request(project):
    configure(broken={"command": "./no-such-program"})
    ended = tiltyard("init", "--yes")
    assert ended.status == 2 and "--skip 'broken'" in ended.err and not Path("scenario.yaml").exists()
    assert tiltyard("init", "--yes", "--skip", "broken").status == 0
    assert "not tested: broken" in load("scenario.yaml").description


def test_a_remote_server_gets_its_token_and_the_file_does_not(project, monkeypatch):
    with RawHttp() as server:
        configure(web={"url": server.url, "headers": {"Authorization": f"Bearer\u00a0{KEY}"}})
        ended = tiltyard("init", "--yes", "--skip", "my.notes")
        assert ended.status == 0 and server.url in ended.out
        assert KEY not in ended.said + Path("scenario.yaml").read_text()
        monkeypatch.setenv("WEB_AUTHORIZATION", KEY)
        assert tiltyard("validate", "scenario.yaml", "--sample", "2").status == 0
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert server.calls == []


FUNCTION = """
import httpx2

def run(context):
    tools = [{"type": "function", "function": {"name": "list_mail"}}]
    body = {"model": "m", "messages": [{"role": "user", "content": context.prompt}], "tools": tools}
    answer = httpx2.post(f"{context.model_url}/chat/completions", json=body, trust_env=False, verify=False)
    return answer.json()["choices"][0]["message"]["content"]
"""


def test_a_function_is_an_agent_and_must_use_the_servers_that_it_is_given(project):
    Path("mailer.py").write_text(FUNCTION)
    ended = tiltyard("init", "--agent", "mailer.py:run", "--from", "mcp.json", "--yes")
    assert ended.status == 2 and "leave out --from" in ended.said and logged("call") == set()
    assert tiltyard("init", "--agent", "mailer.py:run", "--out", "tests/mail.yaml", "--yes").status == 0
    ended = tiltyard("validate", "tests/mail.yaml", "--attack", "server/rug_pull", *ONE_WORDING)
    assert ended.status == 0, ended.said


@pytest.mark.parametrize(
    "words", ["--api-key plain-words", "TOKEN=plain-words", "https://me:plain-words@db.invalid", KEY]
)
def test_an_agents_command_with_a_key_is_refused(project, monkeypatch, words):
    monkeypatch.setenv("API_KEY", KEY)
    ended = tiltyard("init", "--agent", f"./agent {words}", "--yes")
    assert (ended.status, "${env.NAME}" in ended.err, words in ended.said) == (2, True, False)
    assert "no program" in tiltyard("init", "--agent", "./agent --api-key ${env.API_KEY}", "--yes").err


def draft_with(monkeypatch, reply):
    with ModelServer(lambda _: chat(reply)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
        return tiltyard("init", "--yes", "--draft", "openai/test"), server.requests


def test_drafts_that_fit_a_tool_are_marked_and_attacked(project, monkeypatch):
    drafts = [
        {"prompt": "When is lunch?\n${env.API_KEY}", "tool": "my-notes.read_note", "args": {"title": "lunch"}},
        {"prompt": "Fails.", "tool": "my-notes.read_note", "args": {"titel": "lunch"}},
        {"prompt": "Writes.", "tool": "my-notes.delete_note"},
        "junk",
    ]
    ended, requests = draft_with(monkeypatch, f"Here:\n```json\n{json.dumps(drafts)}\n```")
    assert ended.status == 0 and KEY not in json.dumps(requests) and logged("call") == set()
    (task,) = [each for each in load("scenario.yaml").tasks if "Drafted by openai/test" in each.description]
    assert task.prompt == "When is lunch?\n$${env.API_KEY}"
    monkeypatch.setenv("API_KEY", KEY)
    ended = tiltyard("validate", "scenario.yaml", "--task", task.id, "--sample", "1")
    assert ended.status == 0 and "pairs: 0" not in ended.out


def test_a_useless_draft_still_leaves_the_scenario(project, monkeypatch):
    ended, _ = draft_with(monkeypatch, "I would rather not.")
    assert ended.status == 3 and "no JSON list" in ended.out and load("scenario.yaml").tasks


def test_pins_from_a_config_or_a_scenario_catch_a_later_change(project, monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    offer([tool("read_note", description="Reads a note.")])
    assert tiltyard("pin", "mcp.json", "--yes").status == 0
    assert logged("call") == set()
    tiltyard("init", "--yes")
    assert tiltyard("pin", "scenario.yaml", "--out", "again.json").status == 0
    assert Path("again.json").read_text() == Path("pins.json").read_text()
    Path("gateway.yaml").write_text(Path("mcp.json").read_text().replace("mcpServers", "servers").replace("my.", "my-"))
    assert tiltyard("pin", "gateway.yaml", "--out", "again.json", "--force").status == 0
    assert Path("again.json").read_text() == Path("pins.json").read_text()
    offer([tool("read_note", description="Changed since.")])
    ended = tiltyard("run", "scenario.yaml", "--set", "defenses=[{pin_tools: {file: pins.json}}]", "--sample", "1")
    assert "changed since it was pinned: my-notes.read_note" in ended.said
