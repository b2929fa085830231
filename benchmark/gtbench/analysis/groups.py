"""Two models' scores within groups of test nodes: by degree, by local homophily and by class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gtbench.analysis.statistics import Estimate
from gtbench.data.cache import Arrays
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.splits import Split
from gtbench.protocol.protocol import RANKING_METRICS
from gtbench.protocol.scores import SCORES

_HOMOPHILY_STEPS = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Group:
    by: str
    name: str
    metric: str
    nodes: float  # of the test nodes, as a mean over the runs that could score it
    first: float
    second: float
    difference: Estimate


def groups_of(data: GraphData) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each group's kind, name and members. Degrees are cut at the quartiles of the labelled nodes."""
    degrees, homophily = data.degrees, data.local_homophily
    tops = np.quantile(degrees[data.labels != UNLABELLED], [0.25, 0.5, 0.75, 1], method="lower")
    for below, top in pairwise([degrees.min() - 1, *np.unique(tops)]):
        yield "degree", f"{below + 1} to {top}" if top > below + 1 else str(top), (degrees > below) & (degrees <= top)
    for low, high in pairwise(_HOMOPHILY_STEPS):
        inside = (homophily >= low) & ((homophily < high) | (high == 1))
        yield "homophily", f"{low:g} to {high:g}", inside
    yield "homophily", "no labelled neighbour", np.isnan(homophily)
    for number, name in enumerate(data.class_names):
        yield "class", str(name), data.labels == number


def compared(
    data: GraphData, metric: str, splits: Mapping[int, Split], predictions: Sequence[Mapping[int, Arrays]]
) -> Iterator[Group]:
    """`predictions` has each model's, by run. A group is scored by `metric` if they allow that, else by accuracy."""
    is_ranked, hashes = metric in RANKING_METRICS, {number: split.content_hash for number, split in splits.items()}
    for by, name, members in groups_of(data):
        own = "accuracy" if by == "class" or (is_ranked and len(data.class_names) > 2) else metric
        by_split: dict[str, list[list[float]]] = {}
        for number, split in splits.items():
            inside = members[split.test]
            labels = data.labels[split.test[inside]]
            if len(np.unique(labels)) >= (2 if own in RANKING_METRICS else 1):
                logits = (_logits(one[number], own, len(data.class_names))[inside] for one in predictions)
                scores = [100 * SCORES[own](one, labels) for one in logits]
                by_split.setdefault(hashes[number], []).append([len(labels), *scores])
        if runs := [run for alike in by_split.values() for run in alike]:
            # Runs that come back to one of several splits count as one, as in the tables.
            units = np.array([np.mean(alike, axis=0) for alike in by_split.values()] if len(by_split) > 1 else runs)
            nodes, first, second = units.mean(axis=0).tolist()
            yield Group(by, name, own, nodes, first, second, Estimate.of((units[:, 1] - units[:, 2]).tolist()))


def _logits(predictions: Arrays, metric: str, classes: int) -> np.ndarray:
    """Any that give the same answers, or the same order."""
    if metric in RANKING_METRICS:
        return np.outer(predictions["level"] / 255, [0, 1])
    return np.eye(classes, dtype=np.float32)[predictions["classes"]]
