"""Features with a line for each value, as `node,feature,value`. What is left out is zero."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gtbench._messages import GtbenchError, errors_about
from gtbench.data.limits import require_shape
from gtbench.data.tables.features import Hints, read_features
from gtbench.data.tables.ids import numbers_of
from gtbench.data.tables.roles import Layout, plain
from gtbench.data.tables.table import Table

_NAMES = ("feature", "attribute", "featureid", "attributeid", "featurename", "variable")


def _positions(table: Table, layout: Layout) -> list[int | None]:
    names = list(map(plain, table.header or []))
    wanted = (next((at for at, name in enumerate(names) if name in own), None) for own in (_NAMES, ("value",)))
    return [layout.position(table.header or [], "id"), *wanted]


def is_long(table: Table, layout: Layout) -> bool:
    id_at, *others = _positions(table, layout)
    if id_at is None or None in others or len(table.header or ()) != 3:
        return False
    return len(table.column(id_at).unique()) < len(table)


def nodes_of(table: Table, known: Table, layout: Layout) -> Table:
    """Those that have a value, or a label."""
    columns = [
        one.rows(~one.is_comment()).column(layout.position(one.header or [], "id") or 0) for one in (known, table)
    ]
    return Table.of_columns(
        table.path, {layout.columns.get("id", "id"): pa.concat_arrays(columns).unique().to_pylist()}
    )


def long_features(table: Table, ids: pa.Array, layout: Layout) -> sparse.csr_array:
    table = table.rows(~table.is_comment())
    id_at, name_at, value_at = (at or 0 for at in _positions(table, layout))
    names = pc.unique(table.column(name_at)).sort()
    with errors_about(table.path):
        require_shape(features=len(names))
    rows, columns = numbers_of(table.column(id_at), ids), numbers_of(table.column(name_at), names)
    places = rows.astype(np.int64) * len(names) + columns
    if (repeated := ~np.isin(np.arange(len(places)), np.unique(places, return_index=True)[1])).any():
        raise table.error(table.first(repeated), "this node has a value for this feature already")
    found = read_features(table, {"value": value_at}, Hints(layout.declared.get("decimal")))
    if [one.kind for one in found] != ["number"]:
        raise GtbenchError(f"{table.path}: each value must be one number")
    if np.isnan(values := found[0].values[found[0].codes]).any():
        raise table.error(table.first(np.isnan(values)), "the value is missing; leave the line out if it is zero")
    return sparse.csr_array((values, (rows, columns)), (len(ids), len(names)))
