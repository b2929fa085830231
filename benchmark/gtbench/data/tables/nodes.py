"""The tables that describe the nodes: ids, labels, a given split and features, in one table or apart."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError, Problems, notice
from gtbench.data.graph import UNLABELLED
from gtbench.data.tables.features import Feature, Hints, loosely, read_features
from gtbench.data.tables.ids import numbers_of, unknown_id
from gtbench.data.tables.labels import SEVERAL_LABELS, Masks, mask_columns, read_labels, read_split
from gtbench.data.tables.roles import Layout, plain
from gtbench.data.tables.table import Table, flags

_LONGEST_ID = 1000
_SURELY_LABELS = ("label", "labels", "classlabel", "nodelabel", "class")


@dataclass
class Nodes:
    """Sorted by id. With any problem, only the ids and their order can be trusted."""

    path: Path
    ids: pa.Array
    order: np.ndarray  # the number of the node on each row of the file
    labels: np.ndarray
    class_names: list[str]
    given: np.ndarray | None
    features: list[Feature]
    problems: Problems


def read_nodes(table: Table, known: Table, layout: Layout, has_features: bool = True) -> Nodes:
    """`known` has the labels, and may be `table` itself."""
    is_one = known is table
    table, ids = by_id(table, layout, *(("id", "label") if is_one else ("id",)))
    known, known_ids = (table, ids) if is_one else by_id(known, layout, "id", "label")
    assert known.header is not None and table.header is not None
    rows, label_at = rows_of(known, known_ids, ids, layout, table.path), layout.position(known.header, "label") or 0
    order, labels = np.argsort(table.lines, kind="stable"), np.full(len(ids), UNLABELLED)
    nodes = Nodes(table.path, ids, order, labels, [], None, [], Problems())
    with nodes.problems.noted():
        unlabelled = layout.declared.get("unlabelled")
        names = None if unlabelled is None else {loosely(str(name)) for name in unlabelled}
        labels[rows], nodes.class_names = read_labels(known, label_at, names)
    with nodes.problems.noted():
        nodes.given = split_in(table, np.arange(len(ids)), len(ids), layout)
        if not is_one and (given := split_in(known, rows, len(ids), layout)) is not None:
            nodes.given = given
    columns = _feature_columns(table, layout, known.header[label_at])
    for name in [name for name in columns if not is_one and plain(name) in _SURELY_LABELS]:
        notice(f"{table.path}: ignoring the column {name}, since the labels come from {known.path.name}")
        del columns[name]
    # What stands beside a label, such as its confidence, often gives it away.
    if not (is_one and has_features) and (unread := list(_feature_columns(known, layout, known.header[label_at]))):
        advice = "" if has_features else ". If they are features, call the table nodes"
        notice(f"{known.path}: its further columns are not read: {', '.join(unread[:10])}{advice}")
    with nodes.problems.noted():
        lists = (layout.listed(key, table.header) for key in ("categorical", "vectors"))
        hints = Hints(layout.declared.get("decimal"), *lists)
        nodes.features = read_features(table, columns if has_features else {}, hints, labels)
    return nodes


def rows_of(table: Table, own_ids: pa.Array, ids: pa.Array, layout: Layout, nodes_path: Path) -> np.ndarray:
    """The node that each row of another table is about."""
    if ((rows := numbers_of(own_ids, ids)) < 0).any():
        id_at = layout.position(table.header or [], "id") or 0
        raise unknown_id(table, table.first(rows < 0), id_at, ids, nodes_path, "the id is blank")
    return rows


def split_in(table: Table, rows: np.ndarray, count: int, layout: Layout) -> np.ndarray | None:
    header = table.header or []
    if (parts := read_split(table, layout.position(header, "split"), _masks(header, layout))) is None:
        return None
    given = np.zeros((len(parts), count), np.int8)
    given[:, rows] = parts
    return given


def by_id(table: Table, layout: Layout, *roles: str) -> tuple[Table, pa.Array]:
    """Its rows sorted by id, so that the file's order changes no result; and the ids."""
    if not len(table):
        raise GtbenchError(f"{table.path} has no nodes")
    if table.header is None or not layout.has(table.header, *roles):
        names = " and ".join(layout.columns.get(role, role) for role in roles)
        raise GtbenchError(
            f"{table.path} has no header with the column{'s' if len(roles) > 1 else ''} {names}. "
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
        if long[row] and _are_labels(table, layout, table.row(row)[width:]):
            raise table.error(row, f"this node has {SEVERAL_LABELS}")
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


def _are_labels(table: Table, layout: Layout, extras: list[str]) -> bool:
    header = table.header or []
    is_last = layout.position(header, "label") == len(header) - 1
    return is_last and set(filter(None, extras)) <= set(table.column(len(header) - 1).unique().to_pylist())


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
