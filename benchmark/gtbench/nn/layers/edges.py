"""Multi-head attention over a pattern's entries: one loop for all heads, or else the pattern's operations for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gtbench.nn import kernels
from gtbench.nn.layers.dense import product
from gtbench.nn.layers.interleaving import LANES, Interleaving
from gtbench.nn.layers.masks import keep_mask
from gtbench.nn.layers.pattern import Pattern

_SLOPE = 0.2


def additive_attention(edges: Pattern, y: Tensor, scorers: Tensor, heads: int, nodes: Tensor | None) -> Tensor:
    """Σ_j softmax_j(LeakyReLU(u·Y_i + v·Y_j)) Y_j for each head. `scorers` is u and v, and row r is of `nodes[r]`."""
    edges._require(y, edges.shape[1])
    everyone = torch.arange(len(y), device=y.device)
    nodes = everyone if nodes is None else everyone[nodes]
    if heads > LANES or not kernels.handle(y, scorers):
        parts = zip(y.chunk(heads, 1), scorers.chunk(heads, 1), strict=True)
        return torch.cat([_additive_head(edges, nodes, *product(part, both.T).T, part) for part, both in parts], 1)
    layout = Interleaving(y.shape[1], heads)
    scores = product(y, (scorers.T.unsqueeze(2) * layout.lanes_of_channels.unsqueeze(1)).flatten(1))
    return layout.undone(_Fused.apply(_Additive(edges, nodes), scores, layout(y)))


def edge_attention(
    edges: Sequence[Pattern], query: Tensor, key: Tensor, value: Tensor, kinds: Tensor, heads: int, clip: float
) -> Tensor:
    """Σ_j w_ij V_j / (Σ_j w_ij + 1e-6) for each head, with w_ij = exp(Σ Q_i ⊙ K_j ⊙ e, clipped to ±`clip`).

    j runs over the entries of all `edges`, and e is that pattern's row of `kinds`.
    """
    attention = DotAttention(edges, heads, clip, floor=1e-6)
    if heads > LANES or not kernels.handle(query, key, value, kinds):
        parts = zip(*(one.chunk(heads, dim=1) for one in (query, key, value, kinds)), strict=True)
        return torch.cat([attention.head(number, *part) for number, part in enumerate(parts)], dim=1)
    layout = Interleaving(query.shape[1], heads)
    attention = DotAttention(edges, layout.heads, clip, floor=1e-6)
    return layout.undone(attention(*map(layout, (query, key, value, kinds))))


def _additive_head(edges: Pattern, nodes: Tensor, own: Tensor, neighbour: Tensor, y: Tensor) -> Tensor:
    return edges.multiply(edges.softmax(functional.leaky_relu(edges.pair_sum(own[nodes], neighbour), _SLOPE)), y)


@dataclass(frozen=True)
class _Additive:
    """On interleaved channels. Each lane is a head of its own, and those of one true head have equal scores."""

    edges: Pattern
    nodes: Tensor
    loops = ("additive_attention", "additive_gradients")

    @property
    def rows(self) -> int:
        return len(self.nodes)

    def arguments(self, scores: Tensor, y: Tensor) -> tuple[Any, ...]:
        return self.edges.pointers, self.edges.columns, self.nodes, scores, y, _SLOPE

    def plain(self, scores: Tensor, y: Tensor) -> Tensor:
        head = partial(_additive_head, self.edges, self.nodes)
        lanes = [head(scores[:, lane], scores[:, LANES + lane], y[:, lane::LANES]) for lane in range(LANES)]
        return torch.stack(lanes, dim=2).flatten(1)


class DotAttention:
    """On interleaved channels. Dropout on the weights is for a single pattern whose rows are equally long."""

    loops = ("dot_attention", "dot_gradients")

    def __init__(
        self, edges: Sequence[Pattern], heads: int, clip: float = math.inf, floor: float = 0, dropout: float = 0
    ) -> None:
        self.edges, self.heads, self.clip, self.floor, self.rows = edges, heads, clip, floor, edges[0].shape[0]
        self.keep = keep_mask(heads * len(edges[0].columns), dropout) if dropout else np.zeros(0, bool)
        self.keep_scale = 1 / (1 - dropout)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, kinds: Tensor) -> Tensor:
        for pattern in self.edges:
            rows = (pattern.shape[0], pattern.shape[1], pattern.shape[1], len(self.edges))
            for table, count in zip((query, key, value, kinds), rows, strict=True):
                pattern._require(table, count, query.shape[1])
        return _Fused.apply(self, query, key, value, kinds)

    def arguments(self, *tables: Tensor) -> tuple[Any, ...]:
        starts = np.cumsum([0, *(len(one.columns) for one in self.edges[:-1])]).tolist()
        pointers = torch.stack([one.pointers + start for one, start in zip(self.edges, starts, strict=True)])
        columns = torch.cat([one.columns for one in self.edges])
        return pointers, columns, *tables, self.heads, self.clip, self.floor, self.keep, self.keep_scale

    def plain(self, *tables: Tensor) -> Tensor:
        heads = [self.head(head, *(one[:, head :: self.heads] for one in tables)) for head in range(self.heads)]
        return torch.stack(heads, dim=2).flatten(1)

    def head(self, number: int, query: Tensor, key: Tensor, value: Tensor, kinds: Tensor) -> Tensor:
        scores = [one.sample(query * kind, key) for one, kind in zip(self.edges, kinds, strict=True)]
        if not self.floor:
            weights = self.edges[0].softmax(scores[0])
            if len(self.keep):
                keep = self.keep.reshape(self.rows, self.heads, -1)[:, number].flatten()
                weights = weights * torch.from_numpy(keep) * self.keep_scale
            return self.edges[0].multiply(weights, value)
        pairs = [(one, score.clamp(-self.clip, self.clip).exp()) for one, score in zip(self.edges, scores, strict=True)]
        total = sum(one.row_sums(weight) for one, weight in pairs) + torch.full_like(query[:, 0], self.floor)
        return sum(one.multiply(weight, value) for one, weight in pairs) / total.unsqueeze(1)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, attention: _Additive | DotAttention, *tables: Tensor) -> Tensor:
        norms, result = torch.empty(attention.rows, 2 * LANES), torch.empty(attention.rows, tables[-1].shape[1])
        kernels.run(attention.loops[0], *attention.arguments(*tables), norms, result)
        context.attention = attention
        context.save_for_backward(norms, result, *tables)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        attention, (norms, result, *tables) = context.attention, context.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted, which the loop cannot give
            return None, *_differentiable_gradients(attention.plain, tables, gradients[0])
        results = [table.new_zeros(table.shape) for table in tables]
        kernels.run(attention.loops[1], *attention.arguments(*tables), norms, result, gradients[0], *results)
        return None, *results


def _differentiable_gradients(function: Callable[..., Tensor], inputs: list[Tensor], gradient: Tensor) -> Any:
    # Views, since one input may be a function of another, and only the direct paths count here.
    views = [one.view_as(one) if one.requires_grad else one.detach().requires_grad_() for one in inputs]
    return torch.autograd.grad(function(*views), views, gradient, create_graph=True)
