"""Projected hop tokens: project first and propagate the narrow result, or store the wide tokens if that is cheaper."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gtbench.nn.features import SPARSE_COST, FeatureLinear, Features
from gtbench.nn.graph import Graph
from gtbench.nn.operators import adjacency
from gtbench.nn.sparse import SparseMatrix

Value = TypeVar("Value")
_STORED_BYTES = 2**29
_COLUMNS_AT_ONCE = 128


class SharedStep(Generic[Value]):
    """Validation and the next training step see the same weights, so a function of them alone is computed once."""

    def __init__(self) -> None:
        self._kept: tuple[Tensor, Value] | None = None

    def __call__(self, weight: Tensor, compute: Callable[[], Value]) -> Value:
        kept, self._kept = self._kept, None
        if kept is not None and kept[0].dtype == weight.dtype and torch.equal(kept[0], weight):
            snapshot, value = kept
        else:
            with torch.enable_grad():
                snapshot, value = None, compute()
        if not torch.is_grad_enabled():  # a backward pass frees the graph, so a training step's value is not kept
            self._kept = (weight.detach().clone() if snapshot is None else snapshot, value)
        return value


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


class HopTokens(nn.Module):
    """Lin(Ψ_k) for k = 0..hops, with Ψ_k = Â^k X or the Chebyshev terms of S. `extra` columns are appended to X."""

    def __init__(
        self, graph: Graph, width: int, hops: int, *, chebyshev: bool = False, extra: np.ndarray | None = None
    ) -> None:
        super().__init__()
        features = None
        if extra is not None and extra.shape[1]:
            features = Features(sparse.hstack([graph._features, sparse.csr_array(extra)], "csr"), graph.device)
        self.linear = FeatureLinear(graph, width, _features=features)
        self._operator = adjacency(graph, loops=0 if chebyshev else 1)
        self._hops, self._chebyshev = hops, chebyshev
        self._shared: SharedStep[list[Tensor]] = SharedStep()

    def forward(self, nodes: Tensor) -> Tensor:
        """batch × (hops + 1) × width"""
        if self._storing_is_cheaper(len(nodes)):
            tokens = self._wide_tokens.index_select(0, nodes).to(self.linear.weight.dtype) @ self.linear.weight
        else:
            tokens = torch.stack([term.index_select(0, nodes) for term in self.projected_terms()], dim=1)
        return tokens + self.linear.bias

    def projected_terms(self) -> list[Tensor]:
        """Ψ_k W for all nodes, without the bias."""
        return self._shared(self.linear.weight, lambda: list(self._terms(self.linear.product())))

    def _terms(self, z: Tensor) -> Iterator[Tensor]:
        return polynomial_terms(self._operator, z, self._hops, self._chebyshev)

    def _storing_is_cheaper(self, batch: int) -> bool:
        features = self.linear._features
        nodes, inputs = features.matrix.shape
        entries_a_node = (self._hops + 1) * inputs
        propagation = features.cost + SPARSE_COST * self._hops * (len(self._operator.values) + 2 * nodes)
        return 4 * nodes * entries_a_node <= _STORED_BYTES and 2 * batch * entries_a_node < propagation

    @cached_property
    def _wide_tokens(self) -> Tensor:
        features = self.linear._features
        nodes, inputs = features.matrix.shape
        tokens = torch.empty(nodes, self._hops + 1, inputs, device=features.device)
        by_column = features.matrix.tocsc()
        for start in range(0, inputs, _COLUMNS_AT_ONCE):
            columns = slice(start, start + _COLUMNS_AT_ONCE)
            block = torch.from_numpy(by_column[:, columns].toarray(order="C")).to(features.device)
            for hop, term in enumerate(self._terms(block)):
                tokens[:, hop, columns] = term
        return tokens
