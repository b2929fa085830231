"""METIS partitions. They vary with METIS's build, so they are cached."""

import numpy as np

from gtbench.data.cache import Arrays
from gtbench.nn.graph import Graph
from gtbench.nn.precompute.order import renumbered, shuffled_order


def partition(graph: Graph, parts: int, *, recursive: bool) -> np.ndarray:
    """Each node's part, numbered from 0. Parts that METIS leaves empty are dropped."""
    parts = max(1, min(parts, graph.num_nodes // 2))

    def compute() -> Arrays:
        import pymetis

        order = shuffled_order(graph.num_nodes)
        shuffled = renumbered(graph._adjacency, order)
        edges = pymetis.CSRAdjacency(shuffled.indptr.astype(np.int64), shuffled.indices.astype(np.int64))
        found = pymetis.part_graph(parts, edges, recursive=recursive, options=pymetis.Options(seed=1))
        return {"part": np.unique(np.asarray(found.vertex_part)[np.argsort(order)], return_inverse=True)[1]}

    return graph._on_disk("partition", [parts, recursive], compute)["part"]
