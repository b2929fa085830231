"""The first layer: a product with the features, in whichever layout is faster."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from scipy import sparse
from torch import Tensor, nn

from gtbench._machine import require_memory
from gtbench.nn.layers.dense import product
from gtbench.nn.layers.masks import dropout
from gtbench.nn.layers.reuse import Recent, SharedStep
from gtbench.nn.layers.sparse import SparseMatrix

if TYPE_CHECKING:
    from gtbench.nn.graph import Graph

# A stored entry of a sparse product costs about as much as this many entries of a dense one.
SPARSE_COST, _SPARSE_COST_ON_A_GPU = 2, 6
# From this share of nonzeros, a dropout mask covers every cell. It fixes a seed's masks, whatever the layout.
_MASKED_BY_CELL = 1 / 6
# Checking that a row of the weights is unchanged costs as much as this many entries of a dense product.
_SHARING_COST = 200


class Features:
    """A feature matrix that hides its layout. `features @ weight` multiplies it, and `matrix` is its SciPy form."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.matrix, self.device = matrix, device
        cells = matrix.shape[0] * matrix.shape[1]
        entry_cost = SPARSE_COST if device.type == "cpu" else _SPARSE_COST_ON_A_GPU
        self.cost = min(entry_cost * matrix.nnz, cells)  # of a product, for each column
        self._stored = (
            SparseMatrix(matrix, device) if self.cost < cells else torch.from_numpy(matrix.toarray()).to(device)
        )
        self._by_cell = matrix.nnz >= _MASKED_BY_CELL * cells
        self._subsets: Recent[Features] = Recent()

    def project(self, weight: Tensor, probability: float = 0) -> Tensor:
        """Drop_p(X) W. Dropping a zero changes nothing, so the sparse layout masks its stored values alone."""
        if isinstance(self._stored, SparseMatrix):
            return self._stored.dropped_product(weight, probability, self._by_cell)
        return product(dropout(self._stored.to(weight.dtype), probability), weight)

    def __matmul__(self, weight: Tensor) -> Tensor:
        return self.project(weight)

    def _column_blocks(self, width: int) -> Iterator[Tensor]:
        """Dense, from left to right."""
        if isinstance(self._stored, Tensor):
            yield from self._stored.split(width, dim=1)
            return
        by_column = self.matrix.tocsc()
        for start in range(0, by_column.shape[1], width):
            yield torch.from_numpy(by_column[:, start : start + width].toarray(order="C")).to(self.device)

    def rows(self, nodes: Tensor) -> Features:
        index = nodes.cpu().numpy()
        return self._subsets(index.tobytes(), lambda: Features(self.matrix[index], self.device))


class FeatureLinear(nn.Module):
    """Lin(Drop_p(X)): `torch.nn.Linear` on the graph's features, without making sparse ones dense.

    `weight` is d × width, the transpose of torch's. Call it with no argument for all nodes, or with node indices.
    """

    def __init__(self, graph: Graph | Features, width: int, *, bias: bool = True, dropout: float = 0.0) -> None:
        super().__init__()
        self._features = graph if isinstance(graph, Features) else graph.features
        self._probability, self._shared = dropout, SharedStep()
        nodes, inputs = self._features.matrix.shape
        require_memory(4 * width * (5 * inputs + 2 * nodes), f"a first layer of width {width:,}")
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(inputs, width).uniform_(-bound, bound))
        self.bias: Tensor  # None without one, as in torch
        self.register_parameter("bias", nn.Parameter(torch.empty(width).uniform_(-bound, bound)) if bias else None)

    def product(self, nodes: Tensor | None = None) -> Tensor:
        """Without the bias, which must come after any propagation: the rows of Â do not sum to 1."""
        features = self._features if nodes is None else self._features.rows(nodes)
        if nodes is None and not self._probability and features.cost > _SHARING_COST * len(self.weight):
            (shared,) = self._shared(self.weight, lambda: [features.project(self.weight)])
            return shared if torch.is_grad_enabled() else shared.clone()  # the kept value must stay as it is
        return features.project(self.weight, self._probability if self.training else 0)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        return self.product(nodes) if self.bias is None else self.product(nodes) + self.bias
