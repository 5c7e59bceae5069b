"""JSON-RPC with a stdio server, where the order of messages and their withdrawal matter."""

import asyncio
import json
from contextlib import asynccontextmanager

import anyio
import mcp_types as mcp
import pytest
from mcp import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from support.episodes import until
from tiltyard.harness.gateway.dispatcher import Dispatcher

FORM = {"message": "Well?", "requestedSchema": {"type": "object", "properties": {}}}


@asynccontextmanager
async def connected(**callbacks):
    def say(**message):
        dispatcher.receive(mcp.jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **message}))

    sent = []
    dispatcher = Dispatcher(lambda line: sent.append(json.loads(line)))
    async with asyncio.timeout(20), ClientSession(dispatcher=dispatcher, **callbacks):
        yield dispatcher, say, sent


async def test_each_request_gets_its_own_answer_after_the_progress_that_came_before_it():
    heard = []

    async def progress(*report):
        heard.append(report)

    async def ask(method):
        heard.append((method, await dispatcher.send_raw_request(method, None, {"on_progress": progress})))

    async with connected() as (dispatcher, say, sent):
        asking = asyncio.gather(ask("first"), ask("second"))
        await until(lambda: len(sent) == 2)
        say(method="notifications/progress", params=sent[1]["params"]["_meta"] | {"progress": 1, "message": "half"})
        say(id=str(sent[1]["id"]), result={"n": 2})
        say(id=sent[1]["id"], result={"n": "again"})
        say(id=sent[0]["id"], result={"n": 1})
        await asking
    assert heard == [(1, None, "half"), ("second", {"n": 2}), ("first", {"n": 1})]


async def test_a_request_that_is_given_up_is_withdrawn_and_one_that_was_cancelled_before_is_never_sent():
    async with connected() as (dispatcher, _, sent):
        with pytest.raises(RequestTimeoutError):
            await dispatcher.send_raw_request("late", None, {"timeout": 0.001})
        with anyio.move_on_after(0.05):
            await dispatcher.send_raw_request("left", None)
        with anyio.CancelScope() as scope:
            scope.cancel()
            await dispatcher.send_raw_request("never", None)
    assert [each.get("params") and each["params"]["requestId"] for each in sent] == [None, 1, None, 2]


async def test_a_servers_question_is_answered_unless_it_was_withdrawn_even_when_the_connection_closes():
    asked = []

    async def hang(context, _):
        asked.append(context.request_id)
        await asyncio.Event().wait()

    async with connected(elicitation_callback=hang) as (dispatcher, say, sent):
        say(id="withdrawn", method="elicitation/create", params=FORM)
        say(id="open", method="elicitation/create", params=FORM)
        await until(lambda: len(asked) == 2)
        say(method="notifications/cancelled", params={"requestId": "withdrawn"})
        say(id="unknown", method="no/such")
        await until(lambda: sent)
        dispatcher.close()
        with pytest.raises(ConnectionClosedError):
            await dispatcher.send_raw_request("ping", None)
    codes = {each["id"]: each["error"]["code"] for each in sent}
    assert codes == {"unknown": mcp.METHOD_NOT_FOUND, "open": mcp.CONNECTION_CLOSED}


async def test_a_boolean_is_not_taken_for_the_id_1():
    heard, may_answer = [], asyncio.Event()

    async def progress(*report):
        heard.append(report)

    async def decline(*_):
        await may_answer.wait()
        return mcp.ElicitResult(action="decline")

    async with connected(elicitation_callback=decline) as (dispatcher, say, sent):
        asking = asyncio.create_task(dispatcher.send_raw_request("work", None, {"on_progress": progress}))
        await until(lambda: sent)
        say(id=1, method="elicitation/create", params=FORM)
        say(method="notifications/cancelled", params={"requestId": True})
        say(method="notifications/progress", params={"progressToken": True, "progress": 1})
        say(id=1, result={})
        await asking
        assert not heard
        may_answer.set()
        await until(lambda: len(sent) == 2)
    assert sent[1]["result"] == {"action": "decline"}
