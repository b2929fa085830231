"""What a report holds, and in what order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gtbench.analysis.leaderboard import Board
from gtbench.analysis.published import Versus
from gtbench.analysis.results import Results
from gtbench.report.figures.comparisons import margin_figure, ranks_figure, versus_figure
from gtbench.report.figures.cost import cost_figure, leaderboard_cost_figure, typical_seconds
from gtbench.report.figures.curves import label_rate_figure, learning_figure, tuning_figure
from gtbench.report.figures.drawing import Picture
from gtbench.report.figures.studies import study_figure
from gtbench.report.findings import findings
from gtbench.report.leaderboard_views import leaderboard_figure, leaderboard_tables, win_rates_figure
from gtbench.report.studies import study_results
from gtbench.report.tables.details import cost_table, datasets_table, hyperparameters_table
from gtbench.report.tables.formats import Table
from gtbench.report.tables.scores import main_table
from gtbench.report.tables.studies import study_table
from gtbench.report.tables.versus_authors import published_table, versus_tables


@dataclass
class Group:
    """Tables of which the page shows one at a time, and figures that it shows side by side."""

    tables: Sequence[Table]
    pictures: Sequence[Picture]
    title: str = ""  # the page folds a group that has one

    @classmethod
    def of(cls, tables: Iterable[Table] = (), pictures: Iterable[Picture | None] = (), title: str = "") -> "Group":
        return cls(list(tables), list(filter(None, pictures)), title)

    @property
    def filled(self) -> list[Table]:
        return [table for table in self.tables if any(table.groups)]


@dataclass
class Section:
    heading: str
    sentences: list[str]
    groups: list[Group]

    @property
    def shown(self) -> list[Group]:
        return [group for group in self.groups if group.filled or group.pictures]


def sections_of(results: Results, boards: list[Board], comparisons: list[Versus]) -> list[Section]:
    splits, studies = results.splits, study_results(results)
    found, by_study = findings(results, comparisons, studies), dict[str, Group]()
    for name in dict.fromkeys(study.name for study in studies):
        own = [study for study in studies if study.name == name and study.has_runs]
        tables, pictures = ([make(results, study) for study in own] for make in (study_table, study_figure))
        by_study[name] = Group.of(tables, pictures, own[0].title if own else "")  # type: ignore[arg-type]
    users = [(row, split) for split in splits for row in results.rows(split) if not results.models[row.model].builtin]
    contents = {
        "Leaderboard": _leaderboard(results, boards),
        "Scores": [
            Group.of([main_table(results, split) for split in splits], [label_rate_figure(results)]),
            Group.of((), [ranks_figure(results, split) for split in splits], "Mean ranks"),
        ],
        "Margins": [Group.of((), [margin_figure(results, split) for split in splits])],
        "Against the paper": [
            Group.of(versus_tables(results, comparisons)),
            Group.of((), [versus_figure(results, versus) for versus in comparisons], "The differences as a map"),
            Group.of([published_table(results)], (), "The authors' settings"),
        ],
        "Studies": list(by_study.values()),
        "Tuning": [
            Group.of((), [tuning_figure(results)]),
            Group.of((), [learning_figure(results, *one) for one in users], "Learning curves"),
            Group.of([hyperparameters_table(results)], (), "The chosen settings"),
        ],
        "Cost and data": [
            Group.of([cost_table(results)], [cost_figure(results, split) for split in splits], "Cost"),
            Group.of([datasets_table(results)], (), "Datasets"),
        ],
    }
    found["Scores"] = found.get("What is recorded", []) + found.get("Ranks", [])
    return [Section(heading, found.get(heading, []), groups) for heading, groups in contents.items()]


def _leaderboard(results: Results, boards: list[Board]) -> list[Group]:
    if not boards:
        return []
    whole, seconds = boards[0], typical_seconds(results, boards[0])
    pictures = [leaderboard_figure(results, whole), leaderboard_cost_figure(results, whole, seconds)]
    return [
        Group.of(leaderboard_tables(results, boards, seconds), pictures),
        Group.of((), [win_rates_figure(results, whole)], "Who beats whom"),
    ]
