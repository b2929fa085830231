"""The edges table, as pairs of node numbers."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError, notice
from gtbench.data.tables.roles import Layout, plain, read_table
from gtbench.data.tables.table import Table, flags

_LINES_OF_HEADING = 10
_NO_END = re.compile(r"(edge|link|row|e)?(id|idx|index|no|number|key)?|unnamed\d+|w|weights?|type|time(stamp)?|date")


def read_edges(path: Path, layout: Layout, ids: pa.Array, nodes_path: Path) -> np.ndarray:
    def are_nodes(texts: list[str] | pa.Array) -> np.ndarray:
        return flags(pc.is_in(pa.array(texts, pa.string()), ids))

    def ends_in(header: list[str]) -> list[int]:
        return [at for role in ("source", "target") if (at := layout.position(header, role)) is not None]

    def is_header(cells: list[str]) -> bool:
        return len(ends := ends_in(cells)) == 2 and not are_nodes([cells[at] for at in ends]).all()

    table = read_table(path, is_header)
    named = table.header is not None and len(ends_in(table.header)) == 2
    if not named and {"source", "target"} & set(layout.columns):
        raise GtbenchError(f"{path} has no header with the columns that the dataset's TOML file names")
    ends, comments = ends_in(table.header or []) if named else [0, 1], table.is_comment()
    if comments.any():
        comments[comments] = ~are_nodes(table.rows(comments).column(0))
        table = table.rows(~comments)
    heading = table.header or []
    while not table.header and len(table) > 1 and table.lines[0] <= _LINES_OF_HEADING:
        if are_nodes(cells := table.row(0)).any():
            break
        notice(f"{path}, {table.place(0)}: '{' '.join(cells)[:60]}' names no node, so it is taken for a heading")
        heading, table = cells, table.rows(slice(1, None))
    if not len(table):
        raise GtbenchError(f"{path} has no edges")
    if not named and len(heading) == table.lengths[0] > 2:
        ends = _likely_ends(path, heading)
    before = (flags(pc.not_equal(table.column(at), "")).any() for at in range(max(ends)) if at not in ends)
    if table.filled_from(max(ends) + 1).any() or any(before):
        notice(f"{path}: only the source and the target are used; further columns, such as weights, are ignored")
    edges = np.stack([numbers_of(table.column(at), ids) for at in ends], axis=1)
    if (edges < 0).any():
        row, end = np.argwhere(edges < 0)[0]
        raise unknown_id(table, row, ends[end], ids, nodes_path, "an edge needs a source and a target")
    return edges


def _likely_ends(path: Path, heading: list[str]) -> list[int]:
    """The first two columns that are no row number, edge id or weight."""
    ends = [at for at, name in enumerate(heading) if not _NO_END.fullmatch(plain(name))][:2]
    advice = "name source and target under [columns] in a dataset TOML file"
    if len(ends) < 2:
        raise GtbenchError(f"{path}: its header does not show which columns are an edge's ends; {advice}")
    notice(f"{path}: {heading[ends[0]]} and {heading[ends[1]]} are taken for an edge's ends. If they are not, {advice}")
    return ends


def numbers_of(texts: pa.Array, ids: pa.Array) -> np.ndarray:
    """−1 for a text that is no id."""
    return pc.index_in(texts, ids).fill_null(-1).to_numpy()


def unknown_id(table: Table, row: int, position: int, ids: pa.Array, nodes_path: Path, if_blank: str) -> GtbenchError:
    def loose(text: str) -> str:
        return re.sub(r"\.0+$", "", text.casefold()).lstrip("0")

    if not (text := table.rows([row]).column(position)[0].as_py()):
        return table.error(row, if_blank)
    alike = next((name for name in ids.to_pylist() if loose(name) == loose(text)), None)
    hint = f". Ids are text, so it is not {alike}" if alike else ""
    return table.error(row, f"{text[:80]} is not an id in {nodes_path.name}{hint}")
