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
    threshold = int(256 * probability)
    keep = source.random_raw(-(-count // 8)).view(np.uint8)[:count] >= threshold
    # A byte gives only multiples of 1/256. A Poisson number of uniform hits drops the remainder.
    if (rate := math.log((1 - threshold / 256) / (1 - probability))) > 0:
        generator = np.random.Generator(source)
        keep[generator.integers(max(count, 1), size=generator.poisson(rate * count))] = False
    return keep


def dropout(x: Tensor, probability: float, training: bool = True) -> Tensor:
    if not training or probability == 0:
        return x
    if x.device.type != "cpu" or probability >= 1:
        return nn.functional.dropout(x, probability)
    keep, scale = keep_mask(x.numel(), probability), 1 / (1 - probability)
    if kernels.handle(x):
        return _Masked.apply(x, keep, scale)
    return x * torch.from_numpy(keep * np.float32(scale)).view(x.shape)


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, keep: np.ndarray, scale: float) -> Tensor:
        context.mask, result = (keep, scale), x.new_empty(x.shape)
        kernels.run("masked", x.reshape(-1), keep, scale, result.view(-1))
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Masked.apply(gradients[0], *context.mask), None, None


class Dropout(nn.Module):
    """`torch.nn.Dropout`, several times faster on a CPU."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)
