"""Stratified splits that depend on the graph, the kind and a number alone, so that all models can be paired."""

from dataclasses import dataclass

import numpy as np

from gtbench._files import digest
from gtbench._messages import GtbenchError
from gtbench.data.graph import TEST, TRAIN, VALIDATION, GraphData

KINDS = ("dense", "sparse", "given")
_SHARES = {"dense": (0.5, 0.25), "sparse": (0.025, 0.025)}
_SPARSE_TRIAL_SHARE = 0.1
_TUNING = -1


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray
    validation: np.ndarray
    scored: np.ndarray  # a run's test nodes, or the nodes that give a trial its objective

    @property
    def content_hash(self) -> str:
        return digest([part.tolist() for part in (self.train, self.validation, self.scored)])


def evaluation_split(graph: GraphData, kind: str, number: int) -> Split:
    if kind == "given":
        parts = graph.given[number % len(graph.given)]
        return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST)))
    pieces = []
    for members in _shuffled_classes(graph, kind, number):
        size = len(members)
        train = max(1, min(_rounded(_SHARES[kind][0] * size), size - 2))
        validation = max(1, min(_rounded(_SHARES[kind][1] * size), size - train - 1)) if size >= 3 else 0
        pieces.append(np.split(members, [train, train + validation]))
    split = Split(*(np.sort(np.concatenate(part)) for part in zip(*pieces, strict=True)))
    if len(split.validation) == 0:
        raise GtbenchError("no class has three labelled nodes, so the graph cannot be split")
    return split


def tuning_split(graph: GraphData, kind: str, fixed: bool) -> Split:
    """The split that trials see. It holds none of its own test nodes."""
    if fixed or (kind == "given" and len(graph.given) == 1):
        split = evaluation_split(graph, kind, 0)
        return Split(split.train, split.validation, split.validation)
    if kind == "given":
        # Dealing the first split's known nodes afresh keeps its proportions without being one of the runs' splits.
        split = evaluation_split(graph, kind, 0)
        known = _generator(kind, _TUNING).permutation(np.union1d(split.train, split.validation))
        train, validation = map(np.sort, np.split(known, [len(split.train)]))
        return Split(train, validation, validation)
    split = evaluation_split(graph, kind, _TUNING)
    if kind == "dense":
        return Split(split.train, split.validation, split.validation)
    # A sparse validation set is too small to rank configurations, so further nodes score the trial.
    scored = [
        members[np.isin(members, split.scored)][: max(1, _rounded(_SPARSE_TRIAL_SHARE * len(members)))]
        for members in _shuffled_classes(graph, kind, _TUNING)
    ]
    return Split(split.train, split.validation, np.sort(np.concatenate(scored)))


def _shuffled_classes(graph: GraphData, kind: str, number: int) -> list[np.ndarray]:
    order = _generator(kind, number).permutation(len(graph.labels))
    return [order[graph.labels[order] == label] for label in range(len(graph.class_names))]


def _generator(kind: str, number: int) -> np.random.RandomState:
    # NumPy freezes this generator's stream across versions, which it does not promise for the newer ones.
    return np.random.RandomState(int(digest([kind, number])[:8], 16))


def _rounded(value: float) -> int:
    return int(value + 0.5)
