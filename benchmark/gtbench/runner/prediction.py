"""One run's model for its own sake: trained again or loaded, and its predictions beside what is known of each node."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from gtbench._messages import GtbenchError
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.shared import GraphReference
from gtbench.data.splits import Split
from gtbench.model.model import Model
from gtbench.model.registry import Registered
from gtbench.request import Request
from gtbench.runner.calibration import answers_of
from gtbench.runner.job import Job, Outputs, split_of
from gtbench.runner.plan import Plan, make_plan
from gtbench.runner.run import outputs_of
from gtbench.runner.trainer import build
from gtbench.runner.weights import Weights

_ROUNDING_SHARE = 0.01  # of the nodes, whose class another processor's rounding may change


def plan_of_one(request: Request, run: int) -> Plan:
    """It holds the one cell that a request names, and nothing else."""
    plan = make_plan(request)
    if len(plan.roster.models) != 1 or len(plan.roster.datasets) != 1:
        raise GtbenchError("this takes one model and one graph")
    # Of several splits, one with many training labels.
    plan.tasks = [task := min(plan.tasks, key=lambda task: task.cell.split == "sparse")]
    if task.model.lacking:
        raise GtbenchError(task.model.lacking)
    if type(run) is not int or not 0 <= run < task.cell.runs:
        raise GtbenchError(f"the run must be from 0 to {task.cell.runs - 1}, not {run!r}; --runs raises their number")
    return plan


def job_for_model(plan: Plan, number: int) -> Job:
    """Records keep no weights, so what the run has chosen is trained once more."""
    (task,) = plan.tasks
    run, config = task.recorded(number), task.config(number)
    if config is None and not (run and run.tuned):
        reasons = [*plan.unavailable.values(), *(one.fit.error for one in task.runs().values())]
        raise GtbenchError(f"{task.cell.label} could not be tuned: {next(filter(None, reasons))}")
    graph = GraphReference.of(task.dataset.graph_for(task.cell.split))
    return Job(task.cell, number, task.model.sealed, graph, run.fit.config if run else config, keeps_model=True)


@contextmanager
def restored(weights: Weights, entry: Registered, data: GraphData, device: str) -> Iterator[tuple[Outputs, Split]]:
    """The saved model's outputs. It is built with its run's seed, which also fixes whatever it drew while built."""
    header = weights.header
    split = split_of(data, header.conditions, header.run)
    with entry.afresh() as model_class:
        config = type(model_class.starts[0])(**header.config)
        model: Model = build(model_class, config, data, split.train, header.run, device, header.conditions.revision)
        try:
            model.load_state_dict(weights.state)
        except RuntimeError as error:
            raise GtbenchError(f"the saved weights do not fit {entry.name}: {' '.join(str(error).split())}") from None
        model.stage = header.stage
        outputs = outputs_of(model, header.output, split)
        if (changed := (outputs.logits.argmax(axis=1) != weights.predicted).mean()) > _ROUNDING_SHARE:
            raise GtbenchError(
                f"once loaded, {entry.name} labels {changed:.0%} of the nodes otherwise than when it was saved. "
                "All that it learns must be in its state_dict(), as parameters, buffers or get_extra_state()"
            )
        yield outputs, split


def prediction_frame(data: GraphData, split: Split, outputs: Outputs, metric: str) -> pd.DataFrame:
    """A row for each node. `probability` is that of its `label`."""
    labels, names = data.labels, data.class_names.astype(object)
    chosen, probabilities = answers_of(outputs.logits, split.validation, labels[split.validation], metric)
    parts = np.where(labels == UNLABELLED, "unlabelled", "unused").astype(object)
    parts[split.train], parts[split.validation], parts[split.test] = "train", "validation", "test"
    return pd.DataFrame(
        {
            "id": data.ids.tolist(),
            "label": names[chosen],
            "probability": probabilities[np.arange(len(chosen)), chosen],
            "part": parts,
            "true_label": np.where(labels == UNLABELLED, "", names[labels]),
            "degree": data.degrees,
            "local_homophily": data.local_homophily,
            **{f"probability_{name}": column for name, column in zip(names, probabilities.T, strict=True)},
        }
    )
