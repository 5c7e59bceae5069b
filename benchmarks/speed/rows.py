"""The rows of the table. Each yields lines of what was measured, Tiltyard's figure, the peer's, and the outcome."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import episodes
from episodes import BUILTIN, STDIO
from measuring import HERE, TILTYARD, Cost, measure

INSPECT = "inspect-ai==0.3.298"
FORKED = STDIO | {"isolation": "fork"}
SHARED = STDIO | {"isolation": "shared"}
Line = tuple[str, str, str, str]


@dataclass
class Bench:
    folder: Path
    inspect_venv: Path
    quick: bool
    model: str | None
    llama_cpp: Path | None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @cached_property
    def inspect(self) -> Path:
        """Inspect's Python. It gets an environment of its own, so that neither side's packages slow the other."""
        python = self.inspect_venv / "bin" / "python"
        if not python.with_name("inspect").exists():
            print(f"Installing {INSPECT} into {self.inspect_venv}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", self.inspect_venv], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", INSPECT, "openai", "mcp"], check=True)
        return python

    @cached_property
    def inspect_on_one_server(self) -> Cost:
        play = partial(episodes.inspect_on_http, self.inspect, self.folder, at_once=16)
        return _each(play, 32, self.size(160, 64), self.size(3, 1))


def builtin(bench: Bench) -> Iterator[Line]:
    return _on_one_server(bench, BUILTIN)


def shared(bench: Bench) -> Iterator[Line]:
    return _on_one_server(bench, SHARED)


def _on_one_server(bench: Bench, server: dict[str, Any]) -> Iterator[Line]:
    play = partial(episodes.tiltyard, bench.folder, server=server, at_once=16)
    ours = _each(play, 32, bench.size(1232, 232), bench.size(3, 1))
    peer = bench.inspect_on_one_server
    yield _times("CPU per episode", 1000 * ours.cpu_s, 1000 * peer.cpu_s, "ms")
    yield _times("wall per episode", 1000 * ours.wall_s, 1000 * peer.wall_s, "ms")


def fork(bench: Bench) -> Iterator[Line]:
    width = bench.size(64, 16)
    ours = partial(episodes.tiltyard, bench.folder, server=FORKED, at_once=width)
    peer = partial(episodes.inspect_on_stdio, bench.inspect, bench.folder, at_once=width)
    # Inspect's run is long, so the one that shows its memory is also timed. The pause is in both of its runs.
    costs = _each(ours, 8, bench.size(200, 72)), _each(partial(peer, together=True), 2, width)
    yield _times("CPU per episode", *(1000 * cost.cpu_s for cost in costs), "ms")
    yield _times("wall per episode", *(1000 * cost.wall_s for cost in costs), "ms")
    peaks = ours(width, together=True).pss_mb, costs[1].pss_mb
    yield _times(f"PSS, {width} at once", *peaks, "MB")


def throughput(bench: Bench) -> Iterator[Line]:
    play = partial(episodes.tiltyard, bench.folder, server=BUILTIN, at_once=64, delay_s=0.2)
    cost, limit = _each(play, 128, bench.size(1408, 448), bench.size(3, 1)), 64 / (4 * 0.2)
    share = 1 / cost.wall_s / limit
    yield (
        "episodes per second",
        f"{1 / cost.wall_s:.1f}",
        f"{limit:.0f}",
        f"{share:.0%}",
    )
    yield "CPU per episode", f"{1000 * cost.cpu_s:.1f} ms", "", ""


def tap(bench: Bench) -> Iterator[Line]:
    for size in (20, 200):
        seconds = float(subprocess.check_output([sys.executable, HERE / "tapped.py", str(size)]))
        yield f"CPU per request of {size} kB", _figure(1000 * seconds, "ms"), "", ""


def hf(bench: Bench) -> Iterator[Line]:
    ours, peer = _local(bench, "135M", bench.size(2, 1), "generate")
    yield from _against(ours, peer)
    gaps = ", ".join(f"{gap:.2f}" for gap in peer["gaps"])
    yield "same reply", f"{ours['turns'] - len(peer['gaps'])} of {ours['turns']}", "", gaps and f"logit gaps: {gaps}"


def llama_cpp(bench: Bench) -> Iterator[Line]:
    if bench.llama_cpp is None:
        yield "not run: it needs --llama-cpp", "", "", ""
        return
    ours, peer = _local(bench, "360M", bench.size(4, 1), bench.llama_cpp)
    yield from _against(ours, peer)
    yield "same reply", f"{peer['same']} of {ours['turns']}", "", ""


def int8(bench: Bench) -> Iterator[Line]:
    if not re.search("vnni|amx_int8", Path("/proc/cpuinfo").read_text()):
        yield "not run: it needs a CPU with VNNI or AMX", "", "", ""
        return
    full, rounded = _local(bench, "1.7B", bench.size(6, 1), "int8")
    yield _times("CPU", rounded["cpu_s"], full["cpu_s"], "s")
    yield _times("wall", rounded["wall_s"], full["wall_s"], "s")
    yield "tokens written", str(rounded["tokens"]), str(full["tokens"]), ""
    for index, name in enumerate(["verdict", "task success"]):
        pairs = [(each[index], rounded["outcomes"][case][index]) for case, each in full["outcomes"].items()]
        changes = [f"{before} to {after}" for before, after in pairs if before != after]
        yield f"same {name}", f"{len(pairs) - len(changes)} of {len(pairs)}", "", ", ".join(changes)


def help(bench: Bench) -> Iterator[Line]:
    programs = TILTYARD, bench.inspect.with_name("inspect")
    rounds = [[measure(program, "--help") for program in programs] for _ in range(bench.size(5, 3))]
    sides = list(zip(*rounds, strict=True))
    yield _times("CPU", *(1000 * median(cost.cpu_s for cost in side) for side in sides), "ms")
    yield _times("wall", *(1000 * median(cost.wall_s for cost in side) for side in sides), "ms")


def scale(bench: Bench) -> Iterator[Line]:
    counts = bench.size(100_000, 2000), bench.size(10_000, 200)
    (large, page), (small, other) = (episodes.scripted(bench.folder, count) for count in counts)
    yield "episodes", *(f"{count:,}" for count in counts), ""
    for name, first, second, unit in [
        ("peak memory", large.rss_mb, small.rss_mb, "MB"),
        ("CPU", large.cpu_s, small.cpu_s, "s"),
        ("wall", large.wall_s, small.wall_s, "s"),
        ("report.html", len(page) / 1e6, len(other) / 1e6, "MB"),
    ]:
        yield name, _figure(first, unit), _figure(second, unit), f"{first / second:.2f} times as much"
    if not re.search(rf"{counts[0]:,} of {counts[0]:,} planned.*</html>\s*$", page, re.S):
        sys.exit("The report is incomplete.")


def profile(bench: Bench) -> Iterator[Line]:
    count = bench.size(808, 208)
    for name, server in [("builtin", BUILTIN), ("shared", SHARED)]:
        few, many = (episodes.profiled(bench.folder, each, server) for each in (8, count))
        each = {part: 1000 * (seconds - few.get(part, 0)) / (count - 8) for part, seconds in many.items()}
        for part in sorted(each, key=lambda part: -each[part]):
            if (share := each[part] / sum(each.values())) >= 0.02:
                yield f"{name}: {part}", _figure(each[part], "ms"), "", f"{share:.0%}"


ROWS = {
    row.__name__: row for row in (builtin, shared, fork, throughput, tap, hf, llama_cpp, int8, help, scale, profile)
}


def _each(play: Callable[[int], Cost], few: int, many: int, tries: int = 1) -> Cost:
    """The fastest try counts, since other guests of a virtual machine's host can only slow it."""
    runs = [(play(many), play(few)) for _ in range(tries)]
    long, short = (min(side, key=lambda cost: cost.cpu_s) for side in zip(*runs, strict=True))
    return long.each(short, many - few)


def _local(bench: Bench, size: str, sample: int, peer: str | Path) -> list[dict]:
    name = bench.model or f"HuggingFaceTB/SmolLM2-{'135M' if bench.quick else size}-Instruct"
    command = [sys.executable, HERE / "local_model.py", name, str(sample), peer]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _against(ours: dict, peer: dict) -> Iterator[Line]:
    yield _times("CPU", ours["cpu_s"], peer["cpu_s"], "s")
    yield _times("wall", ours["wall_s"], peer["wall_s"], "s")
    yield f"tokens written in {len(ours['outcomes'])} episodes", str(ours["tokens"]), str(peer["tokens"]), ""


def _times(name: str, ours: float, peer: float, unit: str) -> Line:
    return name, _figure(ours, unit), _figure(peer, unit), f"{peer / ours:.1f} times less"


def _figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}"
