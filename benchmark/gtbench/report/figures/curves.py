"""Curves: the progress of tuning, the score against the label rate, and a user's model's learning curves."""

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtbench.analysis.leaderboard import training_share
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.analysis.statistics import Estimate
from gtbench.protocol.splits import SplitKind
from gtbench.report.figures.drawing import (
    BLUE,
    GREY,
    ORANGE,
    Picture,
    add_key,
    draw_band,
    new_figure,
    panels_of,
    short_name,
    shortened,
    tick_at,
)
from gtbench.report.tables.formats import file_name

_MARKERS = "os^Dv<>P*X"
_SHORTFALL_SHOWN = 4  # points


def _best_so_far(cell: CellResult) -> np.ndarray:
    """After each trial, as a mean over the cell's searches. One that has run out of configurations stays level."""
    trials = cell.trials
    searches = np.unique(trials["run"].to_numpy(int, na_value=0), return_inverse=True)[1]
    objectives = np.full((searches.max() + 1, cell.planned_trials), np.nan)
    is_whole = np.array(trials["status"].tolist()) == "complete"
    objectives[searches, trials["trial"].to_numpy(int)] = np.where(
        is_whole, trials["objective"].to_numpy(float), np.nan
    )
    return np.fmax.accumulate(objectives, axis=1).mean(axis=0)


def tuning_figure(results: Results) -> Picture | None:
    records: list[dict[str, Any]] = []
    for split in results.splits:
        for row in results.rows(split):
            cells = (results.cell(row, dataset, split) for dataset in results.distinct(split))
            tuned = [cell for cell in cells if cell and cell.status == "complete" and cell.planned_trials > 1]
            best = list(map(_best_so_far, tuned))
            if best := [curve for curve in best if len(curve) == max(map(len, best))]:
                own = {"model": row.model, "split": split, "graphs": len(best)}
                means = enumerate(np.mean(best, axis=0), start=1)
                records += [own | {"trials": count, "best_objective": mean} for count, mean in means]
    if not records:
        return None
    frame = pd.DataFrame(records, columns=["model", "split", "trials", "best_objective", "graphs"])
    models, splits = (
        [model for model in results.models if model in set(frame["model"])],
        list(dict.fromkeys(frame["split"])),
    )
    across = min(len(models), 6)
    figure = new_figure(0.6 + 0.95 * math.ceil(len(models) / across), max(3.5, 1.17 * across))
    colours, lines = seaborn.color_palette("colorblind", len(splits)), {}
    for axes, model in zip(panels_of(figure, len(models), across, sharey=True), models, strict=True):
        for order, (split, own) in enumerate(frame[frame["model"] == model].groupby("split", sort=False)):
            final, colour = own["best_objective"].iloc[-1], colours[splits.index(split)]
            style = {"color": colour, "linewidth": 1, "linestyle": ("-", "--", ":", "-.")[splits.index(split) % 4]}
            (lines[split],) = axes.step(own["trials"], own["best_objective"] - final, where="post", **style)
            place = (0.97, 0.05 + 0.14 * order, f"{final:.1f}")
            axes.text(*place, color=colour, fontsize=6, ha="right", transform=axes.transAxes, in_layout=False)
        axes.set(title=short_name(results.models[model].display), ylim=(-_SHORTFALL_SHOWN, 0.3))
        axes.set_xticks(sorted({1, (most := frame["trials"].max()) // 2, most}))
        axes.set_yticks(range(-_SHORTFALL_SHOWN, 1, 2))
    add_key(figure, list(lines.values()), list(map(str, lines)))
    figure.supxlabel("Trials")
    figure.supylabel("Best objective, less its final value")
    caption = (
        "Each model's best tuning objective against the number of trials, as a mean over graphs. A line that is flat "
        "towards its end has levelled off, and one that still rises could gain from more trials. The numbers are the "
        "final objectives, which no test node of the same split has had a part in."
    )
    return Picture.of("tuning", caption, frame, figure)


def label_rate_figure(results: Results) -> Picture | None:
    """For the models that have a label rate of their own. Their dense and sparse cells are points too."""
    drawn = [split for split in results.splits if split != "given"]
    rates, records = [split for split in drawn if split not in ("dense", "sparse")], []
    for dataset in results.datasets:
        for row in dict.fromkeys(
            row for split in rates for row in results.complete(results.rows(split), dataset, split)
        ):
            cells = {split: cell for split in drawn for cell in results.complete([row], dataset, split).values()}
            for split, cell in cells.items() if len(cells) > 1 else ():
                mean, share = Estimate.of(list(cell.pairable.values())), 100 * training_share(results, dataset, split)
                records.append(
                    (row.model, dataset, split, SplitKind.of(split).shots, share, mean.mean, mean.low, mean.high)
                )
    if not records:
        return None
    frame = pd.DataFrame(records, columns=["model", "dataset", "split", "shots", "percent", "mean", "low", "high"])
    rate = "shots" if frame["shots"].notna().all() else "percent"
    figure = lines_by_model(results, frame, rate, "log")
    figure.supxlabel("Training nodes a class" if rate == "shots" else "Training nodes (% of all)")
    figure.supylabel(f"Test {results.metric()} (%)")
    caption = (
        "The test score against the number of training labels, with 95% intervals of the mean. Each point is tuned."
    )
    if set(frame["split"]) - set(rates):
        caption += " The dense and sparse splits have their own tuning budgets."
    return Picture.of("label_rate", caption, frame.astype({"shots": "Int64"}), figure)


def lines_by_model(results: Results, frame: pd.DataFrame, along: str, scale: str) -> Figure:
    """`mean` with a band from `low` to `high`, in a panel for each dataset."""
    datasets, models = (list(dict.fromkeys(frame[name])) for name in ("dataset", "model"))
    across, lines = min(len(datasets), 2), {}
    figure = new_figure(0.45 + 1.6 * math.ceil(len(datasets) / across))
    colours = seaborn.color_palette("colorblind" if len(models) <= 10 else "husl", len(models))
    for axes, dataset in zip(panels_of(figure, len(datasets), across), datasets, strict=True):
        points = frame[frame["dataset"] == dataset].sort_values(along, kind="stable")
        for index, model in enumerate(models):
            own, style = points[points["model"] == model], {"color": colours[index], "linewidth": 1, "markersize": 2.5}
            (lines[model],) = axes.plot(own[along], own["mean"], marker=_MARKERS[index % len(_MARKERS)], **style)
            draw_band(axes, own[along], own["low"], own["high"], color=colours[index], alpha=0.15)
        axes.set(xscale=scale, title=shortened(results.heading(dataset), 24))
        tick_at(axes, {tick: f"{float(f'{tick:.2g}'):g}" for tick in points[along]}, across)
    names = [short_name(results.models[model].display) for model in lines]
    add_key(figure, list(lines.values()), names)
    return figure


def learning_figure(results: Results, row: Row, split: str) -> Picture | None:
    records = [
        (dataset, run, point.epoch, point.training_loss, point.validation_score, point.validation_loss)
        for dataset in results.columns(split)
        if (cell := results.cell(row, dataset, split))
        for run, curve in zip(cell.finished["run"], cell.finished["curve"], strict=True)
        for point in curve
    ]
    if not records:
        return None
    measures = ["training_loss", "validation_score", "validation_loss"]
    frame = pd.DataFrame(records, columns=["dataset", "run", "epoch", *measures]).astype(dict.fromkeys(measures, float))
    frame["validation_score"] *= 100
    figure = new_figure(0.45 + 1.15 * frame["dataset"].nunique())
    panels, lines = figure.subplots(frame["dataset"].nunique(), 2, squeeze=False), {}
    for (losses, scores), (dataset, points) in zip(panels, frame.groupby("dataset", sort=False), strict=True):
        for _, run in points.groupby("run"):
            for axes, name, colour, dashes in zip(
                (losses, scores, losses), measures, (GREY, BLUE, ORANGE), ("-", "-", "--"), strict=True
            ):
                known = run.dropna(subset=name)
                (lines[name],) = axes.plot(known["epoch"], known[name], dashes, color=colour, linewidth=0.7, alpha=0.8)
        for axes, what in ((losses, "loss"), (scores, f"{results.metric(split)} (%)")):
            axes.set_title(f"{shortened(results.title(str(dataset)), 14)}: {what}")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    names = [name.replace("_", " ") for name in lines]
    add_key(figure, list(lines.values()), names)
    figure.supxlabel("Epoch, counted over all stages")
    caption = (
        f"Learning curves of {row.display}, {split} split. Each line is a run, thinned to a dozen points. A stage that "
        "keeps its last epoch is not validated, and may have a loss of another kind."
    )
    return Picture.of(f"curves_{file_name(row.model)}_{split}", caption, frame, figure)
