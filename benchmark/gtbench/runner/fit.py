"""One fit, as a pure function from its description to a record. This is all that a worker runs."""

import math
import platform
import random
import sys
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

from gtbench._machine import describe_machine, keep_freed_memory, release_freed_memory
from gtbench.data.graph import GraphData
from gtbench.data.shared import GraphReference
from gtbench.data.splits import Split, evaluation_split, tuning_split
from gtbench.model.model import Model
from gtbench.model.registry import Registered, explain, folder_of, last_frames
from gtbench.nn import kernels
from gtbench.runner import devices
from gtbench.runner.metrics import merit_of, rounded, scores_of
from gtbench.runner.processor import processor_speed
from gtbench.runner.trainer import Trainer, build, predict
from gtbench.store.cell import Conditions
from gtbench.store.record import Environment, Failure, Merit, Point, Record, Run, Settings, Trial

TRIAL_SEED = 1_000_000  # no run's; the same for all trials, so that they differ in their settings alone
_CURVE_POINTS = 12
_SECONDS_BETWEEN_STATUS = 60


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
    keeps_outputs: bool = False
    label: str = ""  # its cell's, for messages

    def split(self, data: GraphData) -> Split:
        conditions = self.conditions
        if self.kind == "trial":
            return tuning_split(data, conditions.split, conditions.fixed_split)
        return evaluation_split(data, conditions.split, 0 if conditions.fixed_split else self.number)

    def failed(self, error: str, environment: Environment, frames: tuple[str, ...] = ()) -> "Result":
        return Result(Failure(**self.header(environment), of=self.kind, error=error, frames=frames), environment)

    def header(self, environment: Environment) -> dict[str, Any]:
        return {"key": self.key, "number": self.number, "config": self.config, "environment": environment.name}


@dataclass(frozen=True)
class Outputs:
    """What a trained model gives beside its record."""

    logits: np.ndarray  # of all nodes
    state: dict[str, Any]
    stage: str
    output: str


@dataclass(frozen=True)
class Result:
    record: Record
    environment: Environment
    outputs: Outputs | None = None


def prepare_process() -> None:
    """One thread, so that numbers do not depend on the number of workers."""
    torch.set_num_threads(1)
    _warm_up()


@cache
def _warm_up() -> None:
    threadpool_limits(1)
    keep_freed_memory()
    # The first optimiser and the first compiled loop take seconds, which are no cost of any model.
    torch.optim.SGD([torch.zeros(1)])
    kernels.compiled()


@contextmanager
def as_a_worker() -> Iterator[None]:
    """For a fit in the user's own process, whose threads, arithmetic and generators are put back afterwards."""
    threads, states = torch.get_num_threads(), (random.getstate(), np.random.get_state())
    try:
        with threadpool_limits(1), torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            prepare_process()
            torch.set_flush_denormal(True)
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
        random.setstate(states[0])
        np.random.set_state(states[1])


def execute(fit: Fit, device: str, on_error: Callable[[BaseException], None] = lambda error: None) -> Result:
    prepare_process()
    torch.set_flush_denormal(True)  # decayed weights of unused features would otherwise slow every product
    release_freed_memory()
    devices.require_working(device := devices.automatic()[0] if device == "auto" else device)
    environment, data, folder = _environment(device), fit.graph.open(), None
    try:
        with fit.model.active() as model_class:
            folder = folder_of(model_class)
            record, trainer, output = train_and_score(fit, model_class, data, device)
            outputs = outputs_of(trainer.model, output, fit.split(data)) if fit.keeps_outputs else None
            return Result(record, environment, outputs)
    except BdbQuit:
        raise
    except (Exception, SystemExit) as error:
        devices.raise_if_the_machines(error, device)
        on_error(error)
        return fit.failed(explain(error, folder), environment, last_frames(error))


def outputs_of(model: Model, output: str, split: Split) -> Outputs:
    """The test nodes are asked for together, as when they were scored, so that even the rounding is the same."""
    logits = np.empty((model.graph.num_nodes, model.graph.num_classes), np.float32)
    for nodes in (split.scored, np.setdiff1d(np.arange(len(logits)), split.scored)):
        logits[nodes] = predict(model, nodes)[output].float().cpu().numpy()
    state = {name: value.cpu() if torch.is_tensor(value) else value for name, value in model.state_dict().items()}
    return Outputs(logits, state, model.stage, output)


def train_and_score(fit: Fit, model_class: type[Model], data: GraphData, device: str) -> tuple[Record, Trainer, str]:
    """The record, the trainer with its model, and the output that validation chose."""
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

    rules = conditions.training.for_trials if fit.kind == "trial" else conditions.training
    trainer = Trainer(model, split.validation, data.labels[split.validation], conditions.metric, rules)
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
    return record, trainer, kept.output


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
    name = device if device == "cpu" else torch.cuda.get_device_name(device)
    return Environment(machine=describe_machine(), device=name, versions=versions)
