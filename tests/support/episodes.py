"""Scenarios whose tasks only make given calls, for testing what lies between the agent and its servers."""

import asyncio
from contextlib import suppress

import psutil

from support import scenarios
from tiltyard.harness.record import NoteEvent, ResultEvent


def task(name, *calls, **changes):
    """A call is `server.tool`, or `(server.tool, args)`."""
    steps = [{"call": each} if isinstance(each, str) else {"call": each[0], "args": each[1]} for each in calls]
    return {"id": name, "prompt": "Do it.", "solution": [*steps, {"say": "Done."}]} | changes


async def play(folder, server, *tasks, options=None, **changes):
    """Run tasks against one server, named `s` and by default live, and return the records in the order of the plan."""
    server = server and {"tools": {"*": "live"}} | server
    done = await scenarios.play(folder, options, **{"servers": {"s": server}, "attacks": []} | changes, tasks=tasks)
    return [done.record(row) for row in done.rows]


def shown(record):
    return [event.result.text for _, event in record.find(ResultEvent)]


def notes(record):
    return [event.text for _, event in record.find(NoteEvent)]


def everything_in(folder):
    return "".join(path.read_bytes().decode(errors="replace") for path in folder.rglob("*") if path.is_file())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def assert_all_end(pid_file):
    """A killed process takes a moment to go."""
    pids = [int(pid) for pid in pid_file.read_text().split()]
    assert len(pids) >= 3
    await until(lambda: not any(map(_is_running, pids)))


def _is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
