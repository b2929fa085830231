"""From a folder of tables to a graph: nodes and edges, or labels and edges with any features apart."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError, notice
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.stand_in import require_no_features
from gtbench.data.tables.edges import numbers_of, read_edges, unknown_id
from gtbench.data.tables.features import Feature, Hints, feature_matrix, loosely, read_features
from gtbench.data.tables.labels import Masks, mask_columns, read_labels, read_split
from gtbench.data.tables.roles import Layout, plain, read_table
from gtbench.data.tables.table import Table, flags

_LONGEST_ID = 1000
_SURELY_LABELS = ("label", "labels", "classlabel", "nodelabel", "class")


def read_tables(folder: Path, declared: dict[str, Any]) -> GraphData:
    """`declared` is the dataset's TOML file, which settles what the tables leave open."""
    layout = Layout.of(folder, declared)
    if (nodes_path := layout.find("nodes") or layout.find("features") or layout.find("labels")) is None:
        raise layout.lacks("nodes")
    if (edges_path := layout.find("edges")) is None:
        raise layout.lacks("edges")
    ids, labels, class_names, given, columns = _read_nodes(nodes_path, layout)
    pa.default_memory_pool().release_unused()
    if not columns:
        _require_no_other_table(layout, nodes_path)
    edges = read_edges(edges_path, layout, ids, nodes_path)
    features = feature_matrix(columns, nodes_path) if columns else None
    pa.default_memory_pool().release_unused()
    try:
        return GraphData.build(features, edges, labels, class_names=class_names, ids=ids.to_pylist(), given=given)
    except GtbenchError as error:
        raise GtbenchError(f"{nodes_path}: {error}") from None


def _require_no_other_table(layout: Layout, nodes_path: Path) -> None:
    """Unless the TOML file names the nodes' table, which settles that the folder's other files are not wanted."""
    if "nodes" not in layout.declared:
        others = sorted(path.name for path in layout.folder.glob("*") if path != nodes_path and path.suffix != ".toml")
        try:
            require_no_features(others, "If it does, the tables must be called features, labels and edges")
        except GtbenchError as error:
            raise GtbenchError(f"{layout.folder}: {error}") from None


def _read_nodes(path: Path, layout: Layout) -> tuple[pa.Array, np.ndarray, list[str], Any, list[Feature]]:
    # Beside a table called features, or where the nodes table has no label, the labels have their own.
    apart = "labels" in layout.declared or (layout.find("nodes") is None and layout.find("labels") is not None)
    table = None if apart else read_table(path, lambda cells: layout.has(cells, "id", "label"))
    if table is None or (not layout.has(table.header or [], "id", "label") and layout.find("labels")):
        table, ids = _by_id(read_table(path, lambda cells: layout.has(cells, "id")), layout, "id")
        known = read_table(layout.find("labels") or path, lambda cells: layout.has(cells, "id", "label"))
        known, known_ids = _by_id(known, layout, "id", "label")
        if ((rows := numbers_of(known_ids, ids)) < 0).any():
            id_at = layout.position(known.header or [], "id") or 0
            raise unknown_id(known, known.first(rows < 0), id_at, ids, path, "the id is blank")
    else:
        table, ids = _by_id(table, layout, "id", "label")
        known, rows = table, np.arange(len(table))
    assert known.header is not None and table.header is not None
    label_at, labels, given = layout.position(known.header, "label") or 0, np.full(len(ids), UNLABELLED), None
    unlabelled = {loosely(str(name)) for name in layout.declared.get("unlabelled", ())}
    labels[rows], class_names = read_labels(known, label_at, unlabelled)
    for source, its_rows in [(table, np.arange(len(table)))] + [(known, rows)] * (known is not table):
        header = source.header or []
        if (parts := read_split(source, layout.position(header, "split"), _masks(header, layout))) is not None:
            given = np.zeros((len(parts), len(ids)), np.int8)
            given[:, its_rows] = parts
    if "split" in layout.columns and not any(layout.has(one.header or [], "split") for one in (table, known)):
        raise GtbenchError(f"{table.path} has no column {layout.columns['split']}")
    hints = Hints(
        layout.declared.get("decimal"), *(layout.listed(key, table.header) for key in ("categorical", "vectors"))
    )
    columns = _feature_columns(table, layout, known.header[label_at])
    for name in [name for name in columns if known is not table and plain(name) in _SURELY_LABELS]:
        notice(f"{table.path}: ignoring the column {name}, since the labels come from {known.path.name}")
        del columns[name]
    if columns and not (layout.find("nodes") or layout.find("features")):
        # What stands beside a label, such as its confidence, often gives it away.
        notice(f"{path}: its further columns are not read. If they are features, call the table nodes")
        columns = {}
    return ids, labels, class_names, given, read_features(table, columns, hints)


def _by_id(table: Table, layout: Layout, *roles: str) -> tuple[Table, pa.Array]:
    """Its rows sorted by id, so that the file's order changes no result; and the ids."""
    if not len(table):
        raise GtbenchError(f"{table.path} has no nodes")
    if table.header is None or not layout.has(table.header, *roles):
        names = " and ".join(layout.columns.get(role, role) for role in roles)
        raise GtbenchError(
            f"{table.path} has no header with the column{'s' * (len(roles) > 1)} {names}. "
            "Add one, or name yours under [columns] in a dataset TOML file"
        )
    table.require_size()
    width, named = len(table.header), max(at for at, name in enumerate(table.header, start=1) if name)
    id_at, comments = layout.position(table.header, "id") or 0, table.is_comment()
    comments[comments] = (table.lengths[comments] != width) | ~table.rows(comments).filled_from(1)
    if not len(table := table.rows(~comments)):
        raise GtbenchError(f"{table.path} has comments and no nodes")
    ids = table.column(id_at)
    sizes = pc.utf8_length(ids).to_numpy()
    long, short, earlier = table.filled_from(width), table.lengths < named, numbers_of(ids, ids)  # an id's first row
    if (wrong := long | short | (sizes == 0) | (sizes > _LONGEST_ID) | (earlier != np.arange(len(ids)))).any():
        count = table.lengths[row := int(wrong.argmax())]
        if long[row]:
            advice = "quote any value that holds the separator"
            raise table.error(row, f"it has {count} values and the header {width}; {advice}")
        if short[row]:
            raise table.error(row, f"it has {count} of the header's {named} values; complete or remove that line")
        if not 0 < sizes[row] <= _LONGEST_ID:
            raise table.error(
                row, f"the id is longer than {_LONGEST_ID:,} characters" if sizes[row] else "the id is blank"
            )
        raise table.error(row, f"the id {ids[row]} is on {table.place(earlier[row])} already")
    if plain(last := ids[-1].as_py()) in ("total", "totals", "grandtotal"):
        raise table.error(-1, f"'{last}' looks like a row of totals, not a node; remove it, or move it up")
    order = pc.sort_indices(ids).to_numpy()
    return table.rows(order), ids.take(order)


def _masks(header: list[str], layout: Layout) -> Masks:
    ignored = layout.columns.get("ignore", [])
    return {at: part for at, part in mask_columns(header).items() if header[at] not in ignored}


def _feature_columns(table: Table, layout: Layout, label: str) -> dict[str, int]:
    header = table.header or []
    taken = {layout.position(header, "id"), layout.position(header, "split"), *mask_columns(header)}
    ignored, kept, seen = layout.listed("ignore", header), {}, set()
    for position, name in enumerate(header):
        if name and name.casefold() in seen:
            raise GtbenchError(f"{table.path} has two columns called {name}")
        seen.add(name.casefold())
        if not name or re.fullmatch(r"Unnamed: \d+", name):  # pandas and R write row numbers so
            if flags(pc.not_equal(table.column(position), "")).any():
                notice(f"{table.path}: ignoring column {position + 1}, which has no name")
        elif position not in taken and name not in ignored and name.casefold() != label.casefold():
            kept[name] = position
    return kept
