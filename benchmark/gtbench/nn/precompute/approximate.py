"""Set-up for graphs on which the exact methods, whose cost is quadratic, would take too long. All of it is seeded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from gtbench._machine import require_memory
from gtbench.nn import kernels
from gtbench.nn.layers.dense import linear, product
from gtbench.nn.layers.hops import smooth
from gtbench.nn.layers.sparse import SparseMatrix
from gtbench.nn.precompute.order import shuffled_order

EXACT_UP_TO = 40_000  # nodes
CPU = torch.device("cpu")

_INDEXED_WIDTH, _LIST_SIZE, _LISTS_PROBED, _CANDIDATES, _TRAINING_POINTS_A_LIST = 256, 400, 32, 192, 40
_ROWS_AT_ONCE, _QUERIES_AT_ONCE = 8192, 1024
# A higher degree between two orthogonalisations would let the leading vector drown the others in float32.
_DEGREE, _ROUNDS, _SPARE_VECTORS = 8, 8, 8
_PUSH_TOLERANCE = 1e-4


def nearest(
    features: sparse.csr_array, operator: SparseMatrix, count: int, cosine: bool, hops: int, restart: float
) -> np.ndarray:
    """Candidates from a faiss index of compressed vectors, ranked by their exact similarity."""
    (nodes, width), candidates = features.shape, max(_CANDIDATES, 2 * count)
    require_memory(4 * nodes * (2 * candidates + 4 * min(width, _INDEXED_WIDTH)), "the similarity search")

    def smoothed(block: np.ndarray) -> Tensor:
        return smooth(operator, torch.from_numpy(block), hops, restart)

    if width <= _INDEXED_WIDTH:
        vectors = smoothed(features.toarray())
        blocks: Iterator[Tensor] = iter([vectors])
    else:  # a random projection keeps inner products nearly as they are
        directions = np.random.RandomState(0).standard_normal((width, _INDEXED_WIDTH)).astype(np.float32)
        vectors, by_column = smoothed(features @ directions), features.tocsc()
        starts = range(0, width, _INDEXED_WIDTH)
        blocks = (smoothed(by_column[:, start : start + _INDEXED_WIDTH].toarray(order="C")) for start in starts)
    found = _candidates(torch.nn.functional.normalize(vectors) if cosine else vectors, candidates, cosine)
    scores, squares = torch.zeros(found.shape), torch.zeros(nodes)
    pointers = np.arange(_ROWS_AT_ONCE + 1, dtype=np.int32) * found.shape[1]
    for block in blocks:
        squares += block.square().sum(dim=1)
        for rows in _row_slices(nodes, _ROWS_AT_ONCE):
            products = torch.empty_like(scores[rows])
            kernels.run("sampled_product", pointers, found[rows].flatten(), block[rows], block, products.view(-1))
            scores[rows] += products
    norms = squares.sqrt().clamp(min=torch.finfo().tiny) if cosine else torch.ones(nodes)
    best = torch.empty(nodes, count, dtype=torch.int32)
    for rows in _row_slices(nodes, _ROWS_AT_ONCE):
        ranked = scores[rows] / norms[found[rows]]
        ranked[found[rows] == torch.arange(rows.start, rows.stop)[:, None]] = -torch.inf
        best[rows] = found[rows].gather(1, ranked.topk(count).indices)
    return best.numpy()


def _candidates(vectors: Tensor, count: int, cosine: bool) -> Tensor:
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned

    # The index gives ties to its earlier rows, so it gets them in a shuffled order.
    order, nodes = shuffled_order(len(vectors)), len(vectors)
    rows = torch.nn.functional.pad(vectors, (0, vectors.shape[1] % 2)).numpy()[order]
    lists, width = max(1, nodes // _LIST_SIZE), rows.shape[1]
    metric = faiss.METRIC_L2 if cosine else faiss.METRIC_INNER_PRODUCT
    plain: Any = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4np", metric)
    plain.by_residual = False
    plain.train(rows[: max(1000, _TRAINING_POINTS_A_LIST * lists)])
    # Comparing each row with each list's centre grows with the square of the size, so it is done once for both uses.
    probed = _nearest_lists(rows, plain.quantizer.reconstruct_n(0, lists), cosine)
    add_preassigned(plain, rows, probed[:, 0].astype(np.int64))
    index: Any = faiss.IndexIVFPQFastScan(plain)
    index.nprobe = probed.shape[1]
    # Rows of one list probe many of the same lists, which then stay in the cache.
    found, by_list = np.empty((nodes, min(count, nodes)), np.int32), np.argsort(probed[:, 0], stable=True)
    for part in _row_slices(nodes, _QUERIES_AT_ONCE):
        asking = by_list[part]
        places = index.search_preassigned(rows[asking], found.shape[1], probed[asking].astype(np.int64), None)[1]
        for row in np.flatnonzero((places < 0).any(axis=1)):  # the probed lists held too few: any others will do
            others = (asking[row] + np.arange(2 * found.shape[1])) % nodes
            lacking = places[row] < 0
            places[row, lacking] = others[~np.isin(others, places[row])][: lacking.sum()]
        found[order[asking]] = order[places]
    return torch.from_numpy(found)


def _nearest_lists(rows: np.ndarray, centres: np.ndarray, by_distance: bool) -> np.ndarray:
    """The lists that each row probes, the best first: by distance from their centres, or else by inner product."""
    probed = np.empty((len(rows), min(_LISTS_PROBED, len(centres))), np.int32)
    weight = torch.from_numpy(-centres.T.copy()).T
    bias = weight.square().sum(dim=1) / 2 if by_distance else None
    for part in _row_slices(len(rows), _QUERIES_AT_ONCE):
        costs = linear(torch.from_numpy(rows[part]), weight, bias).numpy()
        best = costs.argpartition(probed.shape[1] - 1, axis=1)[:, : probed.shape[1]]
        probed[part] = np.take_along_axis(best, np.take_along_axis(costs, best, axis=1).argsort(axis=1), axis=1)
    return probed


def leading_eigenpairs(matrix: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest of a symmetric matrix whose spectrum lies in [−1, 1], by a fixed number of Chebyshev filters.

    Eigenvalues that stand apart converge. Among a crowd of nearly equal ones, the vectors are mixtures.
    """
    operator, width = SparseMatrix(matrix, CPU, symmetric=True), -(-(count + _SPARE_VECTORS) // 8) * 8
    start = torch.randn(matrix.shape[0], width, generator=torch.Generator().manual_seed(0))
    values, vectors = _ritz_pairs(operator, start)
    for _ in range(_ROUNDS):
        # The polynomial stays within ±1 from −1 to the lowest value found, and grows fastest above it.
        centre, radius = (values[0] - 1) / 2, max((values[0] + 1) / 2, 0.5)
        earlier, vectors = vectors, (operator @ vectors).sub_(vectors, alpha=centre).div_(radius)
        for _ in range(_DEGREE - 1):
            following = (operator @ vectors).sub_(vectors, alpha=centre).mul_(2 / radius).sub_(earlier)
            earlier, vectors = vectors, following
        values, vectors = _ritz_pairs(operator, vectors)
    return values[-count:], vectors[:, -count:].numpy()


def _ritz_pairs(operator: SparseMatrix, vectors: Tensor) -> tuple[np.ndarray, Tensor]:
    """The best approximations within the span of `vectors`, in ascending order."""
    for _ in range(2):  # the second pass removes the rounding of the first
        gram = sum(product(part.T, part).numpy() for part in map(Tensor.double, vectors.split(_ROWS_AT_ONCE)))
        squares, axes = linalg.eigh(gram)
        vectors = product(vectors, torch.from_numpy(axes / np.sqrt(squares.clip(1e-14 * squares[-1]))).float())
    values, rotation = linalg.eigh(product(vectors.T, operator @ vectors).double().numpy())
    return values, product(vectors, torch.from_numpy(rotation).float())


def fill_pagerank(walk: sparse.csr_array, nodes: np.ndarray, scores: np.ndarray, restart: float) -> None:
    """Each source's top scores. Mass goes on from a node only where each neighbour would get a share worth having."""
    degrees, size = np.diff(walk.indptr), walk.shape[0]
    walk = ((1 - restart) * walk).astype(np.float32)
    for rows in _row_slices(len(nodes), _ROWS_AT_ONCE):
        total = frontier = restart * sparse.eye_array(rows.stop - rows.start, size, k=rows.start, format="csr")
        while frontier.nnz:
            frontier = frontier @ walk
            total = total + frontier
            frontier.data[frontier.data < _PUSH_TOLERANCE * degrees[frontier.indices]] = 0
            frontier.eliminate_zeros()
        for source, first, last in zip(range(rows.start, rows.stop), total.indptr, total.indptr[1:], strict=False):
            reached, mass = total.indices[first:last], total.data[first:last].astype(np.float32)
            # Each source enters the order of ties at another place, so that no node wins them all.
            best = np.lexsort(((reached - source) % size, -mass))[: nodes.shape[1]]
            nodes[source, : len(best)], scores[source, : len(best)] = reached[best], mass[best]


def _row_slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
