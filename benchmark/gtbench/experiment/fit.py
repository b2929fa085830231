"""One fit, as a pure function from its description to a record. This is all that a worker runs."""

import errno
import math
import platform
import sys
import time
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

from gtbench._machine import describe_machine, keep_freed_memory, release_freed_memory
from gtbench.contract.model import Model
from gtbench.contract.registry import Registered, explain, folder_of
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.shared import GraphReference
from gtbench.data.splits import Split, evaluation_split, tuning_split
from gtbench.experiment.metrics import merit_of, rounded, scores_of
from gtbench.experiment.processor import processor_speed
from gtbench.experiment.trainer import Trainer, build, predict
from gtbench.nn import kernels
from gtbench.records.cell import Conditions
from gtbench.records.record import Environment, Failure, Merit, Point, Record, Run, Settings, Trial

TRIAL_SEED = 1_000_000  # no run's; the same for all trials, so that they differ in their settings alone
_CURVE_POINTS = 12
_SECONDS_BETWEEN_STATUS = 60
# These say nothing of the model, so they stop the command and record nothing.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EACCES)


@dataclass(frozen=True)
class Fit:
    key: str
    kind: Literal["trial", "run"]
    number: int
    model: Registered
    graph: GraphReference
    conditions: Conditions
    config: Settings
    bars: dict[int, Merit | None] = field(default_factory=dict)  # by rung, what a trial must reach
    label_unlabelled: bool = False
    label: str = ""  # its cell's, for messages

    def split(self, data: GraphData) -> Split:
        conditions = self.conditions
        if self.kind == "trial":
            return tuning_split(data, conditions.split, conditions.fixed_split)
        return evaluation_split(data, conditions.split, 0 if conditions.fixed_split else self.number)

    def failed(self, error: str, environment: Environment) -> "Result":
        return Result(Failure(**self.header(environment), of=self.kind, error=error), environment)

    def header(self, environment: Environment) -> dict[str, Any]:
        return {"key": self.key, "number": self.number, "config": self.config, "environment": environment.name}


@dataclass(frozen=True)
class Result:
    record: Record
    environment: Environment
    probabilities: np.ndarray | None = None  # of the unlabelled nodes


@cache
def prepare_process() -> None:
    """One thread, so that numbers do not depend on the number of workers."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    keep_freed_memory()
    # The first optimiser and the first compiled loop take seconds, which are no cost of any model.
    torch.optim.SGD([torch.zeros(1)])
    kernels.compiled()


def execute(fit: Fit, device: str) -> Result:
    prepare_process()
    torch.set_flush_denormal(True)  # decayed weights of unused features would otherwise slow every product
    release_freed_memory()
    device = ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
    environment, data, folder = _environment(device), fit.graph.open(), None
    try:
        with fit.model.active() as model:
            folder = folder_of(model)
            return _train_and_score(fit, model, data, device)
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        return fit.failed(explain(error, folder), environment)


def _train_and_score(fit: Fit, model_class: type[Model], data: GraphData, device: str) -> Result:
    conditions, split, process = fit.conditions, fit.split(data), psutil.Process()
    config, labels = model_class.starts[0]._with(fit.config), data.labels[split.scored]
    speed = processor_speed() if device == "cpu" else None
    # A CPU fit has one thread, whose processor time does not grow when other work shares the machine.
    clock = time.thread_time if device == "cpu" else time.perf_counter
    started, seed = clock(), TRIAL_SEED if fit.kind == "trial" else fit.number
    model = build(model_class, config, data, split.train, seed, device, conditions.revision)
    built, memory, rungs = clock(), [process.memory_info().rss], dict[int, Merit]()

    def objective(output: str) -> Merit:
        return rounded(merit_of(predict(model, split.scored)[output], labels, conditions.metric))

    def passes(rung: int, output: str) -> bool:
        rungs[rung], bar = objective(output), fit.bars[rung]
        return bar is None or rungs[rung].rank >= bar.rank

    trainer = Trainer(model, split.validation, data.labels[split.validation], conditions.metric, conditions.training)
    told = time.monotonic()

    def after_epoch() -> None:
        nonlocal told
        memory.append(process.memory_info().rss)
        if time.monotonic() - told >= _SECONDS_BETWEEN_STATUS:
            told, clear = time.monotonic(), "\r\x1b[K" * sys.stderr.isatty()  # the command's progress bar is there
            print(f"{clear}  {fit.label or fit.model.name}, {fit.kind} {fit.number}: {trainer.status}", file=sys.stderr)

    kept = trainer.train(fit.bars, passes, after_epoch)
    details: dict[str, Any]
    if fit.kind == "trial":
        details = {"objective": objective(kept.output), "rungs": rungs, "cut": trainer.cut}
    else:
        tests = {name: scores_of(logits, labels) for name, logits in predict(model, split.scored).items()}
        details = {
            "split_hash": split.content_hash,
            "validation": scores_of(predict(model, split.validation)[kept.output], data.labels[split.validation]),
            "test": tests[kept.output],
            "largest_class": round(float(np.bincount(labels).max() / len(labels)), 6),
            "test_classes": len(np.unique(labels)),
            "curve": _thinned(trainer.curve, kept.epoch),
            **({"output": kept.output, "test_by_output": tests} if len(tests) > 1 else {}),
        }
    record = (Trial if fit.kind == "trial" else Run)(
        **fit.header(_environment(device)),
        **details,
        epochs=trainer.epochs,
        best_epoch=kept.epoch,
        hit_limit=trainer.hit_limit,
        seconds=round(clock() - built, 2),
        preprocessing_seconds=round(built - started, 2),
        speed=speed,
        memory_mb=round(max(*memory, process.memory_info().rss) / 2**20),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
    )
    if not fit.label_unlabelled:
        return Result(record, _environment(device))
    logits = predict(model, np.flatnonzero(data.labels == UNLABELLED))[kept.output]
    return Result(record, _environment(device), logits.float().softmax(dim=1).cpu().numpy())


def _thinned(curve: list[Point], kept_epoch: int) -> tuple[Point, ...]:
    """The first, the last and the kept epoch, and evenly spaced ones between, to three digits."""

    def short(value: float | None) -> float | None:
        return float(f"{value:.3g}") if value is not None and math.isfinite(value) else None

    chosen = set(np.linspace(0, len(curve) - 1, _CURVE_POINTS - 1).round().tolist())
    return tuple(
        Point(point.epoch, *map(short, (point.training_loss, point.validation_score, point.validation_loss)))
        for index, point in enumerate(curve)
        if index in chosen or point.epoch == kept_epoch
    )


@cache
def _environment(device: str) -> Environment:
    versions = {"python": platform.python_version(), **{name: version(name) for name in ("gtbench", "torch", "numpy")}}
    on_gpu = device.startswith("cuda") and torch.cuda.is_available()
    name = torch.cuda.get_device_name(device) if on_gpu else device
    return Environment(machine=describe_machine(), device=name, versions=versions)
