"""How long the missing fits will take, from the times of recorded ones."""

from collections import defaultdict
from statistics import fmean

from gtbench._files import shipped
from gtbench.experiment.executors import worker_devices
from gtbench.experiment.plan import Plan
from gtbench.records.cell import Cell
from gtbench.records.record import Failure
from gtbench.records.store import Store

# For a model and a graph of which nothing is recorded: an average fit, by node and epoch of patience.
_SECONDS_A_NODE_AND_EPOCH = 15 / (6000 * 30)


class Estimator:
    """A fit's length is taken to grow with the patience, so that other protocols' records serve as a guide."""

    def __init__(self, plan: Plan) -> None:
        self._nodes = {name: dataset.describe().nodes or 0 for name, dataset in plan.roster.datasets.items()}
        self._seconds: dict[tuple[object, ...], list[float]] = defaultdict(list)
        on_cpu = worker_devices(plan.request.resources)[0] == "cpu"
        graphs = {cell.conditions.graph for cell in plan.cells}
        # The shipped times serve even for a store that does not use the shipped results.
        for store in [plan.store] + ([] if shipped("results") in plan.store.folders else [Store([shipped("results")])]):
            for cell in (line.cells[0] for line in store.index.cells.values()):
                if cell.conditions.graph in graphs:
                    self._learn(cell, store, on_cpu)

    def seconds_a_fit(self, cell: Cell) -> float:
        """The mean of the most alike recorded fits, else a guess from the graph's size."""
        known = next(filter(None, map(self._seconds.get, _likenesses(cell))), None)
        if known is None:
            return 0.5 + _SECONDS_A_NODE_AND_EPOCH * self._nodes[cell.dataset] * cell.conditions.patience
        return max(0.1, fmean(known) * cell.conditions.patience)

    def _learn(self, cell: Cell, store: Store, on_cpu: bool) -> None:
        progress, seconds = cell.progress(store.records), []
        for fit in (*progress.trials, *progress.runs):
            environment = store.environments.get(fit.environment)
            # A GPU's times say nothing of a CPU's.
            if not isinstance(fit, Failure) and environment and (environment.device == "cpu") == on_cpu:
                seconds.append(fit.seconds / cell.conditions.patience)
        for likeness in _likenesses(cell):
            self._seconds[likeness] += seconds


def _likenesses(cell: Cell) -> list[tuple[object, ...]]:
    column = (cell.conditions.graph, cell.split)
    own = (*column, cell.model, cell.study)
    return [(*own, cell.conditions.training), own, (*column, cell.model), column]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
