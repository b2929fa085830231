"""Features for a graph that has none, from its edges alone: the log of the degree, and leading eigenvectors.

A library's solver leaves signs and the basis of a repeated eigenvalue to chance, and Lanczos may miss repeats. Here a
whole block of seeded vectors is iterated, and the same vectors then settle every sign and basis.
"""

import hashlib
import re
from collections.abc import Iterable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from gtbench._machine import require_memory
from gtbench._messages import GtbenchError, notice
from gtbench.data.cache import cached

# It takes the features' place in a content hash. Change it whenever they change beyond rounding.
RECIPE = "log degree and 64 eigenvectors, 1"

_VECTORS, _SPARE_VECTORS, _NODES_A_VECTOR = 64, 16, 8
# A higher degree between two orthogonalisations would let the leading vector drown the others.
_DEGREE, _MARGIN = 8, 0.01
_FEWEST_ROUNDS, _MOST_ROUNDS, _WORK, _SLOW_WORK = 6, 100, 30_000_000, 300_000
_CONVERGED, _EQUAL, _DECIMALS = 1e-10, 1e-6, 3
_REFINEMENTS = 16


def stand_in_features(adjacency: sparse.csr_array) -> np.ndarray:
    """The standardised log(1 + degree), then eigenvectors of D^-½ (A + I) D^-½, each with a mean square of 1."""
    if not adjacency.nnz:
        raise GtbenchError("the graph has neither features nor edges, so there is nothing to learn from")
    edges = hashlib.sha256(np.concatenate([adjacency.indptr, adjacency.indices], dtype="<i8").data).hexdigest()
    return cached("stand-in", [RECIPE, edges], lambda: {"features": _features(adjacency)})["features"]


def require_no_features(names: Iterable[str], advice: str) -> None:
    """The stand-in must not take the place of features that are there, under a name that is not read."""
    for name in names:
        if re.search(r"feat|attr|embed|^x\b", name.lower()) and "edge" not in name.lower():
            raise GtbenchError(f"no features were read, but {name} seems to hold some. {advice}; otherwise remove it")


def _features(adjacency: sparse.csr_array) -> np.ndarray:
    nodes, logs = adjacency.shape[0], np.log1p(np.diff(adjacency.indptr))
    count = min(_VECTORS, max(2, nodes // _NODES_A_VECTOR))
    # Each component has the eigenvalue 1, so a crowd of small ones would take all the vectors.
    _, component = csgraph.connected_components(adjacency, directed=False)
    sizes, order = np.bincount(component), _structural_order(adjacency)
    order = order[((sizes > 1) & (sizes * count >= sizes.max()))[component[order]]]
    vectors = _leading_eigenvectors(adjacency[order][:, order].sorted_indices(), count)
    features = np.zeros((nodes, 1 + vectors.shape[1]), np.float32)
    # Rounding hides the digits in which machines differ.
    features[:, 0] = ((logs - logs.mean()) / max(logs.std(), _EQUAL)).round(_DECIMALS)
    features[order, 1:] = (vectors * np.sqrt(nodes)).round(_DECIMALS)
    return features


def _structural_order(adjacency: sparse.csr_array) -> np.ndarray:
    """By the colours of Weisfeiler and Leman, which no numbering changes. Ties are shuffled, as files sort by class."""
    nodes, links = adjacency.shape[0], adjacency.astype(np.uint64)
    generator = np.random.RandomState(0)  # its stream is frozen across NumPy versions
    codes, colours = generator.randint(2**64, size=nodes, dtype=np.uint64), np.zeros(nodes, np.int64)
    for _ in range(_REFINEMENTS):
        # Sums of whole numbers are exact in any order. A node's own code is squared, to tell it from a neighbour's.
        own = codes[colours]
        found, refined = np.unique(own * own + links @ own, return_inverse=True)
        if len(found) == colours.max() + 1:
            break
        colours = refined
    return np.lexsort((generator.permutation(nodes), colours))


def _leading_eigenvectors(adjacency: sparse.csr_array, count: int) -> np.ndarray:
    """Chebyshev-filtered subspace iteration. Where the rounds run out, close eigenvalues' vectors stay mixed."""
    nodes, width = adjacency.shape[0], min(adjacency.shape[0], count + _SPARE_VECTORS)
    require_memory(6 * 8 * nodes * width, "making features from the edges")
    # Orthogonalising a node's row costs about as much as twenty of the matrix's entries.
    if (work := adjacency.nnz + 20 * nodes) > _SLOW_WORK:
        notice(f"making features from the edges of {nodes:,} nodes. This takes a while, and is then cached")
    scale = sparse.diags_array((np.diff(adjacency.indptr) + 1) ** -0.5)
    operator = sparse.csr_array(scale @ (adjacency + sparse.eye_array(nodes)) @ scale)
    probes = np.random.RandomState(0).standard_normal((nodes, width))
    values, vectors, error = _ritz_pairs(operator, probes, count)
    for _ in range(np.clip(_WORK // work, _FEWEST_ROUNDS, _MOST_ROUNDS)):
        if error < _CONVERGED:
            break
        values, vectors, error = _ritz_pairs(operator, _filtered(operator, vectors, values[-1]), count)
    # The probes' projections on an eigenspace, made orthonormal in turn, are the same from any basis of it.
    for equal in np.split(np.arange(width), np.flatnonzero(-np.diff(values) > _EQUAL) + 1):
        rotation, triangle = linalg.qr(vectors[:, equal].T @ probes[:, equal])
        vectors[:, equal] = vectors[:, equal] @ (rotation * np.sign(np.diag(triangle)))
    return vectors[:, :count]


def _filtered(operator: sparse.csr_array, vectors: np.ndarray, lowest: float) -> np.ndarray:
    """By a polynomial that stays within ±1 from −1 to just below the lowest value found, and grows fastest above."""
    cut = max(lowest - _MARGIN, -0.5)
    doubled = (operator - (cut - 1) / 2 * sparse.eye_array(len(vectors))) * (4 / (cut + 1))
    earlier, vectors = vectors, doubled @ vectors / 2
    for _ in range(_DEGREE - 1):
        following = doubled @ vectors
        following -= earlier
        earlier, vectors = vectors, following
    return vectors


def _ritz_pairs(operator: sparse.csr_array, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The best approximations within the span of `vectors`, descending, and the worst error of the first `count`."""
    basis = np.ascontiguousarray(linalg.qr(vectors, mode="economic", check_finite=False)[0])
    images = operator @ basis
    values, rotation = linalg.eigh(basis.T @ images, driver="evd")
    values, rotation = values[::-1], rotation[:, ::-1].copy()
    vectors = basis @ rotation
    residuals = images @ rotation[:, :count] - vectors[:, :count] * values[:count]
    return values, vectors, float(np.linalg.norm(residuals, axis=0).max())
