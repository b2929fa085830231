"""What a report holds, and in what order."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from gtbench.analysis.leaderboard import Board
from gtbench.analysis.published import Versus
from gtbench.analysis.results import Results
from gtbench.analysis.variants import variants_of
from gtbench.report.figures.comparisons import margin_figure, ranks_figure, versus_figure
from gtbench.report.figures.cost import cost_figure, leaderboard_cost_figure, typical_seconds
from gtbench.report.figures.curves import label_rate_figure, learning_figure, tuning_figure
from gtbench.report.figures.drawing import Picture
from gtbench.report.figures.gallery import Drawn, Gallery
from gtbench.report.figures.leaderboard import leaderboard_figure, variants_figure, win_rates_figure
from gtbench.report.figures.studies import study_figure
from gtbench.report.findings import findings
from gtbench.report.perturbations import perturbation_figure, perturbation_table, perturbations_of
from gtbench.report.studies import StudyResult, study_results
from gtbench.report.tables.details import cost_table, datasets_table, hyperparameters_table
from gtbench.report.tables.formats import Table
from gtbench.report.tables.leaderboard import leaderboard_table, variants_table
from gtbench.report.tables.scores import main_table
from gtbench.report.tables.studies import study_table
from gtbench.report.tables.versus_authors import published_table, versus_tables
from gtbench.report.tables.width_cap import width_cap_tables

_LEADS = {
    "Scores": (
        "A split says which nodes are for training, validation and test. The dense one trains on half of the nodes, "
        "and the sparse one on 2.5%. The given one comes with the graph. A run is one split and one seed."
    ),
    "Margins": "A margin is a model's lead over the rival that is best on validation.",
    "Against the paper": "Our scores beside published ones. The CSV file gives any known cause of a difference.",
    "Studies": "A study, or ablation, removes or changes one part of a model or a graph, to see what that costs.",
    "Tuning": "A trial trains one configuration, and is judged on validation nodes.",
}


@dataclass
class Group:
    """Tables of which the page shows one at a time, and figures that it shows side by side."""

    tables: Sequence[Table]
    ordered: Sequence[Drawn] = ()
    title: str = ""  # the page folds a group that has one

    @property
    def pictures(self) -> list[Drawn]:
        return [drawn for drawn in self.ordered if drawn.files]

    @property
    def filled(self) -> list[Table]:
        return [table for table in self.tables if any(table.groups)]


@dataclass
class Section:
    heading: str
    lead: str
    sentences: list[str]
    groups: list[Group]

    @property
    def shown(self) -> list[Group]:
        return [group for group in self.groups if group.filled or group.pictures]


@contextmanager
def sections_of(
    results: Results, boards: list[Board], comparisons: list[Versus], gallery: Gallery
) -> Iterator[list[Section]]:
    """Their figures are being drawn during the block, and are there after it."""
    splits, studies = results.splits, study_results(results)
    seconds = typical_seconds(results, boards[0]) if boards else pd.Series()
    variants = variants_of(results, boards[0]) if boards else pd.DataFrame()
    figures = _order_figures(results, boards, seconds, variants, comparisons, studies, gallery)
    with gallery.drawing():
        found, by_study = findings(results, comparisons, studies), []
        for name in dict.fromkeys(study.name for study in studies):
            own = [study for study in studies if study.name == name and study.has_runs]
            tables = [study_table(results, study) for study in own]
            by_study.append(Group(tables, figures[f"study {name}"], own[0].title if own else ""))
        by_study += [Group([table], (), table.title) for table in width_cap_tables(results)]
        for damage in perturbations_of(results):
            by_study.append(Group([perturbation_table(results, damage)], figures[damage.name], damage.title))
        leaderboards = [leaderboard_table(results, board, typical_seconds(results, board)) for board in boards]
        contents = {
            "Leaderboard": [
                Group(leaderboards[:1], figures["leaderboard"]),
                Group([variants_table(results, boards[0], variants)] if len(variants) else [], figures["variants"]),
                Group(leaderboards[1:], (), "By labels, homophily, size and field"),
                Group((), figures["win rates"], "Who beats whom"),
            ],
            "Scores": [
                Group([main_table(results, split) for split in splits], figures["label rate"]),
                Group((), figures["ranks"], "Mean ranks"),
            ],
            "Margins": [Group((), figures["margin"])],
            "Against the paper": [
                Group(versus_tables(results, comparisons)),
                Group((), figures["versus"], "The differences as a map"),
                Group([published_table(results)], (), "The authors' settings"),
            ],
            "Studies": by_study,
            "Tuning": [
                Group((), figures["tuning"]),
                Group((), figures["curves"], "Learning curves"),
                Group([hyperparameters_table(results)], (), "The chosen settings"),
            ],
            "Cost and data": [
                Group([cost_table(results)], figures["cost"], "Cost"),
                Group([datasets_table(results)], (), "Datasets"),
            ],
        }
        found["Scores"] = found.get("What is recorded", []) + found.get("Ranks", [])
        yield [Section(name, _LEADS.get(name, ""), found.get(name, []), groups) for name, groups in contents.items()]


def _order_figures(
    results: Results,
    boards: list[Board],
    seconds: pd.Series,
    variants: pd.DataFrame,
    comparisons: list[Versus],
    studies: list[StudyResult],
    gallery: Gallery,
) -> dict[str, list[Drawn]]:
    """By kind. A figure about one model gets that model's results alone, so that no other's can outdate it."""
    figures, of_model = defaultdict[str, list[Drawn]](list), cache(results.of_model)

    def order(kind: str, draw: Callable[..., Picture | None], shown: Results, *arguments: Any, mark: str = "") -> None:
        figures[kind].append(gallery.order(f"{kind} {mark}", draw, shown, *arguments))

    order("tuning", tuning_figure, results)
    order("label rate", label_rate_figure, results)
    for whole in boards[:1]:
        order("leaderboard", leaderboard_figure, results, whole)
        order("leaderboard", leaderboard_cost_figure, results, whole, seconds, mark="cost")
        order("variants", variants_figure, results, whole, variants)
        order("win rates", win_rates_figure, results, whole)
    for split in results.splits:
        for kind, draw in (("cost", cost_figure), ("ranks", ranks_figure), ("margin", margin_figure)):
            order(kind, draw, results, split, mark=split)
        for row in (row for row in results.rows(split) if not results.models[row.model].builtin):
            order("curves", learning_figure, of_model(row.model), row, split, mark=f"{row.model} {split}")
    for versus in comparisons:
        order("versus", versus_figure, results, versus, mark=versus.split)
    for study in (study for study in studies if study.has_runs):
        order(f"study {study.name}", study_figure, of_model(study.model), study, mark=study.split)
    for damage in perturbations_of(results):
        order(damage.name, perturbation_figure, results, damage)
    return figures
