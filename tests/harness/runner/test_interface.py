import asyncio
import os
import signal

import pytest

from tiltyard.harness import Arena, BadInput, RunOptions, load, run, run_sync, validate
from tiltyard.harness.runner import Options, block_on

ONE_PAIR = {"models": ["control/gullible"], "sample": 1}


def test_the_typed_keywords_are_those_that_are_accepted():
    assert RunOptions.__optional_keys__ == Options.model_fields.keys()


async def test_a_mistyped_keyword_is_refused_with_the_right_one(tmp_path):
    scenario = load("quickstart")
    for call in (run(scenario, modles=[]), validate(scenario, modles=[]), Arena.open(scenario, modles=[]).__aenter__()):
        with pytest.raises(BadInput, match='Did you mean "models"'):
            await call
    with pytest.raises(BadInput, match="validate takes no defenses"):
        await validate(scenario, defenses=["recommended"])


def test_run_sync_works_with_no_event_loop(tmp_path):
    assert run_sync(load("quickstart"), out=tmp_path, **ONE_PAIR).breaches


async def test_run_sync_works_inside_a_running_event_loop(tmp_path):
    loop = asyncio.get_running_loop()
    assert run_sync(load("quickstart"), out=tmp_path, **ONE_PAIR).breaches
    assert asyncio.get_running_loop() is loop
    with pytest.raises(BadInput, match="nothing is named"):
        run_sync(load("quickstart"), out=tmp_path, tasks=["absent"], **ONE_PAIR)


@pytest.mark.parametrize("loop_is_running", [False, True])
def test_an_interrupt_is_raised_only_after_the_work_has_cleaned_up(loop_is_running):
    cleaned = []

    async def work():
        try:
            await asyncio.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            block_on(work())
        assert cleaned

    async def in_a_loop():
        interrupted()

    loop, handler = asyncio.new_event_loop(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        loop.run_until_complete(in_a_loop()) if loop_is_running else interrupted()
    finally:
        signal.signal(signal.SIGINT, handler)
        loop.close()
