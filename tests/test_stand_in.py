"""Graphs without features: what stands in for them, and that every reader gives it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from torch_geometric.data import Data

from gtbench import GtbenchError
from gtbench.data import stand_in
from gtbench.data.catalog import open_dataset
from gtbench.data.graph import GraphData
from helpers import DATA

EDGES = np.stack(DATA.adjacency.nonzero(), axis=1)
IDS = np.array([f"n{node:02}" for node in range(90)])
ROUNDING = 0.0011


def bare(edges, nodes):
    return GraphData.build(None, edges, np.arange(nodes) % 2)


def features(edges, nodes):
    return bare(edges, nodes).features.toarray()


def ring(nodes, first=0):
    return first + np.stack([np.arange(nodes), (np.arange(nodes) + 1) % nodes], axis=1)


def test_it_is_the_log_degree_and_the_leading_eigenvectors():
    graph = bare(EDGES, 90)
    looped = graph.adjacency.toarray().astype(float) + np.eye(90)
    degrees, found = looped.sum(axis=1), graph.features.toarray()
    expected = np.linalg.eigh(looped / np.sqrt(np.outer(degrees, degrees)))[1][:, :-12:-1] * np.sqrt(90)
    expected *= np.sign((expected * found[:, 1:]).sum(axis=0))
    logs = np.log(degrees)
    np.testing.assert_allclose(found, np.c_[(logs - logs.mean()) / logs.std(), expected], atol=ROUNDING)
    assert graph.has_stand_in and not graph.rows_scale


def test_neither_the_nodes_order_nor_their_labels_matter():
    numbers = np.random.RandomState(0).permutation(90)
    renumbered = GraphData.build(None, numbers[EDGES], DATA.labels).features.toarray()
    np.testing.assert_allclose(renumbered[numbers], features(EDGES, 90), atol=ROUNDING)


def test_both_vectors_of_a_repeated_eigenvalue_are_found():
    found, angles = features(ring(40), 40), np.arange(40) * 2 * np.pi / 40
    assert not found[:, 0].any() and (np.abs(found[:, 1]) == 1).all()
    for turns, pair in ((1, found[:, 2:4]), (2, found[:, 4:6])):
        np.testing.assert_allclose(pair @ pair.T, 2 * np.cos(turns * (angles - angles[:, None])), atol=0.005)


@pytest.mark.parametrize(
    "edges",
    [EDGES, ring(90), np.concatenate([ring(3, 3 * at) for at in range(30)]), [(0, leaf) for leaf in range(1, 90)]],
    ids=["uneven", "ring", "triangles", "star"],
)
def test_the_signs_and_bases_that_a_solver_chooses_do_not_matter(edges, monkeypatch):
    expected, solve, random = features(edges, 90), linalg.eigh, np.random.RandomState(0)

    def another_solver(matrix, **options):
        turn = np.linalg.qr(random.standard_normal(matrix.shape))[0]
        values, vectors = solve(turn.T @ matrix @ turn, **options)
        return values, turn @ vectors

    monkeypatch.setattr(linalg, "eigh", another_solver)
    monkeypatch.setenv("GTBENCH_DATA", "another-machine")
    np.testing.assert_allclose(features(edges, 90), expected, atol=ROUNDING)


def test_the_hash_covers_the_edges_and_labels_but_no_digit_of_the_stand_in(monkeypatch):
    first, made = bare(EDGES, 90), stand_in._features
    monkeypatch.setattr(stand_in, "_features", lambda adjacency: -made(adjacency))
    monkeypatch.setenv("GTBENCH_DATA", "another-machine")
    second = bare(EDGES, 90)
    assert (first.features != second.features).nnz and first.content_hash == second.content_hash
    others = bare(ring(90), 90), GraphData.build(None, EDGES, DATA.labels)
    assert first.content_hash not in [other.content_hash for other in others]
    assert GraphData.from_arrays(first.to_arrays()).content_hash == first.content_hash


def test_a_crowd_of_small_components_takes_no_vector():
    pairs = np.arange(90, 150).reshape(30, 2)
    found = features(np.concatenate([EDGES, pairs]), 160)
    assert found.shape == (160, 21) and not found[90:, 1:].any()
    alone = features(EDGES, 90)[:, 1:] * np.sqrt(160 / 90)
    np.testing.assert_allclose(np.abs(found[:90, 1:12]), np.abs(alone), atol=2 * ROUNDING)


def test_the_smallest_graph_has_one_and_a_graph_without_edges_has_none():
    assert np.abs(features([(0, 1)], 2)).tolist() == [[0, 1, 1]] * 2
    with pytest.raises(GtbenchError, match="neither features nor edges"):
        bare([(0, 0)], 2)


def tables(name="nodes", **columns):
    Path("own").mkdir(exist_ok=True)
    pd.DataFrame({"id": IDS, "label": DATA.labels, **columns}).to_csv(f"own/{name}.csv", index=False)
    pd.DataFrame(IDS[EDGES], columns=["source", "target"]).to_csv("own/edges.csv", index=False)
    return "own"


def arrays(**named):
    np.savez("own.npz", **named)
    return "own.npz"


def csr(prefix, matrix):
    return {f"{prefix}_{piece}": getattr(matrix, piece) for piece in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize(
    "source",
    [
        tables,
        lambda: tables("labels"),
        lambda: tables("labels", confidence=DATA.labels / 2),
        lambda: tables(blank=""),
        lambda: arrays(node_labels=DATA.labels, edges=EDGES),
        lambda: arrays(node_labels=DATA.labels, edges=EDGES, node_features=np.zeros((90, 0))),
        lambda: arrays(labels=DATA.labels, **csr("adj", DATA.adjacency)),
        lambda: Data(edge_index=EDGES.T, y=DATA.labels, edge_attr=np.ones(len(EDGES))),
    ],
)
def test_every_reader_gives_it_with_a_notice(source, capsys):
    dataset, expected = open_dataset(source(), {}), GraphData.build(None, EDGES, DATA.labels)
    assert dataset.has_stand_in and dataset.content_hash == expected.content_hash
    assert not (dataset.graph.features != expected.features).nnz
    assert "has no features. The log of the degree and 11 leading eigenvectors" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (lambda: tables("features", size=1) and tables(), "features.csv"),
        (lambda: tables("embeddings", size=1) and tables("labels"), "embeddings.csv"),
        (lambda: arrays(node_labels=DATA.labels, edges=EDGES, X=np.eye(90)), "X"),
        (lambda: arrays(labels=DATA.labels, attr_matrix=np.eye(90), **csr("adj", DATA.adjacency)), "attr_matrix"),
        (lambda: Data(edge_index=EDGES.T, y=DATA.labels, node_feat=np.eye(90)), "node_feat"),
    ],
)
def test_it_does_not_replace_features_under_another_name(source, name):
    with pytest.raises(GtbenchError, match=f"no features were read, but {name} seems to hold some"):
        open_dataset(source(), {}).describe()


def test_an_export_holds_it_and_is_the_same_graph_until_it_is_changed(command):
    original = open_dataset(tables(), {}).graph
    assert command("export --dataset own --split dense --out copy.npz")[0] == 0
    copy = open_dataset("copy.npz", {}).graph
    assert copy.has_stand_in and copy.hash_without_splits == original.content_hash
    with np.load("copy.npz") as saved:
        assert saved["attr_data"].tolist() == original.features.data.tolist()
        changed = open_dataset(arrays(**{**saved, **csr("attr", sparse.csr_array(np.ones((90, 12))))}), {})
    assert not changed.has_stand_in and changed.graph.features.toarray().tolist() == [[1] * 12] * 90
