"""A constant sparse matrix, laid out for its products on a CPU.

Rows are cut into pieces, and pieces of nearly equal length go four to a bundle, entry by entry. So four sums advance
together, and the processor has few ends of loops to guess. Pieces are visited tile by tile, for the caches' sake.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

MOST_COLUMNS = 2**16
_LONGEST_PIECE = 128


class Bundles(NamedTuple):
    rows: np.ndarray  # of each piece; ~row for the first piece of its row
    steps: np.ndarray  # where each bundle begins, in steps of four entries
    columns: np.ndarray
    values: np.ndarray


def bundled(matrix: sparse.csr_array, height: int, width: int) -> Bundles:
    """A tile has `height` rows and `width` columns."""
    row, begin, length, across = _pieces(matrix, width)
    tile = row // height * -(-matrix.shape[1] // width) + across
    # Lengths fall in one tile and rise in the next, so that a bundle at the border is even too.
    visited = np.argsort(tile * (_LONGEST_PIECE + 1) + np.where(tile % 2, length, _LONGEST_PIECE - length), stable=True)
    spare = -len(visited) % 4
    row, begin = (np.pad(one[visited], (0, spare)) for one in (row, begin))
    length = np.pad(length[visited], (0, spare))
    longest = length.reshape(-1, 4).max(axis=1)
    steps = np.append(0, longest.cumsum())
    # A piece that is too short for its bundle is filled up with zeros.
    step = (np.arange(steps[-1]) - np.repeat(steps[:-1], longest))[:, None]
    begins, lengths = (np.repeat(one.reshape(-1, 4), longest, axis=0) for one in (begin, length))
    real = step < lengths
    entries = np.where(real, begins + step, begins).ravel()
    firsts = np.unique(row, return_index=True)[1]
    row[firsts] = ~row[firsts]
    columns, values = (one.take(entries, mode="clip") for one in (matrix.indices.astype(np.uint16), matrix.data))
    return Bundles(row.astype(np.int32), steps, columns, np.where(real.ravel(), values, 0))


def _pieces(matrix: sparse.csr_array, width: int) -> tuple[np.ndarray, ...]:
    """Each one's row, first entry, length, and column of tiles. An empty row has an empty piece."""
    across, sizes = np.append(matrix.indices // width, 0), np.diff(matrix.indptr)
    begins = np.diff(across[:-1], prepend=-1) != 0
    begins[matrix.indptr[:-1][sizes > 0]] = True
    runs = np.flatnonzero(begins)
    counts = -(-np.diff(runs, append=matrix.nnz) // _LONGEST_PIECE)
    begin = np.repeat(runs - _LONGEST_PIECE * (counts.cumsum() - counts), counts) + _LONGEST_PIECE * np.arange(
        counts.sum()
    )
    row, empty = np.searchsorted(matrix.indptr, begin, "right") - 1, np.flatnonzero(sizes == 0)
    length, begin = np.pad(np.diff(begin, append=matrix.nnz), (0, len(empty))), np.pad(begin, (0, len(empty)))
    return np.append(row, empty), begin, length, across[begin]
