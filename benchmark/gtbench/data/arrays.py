"""Graphs as `.npz` files, never with pickle."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gtbench._files import replacing
from gtbench._messages import GtbenchError, notice
from gtbench.data.archives import DamagedError, read_arrays
from gtbench.data.cautions import tell_of_direction, tell_of_matrix, tell_of_weights, without_label_copies
from gtbench.data.graph import TEST, TRAIN, VALIDATION, GraphData
from gtbench.data.limits import require_bytes, require_shape
from gtbench.data.stand_in import require_no_features

EXPORT_MARK = "gtbench_export"
_STAND_IN_MARK = "gtbench_stand_in"
_STAND_IN_TOLERANCE = 0.01
_WIDEST_IDS = 64  # an array of text gives every id the room of the longest
_PARTS = {"train": TRAIN, "val": VALIDATION, "test": TEST}
_CSR_PIECES = ("data", "indices", "indptr", "shape")


def read_npz(paths: list[Path], is_users: bool = False) -> GraphData:
    with opened_npz(paths[0]) as arrays:
        graph = _from_csr(arrays) if "adj_indptr" in arrays else _from_dense(arrays)
        if not is_users or EXPORT_MARK in arrays:
            return graph
        if "adj_indptr" in arrays:
            tell_of_matrix(paths[0], _matrix(arrays, "adj"))
        else:
            tell_of_direction(paths[0], arrays["edges"].reshape(-1, 2))
            tell_of_weights(paths[0], *(one for name, one in arrays.items() if "weight" in name))
        return without_label_copies(graph, paths[0])


@contextmanager
def opened_npz(path: Path) -> Iterator[dict[str, Any]]:
    """An error in the block gets the file's name."""
    try:
        yield read_arrays(path, require_bytes)
    except GtbenchError as error:
        raise GtbenchError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise GtbenchError(f"there is no file {path}") from None
    except DamagedError:
        raise GtbenchError(f"{path} is not an .npz archive, or is damaged") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise GtbenchError(f"{path}: {error}") from None


def write_npz(path: Path, graph: GraphData, splits: Sequence[Sequence[np.ndarray]]) -> None:
    """With each split's training, validation and test nodes as its given splits."""
    matrices, nodes = {"adj": graph.adjacency, "attr": graph.features}, np.arange(len(graph.labels))
    arrays = {f"{name}_{piece}": getattr(matrix, piece) for name, matrix in matrices.items() for piece in _CSR_PIECES}
    for part, members in zip(_PARTS, zip(*splits, strict=True), strict=True):
        arrays[f"{part}_masks"] = [np.isin(nodes, own) for own in members]
    arrays |= {"labels": graph.labels, "class_names": graph.class_names, EXPORT_MARK: 1}
    if max(map(len, ids := graph.ids.tolist())) <= _WIDEST_IDS:
        arrays["node_ids"] = np.array(ids)
    else:
        arrays["node_ids_json"] = np.frombuffer(json.dumps(ids).encode(), np.uint8)
    if graph.has_stand_in:
        arrays[_STAND_IN_MARK] = 1
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _from_csr(arrays: Any) -> GraphData:
    prefixes = ["adj", "attr"] if any(f"attr_{piece}" in arrays for piece in _CSR_PIECES) else ["adj"]
    _require(arrays, [f"{prefix}_{piece}" for prefix in prefixes for piece in _CSR_PIECES] + ["labels"])
    if "attr" in prefixes:
        require_shape(*arrays["attr_shape"])
    else:
        require_no_features(arrays, "If it does, save them as attr_data, attr_indices, attr_indptr and attr_shape")
        require_shape(arrays["labels"].size)
    matrices = {prefix: _matrix(arrays, prefix) for prefix in prefixes}
    labels, names = arrays["labels"], arrays.get("class_names")  # with pickled names, the classes keep their numbers
    ids = arrays.get("node_ids") if EXPORT_MARK in arrays else None
    ids = json.loads(arrays["node_ids_json"].tobytes()) if "node_ids_json" in arrays else ids
    if ids is not None and len(ids) != labels.size:
        raise GtbenchError(f"it has {len(ids):,} node ids for {labels.size:,} labels")
    edges, given = np.stack(matrices["adj"].nonzero(), axis=1), _split_in(arrays, labels.size)
    graph = GraphData.build(matrices.get("attr"), edges, labels, class_names=names, ids=ids, given=given)
    if _STAND_IN_MARK in arrays:
        # An exported stand-in is still the stand-in, and keeps its graph's hash, unless someone has changed it.
        bare = GraphData.build(None, edges, labels, class_names=names, ids=ids, given=given)
        ours, theirs = bare.features, graph.features
        if ours.shape == theirs.shape and abs(ours - theirs).max() < _STAND_IN_TOLERANCE:
            return bare
    return graph


def _matrix(arrays: Any, prefix: str) -> sparse.csr_array:
    *pieces, shape = (arrays[f"{prefix}_{piece}"] for piece in _CSR_PIECES)
    (matrix := sparse.csr_array(tuple(pieces), tuple(shape))).check_format()
    return matrix


def _from_dense(arrays: Any) -> GraphData:
    _require(arrays, ["node_labels", "edges"])
    _require(arrays, ["node_features"] if "node_features" in arrays else [])
    features, labels = arrays.get("node_features"), arrays["node_labels"]
    if features is None:
        require_no_features(arrays, "If it does, call it node_features")
        require_shape(labels.size)
    else:
        require_shape(*features.shape[:2])
    return GraphData.build(features, arrays["edges"], labels, given=_split_in(arrays, labels.size))


def _split_in(arrays: Any, count: int) -> np.ndarray | None:
    names = {part: next((name for name in split_names(part) if name in arrays), None) for part in _PARTS}
    _require(arrays, list(filter(None, names.values())))
    return given_split({part: arrays[name] for part, name in names.items() if name}, count)


def split_names(part: str) -> list[str]:
    """What the array that holds this part of a split may be called."""
    spellings = (part, "valid", "validation") if part == "val" else (part,)
    kinds = ("masks", "mask", "idx", "index", "indices", "ids", "nodes")
    return [either for name in spellings for kind in kinds for either in (f"{name}_{kind}", f"{kind}_{name}")]


def _require(arrays: Any, names: list[str]) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise GtbenchError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays) or 'nothing'}")
    if pickled := [name for name in names if arrays[name] is None]:
        raise GtbenchError(f"{pickled[0]} holds pickled objects, which are never loaded")


def given_split(parts: dict[str, np.ndarray], count: int) -> np.ndarray | None:
    """From each part's node numbers, or its masks with one row a split."""
    if missing := [part for part in _PARTS if part not in parts]:
        if parts:
            notice(
                f"a given split needs train, val and test; without {' and '.join(missing)}, splits are drawn at random"
            )
        return None
    rows = [np.atleast_2d(_as_mask(parts[part], part, count)) for part in _PARTS]
    splits = max(map(len, rows))
    if any(mask.shape not in ((1, count), (splits, count)) or not np.isin(mask, (0, 1)).all() for mask in rows):
        raise GtbenchError(f"each mask must hold true or false for all {count} nodes, for the same number of splits")
    stacked = np.stack(np.broadcast_arrays(*rows)).astype(np.int8)
    if (overlap := stacked.sum(axis=0) > 1).any():
        number, node = np.argwhere(overlap)[0]
        raise GtbenchError(f"node {node} is in two parts of given split {number}")
    return np.tensordot(list(_PARTS.values()), stacked, axes=1)


def _as_mask(nodes: np.ndarray, part: str, count: int) -> np.ndarray:
    if nodes.dtype.kind not in "iu" or nodes.ndim != 1 or (len(nodes) == count and np.isin(nodes, (0, 1)).all()):
        return nodes
    if (outside := (nodes < 0) | (nodes >= count)).any():
        raise GtbenchError(
            f"the {part} part names node {nodes[outside][0]}, but the nodes are numbered 0 to {count - 1}"
        )
    if len(np.unique(nodes)) < len(nodes):
        raise GtbenchError(f"the {part} part is neither a mask for all {count} nodes nor a list of different nodes")
    return np.isin(np.arange(count), nodes)
