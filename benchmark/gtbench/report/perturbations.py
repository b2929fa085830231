"""What `--perturb` found: all models' scores against the damage, as a table and a figure for each kind and split."""

import math
from dataclasses import dataclass

import pandas as pd

from gtbench.analysis import statistics
from gtbench.analysis.results import CellResult, Results
from gtbench.analysis.statistics import Estimate
from gtbench.protocol.perturbations import PERTURBATIONS
from gtbench.report.figures.curves import lines_by_model
from gtbench.report.figures.drawing import Picture
from gtbench.report.tables.formats import Entry, Table
from gtbench.report.tables.scores import Footnotes, score_entry

_METHOD = (
    "Each run keeps the settings that it chose on the intact graph, and is trained again. All models get the same "
    "damage, and no validation or test label is changed."
)


@dataclass(frozen=True)
class Perturbation:
    kind: str
    split: str
    cells: dict[tuple[str, str], dict[float, CellResult]]  # by dataset and model, and by level

    @property
    def name(self) -> str:
        return f"perturb_{self.kind}_{self.split}"

    @property
    def title(self) -> str:
        return f"{PERTURBATIONS[self.kind][0]}, {self.split} split"

    @property
    def frame(self) -> pd.DataFrame:
        """The complete cells, with their paired change from level 0."""
        records = []
        for (dataset, model), cells in self.cells.items():
            for level, cell in ((level, cell) for level, cell in cells.items() if cell.status == "complete"):
                mean = Estimate.of(list(cell.pairable.values()))
                intact = cells[0].status == "complete"
                change = statistics.paired(cell.pairable, cells[0].pairable).mean if intact else math.nan
                records.append((model, dataset, level, mean.mean, mean.low, mean.high, change))
        return pd.DataFrame(records, columns=["model", "dataset", "level", "mean", "low", "high", "change"])


def perturbations_of(results: Results) -> list[Perturbation]:
    found: dict[tuple[str, str], Perturbation] = {}
    for cell in results.cells:
        if cell.study and (kind := results.studies[cell.model, cell.study].perturbs):
            own = found.setdefault((kind, cell.split), Perturbation(kind, cell.split, {}))
            own.cells.setdefault((cell.dataset, cell.model), {})[float(cell.variant.partition(" = ")[2])] = cell
    return list(found.values())


def perturbation_table(results: Results, study: Perturbation) -> Table:
    levels, footnotes = sorted({level for cells in study.cells.values() for level in cells}), Footnotes()
    groups: dict[str, list[list[Entry]]] = {}
    for (dataset, model), cells in study.cells.items():
        names = [Entry(results.heading(dataset, study.split)), Entry(results.models[model].display)]
        groups.setdefault(dataset, []).append(names + [score_entry(cells.get(level), footnotes) for level in levels])
    caption = f"Test {results.metric(study.split)} in percent: mean ± sample standard deviation. {_METHOD}"
    header = ["Dataset", "Model", *(f"{level:g}" for level in levels)]
    return Table(study.name, study.title, caption, header, list(groups.values()), study.frame, footnotes.lines(), 2)


def perturbation_figure(results: Results, study: Perturbation) -> Picture | None:
    if (frame := study.frame).empty:
        return None
    figure = lines_by_model(results, frame, "level", "linear")
    figure.supxlabel(PERTURBATIONS[study.kind][0])
    figure.supylabel(f"Test {results.metric(study.split)} (%)")
    return Picture.of(study.name, f"{study.title}. Bands are 95% intervals of the mean. {_METHOD}", frame, figure)
