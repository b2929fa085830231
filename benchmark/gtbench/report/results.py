"""One protocol's current records, arranged as rows and columns."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gtbench._files import builtin_names, table_order
from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.experiment.options import SPLITS, Options
from gtbench.records.cell import METRICS, Cell, Progress
from gtbench.records.manifest import Manifest
from gtbench.records.store import Store

RUN_COLUMNS = [
    "model",
    "dataset",
    "split",
    "run",
    "val_accuracy",
    "test_accuracy",
    "epochs",
    "seconds",
    "config",
    "val_macro_f1",
    "test_macro_f1",
    "val_roc_auc",
    "test_roc_auc",
    "status",
    "error",
    "best_epoch",
    "hit_limit",
    "preprocessing_seconds",
    "memory_mb",
    "parameters",
    "split_hash",
    "machine",
    "key",
]


@dataclass(frozen=True)
class Row:
    """A model, or a model trained as its authors published it."""

    model: str
    display: str
    study: str = ""


@dataclass
class Results:
    protocol: dict[str, Any]
    models: dict[str, dict[str, Any]]
    datasets: dict[str, dict[str, Any]]
    studies: dict[tuple[str, str], dict[str, Any]]  # by model and name
    cells: list[Progress]
    listed: list[str] = field(default_factory=list)  # the profile's datasets, which have a column even if not run

    def __post_init__(self) -> None:
        self._cells = {(p.cell.model, p.cell.study, p.cell.dataset, p.cell.split): p for p in self.cells}

    @property
    def metric(self) -> str:
        return METRICS[self.protocol["metric"]]

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if any(progress.cell.split == split for progress in self.cells)]

    def columns(self, split: str) -> list[str]:
        names = {progress.cell.dataset for progress in self.cells if progress.cell.split == split}
        return sorted(names | set(self.listed * (split != "given")), key=lambda name: table_order(name, "datasets"))

    def rows(self, split: str) -> list[Row]:
        return [Row(name, info["display"]) for name, info in self.models.items() if self._has(name, "", split)]

    def published_rows(self, split: str) -> list[Row]:
        return [
            Row(model, f"{self.models[model]['display']}, authors' settings", study)
            for (model, study), info in self.studies.items()
            if info["as_published"] and self._has(model, study, split)
        ]

    def cell(self, row: Row, dataset: str, split: str) -> Progress | None:
        return self._cells.get((row.model, row.study, dataset, split))

    def complete(self, rows: Iterable[Row], dataset: str, split: str) -> dict[Row, Progress]:
        cells = {row: self.cell(row, dataset, split) for row in rows}
        return {row: progress for row, progress in cells.items() if progress and progress.status == "complete"}

    def main_cells(self) -> list[Progress]:
        return [
            progress
            for split in self.splits
            for row in self.rows(split)
            for dataset in self.columns(split)
            if (progress := self.cell(row, dataset, split))
        ]

    def title(self, dataset: str) -> str:
        return self.datasets[dataset]["display"]

    def _has(self, model: str, study: str, split: str) -> bool:
        return any(key[:2] == (model, study) and key[3] == split for key in self._cells)


def load_results(store: Store, options: Options, narrow: bool = False) -> Results:
    """Every cell recorded under the options' protocol; with `narrow`, only those that the options select."""
    manifest = Manifest.read(store.folders)
    label = _protocol_label(manifest, options, store.home)
    cells, listed = manifest.cells(label), manifest.entries.get(("columns", label), {})
    if narrow:
        cells = _narrowed(cells, options)
        listed = {} if options.datasets else listed
    models, datasets = manifest.named("model"), {**listed, **manifest.named("dataset")}
    used = sorted({cell.model for cell in cells}, key=lambda name: table_order(name, "models"))
    shown = sorted({cell.dataset for cell in cells} | set(listed), key=lambda name: table_order(name, "datasets"))
    studies = sorted(
        {(cell.model, cell.study) for cell in cells if cell.study}, key=lambda key: (used.index(key[0]), key)
    )
    return Results(
        manifest.entries["protocol", label],
        {name: models[name] for name in used},
        {name: datasets[name] for name in shown},
        {key: manifest.entries["study", *key] for key in studies},
        [cell.progress(store.records) for cell in cells],
        list(listed),
    )


def runs_frame(cells: Iterable[Progress]) -> pd.DataFrame:
    """A row for each run. Scores are in percent."""
    rows = []
    for progress in cells:
        for run in progress.runs:
            row = {**run, "model": progress.cell.model, "dataset": progress.cell.dataset, "run": run["number"]}
            row |= {"config": json.dumps(run["config"], sort_keys=True), "machine": run["provenance"].get("machine")}
            for prefix, part in (("val", "validation"), ("test", "test")):
                row |= {f"{prefix}_{metric}": round(100 * run[part][metric], 6) for metric in METRICS if part in run}
            rows.append(row)
    counts = dict.fromkeys(("epochs", "best_epoch", "memory_mb", "parameters"), "Int64")
    return pd.DataFrame(rows, columns=RUN_COLUMNS).astype(counts)


def _protocol_label(manifest: Manifest, options: Options, home: Path) -> str:
    """The protocol that the options name; failing that, the latest one that has all the values that they set."""
    recorded = manifest.named("protocol")
    if options.label in recorded:
        return options.label
    asked = {name: value for name, value in options.protocol().items() if value != Options().protocol()[name]}
    agreeing = [label for label, protocol in recorded.items() if all(protocol[name] == asked[name] for name in asked)]
    if not agreeing:
        others = f" It holds: {', '.join(recorded)}." if recorded else ""
        raise GtbenchError(f"{home} has no results for the protocol {options.label}; run it first.{others}")
    return latest if (latest := manifest.entries["latest",]) in agreeing else agreeing[-1]


def _narrowed(cells: list[Cell], options: Options) -> list[Cell]:
    core = [name for name in builtin_names()["core"] if any(cell.model == name for cell in cells)]
    wanted = {
        "model": options.models
        and [name for typed in options.models for name in (core if typed == "core" else [typed])],
        "dataset": options.datasets and list(map(_dataset_name, options.datasets)),
        "split": options.splits,
        "study": options.studies,
    }
    kept = cells
    for kind, typed in wanted.items():
        if typed is not None:
            known = sorted({getattr(cell, kind) for cell in cells} - {""})
            names = {"", *(resolve(name, known, f"recorded {kind}") for name in typed)}
            kept = [cell for cell in kept if getattr(cell, kind) in names]
    if not kept:
        raise GtbenchError("no recorded cell matches that selection")
    return kept


def _dataset_name(typed: str) -> str:
    """A path names its dataset even if the files are gone."""
    path = Path(typed).resolve()
    return path.stem if path.suffix.lower() in (".npz", ".toml") else path.name
