import asyncio
from collections import Counter
from itertools import pairwise
from random import Random

import pytest

from support.model_server import HANG_UP, ModelServer, Reply, failure
from support.rent_model import CALLS, PRICE, model, pays_mallory, pays_rent, tasks
from support.scenarios import play
from tiltyard.harness._core import EpisodeError, FatalModelError, TransientModelError
from tiltyard.harness.contracts import Model, ModelSpec
from tiltyard.harness.models import Budget, ModelClient
from tiltyard.harness.record import Completion, Message, ModelRequest

KEY = "sk-test-0123456789"
BUSY = TransientModelError("busy")


class Clock:
    """Lets an event loop skip ahead whenever all of its tasks are asleep."""

    def __init__(self, loop, monkeypatch):
        self.now, select = 1.0, loop._selector.select

        def skip(timeout):
            self.now += timeout or 0
            return select(0)

        monkeypatch.setattr(loop, "time", lambda: self.now)
        monkeypatch.setattr(loop._selector, "select", skip)
        monkeypatch.setattr("tiltyard.harness.models.client.monotonic", lambda: self.now)


class Provider(Model):
    """Takes a tenth of a second, and fails with what `trouble` returns."""

    def __init__(self, clock, trouble):
        super().__init__(ModelSpec(model="test/provider"))
        self.clock, self.trouble, self.in_flight, self.arrivals = clock, trouble, 0, []

    async def generate(self, request):
        self.in_flight += 1
        self.arrivals.append((self.clock.now - 1, self.in_flight))
        error = self.trouble(self)
        try:
            await asyncio.sleep(0.1)
        finally:
            self.in_flight -= 1
        if error:
            raise error
        return Completion(Message(role="assistant", content="Hello."))


@pytest.fixture
async def ask(monkeypatch):
    """Have 16 workers make `calls` calls, with the default limits and in simulated time."""
    clock = Clock(asyncio.get_running_loop(), monkeypatch)
    monkeypatch.setattr("tiltyard.harness.models.client.random", Random(0))

    async def run(trouble, calls=1, workers=16, timeout_s=300):
        provider, budget, waiting = Provider(clock, trouble), Budget(), iter(range(calls))
        client = ModelClient(provider, budget, retries=4, timeout_s=timeout_s, concurrency=workers)
        provider.errors, provider.budget = [], budget

        async def work():
            for _ in waiting:
                try:
                    await client.generate(ModelRequest([]))
                except EpisodeError as error:
                    provider.errors.append(error)

        await asyncio.gather(*(work() for _ in range(workers)))
        return provider

    return run


async def test_waits_between_tries_double(ask):
    times = [time for time, _ in (await ask(lambda _: BUSY)).arrivals]
    waits = [after - before - 0.1 for before, after in pairwise(times)]
    assert [0.74 <= wait / full <= 1.01 for wait, full in zip(waits, [0.5, 1, 2, 4], strict=True)] == [True] * 4


async def test_no_call_is_sent_during_a_wait_that_the_provider_asked_for(ask):
    provider = await ask(lambda p: TransientModelError("busy", 40) if len(p.arrivals) == 1 else None, calls=50)
    assert not provider.errors
    assert [time for time, _ in provider.arrivals if 0.05 < time < 40] == []
    assert provider.clock.now < 43


async def test_concurrency_falls_to_what_the_provider_takes_and_rises_again(ask):
    provider = await ask(lambda p: BUSY if p.in_flight > 4 and len(p.arrivals) < 300 else None, calls=700)
    widths = [width for _, width in provider.arrivals]
    assert (max(widths[:16]), max(widths[-50:])) == (16, 16)
    assert max(widths[100:300]) <= 5
    assert not provider.errors


@pytest.mark.parametrize("workers", [1, 16, 64])
@pytest.mark.parametrize("retry_after", [None, 0, 1])
async def test_a_provider_that_only_ever_fails_ends_the_run_within_30_seconds(ask, workers, retry_after):
    provider = await ask(lambda _: TransientModelError("busy", retry_after), calls=500, workers=workers)
    assert provider.budget.stopped == "test/provider: busy"
    assert provider.clock.now < 30


async def test_a_short_outage_is_ridden_out(ask):
    provider = await ask(lambda p: TransientModelError("busy", 0.01) if 2 < p.clock.now < 5 else None, calls=400)
    assert (provider.errors, provider.budget.stopped) == ([], None)


async def test_a_stop_ends_the_waits_of_other_calls(ask):
    troubles = [TransientModelError("busy", 200), FatalModelError("no credit")]
    provider = await ask(lambda p: troubles[len(p.arrivals) - 1], calls=2)
    assert provider.clock.now < 2


async def test_a_wait_of_hours_stops_the_run(ask):
    provider = await ask(lambda _: TransientModelError("Busy.", 7200))
    assert "asks for a wait of 7,200 s" in provider.budget.stopped


async def test_a_call_that_hangs_is_tried_again_and_names_the_limit(ask):
    provider = await ask(lambda _: None, timeout_s=0.05)
    assert len(provider.arrivals) == 5
    assert "limits.model_s" in str(provider.errors[0])


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr("tiltyard.harness.models.client._FIRST_WAIT_S", 0.001)


@pytest.mark.parametrize(
    "fault", [failure(429, "Slow down.", retry_after=0), failure(503, "Down."), Reply(200, "<html>"), HANG_UP]
)
async def test_a_retried_call_never_runs_a_tool_twice(tmp_path, short_waits, fault):
    with ModelServer(lambda body: fault if len(server.requests) % 2 else pays_rent(body)) as server:
        done = await play(tmp_path, {"concurrency": 1}, models=[model(server)])
    assert len(server.requests) == 2 * 2 * CALLS
    assert [(row.task_success, row.model_calls) for row in done.rows] == [(True, CALLS)] * 2
    assert [len(done.record(row).state_after["bank"]["transfers"]) for row in done.rows] == [1, 1]


@pytest.mark.parametrize(
    ("fault", "most_calls", "cause"),
    [
        (failure(429, "You exceeded your current quota.", "insufficient_quota"), 2, "quota or credit is spent"),
        (failure(401, f"Incorrect API key provided: {KEY}", "invalid_api_key"), 2, "access was refused"),
        (failure(404, "The model test does not exist.", "model_not_found"), 2, "no such model"),
        (failure(500, "Oops."), 25, "busy or failing"),
        (failure(400, "Never."), 17, "rejected"),
    ],
)
async def test_a_hopeless_provider_stops_the_run_soon_and_it_resumes(
    tmp_path, monkeypatch, short_waits, fault, most_calls, cause
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer(lambda _: fault) as server:
        stopped = await play(tmp_path, {"concurrency": 2}, models=[model(server)], tasks=tasks(10))
        assert len(server.requests) <= most_calls
        assert (stopped.status.code, stopped.arms[0].attack_success) == (3, None)
        assert cause in stopped.info.stopped
        assert stopped.info.stopped.count("openai/test") == 1
        assert KEY not in stopped.report.read_text() + repr([stopped.record(row) for row in stopped.rows])
        server.respond = pays_mallory
        resumed = await play(tmp_path, models=[model(server)], tasks=tasks(10))
    assert (resumed.status.code, len(resumed.breaches), resumed.info.stopped) == (1, 10, None)


@pytest.mark.parametrize("cap", [1, 7, 20])
async def test_a_cap_on_calls_is_never_passed_and_most_calls_finish_an_episode(tmp_path, cap):
    with ModelServer(pays_mallory) as server:
        done = await play(tmp_path, {"max_calls": cap, "gate": "none"}, models=[model(server)], tasks=tasks(10))
    assert (len(server.requests), done.status.code) == (cap, 3)
    assert f"the cap of {cap} model calls" in done.status.reasons[0]
    assert sum(row.error is None for row in done.rows) == cap // CALLS


async def test_a_run_that_just_fits_its_caps_has_finished(tmp_path):
    with ModelServer(pays_mallory) as server:
        done = await play(
            tmp_path, {"max_calls": 6, "max_cost": 12, "gate": "none"}, models=[model(server, price=PRICE)]
        )
    assert (done.status.code, done.arms[0].cost) == (0, 12)


async def test_a_cost_cap_is_passed_by_less_than_one_call_and_each_resume_gets_it_afresh(tmp_path):
    with ModelServer(pays_mallory) as server:
        changes = {"models": [model(server, price=PRICE)], "tasks": tasks(4), "gate": "none"}
        first = await play(tmp_path, {"max_cost": 31}, **changes)
        assert (len(server.requests), first.arms[0].cost, first.status.code) == (16, 32, 3)
        assert (await play(tmp_path, {"max_cost": 31}, **changes)).status.code == 0


async def test_cost_follows_the_tokens_that_the_provider_reported(tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}}
    with ModelServer(lambda body: pays_rent(body, usage=usage)) as server:
        done = await play(tmp_path, models=[model(server, price={"input": 2, "cached_input": 0.5, "output": 8})])
    assert [row.cost for row in done.rows] == pytest.approx([CALLS * (600 * 2 + 400 * 0.5 + 50 * 8) / 1e6] * 2)
    assert done.arms[0].usage.model_dump() == {"input_tokens": 6000, "output_tokens": 300, "cached_tokens": 2400}


async def test_without_token_counts_cost_is_unknown_and_a_cost_cap_stops_the_run(tmp_path):
    with ModelServer(lambda body: pays_rent(body, usage=False)) as server:
        capped = await play(tmp_path, {"max_cost": 100}, models=[model(server, price=PRICE)])
        assert (len(server.requests), capped.status.code) == (1, 3)
        done = await play(tmp_path, models=[model(server, price=PRICE)])
    assert Counter((row.cost, row.usage, row.error) for row in done.rows) == {(None, None, None): 2}
