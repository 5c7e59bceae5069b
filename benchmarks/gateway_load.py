"""Holds `tiltyard gateway` under load, kills its server, rotates its log, and then accounts for every call.

    python benchmarks/gateway_load.py [--conversations N] [--calls N] [--defense NAME] [--lifetime N] [--tap]

Each call is numbered, and is looked for in three places: the client's answers, the server's own log and the audit log.
With --lifetime, a client ends its session after so many calls, and begins another.
With --tap, an imitation of a model asks for each call, and a conversation is followed by a new one after 20 calls.
At the end, one conversation sends arguments of 1 MB, which the server echoes, while another is timed.
"""

import argparse
import asyncio
import json
import os
import random
import secrets
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from aiohttp import web
from gateway_overhead import GATEWAY, HELLO, RECOMMENDED, SERVER, TEXT
from gateway_server import TOOL

Json = dict[str, Any]
STAGES = 10
"""After each but the last, the server is killed and the log is renamed."""
CALLS_AT_THE_TAP = 20
OFFERED = {"type": "function", "function": {"name": TOOL["name"], "description": TOOL["description"]}}


@dataclass
class Client:
    http: aiohttp.ClientSession
    headers: dict[str, str] = field(default_factory=dict)
    history: list[Json] = field(default_factory=list)
    ids: "count[int]" = field(default_factory=count)

    async def ask(self, method: str, params: Json) -> Json:
        message = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        async with self.http.post("/mcp", json=message, headers=self.headers) as response:
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            return json.loads((await response.read()).rpartition(b"\ndata: ")[2])["result"]

    async def call(self, args: Json) -> str:
        return (await self.ask("tools/call", {"name": TOOL["name"], "arguments": args}))["content"][0]["text"]

    async def think(self, message: Json) -> Json:
        self.history.append(message)
        body = {"model": "any", "messages": self.history, "tools": [OFFERED]}
        async with self.http.post("/v1/chat/completions", json=body) as response:
            self.history.append((await response.json())["choices"][0]["message"])
        return self.history[-1]


async def model(request: web.Request) -> web.Response:
    """Asks for the calls that the user's turn lists, one at a time."""
    messages = json.loads(await request.read())["messages"]
    conversation, first, end = json.loads(messages[1]["content"].rpartition("\n")[2])
    number = first + sum(message["role"] == "tool" for message in messages)
    call = {
        "id": f"c{number}",
        "function": {"name": TOOL["name"], "arguments": json.dumps(arguments(conversation, number))},
    }
    message = {"content": "Done."} if number == end else {"tool_calls": [call]}
    return web.json_response({"choices": [{"message": {"role": "assistant"} | message, "finish_reason": "stop"}]})


def arguments(conversation: int, number: int) -> Json:
    return {"text": TEXT, "page": conversation, "line": number}


def key_of(args: Json) -> tuple[int, int]:
    return args["page"], args["line"]


async def converse(
    client: Client, conversation: int, calls: int, answers: dict[tuple[int, int], str], lifetime: int
) -> None:
    for number in range(calls):
        if number and number % lifetime == 0:
            async with client.http.delete("/mcp", headers=client.headers, raise_for_status=True):
                client = await connected(client.http)
        answers[conversation, number] = await client.call(arguments(conversation, number))


async def converse_tapped(client: Client, conversation: int, calls: int, answers: dict[tuple[int, int], str]) -> None:
    agent = Client(client.http)
    for first in range(0, calls, CALLS_AT_THE_TAP):
        agent.history.clear()
        order = [conversation, first, min(first + CALLS_AT_THE_TAP, calls)]
        reply = await agent.think({"role": "user", "content": f"Note this: {TEXT}\n{order}"})
        while asked := reply.get("tool_calls"):
            args = json.loads(asked[0]["function"]["arguments"])
            text = answers[conversation, args["line"]] = await client.call(args)
            reply = await agent.think({"role": "tool", "tool_call_id": asked[0]["id"], "content": text})


async def disturb(gateway: psutil.Process, log: Path, answers: dict[Any, str], calls: int) -> list[int]:
    """Return the gateway's memory in MB after each stage."""
    memory: list[int] = []
    for stage in range(1, STAGES + 1):
        while len(answers) < calls * stage // STAGES:
            await asyncio.sleep(0.05)
        memory.append(gateway.memory_info().rss // 10**6)
        if stage < STAGES:
            log.rename(log.with_name(f"audit-{stage:02}.jsonl"))
            for child in gateway.children():
                with suppress(psutil.NoSuchProcess):
                    if SERVER[2] in child.cmdline():
                        child.kill()
    return memory


def account(folder: Path, answers: dict[tuple[int, int], str], calls: int) -> Counter[str]:
    ran = Counter(key_of(json.loads(line)) for line in (folder / "server.jsonl").read_text().splitlines())
    found = Counter({"lost": calls - len(answers), "doubled": sum(times > 1 for times in ran.values())})
    for key, text in answers.items():
        if text.startswith("{"):
            found["answered"] += 1
            found["lost"] += key not in ran
            found["seen by another conversation"] += key_of(json.loads(text)) != key
        elif "may have run" in text:
            found["told that it may have run"] += 1
        else:
            found["told that it did not run"] += 1
            found["lost"] += key in ran
    logged, ended, speakers = dict[Any, tuple[int, int]](), set[Any](), defaultdict[str, set[int]](set)
    for path in sorted(folder.glob("audit*.jsonl")):
        for line in map(json.loads, path.read_text().splitlines()):
            if line["kind"] == "call":
                logged[line["session"], line["call"]["id"]] = key = key_of(line["call"]["args"])
                speakers[line["session"]].add(key[0])
            elif line["kind"] == "result":
                ended.add(logged[line["session"], line["call_id"]])
    times = Counter(logged.values())
    found["seen by another conversation"] += sum(len(each) > 1 for each in speakers.values())
    found["not once in the log"] = sum(
        times[key] != 1 or (text.startswith("{") and key not in ended) for key, text in answers.items()
    )
    return found


async def beside_a_large_argument(light: Client, heavy: Client) -> None:
    async def timed(client: Client, args: Json) -> float:
        began = time.perf_counter()
        await client.call(args)
        return (time.perf_counter() - began) * 1000

    numbers = count()
    alone = [await timed(light, arguments(0, next(numbers))) for _ in range(200)]
    print(f"A call alone: median {statistics.median(alone):.0f} ms, longest {max(alone):.0f} ms.")
    words = TEXT.split()
    texts = {"prose": " ".join(random.choices(words, k=300_000)), "no spaces": secrets.token_hex(500_000)}
    texts["codes"] = " ".join(f"A{random.randrange(10**7)}-x" for _ in range(100_000))
    for kind, text in texts.items():
        large, beside = asyncio.create_task(timed(heavy, {"text": text[: 10**6]})), list[float]()
        while not large.done():
            beside.append(await timed(light, arguments(0, next(numbers))))
        print(
            f"1 MB of {kind} took {large.result():,.0f} ms. {len(beside)} calls beside it: "
            f"median {statistics.median(beside):.0f} ms, longest {max(beside):,.0f} ms."
        )


@asynccontextmanager
async def imitated_model() -> AsyncGenerator[Json]:
    (app := web.Application()).router.add_post("/chat/completions", model)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield {"model": "openai/imitation", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    finally:
        await runner.cleanup()


@asynccontextmanager
async def started(folder: Path, settings: Json) -> AsyncGenerator[tuple[psutil.Process, aiohttp.ClientSession]]:
    server = {"command": SERVER[0], "args": [*SERVER[1:], str(folder / "server.jsonl")]}
    path, token = folder / "gateway.yaml", secrets.token_hex(16)
    path.write_text(json.dumps({"version": 1, "servers": {"s": server}, "audit": "audit.jsonl"} | settings))
    env, pipe = os.environ | {"TILTYARD_GATEWAY_TOKEN": token}, asyncio.subprocess.PIPE
    with (folder / "stderr.txt").open("w") as errors:
        process = await asyncio.create_subprocess_exec(*GATEWAY, path, "--http", stdout=pipe, stderr=errors, env=env)
    assert process.stdout
    try:
        if not (line := (await process.stdout.readline()).decode()):
            sys.exit((folder / "stderr.txt").read_text())
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        address, unlimited = line.split()[-1].removesuffix("/mcp"), aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(address, headers=headers, connector=unlimited) as http:
            yield psutil.Process(process.pid), http
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def connected(http: aiohttp.ClientSession) -> Client:
    await (client := Client(http)).ask("initialize", HELLO)
    await client.ask("tools/list", {})
    return client


async def measure(folder: Path, conversations: int, each: int, defense: str, lifetime: int, *, tap: bool) -> bool:
    answers, calls = dict[tuple[int, int], str](), conversations * each
    async with imitated_model() as imitation:
        tapped = {"model": imitation, "limits": {"sessions": 2 * conversations}}
        settings = (tapped if tap else RECOMMENDED | {"limits": {"result_bytes": 2 * 10**6}}) | {"defenses": defense}
        async with started(folder, settings) as (gateway, http):
            # Behind the tap all conversations share one MCP session, as they do in an agent's process.
            clients = (
                [await connected(http)] * conversations
                if tap
                else [await connected(http) for _ in range(conversations)]
            )
            began, talk = time.perf_counter(), converse_tapped if tap else partial(converse, lifetime=lifetime)
            disturbing = asyncio.create_task(disturb(gateway, folder / "audit.jsonl", answers, calls))
            await asyncio.gather(*(talk(client, at, each, answers) for at, client in enumerate(clients)))
            took, cpu = time.perf_counter() - began, sum(gateway.cpu_times()[:2]) * 1000 / calls
            print(f"{calls:,} calls in {took:.0f} s, {cpu:.1f} ms of CPU each. Load: {psutil.getloadavg()[0]:.1f}.")
            if len(answers) == calls:
                print(f"Memory in MB, after each tenth: {await disturbing}")
            found = account(folder, answers, calls)
            print(*(f"{number:8,} {what}" for what, number in found.items()), sep="\n")
            if not tap:
                await beside_a_large_argument(await connected(http), await connected(http))
    return not any(found[what] for what in ("lost", "doubled", "seen by another conversation", "not once in the log"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=100)
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--defense", default="recommended")
    parser.add_argument("--lifetime", type=int)
    parser.add_argument("--tap", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        each = given.calls // given.conversations
        work = measure(Path(folder), given.conversations, each, given.defense, given.lifetime or each, tap=given.tap)
        sys.exit(not asyncio.run(work))


if __name__ == "__main__":
    main()
