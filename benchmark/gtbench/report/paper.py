"""Our results beside the paper's: Tables 1 and 2 of Chen et al. 2025 (arXiv 2502.08101)."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from gtbench.report import statistics
from gtbench.report.comparisons import Margin, contenders, margins, mean_score
from gtbench.report.results import Results, Row

AUDIT_POINTS = 3


@cache
def paper_means() -> dict[tuple[str, str, str], float]:
    """By split, model and dataset."""
    table = pd.read_csv(Path(__file__).with_name("paper_tables.csv"))
    return table.set_index(["split", "model", "dataset"])["mean"].to_dict()


@dataclass(frozen=True)
class Versus:
    """One split's complete cells that the paper has too."""

    split: str
    pairs: dict[tuple[Row, str], tuple[float, float]]  # by row and dataset: ours, the paper's
    correlations: dict[str, float]
    our_margins: dict[Row, dict[str, Margin]]  # over the paper's baselines alone
    margins_on_test: dict[Row, dict[str, Margin]]  # likewise, but over the best on test, as the paper's are
    paper_margins: dict[str, float]

    @property
    def rows(self) -> list[Row]:
        return list(dict.fromkeys(row for row, _ in self.pairs))

    def difference(self, row: Row, dataset: str) -> float | None:
        pair = self.pairs.get((row, dataset))
        return None if pair is None else pair[0] - pair[1]


def flagged(difference: float) -> bool:
    return abs(difference) > AUDIT_POINTS


def versus_paper(results: Results, split: str) -> Versus | None:
    if results.protocol["metric"] != "accuracy":
        return None
    paper, focus = paper_means(), results.protocol["focus"]
    pairs = {}
    for row in results.rows(split) + results.published_rows(split):
        for dataset in results.columns(split):
            theirs = paper.get((split, focus if row.study else row.model, dataset))
            if theirs is not None and (ours := results.complete([row], dataset, split)):
                pairs[row, dataset] = (mean_score(ours[row]), theirs)
    if not pairs:
        return None
    baselines = {model for _, model, _ in paper} - {focus}
    correlations, paper_margins = {}, {}
    for dataset in dict.fromkeys(dataset for _, dataset in pairs):
        column = [pair for (row, name), pair in pairs.items() if name == dataset and not row.study]
        correlations[dataset] = statistics.rank_correlation([pair[0] for pair in column], [pair[1] for pair in column])
        paper_margins[dataset] = paper[split, focus, dataset] - max(paper[split, model, dataset] for model in baselines)
    claimants = [row for row in contenders(results, split) if results.models[row.model]["builtin"]]
    our_margins, on_test = (
        {row: margins(results, row, split, baselines, part) for row in claimants} for part in ("validation", "test")
    )
    return Versus(split, pairs, correlations, our_margins, on_test, paper_margins)
