"""Dense products in float32. On AMD processors, torch's own run well below the speed that the core can reach."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gtbench._machine import describe_machine
from gtbench.nn import kernels

_WORTH_A_CALL = 500_000  # multiplications
_NARROW = 16
_NO_BIAS = np.zeros(0, np.float32)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for two matrices or two equal batches of them."""
    if left.dim() == right.dim() == 4 and left.shape[:2] == right.shape[:2]:
        return product(left.flatten(0, 1), right.flatten(0, 1)).unflatten(0, left.shape[:2])
    return _apply(left, right, None) if _suits(left, right) else left @ right


class Linear(nn.Linear):
    """`torch.nn.Linear`, faster on a CPU."""

    def forward(self, z: Tensor) -> Tensor:
        return linear(z, self.weight, self.bias)


def linear(z: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    small = z.numel() * len(weight) < _WORTH_A_CALL
    if small or z.shape[-1] != weight.shape[1] or not (loop_is_faster() and kernels.handle(z, weight)):
        return nn.functional.linear(z, weight, bias)
    result = _apply(z.reshape(-1, z.shape[-1]), weight.T, bias)
    return result if z.dim() == 2 else result.view(*z.shape[:-1], -1)


@cache
def loop_is_faster() -> bool:
    """On an Intel core, torch's library is at home, and beats the loop by about a fifth."""
    return "AMD" in describe_machine()


def _suits(left: Tensor, right: Tensor) -> bool:
    small = left.numel() * right.shape[-1] < _WORTH_A_CALL
    if small or not loop_is_faster() or not 2 <= left.dim() == right.dim() <= 3:
        return False
    return (*left.shape[:-2], left.shape[-1]) == right.shape[:-1] and kernels.handle(left, right)


def _apply(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return _Product.apply(left, right, bias) if torch.is_grad_enabled() else _multiply(left, right, bias)


def _multiply(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    first, second = left.detach().numpy(), right.detach().numpy()
    if left.dim() == 2:
        first, second = first[None], second[None]
    # The loop's vectors lie along the result's rows, so a narrow result is computed transposed where that is as easy.
    if turned := bias is None and first.strides[1] == 4 and second.shape[2] <= _NARROW < first.shape[1]:
        first, second = second.mT, first.mT
    result = left.new_empty(*left.shape[:-2], first.shape[1], second.shape[2])
    start = _NO_BIAS if bias is None else bias.detach().contiguous().numpy()
    kernels.compiled()["dense_product"](first, second, start, result.numpy().reshape(len(first), *result.shape[-2:]))
    return result.mT.contiguous() if turned else result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(left, right)
        return _multiply(left, right, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (left, right), needed = gradients, context.saved_tensors, context.needs_input_grad
        for_left, for_right = product(gradient, right.mT) if needed[0] else None, None
        if needed[1]:  # in the layout of `right`, so that autograd need not copy it
            for_right = product(left.mT, gradient) if right.is_contiguous() else product(gradient.mT, left).mT
        return for_left, for_right, gradient.sum(dim=0) if needed[2] else None
