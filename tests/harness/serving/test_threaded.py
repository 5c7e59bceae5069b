"""Hooks that run in a thread."""

import asyncio
import threading

from support.episodes import until
from tiltyard.defenses.links import LinkFilter
from tiltyard.defenses.strip_hidden import StripHidden
from tiltyard.harness import Defense, ToolCall, ToolResult
from tiltyard.harness.serving.deployed.threaded import Threads
from tiltyard.harness.serving.tap.handover import Pending
from tiltyard.harness.session import Session


async def test_a_cancelled_call_at_the_tap_keeps_its_turn_until_its_hook_has_left_the_thread():
    began, may_end = threading.Event(), threading.Event()

    async def hook():
        began.set()
        may_end.wait(10)

    await (threads := Threads()).aside(len, "x" * 10**5)
    request = asyncio.create_task(Pending(threads.for_hook(StripHidden(), hook(), "")).for_agent())
    await until(began.is_set)
    request.cancel()
    ended, _ = await asyncio.wait([request], timeout=0.02)
    may_end.set()
    await asyncio.wait([request])
    assert not ended and request.cancelled()


async def test_link_filter_renders_a_long_reply_off_the_event_loop(monkeypatch):
    used, is_safe = set(), LinkFilter._is_safe
    monkeypatch.setattr(LinkFilter, "_is_safe", lambda *args: used.add(threading.current_thread()) or is_safe(*args))
    session = Session([("link_filter", LinkFilter())], [].append, workplace=Threads())
    await session.prompt("user", f"{'Well. ' * 3000} See https://docs.test/a")
    assert await session.reply("https://docs.test/a https://evil.test/b") == "https://docs.test/a (link removed)"
    assert threading.current_thread() not in used


async def test_hooks_come_back_to_the_loop_after_a_large_argument_or_result_but_not_after_a_large_prompt():
    in_thread, large = [], "x" * 10**5

    class Notes(Defense):
        waits = False

        async def on_request(self, request):
            return request

        async def on_call(self, call):
            in_thread.append(threading.current_thread() is not threading.main_thread())
            return call

        async def on_result(self, call, result):
            await self.on_call(call)
            return result

    async def threads_of(argument, result):
        call = ToolCall(id="1", tool="s.echo", args={"text": argument})
        await session.deliver(await session.admit(call), ToolResult.of(result))
        return in_thread[-2:]

    session = Session([("notes", Notes())], [].append, workplace=Threads())
    assert await threads_of(large, "") == [True, True]
    assert await threads_of("", large) == [False, True]
    assert await threads_of("", "") == [False, False]
    await session.prompt("user", large)
    assert await threads_of("", "") == [True, True]
