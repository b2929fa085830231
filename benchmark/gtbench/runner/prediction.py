"""One run's model for its own sake: trained again or loaded, and its predictions beside what is known of each node."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gtbench._messages import GtbenchError
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.shared import GraphReference
from gtbench.data.splits import Split
from gtbench.model.model import Model
from gtbench.model.registry import Registered
from gtbench.request import Request
from gtbench.runner.fit import Fit, Outputs, outputs_of
from gtbench.runner.plan import Plan, make_plan
from gtbench.runner.trainer import build
from gtbench.runner.weights import Weights
from gtbench.store.cell import Cell

_ROUNDING_SHARE = 0.01  # of the nodes, whose class another processor's rounding may change


@dataclass(frozen=True)
class Subject:
    """The one cell that a request names, in a plan that holds nothing else."""

    plan: Plan
    cell: Cell
    entry: Registered
    data: GraphData

    @classmethod
    def of(cls, request: Request, run: int) -> "Subject":
        plan = make_plan(request)
        if len(plan.roster.models) != 1 or len(plan.roster.datasets) != 1:
            raise GtbenchError("this takes one model and one graph")
        (entry,) = plan.roster.models.values()
        if entry.lacking:
            raise GtbenchError(entry.lacking)
        # Of several splits, one with many training labels.
        plan.groups = [min(plan.groups, key=lambda group: group.cells[0].split == "sparse")]
        (cell,) = plan.cells
        if type(run) is not int or not 0 <= run < cell.runs:
            raise GtbenchError(f"the run must be from 0 to {cell.runs - 1}, not {run!r}; --runs raises their number")
        return cls(plan, cell, entry, plan.roster.datasets[cell.dataset].graph_for(cell.split))

    def fit(self, run: int, graph: GraphReference) -> Fit:
        """The recorded run's own fit. The cell must have been tuned."""
        cell, progress = self.cell, self.cell.progress(self.plan.store.records)
        if progress.config is None:
            reasons = [*self.plan.unavailable.values(), *(failure.error for failure in progress.failures)]
            raise GtbenchError(f"{cell.label} could not be tuned: {reasons[0]}")
        where = (self.entry, graph, cell.conditions, progress.config)
        return Fit(cell.run_key(progress.config, run), "run", run, *where, keeps_outputs=True, label=cell.label)


@contextmanager
def restored(weights: Weights, entry: Registered, data: GraphData, device: str) -> Iterator[tuple[Outputs, Split]]:
    """The saved model's outputs. It is built with its run's seed, which also fixes whatever it drew while built."""
    header = weights.header
    fit = Fit("", "run", header.run, entry, GraphReference(data.content_hash, data), header.conditions, header.config)
    split = fit.split(data)
    with entry.active() as model_class:
        config = model_class.starts[0]._with(header.config)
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


def prediction_frame(data: GraphData, split: Split, outputs: Outputs) -> pd.DataFrame:
    """A row for each node. Local homophily is the share of its labelled neighbours that have its true label."""
    labels, chosen = data.labels, outputs.logits.argmax(axis=1)
    parts = np.where(labels == UNLABELLED, "unlabelled", "unused").astype(object)
    parts[split.train], parts[split.validation], parts[split.scored] = "train", "validation", "test"
    nodes, neighbours = data.adjacency.nonzero()
    known = (labels[nodes] != UNLABELLED) & (labels[neighbours] != UNLABELLED)
    alike, labelled = (
        np.bincount(nodes[counted], minlength=len(labels))
        for counted in (known & (labels[nodes] == labels[neighbours]), known)
    )
    return pd.DataFrame(
        {
            "id": data.ids,
            "label": data.class_names[chosen],
            "probability": 1 / np.exp(outputs.logits - outputs.logits.max(axis=1, keepdims=True)).sum(axis=1),
            "part": parts,
            "true_label": np.where(labels == UNLABELLED, "", data.class_names[labels]),
            "degree": np.diff(data.adjacency.indptr),
            "local_homophily": alike / np.where(labelled > 0, labelled, np.nan),
        }
    )
