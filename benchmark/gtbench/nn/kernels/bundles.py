"""The product with a constant sparse matrix, laid out in bundles of four equally long pieces of rows."""

from typing import Any

from gtbench.nn.kernels.compiling import HAS_WIDE_REGISTERS, helper, inlined, kernel
from gtbench.nn.kernels.lanes import aligned, load, load_first, plus, pointer, prefetch, size, store, store_first, zeros

__all__ = ["bundled_product"]

# Four sums of up to this many lanes stay in the registers together.
_TOGETHER_UP_TO = 64 if HAS_WIDE_REGISTERS else 16


@inlined
def _add(zero: Any, total: Any, row: int, result: Any) -> None:
    """A row's first piece, which is marked as ~row, starts from its share of `start`. The others add to `out`."""
    out, start, scale, share, first, count, width = result
    source, factor = (start, share) if row < 0 else (out, type(share)(1))
    place, total = max(row, ~row) * width + first, total * scale
    if count == size(zero):
        store(plus(total, factor, load(zero, source, place)) if factor else total, out, place)
    else:
        store_first(plus(total, factor, load_first(zero, source, place, count)) if factor else total, out, place, count)


@helper
def _slab(zero: Any, matrix: Any, dense: Any, first: int, scale: Any, start: Any, share: Any, out: Any) -> int:
    """As many columns of the product as a vector holds, from `first` on. Returns how many that was."""
    rows, steps, columns, values = pointer(matrix[0]), pointer(matrix[1]), pointer(matrix[2]), pointer(matrix[3])
    lanes, width, source = size(zero), dense.shape[1], pointer(dense)
    count = min(lanes, width - first)
    packed = aligned(1 + (0 if width == lanes else len(dense) * lanes))
    table = source if width == lanes else pointer(packed)
    for row in range(0 if width == lanes else len(dense)):
        store(load_first(zero, source, row * width + first, count), table, row * lanes)
    result = (pointer(out), pointer(start), scale, share, first, count, width)
    for bundle in range(len(matrix[1]) - 1):
        begin, end = 4 * steps[bundle], 4 * steps[bundle + 1]
        for piece in range(4 * bundle, 4 * bundle + 4):  # the processor cannot foresee this order of rows
            place = max(rows[piece], ~rows[piece]) * width + first
            prefetch(zero, result[0], place)
            if share:
                prefetch(zero, result[1], place)
        if lanes > _TOGETHER_UP_TO:
            for piece in range(4):
                total = zero
                for at in range(begin + piece, end, 4):
                    total = plus(total, values[at], load(zero, table, columns[at] * lanes))
                _add(zero, total, rows[4 * bundle + piece], result)
            continue
        a = b = c = d = zero
        for at in range(begin, end, 4):
            a = plus(a, values[at], load(zero, table, columns[at] * lanes))
            b = plus(b, values[at + 1], load(zero, table, columns[at + 1] * lanes))
            c = plus(c, values[at + 2], load(zero, table, columns[at + 2] * lanes))
            d = plus(d, values[at + 3], load(zero, table, columns[at + 3] * lanes))
        _add(zero, a, rows[4 * bundle], result)
        _add(zero, b, rows[4 * bundle + 1], result)
        _add(zero, c, rows[4 * bundle + 2], result)
        _add(zero, d, rows[4 * bundle + 3], result)
    packed[0] = 0  # its pointer alone would not keep it alive until here
    return count


@kernel("void(i4[::1], i8[::1], u2[::1], f4[::1], f4[:, ::1], f4, f4[:, ::1], f4, f4[:, ::1])")
def bundled_product(
    rows: Any, steps: Any, columns: Any, values: Any, dense: Any, scale: float, start: Any, share: float, out: Any
) -> None:
    """out = scale · matrix · dense + share · start. Without a share, `start` is not read."""
    matrix, done = (rows, steps, columns, values), 0
    while done < dense.shape[1]:
        remaining = dense.shape[1] - done
        if remaining > 32:
            done += _slab(zeros(64), matrix, dense, done, scale, start, share, out)
        elif remaining > 16:
            done += _slab(zeros(32), matrix, dense, done, scale, start, share, out)
        elif remaining > 8:
            done += _slab(zeros(16), matrix, dense, done, scale, start, share, out)
        else:
            done += _slab(zeros(8), matrix, dense, done, scale, start, share, out)
