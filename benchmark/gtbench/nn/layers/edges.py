"""Multi-head attention over a graph's edges: loops for all heads at once, or else a pattern's operations for each."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gtbench.nn import kernels
from gtbench.nn.layers.dense import product
from gtbench.nn.layers.edge_loops import additive_softmax, edge_mix, edge_scores, edge_softmax
from gtbench.nn.layers.interleaving import LANES, Interleaving
from gtbench.nn.layers.pattern import Pattern

_SLOPE, _FLOOR = 0.2, 1e-6


def additive_attention(edges: Pattern, y: Tensor, scorers: Tensor, heads: int, nodes: Tensor | None) -> Tensor:
    """Σ_j softmax_j(LeakyReLU(u·Y_i + v·Y_j)) Y_j for each head. `scorers` is u and v, and row r is of `nodes[r]`."""
    edges._require(y, edges.shape[1])
    everyone = torch.arange(len(y), device=y.device)
    nodes = everyone if nodes is None else everyone[nodes]

    def one_head(part: Tensor, both: Tensor) -> Tensor:
        own, neighbour = product(part, both.T).T
        return edges.multiply(edges.softmax(functional.leaky_relu(edges.pair_sum(own[nodes], neighbour), _SLOPE)), part)

    if heads > LANES or y.shape[1] % heads or not kernels.handle(y, scorers):
        return torch.cat(list(map(one_head, y.chunk(heads, dim=1), scorers.chunk(heads, dim=1), strict=True)), dim=1)
    layout = Interleaving(y.shape[1], heads)
    terms = product(y, (scorers.T.unsqueeze(2) * layout.membership.unsqueeze(1)).flatten(1))
    return layout.undone(edge_mix(edges, additive_softmax(edges, nodes, terms, _SLOPE), layout(y)))


class EdgeAttention:
    """Σ_j w_ij V_j / (Σ_j w_ij + 1e-6) for each head, with w_ij = exp(Σ Q_i ⊙ K_j ⊙ e, clipped to ±`clip`).

    j runs over the entries of all the patterns `edges`, each of which has its own vector e.
    """

    def __init__(self, edges: Sequence[Pattern], heads: int, clip: float) -> None:
        self.edges, self._heads, self._clip = edges, heads, clip
        if len({one.shape for one in edges}) != 1:
            raise ValueError(f"the patterns must have one shape, not {[one.shape for one in edges]}")
        (_, width), device = edges[0].shape, edges[0].device
        # One pattern holds all entries, row by row. For the scores, each kind of entry has a row of its own.
        order = torch.cat([one.rows for one in edges]).argsort(stable=True)
        columns = torch.cat([one.columns for one in edges])[order].cpu().numpy()
        pointers = np.append(0, torch.stack([one.pointers.diff() for one in edges], dim=1).cpu().numpy().cumsum())
        self._by_kind = Pattern(pointers, columns, width, device)
        self._merged = Pattern(pointers[:: len(edges)], columns, width, device)
        self._by_kind._repeats = self._merged._repeats = True

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, vectors: Tensor) -> Tensor:
        """`vectors` has each pattern's e as a row."""
        tables = (query, key, value, vectors)
        if self._heads > LANES or not kernels.handle(*tables):
            return torch.cat(
                list(map(self._one_head, *(one.chunk(self._heads, dim=1) for one in tables), strict=True)), dim=1
            )
        layout = Interleaving(query.shape[1], self._heads)
        query, key, value, vectors = map(layout, tables)
        scores = edge_scores(self._by_kind, (query.unsqueeze(1) * vectors).flatten(0, 1), key, layout.heads)
        return layout.undone(edge_mix(self._merged, edge_softmax(self._merged, scores, self._clip, _FLOOR), value))

    def _one_head(self, query: Tensor, key: Tensor, value: Tensor, vectors: Tensor) -> Tensor:
        scores = self._by_kind.sample((query.unsqueeze(1) * vectors).flatten(0, 1), key)
        weights = scores.clamp(-self._clip, self._clip).exp()
        return self._merged.multiply(weights, value) / (self._merged.row_sums(weights) + _FLOOR).unsqueeze(1)
