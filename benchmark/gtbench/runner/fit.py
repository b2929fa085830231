"""Fits on one split. No test label is read here."""

import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from gtbench._machine import describe_machine, release_freed_memory
from gtbench._messages import raise_if_debugger_quit
from gtbench._reads import files_read
from gtbench.data.cache import Arrays
from gtbench.data.graph import GraphData
from gtbench.data.splits import Split
from gtbench.model.config import BareConfig
from gtbench.model.model import Model
from gtbench.model.registry import explain, folder_of, last_frames
from gtbench.nn.graph import Graph
from gtbench.runner import devices
from gtbench.runner.job import Job
from gtbench.runner.metrics import rounded
from gtbench.runner.process import processor_speed
from gtbench.runner.trainer import Trainer, build_on, predict
from gtbench.store.record import Merit, Point, Trial

Passes = Callable[[int, Merit], bool]  # whether a trial goes on, from an epoch and its objective there
_CURVE_POINTS = 12
_SECONDS_BETWEEN_STATUS = 60


class Watcher:
    """Hears what a run is doing."""

    def begins(self, config: BareConfig) -> None: ...

    def epoch(self) -> None: ...

    def finished(self, trials: tuple[Trial, ...]) -> None: ...

    def error(self, error: BaseException) -> None: ...


@dataclass
class Fitter:
    job: Job
    model_class: type[Model]
    data: GraphData
    split: Split
    device: str
    watcher: Watcher = field(default_factory=Watcher)
    seed: int | None = None  # None is the run's number
    trainer: Trainer | None = None  # of the last fit, with its model
    _graphs: dict[str, Graph] = field(default_factory=dict)  # by scaling

    def attempt(self, config: BareConfig, passes: Passes | None = None) -> Fitted:
        """A fault of the model is a failed trial."""
        try:
            return self.fit(config, passes)
        except (Exception, SystemExit) as error:
            raise_if_debugger_quit(error)
            devices.raise_if_the_machines(error, self.device)
            self.watcher.error(error)
            details = {"frames": last_frames(error), "machine": describe_machine(), "reads": files_read()}
            return self.job.failure(
                explain(error, folder_of(self.model_class)), self.job.config or config._values(), **details
            ), {}

    def fit(self, config: BareConfig, passes: Passes | None = None) -> Fitted:
        job, conditions, process, self.trainer = self.job, self.job.cell.conditions, psutil.Process(), None
        values = config._values() if job.config is None else job.config
        self.watcher.begins(config)
        release_freed_memory()
        speed = processor_speed() if self.device == "cpu" else None
        # A CPU fit has one thread, whose processor time does not grow when other work shares the machine.
        clock = time.thread_time if self.device == "cpu" else time.perf_counter
        started, seed = clock(), job.number if self.seed is None else self.seed
        model = build_on(self._graph_for(config), self.model_class, config, seed)
        built, memory, told, merits = clock(), [0], time.monotonic(), dict[int, Merit]()
        nodes = self.split.validation
        self.trainer = trainer = Trainer(model, nodes, self.data.labels[nodes], conditions.metric, conditions.training)

        def after_epoch() -> None:
            nonlocal told
            self.watcher.epoch()
            memory.append(process.memory_info().rss)
            if time.monotonic() - told >= _SECONDS_BETWEEN_STATUS:
                told, clear = time.monotonic(), "\r\x1b[K" if sys.stderr.isatty() else ""  # the progress bar is there
                print(f"{clear}  {job.cell.label}, run {job.number}: {trainer.status}", file=sys.stderr)

        def goes_on(epoch: int) -> bool:
            merits[epoch] = self.objective(trainer)
            return passes is None or passes(epoch, merits[epoch])

        kept = trainer.train(self.checks, goes_on, after_epoch)
        tests = predict(model, self.split.test)
        logits = {f"test {name}": one for name, one in tests.items()} | {
            "validation": predict(model, nodes)[kept.output]
        }
        arrays: Arrays = {name: one.float().cpu().numpy() for name, one in logits.items()}
        trial = Trial(
            conditions.key(values, job.number),
            values,
            self.objective(trainer),
            merits,
            trainer.cut,
            epochs=trainer.epochs,
            best_epoch=kept.epoch,
            hit_limit=trainer.hit_limit,
            seconds=round(clock() - built, 2),
            preprocessing_seconds=round(built - started, 2),
            machine=describe_machine(),
            speed=speed,
            memory_mb=round(max(*memory, process.memory_info().rss) / 2**20),
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            reads=files_read(),
        )
        return trial, arrays | {"output": np.array(kept.output), "curve": _thinned(trainer.curve, kept.epoch)}

    @property
    def checks(self) -> tuple[int, ...]:
        """A fit outside a search has them too, so that it can later serve as a search's first trial."""
        protocol = self.job.cell.protocol.content
        return protocol.search.checks if protocol and protocol.search else ()

    def objective(self, trainer: Trainer) -> Merit:
        return rounded(trainer.best.merit)

    def _graph_for(self, config: BareConfig) -> Graph:
        """A built-in model's trials share what is derived from the graph. A user's model might edit it in place."""
        scaling, shares = getattr(config, "features", "raw"), self.job.model.builtin
        if not shares or scaling not in self._graphs:
            data, revision = self.data if shares else copy.deepcopy(self.data), self.job.cell.conditions.revision
            known = any(graph._labels_read for graph in self._graphs.values())
            self._graphs[scaling] = Graph(data, self.split.train, scaling, self.device, revision, labels_read=known)
        return self._graphs[scaling]


Fitted = tuple[Trial, Arrays]  # with its validation logits, each output's test logits, the chosen output and the curve


def _thinned(curve: list[Point], kept_epoch: int) -> np.ndarray:
    """The first, the last and the kept epoch, and evenly spaced ones between."""
    chosen = set(np.linspace(0, len(curve) - 1, _CURVE_POINTS - 1).round().tolist())
    points = [point for index, point in enumerate(curve) if index in chosen or point.epoch == kept_epoch]
    return np.array(
        [[one.epoch, one.training_loss, one.validation_score, one.validation_loss] for one in points], float
    )


def curve_of(rows: np.ndarray) -> tuple[Point, ...]:
    """To three digits."""

    def short(value: float) -> Any:
        return float(f"{value:.3g}") if math.isfinite(value) else None

    return tuple(Point(int(epoch), *map(short, values)) for epoch, *values in rows)
