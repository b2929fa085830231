"""How long the missing fits will take: from recorded fits like them, or from a probe of the model on the graph."""

import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import astuple
from functools import cache
from statistics import fmean

import loky
import numpy as np

from gtbench._files import shipped
from gtbench._machine import GIGABYTE, describe_machine, total_memory
from gtbench._messages import notice
from gtbench.data.cache import Arrays, cached
from gtbench.data.splits import evaluation_split
from gtbench.model.torch_settings import torch_settings_kept
from gtbench.runner.executors import worker_devices
from gtbench.runner.plan import Plan
from gtbench.runner.probe import SAMPLE_SIZES, Cost, probe, samples_of
from gtbench.runner.process import processor_speed
from gtbench.runner.task import Task
from gtbench.runner.worker import ENVIRONMENT
from gtbench.store.record import Cell, Run
from gtbench.store.store import Store

# For a model and a graph of which nothing is known: an average fit, by node and epoch of patience.
_SECONDS_A_NODE_AND_EPOCH = 15 / (6000 * 30)
_EPOCHS_A_PATIENCE = 4  # in a typical fit
_PROBE_SECONDS = 120
_START_SECONDS, _REPORT_SECONDS, _REPORT_SECONDS_A_CELL = 10, 5, 0.02
LONGEST_FIT = 24 * 3600
_Column = tuple[str, str]  # a graph's hash and a kind of split


class Estimator:
    """A fit's length is taken to grow with the patience, so that other protocols' records serve as a guide."""

    def __init__(self, plan: Plan, tasks: list[Task]) -> None:
        self._seconds: dict[tuple[object, ...], list[float]] = defaultdict(list)  # of an epoch of patience
        self._columns: dict[str, set[_Column]] = defaultdict(set)  # by model, where it has fits
        self._probed: dict[tuple[str, _Column], Cost] = {}
        resources, on_cpu = plan.request.resources, worker_devices(plan.request.resources)[0] == "cpu"
        here = _speed_here() if on_cpu and not resources.scheduler else 1
        # The shipped times serve even for a store that does not use the shipped results.
        for run in plan.store.runs + ([] if shipped("results") in plan.store.folders else _shipped_runs()):
            cell = run.cell
            if (run.environment.device == "cpu") == on_cpu and run.fit.seconds:  # a GPU's times say nothing of a CPU's
                fits = (run.fit,) if cell.shared_search and run.number else run.trials or (run.fit,)
                seconds = [fit.seconds * (fit.speed or here) / here / cell.conditions.patience for fit in fits]
                self._columns[cell.model.name].add(_column(cell))
                for likeness in (*_likenesses(cell), ()):
                    self._seconds[*_column(cell), *likeness] += seconds
        if on_cpu and not resources.scheduler and resources.jobs != 0:
            with closing(_Prober()) as prober:
                for task in filter(self._needs_probe, tasks):
                    if (cost := prober.cost_of(task)) is not None:
                        self._probed[task.model.name, _column(task.cell)] = cost

    def seconds_a_fit(self, cell: Cell) -> float:
        """The mean of the most alike recorded fits, else the probe's figure, else a multiple of an average fit."""
        rules = cell.conditions
        if cost := self._probed.get((rules.model, _column(cell))):
            epochs = min(rules.epochs, _EPOCHS_A_PATIENCE * rules.patience)
            return cost.once / (max(1, cell.trials) * cell.runs) + cost.set_up + epochs * cost.epoch
        if known := self._most_alike(cell):
            return max(0.1, fmean(known) * rules.patience)
        if others := self._seconds[_column(cell)]:
            return max(0.1, self._slowness(rules.model) * fmean(others) * rules.patience)
        return (
            0.5 + self._slowness(rules.model) * _SECONDS_A_NODE_AND_EPOCH * (cell.dataset.nodes or 0) * rules.patience
        )

    def refusal(self, cell: Cell) -> str:
        """Why the cell cannot finish on this machine; empty if it can."""
        cost = self._probed.get((cell.model.name, _column(cell)))
        start = f"{cell.model.name} cannot finish on {cell.dataset.name}, {cell.split}"
        if cost and cost.stored > total_memory():
            needed, there = cost.stored / GIGABYTE, total_memory() / GIGABYTE
            return f"{start}: an epoch needs over {needed:,.0f} GB of memory, and this machine has {there:,.0f} GB"
        if cost and (seconds := self.seconds_a_fit(cell)) > LONGEST_FIT:
            return f"{start}: one fit would take about {duration(seconds)}, and the limit is {duration(LONGEST_FIT)}"
        return ""

    def _most_alike(self, cell: Cell) -> list[float]:
        """The times of the same model in the same column."""
        return next(filter(None, (self._seconds[*_column(cell), *likeness] for likeness in _likenesses(cell))), [])

    def _slowness(self, model: str) -> float:
        """Its fits' time as a multiple of all models', in the columns that it has."""
        own = sum(fmean(self._seconds[*column, model]) for column in self._columns[model])
        average = sum(fmean(self._seconds[column]) for column in self._columns[model])
        return own / average if average else 1

    def _needs_probe(self, task: Task) -> bool:
        """Planning reads no built-in graph, and a small graph is trained sooner than it is probed."""
        large = not task.dataset.builtin and (task.cell.dataset.nodes or 0) >= SAMPLE_SIZES[0]
        return large and not self._most_alike(task.cell) and (task.model.name, _column(task.cell)) not in self._probed


def _speed_here() -> float:
    """On one thread, as a fit has."""
    with torch_settings_kept(reset=True):
        return processor_speed()


@cache
def _shipped_runs() -> list[Run]:
    return Store([shipped("results")]).runs


def overhead(plan: Plan) -> float:
    """Seconds to start the workers, and to write the report."""
    identity = plan.protocol.identity
    cells = {place for place in plan.store.places if place[0] == identity} | {task.cell.place for task in plan.tasks}
    return _START_SECONDS + _REPORT_SECONDS + _REPORT_SECONDS_A_CELL * len(cells)


class _Prober:
    """Probes in a worker, which a model may crash or hang, and keeps what it finds on disk."""

    def __init__(self) -> None:
        self._told = set[str]()
        self._pool: loky.ProcessPoolExecutor | None = None
        self._scratch = tempfile.TemporaryDirectory()  # a cache of its own, so that it times all set-up

    def cost_of(self, task: Task) -> Cost | None:
        name, rules = task.dataset.name, task.cell.conditions

        def measure() -> Arrays:
            if name not in self._told:
                self._told.add(name)
                notice(f"timing each model on samples of {name}")
            data = task.dataset.graph_for(rules.split)
            samples = samples_of(data, evaluation_split(data, rules.split, 0))
            environment = ENVIRONMENT | {"GTBENCH_DATA": self._scratch.name}
            self._pool = self._pool or loky.ProcessPoolExecutor(1, env=environment)
            work = (task.model.sealed, task.start, samples, len(data.labels), rules.training)
            future = self._pool.submit(probe, *work)
            try:
                return {"cost": np.array(astuple(future.result(_PROBE_SECONDS)))}
            except Exception, SystemExit:  # the fits will tell what is wrong with the model
                self._stop()
                return {}

        key = [rules.model, rules.revision, rules.graph, rules.split, rules.stride, task.start, describe_machine()]
        found = cached("probe", key, measure)
        return Cost(*found["cost"].tolist()) if found else None

    def _stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()


def _column(cell: Cell) -> _Column:
    return cell.conditions.graph, cell.split


def _likenesses(cell: Cell) -> list[tuple[object, ...]]:
    model, study = cell.model.name, cell.study_name
    return [(model, study, cell.conditions.training), (model, study), (model,)]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
