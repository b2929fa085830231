"""Score against cost, each in one panel with its frontier."""

import numpy as np
import pandas as pd
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from scipy.spatial.distance import cdist

from gtbench._messages import plural
from gtbench.analysis.comparisons import common_ground, mean_score
from gtbench.analysis.leaderboard import Board
from gtbench.analysis.results import Results
from gtbench.report.figures.drawing import GREY, Picture, add_key, new_figure, short_name, style_of
from gtbench.report.tables.details import REFERENCE, scaled_runs
from gtbench.report.tables.leaderboard import left_out, scope

_SHORTEST = 0.01  # seconds, as records round them
_MOST_NAMES, _LEADERS = 10, 5  # in a fuller panel, only the frontier, the leaders and a user's models are named
_FRONTIER = (
    "The line is the frontier: no other model is both faster and better than one on it. Tuning is not counted. "
    "The CSV file names every point."
)


def typical_seconds(results: Results, board: Board) -> pd.Series:
    """Of one fit, as a geometric mean over the board's columns."""
    runs = scaled_runs(results, [cell for column in board.columns for cell in column.cells.values()])
    if runs.empty:
        return pd.Series(dtype=float)
    logs = np.log(runs.groupby(["model", "dataset", "split"])["seconds"].mean().clip(lower=_SHORTEST))
    return np.exp(logs.groupby("model").mean())


def frontier(points: pd.DataFrame) -> pd.Series:
    """Whether no other has fewer or equal `seconds` and a higher `score`."""
    return points["score"] >= [points.loc[points["seconds"] <= time, "score"].max() for time in points["seconds"]]


def leaderboard_cost_figure(results: Results, board: Board, seconds: pd.Series) -> Picture | None:
    points = pd.DataFrame({"seconds": seconds.round(2), "score": board.frame["elo"]}).loc[board.frame.index].dropna()
    if points.empty:
        return None
    points = points.rename_axis("model").reset_index().assign(frontier=frontier)
    runs = scaled_runs(results, [cell for column in board.columns for cell in column.cells.values()])
    notes = [_machines(runs), *left_out(results, board)]
    caption = f"Elo against the time of one fit, a geometric mean over {scope(board)}. {_FRONTIER} {' '.join(notes)}"
    shown, below = _without_far_below(points)
    caption = caption.strip() + _below_note(results, below, digits=0)
    figure = _scatter(results, shown, "Elo", "Elo against time")
    return Picture.of("leaderboard_cost", caption, points.rename(columns={"score": "elo"}), figure)


def cost_figure(results: Results, split: str) -> Picture | None:
    """Over the graphs that count for the ranks."""
    timed = [row for row in results.rows(split) if not results.models[row.model].external]
    found = {name: results.complete(timed, name, split) for name in results.distinct(split)}
    placed, shared = common_ground(found)
    if not (rows := [row for row in timed if row in placed]):
        return None
    runs = scaled_runs(results, [found[name][row] for name in shared for row in rows])
    seconds = runs.groupby(["model", "dataset"])["seconds"].mean().groupby("model").mean()
    means = [
        (row.model, seconds[row.model], np.mean([mean_score(found[name][row]) for name in shared])) for row in rows
    ]
    machine = runs["machine"].iloc[0] if runs["machine"].nunique() == 1 else "several"
    points = pd.DataFrame(means, columns=["model", "seconds", "score"])
    points = points.assign(graphs=len(shared), machine=machine, frontier=frontier)
    lacking = [results.title(name) for name in found if name not in shared]
    lacking += [row.display for row in timed if row not in rows]
    metric, graphs = results.metric(split), plural(len(shared), "graph")
    caption = f"Test {metric} against the time of one fit, {split} split, as means over {graphs}. {_FRONTIER}"
    caption += f" {_machines(runs)}".rstrip() + (f" Left out as unfinished: {', '.join(lacking)}." if lacking else "")
    shown, below = _without_far_below(points)
    caption += _below_note(results, below, digits=1)
    figure = _scatter(results, shown, f"Test {metric}, mean of {graphs}", f"Score against time, {split} split")
    return Picture.of(f"cost_{split}", caption, points, figure)


def _machines(runs: pd.DataFrame) -> str:
    unscaled = runs.loc[runs["machine"] != REFERENCE, "machine"]
    if not len(unscaled):
        return "Times are scaled to one reference core."
    if runs["machine"].nunique() == 1:
        return ""
    return (
        f"{len(unscaled) / len(runs):.0%} of the runs have no measured processor speed, and enter as they were timed, "
        f"on {plural(unscaled.nunique(), 'machine')}: trust only large differences in time."
    )


def _without_far_below(points: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By Tukey's outer fence. In a crowded panel, such scores would press all the others into a corner."""
    lower, upper = points["score"].quantile([0.25, 0.75])
    below = (points["score"] < lower - 3 * (upper - lower)) & (len(points) > _MOST_NAMES)
    return points[~below], points[below]


def _below_note(results: Results, below: pd.DataFrame, digits: int) -> str:
    names = [
        f"{results.models[model].display} ({score:.{digits}f} in {seconds:.2f} s)"
        for model, score, seconds in zip(below["model"], below["score"], below["seconds"], strict=True)
    ]
    return f" Far below the panel: {', '.join(names)}." if names else ""


def _scatter(results: Results, shown: pd.DataFrame, score: str, title: str) -> Figure:
    shown = shown.assign(seconds=shown["seconds"].clip(lower=_SHORTEST))
    figure = new_figure(3.05)
    axes, best = figure.subplots(), shown[shown["frontier"]].sort_values("seconds")
    axes.step(best["seconds"], best["score"], where="post", color="0.7", linewidth=0.8)
    styles = [style_of(results, model) for model in shown["model"]]
    for family, colour, marker in dict.fromkeys(styles):
        own = shown[[style[0] == family for style in styles]]
        axes.plot(own["seconds"], own["score"], marker, color=colour, markersize=3.5, label=family)
    axes.set(xscale="log", xlabel="Seconds a fit", ylabel=score)
    axes.margins(0.15, 0.15)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))  # ticks that a new layout does not change
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(shown["seconds"])) < 2.5 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    add_key(figure, *axes.get_legend_handles_labels(), side="lower")
    figure.suptitle(title)
    is_added = [not results.models[model].builtin for model in shown["model"]]
    is_leading = shown["score"].rank(method="first", ascending=False) <= _LEADERS
    named = shown if len(shown) <= _MOST_NAMES else shown[shown["frontier"] | is_leading | np.array(is_added)]
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    axes.autoscale(False)  # the labels' lines would widen the limits, and move the points under their labels
    labels = [short_name(results.models[model].display) for model in named["model"]]
    _label_points(axes, labels, *(part[["seconds", "score"]].to_numpy() for part in (named, shown)))
    return figure


def _label_points(axes: Axes, labels: list[str], points: np.ndarray, obstacles: np.ndarray) -> None:
    """Join each label to its point by a line. The most crowded points choose their spots first."""
    pixels = axes.transData.transform(points)
    order = np.argsort(np.sort(cdist(pixels, pixels))[:, :4].sum(axis=1), kind="stable")
    across, up = points[order].T
    textalloc.allocate(
        axes,
        across,
        up,
        [labels[index] for index in order],
        x_scatter=obstacles[:, 0],
        y_scatter=obstacles[:, 1],
        textsize=6,
        margin=0.014,
        min_distance=0.03,
        max_distance=0.35,
        nbr_candidates=600,
        linecolor=GREY,
        linewidth=0.4,
        avoid_label_lines_overlap=True,
        avoid_crossing_label_lines=True,
    )
