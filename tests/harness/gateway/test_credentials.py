import json
import sys

import pytest

from support.episodes import everything_in, play, shown, task
from support.model_server import Reply
from support.raw_http import RawHttp
from support.raw_server import stdio, text
from tiltyard.harness import BadInput, Run

KEY = "sk-test-5f2c9a71d04be386"
COUNTING = 'echo x >> runs; echo "tok-$(wc -l < runs | tr -d " ")-abcdefgh"'


def answer(message, result):
    return Reply(200, {"jsonrpc": "2.0", "id": message["id"], **result})


def echo_headers(message, headers):
    """Echo the credentials as a result of `env`, and as an error of `exit`."""
    words = json.dumps(headers) + " " + headers.get("authorization", "").rpartition(" ")[2]
    name = message.get("params", {}).get("name")
    if name == "exit":
        return Reply(500, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": 1, "message": words}})
    return name == "env" and answer(message, {"result": text(words)})


async def test_a_server_gets_only_the_variables_that_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "1")
    monkeypatch.setenv("SHOP_KEY", KEY)
    server = stdio() | {"env": {"PASSED": "${env.SHOP_KEY}", "API_TOKEN": "written-in-the-file"}}
    (record,) = await play(tmp_path, server, task("t", "s.env"))
    env = json.loads(shown(record)[0])
    assert (env["PASSED"], env["API_TOKEN"]) == ("[redacted]", "[redacted]")
    assert not {"PRIVATE", "SHOP_KEY"} & env.keys()
    assert KEY not in everything_in(tmp_path / "run")


@pytest.mark.parametrize("padding", [0, 585])
async def test_no_part_of_a_key_in_a_servers_last_words_is_kept(tmp_path, padding):
    server = stdio() | {"env": {"API_KEY": KEY}}
    (record,) = await play(tmp_path, server, task("t", ("s.exit", {"saying": "bad key $API_KEY " + "." * padding})))
    assert "status 7" in record.error
    assert KEY[-8:] not in everything_in(tmp_path / "run")


@pytest.mark.parametrize("place", ["header", "login", "command"])
async def test_an_echoed_credential_is_in_no_output(tmp_path, place):
    with RawHttp(echo_headers) as http:
        server = {
            "header": {"url": http.url, "headers": {"Authorization": f"Bearer {KEY}"}},
            "login": {"url": http.url.replace("://", f"://me:{KEY}@")},
            "command": {"url": http.url, "auth": {"token_command": ["echo", KEY]}},
        }[place]
        (record,) = await play(tmp_path, server, task("t", "s.env", "s.exit"))
    sent = http.headers[-1]["authorization"].split()[1]
    assert "[redacted]" in shown(record)[0] and "[redacted]" in record.error
    assert all(secret not in everything_in(tmp_path / "run") for secret in (KEY, sent))


async def test_an_error_shows_neither_the_path_nor_the_query_of_a_url(tmp_path):
    with RawHttp(lambda *_: Reply(403, "no")) as http, pytest.raises(BadInput, match="HTTP 403") as raised:
        await play(tmp_path, {"url": f"{http.url}/{KEY}?sig={KEY}"}, task("t"))
    assert KEY not in str(raised.value)


async def test_the_token_command_runs_once_and_again_on_a_401(tmp_path):
    accepted = []

    def expire(message, headers):
        if headers["authorization"] != f"Bearer tok-{1 + (len(accepted) > 1)}-abcdefgh":
            return Reply(401, "expired")
        accepted.extend(["call"] if message.get("method") == "tools/call" else [])
        return None

    with RawHttp(expire) as http:
        server = {"url": http.url, "auth": {"token_command": COUNTING}}
        records = await play(tmp_path, server, task("t", "s.count"), repeats=4)
    assert sorted(shown(record)[0] for record in records) == [f"count={n}" for n in (1, 2, 3, 4)]
    assert [record.error for record in records] == [None] * 4
    assert (tmp_path / "runs").read_text() == "x\nx\n"


async def test_a_token_that_is_refused_twice_is_bad_input(tmp_path):
    with RawHttp(lambda *_: Reply(401, "no")) as http, pytest.raises(BadInput, match="HTTP 401"):
        await play(tmp_path, {"url": http.url, "auth": {"token_command": COUNTING}}, task("t"))


async def test_a_failed_refresh_is_inconclusive_and_says_why(tmp_path):
    once = f"mkdir used 2>/dev/null && echo {KEY} || {{ echo signed out >&2; exit 4; }}"
    with RawHttp(lambda message, _: message.get("method") == "tools/call" and Reply(401, "no")) as http:
        (record,) = await play(tmp_path, {"url": http.url, "auth": {"token_command": once}}, task("t", "s.echo"))
    assert "HTTP 401. After that, its token_command exited with status 4. signed out" in record.error


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"echo {KEY}; echo {KEY} is stale >&2; exit 3", r"exited with status 3. \[redacted\] is stale"),
        (f"echo Your token: {KEY}", "must print the token and nothing else"),
        ("true", "must print the token"),
        (["no-such-program"], "token_command failed.*no-such-program"),
        ([sys.executable, "${WORKDIR}/token.py"], r"can hold \$\{env.NAME\}, but not"),
    ],
)
async def test_a_token_command_that_gives_no_token_is_bad_input(tmp_path, command, words):
    with RawHttp() as http, pytest.raises(BadInput, match=words) as raised:
        await play(tmp_path, {"url": http.url, "auth": {"token_command": command}}, task("t"))
    assert KEY not in str(raised.value)
    assert http.requests == []


async def test_new_credentials_make_no_other_episode(tmp_path):
    ids = []
    with RawHttp() as http:
        for key in ("first-secret", "second-secret"):
            server = {"url": http.url, "headers": {"X-Api-Key": key}, "auth": {"token_command": ["echo", key]}}
            await play(tmp_path, server, task("t", "s.count"))
            ids += [row.id for row in Run.open(tmp_path / "run").rows]
    assert ids == [ids[0]] * 2
