"""Attention's products within small groups, which read each head's columns where they lie.

Group g has a few rows of `queries`, and its tokens are the rows `tokens[g]` of `table`. Weights and scores are
groups × heads × queries × tokens.
"""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import helper, kernel
from gtbench.nn.kernels.lanes import load, plus, pointer, size, store, zeros

__all__ = ["group_mix", "group_scatter", "group_scores"]

_SIGNATURE = "void(i8[:, ::1], f4[:, :, :, ::1], f4[:, ::1], f4[:, ::1])"


@kernel(_SIGNATURE)
def group_scores(tokens: Any, scores: Any, queries: Any, table: Any) -> None:
    """Fills `scores`. A group's keys are turned first, so that one vector holds eight tokens."""
    (groups, heads, count, length), width, zero = scores.shape, table.shape[1], zeros(8)
    part, pitch = width // heads, (length + 7) & ~7
    scratch = np.zeros((width + 1) * pitch, np.float32)
    turned, rows, asking, out = pointer(scratch), pointer(table), pointer(queries), pointer(scores)
    for group in range(groups):
        for token in range(length):
            row = tokens[group, token] * width
            for column in range(width):
                turned[column * pitch + token] = rows[row + column]
        for head in range(heads):
            for query in range(count):
                place, row = ((group * heads + head) * count + query) * length, (group * count + query) * width
                for token in range(0, length, 8):
                    total = zero
                    for column in range(head * part, (head + 1) * part):
                        total = plus(total, asking[row + column], load(zero, turned, column * pitch + token))
                    if place + token + 8 <= scores.size:  # what overhangs is overwritten by the next row
                        store(total, out, place + token)
                    else:
                        store(total, turned, width * pitch)
                        for rest in range(min(8, length - token)):
                            out[place + token + rest] = turned[width * pitch + rest]
    scratch[0] = 0  # its pointer alone would not keep it alive until here


@helper
def _mix(zero: Any, tokens: Any, weights: Any, queries: Any, table: Any) -> None:
    (groups, heads, count, length), width = weights.shape, table.shape[1]
    part, index, factors = width // heads, pointer(tokens), pointer(weights)
    rows, out = pointer(table), pointer(queries)
    for group in range(groups):
        for head in range(heads):
            for query in range(count):
                place = ((group * heads + head) * count + query) * length
                for column in range(head * part, (head + 1) * part, size(zero)):
                    total = zero
                    for token in range(length):
                        value = load(zero, rows, index[group * length + token] * width + column)
                        total = plus(total, factors[place + token], value)
                    store(total, out, (group * count + query) * width + column)


@kernel(_SIGNATURE)
def group_mix(tokens: Any, weights: Any, queries: Any, table: Any) -> None:
    """Fills `queries` with the weighted sums of their tokens. A head's width must be a multiple of 8."""
    if table.shape[1] // weights.shape[1] % 16:
        _mix(zeros(8), tokens, weights, queries, table)
    else:
        _mix(zeros(16), tokens, weights, queries, table)


@helper
def _scatter(zero: Any, tokens: Any, weights: Any, queries: Any, table: Any) -> None:
    (groups, heads, count, length), width = weights.shape, table.shape[1]
    part, index, factors = width // heads, pointer(tokens), pointer(weights)
    rows, out = pointer(queries), pointer(table)
    for group in range(groups):
        for token in range(length):
            for head in range(heads):
                place = (group * heads + head) * count * length + token
                for column in range(head * part, (head + 1) * part, size(zero)):
                    target = index[group * length + token] * width + column
                    total = load(zero, out, target)
                    for query in range(count):
                        value = load(zero, rows, (group * count + query) * width + column)
                        total = plus(total, factors[place + query * length], value)
                    store(total, out, target)


@kernel(_SIGNATURE)
def group_scatter(tokens: Any, weights: Any, queries: Any, table: Any) -> None:
    """The transpose of `group_mix`: adds the weighted rows of `queries` to their tokens' rows of `table`."""
    if table.shape[1] // weights.shape[1] % 16:
        _scatter(zeros(8), tokens, weights, queries, table)
    else:
        _scatter(zeros(16), tokens, weights, queries, table)
