"""The built-in graphs that are published as tables. Their files have passed a checksum.

Each reader takes the edges, the labels and the features, in the order of the dataset's TOML file. Unlike a user's
nodes, which are sorted by id, these keep their published numbers.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from gtbench.data.builtin_readers import standardised
from gtbench.data.graph import GraphData
from gtbench.data.tables.edges import read_edges
from gtbench.data.tables.roles import Layout
from gtbench.data.tables.text import read_text

# As in the code of Agarwal et al. 2021.
_NO_CREDIT_FEATURES = ("GoodCustomer", "PurposeOfLoan", "OtherLoansAtStore")


def read_facebook(paths: list[Path]) -> GraphData:
    columns = _columns(paths[1])
    return _graph(paths, columns["id"], columns["page_type"])


def read_github(paths: list[Path]) -> GraphData:
    with zipfile.ZipFile(paths[0]) as archive, tempfile.TemporaryDirectory() as folder:
        names = (f"git_web_ml/musae_git_{name}" for name in ("edges.csv", "target.csv", "features.json"))
        paths = [Path(archive.extract(name, folder)) for name in names]
        columns = _columns(paths[1])
        return _graph(paths, columns["id"], columns["ml_target"].astype(int), ["web", "machine learning"])


def read_twitch(paths: list[Path]) -> GraphData:
    columns = _columns(paths[1])
    return _graph(paths, columns["new_id"], columns["mature"] == "True", ["not mature", "mature"])


def read_node_labels(paths: list[Path]) -> GraphData:
    """No features, and a node and its class number on each line, with or without a header."""
    table = read_text(paths[1], lambda cells: not cells[0].isdigit())
    nodes, labels = (np.array(table.column(at).to_pylist()) for at in (0, 1))
    return _graph(paths, nodes, labels.astype(int))


def read_german_credit(paths: list[Path]) -> GraphData:
    """A node is a row of the table, and the edges' ends are written as floats."""
    columns = _columns(paths[1])
    columns["Gender"] = columns["Gender"] == "Female"
    features = np.stack([cells.astype(float) for name, cells in columns.items() if name not in _NO_CREDIT_FEATURES], 1)
    edges, labels = np.loadtxt(paths[0], ndmin=2), columns["GoodCustomer"] == "1"
    return GraphData.build(standardised(features), edges, labels, class_names=["bad", "good"])


def _columns(path: Path) -> dict[str, np.ndarray]:
    table = read_text(path, lambda cells: True)
    return {name: np.array(table.column(at).to_pylist()) for at, name in enumerate(table.header or [])}


def _graph(paths: list[Path], nodes: np.ndarray, labels: np.ndarray, class_names: list[str] | None = None) -> GraphData:
    order = np.argsort(nodes.astype(int))
    nodes, labels = nodes[order], labels[order]
    if labels.dtype.kind == "U":
        names, labels = np.unique(labels, return_inverse=True)
        class_names = names.tolist()
    edges = read_edges(paths[0], Layout.of(paths[0].parent, {}), pa.array(nodes.tolist()), paths[1], order)
    features = _active_features(paths[2], nodes) if len(paths) > 2 else None
    return GraphData.build(features, edges, labels, class_names=class_names, ids=nodes)


def _active_features(path: Path, nodes: np.ndarray) -> sparse.csr_array:
    """From a JSON object that lists each node's features, some of them twice."""
    listed = json.loads(path.read_bytes())
    rows, columns = np.array([(row, column) for row, node in enumerate(nodes) for column in set(listed[node])]).T
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(nodes), columns.max() + 1))
