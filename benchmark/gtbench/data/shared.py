"""A graph that workers share: written once as plain arrays, which each of them maps into memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from gtbench.data.graph import GraphData

_MATRICES = ("features", "adjacency")
_PIECES = ("data", "indices", "indptr")
_ARRAYS = ("labels", "class_names", "given")


@dataclass(frozen=True)
class GraphReference:
    content_hash: str
    source: Path | GraphData | None = None  # a folder of arrays; the graph itself; None on the way to a cluster

    @classmethod
    def of(cls, graph: GraphData) -> GraphReference:
        return cls(graph.content_hash, graph)

    @classmethod
    def write(cls, graph: GraphData, parent: Path) -> GraphReference:
        folder = parent / graph.content_hash
        if folder.exists():
            return cls(graph.content_hash, folder)
        folder.mkdir()
        arrays = {f"{name}_{piece}": getattr(getattr(graph, name), piece) for name in _MATRICES for piece in _PIECES}
        arrays |= {f"{name}_shape": np.array(getattr(graph, name).shape) for name in _MATRICES}
        arrays["has_stand_in"] = np.array([graph.has_stand_in])
        for name, array in (arrays | {name: getattr(graph, name) for name in _ARRAYS}).items():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)
        return cls(graph.content_hash, folder)

    def open(self) -> GraphData:
        assert self.source is not None
        return _mapped(self.source, self.content_hash) if isinstance(self.source, Path) else self.source


def _mapped(folder: Path, content_hash: str) -> GraphData:
    def load(name: str) -> np.ndarray:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

    features, adjacency = (
        sparse.csr_array(tuple(load(f"{name}_{piece}") for piece in _PIECES), tuple(load(f"{name}_shape").tolist()))
        for name in _MATRICES
    )
    labels, names, given = map(load, _ARRAYS)
    ids = np.arange(len(labels))  # no fit reads them
    graph = GraphData(features, adjacency, labels, names, ids, given, has_stand_in=bool(load("has_stand_in")[0]))
    vars(graph)["content_hash"] = content_hash  # spares each worker a pass over all arrays
    return graph
