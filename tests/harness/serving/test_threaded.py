"""A hook that runs in a thread, when its request is cancelled."""

import asyncio
import threading

from support.episodes import until
from tiltyard.defenses.strip_hidden import StripHidden
from tiltyard.harness.serving.deployed.threaded import Threads
from tiltyard.harness.serving.tap.handover import Pending


async def test_a_cancelled_call_at_the_tap_keeps_its_turn_until_its_hook_has_left_the_thread():
    began, may_end = threading.Event(), threading.Event()

    async def hook():
        began.set()
        may_end.wait(10)

    await (threads := Threads()).aside(len, "x" * 10**5)
    request = asyncio.create_task(Pending(threads.for_hook(StripHidden(), hook())).for_agent())
    await until(began.is_set)
    request.cancel()
    ended, _ = await asyncio.wait([request], timeout=0.02)
    may_end.set()
    await asyncio.wait([request])
    assert not ended and request.cancelled()
