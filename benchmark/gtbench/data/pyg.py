"""A graph from PyG's `Data`, in the forms that people build it in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from gtbench._messages import GtbenchError, notice
from gtbench.data.arrays import given_split, split_names
from gtbench.data.cautions import tell_of_direction, tell_of_weights, without_label_copies
from gtbench.data.graph import GraphData
from gtbench.data.limits import require_shape
from gtbench.data.stand_in import require_no_features


def is_dataset(wanted: Any) -> bool:
    return hasattr(type(wanted), "len") and hasattr(type(wanted), "get")


def from_pyg(data: Any, source: object = "this graph") -> GraphData:
    """A split is optional: node numbers, or masks with one split or one column a split, as in PyG's own datasets."""
    if is_dataset(data):
        if len(data) != 1:
            raise GtbenchError(f"this PyG dataset holds {len(data):,} graphs; pass one of them, such as dataset[0]")
        data = data[0]
    if hasattr(type(data), "node_types"):
        raise GtbenchError("this graph has several types of node; pass data.to_homogeneous(), or one type's subgraph")
    links = next(
        (name for name in ("edge_index", "adj_t", "adj") if getattr(data, name, None) is not None), "edge_index"
    )
    if missing := [name for name in (links, "y") if getattr(data, name, None) is None]:
        raise GtbenchError(
            f"a dataset is a name, a path, a PyG Data or a networkx graph; this one has no {', '.join(missing)}"
        )
    labels = _array(data.y, "y")
    labels = labels.toarray() if sparse.issparse(labels) else labels
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim != 1:
        raise GtbenchError(
            f"y has shape {labels.shape}; expected one class for each node. For one-hot rows, take argmax"
        )
    if getattr(data, "x", None) is None:
        require_no_features(data.keys() if hasattr(data, "keys") else (), "If it does, call it x")
        features = np.zeros((len(labels), 0))
    else:
        features = _array(data.x, "x")
    require_shape(*features.shape[:2])
    given = given_split(_parts(data), len(labels))
    graph = GraphData.build(features, edges := _edges(data, links, len(labels)), labels, given=given)
    tell_of_direction(source, edges.reshape(-1, 2), lists_both_ways=True)
    if any(getattr(data, name, None) is not None for name in ("edge_weight", "edge_attr")):
        notice(f"{source}: the edges' weights and attributes are not used")
    return without_label_copies(graph, source)


def _parts(data: Any) -> dict[str, np.ndarray]:
    together = getattr(data, "split_idx", None)  # OGB's form
    listed = {f"{part}_idx": nodes for part, nodes in together.items()} if isinstance(together, Mapping) else {}
    parts = {}
    for part in ("train", "val", "test"):
        for name in split_names(part):
            if part not in parts and (nodes := getattr(data, name, listed.get(name))) is not None:
                parts[part] = _array(nodes, name).T
    return parts


def _edges(data: Any, name: str, nodes: int) -> np.ndarray:
    links = _array(getattr(data, name), name)
    if name != "edge_index":
        if links.shape != (nodes, nodes):
            raise GtbenchError(f"{name} has shape {links.shape}; expected {nodes} × {nodes}")
        tell_of_weights(name, links[links.nonzero()] if isinstance(links, np.ndarray) else links.data)
        return np.stack(links.nonzero(), axis=1)
    if links.size and (links.ndim != 2 or links.shape[0] != 2):
        advice = ". Pass its transpose" if links.shape[-1:] == (2,) else ""
        raise GtbenchError(f"edge_index has shape {links.shape}; expected 2 × m{advice}")
    return links.T


def _array(value: Any, name: str) -> Any:
    """NumPy's or SciPy's form of a tensor, an array or a list."""
    import torch

    if hasattr(value, "to_torch_sparse_coo_tensor"):  # torch_sparse's own type
        value = value.to_torch_sparse_coo_tensor()
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype in (torch.bfloat16, torch.float16) else value
        if value.layout == torch.strided or value.dim() != 2:
            return value.to_dense().numpy()
        entries = value.to_sparse_coo().coalesce()
        return sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(value.shape))
    try:
        return value if sparse.issparse(value) else np.asarray(value)
    except ValueError:
        raise GtbenchError(f"the rows of {name} have different lengths") from None
