"""How long the missing fits will take, from the times of recorded ones."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from gtbench.records.cell import Cell, Record

# For a model and a graph of which nothing is recorded: an average fit of the `cpu` profile, by node and allowed epoch.
_SECONDS_A_NODE_AND_EPOCH = 15 / (6000 * 500)


class Estimator:
    def __init__(self, records: Iterable[Record], nodes: dict[str, int], on_cpu: bool) -> None:
        self._nodes = nodes
        self._seconds: dict[tuple[object, ...], list[float]] = defaultdict(list)
        for record in records:
            # A GPU's times say nothing of a CPU's.
            if "seconds" in record and (record["provenance"]["device"] == "cpu") == on_cpu:
                conditions = record["conditions"]
                alike = (conditions["graph"], conditions["split"], conditions["epochs"], conditions["patience"])
                self._seconds[alike].append(record["seconds"])
                self._seconds[*alike, conditions["model"]].append(record["seconds"])

    def seconds_a_fit(self, cell: Cell) -> float:
        """The mean of this model's like fits, else that of all models', else a guess from the graph's size."""
        conditions = cell.conditions
        alike = (conditions.graph, conditions.split, conditions.epochs, conditions.patience)
        known = self._seconds.get((*alike, cell.model)) or self._seconds.get(alike)
        guess = 0.5 + _SECONDS_A_NODE_AND_EPOCH * self._nodes[cell.dataset] * conditions.epochs
        return max(0.1, fmean(known)) if known else guess


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
