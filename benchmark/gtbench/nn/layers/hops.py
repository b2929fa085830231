"""Projections of propagated features: project first and propagate the narrow result, or store the wide features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gtbench.nn.graph import Graph
from gtbench.nn.layers.dense import product
from gtbench.nn.layers.features import SPARSE_COST, FeatureLinear, Features
from gtbench.nn.layers.operators import adjacency
from gtbench.nn.layers.reuse import Recent, SharedStep
from gtbench.nn.layers.sparse import SparseMatrix

# Propagating for every batch takes room for each node too, so a large graph may store more.
STORED_BYTES, _STORED_BYTES_A_NODE = 1.5 * 2**30, 4096
_COLUMNS_AT_ONCE = 128
# Gathering a stored row costs as much as multiplying it by this many columns.
_GATHER_COST = 80
# Rows of a batch up to this size are kept together, for one product with no gathering.
_KEPT_ENTRIES = 7_000_000


def smooth(operator: SparseMatrix, z: Tensor, hops: int, restart: float = 0) -> Tensor:
    """H ← (1 − restart) M H + restart Z, `hops` times from H = Z."""
    return _Smooth.apply(operator, z, hops, restart) if hops else z


class _Smooth(torch.autograd.Function):
    """A polynomial in M, so its gradient is the same polynomial in Mᵀ, and no step need be kept."""

    @staticmethod
    def forward(context: Any, operator: SparseMatrix, z: Tensor, hops: int, restart: float) -> Tensor:
        context.settings, smoothed = (operator, hops, restart), z
        for _ in range(hops):
            smoothed = operator._product(smoothed, 1 - restart, z if restart else None, restart)
        return smoothed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        operator, hops, restart = context.settings
        return None, _Smooth.apply(operator._transposed, gradients[0].contiguous(), hops, restart), None, None


def polynomial_terms(operator: SparseMatrix, z: Tensor, hops: int, chebyshev: bool = False) -> Iterator[Tensor]:
    """Z, MZ, M²Z, …; or the Chebyshev terms Z, −MZ, −2MΨ_1 − Ψ_0, …"""
    earlier = None
    yield z
    for _ in range(hops):
        following = operator @ z
        if chebyshev:
            following = -following if earlier is None else -2 * following - earlier
        earlier, z = z, following
        yield z


class PropagatedLinear(nn.Module):
    """One linear layer on chosen rows of each Ψ_k(X), where `terms` yields the Ψ_k and is linear in its argument.

    Ψ(X) W = Ψ(XW), and each call takes the side with fewer operations. `hops` products with `operator` give all terms.
    """

    def __init__(
        self, linear: FeatureLinear, terms: Callable[[Tensor], Iterable[Tensor]], operator: SparseMatrix, hops: int
    ) -> None:
        super().__init__()
        self.linear, self._terms, self._shared = linear, terms, SharedStep()
        self._recent: Recent[Tensor] = Recent()
        self._propagation_cost = SPARSE_COST * hops * (len(operator.values) + 2 * operator.pattern.shape[0])

    def rows(self, nodes_by_term: Sequence[Tensor]) -> list[Tensor]:
        """Ψ_k(X)[nodes_k] W for each k, without the bias."""
        weight = self.linear.weight
        if not self._storing_is_cheaper(nodes_by_term):
            return [term.index_select(0, nodes) for term, nodes in zip(self.whole(), nodes_by_term, strict=True)]
        sizes = list(map(len, nodes_by_term))
        wide = (term.index_select(0, nodes) for term, nodes in zip(self._wide_terms, nodes_by_term, strict=True))
        if sum(sizes) * len(weight) > _KEPT_ENTRIES:
            return [product(rows.to(weight.dtype), weight) for rows in wide]
        key = (*sizes, torch.cat(list(nodes_by_term)).cpu().numpy().tobytes())
        return list(product(self._recent(key, lambda: torch.cat(list(wide))).to(weight.dtype), weight).split(sizes))

    def whole(self) -> Sequence[Tensor]:
        """Ψ_k(X) W for all nodes, without the bias."""
        return self._shared(self.linear.weight, lambda: list(self._terms(self.linear.product())))

    def _storing_is_cheaper(self, nodes_by_term: Sequence[Tensor]) -> bool:
        features, width = self.linear._features, self.linear.weight.shape[1]
        nodes, inputs = features.matrix.shape
        # Validation gets the projected terms free, so stored ones take three products to their two.
        stored_cost = 1.5 * sum(map(len, nodes_by_term)) * inputs * (1 + _GATHER_COST / width)
        fits = 4 * nodes * inputs * len(nodes_by_term) <= max(STORED_BYTES, _STORED_BYTES_A_NODE * nodes)
        return fits and stored_cost < features.cost + self._propagation_cost

    @cached_property
    def _wide_terms(self) -> list[Tensor]:
        features = self.linear._features
        (nodes, inputs), wide = features.matrix.shape, list[Tensor]()
        for number, columns in enumerate(features._column_blocks(_COLUMNS_AT_ONCE)):
            blocks = list(self._terms(columns))
            if inputs <= _COLUMNS_AT_ONCE:
                return blocks
            wide = wide or [block.new_empty(nodes, inputs) for block in blocks]
            for term, block in zip(wide, blocks, strict=True):
                term.narrow(1, number * _COLUMNS_AT_ONCE, block.shape[1]).copy_(block)
        return wide


class SmoothedLinear(PropagatedLinear):
    """Lin(Â^hops X), for the nodes that it is called with."""

    def __init__(self, graph: Graph, width: int, hops: int) -> None:
        operator = adjacency(graph)
        super().__init__(FeatureLinear(graph, width), lambda x: [smooth(operator, x, hops)], operator, hops)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.rows([nodes])[0] + self.linear.bias


class HopTokens(PropagatedLinear):
    """Lin(Ψ_k) for k = 0..hops, with Ψ_k = Â^k X or the Chebyshev terms of S. `extra` columns are appended to X."""

    def __init__(
        self, graph: Graph, width: int, hops: int, *, chebyshev: bool = False, extra: np.ndarray | None = None
    ) -> None:
        features = graph.features
        if extra is not None and extra.shape[1]:
            features = Features(sparse.hstack([graph._features, sparse.csr_array(extra)], "csr"), graph.device)
        operator = adjacency(graph, loops=0 if chebyshev else 1)
        linear = FeatureLinear(features, width)
        super().__init__(linear, lambda z: polynomial_terms(operator, z, hops, chebyshev), operator, hops)
        self._hops = hops

    def forward(self, nodes: Tensor, others: Tensor | None = None) -> Tensor:
        """batch × (hops + 1) × width. A row of `others` adds the tokens Lin(X_v), where node n has zero features."""
        if others is None:
            return torch.stack(self.rows([nodes] * (self._hops + 1)), dim=1) + self.linear.bias
        terms = self.whole()
        hops = torch.stack([term.index_select(0, nodes) for term in terms], dim=1)
        with_zeros = nn.functional.pad(terms[0], (0, 0, 0, 1))
        return torch.cat([hops, nn.functional.embedding(others, with_zeros)], dim=1) + self.linear.bias
