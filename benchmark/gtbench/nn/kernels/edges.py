"""Attention's products over a sparse pattern's entries, for all heads at once.

Channels are interleaved: channel c is of head c mod `heads`, which divides 16, and a row is whole vectors of 16 lanes.
So one vector of weights serves all of a row. Weights are entries × heads. Each loop reads one table at random:
several at once would push each other out of the cache.
"""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import helper, inlined, kernel
from gtbench.nn.kernels.lanes import folded, load, plus, pointer, store, zeros

__all__ = ["edge_mix", "edge_scatter", "edge_scores", "taken_columns"]

_SIGNATURE = "void(i4[::1], i4[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])"


@inlined
def _weights_of(weights: Any, entry: int, heads: int) -> Any:
    """In each lane, the weight of its head."""
    nothing = zeros(16) * -1  # adding −0 changes no number, so the compiler leaves it out
    if heads == 1:
        return nothing + load(zeros(1), weights, entry)
    if heads == 2:
        return nothing + load(zeros(2), weights, 2 * entry)
    if heads == 4:
        return nothing + load(zeros(4), weights, 4 * entry)
    return nothing + load(zeros(8), weights, 8 * entry) if heads == 8 else load(nothing, weights, 16 * entry)


@inlined
def _put(like: Any, products: Any, scores: Any, place: int, adds: bool) -> None:
    sums = folded(like, products)
    store(sums + load(like, scores, place) if adds else sums, scores, place)


@helper
def _scores(zero: Any, pointers: Any, columns: Any, scores: Any, queries: Any, table: Any, first: int) -> None:
    heads, width, sources, out, keys = (
        scores.shape[1],
        table.shape[1],
        pointer(columns),
        pointer(scores),
        pointer(table),
    )
    for row in range(len(queries)):
        query = load(zero, pointer(queries), row * width + first)
        for entry in range(np.intp(pointers[row]), np.intp(pointers[row + 1])):
            products = folded(zeros(16), query * load(zero, keys, sources[entry] * width + first))
            if heads == 1:
                _put(zeros(1), products, out, entry, first > 0)
            elif heads == 2:
                _put(zeros(2), products, out, 2 * entry, first > 0)
            elif heads == 4:
                _put(zeros(4), products, out, 4 * entry, first > 0)
            elif heads == 8:
                _put(zeros(8), products, out, 8 * entry, first > 0)
            else:
                _put(zeros(16), products, out, 16 * entry, first > 0)


@kernel(_SIGNATURE)
def edge_scores(pointers: Any, columns: Any, scores: Any, queries: Any, table: Any) -> None:
    """Fills `scores` with each head's product of the row's query and the column's row of `table`."""
    for first in range(0, table.shape[1] - 63, 64):
        _scores(zeros(64), pointers, columns, scores, queries, table, first)
    for first in range(table.shape[1] & ~63, table.shape[1], 16):
        _scores(zeros(16), pointers, columns, scores, queries, table, first)


@helper
def _mix(zero: Any, pointers: Any, columns: Any, weights: Any, queries: Any, table: Any, first: int) -> None:
    heads, width = weights.shape[1], table.shape[1]
    sources, factors, values = pointer(columns), pointer(weights), pointer(table)
    for row in range(len(queries)):
        total = zero
        for entry in range(np.intp(pointers[row]), np.intp(pointers[row + 1])):
            total = plus(total, _weights_of(factors, entry, heads), load(zero, values, sources[entry] * width + first))
        store(total, pointer(queries), row * width + first)


@kernel(_SIGNATURE)
def edge_mix(pointers: Any, columns: Any, weights: Any, queries: Any, table: Any) -> None:
    """Fills `queries` with the weighted sums of their columns' rows of `table`."""
    for first in range(0, table.shape[1] - 63, 64):
        _mix(zeros(64), pointers, columns, weights, queries, table, first)
    for first in range(table.shape[1] & ~63, table.shape[1], 16):
        _mix(zeros(16), pointers, columns, weights, queries, table, first)


@helper
def _scatter(zero: Any, pointers: Any, columns: Any, weights: Any, queries: Any, table: Any, first: int) -> None:
    heads, width = weights.shape[1], table.shape[1]
    targets, factors, out = pointer(columns), pointer(weights), pointer(table)
    for row in range(len(queries)):
        query = load(zero, pointer(queries), row * width + first)
        for entry in range(np.intp(pointers[row]), np.intp(pointers[row + 1])):
            place = targets[entry] * width + first
            store(plus(load(zero, out, place), _weights_of(factors, entry, heads), query), out, place)


@kernel(_SIGNATURE)
def edge_scatter(pointers: Any, columns: Any, weights: Any, queries: Any, table: Any) -> None:
    """The transpose of `edge_mix`: adds the weighted rows of `queries` to their columns' rows of `table`."""
    for first in range(0, table.shape[1] - 63, 64):
        _scatter(zeros(64), pointers, columns, weights, queries, table, first)
    for first in range(table.shape[1] & ~63, table.shape[1], 16):
        _scatter(zeros(16), pointers, columns, weights, queries, table, first)


@kernel("void(f4[:, ::1], i4[::1], f4[:, ::1])")
def taken_columns(table: Any, columns: Any, out: Any) -> None:
    """Column -1 is zeros."""
    padded = np.zeros(1 + table.shape[1], np.float32)
    row_copy, places, source, target = pointer(padded), pointer(columns), pointer(table), pointer(out)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            row_copy[1 + column] = source[row * table.shape[1] + column]
        for column in range(len(columns)):
            target[row * len(columns) + column] = row_copy[1 + places[column]]
    padded[0] = 0  # its pointer alone would not keep it alive until here
