"""The leaderboard's tables."""

import math

import pandas as pd

from gtbench._files import builtin_names
from gtbench._messages import plural
from gtbench.analysis.elo import FEWEST_GRAPHS, RESAMPLES
from gtbench.analysis.leaderboard import ANCHOR_RATING, FEW_LABELS, Board
from gtbench.analysis.results import Results
from gtbench.analysis.variants import VARIANTS, VOTE
from gtbench.protocol.protocol import SMALL_GRAPH
from gtbench.report.tables.formats import Entry, Table, file_name

SLICES = {
    "few labels": f"At most {FEW_LABELS:.0%} of the nodes are for training.",
    "many labels": f"Over {FEW_LABELS:.0%} of the nodes are for training.",
    "homophilous": "Neighbours mostly share a label: homophily is at least halfway from chance to 1.",
    "heterophilous": "Neighbours often differ: homophily is less than halfway from chance to 1.",
    "small": f"The graph has at most {SMALL_GRAPH:,} nodes.",
    "large": f"The graph has over {SMALL_GRAPH:,} nodes.",
}
VARIANTS_NOTE = (
    "The default is a model's first configuration, untuned. The ensemble is the mean of the probabilities of each "
    "run's best three trials. In the vote, each run's three best models on validation answer together. "
    "Every Elo comes from games against the tuned models."
)


def scope(board: Board) -> str:
    return f"{plural(len(board.columns), 'column')} on {plural(board.graphs, 'graph')}"


def about_intervals(board: Board) -> str:
    if board.graphs < FEWEST_GRAPHS:
        return f"An interval needs at least {FEWEST_GRAPHS} graphs."
    return f"The 95% intervals come from {RESAMPLES:,} resamples of the graphs, and are widened as a t interval is."


def leaderboard_table(results: Results, board: Board, seconds: pd.Series) -> Table:
    """All columns are `leaderboard`, and the slices share `leaderboard_slices`."""
    frame, rows, whole = board.frame.rename_axis("model").reset_index(), [], not board.facet
    frame = frame.assign(slice=board.name, family=[results.family(model) for model in frame["model"]])
    frame["seconds"] = frame["model"].map(seconds).round(2)
    has_intervals = board.graphs >= FEWEST_GRAPHS
    for one in frame.to_dict("records"):
        low, high = one["elo_low"], one["elo_high"]
        rows.append(
            [
                Entry(results.models[one["model"]].display),
                Entry(one["family"]),
                Entry(_whole(one["elo"]), one["elo"], bold=one["elo"] == frame["elo"].max()),
                *([Entry(f"{_whole(low)} to {_whole(high)}", low)] if has_intervals else []),
                Entry(f"{100 * one['win_rate']:.0f}", one["win_rate"]),
                Entry(f"{one['mean_rank']:.1f}", one["mean_rank"]),
                Entry(f"{100 * one['improvability']:.1f}", one["improvability"]),
                Entry("") if math.isnan(one["seconds"]) else Entry(f"{one['seconds']:.1f}", one["seconds"]),
            ]
        )
    anchor = builtin_names()["anchor"][0]
    level = results.models[anchor].display if anchor in board.frame.index else "The mean"
    notes = [
        f"A column is one graph with one kind of split. Models meet in every run, and each column weighs the same. "
        f"{level} has an Elo of {ANCHOR_RATING}, and a lead of 400 means ten wins for each loss. "
        f"{about_intervals(board)} Ranks are within each run. Improvability is the share "
        "of a model's errors that the best model of each run avoids. "
        "Seconds are those of one fit, as a geometric mean.",
        *(left_out(results, board) if whole else ()),
    ]
    ascending = ("Mean rank", "Improvability (%)", "Seconds")
    header = ["Model", "Family", "Elo", *(["95% interval"] if has_intervals else []), "Wins (%)", *ascending]
    return Table(
        "leaderboard" if whole else "leaderboard_slices",
        "Leaderboard" if whole else f"Leaderboard: {board.name}",
        f"Over {scope(board)}. {SLICES.get(board.name, '')}".strip(),
        header,
        [rows],
        frame,
        notes,
        text_columns=2,
        part="" if whole else f"_{file_name(board.name.removesuffix(' labels'))}",
        tab=board.name.capitalize(),
        ascending=ascending,
    )


def _whole(value: float) -> str:
    return f"{value:.0f}".replace("-", "−")


def left_out(results: Results, board: Board) -> list[str]:
    used, notes = {(column.dataset, column.split) for column in board.columns}, []
    columns: dict[str, list[str]] = {}
    for split in results.splits:
        for dataset in (dataset for dataset in results.distinct(split) if (dataset, split) not in used):
            columns.setdefault(results.title(dataset), []).append(split)
    if names := [f"{title} ({', '.join(splits)})" for title, splits in columns.items()]:
        notes.append(f"Columns that few models have finished do not count: {', '.join(names)}.")
    rows = dict.fromkeys(row for split in results.splits for row in results.rows(split))
    if names := [row.display for row in rows if row.model not in board.frame.index]:
        notes.append(f"Without a place, for lack of some columns: {', '.join(names)}.")
    if any(results.published_rows(split) for split in results.splits):
        notes.append("Rows at their authors' settings take no part.")
    return notes + list(dict.fromkeys(note for split in results.splits for note in results.repeats(split)))


def variant_title(results: Results, model: str) -> str:
    return "Vote of the best three" if model == VOTE else results.models[model].display


def variants_table(results: Results, board: Board, frame: pd.DataFrame) -> Table:
    groups: list[list[list[Entry]]] = [[], []]
    for model, own in frame.groupby("model", sort=False):
        values = own.set_index("variant")[["mean_score", "elo"]].reindex(VARIANTS)
        entries = [
            Entry("") if math.isnan(value) else Entry(_whole(value) if measure == "elo" else f"{value:.2f}", value)
            for measure in values
            for value in values[measure]
        ]
        groups[model == VOTE].append([Entry(variant_title(results, str(model))), *entries])
    header = ["Model", *(f"{measure}: {variant}" for measure in ("Score", "Elo") for variant in VARIANTS)]
    caption = f"The mean test {results.metric()} in percent over {scope(board)}, and the Elo."
    title = "Default, tuned and ensemble"
    return Table("leaderboard_variants", title, caption, header, groups, frame, [VARIANTS_NOTE], summaries=(1,))
