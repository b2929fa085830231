"""From a folder of tables to a graph: nodes and edges, or labels and edges with any features apart."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtbench._messages import GtbenchError, errors_about, notice
from gtbench.data.arrays import given_split
from gtbench.data.cautions import without_label_copies
from gtbench.data.graph import GraphData
from gtbench.data.stand_in import require_no_features
from gtbench.data.tables.collections import read_collection
from gtbench.data.tables.edges import read_edges
from gtbench.data.tables.features import feature_matrix
from gtbench.data.tables.ids import numbers_of
from gtbench.data.tables.labels import mask_columns
from gtbench.data.tables.long_features import is_long, long_features, nodes_of
from gtbench.data.tables.nodes import Nodes, by_id, read_nodes, rows_of, split_in
from gtbench.data.tables.roles import Layout, read_table, with_folder_conventions
from gtbench.data.tables.table import Table


def read_tables(folder: Path, declared: dict[str, Any]) -> GraphData:
    """`declared` is the dataset's TOML file, which settles what the tables leave open."""
    layout = with_folder_conventions(Layout.of(folder, declared))
    if (path := layout.find("nodes") or layout.find("features") or layout.find("labels")) is None:
        if (graph := read_collection(folder)) is None:
            raise layout.lacks("nodes")
        return graph
    if (edges_path := layout.find("edges")) is None:
        raise layout.lacks("edges")
    table, known = _tables_of_nodes(path, layout)
    if "split" in layout.columns and not (
        layout.find("split") or any(layout.has(one.header or [], "split") for one in (table, known))
    ):
        raise GtbenchError(f"{table.path} has no column {layout.columns['split']}")
    long = table if known is not table and is_long(table, layout) else None
    has_features = bool(layout.find("nodes") or layout.find("features"))
    nodes = read_nodes(nodes_of(long, known, layout) if long else table, known, layout, has_features)
    del table, known
    pa.default_memory_pool().release_unused()
    with nodes.problems.noted():
        nodes.given = _split_apart(nodes, layout)
    if not (nodes.features or long or nodes.problems.found):
        _require_no_other_table(layout, path)
    features = long_features(long, nodes.ids, layout) if long else None
    graph = graph_of(nodes, lambda ids, order: read_edges(edges_path, layout, ids, path, order), features)
    return without_label_copies(graph, path) if long else graph


def graph_of(nodes: Nodes, edges_of: Callable[[pa.Array, np.ndarray], np.ndarray], features: Any = None) -> GraphData:
    with nodes.problems.noted():
        edges = edges_of(nodes.ids, nodes.order)
    nodes.problems.require_none()
    features = feature_matrix(nodes.features, nodes.path) if nodes.features else features
    pa.default_memory_pool().release_unused()
    with errors_about(nodes.path):
        names = {"class_names": nodes.class_names, "ids": nodes.ids.to_pylist()}
        return GraphData.build(features, edges, nodes.labels, **names, given=nodes.given)


def _tables_of_nodes(path: Path, layout: Layout) -> tuple[Table, Table]:
    """The one that lists them, and the one with their labels."""
    # Beside a table called features, or where the nodes table has no label, the labels have their own.
    labels_path = layout.find("labels")
    apart = "labels" in layout.declared or (layout.find("nodes") is None and labels_path is not None)
    if not apart:
        table = read_table(path, lambda cells: layout.has(cells, "id", "label"))
        if layout.has(table.header or [], "id", "label") or not labels_path:
            return table, table
    known = read_table(labels_path or path, lambda cells: layout.has(cells, "id", "label"))
    rows = known.rows(~known.is_comment())
    # As SNAP writes them. A first line that starts with a number is no header.
    if known.header is None and len(rows) and re.fullmatch(r"\d+", rows.row(0)[0]) and not rows.filled_from(2).all():
        known = replace(rows, header=[layout.columns.get(role, role) for role in ("id", "label")])
    return known if path == labels_path else read_table(path, lambda cells: layout.has(cells, "id")), known


def _split_apart(nodes: Nodes, layout: Layout) -> np.ndarray | None:
    """From a table of its own, or from a list of ids for each part. One among the nodes' own columns comes first."""
    lists = {part: path for part in ("train", "val", "test") if (path := layout.find(part))}
    path = layout.find("split")
    if nodes.given is not None and "split" not in layout.declared:
        if unread := path or next(iter(lists.values()), None):
            notice(f"{unread} is not read, since the nodes' own table gives the split")
        return nodes.given
    if path is None:
        return given_split({part: _listed(own, nodes, layout) for part, own in lists.items()}, len(nodes.ids))

    def is_header(cells: list[str]) -> bool:
        return layout.has(cells, "id") and (layout.has(cells, "split") or bool(mask_columns(cells)))

    if not is_header((table := read_table(path, is_header)).header or []):
        raise GtbenchError(f"{path} needs a header with id, and with split or a mask for each of train, val and test")
    table, ids = by_id(table, layout, "id")
    return split_in(table, rows_of(table, ids, nodes.ids, layout, nodes.path), len(nodes.ids), layout)


def _listed(path: Path, nodes: Nodes, layout: Layout) -> np.ndarray:
    """As a mask."""
    table = read_table(
        path, lambda cells: layout.has(cells, "id") and numbers_of(pa.array(cells[:1]), nodes.ids)[0] < 0
    )
    table, at = table.rows(~table.is_comment()), layout.position(table.header or [], "id") or 0
    if table.header is None and len(table) > 1 and numbers_of(table.rows([0]).column(0), nodes.ids)[0] < 0:
        notice(f"{path}, {table.place(0)}: '{table.row(0)[0][:60]}' names no node, so it is taken for a heading")
        table = table.rows(slice(1, None))
    if table.header is None and table.filled_from(1).any():
        raise table.error(table.first(table.filled_from(1)), "a part of a split has one id a line, or a header with id")
    rows = rows_of(table, table.column(at), nodes.ids, layout, nodes.path)
    return np.isin(np.arange(len(nodes.ids)), rows)


def _require_no_other_table(layout: Layout, nodes_path: Path) -> None:
    """Unless the TOML file names the nodes' table, which settles that the folder's other files are not wanted."""
    if "nodes" not in layout.declared and nodes_path != layout.find("features"):
        others = sorted(path.name for path in layout.folder.glob("*") if path != nodes_path and path.suffix != ".toml")
        with errors_about(layout.folder):
            require_no_features(others, "If it does, the tables must be called features, labels and edges")
