import json
from pathlib import Path

import pytest

from tiltyard.harness._core import BadInput
from tiltyard.harness.cli import read_config

SERVER = {"command": "npx", "args": ["-y", "a//b", "/* café */", "x,]"], "env": {"PORT": "8080"}}
PLAIN = json.dumps({"mcpServers": {"notes": SERVER}}, indent="\t", ensure_ascii=False)
RANDOM = "q7Zk2Lw9Xb4Tn8Rv1Mc6"


def read(tmp_path, content, name="mcp.json"):
    (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    content = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        '// it\'s "mine"\n' + PLAIN.replace('"8080"', "8080, /* a\nport */ ").replace('"x,]"', '"x,]", // last\n'),
        PLAIN.replace(": ", "\n:\u00a0"),
        f"```json\n{PLAIN}\n```",
        {"servers": {"notes": {"type": "stdio", "autoApprove": [], **SERVER}}, "inputs": []},
        {"editor.tabSize": 2, "mcp": {"servers": {"notes": SERVER}}},
        {"mcp.servers": {"notes": SERVER}},
        {"$schema": "x", "notes": SERVER},
        {"mcp": {"notes": {"type": "local", "command": ["npx", *SERVER["args"]], "environment": SERVER["env"]}}},
        {"mcpServers": {"notes": {"command": "npx\u00a0-y a//b '/* café */'", "args": ["x,]"], "env": SERVER["env"]}}},
    ],
)
def test_a_saved_config_reads_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content).servers == {"notes": {**SERVER, "cwd": str(tmp_path)}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"servers": {\n"a": {"command": "C:\\Users\\me"}}}', r"mcp.json:2: .*Windows path"),
        ("{\u201cservers\u201d: {}}", "straight double quotes"),
        ('{"servers": {"a": {"command": "x"},\n"a": {}}}', r'mcp.json:2: .*"a" is repeated'),
        ('{"servers": {', "mcp.json:1: .*end of input"),
        ("// nothing", "empty"),
        ({"a": {"command": "x"}, "b": {"comand": "x"}}, "b: give either command or url"),
        ({"mcpservers": {}}, 'misspelt as "mcpservers"'),
        ({"servers": {"a": {"args": []}}}, "servers.a: give either command or url"),
        ({"servers": {"a": {"command": "${config:python}"}}}, "only the editor knows"),
        ({"servers": {"a": {"command": "x", "envFile": "gone.env"}}}, "envFile: cannot read"),
        ({"servers": {"b": {"disabled": True}}}, r"(?s)no server to start.*disabled"),
    ],
)
def test_a_broken_config_names_the_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, content)


def test_names_that_a_scenario_cannot_hold_are_changed(tmp_path):
    config = read(tmp_path, {"servers": dict.fromkeys(["a.b", "a-b", "attack"], SERVER)})
    assert config.renamed == {"a-b-2": "a.b", "attack-2": "attack"}
    assert len(config.servers) == 3


def test_an_editors_placeholders_are_translated(tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    (tmp_path / ".env").write_text("\ufeffexport DB='open sesame' # old\nPORT=80\nMODE=file\n", encoding="utf-8")
    args = ["${workspaceFolder}/x", "${userHome}", "${env:REGION}", "${UNSET_HERE:-7}", "${input:team}", "${1}"]
    env = {"KEY": "${input:api-key}", "MODE": "own"}
    entry = {"command": "x", "args": args, "env": env, "envFile": "${workspaceFolder}\\.env", "cwd": "sub"}
    inputs = [{"id": "api-key", "password": True}, {"id": "team", "default": "blue"}]
    config = read(tmp_path, {"servers": {"a": entry}, "inputs": inputs}, ".vscode/mcp.json")
    assert config.servers["a"] == {
        "command": "x",
        "args": [f"{tmp_path}/x", str(Path.home()), "${env.REGION}", "7", "blue", "$${1}"],
        "env": {"DB": "${env.DB_SECRET}", "PORT": "80", "MODE": "own", "KEY": "${env.API_KEY}"},
        "cwd": str(tmp_path / "sub"),
    }
    assert config.spec("a").env["DB"] == "open sesame"


@pytest.mark.parametrize(
    "entry",
    [
        {"env": {"GITHUB_PAT": "opensesame"}},
        {"env": {"dbPass": "opensesame"}, "args": ["opensesame"]},
        {"env": {"DATABASE_URL": "postgres://me:opensesame@localhost/db"}},
        {"env": {"HEADERS": '{"Authorization": "Bearer opensesame", "Version": "1"}'}},
        {"env": {"ANYTHING": RANDOM}},
        {"args": ["--api-key", "opensesame"]},
        {"args": ["--password=opensesame & more"]},
        {"args": ["-e", "SLACK_TOKEN=opensesame"]},
        {"args": ["--header", "X-Own: opensesame"]},
        {"args": ["--config", '{"apiKey":"opensesame"}']},
        {"args": ["-c", "serve --token opensesame --port 1"]},
        {"args": ["Server=db;Password=opensesame;Pooling=true"]},
        {"args": ["redis://:p@ss/opensesame@localhost:6379"]},
        {"args": ["-p", "opensesame"]},
        {"args": ["-P", "opensesame and more"]},
        {"args": ["-popensesame1"]},
        {"args": ["-c", "serve -u me -p 'opensesame & more' -v"]},
        {"args": ["-c", "serve -p opensesame"]},
        {"args": ["-w", "opensesame#1"]},
        {"args": ["me", "Xopensesame2024"]},
        {"args": ["--login=opensesame!7"]},
        {"args": ["Driver=x;UID=me;PWD=opensesame"]},
        {"command": "npx", "args": ["-y", "db-mcp", "-p", "opensesame"]},
        {"env": {"DB_PWD": "opensesame", "JWT": "opensesame2", "LOGIN": "opensesame$9x"}},
        {"args": ["ghp_opensesameopensesame"]},
        {"url": "http://127.0.0.1/mcp?team=a&api_key=opensesame"},
        {"url": f"http://127.0.0.1/s/{RANDOM}/mcp"},
        {"url": "http://opensesame@127.0.0.1/mcp"},
        {"url": "http://127.0.0.1/mcp", "headers": {"X-Own": "opensesame", "Authorization": "Bearer opensesame2"}},
    ],
)
def test_a_secret_leaves_the_entry_and_still_reaches_the_server(tmp_path, entry):
    config = read(tmp_path, {"servers": {"a": entry if "url" in entry else {"command": "x", **entry}}})
    written = str([config.servers, [each.meaning for each in config.variables]])
    assert "opensesame" not in written and RANDOM not in written
    assert config.spec("a").model_dump(include=set(entry)) == entry


def test_ordinary_values_need_no_variable(tmp_path):
    args = ["@modelcontextprotocol/server-filesystem@2026.8.31", "-e", "GITHUB_TOKEN", "ghcr.io/a/b:1", str(tmp_path)]
    env = {"MAX_TOKENS": "100", "BASE_URL": "http://localhost:80/v1", "PATH": "/usr/bin:/bin", "API_KEY": ""}
    assert read(tmp_path, {"servers": {"a": {"command": "x", "args": args, "env": env}}}).variables == []


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "docker", "args": ["run", "-p", "127.0.0.1:8080:80", "-p", "53:53/udp", "-P", "--rm", "image"]},
        {"command": "npx", "args": ["-y", "-p", "mcp-remote@latest", "mcp-remote-client"]},
        {
            "args": [
                "-p",
                "3.12",
                "-p",
                "./data",
                "-p",
                "${workspaceFolder}/no/such/folder",
                "-p8080",
                "-port",
                "80",
                "-path=x",
                "--no-auth",
                "notes",
            ]
        },
        {"args": ["-c", "cd $HOME && serve -p 8080 --glob '**/*.md' | tee log2024.txt"]},
        {"env": {"PWD": "/srv/notes", "AUTH_MODE": "device-code", "MODEL": "Qwen2.5-7B-Instruct", "TZ": "Europe/Oslo"}},
    ],
)
def test_what_only_resembles_a_password_is_copied(tmp_path, entry):
    assert read(tmp_path, {"servers": {"a": {"command": "x"} | entry}}).variables == []


def test_two_servers_keep_their_own_keys(tmp_path):
    config = read(tmp_path, {"servers": {name: {"command": "x", "env": {"API_KEY": name}} for name in "ab"}})
    assert {each.name: each.value for each in config.variables} == {"API_KEY": "a", "B_API_KEY": "b"}


def test_a_mistake_after_comments_names_its_own_line(tmp_path):
    text = '{"servers": { // "a": {\n/* "b":\n*/ "a": {"command": "http://x", "args": ["b:", 1.10]},\n"b": {}}}'
    with pytest.raises(BadInput, match=r"mcp\.json:4: servers\.b: give either"):
        read(tmp_path, text)
    assert read(tmp_path, text.replace(',\n"b": {}', "")).servers["a"]["args"] == ["b:", "1.10"]
    with pytest.raises(BadInput, match=r"mcp\.json:4: not valid JSON"):
        read(tmp_path, text.replace('"b": {}', '"b" {}'))


@pytest.mark.parametrize("name", [".gemini/settings.json", ".roo/mcp.json", ".kiro/settings/mcp.json"])
def test_a_projects_servers_start_in_the_project(tmp_path, name):
    assert read(tmp_path, PLAIN, name).servers["notes"]["cwd"] == str(tmp_path)


def test_a_program_whose_path_has_a_space_is_not_split(tmp_path):
    (tmp_path / "python").touch()
    commands = {"a": "/Apps/My Tool/serve", "b": "${workspaceFolder}/python -m serve"}
    servers = read(tmp_path, {"servers": {name: {"command": each} for name, each in commands.items()}}).servers
    assert [each["command"] for each in servers.values()] == [commands["a"], f"{tmp_path}/python"]


def test_codexs_toml_names_variables_and_fills_in_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("DESK_PAT", "opensesame")
    text = """
        [mcp_servers.a]
        command = "x"
        args = ["${REGION}", 1.10]
        env_vars = ["REGION", {name = "UNSET_HERE"}]
        [mcp_servers.b]
        url = "http://127.0.0.1/mcp"
        bearer_token_env_var = "DESK_PAT"
        env_http_headers = {X-Region = "REGION", X-Other = "UNSET_HERE"}
        [mcp_servers.c]
        command = "x"
        enabled = false
    """
    config = read(tmp_path, text, ".codex/config.toml")
    a, b = map(config.spec, config.servers)
    assert (a.args, a.env, a.cwd) == (["${REGION}", "1.10"], {"REGION": "eu"}, str(tmp_path))
    assert b.headers == {"X-Region": "eu", "Authorization": "Bearer opensesame"}
    with pytest.raises(BadInput, match=r"not valid TOML: .*line 3"):
        read(tmp_path, text.replace('"x"', "x"), "config.toml")


@pytest.mark.parametrize(
    ("name", "entry", "args"),
    [
        (".gemini/settings.json", {"args": ["$REGION/a", "pa$sword"]}, ["eu/a", "pa$sword"]),
        (".mcp.json", {"args": ["$REGION", "{env:REGION}"]}, ["$REGION", "{env:REGION}"]),
        ("opencode.json", {"type": "local", "args": ["{env:REGION}", "{file:key}"]}, ["eu", "opensesame"]),
        ("mcp.json", {"args": ["${OWN}", "${REGION}"], "env": {"OWN": "1", "REGION": "us"}}, ["${OWN}", "eu"]),
    ],
)
def test_variables_are_filled_in_as_the_client_does(tmp_path, monkeypatch, name, entry, args):
    monkeypatch.setenv("REGION", "eu")
    (tmp_path / "key").write_text("opensesame\n")
    config = read(tmp_path, {"mcpServers": {"a": {"command": "x"} | entry}}, name)
    assert config.spec("a").args == args and "opensesame" not in str(config.servers)


def test_claude_codes_file_gives_the_users_servers_and_this_projects(tmp_path, monkeypatch):
    (inside := tmp_path / "shop/src").mkdir(parents=True)
    monkeypatch.chdir(inside)
    shop = {"mcpServers": {"a": {"command": "own"}}, "disabledMcpServers": ["c"]}
    projects = {str(inside.parent): shop, "/other": {"mcpServers": {"d": SERVER}}, "/empty": {"mcpServers": {}}}
    config = read(tmp_path, {"mcpServers": dict.fromkeys("abc", SERVER), "projects": projects}, ".claude.json")
    assert {name: each["command"] for name, each in config.servers.items()} == {"a": "own", "b": "npx"}
    assert (list(config.left_out), config.elsewhere, config.spec("a").cwd) == (["c"], ["/other"], str(inside.parent))


@pytest.mark.parametrize(
    ("entry", "more"),
    [
        (
            {"auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "opensesame", "scopes": ["a", "b"]}},
            {"client_secret": "${env.S_CLIENT_SECRET}"},
        ),
        (
            {"oauth": {"clientId": "me", "scopes": "a b", "callbackPort": 8080}},
            {"redirect_uri": "http://localhost:8080/callback"},
        ),
        (
            {"type": "remote", "oauth": {"clientId": "me", "scope": "a b"}},
            {"redirect_uri": "http://127.0.0.1:19876/mcp/oauth/callback"},
        ),
    ],
)
def test_oauth_settings_are_copied(tmp_path, entry, more):
    config = read(tmp_path, {"mcpServers": {"s": {"url": "http://127.0.0.1/mcp"} | entry}})
    assert config.servers["s"]["auth"] == {"client_id": "me", "scopes": ["a", "b"]} | more
