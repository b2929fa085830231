"""A seeded order of the nodes, for breaking ties. Files often number their nodes by class, which no tie may follow."""

import numpy as np
from scipy import sparse


def shuffled_order(count: int) -> np.ndarray:
    return np.random.RandomState(count).permutation(count)  # this generator's stream is frozen across NumPy versions


def renumbered(adjacency: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    """The same graph, in which node `order[i]` is node i."""
    matrix = adjacency[order][:, order]
    matrix.sort_indices()
    return matrix
