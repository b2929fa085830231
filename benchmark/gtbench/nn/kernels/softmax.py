"""Each head's softmax over the entries of a row. Scores are entries × heads, and `heads` divides 16.

A row's scores lie together, so a vector holds several entries, and lane l is always of head l mod `heads`.
"""

from typing import Any

import numpy as np

from gtbench.nn.kernels.compiling import helper, inlined, kernel
from gtbench.nn.kernels.lanes import (
    aligned,
    at_least,
    at_most,
    exp,
    load,
    load_first,
    plus,
    pointer,
    store,
    store_first,
    swapped,
    where_positive,
    zeros,
)

__all__ = ["additive_softmax", "additive_softmax_gradient", "head_softmax", "head_softmax_gradient"]

_INDEX, _TABLE = "i4[::1]", "f4[:, ::1]"
_LANE_NUMBERS = np.arange(16, dtype=np.float32)


@inlined
def _sums(lanes: Any, heads: int) -> Any:
    """In each lane, the sum of all lanes of its head."""
    lanes = lanes + swapped(lanes, 8) if heads <= 8 else lanes
    lanes = lanes + swapped(lanes, 4) if heads <= 4 else lanes
    lanes = lanes + swapped(lanes, 2) if heads <= 2 else lanes
    return lanes + swapped(lanes, 1) if heads == 1 else lanes


@inlined
def _maxima(lanes: Any, heads: int) -> Any:
    lanes = at_least(lanes, swapped(lanes, 8)) if heads <= 8 else lanes
    lanes = at_least(lanes, swapped(lanes, 4)) if heads <= 4 else lanes
    lanes = at_least(lanes, swapped(lanes, 2)) if heads <= 2 else lanes
    return at_least(lanes, swapped(lanes, 1)) if heads == 1 else lanes


@inlined
def _first_or(lanes: Any, count: int, otherwise: Any) -> Any:
    return where_positive(zeros(16) + count - load(lanes, pointer(_LANE_NUMBERS), 0), lanes, otherwise)


@inlined
def _write(lanes: Any, out: Any, place: int, end: int) -> None:
    if place + 16 <= end:
        store(lanes, out, place)
    else:
        store_first(lanes, out, place, end - place)


@inlined
def _read(source: Any, place: int, end: int) -> Any:
    return load_first(zeros(16), source, place, min(16, end - place))


@helper
def _room(pointers: Any, heads: int) -> Any:
    """For the longest row, and a vector that overhangs it."""
    longest = 0
    for row in range(len(pointers) - 1):
        longest = max(longest, pointers[row + 1] - pointers[row])
    return aligned(longest * heads + 16)


@inlined
def _normalise(scores: Any, largest: Any, heads: int, floor: float, out: Any, begin: int, end: int) -> None:
    """From whole vectors of `scores`, which it uses up, to `out` between `begin` and `end`."""
    zero = total = zeros(16)
    for place in range(0, end - begin, 16):
        weight = _first_or(exp(load(zero, scores, place) - largest), end - begin - place, zero)
        total = total + weight
        store(weight, scores, place)
    total = plus(_sums(total, heads), floor, exp(zero - largest)) if floor else _sums(total, heads)
    scale = (zero + 1) / total
    for place in range(begin, end, 16):
        _write(load(zero, scores, place - begin) * scale, out, place, end)


@inlined
def _mean(weights: Any, gradient: Any, heads: int, begin: int, end: int) -> Any:
    total = zeros(16)
    for place in range(begin, end, 16):
        total = plus(total, _read(weights, place, end), _read(gradient, place, end))
    return _sums(total, heads)


@kernel(f"void({_INDEX}, {_TABLE}, f4, f4, {_TABLE})")
def head_softmax(pointers: Any, scores: Any, clip: float, floor: float, out: Any) -> None:
    """Scores are clipped to ±`clip`, and `floor` is added to the sum of their exponentials."""
    heads, lowest = scores.shape[1], zeros(16) - np.inf
    room = _room(pointers, heads)
    for row in range(len(pointers) - 1):
        begin, end, largest = heads * pointers[row], heads * pointers[row + 1], lowest
        for place in range(begin, end, 16):
            score = at_most(at_least(_read(pointer(scores), place, end), -clip), clip)
            largest = at_least(largest, _first_or(score, end - place, lowest))
            store(score, pointer(room), place - begin)
        _normalise(pointer(room), _maxima(largest, heads), heads, floor, pointer(out), begin, end)
    room[0] = 0  # its pointer alone would not keep it alive until here


@kernel(f"void({_INDEX}, {_TABLE}, f4, {_TABLE}, {_TABLE}, {_TABLE})")
def head_softmax_gradient(pointers: Any, scores: Any, clip: float, weights: Any, gradient: Any, out: Any) -> None:
    heads, zero = scores.shape[1], zeros(16)
    for row in range(len(pointers) - 1):
        begin, end = heads * pointers[row], heads * pointers[row + 1]
        mean = _mean(pointer(weights), pointer(gradient), heads, begin, end)
        for place in range(begin, end, 16):
            change = _read(pointer(weights), place, end) * (_read(pointer(gradient), place, end) - mean)
            if clip < np.inf:
                score = _read(pointer(scores), place, end)
                change = where_positive(at_least(score, zero - score) - clip, zero, change)
            _write(change, pointer(out), place, end)


@kernel(f"void({_INDEX}, {_INDEX}, i8[::1], {_TABLE}, f4, {_TABLE})")
def additive_softmax(pointers: Any, columns: Any, nodes: Any, terms: Any, slope: float, out: Any) -> None:
    """Of LeakyReLU(own term + neighbour's term). Row r is of node `nodes[r]`.

    A node's row of `terms` has each head's own term, then its term as a neighbour. A vector's room follows the rows.
    """
    heads, zero, sources, table = out.shape[1], zeros(16), pointer(columns), pointer(terms)
    room = _room(pointers, heads)
    for row in range(len(nodes)):
        first, last = np.intp(pointers[row]), np.intp(pointers[row + 1])
        own, largest = load(zero, table, 2 * heads * nodes[row]), zero - np.inf
        for entry in range(first, last):
            score = own + load(zero, table, (2 * sources[entry] + 1) * heads)
            score = at_least(score, score * slope)
            largest = at_least(largest, score)
            store(score, pointer(room), (entry - first) * heads)  # what overhangs is overwritten by the next entry
        largest = _sums(_first_or(largest, heads, zero), heads)
        _normalise(pointer(room), largest, heads, 0, pointer(out), heads * first, heads * last)
    room[0] = 0


@kernel(f"void({_INDEX}, {_INDEX}, i8[::1], {_TABLE}, f4, {_TABLE}, {_TABLE}, {_TABLE}, {_TABLE})")
def additive_softmax_gradient(
    pointers: Any,
    columns: Any,
    nodes: Any,
    terms: Any,
    slope: float,
    weights: Any,
    gradient: Any,
    for_own: Any,
    for_neighbours: Any,
) -> None:
    """Adds to the first `heads` of each node's 16 numbers in the two results. The others come to mean nothing."""
    heads, zero, sources, table = weights.shape[1], zeros(16), pointer(columns), pointer(terms)
    factors, incoming, out, size = pointer(weights), pointer(gradient), pointer(for_neighbours), weights.size
    for row in range(len(nodes)):
        first, last = np.intp(pointers[row]), np.intp(pointers[row + 1])
        mean = _mean(factors, incoming, heads, heads * first, heads * last)
        own, total = load(zero, table, 2 * heads * nodes[row]), load(zero, pointer(for_own), 16 * nodes[row])
        for entry in range(first, last):
            source, place = sources[entry], heads * entry
            if place + 16 <= size:
                change = load(zero, factors, place) * (load(zero, incoming, place) - mean)
            else:
                change = _read(factors, place, size) * (_read(incoming, place, size) - mean)
            change = where_positive(own + load(zero, table, (2 * source + 1) * heads), change, change * slope)
            total = total + change
            store(load(zero, out, 16 * source) + change, out, 16 * source)
        store(total, pointer(for_own), 16 * nodes[row])
