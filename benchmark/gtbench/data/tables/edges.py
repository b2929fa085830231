"""The edges table, as pairs of node numbers: a list of pairs, each node's neighbours, or a matrix."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import io

from gtbench._messages import GtbenchError, notice, plural
from gtbench.data.cautions import tell_of_direction, tell_of_matrix
from gtbench.data.other_files import reading
from gtbench.data.tables.edge_shapes import as_matrix, as_neighbours, as_two_rows
from gtbench.data.tables.ends import ends_of, named_ends
from gtbench.data.tables.ids import numbers_of, unknown_id
from gtbench.data.tables.numbers import readings_of
from gtbench.data.tables.roles import Layout, plain, read_table
from gtbench.data.tables.table import Table, flags

_LINES_OF_HEADING = 10
_WEIGHTS = ("w", "weight", "weights", "edgeweight", "weightfloat", "weightint")


def read_edges(path: Path, layout: Layout, ids: pa.Array, nodes_path: Path, order: np.ndarray) -> np.ndarray:
    """`order` has the node on each row of the nodes' table, which is what a matrix without names follows."""
    if path.suffix.lower() == ".mtx":
        return order[_matrix_market(path, len(ids))]

    def is_header(cells: list[str]) -> bool:
        ends = named_ends(cells, layout)
        return len(ends) == 2 and -1 in numbers_of(pa.array([cells[at] for at in ends]), ids)

    table = read_table(path, is_header)
    if (comments := table.is_comment()).any():
        comments[comments] = numbers_of(table.rows(comments).column(0), ids) < 0
        table = table.rows(~comments)
    if len(table) and table.lengths.min() > 2 and not table.filled_from(table.lengths.max() - 1).any():
        table = replace(table, lengths=table.lengths.clip(max=table.lengths.max() - 1))  # a separator ends each line
    is_settled = {"source", "target"} & set(layout.columns) or len(named_ends(table.header or [], layout)) == 2
    if not is_settled and (matrix := as_matrix(table, ids, order)) is not None:
        tell_of_matrix(path, matrix)
        return np.stack(matrix.nonzero(), axis=1)
    heading, table = _without_heading(table, ids)
    if not len(table):
        raise GtbenchError(f"{path} has no edges")
    edges = None if is_settled else as_two_rows(table, heading, ids, nodes_path)
    edges = as_neighbours(table, heading, ids, nodes_path) if edges is None and not is_settled else edges
    edges = _as_pairs(table, heading, layout, ids, nodes_path) if edges is None else edges
    tell_of_direction(path, edges)
    return edges


def _matrix_market(path: Path, nodes: int) -> np.ndarray:
    with reading(path, "a Matrix Market file"):
        rows, columns, entries, *_ = io.mminfo(path)
        if (rows, columns) != (nodes, nodes) or entries > path.stat().st_size:
            raise GtbenchError(f"it declares {rows:,} × {columns:,} with {entries:,} entries, for {nodes:,} nodes")
        matrix = io.mmread(path, spmatrix=False)
    tell_of_matrix(path, matrix)
    return np.stack(matrix.nonzero(), axis=1)


def _without_heading(table: Table, ids: pa.Array) -> tuple[list[str], Table]:
    heading = table.header or []
    while not table.header and len(table) > 1 and table.lines[0] <= _LINES_OF_HEADING:
        cells = table.row(0)
        is_from_pandas = len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]
        if not is_from_pandas and (numbers_of(pa.array(cells), ids) >= 0).any():
            break
        if not is_from_pandas:
            notice(
                f"{table.path}, {table.place(0)}: '{' '.join(cells)[:60]}' names no node, so it is taken for a heading"
            )
        heading, table = cells, table.rows(slice(1, None))
    return heading, table


def _as_pairs(table: Table, heading: list[str], layout: Layout, ids: pa.Array, nodes_path: Path) -> np.ndarray:
    ends = ends_of(table, heading, layout, ids)
    edges = np.stack([numbers_of(table.column(at), ids) for at in ends], axis=1)
    if (edges < 0).any():
        row, end = np.argwhere(edges < 0)[0]
        raise unknown_id(table, row, ends[end], ids, nodes_path, "an edge needs a source and a target")
    before = (flags(pc.not_equal(table.column(at), "")).any() for at in range(max(ends)) if at not in ends)
    if table.filled_from(max(ends) + 1).any() or any(before):
        notice(f"{table.path}: only the source and the target are used; further columns, such as weights, are ignored")
    for at in (at for at, name in enumerate(heading) if plain(name) in _WEIGHTS and at not in ends):
        if (absent := np.fmin(*readings_of(table.column(at)).values()) == 0).any():
            notice(
                f"{table.path}: weights are not used, but {plural(int(absent.sum()), 'row')} "
                f"with a {heading[at]} of 0 are no edges"
            )
            return edges[~absent]
    return edges
