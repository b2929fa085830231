"""`--perturb`: a run's tuned settings on a damaged copy of its graph. All models get the same copy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from gtbench._files import digest
from gtbench.data.graph import GraphData
from gtbench.data.splits import Split
from gtbench.model.study import Study
from gtbench.protocol.perturbations import PERTURBATIONS


def perturbation_studies(levels: Mapping[str, Sequence[float]]) -> list[Study]:
    return [
        Study(f"perturb_{kind}", {f"{kind} = {one:g}": {} for one in own}, title=PERTURBATIONS[kind][0], base="tuned")
        for kind, own in levels.items()
    ]


def perturbed(data: GraphData, split: Split, perturbation: str, number: int) -> GraphData:
    """`perturbation` is KIND=LEVEL, or empty. A higher level does all that a lower one does."""
    if not perturbation:
        return data
    kind, _, text = perturbation.partition("=")
    level, generator = float(text), np.random.RandomState(int(digest([kind, number])[:8], 16))
    if kind == "label_noise":
        return replace(data, labels=_flipped(data, split.train, level, generator))
    if kind == "feature_noise":
        return replace(data, features=_shuffled(data.features, level, generator), has_stand_in=False)
    edges = np.stack(sparse.triu(data.adjacency).nonzero(), axis=1)
    count = round(level * len(edges))
    edges = generator.permutation(edges)[count:] if kind == "drop_edges" else _added(data, edges, count, generator)
    features = None if data.has_stand_in else data.features  # a stand-in would remember the true edges
    return GraphData.build(features, edges, data.labels, class_names=data.class_names, ids=data.ids)


def _flipped(data: GraphData, train: np.ndarray, share: float, generator: np.random.RandomState) -> np.ndarray:
    labels, classes = data.labels.copy(), len(data.class_names)
    nodes, steps = generator.permutation(train), generator.randint(1, classes, len(train))
    count = round(share * len(train))
    labels[nodes[:count]] = (labels[nodes[:count]] + steps[:count]) % classes
    return labels


def _shuffled(features: sparse.csr_array, share: float, generator: np.random.RandomState) -> sparse.csr_array:
    """In each column, that share of the nodes pass their values round. So words stay sparse, and scales stay."""
    matrix, nodes = features.tocsc(copy=True), features.shape[0]
    for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        chosen, goes_to = generator.permutation(nodes)[: round(share * nodes)], np.arange(nodes)
        goes_to[chosen] = np.roll(chosen, 1)
        matrix.indices[start:stop] = goes_to[matrix.indices[start:stop]]
    return matrix.tocsr()


def _added(data: GraphData, edges: np.ndarray, count: int, generator: np.random.RandomState) -> np.ndarray:
    """Pairs that are new, as far as the graph has any."""
    nodes = len(data.labels)
    codes, wanted = edges.astype(np.int64) @ [nodes, 1], min(len(edges) + count, nodes * (nodes - 1) // 2)
    while len(codes) < wanted:
        pairs = np.sort(generator.randint(nodes, size=(len(edges), 2), dtype=np.int64), axis=1)
        codes = np.concatenate([codes, pairs[pairs[:, 0] != pairs[:, 1]] @ [nodes, 1]])
        codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
    return np.stack(np.divmod(codes[:wanted], nodes), axis=1)
