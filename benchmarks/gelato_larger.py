"""Compares Gelato with greedy search on graphs that are too large to solve exactly.

    python benchmarks/gelato_larger.py GRAPHS.jsonl [--steps N]

Two molecules that are joined by an edge make a graph of 20 to 25 nodes. No molecule is in both training and test.
The matcher learns from the paths of a long greedy search.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from tiltyard.harness.methods import mean_of
from tiltyard.scenarios.gelato.baselines import greedy
from tiltyard.scenarios.gelato.data import draw_pairs, read_graphs
from tiltyard.scenarios.gelato.graphs import EditPath, Graph
from tiltyard.scenarios.gelato.matcher import Example, Matcher
from tiltyard.scenarios.gelato.method import Gelato
from tiltyard.scenarios.gelato.settings import Training
from tiltyard.scenarios.gelato.states import Pair

NODES = range(20, 26)
PAIRS = {"train": 1000, "test": 100}


def joined(a: Graph, b: Graph) -> Graph:
    moved = [(u + len(a), v + len(a), label) for (u, v), label in b.edges.items()]
    return Graph.of([*a.labels, *b.labels], [*((*ends, label) for ends, label in a.edges.items()), *moved, (0, len(a))])


def pairs_by_split(path: Path) -> dict[str, list[Pair]]:
    molecules = {name: graph for name, graph in read_graphs(path).items() if any(graph.labels)}
    cases = draw_pairs(molecules, {split: 6 * count for split, count in PAIRS.items()})
    found: dict[str, list[Pair]] = {}
    for split, count in PAIRS.items():
        graphs = (joined(molecules[case.a], molecules[case.b]) for case in cases if case.split == split)
        large = (graph for graph in graphs if len(graph) in NODES)
        found[split] = list(zip(large, large, strict=False))[:count]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    train, test = pairs_by_split(options.graphs).values()
    examples = [Example(*pair, path) for pair, path in zip(train, greedy(train, Gelato.LONG_RESTARTS), strict=True)]
    matcher = Matcher.train(examples, Training(steps=options.steps, batch_size=32))
    arms: dict[str, Callable[[list[Pair]], list[EditPath]]] = {
        **{f"greedy, {count}": partial(greedy, restarts=count) for count in (256, 1, 8, 32, 1024)},
        **{f"gelato, {count}": partial(matcher.match, restarts=count) for count in (1, 8, 32)},
    }
    print(f"{len(train)} training and {len(test)} test pairs. Differences are from the first row, pair by pair.")
    first = None
    for arm, find in arms.items():
        started = process_time()
        costs = np.array([path.cost for path in find(test)])
        took, first = 1000 * (process_time() - started) / len(test), costs if first is None else first
        gap = mean_of(arm, "difference", costs - first)
        print(f"{arm:13} cost {costs.mean():5.1f} {gap.value:+5.1f} ({gap.low:.1f} to {gap.high:.1f}) {took:6.1f} ms")


if __name__ == "__main__":
    main()
