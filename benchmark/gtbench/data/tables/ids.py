"""From ids, as text, to node numbers."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError
from gtbench.data.tables.table import Table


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
