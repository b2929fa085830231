"""Graphs in other programs' files. Each format is read by its own library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from gtbench._messages import GtbenchError, errors_about
from gtbench.data.arrays import given_split, split_names
from gtbench.data.cautions import tell_of_matrix, without_label_copies
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.limits import require_bytes, require_shape
from gtbench.data.pyg import from_pyg
from gtbench.data.stand_in import require_no_features

_MATLAB_NAMES = {
    "adjacency": ("network", "a", "homo", "adj", "adjacency", "net", "w"),
    "features": ("attributes", "x", "features", "feature", "attrb", "fea"),
    "labels": ("label", "labels", "gnd", "y", "group"),
}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Around one library call, which may raise anything on a damaged file."""
    try:
        require_bytes(path.stat().st_size)
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise GtbenchError(f"{path} cannot be read as {kind}: {cause}") from None


def read_networkx(path: Path) -> Any:
    import networkx

    kind = path.suffix[1:].lower()
    with reading(path, kind.upper()):
        return getattr(networkx, f"read_{kind}")(path, **({"label": "id"} if kind == "gml" else {}))


def read_torch(path: Path) -> GraphData:
    """No code from the file is run: it may hold tensors, plain values and PyG's `Data`."""
    import pickle

    import torch
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    with (
        reading(path, "a saved PyG Data"),
        torch.serialization.safe_globals([Data, DataEdgeAttr, DataTensorAttr, GlobalStorage]),
    ):
        try:
            data = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError:
            data = None
        if not isinstance(data, Data):
            raise GtbenchError("it holds something else, which is never loaded. Save one Data of tensors alone")
    with errors_about(path):
        return from_pyg(data, path)


def read_matlab(path: Path) -> GraphData:
    with reading(path, "a MATLAB file of version 7 or older"):
        shapes = [shape for _, shape, kind in io.whosmat(path) if kind != "sparse"]
        require_bytes(sum(np.prod(shape, dtype=float) for shape in shapes))
        arrays = {name: one for name, one in io.loadmat(path, spmatrix=False).items() if not name.startswith("__")}
    with errors_about(path):
        return without_label_copies(_from_matlab(path, arrays), path)


def _from_matlab(path: Path, arrays: dict[str, Any]) -> GraphData:
    named = {name.lower(): one for name, one in arrays.items()}
    found: dict[str, Any] = {
        role: next((named[name] for name in names if name in named), None) for role, names in _MATLAB_NAMES.items()
    }
    for role in ("adjacency", "labels"):
        if found[role] is None:
            wanted = ", ".join(_MATLAB_NAMES[role])
            raise GtbenchError(f"it has no {role} under the names {wanted}; it holds {', '.join(arrays) or 'nothing'}")
    for role, array in found.items():
        if array is not None and (array.ndim != 2 or array.dtype.kind not in "biuf"):
            raise GtbenchError(f"its {role} must be a matrix of numbers")
    adjacency, features, labels = found.values()
    labels = _one_class_each(labels.toarray() if sparse.issparse(labels) else labels)
    if adjacency.shape != (len(labels),) * 2:
        raise GtbenchError(f"the adjacency has shape {adjacency.shape}, and there are {len(labels):,} labels")
    if features is None:
        require_no_features(arrays, "If it does, call it X")
    require_shape(len(labels), 0 if features is None else features.shape[1])
    masks = {part: named[name] for part in ("train", "val", "test") for name in split_names(part) if name in named}
    if any(len(labels) not in mask.shape for mask in masks.values()):  # node numbers may count from 0 or from 1
        raise GtbenchError("give its split as masks of true and false, as train_mask, val_mask and test_mask")
    given = given_split(
        {part: mask if mask.shape[1] == len(labels) else mask.T for part, mask in masks.items()}, len(labels)
    )
    tell_of_matrix(path, adjacency)
    return GraphData.build(features, np.stack(adjacency.nonzero(), axis=1), labels, given=given)


def _one_class_each(labels: np.ndarray) -> np.ndarray:
    """From a row, a column, or a column for each class."""
    if 1 in labels.shape:
        return labels.ravel()
    if (several := (labels != 0).sum(axis=1) > 1).any():
        raise GtbenchError(f"node {several.argmax()} has several labels, and gtbench predicts one class for each node")
    return np.where(labels.any(axis=1), labels.argmax(axis=1), UNLABELLED)
