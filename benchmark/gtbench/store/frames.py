"""The records as two tidy frames, which are all that a report computes from. Scores are in percent."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gtbench.protocol.protocol import LOSSES, METRICS
from gtbench.store.listing import Listed
from gtbench.store.record import Cell, Run, Trial

CELL = ["model", "dataset", "split", "study", "variant"]
NOT_RUN = "not run"
RUN_COLUMNS = [
    *("model", "dataset", "split", "run", "val_accuracy", "test_accuracy", "epochs", "seconds", "config"),
    *("val_macro_f1", "test_macro_f1", "val_roc_auc", "test_roc_auc", "status", "error", "best_epoch", "hit_limit"),
    *("preprocessing_seconds", "memory_mb", "parameters", "split_hash", "machine", "key"),
    *("val_average_precision", "test_average_precision", "test_log_loss", "test_calibration_error"),
    *(f"{result}_test_{metric}" for result in ("default", "ensemble") for metric in METRICS),
]
TRIAL_COLUMNS = [
    *("model", "dataset", "split", "trial", "status", "objective", "epochs", "seconds", "config"),
    *("chosen", "metric", "loss", "error", "speed", "machine", "key", "run"),
]
_OF_A_RUN = [
    *("study", "variant", "reference", "tuned_base", "notes", "metric", "constant", "speed", "device", "curve"),
    *("val_loss", "trials", "shared_search"),
    *(f"{result}_test_{measure}" for result in ("default", "ensemble") for measure in LOSSES),
]
_COUNTS = ("epochs", "best_epoch", "memory_mb", "parameters")
_MEASURES = (*_COUNTS, "hit_limit", "seconds", "preprocessing_seconds", "speed")


def frames(listed: Iterable[Listed], with_trials: bool = True) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Runs and trials. A run that is missing has a row too. The trials of a shared search belong to no one run."""
    runs, trials = [], []
    for one in listed:
        cell = one.cell
        names = (cell.model.name, cell.dataset.name, cell.split, cell.study_name, cell.variant)
        shared: dict[str, Any] = dict(zip(CELL, names, strict=True)) | {"metric": cell.conditions.metric}
        for run in list(one.runs.values())[: 1 if cell.shared_search else None] if with_trials else ():
            trials += [shared | {"run": None if cell.shared_search else run.number} | row for row in _trial_rows(run)]
        shared |= {name: getattr(cell, name) for name in ("tuned_base", "notes", "trials", "shared_search")}
        for number in range(cell.runs):
            made = _run_row(one.runs[number], cell) if number in one.runs else {"status": NOT_RUN}
            runs.append(shared | {"run": number} | made)
    return (
        pd.DataFrame(runs, columns=[*RUN_COLUMNS, *_OF_A_RUN]).astype(dict.fromkeys(_COUNTS, "Int64")),
        pd.DataFrame(trials, columns=[*TRIAL_COLUMNS, "study", "variant"]).astype({"epochs": "Int64", "run": "Int64"}),
    )


def recorded(frame: pd.DataFrame, columns: list[str], studies: bool = False) -> pd.DataFrame:
    """The main cells' or the studies' fits that have been made, as the CSV files hold them."""
    return frame.loc[(frame["status"] != NOT_RUN) & ((frame["study"] != "") == studies), columns].reset_index(drop=True)


def _trial_rows(run: Run) -> list[dict[str, Any]]:
    chosen = next((one for one in run.trials if one.config == run.fit.config and one.objective and not one.cut), None)
    return [
        _fit_row(trial)
        | {"trial": number, "chosen": trial is chosen}
        | ({"objective": _percent(trial.objective.score), "loss": trial.objective.loss} if trial.objective else {})
        for number, trial in enumerate(run.trials)
    ]


def _fit_row(fit: Trial) -> dict[str, Any]:
    row = {"key": fit.key, "machine": fit.machine or None, "config": json.dumps(fit.config, sort_keys=True)}
    if fit.error:
        return row | {"status": "failed", "error": fit.error}
    return row | {"status": "cut" if fit.cut else "complete"} | {name: getattr(fit, name) for name in _MEASURES}


def _run_row(run: Run, cell: Cell) -> dict[str, Any]:
    row = _fit_row(run.fit) | {"device": run.environment.device, "reference": run.reference}
    if not run.tuned:
        return row
    share, classes = run.largest_class, run.test_classes or cell.dataset.classes or 2
    # What a model scores by always answering the largest class.
    constant = {"accuracy": share, "macro_f1": 2 * share / (1 + share) / classes, "roc_auc": 0.5}
    constant["average_precision"] = 1 - share if classes == 2 else 1 / classes
    row |= {"split_hash": run.split_hash, "curve": run.curve, "constant": 100 * constant[cell.conditions.metric]}
    row |= {"status": "complete", "val_loss": run.tuned.validation.loss}
    parts = {"val": run.tuned.validation, "test": run.tuned.test}
    for name in () if cell.model.external else ("default", "ensemble"):
        if result := getattr(run, name) if cell.trials else run.tuned:  # without a search, all three are one fit
            parts[f"{name}_test"] = result.test
    for part, scores in parts.items():
        row |= {f"{part}_{name}": _percent(getattr(scores, name)) for name in (*METRICS, "calibration_error")}
        row[f"{part}_log_loss"] = scores.loss
    return row | dict.fromkeys(_MEASURES if cell.model.external else ())


def _percent(share: float | None) -> float:
    return float("nan") if share is None else round(100 * share, 6)
