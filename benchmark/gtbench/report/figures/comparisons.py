"""The figures of margins, ranks, and ours against the paper's."""

import math

import numpy as np
import pandas as pd
import seaborn
from matplotlib.ticker import MaxNLocator

from gtbench._messages import plural
from gtbench.analysis import statistics
from gtbench.analysis.comparisons import contenders, margins, ranking
from gtbench.analysis.published import AUDIT_POINTS, Versus, flagged
from gtbench.analysis.results import Results
from gtbench.report.figures.drawing import (
    BLUE,
    GREY,
    INTERVAL_KEY,
    Picture,
    draw_estimate,
    label_rows,
    new_figure,
    short_name,
    shortened,
)
from gtbench.report.figures.studies import interval_columns


def margin_figure(results: Results, split: str) -> Picture | None:
    found = {row: columns for row in contenders(results, split) if (columns := margins(results, row, split))}
    if not found:
        return None
    heights = [len(columns) + (len(columns) > 1) + 0.2 for columns in found.values()]
    figure = new_figure(0.45 + 0.25 * len(found) + 0.16 * sum(heights))
    panels = figure.subplots(len(found), 1, sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    records = []
    for axes, (row, columns) in zip(panels, found.items(), strict=True):
        lines = [
            (
                dataset,
                margin.rival.model,
                f"{shortened(results.title(dataset), 16)} vs {margin.rival.display}",
                margin.estimate,
            )
            for dataset, margin in columns.items()
        ]
        if len(lines) > 1:
            lines.append(("(pooled)", "", "Pooled", statistics.pooled([line[3] for line in lines])))
            axes.axhline(len(lines) - 1.5, color="0.85", linewidth=0.6)
        for position, (dataset, rival, _, estimate) in enumerate(lines):
            draw_estimate(axes, position, estimate)
            records.append(
                {
                    "model": row.model,
                    "study": row.study,
                    "dataset": dataset,
                    "rival": rival,
                    **interval_columns(estimate),
                    "p_corrected": estimate.p_corrected,
                }
            )
        label_rows(axes, [line[2] for line in lines])
        axes.set_title(shortened(row.display, 44), loc="right")
    figure.supxlabel(f"Margin in test {results.metric(split)}, {split} split (points)")
    caption = (
        f"The margin over the rival that is best on validation, {split} split. That rival need not lead the table, so "
        f"a model can be above it and not ahead. {INTERVAL_KEY}"
    )
    return Picture.of(f"margin_{split}", caption, pd.DataFrame(records), figure)


def ranks_figure(results: Results, split: str) -> Picture | None:
    """Demšar's critical-difference diagram."""
    if (ranked := ranking(results, split)) is None:
        return None
    ordered = sorted(ranked.mean_ranks.items(), key=lambda item: item[1])
    ranks, count, critical = [rank for _, rank in ordered], len(ordered), ranked.critical_difference
    reach = [max(rank for rank in ranks if rank - start < critical) for start in ranks]
    cliques = [
        (start, end) for index, (start, end) in enumerate(zip(ranks, reach, strict=True)) if end not in reach[:index]
    ]
    cliques = [(start, end) for start, end in cliques if end > start]
    half, top = math.ceil(count / 2), 0.9 + 0.45 * len(cliques)
    figure = new_figure(0.65 + 0.14 * (half + top))
    axes = figure.subplots()
    for index, (row, rank) in enumerate(ordered):
        left = index < half
        depth, edge = top + (index if left else count - 1 - index), 1 if left else count
        axes.plot([rank, rank, edge], [0, depth, depth], color=GREY, linewidth=0.6, clip_on=False)
        axes.annotate(
            f"{short_name(row.display)} {rank:.1f}",
            (edge, depth),
            (-3 if left else 3, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            fontsize=6.5,
        )
    for index, (start, end) in enumerate(cliques):
        axes.plot([start, end], [0.5 + 0.45 * index] * 2, color=BLUE, linewidth=2, clip_on=False)
    axes.set(xlim=(1, count), ylim=(top + half - 0.5, 0), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.tick_top()
    seaborn.despine(ax=axes, top=False, left=True, bottom=True)
    figure.suptitle(f"Mean rank, {split} split (critical difference {critical:.1f})")
    test = "" if math.isnan(ranked.friedman_p) else f" Friedman's test gives p = {ranked.friedman_p:.2g}."
    left_out = f" Left out as unfinished: {', '.join(ranked.left_out)}." if ranked.left_out else ""
    caption = (
        f"Mean rank over {plural(len(ranked.columns), 'complete column')}, {split} split; 1 is best. A blue bar joins "
        f"models that Nemenyi's test cannot tell apart at 0.05.{test}{left_out}"
    )
    frame = pd.DataFrame({"model": [row.model for row, _ in ordered], "mean_rank": ranks})
    frame = frame.assign(columns=len(ranked.columns), critical_difference=critical, friedman_p=ranked.friedman_p)
    return Picture.of(f"ranks_{split}", caption, frame, figure)


def versus_figure(results: Results, versus: Versus) -> Picture:
    columns = [dataset for dataset in results.columns(versus.split) if dataset in versus.datasets]
    grid = np.array([[versus.difference(row, dataset) for dataset in columns] for row in versus.rows], dtype=float)
    figure = new_figure(1.0 + 0.19 * len(versus.rows))
    axes = figure.subplots()
    limit = 3 * AUDIT_POINTS
    axes.pcolormesh(
        grid, cmap=seaborn.color_palette("vlag_r", as_cmap=True), vmin=-limit, vmax=limit, ec="white", lw=0.5
    )
    for (row, column), value in np.ndenumerate(grid):
        if not math.isnan(value):
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{round(value, 1) + 0.0:+.1f}".replace("-", "−"),
                ha="center",
                va="center",
                fontsize=5.5,
                color="white" if abs(value) > 0.75 * limit else "black",
                in_layout=False,
                fontweight="bold" if flagged(value) else "normal",
            )
    labels = [row.display.replace(", ", ",\n") for row in versus.rows]
    axes.set_yticks(np.arange(len(labels)) + 0.5, labels, fontsize=6, linespacing=1.0)
    axes.set_xticks(np.arange(len(columns)) + 0.5, list(map(results.title, columns)), rotation=40, ha="right")
    axes.invert_yaxis()
    seaborn.despine(ax=axes, left=True, bottom=True)
    figure.suptitle(f"Ours less {versus.theirs}, {versus.split} split (points)")
    caption = (
        f"Our test {results.metric(versus.split)} less {versus.theirs}, {versus.split} split. Blue is above it and red "
        f"below; bold is more than {AUDIT_POINTS} points off. A blank cell is unfinished, or has no published score."
    )
    records = [
        (row.model, row.study, dataset, *pair, pair[0] - pair[1]) for (row, dataset), pair in versus.pairs.items()
    ]
    frame = pd.DataFrame(records, columns=["model", "study", "dataset", "ours", "paper", "difference"])
    return Picture.of(f"versus_paper_{versus.split}", caption, frame, figure)
