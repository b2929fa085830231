"""The loops of multi-head attention over a pattern, with their derivatives. Weights and scores are entries × heads."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gtbench.nn import kernels
from gtbench.nn.layers.interleaving import LANES
from gtbench.nn.layers.pattern import Pattern

_LOOPS = ("edge_scores", "edge_mix", "edge_scatter")


def edge_scores(edges: Pattern, queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """Each head's Q_i · K_j for each entry (i, j), from interleaved channels."""
    return _Contraction.apply(edges, heads, keys.shape[1], None, queries, keys)


def edge_mix(edges: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    return _Contraction.apply(edges, weights.shape[1], values.shape[1], weights, None, values)


def edge_softmax(edges: Pattern, scores: Tensor, clip: float = math.inf, floor: float = 0) -> Tensor:
    """exp(s) / (Σ exp(s) + floor) over each row, of the scores clipped to ±`clip`."""
    return _Softmax.apply(edges, scores, clip, floor)


def additive_softmax(edges: Pattern, nodes: Tensor, terms: Tensor, slope: float) -> Tensor:
    """The softmax of LeakyReLU(own_i + neighbour_j), where `terms` is own ‖ neighbour and row r is of `nodes[r]`."""
    return _AdditiveSoftmax.apply(edges, nodes, terms, slope)


class _Contraction(torch.autograd.Function):
    """Σ weights · queries · table is linear in each of the three. Given two, this is its derivative by the third."""

    @staticmethod
    def forward(context: Any, edges: Pattern, heads: int, width: int, *operands: Tensor | None) -> Tensor:
        shapes = (len(edges.columns), heads), (edges.shape[0], width), (edges.shape[1], width)
        for operand, shape in zip(operands, shapes, strict=True):
            if operand is not None:
                edges._require(operand, *shape)
        missing = [operand is None for operand in operands].index(True)
        context.settings = edges, heads, width
        context.save_for_backward(*operands)
        result = (torch.zeros if missing == 2 else torch.empty)(shapes[missing], dtype=torch.float32)
        kernels.run(
            _LOOPS[missing], edges.pointers, edges.columns, *(result if one is None else one for one in operands)
        )
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        operands = [gradients[0].contiguous() if operand is None else operand for operand in context.saved_tensors]
        results = [
            _Contraction.apply(*context.settings, *operands[:slot], None, *operands[slot + 1 :]) if needed else None
            for slot, needed in enumerate(context.needs_input_grad[3:])
        ]
        return None, None, None, *results


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, edges: Pattern, scores: Tensor, clip: float, floor: float) -> Tensor:
        weights = scores.new_empty(scores.shape)
        kernels.run("head_softmax", edges.pointers, scores, clip, floor, weights)
        context.edges, context.clip = edges, clip
        context.save_for_backward(scores if clip < math.inf else weights, weights)  # they only say what was clipped
        return weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (scores, weights), edges = gradients, context.saved_tensors, context.edges
        if torch.is_grad_enabled():  # a second derivative is wanted, which the loop cannot give
            result = torch.where(scores.abs() > context.clip, 0, _softmax_gradient(edges, weights, gradient))
        else:
            result = torch.empty_like(weights)
            kernels.run("head_softmax_gradient", edges.pointers, scores, context.clip, weights, gradient, result)
        return None, result, None, None


class _AdditiveSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, edges: Pattern, nodes: Tensor, terms: Tensor, slope: float) -> Tensor:
        weights = terms.new_empty(len(edges.columns), terms.shape[1] // 2)
        padded = functional.pad(terms, (0, 0, 0, LANES))  # the loops read whole vectors
        kernels.run("additive_softmax", edges.pointers, edges.columns, nodes, padded, slope, weights)
        context.edges, context.arguments = edges, (nodes, padded, slope)
        context.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (weights,), edges = gradients, context.saved_tensors, context.edges
        (nodes, terms, slope), heads = context.arguments, weights.shape[1]
        if torch.is_grad_enabled():
            ends, change = (nodes[edges.rows], edges.columns), _softmax_gradient(edges, weights, gradient)
            change = torch.where(terms[ends[0], :heads] + terms[ends[1], heads:] > 0, change, slope * change)
            results = [weights.new_zeros(edges.shape[1], heads).index_add(0, end, change) for end in ends]
        else:
            results, pattern = (
                [weights.new_zeros(edges.shape[1], LANES) for _ in range(2)],
                (edges.pointers, edges.columns),
            )
            kernels.run("additive_softmax_gradient", *pattern, *context.arguments, weights, gradient, *results)
        return None, None, torch.cat([result[:, :heads] for result in results], dim=1), None


def _softmax_gradient(edges: Pattern, weights: Tensor, gradient: Tensor) -> Tensor:
    return weights * (gradient - edges.row_sums(weights * gradient).index_select(0, edges.rows))
