"""METIS partitions. They vary with METIS's build, so they are cached."""

import numpy as np

from gtbench.data.cache import Arrays
from gtbench.nn.graph import Graph


def partition(graph: Graph, parts: int, *, recursive: bool) -> np.ndarray:
    """Each node's part, numbered from 0. Parts that METIS leaves empty are dropped."""
    parts = max(1, min(parts, graph.num_nodes // 2))

    def compute() -> Arrays:
        import pymetis

        edges = pymetis.CSRAdjacency(
            graph._adjacency.indptr.astype(np.int64), graph._adjacency.indices.astype(np.int64)
        )
        found = pymetis.part_graph(parts, edges, recursive=recursive, options=pymetis.Options(seed=1))
        return {"part": np.unique(np.asarray(found.vertex_part), return_inverse=True)[1]}

    return graph._on_disk("partition", [parts, recursive], compute)["part"]
