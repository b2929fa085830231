"""Predictions that were made elsewhere, as the runs of a cell."""

import hashlib
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError, plural
from gtbench._names import find
from gtbench.data.arrays import opened_npz
from gtbench.data.catalog import Dataset
from gtbench.data.graph import GraphData
from gtbench.request import Request
from gtbench.runner.job import split_of
from gtbench.runner.metrics import scores_of, shares_of
from gtbench.runner.plan import conditions_of, describe_dataset, describe_protocol
from gtbench.runner.run import predictions_of
from gtbench.store.descriptions import ModelDescription
from gtbench.store.record import Cell, Environment, Result, Run, Trial
from gtbench.store.store import Store
from gtbench.store.versions import as_latest

NOTE = "External: its predictions were made elsewhere, so its tuning and its use of labels are unverified"
_SUM_TOLERANCE = 0.02  # half precision stays within it


def record_predictions(
    path: Path, name: str, dataset: Dataset, split: str, request: Request, store: Store
) -> list[Run]:
    """They replace any that the name has in this cell."""
    flags, data, model = request.overrides, dataset.graph_for(split), _described(name, store)
    protocol = request.profile.protocol(
        replace(flags, metric=None) if flags.metric == dataset.metric == "accuracy" else flags
    )
    count = protocol.runs(split, dataset.name, len(data.labels))
    probabilities = _read(path, data, count)
    mark = hashlib.sha256(probabilities.tobytes()).hexdigest()[:16]
    conditions = conditions_of(model, dataset, split, protocol.overrides, protocol.training)
    described = describe_protocol(request.profile, protocol), model, describe_dataset(dataset, store)
    cell, runs = Cell(*described, conditions, count, mark, notes=(NOTE,)), []
    for number, logits in enumerate(np.log(probabilities.clip(min=np.finfo(np.float32).tiny))):
        parts = split_of(data, conditions, number)
        result = Result(*(scores_of(logits[nodes], data.labels[nodes]) for nodes in (parts.validation, parts.test)))
        fit = Trial(conditions.key({"file": mark}, number), {}, result.validation.merit(conditions.metric))
        run = Run(cell, number, Environment(), fit, tuned=result, split_hash=parts.content_hash)
        runs.append(replace(run, **shares_of(data.labels[parts.test])))
        store.add(runs[-1], predictions_of(logits[parts.test], data.labels[parts.test]))
    store.settle_versions()
    return runs


def _described(name: str, store: Store) -> ModelDescription:
    if not name.strip() or not name.isprintable():
        raise GtbenchError("--name must be one line of text")
    trained = [one for one, versions in store.models.items() if not versions[-1].external]
    if clash := find(name, builtin_names()["models"] + builtin_names()["reserved"] + trained):
        raise GtbenchError(f"the name '{name}' is taken by '{clash}'; choose another")
    name = find(name, store.models) or name
    described = ModelDescription(name, "external", f"{name} (external)", "external", external=True)
    return as_latest(described, store.models, store.next_order)


def _read(path: Path, data: GraphData, runs: int) -> np.ndarray:
    """The first `runs`."""
    with opened_npz(path) as arrays:
        if arrays.get("probabilities") is None:
            raise GtbenchError(
                f"it has no array of numbers called probabilities; it holds {', '.join(arrays) or 'nothing'}"
            )
        found, expected = arrays["probabilities"], (runs, len(data.labels), len(data.class_names))
        if found.ndim != 3 or found.shape[1:] != expected[1:]:
            raise GtbenchError(f"probabilities has shape {found.shape}; expected runs × nodes × classes, {expected}")
        if len(found) < runs:
            raise GtbenchError(
                f"it has {plural(len(found), 'run')}, and this table has {runs}. Run r takes the exported split r, or "
                f"the first again after the last. For a table of fewer runs, give every command --runs {len(found)}"
            )
        if found.dtype.kind not in "biuf":
            raise GtbenchError(f"probabilities must hold numbers, not {found.dtype}")
        found = found[:runs].astype(float)
        faults = {
            "has NaN or an infinite value": ~np.isfinite(found).all(axis=2),
            "has a negative value. For logits, take their softmax": (found < 0).any(axis=2),
            "does not sum to 1. For logits, take their softmax": abs(np.nansum(found, axis=2) - 1) > _SUM_TOLERANCE,
        }
        for cause, wrong in faults.items():
            if wrong.any():
                run, node = np.argwhere(wrong)[0]
                raise GtbenchError(f"run {run}, node {node} {cause}")
    return found
