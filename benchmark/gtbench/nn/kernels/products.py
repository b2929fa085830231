"""Products with a sparse matrix, given as CSR's pointers, columns and values."""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import helper, kernel
from gtbench.nn.kernels.lanes import add_scaled, dot, load, plus, pointer, prefetch, size, store, zeros

__all__ = ["kept_entries", "sampled_product", "scattered_product", "sparse_product"]

_PATTERN, _VALUES, _DENSE = "i4[::1], i4[::1]", "f4[::1]", "f4[:, ::1]"
# Where each dense row is read this often, a packed copy of the columns in work pays for itself in cache.
_REUSE = 12
# A table of more floats than this is read from beyond the core's own caches, so rows are asked for some entries ahead.
_NEAR, _AHEAD = 2**20, 24


@helper
def _slab(zero: Any, matrix: Any, dense: Any, first: int, out: Any) -> int:
    """As many columns of the product as a vector holds, from `first` on. Returns how many that was."""
    pointers, columns, values = pointer(matrix[0]), pointer(matrix[1]), pointer(matrix[2])
    lanes, width, source, target = size(zero), dense.shape[1], pointer(dense), pointer(out)
    count, table, start, pitch = min(lanes, width - first), source, first, width
    copied = count < lanes or (lanes < width and len(matrix[1]) > _REUSE * len(dense))
    scratch = np.empty((1 + len(dense) * copied) * lanes + 16, np.float32)
    spare = pointer(scratch[-scratch.ctypes.data % 64 // 4 :])  # no vector straddles two cache lines
    if copied:
        for row in range(len(dense)):
            if count == lanes:
                store(load(zero, source, row * width + first), spare, (1 + row) * lanes)
                continue
            store(zero, spare, (1 + row) * lanes)
            for column in range(count):
                spare[(1 + row) * lanes + column] = source[row * width + first + column]
        table, start, pitch = spare, lanes, lanes
    far = len(matrix[1]) - _AHEAD if len(dense) * pitch > _NEAR else 0
    for row in range(len(out)):
        total, entry, stop = zero, np.intp(pointers[row]), pointers[row + 1]
        while entry < min(stop, far):
            prefetch(zero, table, start + columns[entry + _AHEAD] * pitch)
            total = plus(total, values[entry], load(zero, table, start + columns[entry] * pitch))
            entry += 1
        if lanes <= 32:  # one short chain of additions would leave the processor waiting
            other = zero
            while entry + 1 < stop:
                total = plus(total, values[entry], load(zero, table, start + columns[entry] * pitch))
                other = plus(other, values[entry + 1], load(zero, table, start + columns[entry + 1] * pitch))
                entry += 2
            total = plus(total, 1, other)
        while entry < stop:
            total = plus(total, values[entry], load(zero, table, start + columns[entry] * pitch))
            entry += 1
        if count == lanes:
            store(total, target, row * width + first)
        else:
            store(total, spare, 0)
            for column in range(count):
                target[row * width + first + column] = spare[column]
    scratch[0] = 0  # its pointers alone would not keep it alive until here
    return count


@kernel(f"void({_PATTERN}, {_VALUES}, {_DENSE}, {_DENSE})")
def sparse_product(pointers: Any, columns: Any, values: Any, dense: Any, out: Any) -> None:
    matrix, done = (pointers, columns, values), 0
    while done < dense.shape[1]:
        remaining = dense.shape[1] - done
        if remaining > 32:
            done += _slab(zeros(64), matrix, dense, done, out)
        elif remaining > 16:
            done += _slab(zeros(32), matrix, dense, done, out)
        elif remaining > 8:
            done += _slab(zeros(16), matrix, dense, done, out)
        else:
            done += _slab(zeros(8), matrix, dense, done, out)


@kernel(f"void({_PATTERN}, {_VALUES}, {_DENSE}, {_DENSE})")
def scattered_product(pointers: Any, columns: Any, values: Any, dense: Any, out: Any) -> None:
    """Adds the transpose's product to `out`, without the transpose. Rows of zeros in `dense` are skipped."""
    width, source, target = dense.shape[1], pointer(dense), pointer(out)
    starts, targets, factors = pointer(pointers), pointer(columns), pointer(values)
    for row in range(len(dense)):
        nonzero = False
        for column in range(width):
            nonzero |= source[row * width + column] != 0
        if not nonzero:
            continue
        entries, whole = range(starts[row], starts[row + 1]), width & ~63
        for first in range(0, whole, 64):
            vector = load(zeros(64), source, row * width + first)
            for entry in entries:
                place = targets[entry] * width + first
                store(plus(load(vector, target, place), factors[entry], vector), target, place)
        if whole < width:
            for entry in entries:
                place = targets[entry] * width + whole
                add_scaled(target, place, factors[entry], source, row * width + whole, width - whole)


@kernel(f"void({_PATTERN}, {_DENSE}, {_DENSE}, {_VALUES})")
def sampled_product(pointers: Any, columns: Any, left: Any, right: Any, out: Any) -> None:
    width, starts, targets, result = left.shape[1], pointer(pointers), pointer(columns), pointer(out)
    lefts, rights = pointer(left), pointer(right)
    far = starts[len(left)] - _AHEAD if right.size > _NEAR else 0
    for row in range(len(left)):
        for entry in range(starts[row], starts[row + 1]):
            for column in range(0, width if entry < far else 0, 16):
                prefetch(zeros(16), rights, targets[entry + _AHEAD] * width + column)
            result[entry] = dot(lefts, row * width, rights, targets[entry] * width, width)


@kernel(f"void({_PATTERN}, {_VALUES}, b1[::1], i8, f4, {_PATTERN}, {_VALUES})")
def kept_entries(
    pointers: Any,
    columns: Any,
    values: Any,
    keep: Any,
    pitch: int,
    scale: float,
    kept_pointers: Any,
    kept_columns: Any,
    kept_values: Any,
) -> None:
    """The matrix without its dropped entries. `keep` is by entry, or by cell where `pitch` gives a row's length."""
    sources, factors, mask = pointer(columns), pointer(values), pointer(keep.view(np.uint8))
    targets, kept, count = pointer(kept_columns), pointer(kept_values), 0
    kept_pointers[0] = 0
    for row in range(len(pointers) - 1):
        for entry in range(pointers[row], pointers[row + 1]):
            targets[count], kept[count] = sources[entry], factors[entry] * scale
            count += mask[row * pitch + sources[entry] if pitch else entry]  # a dropped one is overwritten
        kept_pointers[row + 1] = count
