"""Dropout from raw random bytes. On a CPU, torch's own costs more than the layers around it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gtbench.nn import kernels


def keep_mask(count: int, probability: float) -> np.ndarray:
    """Booleans that are false with exactly `probability`, independently. Seeded from torch's generator."""
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    threshold, keep, state = int(256 * probability), np.empty(count, bool), source.state
    kernels.run("random_mask", state["state"]["state"], threshold, keep)
    source.state = state
    # A byte gives only multiples of 1/256. A Poisson number of uniform hits drops the remainder.
    if (rate := math.log((1 - threshold / 256) / (1 - probability))) > 0:
        generator = np.random.Generator(source)
        keep[generator.integers(max(count, 1), size=generator.poisson(rate * count))] = False
    return keep


def dropout(x: Tensor, probability: float, training: bool = True) -> Tensor:
    if not training or probability == 0:
        return x
    if x.device.type != "cpu" or probability >= 1 or kernels.transformed():
        return nn.functional.dropout(x, probability)
    keep, scale = keep_mask(x.numel(), probability), 1 / (1 - probability)
    if kernels.handle(x):
        return _Masked.apply(x, keep, scale)
    return (x * torch.from_numpy(keep * np.float32(scale)).view(x.shape)).to(x.dtype)


def dropout_by_column(x: Tensor, probability: float) -> Tensor:
    """`dropout(x.mT).mT`, for a batch of matrices that the loops handle. The mask is turned, which is smaller."""
    if probability == 0:
        return x
    keep = keep_mask(x.numel(), probability).reshape(x.mT.shape).mT.flatten()
    return _Masked.apply(x, keep, 1 / (1 - probability))


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, keep: np.ndarray, scale: float) -> Tensor:
        context.mask, result = (keep, scale), x.new_empty(x.shape)
        kernels.run("masked", x.reshape(-1), keep, scale, result.view(-1))
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Masked.apply(gradients[0], *context.mask), None, None


class _MaskedReLU(torch.autograd.Function):
    """The result is positive just where the gradient passes, so no mask is kept."""

    @staticmethod
    def forward(context: Any, x: Tensor, probability: float) -> Tensor:
        context.scale, result = 1 / (1 - probability), x.new_empty(x.shape)
        kernels.run("masked_relu", x.reshape(-1), keep_mask(x.numel(), probability), context.scale, result.view(-1))
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (result,) = gradients, context.saved_tensors
        if torch.is_grad_enabled() or not kernels.handle(gradient):
            return torch.where(result > 0, gradient * context.scale, 0), None
        out = torch.empty_like(result)
        kernels.run("masked_relu_gradient", result.view(-1), gradient.reshape(-1), context.scale, out.view(-1))
        return out, None


class Dropout(nn.Module):
    """`torch.nn.Dropout`, several times faster on a CPU."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)

    def after_relu(self, x: Tensor) -> Tensor:
        """Drop(ReLU(x)) in one pass."""
        if self.training and 0 < self.p < 1 and kernels.handle(x):
            return _MaskedReLU.apply(x, self.p)
        return self(x.relu())
