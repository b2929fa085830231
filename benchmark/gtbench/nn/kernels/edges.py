"""Attention over a sparse pattern's entries, for all heads at once and with nothing stored for an entry.

Channels are interleaved: channel c is of head c mod `heads`, which divides 16, and a row is whole vectors of 16 lanes.
So one vector of weights serves all of a row. The forward loops leave each row's largest score and the sum of its
weights in `norms`, from which the backward loops work the weights out again. Those add to their results.
"""

from typing import Any

import numpy as np
from numba import njit

from gtbench.nn.kernels.compiling import kernel
from gtbench.nn.kernels.lanes import (
    aligned,
    at_least,
    at_most,
    exp,
    load,
    plus,
    pointer,
    prefetch,
    store,
    swapped,
    where_positive,
    zeros,
)

__all__ = ["additive_attention", "additive_gradients", "dot_attention", "dot_gradients", "taken_columns"]

_TABLE = "f4[:, ::1]"
_ADDITIVE = f"i4[::1], i4[::1], i8[::1], {_TABLE}, {_TABLE}, f4"
_DOT = f"i4[:, ::1], i4[::1], {_TABLE}, {_TABLE}, {_TABLE}, {_TABLE}, i8, f4, f4, b1[::1], f4"
_AHEAD = 6  # entries, whose rows are asked for before they are needed


@njit(forceinline=True)
def _lane_products(left: Any, left_start: int, right: Any, right_start: int, width: int) -> Any:
    total = zeros(16)
    for column in range(0, width, 16):
        total = plus(total, load(total, left, left_start + column), load(total, right, right_start + column))
    return total


@njit(forceinline=True)
def _by_head(lanes: Any, heads: int) -> Any:
    """In each lane, the sum of all lanes of its head."""
    lanes = lanes + swapped(lanes, 8) if heads <= 8 else lanes
    lanes = lanes + swapped(lanes, 4) if heads <= 4 else lanes
    lanes = lanes + swapped(lanes, 2) if heads <= 2 else lanes
    return lanes + swapped(lanes, 1) if heads == 1 else lanes


@njit(forceinline=True)
def _add(target: Any, target_start: int, factor: Any, source: Any, source_start: int, width: int) -> None:
    for column in range(0, width, 16):
        total = plus(load(factor, target, target_start + column), factor, load(factor, source, source_start + column))
        store(total, target, target_start + column)


@njit(forceinline=True)
def _scale(target: Any, start: int, factor: Any, width: int) -> None:
    for column in range(start, start + width, 16):
        store(load(factor, target, column) * factor, target, column)


@njit(forceinline=True)
def _ask_for(table: Any, start: int, width: int) -> None:
    for column in range(start, start + width, 16):
        prefetch(zeros(16), table, column)


@njit(forceinline=True)
def _is_zero(table: Any, start: int, width: int) -> bool:
    nonzero = False
    for column in range(start, start + width):
        nonzero |= table[column] != 0
    return not nonzero


@kernel(f"void({_TABLE}, i4[::1], {_TABLE})")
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


@kernel(f"void({_ADDITIVE}, {_TABLE}, {_TABLE})")
def additive_attention(
    pointers: Any, columns: Any, nodes: Any, scores: Any, values: Any, slope: float, norms: Any, out: Any
) -> None:
    """Row r is of node `nodes[r]`. A node's 32 scores are its own term in each lane, then its term as a neighbour."""
    zero, width, last = zeros(16), values.shape[1], len(columns) - 1
    sources, terms, table, result = pointer(columns), pointer(scores), pointer(values), pointer(out)
    for row in range(len(out)):
        entries, own = range(pointers[row], pointers[row + 1]), load(zero, terms, 32 * nodes[row])
        largest, total = zero - np.inf, zero
        for entry in entries:
            largest = at_least(largest, load(zero, terms, 32 * sources[entry] + 16))
        largest = at_least(own + largest, (own + largest) * slope)
        for column in range(0, width, 16):
            store(zero, result, row * width + column)
        for entry in entries:
            _ask_for(table, sources[min(entry + _AHEAD, last)] * width, width)
            score = own + load(zero, terms, 32 * sources[entry] + 16)
            weight = exp(at_least(score, score * slope) - largest)
            total = total + weight
            _add(result, row * width, weight, table, sources[entry] * width, width)
        _scale(result, row * width, (zero + 1) / at_least(total, 1), width)  # below 1 in an empty row alone
        store(largest, pointer(norms), 32 * row)
        store(total, pointer(norms), 32 * row + 16)


@kernel(f"void({_ADDITIVE}, {_TABLE}, {_TABLE}, {_TABLE}, {_TABLE}, {_TABLE})")
def additive_gradients(
    pointers: Any,
    columns: Any,
    nodes: Any,
    scores: Any,
    values: Any,
    slope: float,
    norms: Any,
    out: Any,
    gradient: Any,
    for_scores: Any,
    for_values: Any,
) -> None:
    zero, width, last = zeros(16), values.shape[1], len(columns) - 1
    sources, terms, table, incoming = pointer(columns), pointer(scores), pointer(values), pointer(gradient)
    to_terms, to_table = pointer(for_scores), pointer(for_values)
    for row in range(len(out)):
        if _is_zero(incoming, row * width, width):
            continue
        own, for_own = load(zero, terms, 32 * nodes[row]), zero
        largest, scale = load(zero, pointer(norms), 32 * row), (zero + 1) / load(zero, pointer(norms), 32 * row + 16)
        mean = _lane_products(incoming, row * width, pointer(out), row * width, width)
        for entry in range(pointers[row], pointers[row + 1]):
            source, ahead = sources[entry], sources[min(entry + _AHEAD, last)]
            _ask_for(table, ahead * width, width)
            _ask_for(to_table, ahead * width, width)
            score = own + load(zero, terms, 32 * source + 16)
            weight = exp(at_least(score, score * slope) - largest) * scale
            change = weight * (_lane_products(incoming, row * width, table, source * width, width) - mean)
            change = where_positive(score, change, change * slope)
            for_own = for_own + change
            store(load(zero, to_terms, 32 * source + 16) + change, to_terms, 32 * source + 16)
            _add(to_table, source * width, weight, incoming, row * width, width)
        store(for_own + load(zero, to_terms, 32 * nodes[row]), to_terms, 32 * nodes[row])


@njit(forceinline=True)
def _longest_row(pointers: Any) -> int:
    longest = 0
    for row in range(pointers.shape[1] - 1):
        length = 0
        for kind in range(len(pointers)):
            length += pointers[kind, row + 1] - pointers[kind, row]
        longest = max(longest, length)
    return longest


@njit(forceinline=True)
def _fill_factors(factors: Any, keep: Any, scale: float, begin: int, length: int, heads: int) -> None:
    """Dropout's factors of a row's entries, in each one's first lanes. The mask goes row by row, then head by head."""
    for head in range(heads):
        for entry in range(length):
            factors[16 * entry + head] = np.float32(keep[begin * heads + head * length + entry]) * scale


@njit(forceinline=True)
def _fill_scores(scores: Any, query: Any, kind: Any, scaled: Any, keys: Any, columns: Any, entries: Any) -> None:
    """`query` and `kind` are a table and a place in it. Their product is left in `scaled`."""
    zero, width, sources, table = zeros(16), keys.shape[1], pointer(columns), pointer(keys)
    for column in range(0, width, 16):
        store(load(zero, query[0], query[1] + column) * load(zero, kind[0], kind[1] + column), scaled, column)
    for entry in range(entries[0], entries[1]):
        _ask_for(table, sources[min(entry + _AHEAD, len(columns) - 1)] * width, width)
        products = _lane_products(scaled, 0, table, sources[entry] * width, width)
        store(products, scores[0], scores[1] + 16 * (entry - entries[0]))


@kernel(f"void({_DOT}, {_TABLE}, {_TABLE})")
def dot_attention(
    pointers: Any,
    columns: Any,
    queries: Any,
    keys: Any,
    values: Any,
    kinds: Any,
    heads: int,
    clip: float,
    floor: float,
    keep: Any,
    keep_scale: float,
    norms: Any,
    out: Any,
) -> None:
    """Each kind of entry has a row of `pointers`, and a row of `kinds` that multiplies the queries.

    Scores are clipped, and `floor` is added to the sum of their exponentials. `keep` is empty without dropout.
    """
    zero, width, longest, last = zeros(16), keys.shape[1], _longest_row(pointers), len(columns) - 1
    room = aligned(32 * longest + width)
    room[:] = 0
    scores, factors, scaled = pointer(room), pointer(room[16 * longest :]), pointer(room[32 * longest :])
    sources, table, result = pointer(columns), pointer(values), pointer(out)
    for row in range(len(out)):
        query, count = (pointer(queries), row * width), 0
        if len(keep):
            begin = pointers[0, row]
            _fill_factors(factors, pointer(keep.view(np.uint8)), keep_scale, begin, pointers[0, row + 1] - begin, heads)
        for kind in range(len(kinds)):
            entries = (pointers[kind, row], pointers[kind, row + 1])
            _fill_scores((scores, 16 * count), query, (pointer(kinds), kind * width), scaled, keys, columns, entries)
            count += entries[1] - entries[0]
        largest = zero if floor or not count else zero - np.inf
        for place in range(0, 16 * count, 16):
            score = at_most(at_least(_by_head(load(zero, scores, place), heads), -clip), clip)
            largest = at_least(largest, score)
            store(score, scores, place)
        total, place = exp(zero - largest) * floor if floor else zero, 0
        for column in range(0, width, 16):
            store(zero, result, row * width + column)
        for kind in range(len(kinds)):
            for entry in range(pointers[kind, row], pointers[kind, row + 1]):
                _ask_for(table, sources[min(entry + _AHEAD, last)] * width, width)
                weight = exp(load(zero, scores, place) - largest)
                total = total + weight
                weight = weight * _by_head(load(zero, factors, place), heads) if len(keep) else weight
                _add(result, row * width, weight, table, sources[entry] * width, width)
                place += 16
        if count:
            _scale(result, row * width, (zero + 1) / total, width)
        store(largest, pointer(norms), 32 * row)
        store(total, pointer(norms), 32 * row + 16)
    room[0] = 0  # its pointers alone would not keep it alive until here


@kernel(f"void({_DOT}, {', '.join([_TABLE] * 7)})")
def dot_gradients(
    pointers: Any,
    columns: Any,
    queries: Any,
    keys: Any,
    values: Any,
    kinds: Any,
    heads: int,
    clip: float,
    floor: float,
    keep: Any,
    keep_scale: float,
    norms: Any,
    out: Any,
    gradient: Any,
    for_queries: Any,
    for_keys: Any,
    for_values: Any,
    for_kinds: Any,
) -> None:
    zero, width, longest, last = zeros(16), keys.shape[1], _longest_row(pointers), len(columns) - 1
    room = aligned(32 * longest + 2 * width)
    room[:] = 0
    scores, factors, scaled = pointer(room), pointer(room[16 * longest :]), pointer(room[32 * longest :])
    for_scaled, sources, incoming = pointer(room[32 * longest + width :]), pointer(columns), pointer(gradient)
    for row in range(len(out)):
        start = row * width
        if _is_zero(incoming, start, width):
            continue
        largest, scale = load(zero, pointer(norms), 32 * row), (zero + 1) / load(zero, pointer(norms), 32 * row + 16)
        mean = _by_head(_lane_products(incoming, start, pointer(out), start, width), heads)
        for kind in range(len(kinds)):
            begin, end = pointers[kind, row], pointers[kind, row + 1]
            if len(keep):
                _fill_factors(factors, pointer(keep.view(np.uint8)), keep_scale, begin, end - begin, heads)
            query = (pointer(queries), start)
            _fill_scores((scores, 0), query, (pointer(kinds), kind * width), scaled, keys, columns, (begin, end))
            for entry in range(begin, end):
                place, source = 16 * (entry - begin), sources[entry] * width
                ahead = sources[min(entry + _AHEAD, last)] * width
                _ask_for(pointer(values), ahead, width)
                _ask_for(pointer(for_values), ahead, width)
                score = _by_head(load(zero, scores, place), heads)
                weight = exp(at_most(at_least(score, -clip), clip) - largest) * scale
                kept = weight * _by_head(load(zero, factors, place), heads) if len(keep) else weight
                change = kept * _by_head(_lane_products(incoming, start, pointer(values), source, width), heads)
                clipped = at_least(score, zero - score) - clip
                store(where_positive(clipped, zero, change - weight * mean), scores, place)
                _add(pointer(for_values), source, kept, incoming, start, width)
            for entry in range(begin, end):
                _ask_for(pointer(for_keys), sources[min(entry + _AHEAD, last)] * width, width)
                change, source = load(zero, scores, 16 * (entry - begin)), sources[entry] * width
                _add(for_scaled, 0, change, pointer(keys), source, width)
                _add(pointer(for_keys), source, change, scaled, 0, width)
            for column in range(0, width, 16):
                change = load(zero, for_scaled, column)
                _add(pointer(for_queries), start + column, change, pointer(kinds), kind * width + column, 16)
                _add(pointer(for_kinds), kind * width + column, change, pointer(queries), start + column, 16)
                store(zero, for_scaled, column)
    room[0] = 0  # its pointers alone would not keep it alive until here
