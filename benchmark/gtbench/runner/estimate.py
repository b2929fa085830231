"""How long the missing fits will take: from recorded fits like them, or from a probe of the model on the graph."""

import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import astuple
from statistics import fmean

import loky
import numpy as np

from gtbench._files import shipped
from gtbench._machine import GIGABYTE, describe_machine, total_memory
from gtbench._messages import notice
from gtbench.data.cache import Arrays, cached
from gtbench.data.splits import evaluation_split
from gtbench.runner.executors import WORKER_ENVIRONMENT, worker_devices
from gtbench.runner.plan import Plan
from gtbench.runner.probe import SAMPLE_SIZES, Cost, probe, samples_of
from gtbench.store.cell import Cell
from gtbench.store.record import Failure
from gtbench.store.store import Store

# For a model and a graph of which nothing is known: an average fit, by node and epoch of patience.
_SECONDS_A_NODE_AND_EPOCH = 15 / (6000 * 30)
_EPOCHS_A_PATIENCE = 4  # in a typical fit
_PROBE_SECONDS = 120
LONGEST_FIT = 24 * 3600
_Column = tuple[str, str]  # a graph's hash and a kind of split


class Estimator:
    """A fit's length is taken to grow with the patience, so that other protocols' records serve as a guide."""

    def __init__(self, plan: Plan, cells: list[Cell]) -> None:
        self._plan, self._devices = plan, worker_devices(plan.request.resources)
        self._nodes = {name: dataset.describe().nodes or 0 for name, dataset in plan.roster.datasets.items()}
        self._unread: dict[_Column, list[tuple[Cell, Store]]] = defaultdict(list)
        self._seconds: dict[tuple[object, ...], list[float]] = defaultdict(list)
        self._probed: dict[tuple[str, str, str], Cost] = {}
        self._columns: dict[str, set[_Column]] = defaultdict(set)  # by model, where it has cells
        # The shipped times serve even for a store that does not use the shipped results.
        for store in [plan.store] + ([] if shipped("results") in plan.store.folders else [Store([shipped("results")])]):
            for cell in (line.cells[0] for line in store.index.cells.values()):
                self._unread[_column(cell)].append((cell, store))
                self._columns[cell.model].add(_column(cell))
        resources = plan.request.resources
        if self._devices[0] == "cpu" and not resources.scheduler and resources.jobs != 0:
            with closing(_Prober(plan)) as prober:
                for cell in filter(self._needs_probe, cells):
                    if (cost := prober.cost_of(cell)) is not None:
                        self._probed[_place(cell)] = cost

    def seconds_a_fit(self, cell: Cell) -> float:
        """The mean of the most alike recorded fits, else the probe's figure, else a multiple of an average fit."""
        rules = cell.conditions
        if cost := self._probed.get(_place(cell)):
            epochs = min(rules.epochs, _EPOCHS_A_PATIENCE * rules.patience)
            return cost.once / (cell.trials + cell.runs) + cost.set_up + epochs * cost.epoch
        if known := self._most_alike(cell):
            return max(0.1, fmean(known) * rules.patience)
        if others := self._times(_column(cell)):
            return max(0.1, self._slowness(cell.model) * fmean(others) * rules.patience)
        return 0.5 + self._slowness(cell.model) * _SECONDS_A_NODE_AND_EPOCH * self._nodes[cell.dataset] * rules.patience

    def refusal(self, cell: Cell) -> str:
        """Why the cell cannot finish on this machine; empty if it can."""
        cost, start = self._probed.get(_place(cell)), f"{cell.model} cannot finish on {cell.dataset}, {cell.split}"
        if cost and cost.stored > total_memory():
            needed, there = cost.stored / GIGABYTE, total_memory() / GIGABYTE
            return f"{start}: an epoch needs over {needed:,.0f} GB of memory, and this machine has {there:,.0f} GB"
        if cost and (seconds := self.seconds_a_fit(cell)) > LONGEST_FIT:
            return f"{start}: one fit would take about {duration(seconds)}, and the limit is {duration(LONGEST_FIT)}"
        return ""

    def _most_alike(self, cell: Cell) -> list[float]:
        """The times of the same model in the same column."""
        return next(filter(None, (self._times(_column(cell), *likeness) for likeness in _likenesses(cell))), [])

    def _slowness(self, model: str) -> float:
        """Its fits' time as a multiple of all models', in the columns that it has."""
        columns = [column for column in self._columns[model] if self._times(column, model)]
        own = sum(fmean(self._times(column, model)) for column in columns)
        average = sum(fmean(self._times(column)) for column in columns)
        return own / average if average else 1

    def _needs_probe(self, cell: Cell) -> bool:
        """Planning reads no built-in graph, and a small graph is trained sooner than it is probed."""
        large = not self._plan.roster.datasets[cell.dataset].builtin and self._nodes[cell.dataset] >= SAMPLE_SIZES[0]
        return large and not self._most_alike(cell) and not cell.awaits_base and _place(cell) not in self._probed

    def _times(self, column: _Column, *likeness: object) -> list[float]:
        """Seconds an epoch of patience. A column's records are read when first needed, since most plans need few."""
        for cell, store in self._unread.pop(column, []):
            self._learn(cell, store)
        return self._seconds[*column, *likeness]

    def _learn(self, cell: Cell, store: Store) -> None:
        progress, seconds = cell.progress(store.records), []
        for fit in (*progress.trials, *progress.runs):
            environment = store.environments.get(fit.environment)
            # A GPU's times say nothing of a CPU's.
            alike = environment and (environment.device == "cpu") == (self._devices[0] == "cpu")
            if alike and not isinstance(fit, Failure):
                seconds.append(fit.seconds / cell.conditions.patience)
        for likeness in (*_likenesses(cell), ()):
            self._seconds[*_column(cell), *likeness] += seconds


class _Prober:
    """Probes in a worker, which a model may crash or hang, and keeps what it finds on disk."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._told = plan, set[str]()
        self._pool: loky.ProcessPoolExecutor | None = None
        self._scratch = tempfile.TemporaryDirectory()  # a cache of its own, so that it times all set-up

    def cost_of(self, cell: Cell) -> Cost | None:
        plan, rules = self._plan, cell.conditions
        settings = plan.searches[cell.search].starts[0]._values() if cell.config is None else cell.config

        def measure() -> Arrays:
            if cell.dataset not in self._told:
                self._told.add(cell.dataset)
                notice(f"timing each model on samples of {cell.dataset}")
            data = plan.roster.datasets[cell.dataset].graph_for(cell.split)
            samples = samples_of(data, evaluation_split(data, cell.split, 0))
            environment = WORKER_ENVIRONMENT | {"GTBENCH_DATA": self._scratch.name}
            self._pool = self._pool or loky.ProcessPoolExecutor(1, env=environment)
            work = (plan.roster.registry.entries[cell.model], settings, samples, len(data.labels), rules.training)
            future = self._pool.submit(probe, *work)
            try:
                return {"cost": np.array(astuple(future.result(_PROBE_SECONDS)))}
            except (Exception, SystemExit):  # the fits will tell what is wrong with the model
                self._stop()
                return {}

        key = [cell.model, rules.revision, rules.graph, cell.split, rules.stride, settings, describe_machine()]
        found = cached("probe", key, measure)
        return Cost(*found["cost"].tolist()) if found else None

    def _stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()


def _place(cell: Cell) -> tuple[str, str, str]:
    return cell.model, cell.dataset, cell.split


def _column(cell: Cell) -> _Column:
    return cell.conditions.graph, cell.split


def _likenesses(cell: Cell) -> list[tuple[object, ...]]:
    return [(cell.model, cell.study, cell.conditions.training), (cell.model, cell.study), (cell.model,)]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
