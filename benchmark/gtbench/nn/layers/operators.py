"""The graph operators, each built once a fit."""

import numpy as np
from scipy import sparse

from gtbench._names import resolve
from gtbench.nn.graph import Graph
from gtbench.nn.layers.sparse import SparseMatrix

_NORMALISATIONS = ("symmetric", "row", "column", "none")


def adjacency(graph: Graph, normalisation: str = "symmetric", loops: float = 1) -> SparseMatrix:
    """A + loops·I as an operator for `operator @ z`, normalised by its degrees D.

    `symmetric` is D^(-1/2) · D^(-1/2), so the default is GCN's Â. `row` is D^(-1) ·, a mean. `column` is · D^(-1).
    `none` is a sum.
    """
    normalisation = resolve(normalisation, _NORMALISATIONS, "normalisation")

    def build() -> SparseMatrix:
        matrix = normalised(graph._adjacency, normalisation, loops)
        return SparseMatrix(matrix, graph.device, symmetric=normalisation in ("symmetric", "none"))

    return graph._once(("adjacency", normalisation, loops), build)


def normalised(matrix: sparse.csr_array, normalisation: str, loops: float) -> sparse.csr_array:
    """The same in SciPy, in float64. A degree of 0 counts as 1."""
    matrix = sparse.csr_array(matrix + loops * sparse.eye_array(matrix.shape[0]))
    matrix.eliminate_zeros()
    degrees = matrix.sum(axis=1)
    degrees[degrees == 0] = 1
    row_degrees = np.repeat(degrees, np.diff(matrix.indptr))
    if normalisation == "symmetric":
        matrix.data /= np.sqrt(row_degrees * degrees[matrix.indices])
    elif normalisation == "row":
        matrix.data /= row_degrees
    elif normalisation == "column":
        matrix.data /= degrees[matrix.indices]
    return matrix
