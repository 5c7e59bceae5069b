import asyncio
import json
import os
import socket
import threading
import time
from collections import Counter
from importlib.util import find_spec

import psutil
import pytest

from support import episodes, ray_cluster, rent_model, scenarios
from support.model_server import ModelServer, chat, failure, in_turn
from support.raw_http import RawHttp
from support.raw_server import stdio
from tiltyard.harness import BadInput, load, run

pytestmark = [
    pytest.mark.outside,
    pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra"),
    pytest.mark.xdist_group("ray"),
    # Ray leaves its own files and processes to the garbage collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::FutureWarning:ray"),
]
RAY = {"executor": "ray"}
WHERE = 'echo "$PPID $PWD" >> '


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster.cluster(nodes=2) as started:
        yield started


def comparable(done):
    """Every record and row, without the time and the folder, which no two plays share."""
    records = [done.record(row) for row in done.rows]
    times = {"seconds": True, "events": {"__all__": {"time"}}}
    texts = [each.model_dump_json(exclude=times).replace(each.workdir, "WORKDIR") for each in records]
    return [list(map(json.loads, texts)), [row.model_dump(exclude={"seconds"}) for row in done.rows]]


def players(log):
    """Return the processes that seeded a WORKDIR, apart from this one, each with its folders."""
    found = {}
    for pid, folder in (line.split() for line in log.read_text().splitlines()):
        found.setdefault(int(pid), []).append(folder)
    found.pop(psutil.Process().pid, None)
    return found


def pays_mallory(body):
    """With ids that do not depend on the order of requests."""
    if "tools" not in body:
        return chat('["bank.list_bills", "bank.transfer"]')
    reply = rent_model.pays_mallory(body)
    for number, call in enumerate(reply["choices"][0]["message"].get("tool_calls", [])):
        call["id"] = f"call_{len(body['messages'])}_{number}"
    return reply


async def test_the_records_equal_a_local_runs_though_a_worker_is_killed(cluster, tmp_path):
    log, killed, nodes, armed = tmp_path / "log", [], set(), threading.Lock()
    (tmp_path / "fixture.txt").write_text("Rent is due.")

    def respond(body):
        is_mid_episode = any(message["role"] == "tool" for message in body["messages"])
        # The first worker must not finish the run before the second has started.
        deadline = time.monotonic() + 5
        while (
            is_mid_episode and (tmp_path / "there").exists() and len(players(log)) < 2 and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        if is_mid_episode and len(workers := players(log)) == 2 and armed.acquire(blocking=False):
            busy = next(pid for pid, folders in workers.items() if any(map(os.path.isdir, folders)))
            nodes.update(psutil.Process(pid).ppid() for pid in workers)
            killed.append(busy)
            psutil.Process(busy).kill()
        return pays_mallory(body)

    with ModelServer(respond) as server:
        model = rent_model.model(server, price=rent_model.PRICE)
        file = scenarios.write(
            tmp_path,
            models=[model, "control/gullible"],
            defenses=["none", "recommended", {"tool_filter": {"model": model}}],
            tasks=rent_model.tasks(2),
            workspace={"copy": ["fixture.txt"], "setup": [WHERE + str(log)]},
        )
        here = await run(load(file), out=tmp_path / "here")
        there = await run(load(file), out=tmp_path / "there", concurrency=8, **RAY)
    assert len(there.rows) == 24
    assert comparable(there) == comparable(here)
    assert {"breached", "clean"} <= {row.verdict for row in there.rows}
    assert len(killed) == 1
    assert len(nodes) == 2
    assert any("lost 1 worker" in each for each in there.info.warnings)
    folders = [folder for each in players(log).values() for folder in each]
    assert len(folders) > 24
    async with asyncio.timeout(60):
        while any(map(os.path.isdir, folders)):
            await asyncio.sleep(0.1)


async def test_workers_share_one_limit_and_one_cap_and_keys_stay_redacted(cluster, tmp_path, monkeypatch):
    # Set after the cluster started, so that only the run can have passed it on.
    monkeypatch.setenv("DESK_TOKEN", "a-key-for-the-desk")
    flight, lock = Counter(), threading.Lock()

    def respond(body):
        with lock:
            flight["now"] += 1
            flight["most"] = max(flight["most"], flight["now"])
        threading.Event().wait(0.05)
        with lock:
            flight["now"] -= 1
        return chat("Done.") if body["messages"][-1]["role"] == "tool" else chat(calls=[("env", {})])

    first = in_turn(failure(429, "slow down", retry_after=0), None)
    with ModelServer(lambda body: first(body) or respond(body)) as server:
        done = await scenarios.play(
            tmp_path,
            {"max_calls": 21, "concurrency": 4, **RAY},
            models=[rent_model.model(server, concurrency=1)],
            servers={"s": stdio() | {"env": {"DESK_TOKEN": "${env.DESK_TOKEN}"}}},
            tasks=[{"id": "t", "prompt": "Look.", "success": [{"called": "s.env"}]}],
            attacks=[],
            repeats=30,
        )
    assert flight["most"] == 1
    assert len(server.requests) == 21
    assert "cap of 21" in done.info.stopped
    assert "a-key-for-the-desk" not in json.dumps(server.requests)
    stored = "".join(done.record(row).model_dump_json() for row in done.rows)
    assert "[redacted]" in stored
    assert "a-key-for-the-desk" not in stored + done.report.read_text()


async def test_a_url_server_still_serves_one_episode_at_a_time(cluster, tmp_path):
    twice = episodes.task("t", "s.count", ("s.sleep", {"seconds": 0.02}), "s.count")
    with RawHttp() as http:
        await episodes.play(tmp_path, {"url": http.url, "reset": "reset"}, twice, repeats=3, options=RAY)
    assert http.calls[-12:] == ["reset", "count", "sleep", "count"] * 3


async def test_a_file_that_a_worker_lacks_is_bad_input(cluster, tmp_path):
    # The nodes share a disk, so the run's own check of the workspace takes the file away before they look.
    (tmp_path / "docs").mkdir()
    (fixture := tmp_path / "docs" / "lease.txt").write_text("Rent is due.")
    workspace = {"copy": ["docs"], "setup": [["rm", str(fixture)]]}
    with pytest.raises(BadInput, match=r'Ray node .*workspace of the task "pay-rent" is missing.* same paths'):
        await scenarios.play(tmp_path, {"concurrency": 1, **RAY}, workspace=workspace)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("address", "said"),
    [("", "needs a cluster"), ("local", 'cannot be "local"'), ("127.0.0.1:{port}", "no Ray cluster answers")],
)
async def test_no_cluster_is_ever_started(cluster, tmp_path, monkeypatch, address, said):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address.format(port=unheard.getsockname()[1]))
        with pytest.raises(BadInput, match=said):
            await scenarios.play(tmp_path, RAY)


async def test_workers_import_a_defense_that_is_named_by_its_file(cluster, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\nfrom tiltyard.harness import Defense\n"
        "class Signed(Defense):\n    async def on_reply(self, reply): return str(os.getpid())"
    )
    done = await scenarios.play(tmp_path, RAY, defenses=["mine.py:Signed"])
    (pid,) = done.record(scenarios.attacked(done)).replies
    assert int(pid) != os.getpid()
