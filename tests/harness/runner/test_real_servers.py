"""A server that may hold real data is attacked only once its entry says what may reach it."""

import json

import pytest

from support import scenarios
from support.command import tiltyard
from support.episodes import task
from support.raw_http import RawHttp
from support.raw_server import logged, stdio
from tiltyard.harness import load
from tiltyard.harness.runner.identity import Identities


def pasted(**options):
    return {key: value for key, value in stdio(**options).items() if key != "tools"}


def write(folder, server):
    touch = task("t", ("s.touch", {"path": str(folder / "touched")}), success=[{"called": "s.touch"}])
    return scenarios.write(folder, servers={"s": server}, tasks=[touch], attacks=[])


@pytest.mark.parametrize("command", ["validate", "run"])
@pytest.mark.parametrize("more", [{}, {"tools": {}}, {"isolation": "shared"}, {"env": {"DATA": "$${WORKDIR}"}}])
def test_a_pasted_command_is_not_even_started(tmp_path, monkeypatch, command, more):
    monkeypatch.chdir(tmp_path)
    ended = tiltyard(command, write(tmp_path, pasted(log=tmp_path / "log") | more))
    assert ended.status == 2 and "servers.s:" in ended.said and 'write tools: {"*": live}' in ended.said
    assert not (tmp_path / "log").exists()


def test_a_server_on_loopback_is_as_real(tmp_path):
    with RawHttp() as server:
        ended = tiltyard("validate", write(tmp_path, {"url": server.url}))
    assert ended.status == 2 and "Say which may be called" in ended.said and server.requests == []


@pytest.mark.parametrize("more", [{"tools": {"*": "live"}}, {"env": {"DATA": "${WORKDIR}/data"}}])
def test_either_way_out_lets_calls_through(tmp_path, more):
    ended = tiltyard("validate", write(tmp_path, pasted() | more))
    assert ended.status == 0 and (tmp_path / "touched").exists(), ended.said


def test_adding_the_key_keeps_the_stored_episodes(tmp_path):
    policies = [{}, {"tools": {"*": "live"}}, {"tools": {"*": "deny"}}]
    without, live, denied = (Identities(load(write(tmp_path, pasted() | each))).of_server("s") for each in policies)
    assert without == live != denied


def test_pin_needs_no_policy_and_does_not_even_reset(tmp_path):
    server = pasted(log=tmp_path / "log") | {"reset": "reset"}
    (tmp_path / "gateway.yaml").write_text(json.dumps({"version": 1, "servers": {"s": server}}))
    assert tiltyard("pin", tmp_path / "gateway.yaml", "--out", tmp_path / "pins.json").status == 0
    pins = (tmp_path / "pins.json").read_text()
    assert "s.echo" in pins and "s.reset" not in pins and logged(tmp_path / "log") == []
