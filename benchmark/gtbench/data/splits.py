"""Stratified splits that depend on the graph, the kind and a number alone, so that all models can be paired."""

from dataclasses import dataclass

import numpy as np

from gtbench._files import digest
from gtbench._messages import GtbenchError, notice, plural
from gtbench.data.graph import TEST, TRAIN, VALIDATION, GraphData
from gtbench.protocol.splits import SplitKind

_FEW_SHOT_VALIDATION = 500


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def content_hash(self) -> str:
        return digest([part.tolist() for part in (self.train, self.validation, self.test)])


def evaluation_split(graph: GraphData, kind: str, number: int) -> Split:
    if kind == "given":
        parts = graph.given[number % len(graph.given)]
        return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST)))
    wanted, pieces = SplitKind.of(kind), []
    for members in _shuffled_classes(graph, kind, number):
        pieces.append(np.split(members, np.cumsum(_class_sizes(wanted, len(members)))))
    train, validation, test = (np.concatenate(part) for part in zip(*pieces, strict=True))
    if wanted.shots:  # as in Planetoid's splits, validation is drawn from all classes together
        count = min(_FEW_SHOT_VALIDATION, (len(train) + len(validation) + len(test)) // 4)
        rest = _generator(f"{kind} validation", number).permutation(test)
        validation, test = np.split(rest, [min(count, len(rest) // 2)])
    split = Split(*map(np.sort, (train, validation, test)))
    if len(split.validation) == 0:
        raise GtbenchError("no class has three labelled nodes, so the graph cannot be split")
    return split


def small_classes(graph: GraphData, kind: str) -> list[str]:
    """Those that cannot give this kind of split its training nodes, and one node to each other part."""
    wanted, sizes = SplitKind.of(kind), np.bincount(graph.labels[graph.labels >= 0])
    if wanted.percentages is None:
        return graph.class_names[sizes < wanted.shots + 2].tolist() if wanted.shots else []
    return graph.class_names[(sizes < 3) | (sizes * min(wanted.percentages) < 50)].tolist()


def _class_sizes(kind: SplitKind, size: int) -> tuple[int, int]:
    """A class's training and validation nodes."""
    if kind.percentages is None:
        return max(1, min(kind.shots or 0, size - 2)), 0
    train = max(1, min(_rounded(kind.percentages[0] / 100 * size), size - 2))
    return train, max(1, min(_rounded(kind.percentages[1] / 100 * size), size - train - 1)) if size >= 3 else 0


def _shuffled_classes(graph: GraphData, kind: str, number: int) -> list[np.ndarray]:
    order = _generator(kind, number).permutation(len(graph.labels))
    return [order[graph.labels[order] == label] for label in range(len(graph.class_names))]


def _generator(kind: str, number: int) -> np.random.RandomState:
    # NumPy freezes this generator's stream across versions, which it does not promise for the newer ones.
    return np.random.RandomState(int(digest([kind, number])[:8], 16))


def _rounded(value: float) -> int:
    return int(value + 0.5)


def tell_of_small_classes(name: str, data: GraphData, kind: str) -> None:
    if small := small_classes(data, kind):
        notice(
            f"{name}: too small for the {kind} split: {plural(len(small), 'class')} ({', '.join(small[:5])}"
            f"{', …' if len(small) > 5 else ''}). Each gives at least one node to training, and keeps two if it can"
        )
