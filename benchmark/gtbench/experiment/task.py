"""One fit, as a pure function from its description to a record. This is all that a worker runs."""

import errno
import platform
import time
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

from gtbench._machine import describe_machine, keep_freed_memory, release_freed_memory
from gtbench.contract.model import Model
from gtbench.contract.registry import Entry, explain, folder_of
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.splits import Split, evaluation_split, tuning_split
from gtbench.experiment.metrics import score
from gtbench.experiment.trainer import build, predict, train
from gtbench.records.cell import FORMAT, Conditions, Record

_TRIAL_SEED = 1_000_000  # no run's; the same for all trials, so that they differ in their settings alone
REPORT_EVERY = 50  # epochs between the intermediate values that pruning compares
# These say nothing of the model, so they stop the command and record nothing.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EACCES)


@dataclass(frozen=True)
class Task:
    key: str
    kind: str  # "trial" or "run"
    number: int
    entry: Entry
    dataset: str
    conditions: Conditions
    config: dict[str, Any]
    search: str = ""
    prune_below: dict[int, float] = field(default_factory=dict)  # by epoch
    label_unlabelled: bool = False

    def record(self, status: str, **details: Any) -> Record:
        return {
            "format": FORMAT,
            "key": self.key,
            "kind": self.kind,
            "number": self.number,
            "status": status,
            "dataset": self.dataset,
            "split": self.conditions.split,
            **({"search": self.search} if self.search else {}),
            "conditions": asdict(self.conditions),
            "config": self.config,
            **details,
        }

    def split(self, data: GraphData) -> Split:
        conditions = self.conditions
        if self.kind == "trial":
            return tuning_split(data, conditions.split, conditions.fixed_split)
        return evaluation_split(data, conditions.split, 0 if conditions.fixed_split else self.number)


def prepare_process() -> None:
    """One thread, so that numbers do not depend on the number of workers."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.set_flush_denormal(True)  # decayed weights of unused features would otherwise slow every product
    keep_freed_memory()


def execute(task: Task, data: GraphData, device: str) -> Record:
    prepare_process()
    release_freed_memory()
    device = ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
    provenance = {"machine": describe_machine(), "device": _device_name(device), "threads": torch.get_num_threads()}
    provenance |= {
        "python": platform.python_version(),
        **{name: version(name) for name in ("gtbench", "torch", "numpy")},
    }
    folder = None
    try:
        with task.entry.active() as model:
            folder = folder_of(model)
            record = _fit(task, model, data, device)
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        record = task.record("failed", error=explain(error, folder))
    return {**record, "provenance": provenance}


def _fit(task: Task, model_class: type[Model], data: GraphData, device: str) -> Record:
    conditions, split, process = task.conditions, task.split(data), psutil.Process()
    seed = _TRIAL_SEED if task.kind == "trial" else task.number
    config = model_class.starts[0]._with(task.config)
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports for seconds, which is no cost of this model
    # A CPU fit has one thread, whose processor time does not grow when other work shares the machine.
    clock = time.thread_time if device == "cpu" else time.perf_counter
    started = clock()
    model = build(model_class, config, data, split.train, seed, device, conditions.revision)
    built, memory, intermediate = clock(), [0], {}

    def after_epoch(epoch: int, best: float) -> bool:
        memory[0] = max(memory[0], process.memory_info().rss)
        if epoch % REPORT_EVERY or model.stage != model.stages[-1]:
            return False
        intermediate[str(epoch)] = round(best, 6)
        return intermediate[str(epoch)] < task.prune_below.get(epoch, -np.inf)

    def scores_on(nodes: np.ndarray) -> dict[str, dict[str, float]]:
        return {
            name: {metric: round(value, 8) for metric, value in score(logits, data.labels[nodes]).items()}
            for name, logits in predict(model, nodes).items()
        }

    outcome = train(
        model,
        split.validation,
        data.labels[split.validation],
        metric=conditions.metric,
        epochs=conditions.epochs,
        patience=conditions.patience,
        after_epoch=after_epoch,
    )
    scored = scores_on(split.scored)
    details: dict[str, Any] = {"split_hash": split.content_hash, "seed": seed}
    details["validation"] = scores_on(split.validation)[outcome.output]
    if task.kind == "trial":
        details |= {"objective": scored[outcome.output], "intermediate": intermediate}
    else:
        largest_class = np.bincount(data.labels[split.scored]).max() / len(split.scored)
        details |= {"test": scored[outcome.output], "largest_class": round(float(largest_class), 8)}
        details |= {"output": outcome.output, "test_by_output": scored} if len(scored) > 1 else {}
    if task.label_unlabelled:
        logits = predict(model, np.flatnonzero(data.labels == UNLABELLED))[outcome.output]
        details["probabilities"] = logits.float().softmax(dim=1).cpu().numpy()
    return task.record(
        "pruned" if outcome.pruned else "complete",
        **details,
        epochs=outcome.epochs,
        best_epoch=outcome.best_epoch,
        hit_limit=outcome.hit_limit,
        seconds=round(clock() - built, 2),
        preprocessing_seconds=round(built - started, 2),
        memory_mb=round(max(memory[0], process.memory_info().rss) / 2**20),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
    )


def _device_name(device: str) -> str:
    return torch.cuda.get_device_name(device) if device.startswith("cuda") and torch.cuda.is_available() else device
