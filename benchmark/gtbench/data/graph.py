"""A labelled graph in one canonical form, whatever file it came from."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gtbench._messages import GtbenchError, plural
from gtbench.data.limits import too_many_classes
from gtbench.data.stand_in import RECIPE, stand_in_features

UNLABELLED = -1
UNUSED, TRAIN, VALIDATION, TEST = range(4)
_TEXT = np.dtypes.StringDType()  # in a fixed width, one long id would set the size of all


@dataclass(frozen=True, eq=False)
class GraphData:
    features: sparse.csr_array  # n × d, float32
    adjacency: sparse.csr_array  # n × n, symmetric, 0/1, no loops
    labels: np.ndarray  # n class numbers, or UNLABELLED
    class_names: np.ndarray
    ids: np.ndarray  # the user's names for the nodes
    given: np.ndarray  # splits × n: the part that each split from the user's file gives each node
    has_stand_in: bool = field(default=False, kw_only=True)  # it had no features, so they were made from its edges

    @classmethod
    def build(
        cls, features: Any, edges: Any, labels: Any, *, class_names: Any = None, ids: Any = None, given: Any = None
    ) -> GraphData:
        """Check and canonicalise. `edges` is m × 2, in any direction, with any repeats and loops.

        Features that are None, or have no columns, get the stand-in.
        """
        labels, edges = np.asarray(labels), np.asarray(edges)
        features = np.zeros((labels.size, 0)) if features is None else features
        if np.ndim(features) != 2 or labels.ndim != 1 or np.shape(features)[0] != len(labels):
            raise GtbenchError(
                f"the features have shape {np.shape(features)} and the labels {labels.shape}; "
                "expected one row of features and one label for each node"
            )
        for name, array in (("features", features), ("edges", edges), ("labels", labels)):
            if array.dtype.kind not in "biuf":
                advice = "node numbers" if name == "edges" else "numbers"
                kind = "text" if array.dtype.kind in "US" else f"of the type {array.dtype}"
                raise GtbenchError(f"the {name} are {kind}, and must be {advice}. Tables may hold names")
        count = len(labels)
        labels, names = _number_classes(labels, class_names)
        given = np.zeros((0, count), np.int8) if given is None else _labelled_parts(given, labels)
        ids = np.asarray(np.arange(count) if ids is None else ids, _TEXT)
        adjacency, has_stand_in = _undirected(edges, count), features.shape[1] == 0
        features = _canonical_features(stand_in_features(adjacency) if has_stand_in else features)
        return cls(features, adjacency, labels, names, ids, given, has_stand_in=has_stand_in)

    def with_split(self, train: np.ndarray, validation: np.ndarray, test: np.ndarray) -> GraphData:
        """The same graph with one given split, from each part's node numbers."""
        nodes, parts = np.concatenate([train, validation, test]), np.zeros((1, len(self.labels)), np.int8)
        if nodes.dtype.kind not in "iu" or len(np.intersect1d(nodes, np.arange(len(self.labels)))) < len(nodes):
            raise GtbenchError(f"a split must list nodes from 0 to {len(self.labels) - 1}, each at most once")
        parts[0, train], parts[0, validation], parts[0, test] = TRAIN, VALIDATION, TEST
        return replace(self, given=_labelled_parts(parts, self.labels))

    @cached_property
    def content_hash(self) -> str:
        """Covers all that can change a result, and so neither ids nor class names.

        The stand-in counts by its recipe and the edges, since its last digits may differ between machines.
        """
        content = hashlib.sha256()
        for matrix in (self.adjacency,) if self.has_stand_in else (self.features, self.adjacency):
            for array in (np.array(matrix.shape), matrix.indptr, matrix.indices):
                content.update(array.astype("<i8").data)
        content.update(RECIPE.encode() if self.has_stand_in else np.ascontiguousarray(self.features.data, "<f4").data)
        content.update(self.labels.astype("<i8").tobytes() + self.given.astype("i1").tobytes())
        return content.hexdigest()[:16]

    @cached_property
    def hash_without_splits(self) -> str:
        return replace(self, given=self.given[:0]).content_hash

    @cached_property
    def rows_scale(self) -> bool:
        """Whether dividing rows by their sums makes sense, and changes anything.

        It suits counts. Signed rows may sum to zero, and a row with one feature would lose it.
        """
        features = self.features
        if (features.data < 0).any() or np.diff(features.indptr).max() < 2:
            return False
        sums = features.sum(axis=1)
        return not np.allclose(sums[sums > 0], 1, atol=1e-4)

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr)

    @property
    def local_homophily(self) -> np.ndarray:
        """The share of each node's labelled neighbours that have its label; NaN without any, or without a label."""
        labels, (nodes, neighbours) = self.labels, self.adjacency.nonzero()
        known = (labels[nodes] != UNLABELLED) & (labels[neighbours] != UNLABELLED)
        alike, labelled = (
            np.bincount(nodes[counted], minlength=len(labels))
            for counted in (known & (labels[nodes] == labels[neighbours]), known)
        )
        return alike / np.where(labelled > 0, labelled, np.nan)

    @property
    def suited_metric(self) -> str:
        """Accuracy rewards ignoring a rare class."""
        shares = np.bincount(self.labels[self.labels != UNLABELLED]) / (self.labels != UNLABELLED).sum()
        if len(shares) == 2:
            return "roc_auc" if shares.min() < 0.25 else "accuracy"
        return "macro_f1" if shares.max() > 2 / 3 or shares.min() < 0.2 / len(shares) else "accuracy"

    def shape(self) -> dict[str, Any]:
        """The statistics that a dataset's TOML file declares and the datasets table shows."""
        labels = self.labels.astype(np.int16)
        ends = np.repeat(labels, np.diff(self.adjacency.indptr)), labels[self.adjacency.indices]
        known = (ends[0] != UNLABELLED) & (ends[1] != UNLABELLED)
        return {
            "nodes": len(self.labels),
            "edges": int(self.adjacency.nnz // 2),
            "features": int(self.features.shape[1]),
            "classes": len(self.class_names),
            "homophily": round(float((ends[0] == ends[1])[known].mean()), 3) if known.any() else None,
        }

    def summary(self) -> str:
        shape = self.shape()
        labelled = self.labels[self.labels != UNLABELLED]
        homophily = "undefined" if shape["homophily"] is None else f"{shape['homophily']:.3f}"
        return (
            f"{plural(shape['nodes'], 'node')}, {plural(shape['edges'], 'undirected edge')}, "
            f"{plural(shape['features'], 'feature')}, {plural(shape['classes'], 'class')}, "
            f"{shape['nodes'] - len(labelled):,} unlabelled, homophily {homophily}, "
            f"largest class {np.bincount(labelled).max() / len(labelled):.1%}"
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        features = self.features[:, :0] if self.has_stand_in else self.features  # the stand-in has its own cache
        return {
            "values": features.data,
            "columns": features.indices,
            "pointers": features.indptr,
            "shape": np.array(features.shape),
            "edges": np.stack(sparse.triu(self.adjacency).nonzero(), axis=1),
            **{name: getattr(self, name) for name in ("labels", "class_names", "given")},
            "ids": np.array(self.ids.tolist()),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> GraphData:
        features = sparse.csr_array((arrays["values"], arrays["columns"], arrays["pointers"]), tuple(arrays["shape"]))
        extras = {name: arrays[name] for name in ("class_names", "ids", "given")}
        return cls.build(features, arrays["edges"], arrays["labels"], **extras)


def _labelled_parts(given: Any, labels: np.ndarray) -> np.ndarray:
    given = np.asarray(given, np.int8) * (labels >= 0)
    for number, parts in enumerate(given):
        for part, name in ((TRAIN, "training"), (VALIDATION, "validation"), (TEST, "test")):
            if not (parts == part).any():
                raise GtbenchError(f"given split {number} has no labelled {name} node")
    return given


def _canonical_features(features: Any) -> sparse.csr_array:
    with np.errstate(over="ignore"):
        matrix = sparse.csr_array(features.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        node = np.searchsorted(matrix.indptr, np.argmin(np.isfinite(matrix.data)), side="right") - 1
        raise GtbenchError(f"node {node} has a feature that is NaN, infinite or too large for float32")
    return matrix


def _undirected(edges: np.ndarray, count: int) -> sparse.csr_array:
    edges = edges.reshape(0, 2) if edges.size == 0 else edges
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise GtbenchError(f"the edges have shape {edges.shape}; expected m × 2")
    if (wrong := (edges < 0) | (edges >= count) | (edges.dtype.kind == "f" and edges != edges.round())).any():
        raise GtbenchError(f"an edge names node {edges[wrong][0]}, but the nodes are numbered 0 to {count - 1}")
    one_way = sparse.csr_array((edges[:, 0] != edges[:, 1], tuple(edges.T.astype(np.int32))), shape=(count, count))
    both_ways = one_way + one_way.T  # which drops the loops' zeros
    both_ways.sum_duplicates()
    return sparse.csr_array((np.ones(both_ways.nnz, np.float32), both_ways.indices, both_ways.indptr), one_way.shape)


def _number_classes(labels: np.ndarray, names: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number the classes that occur from 0. Negative and NaN labels mean unlabelled."""
    rule = "Labels must be whole class numbers, with -1 for an unlabelled node"
    if np.isinf(labels).any():
        raise GtbenchError(f"the label of node {np.isinf(labels).argmax()} is infinite. {rule}")
    if (wrong := (np.nan_to_num(labels.astype(float)) % 1 != 0) | (labels > 2.0**53)).any():
        raise GtbenchError(f"the label of node {wrong.argmax()} is {labels[wrong][0]:g}, like a measurement. {rule}")
    known = labels >= 0
    classes, numbers = np.unique(labels[known].astype(np.int64), return_inverse=True)
    if len(classes) < 2:
        raise GtbenchError(f"classification needs two classes or more, and the labels have {len(classes)}")
    if cause := too_many_classes(len(classes), len(numbers)):
        raise GtbenchError(f"the array of labels {cause}")
    if names is not None and len(names) <= classes[-1]:
        raise GtbenchError(f"class_names has {len(names)} names, but the labels go up to {classes[-1]}")
    numbered = np.full(len(labels), UNLABELLED, np.int64)
    numbered[known] = numbers
    return numbered, (classes if names is None else np.asarray(names)[classes]).astype(str)
