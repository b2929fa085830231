"""Graphs that arrive as arrays: `.npz` files, never with pickle, and PyG `Data`."""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gtbench._messages import GtbenchError
from gtbench.data.graph import TEST, TRAIN, VALIDATION, GraphData
from gtbench.data.limits import require_bytes, require_shape

_PARTS = {"train": TRAIN, "val": VALIDATION, "test": TEST}
_CSR_PIECES = ("data", "indices", "indptr", "shape")


def read_npz(paths: list[Path]) -> GraphData:
    path = paths[0]
    try:
        with zipfile.ZipFile(path) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return _from_csr(arrays) if "adj_indptr" in arrays else _from_dense(arrays)
    except GtbenchError as error:
        raise GtbenchError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise GtbenchError(f"{path} is not an .npz archive, or is damaged") from None
    except (ValueError, TypeError) as error:
        cause = "it holds pickled objects, which are never loaded" if "pickle" in str(error) else error
        raise GtbenchError(f"{path}: {cause}") from None


def from_pyg(data: Any) -> GraphData:
    """Masks are optional, and hold one split or one column a split, as in PyG's own datasets."""
    if missing := [name for name in ("x", "edge_index", "y") if getattr(data, name, None) is None]:
        raise GtbenchError(f"a dataset is a name, a path or a PyG Data; this one has no {', '.join(missing)}")
    features, edges, labels = (tensor.detach().cpu().to_dense() for tensor in (data.x, data.edge_index, data.y))
    masks = {part: getattr(data, f"{part}_mask", None) for part in _PARTS}
    given = _given({part: mask.cpu().numpy().T for part, mask in masks.items() if mask is not None}, len(labels))
    require_shape(*features.shape[:2])
    return GraphData.build(features.float().numpy(), edges.numpy().T, labels.squeeze(-1).numpy(), given=given)


def _from_csr(arrays: Any) -> GraphData:
    _require(arrays, [f"{prefix}_{piece}" for prefix in ("adj", "attr") for piece in _CSR_PIECES] + ["labels"])
    require_shape(*arrays["attr_shape"])
    matrices = []
    for prefix in ("attr", "adj"):
        *pieces, shape = (arrays[f"{prefix}_{piece}"] for piece in _CSR_PIECES)
        matrices.append(sparse.csr_array(tuple(pieces), tuple(shape)))
        matrices[-1].check_format()
    labels, names = arrays["labels"], None
    with suppress(ValueError):  # pickled names are never loaded, and the classes keep their numbers
        names = arrays.get("class_names")
    if names is not None and len(names) <= labels.max():
        raise GtbenchError(f"class_names has {len(names)} names, but the labels go up to {labels.max()}")
    return GraphData.build(matrices[0], np.stack(matrices[1].nonzero(), axis=1), labels, class_names=names)


def _from_dense(arrays: Any) -> GraphData:
    _require(arrays, ["node_features", "node_labels", "edges"])
    features, labels = arrays["node_features"], arrays["node_labels"]
    require_shape(*features.shape[:2])
    masks = {part: arrays[f"{part}_masks"] for part in _PARTS if f"{part}_masks" in arrays}
    return GraphData.build(features, arrays["edges"], labels, given=_given(masks, len(labels)))


def _require(arrays: Any, names: list[str]) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise GtbenchError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays) or 'nothing'}")


def _given(masks: dict[str, np.ndarray], count: int) -> np.ndarray | None:
    if not masks:
        return None
    if missing := [part for part in _PARTS if part not in masks]:
        raise GtbenchError(f"a given split needs train, val and test masks; the {missing[0]} mask is missing")
    rows = [np.atleast_2d(masks[part]) for part in _PARTS]
    splits = max(map(len, rows))
    if any(mask.shape not in ((1, count), (splits, count)) or not np.isin(mask, (0, 1)).all() for mask in rows):
        raise GtbenchError(f"each mask must hold true or false for all {count} nodes, for the same number of splits")
    stacked = np.stack(np.broadcast_arrays(*rows)).astype(np.int8)
    if (overlap := stacked.sum(axis=0) > 1).any():
        number, node = np.argwhere(overlap)[0]
        raise GtbenchError(f"node {node} is in two parts of given split {number}")
    return np.tensordot(list(_PARTS.values()), stacked, axes=1)
