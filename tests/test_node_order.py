"""No tie or draw may follow the nodes' numbers. Here they are sorted by class, and nothing else tells the classes."""

import numpy as np
import pytest

from gtbench.data.graph import GraphData
from gtbench.nn import eigenpairs, most_similar, partition, top_pagerank
from gtbench.nn.graph import Graph

COUNT = 600
LABELS = np.arange(COUNT) * 3 // COUNT


def graph_of(edges=(), features=1.0):
    return Graph(GraphData.build(np.full((COUNT, 4), features), edges, LABELS), np.arange(3))


def assert_fair(chosen):
    """`chosen[i]` are the nodes picked for node i: a third should come from each class, and from its own."""
    labels = LABELS[chosen]
    assert np.bincount(labels.ravel(), minlength=3) / labels.size == pytest.approx([1 / 3] * 3, abs=0.12)
    assert (labels == LABELS[: len(labels), None]).mean() == pytest.approx(1 / 3, abs=0.12)


@pytest.mark.parametrize("features", [1.0, 0.0], ids=["equal rows", "zero rows"])
@pytest.mark.parametrize("hops", [0, 2])
def test_equally_similar_nodes(features, hops):
    assert_fair(most_similar(graph_of(features=features), 6, cosine=True, hops=hops).numpy())


@pytest.mark.parametrize("push", [None, (1e-9, 8)])
def test_equal_pagerank_scores(push):
    nodes, scores = top_pagerank(graph_of(), np.arange(COUNT), np.arange(COUNT) % 50, 3, push=push)
    assert (nodes[:, :2] == np.stack([np.arange(COUNT), COUNT + np.arange(COUNT) % 50], axis=1)).all() and scores.all()
    assert_fair(nodes[:, 2:])


@pytest.mark.parametrize("recursive", [False, True])
def test_parts_of_a_graph_without_structure(recursive):
    parts = partition(graph_of([(node, (node + 1) % COUNT) for node in range(0, COUNT, 50)]), 6, recursive=recursive)
    together = parts[:, None] == parts
    assert (LABELS[:, None] == LABELS)[together].mean() < 0.37


def test_equal_eigenvalues():
    _, vectors = eigenpairs(graph_of([(node, node + 1) for node in range(0, COUNT, 2)]), 90)
    assert np.bincount(LABELS[np.abs(vectors).argmax(axis=0)], minlength=3) == pytest.approx([30] * 3, abs=12)
