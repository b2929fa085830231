"""The dense product. Six rows of the result stay in registers while a packed panel of the right factor streams by."""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import HAS_WIDE_REGISTERS, helper, kernel
from gtbench.nn.kernels.lanes import load, plus, pointer, size, store, zeros

__all__ = ["dense_product"]

# Six rows of this many columns fill the registers. Sums have the same order at any width, and so the same result.
_WIDEST = 64 if HAS_WIDE_REGISTERS else 16
# The block of the left factor that stays in the cache while the panels pass. Its long side lies along the memory.
_SHORT, _LONG = 96, 768


@helper
def _panel(zero: Any, left: Any, panel: Any, bias: Any, out: Any, first: int, spare: Any, fresh: bool) -> None:
    """Adds `left` times the panel to the columns of `out` from `first` on. A fresh sum starts from the bias."""
    (rows, depth), lanes, width = left.shape, size(zero), out.shape[1]
    factors, down, across, count = pointer(left), left.strides[0] // 4, left.strides[1] // 4, min(lanes, width - first)
    result = pointer(out)
    for row in range(0, rows, 6):
        height, target, place, pitch = min(6, rows - row), result, row * width + first, width
        ragged = height < 6 or count < lanes
        if ragged:
            target, place, pitch = spare, 0, lanes
            for index in range(0 if fresh else height):
                for column in range(count):
                    spare[index * lanes + column] = result[(row + index) * width + first + column]
        if fresh:
            a = b = c = d = e = f = load(zero, bias, first)
        else:
            a, b = load(zero, target, place), load(zero, target, place + pitch)
            c, d = load(zero, target, place + 2 * pitch), load(zero, target, place + 3 * pitch)
            e, f = load(zero, target, place + 4 * pitch), load(zero, target, place + 5 * pitch)
        last = height - 1  # rows past the end repeat this one, and are thrown away
        to_b, to_c, to_d = min(1, last) * down, min(2, last) * down, min(3, last) * down
        to_e, to_f, at = min(4, last) * down, last * down, row * down
        for step in range(depth):
            vector = load(zero, panel, step * lanes)
            a, b = plus(a, factors[at], vector), plus(b, factors[at + to_b], vector)
            c, d = plus(c, factors[at + to_c], vector), plus(d, factors[at + to_d], vector)
            e, f = plus(e, factors[at + to_e], vector), plus(f, factors[at + to_f], vector)
            at += across
        store(a, target, place)
        store(b, target, place + pitch)
        store(c, target, place + 2 * pitch)
        store(d, target, place + 3 * pitch)
        store(e, target, place + 4 * pitch)
        store(f, target, place + 5 * pitch)
        for index in range(height if ragged else 0):
            for column in range(count):
                result[(row + index) * width + first + column] = spare[index * lanes + column]


@helper
def _product(zero: Any, left: Any, right: Any, bias: Any, out: Any) -> None:
    (rows, inner), width, lanes = left.shape, right.shape[1], size(zero)
    padded, down, across = -(-width // lanes) * lanes, right.strides[0] // 4, right.strides[1] // 4
    height, deepest = (_SHORT, _LONG) if left.strides[1] == 4 else (_LONG, _SHORT)
    scratch = np.zeros((min(inner, deepest) + 1) * padded + 6 * lanes + 16, np.float32)
    aligned = scratch[-scratch.ctypes.data % 64 // 4 :]  # no vector straddles two cache lines
    aligned[: len(bias)] = bias
    start, spare, panels = pointer(aligned), pointer(aligned[padded:]), aligned[padded + 6 * lanes :]
    source, packed = pointer(right), pointer(panels)
    for top in range(0, inner, deepest):
        depth = min(deepest, inner - top)
        for first in range(0, width, lanes):
            for step in range(depth):
                origin, place = (top + step) * down + first * across, first * depth + step * lanes
                if across == 1 and first + lanes <= width:
                    store(load(zero, source, origin), packed, place)
                    continue
                store(zero, packed, place)
                for column in range(min(lanes, width - first)):
                    packed[place + column] = source[origin + column * across]
        for row in range(0, rows, height):
            block, target = left[row : row + height, top : top + depth], out[row : row + height]
            for first in range(0, width, lanes):
                _panel(zero, block, pointer(panels[first * depth :]), start, target, first, spare, top == 0)
    scratch[0] = 0  # its pointers alone would not keep it alive until here


@kernel("void(f4[:, :, :], f4[:, :, :], f4[::1], f4[:, :, ::1])")
def dense_product(left: Any, right: Any, bias: Any, out: Any) -> None:
    """For a batch of matrices with any strides. `bias` may be empty."""
    width = right.shape[2]
    for item in range(len(left)):
        if _WIDEST == 64 and -width % 64 < 32:
            _product(zeros(64), left[item], right[item], bias, out[item])
        elif _WIDEST == 64 and width > 16:
            _product(zeros(32), left[item], right[item], bias, out[item])
        elif width > 8:
            _product(zeros(16), left[item], right[item], bias, out[item])
        else:
            _product(zeros(8), left[item], right[item], bias, out[item])
