import json
import random
from dataclasses import replace
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
import torch

from support.command import exported, tiltyard
from tiltyard.harness import BadInput
from tiltyard.scenarios.gelato.baselines import assignment, greedy
from tiltyard.scenarios.gelato.data import draw_pairs, generate_graphs, read_graphs, read_pairs
from tiltyard.scenarios.gelato.exact import solve
from tiltyard.scenarios.gelato.graphs import Graph, edit_path
from tiltyard.scenarios.gelato.matcher import Example, Matcher
from tiltyard.scenarios.gelato.settings import Training
from tiltyard.scenarios.gelato.states import States, Vocabulary
from tiltyard.scenarios.gelato.targets import targets

TINY = Training(width=16, layers=2, steps=10, batch_size=16)


def same(a, b):
    return a["label"] == b["label"]


def random_graph(chance, most=6):
    size = chance.randint(1, most)
    edges = [(u, v, chance.choice("-=")) for v in range(size) for u in range(v) if chance.random() < 0.45]
    return Graph.of(chance.choices("CNO", k=size), edges)


def random_pairs(count, seed=0, most=6):
    chance = random.Random(seed)
    return [(random_graph(chance, most), random_graph(chance, most)) for _ in range(count)]


def renumbered(graph, order):
    """Node i becomes node order[i]."""
    labels = [graph.labels[order.index(node)] for node in range(len(graph))]
    return Graph.of(labels, [(order[u], order[v], label) for (u, v), label in graph.edges.items()])


def applied(source, path):
    graph = source.to_networkx()
    for edit in path.edits:
        is_node = len(edit.at) == 1
        assert (graph.has_node if is_node else graph.has_edge)(*edit.at) == (edit.action != "insert")
        assert is_node or all(end in graph for end in edit.at)
        if edit.action == "delete":
            assert not is_node or graph.degree[edit.at[0]] == 0
            (graph.remove_node if is_node else graph.remove_edge)(*edit.at)
        else:
            (graph.add_node if is_node else graph.add_edge)(*edit.at, label=edit.label)
    return graph


def with_matching(pair, matching):
    states = States.of([pair], Vocabulary())
    return replace(states, matching=torch.tensor([[*matching, *[-1] * (states.size - len(matching))]]))


@pytest.fixture(scope="module")
def examples():
    pairs = random_pairs(30, seed=1)
    return [Example(*pair, path) for pair, path in zip(pairs, greedy(pairs), strict=True)]


@pytest.fixture(scope="module")
def matcher(examples):
    return Matcher.train(examples, TINY)


def test_every_finder_returns_edits_that_build_the_target(matcher):
    pairs = [*random_pairs(25), (Graph.of(["unseen", "C"], [(0, 1, "new")]), Graph.of(["unseen"], []))]
    at_once = [assignment(*pair) for pair in pairs]
    for paths in (matcher.match(pairs, 4), matcher.match_at_once(pairs), greedy(pairs, 4), at_once):
        for (source, target), path in zip(pairs, paths, strict=True):
            assert nx.is_isomorphic(applied(source, path), target.to_networkx(), node_match=same, edge_match=same)


def test_the_solver_agrees_with_networkx_and_nothing_is_cheaper(matcher):
    pairs = random_pairs(20, seed=2, most=5)
    for (source, target), path in zip(pairs, matcher.match(pairs), strict=True):
        truth = nx.graph_edit_distance(source.to_networkx(), target.to_networkx(), node_match=same, edge_match=same)
        solution = solve(source, target)
        assert solution.optimal
        assert solution.path.cost == truth <= path.cost


def test_a_solver_out_of_time_says_so_and_still_gives_a_path():
    source, target = (Graph.from_networkx(nx.gnm_random_graph(16, 40, seed)) for seed in (0, 1))
    solution = solve(source, target, seconds=1e-4)
    assert not solution.optimal
    assert nx.is_isomorphic(applied(source, solution.path), target.to_networkx())


def test_batched_costs_equal_the_length_of_the_edit_path():
    chance = random.Random(3)
    for pair in random_pairs(30, seed=3):
        small, large = sorted(pair, key=len)
        matching = chance.sample(range(len(large)), len(small))
        assert with_matching(pair, matching).costs().item() == edit_path(small, large, matching).cost


def test_reduction_changes_every_completion_by_the_same_amount():
    chance, removed = random.Random(4), 0
    for pair in random_pairs(60, seed=4):
        small, large = sorted(pair, key=len)
        start = chance.sample(range(len(large)), chance.randrange(len(small)))
        states = with_matching(pair, start)
        removed += int((~states.reduced[0] & (states.labels >= 0)).sum())
        cut = states.reduced[1][0].split(states.size)
        kinds = (cut[0][:, : states.size], cut[1][:, states.size :])
        reduced = [
            Graph.of(graph.labels, [(u, v, int(edges[u, v])) for u, v in edges.nonzero().tolist()])
            for graph, edges in zip((small, large), kinds, strict=True)
        ]
        rests = permutations(set(range(len(large))) - set(start), len(small) - len(start))
        gaps = {edit_path(small, large, [*start, *r]).cost - edit_path(*reduced, [*start, *r]).cost for r in rests}
        assert len(gaps) == 1
    assert removed > 20


def test_scores_follow_a_renumbering_and_change_with_a_match(matcher):
    source, target = Graph.of("CCNO", [(0, 1), (1, 2), (2, 3)]), Graph.of("CNCO", [(0, 1), (1, 2), (1, 3)])
    order = [2, 0, 3, 1]
    with torch.no_grad():
        scores = matcher.network(with_matching((source, target), []))[0]
        moved = matcher.network(with_matching((renumbered(source, order), target), []))[0]
        after = matcher.network(with_matching((source, target), [0]))[0]
    torch.testing.assert_close(moved[order], scores)
    assert (after - scores)[1:, 1:].abs().max() > 1e-4


def test_mirror_images_of_a_right_match_are_not_wrong():
    ring = Graph.from_networkx(nx.cycle_graph(6))
    solved = with_matching((ring, ring), range(6))
    assert not targets(with_matching((ring, ring), []), solved)[1].any()
    assert targets(with_matching((ring, ring), []), solved, symmetry=False)[1].sum() == 30
    right, wrong = targets(with_matching((ring, ring), [0]), solved)
    assert right.sum() == 5
    assert wrong[0, 1].tolist() == [False, False, True, True, True, False]


def test_a_hexagon_is_told_from_two_triangles():
    rings = Graph.from_networkx(nx.disjoint_union_all([nx.cycle_graph(size) for size in (6, 3, 3)]))
    wrong = targets(with_matching((rings, rings), []), with_matching((rings, rings), range(12)))[1][0]
    assert wrong[0].tolist() == [False] * 6 + [True] * 6


def test_more_restarts_never_cost_more(matcher):
    pairs = random_pairs(30, seed=5)
    gains = [a.cost - b.cost for a, b in zip(matcher.match(pairs, 1), matcher.match(pairs, 32), strict=True)]
    assert min(gains) >= 0
    assert max(gains) > 0


def test_training_learns_to_undo_a_renumbering():
    chance = random.Random(6)
    graphs = list(generate_graphs(120).values())
    orders = [chance.sample(range(len(graph)), len(graph)) for graph in graphs]
    pairs = [(graph, renumbered(graph, order)) for graph, order in zip(graphs, orders, strict=True)]
    solved = [Example(*pair, edit_path(*pair, order)) for pair, order in zip(pairs[:90], orders, strict=False)]
    settings = Training(width=32, layers=2, steps=120, batch_size=32, learning_rate=0.01)
    trained, untrained = (Matcher.train(solved, each) for each in (settings, settings.model_copy(update={"steps": 1})))
    before, after = (sum(path.cost for path in each.match(pairs[90:], 1)) for each in (untrained, trained))
    assert after < before / 2


def test_an_interrupted_training_ends_as_a_whole_one_and_saves(examples, tmp_path):
    def stop(done, _):
        if done == TINY.steps:
            raise KeyboardInterrupt

    options = {"validation": examples[:8], "checkpoint": tmp_path / "checkpoint"}
    with pytest.raises(KeyboardInterrupt):
        Matcher.train(examples, TINY, report=stop, **options)
    Matcher.train(examples, TINY, **options).save(tmp_path / "matcher")
    whole = Matcher.train(examples, TINY, validation=examples[:8])
    torch.testing.assert_close(Matcher.load(tmp_path / "matcher").network.state_dict(), whole.network.state_dict())


def test_copies_of_a_graph_stay_in_one_split():
    graphs = generate_graphs(20)
    graphs |= {f"{name}/copy": renumbered(graph, list(range(len(graph)))[::-1]) for name, graph in graphs.items()}
    cases = draw_pairs(graphs, {"train": 999, "val": 999, "test": 999})
    sides = {(name.removesuffix("/copy"), case.split) for case in cases for name in (case.a, case.b)}
    assert len(sides) == 20
    assert {split for _, split in sides} == {"train", "val", "test"}


@pytest.mark.parametrize(
    ("graph", "pair", "message"),
    [
        ({"edges": [[0, 2]]}, {}, "graphs.jsonl:2: the edge .* numbered 0 to 1"),
        ({"edges": [[1, 1]]}, {}, "is a loop"),
        ({"labels": []}, {}, "at least one node"),
        ({"id": "x"}, {}, "is repeated"),
        ({}, {"b": "z"}, 'pairs.jsonl:1: there is no graph "z"'),
        ({}, {"matching": [0, 0]}, "distinct nodes"),
        ({}, {"matching": [0, 0.5]}, "distinct nodes"),
        ({}, {"matching": [0, 1], "ged": 3}, "the matching costs 1 edits"),
        ({}, {"split": "dev"}, "train, val or test"),
    ],
)
def test_bad_rows_are_refused_by_line(tmp_path, graph, pair, message):
    rows = [
        {"id": "x", "labels": ["C", "C"], "edges": [[0, 1]]},
        {"id": "y", "labels": ["C", "C"], "edges": []} | graph,
    ]
    (tmp_path / "graphs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "pairs.jsonl").write_text(json.dumps({"a": "x", "b": "y"} | pair))
    with pytest.raises(BadInput, match=message):
        read_pairs(tmp_path / "pairs.jsonl", read_graphs(tmp_path / "graphs.jsonl"))


def test_nodes_may_be_numbered_by_numpy_or_by_whole_floats():
    graph = Graph.of("CCO", np.array([[0, 1], [2, 1]]))
    assert graph == Graph.of("CCO", [(np.int64(0), np.int64(1)), (1, 2)]) == Graph.of("CCO", [(0, 1), (1, 2)])
    assert json.dumps(edit_path(graph, graph, list(np.arange(3))).matching) == "[0, 1, 2]"
    assert json.dumps(edit_path(graph, graph, [0.0, None, 2.0]).matching) == "[0, null, 2]"


@pytest.mark.parametrize("form", ["graphml", "gexf", "gml"])
def test_a_folder_is_read_by_the_named_attribute_and_without_hidden_files(tmp_path, form):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, dict(enumerate("CCO")), "element")
    getattr(nx, f"write_{form}")(graph, tmp_path / f"a.{form}")
    (tmp_path / f"._a.{form}").write_bytes(b"\0\5")
    assert read_graphs(tmp_path, "element") == {"a": Graph.of("CCO", [(0, 1), (1, 2)])}
    with pytest.raises(BadInput, match='Did you mean "element"'):
        read_graphs(tmp_path, "elemnt")


def test_an_attribute_that_a_graph_lacks_is_refused_unless_only_structure_is_asked_for():
    graph = nx.path_graph(2)
    with pytest.raises(BadInput, match='the attribute "element"'):
        Graph.from_networkx(graph, "element")
    nx.set_node_attributes(graph, "C", "element")
    for label in ("elemnt", "label"):
        with pytest.raises(BadInput, match=f'the attribute "{label}".*"?element'):
            Graph.from_networkx(graph, label)
    assert Graph.from_networkx(graph, None) == Graph.from_networkx(nx.path_graph(2))


def test_the_scenario_labels_a_folder_of_graph_files(tmp_path):
    chance, folder = random.Random(7), tmp_path / "graphs"
    folder.mkdir()
    graphs = {f"g{index}": random_graph(chance, 5) for index in range(30)}
    for name, graph in graphs.items():
        nx.write_graphml(graph.to_networkx(), folder / f"{name}.graphml")
    assert read_graphs(folder) == graphs
    settings = [f"graphs={folder}", "train_pairs=12", "test_pairs=6", "validation_pairs=2", "few_pairs=3"]
    settings += ["training={width: 8, layers: 1, steps: 3}", "arms=[solver, greedy, gelato, few-labels, noisy-labels]"]
    words = [word for each in settings for word in ("--set", each)]
    ended = tiltyard("run", "gelato", *words, "--out", tmp_path / "run")
    assert ended.status == 0, ended.said
    labels = read_pairs(tmp_path / "run" / "labels.jsonl", graphs)
    truth = {(case.a, case.b): case.ged for case in labels if case.split == "test"}
    paths = [json.loads(line) for line in next(tmp_path.rglob("paths.jsonl")).read_text().splitlines()]
    hits = [len(path["edits"]) == truth[path["a"], path["b"]] for path in paths]
    rows = {(row["arm"], row["metric"]): row for row in exported(tmp_path / "run")}
    assert len(hits) == 6
    assert rows["solver", "exact_hit_rate"]["value"] == 1
    assert rows["gelato", "exact_hit_rate"]["value"] == pytest.approx(sum(hits) / 6)
    assert ("noisy-labels", "label_hit_rate") in rows
