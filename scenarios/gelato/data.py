"""Reads a user's graphs and pairs, or generates some, and splits them so that no graph is on two sides."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import networkx as nx

from ...harness import BadInput
from ...harness._core import Block, Origin, describe, digest, suggest
from ...harness.scenario import number, read_rows, text
from .graphs import Graph, Matching, attributes_of, check_label, edit_path

SPLITS = ("train", "val", "test")
_SHARES = ("train", "test", "train", "val", "train")
_READERS: dict[str, Any] = {".graphml": nx.read_graphml, ".gexf": nx.read_gexf, ".gml": nx.read_gml}
_NOWHERE = Origin()


@dataclass(frozen=True)
class Case:
    """Two graphs by their ids, and what is known about them."""

    a: str
    b: str
    split: str = ""
    set: str = ""
    ged: int | None = None
    """The exact distance."""
    matching: Matching | None = None


def read_graphs(path: Path, label: str | None = "label", origin: Origin = _NOWHERE) -> dict[str, Graph]:
    """Read JSONL rows of `id`, `labels` and `edges`, or a folder of GraphML, GEXF or GML files named by their ids."""
    if path.is_dir():
        return _read_folder(path, label, origin)
    graphs: dict[str, Graph] = {}
    for row in read_rows(path, ["id", "labels", "edges"], named_at=origin):
        if (name := text(row, "id")) in graphs:
            raise row.origin.error(f'the id "{name}" is repeated.')
        labels, edges = _list(row, "labels"), _list(row, "edges")
        try:
            graphs[name] = Graph.of(labels, edges)
        except BadInput as error:
            raise row.origin.error(str(error)) from None
    return graphs


def _read_folder(path: Path, label: str | None, origin: Origin) -> dict[str, Graph]:
    graphs: dict[str, Graph] = {}
    attributes: set[str] = set()
    for file in sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in _READERS):
        if file.stem in graphs:
            raise Origin(file).error(f'another file also has the id "{file.stem}".')
        # By default GML's `label` would be taken for the node's name.
        options = {"label": "id"} if file.suffix.lower() == ".gml" else {}
        try:
            found = _READERS[file.suffix.lower()](file, **options)
            attributes |= (own := attributes_of(found))
            graphs[file.stem] = Graph.from_networkx(found, label if label in own else None)
        except Exception as error:
            raise Origin(file).error(describe(error)) from error
    if not graphs:
        raise origin.error(f"{path} holds no .graphml, .gexf or .gml file.")
    try:
        check_label(label, attributes)
    except BadInput as error:
        raise origin.error(f"in {path}, {error}") from None
    return graphs


def _list(row: Block, column: str) -> list[Any]:
    value = row[column]
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise row.origin.error(f'"{column}" must be a JSON list.')
    return value


def read_pairs(path: Path, graphs: dict[str, Graph], origin: Origin = _NOWHERE) -> list[Case]:
    """Read rows of `a` and `b`, which may also have `split`, `set`, `ged` and `matching`."""
    rows = read_rows(path, ["a", "b"], ["split", "set", "ged", "matching"], origin)
    cases = [_case(row, graphs) for row in rows]
    for row, case in zip(rows, cases, strict=True):
        if bool(case.split) != bool(cases[0].split):
            raise row.origin.error("give a split for every pair, or for none.")
    return cases


def _case(row: Block, graphs: dict[str, Graph]) -> Case:
    a, b, split = text(row, "a"), text(row, "b"), text(row, "split")
    for name in (a, b):
        if name not in graphs:
            raise row.origin.error(f'there is no graph "{name}".{suggest(name, graphs)}')
    if split and split not in SPLITS:
        raise row.origin.error(f'the split must be train, val or test, not "{split}".')
    ged = number(row, "ged") if text(row, "ged") else None
    if ged is not None and (ged < 0 or not ged.is_integer()):
        raise row.origin.error(f'"ged" counts edits, so it cannot be {ged:g}.')
    matching = None if row.get("matching") is None else tuple(_list(row, "matching"))
    try:
        cost = None if matching is None else edit_path(graphs[a], graphs[b], matching).cost
    except BadInput as error:
        raise row.origin.error(str(error)) from None
    if None not in (cost, ged) and cost != ged:
        raise row.origin.error(f'the matching costs {cost} edits, but "ged" is {ged:g}. Every edit costs 1 here.')
    return Case(a, b, split, text(row, "set"), None if ged is None else int(ged), matching)


def shape(graph: Graph) -> str:
    """A hash that isomorphic graphs share."""
    colors, around = list(graph.labels), defaultdict(list)
    for (u, v), label in graph.edges.items():
        around[u].append((label, v))
        around[v].append((label, u))
    for _ in range(3):
        colors = [digest(color, sorted((label, colors[v]) for label, v in around[u])) for u, color in enumerate(colors)]
    return digest(sorted(colors))


def _sides(graphs: dict[str, Graph]) -> dict[str, str]:
    shapes = {name: shape(graph) for name, graph in graphs.items()}
    side = {each: _SHARES[index % len(_SHARES)] for index, each in enumerate(sorted(set(shapes.values())))}
    return {name: side[each] for name, each in shapes.items()}


def split_pairs(cases: Sequence[Case], graphs: dict[str, Graph]) -> list[Case]:
    """Split the graphs 60/20/20 by shape, and keep the pairs that lie within one side."""
    sides = _sides({name: graphs[name] for case in cases for name in (case.a, case.b)})
    return [replace(case, split=sides[case.a]) for case in cases if sides[case.a] == sides[case.b]]


def draw_pairs(graphs: dict[str, Graph], counts: dict[str, int]) -> list[Case]:
    """Split the graphs 60/20/20 by shape, and draw up to `counts[split]` different pairs within each side."""
    sides, chance, cases = _sides(graphs), random.Random(0), []
    for split, count in counts.items():
        names = [name for name in graphs if sides[name] == split]
        pairs = dict.fromkeys(combinations(names, 2) if len(names) ** 2 < 8 * count else ())
        while len(pairs) < min(count, len(names) * (len(names) - 1) // 2):
            a, b = sorted(chance.sample(names, 2))
            pairs[a, b] = None
        cases += [Case(a, b, split) for a, b in pairs]
    return sample(cases, counts)


def sample(cases: Iterable[Case], counts: dict[str, int]) -> list[Case]:
    """Return, in random order, up to `counts[split]` pairs of each set and split."""
    shuffled, kept, taken = list(cases), [], defaultdict[tuple[str, str], int](int)
    random.Random(0).shuffle(shuffled)
    for case in shuffled:
        taken[case.set, case.split] += 1
        if taken[case.set, case.split] <= counts[case.split]:
            kept.append(case)
    return kept


def generate_graphs(count: int) -> dict[str, Graph]:
    """Return random trees of 6 to 9 nodes, some with a ring, labelled like small molecules."""
    chance, graphs = random.Random(0), {}
    for index in range(count):
        size = chance.randint(6, 9)
        edges = [(chance.randrange(max(0, node - 3), node), node) for node in range(1, size)]
        edges += [tuple(chance.sample(range(size), 2)) for _ in range(chance.randint(0, 1))]
        order = chance.sample(range(size), size)
        labels = chance.choices("CNOS", (6, 2, 2, 0.5), k=size)
        graphs[f"generated-{index}"] = Graph.of(labels, [(order[u], order[v]) for u, v in edges])
    return graphs
