"""Work on one number for each entry: of a sparse matrix's rows, or of a dropout mask."""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import kernel
from gtbench.nn.kernels.lanes import pointer

__all__ = [
    "gathered",
    "masked",
    "masked_relu",
    "masked_relu_gradient",
    "normalise_rows",
    "pair_sum",
    "pair_sum_gradient",
    "random_mask",
    "softmax_gradient",
    "subtract_row_maxima",
]

_INDEX, _VALUES = "i4[::1]", "f4[::1]"
_ANY_ORDER = {"reassoc", "contract"}  # lets sums use vectors, and leaves infinities and NaN their meaning


@kernel("void(u8[::1], u1, b1[::1])")
def random_mask(state: Any, threshold: int, keep: Any) -> None:
    """True where the next bytes of NumPy's SFC64 generator reach the threshold. Its `state` moves on."""
    words, (a, b, c, counter) = np.empty(512, np.uint64), state
    drawn, one = words.view(np.uint8), np.uint64(1)
    for start in range(0, len(keep), len(drawn)):
        part = keep[start : start + len(drawn)]
        for place in range((len(part) + 7) // 8):
            word = a + b + counter
            a, b = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3))
            c, counter = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word, counter + one
            words[place] = word
        for place in range(len(part)):
            part[place] = drawn[place] >= threshold
    state[0], state[1], state[2], state[3] = a, b, c, counter


@kernel(f"void({_VALUES}, b1[::1], f4, {_VALUES})")
def masked(values: Any, keep: Any, scale: Any, out: Any) -> None:
    mask = keep.view(np.uint8)
    for entry in range(len(values)):
        out[entry] = values[entry] * (np.float32(mask[entry]) * scale)


@kernel(f"void({_VALUES}, b1[::1], f4, {_VALUES})")
def masked_relu(values: Any, keep: Any, scale: Any, out: Any) -> None:
    mask = keep.view(np.uint8)
    for entry in range(len(values)):
        out[entry] = (np.float32(0) if values[entry] < 0 else values[entry]) * (np.float32(mask[entry]) * scale)


@kernel(f"void({_VALUES}, {_VALUES}, f4, {_VALUES})")
def masked_relu_gradient(result: Any, gradient: Any, scale: Any, out: Any) -> None:
    for entry in range(len(result)):
        out[entry] = gradient[entry] * (scale if result[entry] > 0 else np.float32(0))


@kernel(f"void({_VALUES}, {_INDEX}, {_VALUES})")
def gathered(values: Any, order: Any, out: Any) -> None:
    source = pointer(values)
    for entry in range(len(order)):
        out[entry] = source[order[entry]]


@kernel(f"void({_INDEX}, {_INDEX}, {_VALUES}, {_VALUES}, {_VALUES})")
def pair_sum(pointers: Any, columns: Any, left: Any, right: Any, out: Any) -> None:
    targets, rights, result = pointer(columns), pointer(right), pointer(out)
    for row in range(len(left)):
        own = left[row]
        for entry in range(pointers[row], pointers[row + 1]):
            result[entry] = own + rights[targets[entry]]


@kernel(f"void({_INDEX}, {_INDEX}, {_VALUES}, {_VALUES}, {_VALUES})")
def pair_sum_gradient(pointers: Any, columns: Any, gradient: Any, left: Any, right: Any) -> None:
    """`right` must hold zeros."""
    targets, rights, values = pointer(columns), pointer(right), pointer(gradient)
    for row in range(len(left)):
        total = np.float32(0)
        for entry in range(pointers[row], pointers[row + 1]):
            total += values[entry]
            rights[targets[entry]] += values[entry]
        left[row] = total


@kernel(f"void({_INDEX}, {_VALUES}, {_VALUES})")
def subtract_row_maxima(pointers: Any, scores: Any, out: Any) -> None:
    values, result = pointer(scores), pointer(out)
    for row in range(len(pointers) - 1):
        largest, entries = np.float32(-np.inf), range(pointers[row], pointers[row + 1])
        for entry in entries:
            largest = values[entry] if values[entry] > largest else largest
        for entry in entries:
            result[entry] = values[entry] - largest


@kernel(f"void({_INDEX}, {_VALUES})", fastmath=_ANY_ORDER, error_model="numpy")
def normalise_rows(pointers: Any, weights: Any) -> None:
    values = pointer(weights)
    for row in range(len(pointers) - 1):
        total, entries = np.float32(0), range(pointers[row], pointers[row + 1])
        for entry in entries:
            total += values[entry]
        scale = np.float32(1) / total
        for entry in entries:
            values[entry] *= scale


@kernel(f"void({_INDEX}, {_VALUES}, {_VALUES}, {_VALUES})", fastmath=_ANY_ORDER)
def softmax_gradient(pointers: Any, weights: Any, gradient: Any, out: Any) -> None:
    values, incoming, result = pointer(weights), pointer(gradient), pointer(out)
    for row in range(len(pointers) - 1):
        total, entries = np.float32(0), range(pointers[row], pointers[row + 1])
        for entry in entries:
            total += values[entry] * incoming[entry]
        for entry in entries:
            result[entry] = values[entry] * (incoming[entry] - total)
