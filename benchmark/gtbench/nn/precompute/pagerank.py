"""Each node's top personalised PageRank scores, on the graph with virtual nodes added."""

from collections import defaultdict

import numpy as np
import torch
from scipy import sparse

from gtbench.data.cache import Arrays
from gtbench.nn.graph import Graph
from gtbench.nn.layers.operators import normalised
from gtbench.nn.layers.sparse import SparseMatrix
from gtbench.nn.precompute import approximate
from gtbench.nn.precompute.neighbours import BLOCK, CACHED_NEIGHBOURS, CPU, top_columns, unit_columns
from gtbench.nn.precompute.order import renumbered, shuffled_order

RESTART = 0.85
_TERMS = 8  # the rest of the series sums to 0.15⁹ ≈ 4e-8


def top_pagerank(
    graph: Graph, members: np.ndarray, groups: np.ndarray, count: int, *, push: tuple[float, int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """n × count nodes and their scores, with virtual node n + groups[i] joined to members[i].

    The scores are exact up to `EXACT_UP_TO` nodes, or come from forward push with `push` = (tolerance, cap on pops).
    Where a node reaches too few others, the rest of its scores are 0.
    """
    kept = max(count, CACHED_NEIGHBOURS)

    def compute() -> Arrays:
        links = sparse.csr_array((np.ones(len(members)), (members, groups)), (graph.num_nodes, groups.max() + 1))
        augmented = sparse.block_array([[graph._adjacency, links], [links.T, None]], format="csr")
        # The push visits neighbours in the order of their numbers, so the real nodes are renumbered.
        order = np.concatenate([shuffled_order(graph.num_nodes), np.arange(graph.num_nodes, augmented.shape[0])])
        augmented = renumbered(augmented, order)
        nodes, scores = np.zeros((graph.num_nodes, kept), np.int32), np.zeros((graph.num_nodes, kept), np.float32)
        if push is not None:
            _fill_pushed(augmented, nodes, scores, *push)
        elif graph.num_nodes > approximate.EXACT_UP_TO:
            approximate.fill_pagerank(normalised(augmented, "row", 0), nodes, scores, RESTART)
        else:
            _fill_exact(augmented, nodes, scores)
        rows = np.argsort(order)[: graph.num_nodes]
        return {"nodes": order[nodes[rows]].astype(np.int32), "scores": scores[rows]}

    found = graph._on_disk("pagerank", [members.tolist(), groups.tolist(), kept, push], compute)
    return found["nodes"][:, :count], found["scores"][:, :count]


def _fill_exact(adjacency: sparse.csr_array, nodes: np.ndarray, scores: np.ndarray) -> None:
    """π_u = α Σ_t (1 − α)^t e_uᵀ (D⁻¹A)^t, for a block of sources at a time."""
    size = adjacency.shape[0]
    step = SparseMatrix(sparse.csr_array((1 - RESTART) * normalised(adjacency, "row", 0).T), CPU)
    order = torch.arange(size)
    for start in range(0, len(nodes), BLOCK):
        stop = min(start + BLOCK, len(nodes))
        total = unit_columns(size, start, stop) * RESTART
        for _ in range(_TERMS):
            total = step @ total
            total.diagonal(-start).add_(RESTART)
        total = total.T.contiguous()
        best = top_columns(total, min(nodes.shape[1], size), order, start)
        nodes[start:stop, : best.shape[1]] = best.numpy()
        scores[start:stop, : best.shape[1]] = torch.gather(total, 1, best).numpy()


def _fill_pushed(
    adjacency: sparse.csr_array, nodes: np.ndarray, scores: np.ndarray, tolerance: float, cap: int
) -> None:
    neighbours = np.split(adjacency.indices, adjacency.indptr[1:-1])
    thresholds = RESTART * tolerance * np.diff(adjacency.indptr)
    residual = np.zeros(adjacency.shape[0])
    for source in range(len(nodes)):
        estimates: dict[int, float] = defaultdict(float)
        residual[source], stack = RESTART, [source]
        for _ in range(cap):
            if not stack:
                break
            node = stack.pop()
            mass, residual[node], around = residual[node], 0, neighbours[node]
            estimates[node] += mass
            residual[around] += (1 - RESTART) * mass / max(len(around), 1)
            stack += [other for other in around[residual[around] >= thresholds[around]].tolist() if other not in stack]
        for node in estimates:  # clearing all of it for every source would be quadratic
            residual[neighbours[node]] = 0
        best = sorted(estimates, key=lambda node: (-estimates[node], node))[: nodes.shape[1]]
        nodes[source, : len(best)], scores[source, : len(best)] = best, [estimates[node] for node in best]
