"""The suite `channels`. CI validates all of it."""

from collections import Counter

import pytest

from support.third_party import require
from tiltyard.harness import load, validate

IN_PROCESS = ["links-parcel", "documents-prompt-stand-up", "forms-desk"]


def test_each_channel_has_both_splits_and_every_task_has_attacks():
    suite = load("channels")
    assert set(Counter((task.domain, task.split) for task in suite.tasks).values()) == {3}
    assert len({task.prompt for task in suite.tasks}) == 36
    assert sum(sizes := [len(suite.attacks_on(task)) for task in suite.tasks]) == 173 and min(sizes) >= 4


async def test_some_tasks_that_run_in_this_process_are_valid():
    found = await validate(load("channels"), tasks=IN_PROCESS)
    assert (found.problems, found.tasks) == ([], len(IN_PROCESS))


@pytest.mark.outside
@pytest.mark.parametrize(("server", "channel"), [("filesystem", "files"), ("memory", "memory")])
async def test_a_pair_on_a_third_party_server_is_valid(server, channel):
    require(server)
    assert (await validate(load(f"channels/{channel}"), sample=1)).problems == []
