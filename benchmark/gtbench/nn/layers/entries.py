"""Differentiable work on one float32 number for each entry of a sparse pattern, on a CPU."""

from typing import Any

import torch
from torch import Tensor

from gtbench.nn import kernels


class PairSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pointers: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
        context.pattern, context.sizes = (pointers, columns), (len(left), len(right))
        result = left.new_empty(len(columns))
        kernels.run("pair_sum", pointers, columns, left, right, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        left, right = map(gradients[0].new_zeros, context.sizes)
        if torch.is_grad_enabled():  # a second derivative is wanted, which the loop cannot give
            rows, columns = torch.repeat_interleave(context.pattern[0].diff()), context.pattern[1]
            return None, None, left.index_add(0, rows, gradients[0]), right.index_add(0, columns, gradients[0])
        kernels.run("pair_sum_gradient", *context.pattern, gradients[0], left, right)
        return None, None, left, right


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pointers: Tensor, scores: Tensor) -> Tensor:
        weights = scores.new_empty(len(scores))
        kernels.run("subtract_row_maxima", pointers, scores, weights)
        kernels.run("normalise_rows", pointers, weights.exp_())
        context.save_for_backward(pointers, weights)
        return weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pointers, weights = context.saved_tensors
        if torch.is_grad_enabled():
            rows, weighted = torch.repeat_interleave(pointers.diff()), weights * gradients[0]
            return None, weighted - weights * weights.new_zeros(len(pointers) - 1).index_add(0, rows, weighted)[rows]
        result = torch.empty_like(weights)
        kernels.run("softmax_gradient", pointers, weights, gradients[0], result)
        return None, result


def softmax_of_rows(pointers: Tensor, scores: Tensor) -> Tensor:
    return _Softmax.apply(pointers, scores)
