"""Eigenpairs of the normalised Laplacian Λ = I − S, the same on every call."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh

from gtbench._machine import require_memory
from gtbench.data.cache import Arrays
from gtbench.nn.graph import Graph
from gtbench.nn.layers.operators import normalised
from gtbench.nn.precompute import approximate
from gtbench.nn.precompute.order import renumbered, shuffled_order

# One decomposition serves every positional encoding up to this size.
_CACHED_SMALLEST = 16
# Lanczos pays only where it is asked for a small part of the spectrum.
_LANCZOS_RATIO = 8


def eigenpairs(graph: Graph, smallest: int, largest: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The `smallest` lowest and the `largest` highest eigenvalues in ascending order, and their unit eigenvectors.

    Λ is decomposed one connected component at a time. Equal eigenvalues are ordered by component, the largest first
    and equal ones at random, and each vector's largest entry is positive.
    """
    low = smallest if largest else max(smallest, _CACHED_SMALLEST)
    low, high = (graph.num_nodes, 0) if low + largest >= graph.num_nodes else (low, largest)
    # The solver holds about three float64 copies of the vectors.
    require_memory(3 * 8 * graph.num_nodes * (low + high), f"finding {low + high:,} eigenvectors")
    found = graph._on_disk("spectrum", [low, high], lambda: _decompose(graph._adjacency, low, high))
    return found["values"][: smallest + largest], found["vectors"][:, : smallest + largest]


def _decompose(adjacency: sparse.csr_array, low: int, high: int) -> Arrays:
    nodes = adjacency.shape[0]
    shuffled = shuffled_order(nodes)
    _, component = csgraph.connected_components(renumbered(adjacency, shuffled), directed=False)
    sizes = np.bincount(component)
    order = shuffled[np.lexsort((component, -sizes[component]))]
    laplacian = sparse.csr_array(sparse.eye_array(nodes) - normalised(adjacency, "symmetric", 0))[order][:, order]
    pairs, start = [], 0
    for size in np.sort(sizes)[::-1]:
        block = slice(start, start + size)
        values, vectors = _decompose_component(laplacian[block, block], low, high)
        pairs += [(value, order[block], vector) for value, vector in zip(values, vectors.T, strict=True)]
        start += size
    pairs.sort(key=lambda pair: round(pair[0], 9))
    pairs = pairs[:low] + pairs[len(pairs) - high :]
    vectors = np.zeros((len(pairs), nodes), np.float32)
    for row, (_, members, vector) in zip(vectors, pairs, strict=True):
        row[members] = vector * np.sign(vector[np.abs(vector).round(9).argmax()])
    return {"values": np.array([round(pair[0], 9) for pair in pairs], np.float32), "vectors": vectors.T.copy()}


def _decompose_component(laplacian: sparse.csr_array, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    size = laplacian.shape[0]
    if size <= _LANCZOS_RATIO * (low + high):
        return linalg.eigh(laplacian.toarray(), overwrite_a=True, driver="evd")
    if size > approximate.EXACT_UP_TO:
        adjacency = sparse.csr_array(sparse.eye_array(size) - laplacian)
        ends = [
            (sign, *approximate.leading_eigenpairs(sign * adjacency, count))
            for sign, count in ((1, low), (-1, high))
            if count
        ]
        return np.concatenate([1 - sign * values for sign, values, _ in ends]), np.hstack([end[2] for end in ends])
    # ARPACK's tolerance is relative to the eigenvalue, so the spectrum is moved away from zero.
    shifted = laplacian + sparse.eye_array(size)
    start = np.random.RandomState(0).standard_normal(size)
    found = [
        eigsh(shifted, count, which=end, v0=start, tol=1e-9, ncv=min(size, max(2 * count + 1, 64)))
        for count, end in ((low, "SA"), (high, "LA"))
        if count
    ]
    return np.concatenate([values for values, _ in found]) - 1, np.hstack([vectors for _, vectors in found])
