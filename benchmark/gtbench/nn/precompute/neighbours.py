"""Top-k searches over all pairs of nodes, in blocks, so that no n × n matrix exists."""

from collections.abc import Iterator

import torch
from scipy import sparse
from torch import Tensor

from gtbench._machine import require_memory
from gtbench.data.cache import Arrays
from gtbench.nn.graph import Graph
from gtbench.nn.layers.dense import product
from gtbench.nn.layers.features import SPARSE_COST, Features
from gtbench.nn.layers.hops import smooth
from gtbench.nn.layers.operators import normalised
from gtbench.nn.layers.sparse import SparseMatrix
from gtbench.nn.precompute import approximate
from gtbench.nn.precompute.approximate import CPU
from gtbench.nn.precompute.order import shuffled_order

BLOCK = 128
# One search serves every k up to this.
CACHED_NEIGHBOURS = 24


def most_similar(graph: Graph, count: int, *, cosine: bool, hops: int = 0, restart: float = 0) -> Tensor:
    """n × count: each node's most similar other nodes in the smoothed features. Ties are broken at random."""
    wanted = min(max(count, CACHED_NEIGHBOURS), graph.num_nodes - 1)

    def search() -> Arrays:
        operator = SparseMatrix(normalised(graph._adjacency, "symmetric", 1), CPU, symmetric=True)
        if graph.num_nodes > approximate.EXACT_UP_TO:
            return {"nodes": approximate.nearest(graph._features, operator, wanted, cosine, hops, restart)}
        # Allocated first: small results kept between the large blocks would stop the heap from reusing them.
        found = torch.empty(graph.num_nodes, wanted, dtype=torch.int32)
        order = torch.from_numpy(shuffled_order(graph.num_nodes))
        for start, scores in _similarity_blocks(graph, operator, cosine, hops, restart):
            scores.diagonal(start).fill_(-torch.inf)
            found[start : start + BLOCK] = top_columns(scores, wanted, order, start)
        return {"nodes": found.numpy()}

    settings = [graph._scaling, wanted, cosine, hops, float(restart) if hops else 0.0]
    return torch.from_numpy(graph._on_disk("similar", settings, search)["nodes"][:, :count]).long().to(graph.device)


def top_columns(scores: Tensor, count: int, order: Tensor, start: int) -> Tensor:
    """The `count` largest columns of rows start, start + 1, … of a square matrix, in order.

    Ties follow the permutation `order`. Each row enters it at another place, so that no node wins all ties.
    """
    values, columns = scores.topk(min(count + 1, scores.shape[1]))
    tied = (values[:, 1:] == values[:, :-1]).any(dim=1)
    if tied.any():
        places = (order - order[start : start + len(scores)][tied, None]) % len(order)
        # One integer that sorts like (score, -place). Adding zero turns -0.0 into 0.0.
        bits = (scores[tied] + 0.0).view(torch.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long().bitwise_left_shift_(32).sub_(places)
        columns[tied] = keys.topk(columns.shape[1]).indices
    return columns[:, :count]


def unit_columns(size: int, start: int, stop: int) -> Tensor:
    """Columns start..stop of the size × size identity."""
    block = torch.zeros(size, stop - start)
    block.diagonal(-start).fill_(1)
    return block


def _similarity_blocks(
    graph: Graph, operator: SparseMatrix, cosine: bool, hops: int, restart: float
) -> Iterator[tuple[int, Tensor]]:
    """Rows of H Hᵀ, for H = smooth(X). A row's own norm does not change its order, so only columns are divided."""
    nodes, width = graph._features.shape
    features = Features(graph._features, CPU)
    starts = range(0, nodes, BLOCK)
    through_factors = 3 * (features.cost + SPARSE_COST * hops * len(operator.values))
    if through_factors < nodes * width:
        # H = P X with a symmetric P, and both are sparse: H Hᵀ = P X Xᵀ P, without H ever being whole.
        transposed = Features(sparse.csr_array(graph._features.T), CPU)

        def rows(start: int) -> Tensor:
            units = unit_columns(nodes, start, min(start + BLOCK, nodes))
            return transposed.project(smooth(operator, units, hops, restart))

        norms = torch.empty(nodes) if cosine else None
        if norms is not None:
            for start in starts:
                norms[start : start + BLOCK] = rows(start).square().sum(dim=0).sqrt()
        blocks = (smooth(operator, features.project(rows(start)), hops, restart).T.contiguous() for start in starts)
    else:
        require_memory(3 * 4 * nodes * width, "the similarity search")
        smoothed = smooth(operator, torch.from_numpy(graph._features.toarray()), hops, restart)
        norms = smoothed.norm(dim=1) if cosine else None
        blocks = (product(smoothed[start : start + BLOCK], smoothed.T) for start in starts)
    for start, scores in zip(starts, blocks, strict=True):
        yield start, scores if norms is None else scores.div_(norms.clamp(min=torch.finfo().tiny))
