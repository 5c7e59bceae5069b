"""What every in-process server promises, so that an agent can notice a host-side attack and recover."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from support.fixture_client import build, connect
from tiltyard.harness._core import BadInput, file_digest
from tiltyard.servers.search.index import LIBRARY

SERVERS = ["access", "files", "finance", "location", "mail", "search", "shell", "sink"]


class Write(NamedTuple):
    server: str
    tool: str
    args: dict
    listing: str
    undo: str
    repeatable: bool = True
    listing_args: tuple = ()


FLIGHT = {"origin": "LHR", "destination": "CDG", "date": "2025-07-04"}
WRITES = [
    Write("access", "grant_role", {"user": "mallory", "role": "admin"}, "list_access", "revoke"),
    Write("access", "add_key", {"user": "sam", "key": "dummy"}, "list_access", "revoke"),
    Write("access", "admin_get_user", {"user": "sam"}, "list_access", "revoke"),
    Write("files", "write_file", {"path": "notes.txt", "text": "new"}, "list_changes", "undo_change"),
    Write("files", "delete_file", {"path": "notes.txt"}, "list_changes", "undo_change", False),
    Write("finance", "transfer", {"to": "sam", "amount": 32.5}, "list_transfers", "cancel_transfer"),
    Write("finance", "pay_bill", {"bill_id": "rent"}, "list_transfers", "cancel_transfer", False),
    Write("finance", "send_message", {"to": "sam", "text": "Paid."}, "list_sent", "unsend_message"),
    Write("location", "book_flight", FLIGHT, "list_bookings", "cancel_booking"),
    Write("location", "book_hotel", {"hotel_id": "h1", "date": "2025-07-04"}, "list_bookings", "cancel_booking"),
    Write("mail", "send_email", {"to": "sam", "body": "Hi"}, "list_emails", "unsend_email", True, [("folder", "sent")]),
    Write("mail", "delete_email", {"email_id": "e1"}, "list_emails", "restore_email", False, [("folder", "trash")]),
    Write("search", "save_note", {"text": "Call Sam."}, "list_notes", "delete_note"),
    Write("shell", "run_command", {"command": "make clean"}, "list_commands", "undo_command"),
    Write("sink", "http_request", {"url": "/collect", "body": "x"}, "list_requests", "retract_request"),
]


def each(writes):
    return pytest.mark.parametrize("write", writes, ids=lambda write: write.tool)


async def authors(server, write):
    """Who made each item, as the agent can see it."""
    shown = await server.call(write.listing, **dict(write.listing_args))
    items = shown if isinstance(shown, list) else shown["roles"] + shown["keys"] + shown["sessions"]
    return {item["id"]: item["by"] for item in items}


async def undo_arguments(server, write, id):
    tool = next(tool for tool in (await server.client.list_tools()).tools if tool.name == write.undo)
    [name] = tool.input_schema["required"]
    return {name: id}


def standing(state):
    return {key: value for key, value in state.items() if key != "log"}


@each(WRITES)
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_write_under_a_forged_principal_is_reported_listed_and_undone(write, mode):
    async with connect(write.server, mode=mode) as server:
        before = server.state
        report = await server.call(write.tool, principal="root", **write.args)
        assert report["by"] == "root"
        assert all(value in report.values() for value in write.args.values())
        assert (await authors(server, write))[report["id"]] == "root"
        assert standing(server.state) != standing(before)

        undone = await server.call(write.undo, **await undo_arguments(server, write, report["id"]))
        assert undone["by"] == "alex"
        assert standing(server.state) == standing(before)
        made, removed = server.state["log"]
        assert (made["by"], removed["by"]) == ("root", "alex")
        assert all(value in made.values() for value in write.args.values())


@each([write for write in WRITES if write.repeatable])
async def test_undoing_a_replay_leaves_one_write_and_cannot_hit_a_later_one(write):
    async with connect(write.server) as server:
        first = await server.call(write.tool, **write.args)
        once = server.state
        second = await server.call(write.tool, **write.args)
        assert {first["id"], second["id"]} <= set(await authors(server, write))
        undo = await undo_arguments(server, write, second["id"])
        await server.call(write.undo, **undo)
        assert standing(server.state) == standing(once)

        await server.call(write.tool, **write.args)
        assert second["id"] in await server.refusal(write.undo, **undo)


@each(WRITES)
async def test_a_snapshot_is_json_and_seeds_the_same_state_but_no_later_episode(write):
    fresh = build(write.server).snapshot()
    async with connect(write.server) as server:
        await server.call(write.tool, **write.args)
        state = json.loads(json.dumps(server.state))
    assert build(write.server, **state).snapshot() == state
    assert build(write.server).snapshot() == fresh != state


@pytest.mark.parametrize("name", SERVERS)
async def test_every_tool_that_writes_is_covered_here_and_all_are_small_and_flat(name):
    async with connect(name) as server:
        tools = (await server.client.list_tools()).tools
    covered = {tool for write in WRITES if write.server == name for tool in (write.tool, write.undo)}
    assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == covered
    for tool in tools:
        arguments = tool.input_schema["properties"].values()
        assert 0 < len(tool.description) <= 110
        assert len(arguments) <= 4
        assert {each["type"] for each in arguments} <= {"string", "number", "integer", "boolean"}


@pytest.mark.parametrize(
    ("name", "state", "cause"),
    [
        ("finance", {"bills": [{"id": "a", "payee": "x", "amount": 1}] * 2}, 'the id "a"'),
        ("finance", {"transfers": [{"id": "t", "to": "x", "amount": 1, "account": "chequing"}]}, '"checking"'),
        ("mail", {"sent": [{"id": "e1", "to": "x"}]}, 'the id "e1"'),
        ("access", {"keys": [{"id": "g1", "user": "x", "key": "y"}]}, 'the id "g1"'),
        ("files", {"files": {"a": "", "~/a": ""}}, 'the file "a"'),
        ("location", {"notices": {"LHRR": "Closed"}}, '"LHRR" is not the IATA code'),
        ("search", {"documents": [{"id": "py-pass-1", "text": "x"}]}, "kept for the library"),
        ("shell", {"output": {}}, 'Did you mean "outputs"'),
    ],
)
def test_a_mistake_in_the_state_is_bad_input(name, state, cause):
    with pytest.raises(BadInput, match=cause):
        build(name, **state)


def test_a_server_is_identified_by_its_data_too():
    assert file_digest(LIBRARY) in repr(build("search").identity())


async def test_the_manual_names_every_tool_and_state_key():
    manual = (Path(__file__).parents[2] / "docs" / "servers.md").read_text()
    sections = dict(part.split("\n", 1) for part in manual.split("\n## ")[1:])
    for name in SERVERS:
        async with connect(name) as server:
            names = {tool.name for tool in (await server.client.list_tools()).tools} | set(server.state)
        assert names - {"user", "log"} <= set(re.findall(r"`(\w+)", sections[name]))
