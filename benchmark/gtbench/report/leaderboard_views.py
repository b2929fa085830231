"""The leaderboard as tables and figures."""

import math

import numpy as np
import pandas as pd
import seaborn

from gtbench._files import builtin_names
from gtbench._messages import plural
from gtbench.analysis.leaderboard import ANCHOR_RATING, FEW_LABELS, RESAMPLES, Board
from gtbench.analysis.results import Results
from gtbench.report.figures.drawing import Picture, add_key, new_figure, shortened, style_of
from gtbench.report.tables.formats import Entry, Table

_SLICES = {
    "few labels": f"At most {FEW_LABELS:.0%} of the nodes are for training.",
    "many labels": f"Over {FEW_LABELS:.0%} of the nodes are for training.",
    "homophilous": "Homophily is at least halfway from chance to 1.",
    "heterophilous": "Homophily is less than halfway from chance to 1.",
}


def scope(board: Board) -> str:
    return f"{plural(len(board.columns), 'column')} on {plural(board.graphs, 'graph')}"


def leaderboard_tables(results: Results, boards: list[Board], seconds: pd.Series) -> list[Table]:
    """All columns are `leaderboard`, and the slices share `leaderboard_slices`."""
    return [_table(results, board, seconds if board.name == "all" else None) for board in boards]


def _table(results: Results, board: Board, seconds: pd.Series | None) -> Table:
    frame, rows = board.frame.rename_axis("model").reset_index(), []
    frame = frame.assign(slice=board.name, family=[results.family(model) for model in frame["model"]])
    if seconds is not None:
        frame["seconds"] = frame["model"].map(seconds).round(2)
    for one in frame.to_dict("records"):
        partial, low, high = one["columns"] < len(board.columns), one["elo_low"], one["elo_high"]
        rows.append(
            [
                Entry(results.models[one["model"]].display, marks="p" * partial),
                Entry(one["family"]),
                Entry(f"{one['elo']:.0f}", one["elo"], bold=one["elo"] == frame["elo"].max()),
                Entry("") if math.isnan(low) else Entry(f"{low:.0f} to {high:.0f}".replace("-", "−"), low),
                Entry(f"{100 * one['win_rate']:.0f}", one["win_rate"]),
                Entry(f"{one['mean_rank']:.1f}", one["mean_rank"]),
                Entry(f"{100 * one['improvability']:.1f}", one["improvability"]),
                Entry(str(one["columns"]), one["columns"]),
            ]
        )
    anchor = builtin_names()["anchor"][0]
    level = results.models[anchor].display if anchor in board.frame.index else "The mean"
    notes = [
        f"Models meet in every run of every column, and each column weighs the same. {level} has an Elo of "
        f"{ANCHOR_RATING}, and a lead of 400 means ten wins for each loss. The interval comes from {RESAMPLES} "
        "resamples of the graphs. Ranks are within each run. Improvability is the share of a model's errors that the "
        "best model of each run avoids.",
        *["(p) On the columns that it has finished, which may be easier or harder than the rest."]
        * bool((frame["columns"] < len(board.columns)).any()),
        *(left_out(results, board) if board.name == "all" else ()),
    ]
    header = ["Model", "Family", "Elo", "95% interval", "Wins (%)", "Mean rank", "Improvability (%)", "Columns"]
    whole, caption = board.name == "all", f"Over {scope(board)}. {_SLICES.get(board.name, '')}".strip()
    return Table(
        "leaderboard" if whole else "leaderboard_slices",
        "Leaderboard" if whole else f"Leaderboard: {board.name}",
        caption,
        header,
        [rows],
        frame,
        notes,
        text_columns=2,
        part="" if whole else f"_{board.name.split()[0]}",
        tab=board.name.capitalize(),
        ascending=("Mean rank", "Improvability (%)"),
    )


def left_out(results: Results, board: Board) -> list[str]:
    used = {(column.dataset, column.split) for column in board.columns}
    columns: dict[str, list[str]] = {}
    for split in results.splits:
        for dataset in results.distinct(split):
            columns.setdefault(results.title(dataset), []).extend([split] * ((dataset, split) not in used))
    names = [f"{title} ({', '.join(splits)})" for title, splits in columns.items() if splits]
    rows = dict.fromkeys(row for split in results.splits for row in results.rows(split))
    names += [row.display for row in rows if row.model not in board.frame.index]
    untuned = any(results.published_rows(split) for split in results.splits)
    return [
        *[f"Left out as unfinished: {', '.join(names)}."] * bool(names),
        *["Some models have not met the rest, so their ratings cannot be compared."] * (not board.is_connected),
        *["Rows at their authors' settings take no part."] * untuned,
        *dict.fromkeys(note for split in results.splits for note in results.repeats(split)),
    ]


def leaderboard_figure(results: Results, board: Board) -> Picture:
    frame = board.frame
    figure = new_figure(0.6 + 0.15 * len(frame))
    axes, labelled = figure.subplots(), set()
    for position, (model, one) in enumerate(frame.iterrows()):
        family, colour, marker = style_of(results, str(model))
        axes.plot([one["elo_low"], one["elo_high"]], [position] * 2, color=colour, linewidth=1)
        label = None if family in labelled else family
        axes.plot(one["elo"], position, marker, color=colour, markersize=3.5, label=label)
        labelled.add(family)
    # A few easy columns can flatter a model, and the figure may be shown without its table.
    parts = [f" ({plural(own, 'column')})" * (own < len(board.columns)) for own in frame["columns"]]
    names = [shortened(results.models[model].display, 22) for model in frame.index]
    axes.set_yticks(range(len(frame)), [name + part for name, part in zip(names, parts, strict=True)])
    axes.set(ylim=(len(frame) - 0.4, -0.6), xlabel=f"Elo over {scope(board)}")
    axes.grid(axis="x", color="0.9", linewidth=0.5)
    add_key(figure, *axes.get_legend_handles_labels())
    caption = (
        f"Each model's Elo over {scope(board)}, with {results.models[frame.index[0]].display}{parts[0]} first. "
        "Bars are 95% intervals from resampling the graphs."
    )
    return Picture.of("leaderboard", caption, frame.rename_axis("model").reset_index(), figure)


def win_rates_figure(results: Results, board: Board) -> Picture:
    rates, count = board.win_rates, len(board.win_rates)
    side = max(3.5, 1.3 + 0.19 * count)
    figure = new_figure(side - 0.1, side)
    axes, grid = figure.subplots(), 100 * rates.to_numpy()
    axes.pcolormesh(grid, cmap=seaborn.color_palette("vlag_r", as_cmap=True), vmin=0, vmax=100, ec="white", lw=0.5)
    for (row, column), value in np.ndenumerate(grid):
        if not math.isnan(value):
            colour = "white" if abs(value - 50) > 38 else "black"
            place = (column + 0.5, row + 0.5, f"{value:.0f}")
            axes.text(*place, ha="center", va="center", fontsize=5.5, color=colour, in_layout=False)
    labels = [shortened(results.models[model].display, 20) for model in rates.index]
    axes.set_yticks(np.arange(count) + 0.5, labels)
    axes.set_xticks(np.arange(count) + 0.5, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.invert_yaxis()
    seaborn.despine(ax=axes, left=True, bottom=True)
    figure.suptitle("How often the row beats the column (% of runs)")
    caption = (
        "How often each model beats each other one, in percent of the runs that both have finished. A tie counts half, "
        "and each column of the tables weighs the same."
    )
    records = [(model, rival, rate) for model, row in rates.iterrows() for rival, rate in row.dropna().items()]
    return Picture.of("win_rates", caption, pd.DataFrame(records, columns=["model", "rival", "win_rate"]), figure)
