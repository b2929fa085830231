"""The folders of OGB and of the TU collection, whose tables have no headers and no ids: a row's place is its node."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from gtbench._messages import GtbenchError, errors_about, notice
from gtbench.data.arrays import given_split
from gtbench.data.cautions import tell_of_direction, without_label_copies
from gtbench.data.graph import GraphData
from gtbench.data.limits import require_shape
from gtbench.data.tables.text import read_text

# The edges, the labels and the features, and the number of the first node.
_LAYOUTS = (
    (r"edge\.csv", r"node-label\.csv", r"node-feat\.csv", 0),
    (r".+_A\.txt", r".+_node_labels\.txt", r".+_node_attributes\.txt", 1),
)


def read_collection(folder: Path) -> GraphData | None:
    """None for any other folder."""
    home = folder / "raw" if (folder / "raw").is_dir() else folder
    for *patterns, first in _LAYOUTS:
        edges_path, labels_path, features_path = (_find(home, pattern) for pattern in patterns)
        if edges_path and labels_path:
            _require_one_graph(home)
            edges, labels = _numbers(edges_path) - first, _numbers(labels_path)
            if labels.shape[1] > 1:
                raise GtbenchError(f"{labels_path}: a node has several labels, and gtbench predicts one class for each")
            features = _numbers(features_path) if features_path else None
            with errors_about(folder):
                given = given_split(_parts(folder / "split"), len(labels))
                graph = GraphData.build(features, edges, labels[:, 0], ids=np.arange(len(labels)) + first, given=given)
            tell_of_direction(edges_path, edges)
            return without_label_copies(graph, features_path)
    return None


def _find(folder: Path, pattern: str) -> Path | None:
    return next((path for path in sorted(folder.glob("*")) if re.fullmatch(rf"{pattern}(\.gz)?", path.name)), None)


def _require_one_graph(home: Path) -> None:
    sizes, owners = _find(home, r"num-node-list\.csv"), _find(home, r".+_graph_indicator\.txt")
    count = len(_numbers(sizes)) if sizes else len(np.unique(_numbers(owners))) if owners else 1
    if count > 1:
        raise GtbenchError(f"{sizes or owners} lists {count:,} graphs, and gtbench classifies the nodes of one")


def _parts(folder: Path) -> dict[str, np.ndarray]:
    kinds = sorted(path for path in folder.glob("*") if path.is_dir())
    if len(kinds) > 1:
        notice(f"{folder} has several splits, and {kinds[0].name} is the one that is read")
    names = {"train": "train", "val": "valid", "test": "test"} if kinds else {}
    paths = {part: _find(kinds[0], rf"{name}\.csv") for part, name in names.items()}
    return {part: _numbers(path).ravel().astype(int) for part, path in paths.items() if path}


def _numbers(path: Path) -> np.ndarray:
    table = read_text(path, lambda cells: False)
    if not len(table):
        raise GtbenchError(f"{path} is empty")
    if (uneven := table.lengths != table.lengths[0]).any():
        raise table.error(table.first(uneven), f"it does not have {table.lengths[0]} values, as the first line does")
    try:
        require_shape(features=table.lengths[0])
        return np.stack([table.column(at).cast(pa.float64()) for at in range(table.lengths[0])], axis=1)
    except (pa.ArrowInvalid, GtbenchError) as error:
        raise GtbenchError(f"{path} must hold numbers alone, within the limits: {error}") from None
