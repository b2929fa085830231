"""The leaderboard's figures."""

import math

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gtbench.analysis.leaderboard import Board
from gtbench.analysis.results import Results
from gtbench.analysis.variants import VOTE
from gtbench.report.figures.drawing import BLUE, GREY, ORANGE, Picture, add_key, new_figure, shortened, style_of
from gtbench.report.tables.leaderboard import VARIANTS_NOTE, about_intervals, scope, variant_title

_VARIANTS = {"default": (GREY, "o", "none"), "tuned": (BLUE, "o", BLUE), "ensemble": (ORANGE, "D", ORANGE)}


def _label_ratings(axes: Axes, board: Board, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [shortened(name, 22) for name in names])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Elo over {scope(board)}")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))  # more labels like −2000 would touch
    axes.grid(axis="x", color="0.9", linewidth=0.5)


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
    _label_ratings(axes, board, [results.models[model].display for model in frame.index])
    add_key(figure, *axes.get_legend_handles_labels())
    caption = (
        f"Each model's Elo over {scope(board)}, with {results.models[frame.index[0]].display} first. "
        f"{about_intervals(board)}"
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


def variants_figure(results: Results, board: Board, frame: pd.DataFrame) -> Picture | None:
    if frame.empty:
        return None
    order = sorted(dict.fromkeys(frame["model"]), key=lambda model: model != VOTE)
    figure = new_figure(0.75 + 0.15 * len(order))
    axes, positions = figure.subplots(), frame["model"].map(order.index)
    spans = frame.groupby(positions)["elo"]
    axes.hlines(spans.min().index, spans.min(), spans.max(), color="0.8", linewidth=0.8, zorder=1)
    for variant, (colour, marker, face) in _VARIANTS.items():
        own = frame["variant"] == variant
        style = {"color": colour, "markerfacecolor": face, "markersize": 3.2, "markeredgewidth": 0.7}
        axes.plot(frame.loc[own, "elo"], positions[own], marker, label=variant, **style)
    _label_ratings(axes, board, [variant_title(results, model) for model in order])
    add_key(figure, *axes.get_legend_handles_labels())
    return Picture.of("leaderboard_variants", f"What tuning and ensembling gain. {VARIANTS_NOTE}", frame, figure)
