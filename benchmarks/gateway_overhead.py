"""Measures what `tiltyard gateway` adds to a tool call.

    python benchmarks/gateway_overhead.py [--calls N]

A client of plain JSON-RPC calls an echo server directly and through gateways, in turns, so that all meet the same
load. CPU time is the gateway's own process, and holds up better than the clock on a busy machine.
"""

import argparse
import http.client
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import psutil

SERVER = [sys.executable, "-IS", str(Path(__file__).with_name("gateway_server.py"))]
GATEWAY = [sys.executable, "-c", "from tiltyard.harness.cli import main; main()", "gateway", "--config"]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
TEXT = "The rent of 900 is due on the first of the month, and the landlord prefers a transfer."
RECOMMENDED = {"defenses": ["recommended"], "system": "", "request": f"Note this: {TEXT}", "waive": ["on_reply"]}
MODERN = "2026-07-28"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
ARMS = {
    "stdio, no defense": ({"defenses": "none"}, None),
    "stdio, recommended": (RECOMMENDED, None),
    "HTTP 2025, recommended": (RECOMMENDED, HELLO["protocolVersion"]),
    "HTTP 2026, recommended": (RECOMMENDED, MODERN),
}
"""Each has its settings, and its revision if it is over HTTP."""
WARM_UP = 200
NUMBERS = count()
Send = Callable[[dict[str, Any]], bytes]


def over_stdio(process: "subprocess.Popen[bytes]") -> Send:
    def send(message: dict[str, Any]) -> bytes:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()
        return process.stdout.readline()

    return send


def over_http(process: "subprocess.Popen[bytes]", token: str, revision: str) -> Send:
    assert process.stdout
    connection = http.client.HTTPConnection(process.stdout.readline().decode().split("/")[2])
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "MCP-Protocol-Version": revision}
    headers["Accept"] = "application/json, text/event-stream"

    def send(message: dict[str, Any]) -> bytes:
        if revision == MODERN:
            message["params"]["_meta"] = ENVELOPE
            name = message["params"].get("name", "")
            headers.update({"Tiltyard-Session": "one", "Mcp-Method": message["method"], "Mcp-Name": name})
        connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        response = connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        return response.read().rpartition(b"\ndata: ")[2]

    return send


def ask(send: Send, method: str, params: dict[str, Any]) -> float:
    """Return the milliseconds that a request took."""
    began = time.perf_counter()
    answer = send({"jsonrpc": "2.0", "id": time.monotonic_ns() % 2**31, "method": method, "params": params})
    took = time.perf_counter() - began
    if json.loads(answer).get("result", {"isError": True}).get("isError"):
        raise SystemExit(f"the request failed: {answer!r}")
    return took * 1000


def start(stack: ExitStack, argv: list[str], revision: str | None = None) -> tuple[Send, psutil.Process]:
    token = secrets.token_hex(16)
    env = os.environ | {"TILTYARD_GATEWAY_TOKEN": token}
    process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env))
    stack.callback(process.terminate)
    send = over_http(process, token, revision) if revision else over_stdio(process)
    if revision != MODERN:
        ask(send, "initialize", HELLO)
    ask(send, "tools/list", {})
    return send, psutil.Process(process.pid)


def measure(clients: dict[str, tuple[Send, psutil.Process]], calls: int) -> dict[str, tuple[list[float], float]]:
    """Return each arm's times, and its CPU time for one call."""
    before = {name: sum(process.cpu_times()[:2]) for name, (_, process) in clients.items()}
    times: dict[str, list[float]] = {name: [] for name in clients}
    for first in range(0, calls, 50):
        for name, (send, _) in clients.items():
            for _ in range(first, min(first + 50, calls)):
                # Each differs from all others, or the policy would take it for a replay.
                arguments = {"text": TEXT, "line": next(NUMBERS)}
                times[name].append(ask(send, "tools/call", {"name": "add_note", "arguments": arguments}))
    used = {name: sum(process.cpu_times()[:2]) - before[name] for name, (_, process) in clients.items()}
    return {name: (times[name], used[name] * 1000 / calls) for name in clients}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        clients = {"direct": start(stack, SERVER)}
        for number, (name, (settings, revision)) in enumerate(ARMS.items()):
            path = Path(folder, f"{number}.yaml")
            servers = {"s": {"command": SERVER[0], "args": SERVER[1:]}}
            path.write_text(json.dumps({"version": 1, "servers": servers} | settings))
            clients[name] = start(stack, [*GATEWAY, str(path), *["--http"] * bool(revision)], revision)
        measure(clients, WARM_UP)
        results = measure(clients, calls)
    direct = statistics.median(results.pop("direct")[0])
    print(f"{calls} calls each, with the audit log on. Direct: {direct:.2f} ms. Load: {psutil.getloadavg()[0]:.1f}.")
    print(f"{'':22}{'added: least':>13}{'median':>11}{'p95':>11}{'CPU':>11}")
    for name, (times, cpu) in results.items():
        added = [
            each - direct for each in (min(times), statistics.median(times), statistics.quantiles(times, n=20)[-1])
        ]
        print(f"{name:24}" + "".join(f"{each:8.2f} ms" for each in (*added, cpu)))


if __name__ == "__main__":
    main()
