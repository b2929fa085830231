"""Dense products through NumPy's BLAS. torch's own runs well below the processor's speed on AMD, most of all when
one side is narrow. Both compute in float32."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gtbench.nn import kernels

_WORTH_A_CALL = 500_000  # multiplications
_NARROW = 64


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for two matrices or two equal batches of them."""
    if left.numel() * right.shape[-1] < _WORTH_A_CALL or left.dim() != right.dim() or not kernels.handle(left, right):
        return left @ right
    return _Product.apply(left, right)


class Linear(nn.Linear):
    """`torch.nn.Linear`, faster on a CPU."""

    def forward(self, z: Tensor) -> Tensor:
        if z.numel() * self.out_features < _WORTH_A_CALL or not kernels.handle(z, self.weight):
            return super().forward(z)
        result = _Product.apply(z.reshape(-1, z.shape[-1]), self.weight.T)
        result = result if self.bias is None else result.add_(self.bias)
        return result if z.dim() == 2 else result.view(*z.shape[:-1], -1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        # BLAS needs one packed axis, and reads a long transposed matrix fastest as the second factor.
        left, right = (one if one.mT.is_contiguous() else one.contiguous() for one in (left, right))
        turned = not left.is_contiguous() and right.shape[-1] <= _NARROW < left.shape[-2]
        first, second = (right.mT, left.mT) if turned else (left, right)
        result = first.new_empty(*first.shape[:-1], second.shape[-1])
        with np.errstate(all="ignore"):  # the trainer reports a fit that diverges
            np.matmul(first.detach().numpy(), second.detach().numpy(), out=result.numpy())
        return result.mT.contiguous() if turned else result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (left, right), needed = gradients, context.saved_tensors, context.needs_input_grad
        for_left = product(gradient, right.mT) if needed[0] else None
        if not needed[1]:
            return for_left, None
        # In the layout of `right`, so that autograd need not copy it.
        return for_left, product(left.mT, gradient) if right.is_contiguous() else product(gradient.mT, left).mT
