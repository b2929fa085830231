"""Edges in another shape than a pair a line. Each function gives None for a table that does not have its shape."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from gtbench._messages import notice
from gtbench.data.tables.ends import ADVICE
from gtbench.data.tables.ids import numbers_of, unknown_id
from gtbench.data.tables.numbers import readings_of
from gtbench.data.tables.table import Table, distinct

_WIDEST_PAIRS = 3  # with a weight


def as_matrix(table: Table, ids: pa.Array, order: np.ndarray) -> sparse.coo_array | None:
    """With the ids along its top, its side, both or neither."""
    count, top = len(ids), table.header
    if top is None and len(table) == count + 1:
        top, table = table.row(0), table.rows(slice(1, None))
    if len(table) != count or count <= _WIDEST_PAIRS or set(table.lengths.tolist()) not in ({count}, {count + 1}):
        return None
    side = int(table.lengths[0]) - count
    columns = numbers_of(pa.array(top[-count:]), ids) if top else None
    rows = numbers_of(table.column(0), ids) if side else order if columns is None else columns
    columns = rows if columns is None else columns
    if not all(np.array_equal(np.sort(own), np.arange(count)) for own in (rows, columns)):
        raise table.error(0, "this looks like a matrix, but its top or its side does not name each node once")
    at_rows, positions, texts = table.entries()
    inside = positions >= side
    values, codes = distinct(texts.filter(inside))
    truths = {"true": "1", "false": "0"}
    numbers = np.fmin(
        *readings_of(pa.array([truths.get(one.lower(), one) for one in values.to_pylist()], pa.string())).values()
    )[codes]
    if np.isnan(numbers).any():
        raise table.error(
            at_rows[inside][np.isnan(numbers).argmax()], "this looks like a matrix, but a cell is no number"
        )
    notice(f"{table.path} is read as a matrix{'' if top or side else ', in the order of the rows of the nodes table'}")
    return sparse.coo_array((numbers, (rows[at_rows[inside]], columns[positions[inside] - side])), (count, count))


def as_two_rows(table: Table, heading: list[str], ids: pa.Array, nodes_path: Path) -> np.ndarray | None:
    """Sources above targets, as a saved `edge_index`. pandas adds a row of counters, and often a column."""
    if len(table) == 3 and table.row(0) == list(map(str, range(table.lengths[0]))):
        table = table.rows(slice(1, None))
    skipped = 1 if heading[:2] == ["", "0"] else 0
    if len(table) != 2 or table.lengths[0] != table.lengths[1] or table.lengths[0] <= _WIDEST_PAIRS + skipped:
        return None
    numbers = _numbers(table, ids, nodes_path, skipped)[2]
    if len(numbers) != 2 * (table.lengths[0] - skipped):
        raise table.error(0, "an edge needs a source and a target")
    notice(f"{table.path} is read as a row of sources above a row of targets")
    return numbers.reshape(2, -1).T


def as_neighbours(table: Table, heading: list[str], ids: pa.Array, nodes_path: Path) -> np.ndarray | None:
    """A node and all its neighbours on each line."""
    if len(heading) > 2 or (table.lengths.max() <= _WIDEST_PAIRS and table.lengths.min() > 1 and len(table) > len(ids)):
        return None
    rows, _, texts = table.entries()
    sizes, is_once = np.bincount(rows), len(table.column(0).unique()) == len(table)
    is_ragged = sizes.min() < sizes.max() and (is_once or np.ptp(sizes) > 1)
    if (
        sizes.max() < 3
        or not (is_ragged or (is_once and sizes.max() > _WIDEST_PAIRS))
        or (numbers_of(texts, ids) < 0).mean() > 0.05
    ):
        return None
    if (numbers_of(table.column(0), ids) < 0).any():
        return None
    rows, positions, numbers = _numbers(table, ids, nodes_path)
    notice(f"{table.path}: each line is read as a node and its neighbours. If it is not, {ADVICE}")
    return np.stack([numbers_of(table.column(0), ids)[rows], numbers], axis=1)[positions > 0]


def _numbers(table: Table, ids: pa.Array, nodes_path: Path, skipped: int = 0) -> tuple[np.ndarray, ...]:
    rows, positions, texts = table.entries()
    numbers, wanted = numbers_of(texts, ids), positions >= skipped
    if (unknown := (numbers < 0) & wanted).any():
        raise unknown_id(table, rows[unknown.argmax()], positions[unknown.argmax()], ids, nodes_path, "")
    return rows[wanted], positions[wanted], numbers[wanted]
