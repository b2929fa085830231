"""The records as two tidy frames, which are all that a report computes from. Scores are in percent."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gtbench.protocol.protocol import METRICS
from gtbench.store.cell import Progress
from gtbench.store.index import Listed
from gtbench.store.record import Failure, Record, Run, Trial
from gtbench.store.store import Store

CELL = ["model", "dataset", "split", "study", "variant"]
NOT_RUN = "not run"
RUN_COLUMNS = [
    *("model", "dataset", "split", "run", "val_accuracy", "test_accuracy", "epochs", "seconds", "config"),
    *("val_macro_f1", "test_macro_f1", "val_roc_auc", "test_roc_auc", "status", "error", "best_epoch", "hit_limit"),
    *("preprocessing_seconds", "memory_mb", "parameters", "split_hash", "machine", "key"),
]
TRIAL_COLUMNS = [
    *("model", "dataset", "split", "trial", "status", "objective", "epochs", "seconds", "config"),
    *("chosen", "metric", "loss", "error", "speed", "machine", "key"),
]
_OF_A_RUN = [
    "study",
    "variant",
    "reference",
    "tuned_base",
    "notes",
    "metric",
    "constant",
    "speed",
    "device",
    "curve",
    "val_loss",
]
_MEASURES = (
    "epochs",
    "best_epoch",
    "hit_limit",
    "seconds",
    "preprocessing_seconds",
    "speed",
    "memory_mb",
    "parameters",
)


def frames(listed: Iterable[Listed], store: Store) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Runs and trials. Every planned fit has a row, whose status says whether it has been made."""
    runs, trials = [], []
    for one in listed:
        cell, progress = one.cell, one.cell.progress(store.records)
        names = (one.model.name, one.dataset.name, cell.split, cell.study, cell.variant)
        shared: dict[str, Any] = dict(zip(CELL, names, strict=True))
        shared |= {"metric": cell.conditions.metric, "status": NOT_RUN}
        trials += [shared | row for row in _trial_rows(progress, store)]
        stale = one.model.revision != cell.conditions.revision
        shared |= {
            "reference": cell.reference,
            "tuned_base": cell.tuned_base,
            "notes": (*cell.notes, *["Recorded with an earlier revision of the model"] * stale),
            "config": None if progress.config is None else json.dumps(progress.config, sort_keys=True),
        }
        made = {run.number: _common(run, store) | _scores(run, one) for run in progress.runs}
        runs += [shared | {"run": number} | made.get(number, {}) for number in range(cell.runs)]
    counts = dict.fromkeys(("epochs", "best_epoch", "memory_mb", "parameters"), "Int64")
    return (
        pd.DataFrame(runs, columns=[*RUN_COLUMNS, *_OF_A_RUN]).astype(counts),
        pd.DataFrame(trials, columns=[*TRIAL_COLUMNS, "study", "variant"]).astype({"epochs": "Int64"}),
    )


def recorded(frame: pd.DataFrame, columns: list[str], studies: bool = False) -> pd.DataFrame:
    """The main cells' or the studies' fits that have been made, as the CSV files hold them."""
    return frame.loc[(frame["status"] != NOT_RUN) & ((frame["study"] != "") == studies), columns].reset_index(drop=True)


def _trial_rows(progress: Progress, store: Store) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"trial": number} for number in range(progress.cell.trials)]
    uncut = (trial for trial in progress.trials if isinstance(trial, Trial) and not trial.cut)
    chosen = next((trial for trial in uncut if trial.config == progress.config), None)
    for trial in progress.trials:
        row = _common(trial, store) | {"config": json.dumps(trial.config, sort_keys=True), "chosen": trial is chosen}
        if isinstance(trial, Trial):
            row |= {"objective": round(100 * trial.objective.score, 6), "loss": trial.objective.loss}
            row |= {"status": "cut"} if trial.cut else {}
        rows[min(trial.number, len(rows) - 1)] |= row
    return rows


def _common(record: Record, store: Store) -> dict[str, Any]:
    environment = store.environments.get(record.environment)
    row = {"key": record.key, "machine": environment and environment.machine, "device": "cpu"}
    row |= {"device": environment.device} if environment else {}
    if isinstance(record, Failure):
        return row | {"status": "failed", "error": record.error}
    return row | {"status": "complete"} | {name: getattr(record, name) for name in _MEASURES}


def _scores(run: Run | Failure, listed: Listed) -> dict[str, Any]:
    if isinstance(run, Failure):
        return {}
    share, classes = run.largest_class, run.test_classes or listed.dataset.classes or 2
    # What a model scores by always answering the largest class.
    constant = {"accuracy": share, "macro_f1": 2 * share / (1 + share) / classes, "roc_auc": 0.5}
    row = {
        "split_hash": run.split_hash,
        "curve": run.curve,
        "val_loss": run.validation.loss,
        "constant": 100 * constant[listed.cell.conditions.metric],
    }
    for prefix, scores in (("val", run.validation), ("test", run.test)):
        row |= {f"{prefix}_{metric}": round(100 * getattr(scores, metric), 6) for metric in METRICS}
    return row
