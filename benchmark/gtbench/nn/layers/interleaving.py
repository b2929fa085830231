"""The order of channels in which one vector of weights serves every head."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtbench.nn import kernels

LANES = 16


class Interleaving:
    """Takes a row's heads, which follow each other, to a row whose channel c is of head c mod `heads`.

    Zeros fill the heads up to a power of two, and the row up to whole vectors.
    """

    def __init__(self, width: int, heads: int) -> None:
        if width % heads:
            raise ValueError(f"the width ({width}) must be a multiple of the heads ({heads})")
        self.heads, part = 1 << (heads - 1).bit_length(), width // heads
        self._head_of, within = np.divmod(np.arange(width, dtype=np.int32), part)
        self._places = within * self.heads + self._head_of
        self._channels = np.full(-(-part * self.heads // LANES) * LANES, -1, np.int32)
        self._channels[self._places] = np.arange(width)
        self._changes = not np.array_equal(self._channels, np.arange(width))

    def __call__(self, z: Tensor) -> Tensor:
        return _Taken.apply(z, self._channels, self._places) if self._changes else z

    def undone(self, z: Tensor) -> Tensor:
        return _Taken.apply(z, self._places, self._channels) if self._changes else z

    @property
    def membership(self) -> Tensor:
        """width × heads: true at each channel's head."""
        return torch.from_numpy(self._head_of[:, None] == np.arange(self.heads))


class _Taken(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: Tensor, columns: np.ndarray, inverse: np.ndarray) -> Tensor:
        if z.dim() != 2 or z.shape[1] != len(inverse):
            raise ValueError(f"attention needs a matrix of {len(inverse)} columns, not {tuple(z.shape)}")
        context.reverse, result = (inverse, columns), z.new_empty(len(z), len(columns))
        kernels.run("taken_columns", z, columns, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Taken.apply(gradients[0], *context.reverse), None, None
