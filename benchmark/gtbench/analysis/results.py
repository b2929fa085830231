"""One protocol's runs and trials, arranged as rows and columns."""

import dataclasses
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from gtbench._files import builtin_names, table_order
from gtbench._messages import notice
from gtbench.analysis.statistics import ColumnTest
from gtbench.data.cache import Arrays
from gtbench.data.catalog import registered_datasets
from gtbench.data.description import DatasetDescription
from gtbench.model.identity import builtin_revisions
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import LOSSES, METRICS
from gtbench.protocol.selection import Selection
from gtbench.protocol.splits import SplitKind
from gtbench.store.descriptions import ModelDescription, ProtocolDescription, StudyDescription
from gtbench.store.frames import CELL, NOT_RUN, frames
from gtbench.store.listing import Listed
from gtbench.store.lookup import is_earlier, selected
from gtbench.store.record import Cell, cell_label
from gtbench.store.staleness import edits_of, is_stale
from gtbench.store.store import Store


@dataclass(frozen=True)
class Row:
    """A model, or a model trained as its authors published it."""

    model: str
    display: str
    study: str = ""


class CellResult:
    """One cell's rows of the two frames."""

    def __init__(self, runs: pd.DataFrame, trials: pd.DataFrame) -> None:
        first = runs.iloc[0]
        self.model, self.dataset, self.split, self.study, self.variant = (first[name] for name in CELL)
        self.metric, self.notes = first["metric"], list(first["notes"])
        self.planned_runs, self.planned_trials = len(runs), int(first["trials"])
        self.tuned_base, self.shared_search = bool(first["tuned_base"]), bool(first["shared_search"])
        self.runs, self.trials = _without(runs, NOT_RUN), trials
        self.finished = _without(self.runs, "failed")
        self.failed_runs = len(self.runs) - len(self.finished)
        self.reference = len(self.runs) > 0 and all(self.runs["reference"].tolist())
        self._scores: dict[str, dict[int, float]] = {}
        self.configs: dict[int, dict[str, Any]] = {
            run: json.loads(config) for run, config in zip(self.finished["run"], self.finished["config"], strict=True)
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that all its runs share, since each run may have chosen its own."""
        first, *others = self.configs.values() or [{}]
        return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

    @property
    def label(self) -> str:
        return cell_label(self.model, self.dataset, self.split, self.study, self.variant)

    @cached_property
    def validation_loss(self) -> float:
        return self.finished["val_loss"].mean()

    @cached_property
    def status(self) -> str:
        if self.failed_runs:
            return "failed"
        if len(self.runs) == self.planned_runs:
            return "complete"
        return "partial" if len(self.runs) else NOT_RUN

    def scores(self, part: str = "test") -> dict[int, float]:
        """In percent, by run number. `part` is `test` or `val`."""
        if part not in self._scores:
            own = self.finished[f"{part}_{self.metric}"].tolist()
            self._scores[part] = dict(zip(self.finished["run"].tolist(), own, strict=True))
        return self._scores[part]

    @cached_property
    def pairable(self) -> dict[int, float]:
        """What tests pair. Runs that come back to one of several splits are not independent, and count as one."""
        by_split = self.finished.groupby("split_hash")
        if not 1 < by_split.ngroups < len(self.finished):
            return self.scores()
        return dict(zip(by_split["run"].min().tolist(), by_split[f"test_{self.metric}"].mean().tolist(), strict=True))


def metric_of(cells: Iterable[CellResult]) -> str:
    """Its name, or "score" where they have several."""
    found = {cell.metric for cell in cells}
    return (METRICS | LOSSES)[found.pop()] if len(found) == 1 else "score"


def _without(fits: pd.DataFrame, status: str) -> pd.DataFrame:
    """Most cells have no such fit, and copying each of them would take seconds."""
    return fits[fits["status"] != status] if status in fits["status"].tolist() else fits


@dataclass
class Results:
    """Every number of a report comes from `runs` and `trials`. The rest describes their names."""

    protocol: ProtocolDescription
    runs: pd.DataFrame
    trials: pd.DataFrame
    models: dict[str, ModelDescription]
    datasets: dict[str, DatasetDescription]
    studies: dict[tuple[str, str], StudyDescription]  # by model and name
    listed: Sequence[str] = ()  # datasets that have a dense and a sparse column even if not run
    stale: Sequence[str] = ()  # the models whose code has changed since
    predictions: Callable[[str, str, str, int], Arrays | None] = lambda *_: None  # by model, dataset, split and run

    def __post_init__(self) -> None:
        trials, none = dict(iter(self.trials.groupby(CELL, sort=False))), self.trials.iloc[:0]
        self.cells = [CellResult(runs, trials.get(key, none)) for key, runs in self.runs.groupby(CELL, sort=False)]
        self._cells = {(cell.model, cell.study, cell.dataset, cell.split): cell for cell in self.cells}
        self._rows = {(cell.model, cell.study, cell.split) for cell in self.cells}
        self._tests: dict[tuple[str, str], ColumnTest] = {}
        self.metrics = {cell.dataset: cell.metric for cell in self.cells}
        self.splits = sorted({cell.split for cell in self.cells}, key=lambda split: SplitKind.of(split).order)

    @cached_property
    def fingerprint(self) -> str:
        """The same for two results that give the same report."""
        words = repr((self.protocol, self.models, self.datasets, self.studies, self.listed, self.stale))
        content = (repr(frame.to_numpy().tolist()) for frame in (self.runs, self.trials))
        return hashlib.sha256("".join([words, *content]).encode()).hexdigest()

    def of_model(self, name: str) -> Results:
        """Its own rows, which stay the same when another model is added."""
        runs, trials = (frame[frame["model"] == name] for frame in (self.runs, self.trials))
        datasets = {dataset: info for dataset, info in self.datasets.items() if dataset in set(runs["dataset"])}
        studies = {key: study for key, study in self.studies.items() if key[0] == name}
        stale = [name] if name in self.stale else []
        return Results(self.protocol, runs, trials, {name: self.models[name]}, datasets, studies, stale=stale)

    def viewed(self, result: str, score: str | None) -> Results:
        """With each run's `default`, `tuned` or `ensemble` result as its test scores, and another metric to show."""
        runs, prefix = self.runs.copy(), "" if result == "tuned" else f"{result}_"
        for name in (*METRICS, *LOSSES):
            runs[f"test_{name}"] = runs[f"{prefix}test_{name}"]
        if prefix or score:  # what these two say is of the tuned model, and of its own metric
            runs = runs.assign(metric=score or runs["metric"], constant=-math.inf, hit_limit=False)
        lacks = [math.isnan(runs.at[label, f"test_{metric}"]) for label, metric in runs["metric"].items()]
        runs.loc[(runs["status"] == "complete") & pd.Series(lacks, runs.index), "status"] = NOT_RUN
        return dataclasses.replace(self, runs=runs)

    def metric(self, split: str | None = None) -> str:
        return metric_of(cell for cell in self.cells if split in (None, cell.split))

    def columns(self, split: str) -> list[str]:
        names = {cell.dataset for cell in self.cells if cell.split == split}
        names |= set(self.listed if split in ("dense", "sparse") else ())
        return sorted(names, key=lambda name: table_order(name, "datasets"))

    def begun(self, split: str) -> list[str]:
        """The columns in which any fit has been made; all of them, if there is none."""
        begun = {cell.dataset for cell in self.cells if cell.split == split and cell.status != NOT_RUN}
        return [name for name in self.columns(split) if name in begun or not begun]

    def distinct(self, split: str) -> list[str]:
        """The columns that statistics count: a graph with several names has the one with the most complete cells."""
        return [name for name in self.columns(split) if self._stands_for[split][name] == name]

    def repeats(self, split: str) -> list[str]:
        return [
            f"{self.title(name)} is the same graph as {self.title(kept)}, and counts once in the statistics."
            for name, kept in self._stands_for[split].items()
            if name != kept
        ]

    def same_as(self, dataset: str, split: str) -> str:
        """Equal for two columns that are one experiment. Other given splits of a graph are another."""
        return (split == "given" and self.datasets[dataset].revision) or self.datasets[dataset].graph

    def marked(self, frame: pd.DataFrame, model: str = "") -> pd.DataFrame:
        """With the columns `stale` and `external`, while any row is so. `model` owns a frame that names none."""
        owners = frame["model"] if "model" in frame else pd.Series(model, frame.index)
        external = [name for name, one in self.models.items() if one.external]
        marks = {"stale": owners.isin(self.stale), "external": owners.isin(external)}
        return frame.assign(**{name: rows for name, rows in marks.items() if rows.any()})

    @cached_property
    def _stands_for(self) -> dict[str, dict[str, str]]:
        found = {}
        for split in self.splits:
            complete = Counter(cell.dataset for cell in self.cells if (cell.split, cell.status) == (split, "complete"))
            graphs = {name: self.same_as(name, split) for name in self.columns(split)}
            found[split] = {
                name: max((other for other in graphs if graphs[other] == graph), key=complete.__getitem__)
                for name, graph in graphs.items()
            }
        return found

    def rows(self, split: str) -> list[Row]:
        return [Row(name, model.display) for name, model in self.models.items() if (name, "", split) in self._rows]

    def published_rows(self, split: str) -> list[Row]:
        return [
            Row(model, f"{self.models[model].display}, authors' settings", name)
            for (model, name), study in self.studies.items()
            if study.as_published and (model, name, split) in self._rows
        ]

    def cell(self, row: Row, dataset: str, split: str) -> CellResult | None:
        return self._cells.get((row.model, row.study, dataset, split))

    def complete(self, rows: Iterable[Row], dataset: str, split: str) -> dict[Row, CellResult]:
        cells = {row: self.cell(row, dataset, split) for row in rows}
        return {row: cell for row, cell in cells.items() if cell and cell.status == "complete"}

    def test_of(self, dataset: str, split: str) -> ColumnTest:
        if (dataset, split) not in self._tests:
            cells = self.complete(self.rows(split), dataset, split).values()
            self._tests[dataset, split] = ColumnTest.of([cell.pairable for cell in cells] or [{}])
        return self._tests[dataset, split]

    def main_cells(self) -> list[CellResult]:
        return [
            cell
            for split in self.splits
            for row in self.rows(split)
            for dataset in self.columns(split)
            if (cell := self.cell(row, dataset, split))
        ]

    def title(self, dataset: str) -> str:
        return self.datasets[dataset].display

    def heading(self, dataset: str, split: str | None = None) -> str:
        """The title, with the column's metric where a table mixes several."""
        mixed = self.metric(split) == "score" and dataset in self.metrics
        return self.title(dataset) + (f" ({METRICS[self.metrics[dataset]]})" if mixed else "")

    def family(self, model: str) -> str:
        """For the leaderboard, where the controls that pass messages are GNNs."""
        info = self.models[model]
        return "GNN" if info.builtin and model in builtin_names()["gnn_controls"] else info.family

    def same_paper(self, first: str, second: str) -> bool:
        """Whether two built-in models are forms of one method. Controls share a citation, but no method."""
        one, other = self.models[first], self.models[second]
        return one.builtin and other.builtin and one.citation == other.citation and one.family != "control"


def load_results(
    store: Store,
    protocol: ProtocolDescription,
    selection: Selection | None = None,
    runs: int | None = None,
    rows: Sequence[str] | None = None,
) -> Results:
    """Every current cell of a protocol, or those that `selection` names, with their first `runs` runs.

    By default, a column has as many runs as `rows` share, or else the selected models.
    """
    selection = selection or Selection()
    for versions in store.models.values():
        if len(versions) > 1:  # the last keeps the plain name, so it must be the one whose file is here
            versions.sort(key=lambda version: not is_stale(version, selection.plugins))
    cells = selected(store, protocol, selection, runs, rows or selection.models or ())
    models, datasets = (
        {one.cell.model.name: one.cell.model for one in cells},
        {one.cell.dataset.name: one.cell.dataset for one in cells},
    )
    further = [] if selection.datasets else _further_columns(protocol, datasets)
    datasets = {dataset.name: dataset for dataset in further} | datasets
    known = registered_datasets()  # older records do not say a graph's field
    datasets |= {name: replace(one, field=known[name].field) for name, one in datasets.items() if one.builtin}
    if is_earlier(protocol):
        protocol = replace(protocol, profile=f"{protocol.profile} (an earlier protocol)")
    else:
        protocol = replace(protocol, description=load_profile(protocol.profile).description)
    models = {name: models[name] for name in sorted(models, key=lambda name: table_order(name, "models"))}
    datasets = {name: datasets[name] for name in sorted(datasets, key=lambda name: table_order(name, "datasets"))}
    studies = {
        (one.cell.model.name, one.cell.study.name): one.cell.study
        for one in sorted(cells, key=lambda one: (table_order(one.cell.model.name, "models"), one.cell.study_name))
        if one.cell.study
    }
    stale = _stale_models(cells, selection.plugins)
    for name, cause in stale.items():
        notice(f"{name} is stale: {cause} has changed since its scores were recorded. Run it again: --models {name}")
        models[name] = replace(models[name], display=f"{models[name].display} (stale)")
    both = frames(Listed(replace(one.cell, notes=_notes_of(one.cell, stale)), one.runs) for one in cells)
    main = {(one.cell.model.name, one.cell.dataset.name, one.cell.split): one for one in cells if not one.cell.study}

    def predictions(model: str, dataset: str, split: str, run: int) -> Arrays | None:
        return store.predictions(main[model, dataset, split].runs[run])

    listed = [dataset.name for dataset in further]
    return Results(protocol, *both, models, datasets, studies, listed, list(stale), predictions)


def _further_columns(protocol: ProtocolDescription, recorded: Container[str]) -> list[DatasetDescription]:
    """Once all of a profile's graphs are there, those that it trains only on request have a column too."""
    profile = None if is_earlier(protocol) else load_profile(protocol.profile)
    if not profile or not profile.on_request or not all(name in recorded for name in profile.datasets):
        return []
    known = registered_datasets()
    return [known[name].describe(load=False) for name in profile.on_request]


def _stale_models(cells: list[Listed], plugins: Sequence[str | Path]) -> dict[str, str]:
    """With what has changed."""
    runs = (replace(run, cell=one.cell) for one in cells if not one.cell.model.builtin for run in one.runs.values())
    return {name: cause for name, _, cause in sorted(edits_of(runs, plugins), reverse=True)}


def _notes_of(cell: Cell, stale: dict[str, str]) -> tuple[str, ...]:
    if cause := stale.get(cell.model.name):
        return *cell.notes, f"{cause[0].upper()}{cause[1:]} has changed since these scores were recorded"
    if cell.model.builtin and builtin_revisions().get(cell.conditions.model) != cell.conditions.revision:
        return *cell.notes, "Recorded with an earlier revision of the model"
    return cell.notes
