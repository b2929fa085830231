"""Attention's products over a sparse pattern's entries, for all heads at once.

Channels are interleaved: channel c is of head c mod `heads`, which divides 16, and a row is whole vectors of 16 lanes.
So one vector of weights serves all of a row. Weights are entries × heads. Each loop reads one table at random:
several at once would push each other out of the cache.
"""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import helper, inlined, kernel
from gtbench.nn.kernels.lanes import folded, load, plus, pointer, prefetch, size, store, zeros

__all__ = ["edge_mix", "edge_scatter", "edge_scores", "taken_columns"]

_SIGNATURE = "void(i4[::1], i4[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])"
_AHEAD = 16  # entries. The processor does not read far past a write by itself, so rows to be written are asked for.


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
def _row_scores(like: Any, query: Any, row: Any) -> None:
    """`like` has a lane for each head. Columns after the first add to the scores."""
    begin, end, sources, keys, first, width, out = row
    for entry in range(begin, end):
        sums = folded(like, query * load(query, keys, sources[entry] * width + first))
        store(sums + load(like, out, entry * size(like)) if first else sums, out, entry * size(like))


@helper
def _scores(zero: Any, pointers: Any, columns: Any, scores: Any, queries: Any, table: Any, first: int) -> None:
    heads, width = scores.shape[1], table.shape[1]
    for number in range(len(queries)):
        query = load(zero, pointer(queries), number * width + first)
        begin, end = np.intp(pointers[number]), np.intp(pointers[number + 1])
        row = (begin, end, pointer(columns), pointer(table), first, width, pointer(scores))
        if heads == 1:
            _row_scores(zeros(1), query, row)
        elif heads == 2:
            _row_scores(zeros(2), query, row)
        elif heads == 4:
            _row_scores(zeros(4), query, row)
        elif heads == 8:
            _row_scores(zeros(8), query, row)
        else:
            _row_scores(zeros(16), query, row)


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
            prefetch(zero, out, targets[min(entry + _AHEAD, len(columns) - 1)] * width + first)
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
