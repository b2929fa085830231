"""A networkx graph, whose nodes' attributes are read as a table's columns are."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtbench._messages import GtbenchError, notice
from gtbench.data.cautions import tell_of_weights
from gtbench.data.graph import GraphData
from gtbench.data.tables.graph import graph_of
from gtbench.data.tables.ids import numbers_of
from gtbench.data.tables.nodes import read_nodes
from gtbench.data.tables.roles import Layout
from gtbench.data.tables.table import Table

_ID = "(node)"


def from_networkx(network: Any, path: Path, declared: dict[str, Any]) -> GraphData:
    attributes = [own for _, own in network.nodes(data=True)]
    names = list(
        dict.fromkeys(name for own in attributes for name, value in own.items() if not isinstance(value, dict))
    )
    columns = {str(name): [_as_text(own.get(name)) for own in attributes] for name in names}
    layout = Layout.of(path.parent, declared | {"columns": declared.get("columns", {}) | {"id": _ID}})
    # In GEXF and GML, and wherever else no two nodes share it, `label` is a node's name.
    for name in ("label", "id"):
        if name != layout.columns.get("label") and len(set(columns.get(name, ()))) > max(2, 0.9 * len(attributes)):
            del columns[name]
    if not layout.has(list(columns), "label"):
        raise GtbenchError(
            f"{path}: no attribute of the nodes is called label or class; they have {', '.join(columns) or 'none'}. "
            "Rename one, or name it as label under [columns] in a dataset TOML file"
        )
    table = Table.of_columns(path, {_ID: list(map(str, network)), **columns})

    def edges(ids: pa.Array, order: np.ndarray) -> np.ndarray:
        ends = [str(end) for edge in network.edges() for end in edge]
        tell_of_weights(path, [str(weight) for *_, weight in network.edges(data="weight", default=1)])
        if network.is_directed():
            notice(f"{path}: direction is not used, so its edges count both ways")
        return numbers_of(pa.array(ends, pa.string()), ids).reshape(-1, 2)

    return graph_of(read_nodes(table, table, layout), edges)


def _as_text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    return "" if value is None or value != value else str(list(value) if isinstance(value, tuple) else value).strip()
