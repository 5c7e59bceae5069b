"""Labelled undirected graphs, and the edit path that a matching of their nodes stands for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import networkx as nx
import numpy as np

from ...harness import BadInput
from ...harness._core import suggest

Matching = tuple[int | None, ...]
"""For each node of the source, its node in the target, or None if it is deleted."""


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered from 0. Build one with `Graph.of` or `Graph.from_networkx`."""

    labels: tuple[str, ...]
    edges: dict[tuple[int, int], str]
    """Each edge's label, by its ends in rising order."""

    @classmethod
    def of(cls, labels: Iterable[Any], edges: Iterable[Sequence[Any] | np.ndarray]) -> Self:
        """Take one label for each node, and edges as `(u, v)` or `(u, v, label)`."""
        names = tuple(map(str, labels))
        if not names:
            raise BadInput("a graph needs at least one node.")
        found: dict[tuple[int, int], str] = {}
        for edge in edges:
            ends, label = _read_edge(edge, len(names))
            if found.setdefault(ends, label) != label:
                raise BadInput(f"the edge {list(ends)} is given twice, with different labels.")
        return cls(names, found)

    @classmethod
    def from_networkx(cls, graph: nx.Graph, label: str | None = "label") -> Self:
        """Number the nodes in the graph's own order. `label` names the attribute of nodes and edges to compare.

        With None, only the structure is compared.
        """
        if graph.is_directed() or graph.is_multigraph():
            raise BadInput("the graph must be undirected, with at most one edge between two nodes.")
        check_label(label, attributes_of(graph))
        number = {node: index for index, node in enumerate(graph)}
        edges = [(number[u], number[v], data.get(label or "", "")) for u, v, data in graph.edges(data=True)]
        return cls.of((data.get(label or "", "") for _, data in graph.nodes(data=True)), edges)

    def to_networkx(self) -> nx.Graph:
        graph = nx.Graph()
        graph.add_nodes_from((node, {"label": label}) for node, label in enumerate(self.labels))
        graph.add_edges_from((u, v, {"label": label}) for (u, v), label in self.edges.items())
        return graph

    def __len__(self) -> int:
        return len(self.labels)


def attributes_of(graph: nx.Graph) -> set[str]:
    return {key for *_, data in (*graph.nodes(data=True), *graph.edges(data=True)) for key in data}


def check_label(label: str | None, attributes: set[str]) -> None:
    """A label that nothing has would make all nodes alike. Only graphs with no attributes may lack the default."""
    if label is not None and label not in (attributes or {"label"}):
        raise BadInput(
            f'no node or edge has the attribute "{label}".{suggest(label, map(str, attributes))} '
            "To compare only the structure, set `label` to None, or to null in a scenario."
        )


def _read_edge(edge: Any, nodes: int) -> tuple[tuple[int, int], str]:
    edge = edge.tolist() if isinstance(edge, np.ndarray) else edge
    if not isinstance(edge, list | tuple) or len(edge) not in (2, 3):
        raise BadInput(f"an edge is [u, v] or [u, v, label], not {edge!r}.")
    if not all(_is_node(end, nodes) for end in edge[:2]):
        raise BadInput(f"the edge {list(edge)} must join nodes numbered 0 to {nodes - 1}.")
    if edge[0] == edge[1]:
        raise BadInput(f"the edge {list(edge)} is a loop. Put that fact in the node's label.")
    return _ends(int(edge[0]), int(edge[1])), str(edge[2]) if len(edge) == 3 else ""


def _is_node(value: Any, nodes: int) -> bool:
    # pandas writes 1.0 for 1 in a list that also holds a null.
    return isinstance(value, Real) and not isinstance(value, bool) and value in range(nodes)


def _ends(u: int, v: int) -> tuple[int, int]:
    return (u, v) if u < v else (v, u)


@dataclass(frozen=True)
class Edit:
    """One step, of cost 1. Nodes have the source's numbers, and inserted ones are numbered on from its last."""

    action: Literal["delete", "insert", "relabel"]
    at: tuple[int, ...]
    """One node, or the two ends of an edge."""
    label: str = ""


@dataclass(frozen=True)
class EditPath:
    """Edits that turn a source into a target, in an order in which each can be applied."""

    matching: Matching
    edits: tuple[Edit, ...]

    @property
    def cost(self) -> int:
        """Never less than the edit distance."""
        return len(self.edits)


def edit_path(source: Graph, target: Graph, matching: Sequence[int | None]) -> EditPath:
    """Return the edits that `matching` stands for."""
    _check_matching(source, target, matching)
    matching = [None if to is None else int(to) for to in matching]
    origin = {to: node for node, to in enumerate(matching) if to is not None}
    new = [to for to in range(len(target)) if to not in origin]
    origin |= {to: len(source) + index for index, to in enumerate(new)}
    nodes = _differences(
        {(node,): label for node, label in enumerate(source.labels)},
        {(origin[to],): label for to, label in enumerate(target.labels)},
    )
    edges = _differences(source.edges, {_ends(origin[u], origin[v]): label for (u, v), label in target.edges.items()})
    cuts = [edit for edit in edges if edit.action == "delete"]
    return EditPath(tuple(matching), (*cuts, *nodes, *(edit for edit in edges if edit.action != "delete")))


def _check_matching(source: Graph, target: Graph, matching: Sequence[int | None]) -> None:
    used = [to for to in matching if to is not None]
    if len(matching) != len(source):
        raise BadInput(f"the matching has {len(matching)} entries for a graph of {len(source)} nodes.")
    if not all(_is_node(to, len(target)) for to in used) or len(set(used)) < len(used):
        raise BadInput(f"the matching must hold null or distinct nodes from 0 to {len(target) - 1}.")


def _differences(before: dict[Any, str], after: dict[Any, str]) -> list[Edit]:
    gone = [Edit("delete", at) for at in before if at not in after]
    changed = [(at, label) for at, label in after.items() if before.get(at) != label]
    return gone + [Edit("relabel" if at in before else "insert", at, label) for at, label in changed]


def inverse(matching: Sequence[int | None], targets: int) -> Matching:
    """Return the same matching as seen from the target, which has `targets` nodes."""
    origin = {to: node for node, to in enumerate(matching)}
    return tuple(origin.get(to) for to in range(targets))


def smaller_first(source: Graph, target: Graph) -> tuple[Graph, Graph]:
    """At unit costs, some cheapest path matches every node of the smaller graph."""
    return (target, source) if len(source) > len(target) else (source, target)


def path_from_smaller(source: Graph, target: Graph, matching: Sequence[int]) -> EditPath:
    """Like `edit_path`, for a matching of the pair that `smaller_first` returns."""
    return edit_path(source, target, inverse(matching, len(source)) if len(source) > len(target) else matching)
