"""Our results beside published scores, which lie in the models' folders as `published.csv`."""

from dataclasses import dataclass
from functools import cache

import pandas as pd

from gtbench._files import shipped
from gtbench.analysis import statistics
from gtbench.analysis.comparisons import Margin, contenders, margins, mean_score
from gtbench.analysis.results import Results, Row

AUDIT_POINTS = 3


@dataclass(frozen=True)
class Figure:
    mean: float
    source: str
    proposed: bool  # its source's own model, in a table that also has that source's baselines


@cache
def published_figures() -> dict[tuple[str, str, str, str], list[Figure]]:
    """By split, model, dataset and metric, the highest first."""
    table = pd.concat(map(pd.read_csv, sorted(shipped("models").glob("**/published.csv"))))
    figures: dict[tuple[str, str, str, str], list[Figure]] = {}
    for row in table.sort_values("mean", ascending=False, kind="stable").itertuples():
        figure = Figure(row.mean, row.source, row.proposed == "yes")
        figures.setdefault((row.split, row.model, row.dataset, row.metric), []).append(figure)
    return figures


def figures_for(results: Results, row: Row, dataset: str, split: str) -> list[Figure]:
    """A row's own model's. At its authors' settings, another form of the same method may stand in."""
    metric = results.metrics.get(dataset, results.protocol.overrides.metric or "accuracy")
    forms = [name for name in results.models if row.study and results.same_paper(row.model, name)]
    if not (results.models[row.model].builtin and results.datasets[dataset].builtin):
        return []
    return next(
        filter(None, (published_figures().get((split, name, dataset, metric)) for name in (row.model, *forms))), []
    )


@dataclass(frozen=True)
class Versus:
    """One split's complete cells that have a published score."""

    split: str
    pairs: dict[tuple[Row, str], tuple[float, float]]  # by row and dataset: ours, and the highest published
    # The rest needs one paper's whole table.
    correlations: dict[str, float]
    our_margins: dict[Row, dict[str, Margin]]  # over the paper's baselines alone
    margins_on_test: dict[Row, dict[str, Margin]]  # likewise, but over the best on test, as the paper's are
    paper_margins: dict[str, float]

    @property
    def rows(self) -> list[Row]:
        return list(dict.fromkeys(row for row, _ in self.pairs))

    @property
    def datasets(self) -> set[str]:
        return {dataset for _, dataset in self.pairs}

    @property
    def theirs(self) -> str:
        return "the paper's" if self.paper_margins else "the highest published"

    def difference(self, row: Row, dataset: str) -> float | None:
        pair = self.pairs.get((row, dataset))
        return None if pair is None else pair[0] - pair[1]


def flagged(difference: float) -> bool:
    return abs(difference) > AUDIT_POINTS


def versus_paper(results: Results, split: str) -> Versus | None:
    pairs = {}
    for row in results.rows(split) + results.published_rows(split):
        for dataset in results.columns(split):
            if (figures := figures_for(results, row, dataset, split)) and (
                ours := results.complete([row], dataset, split)
            ):
                pairs[row, dataset] = (mean_score(ours[row]), figures[0].mean)
    if not pairs:
        return None
    table = {key[1:3]: figures[0] for key, figures in published_figures().items() if key[0] == split}
    proposed = next((model for (model, _), figure in table.items() if figure.proposed), None)
    if proposed is None:
        return Versus(split, pairs, {}, {}, {}, {})
    baselines = {model for model, _ in table} - {proposed}
    correlations, paper_margins = {}, {}
    for dataset in dict.fromkeys(dataset for _, dataset in pairs):
        column = [pair for (row, name), pair in pairs.items() if name == dataset and not row.study]
        correlations[dataset] = statistics.rank_correlation([pair[0] for pair in column], [pair[1] for pair in column])
        paper_margins[dataset] = table[proposed, dataset].mean - max(table[model, dataset].mean for model in baselines)
    claimants = [
        row
        for row in contenders(results, split)
        if any(figure.proposed for name in paper_margins for figure in figures_for(results, row, name, split))
    ]

    def on_its_graphs(row: Row, part: str) -> dict[str, Margin]:
        return {
            name: one for name, one in margins(results, row, split, baselines, part).items() if name in paper_margins
        }

    our_margins, on_test = ({row: on_its_graphs(row, part) for row in claimants} for part in ("val", "test"))
    return Versus(split, pairs, correlations, our_margins, on_test, paper_margins)
