"""A study's figure, with a panel for each graph: score against value for one numeric field, else paired differences."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gtbench.analysis import statistics
from gtbench.analysis.comparisons import mean_score
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.analysis.statistics import Estimate
from gtbench.report.figures.drawing import (
    BLUE,
    GREY,
    INTERVAL_KEY,
    Picture,
    draw_band,
    draw_estimate,
    label_rows,
    new_figure,
    panels_of,
    shortened,
    tick_at,
)
from gtbench.report.markup import authored, figure_text
from gtbench.report.studies import StudyResult

_LOG_FROM = 16  # times the smallest value


def interval_columns(estimate: Estimate | None) -> dict[str, Any]:
    values = (estimate.mean, estimate.low, estimate.high, estimate.p) if estimate else (math.nan,) * 4
    return dict(zip(("difference", "low", "high", "p"), values, strict=True))


def study_records(study: StudyResult) -> list[dict[str, Any]]:
    records = []
    for dataset, variant in ((dataset, variant) for dataset in study.cells for variant in study.variants):
        cell, effect = study.cells[dataset].get(variant), study.effect(dataset, variant)
        scores = list(cell.scores().values()) if cell else []
        level = Estimate.of(list(cell.pairable.values())) if cell and cell.status == "complete" else None
        records.append(
            {
                "dataset": dataset,
                "variant": variant,
                "baseline": cell is study.baseline(dataset),
                "status": cell.status if cell else "not run",
                "mean": mean_score(cell) if cell and scores else math.nan,
                "std": statistics.deviation(scores),
                **interval_columns(effect),
                "scores": " ".join(f"{value:.4f}" for value in scores),
                "p_holm": effect and effect.p_corrected,
                "value": cell.settings.get(study.field) if study.field and cell else None,
                "mean_low": level and level.low,
                "mean_high": level and level.high,
            }
        )
    for variant, estimate in study.pooled.items() if study.pools_several else ():
        records.append(
            {"dataset": "(pooled)", "variant": variant, **interval_columns(estimate), "p_holm": estimate.p_corrected}
        )
    return records


def study_figure(results: Results, study: StudyResult) -> Picture | None:
    if not study.has_runs:
        return None
    frame = results.marked(pd.DataFrame(study_records(study)), study.model)
    if study.field and (frame["status"] == "complete").any():
        figure = _curves(results, study, frame[frame["status"] == "complete"])
        key = "The band is the 95% interval of the mean, the star is the base, and all panels have the same scale."
        bases = [_complete_base(results, study, dataset) for dataset in study.cells]
        if any(base and study.field not in base.settings for base in bases):
            key += " Where the runs chose different values, the base is a dashed line."
    else:
        figure = _differences(results, study)
        key = f"The star is the bold row of this study's table, whose score is in the panel's title. {INTERVAL_KEY}"
    figure.suptitle(figure_text(f"{study.title}, {study.split}"), wrap=True, parse_math=True)
    sentences = (f"{study.title}, {study.split} split.", study.result, study.base, key, study.caveat)
    return Picture.of(study.file, " ".join(filter(None, sentences)), frame, figure)


def _complete_base(results: Results, study: StudyResult, dataset: str) -> CellResult | None:
    """The tuned value need not be one of those that were tried. Then the base is the main table's cell."""
    base = study.baseline(dataset)
    main = results.cell(Row(base.model, ""), dataset, study.split) if base.tuned_base else None
    cell = base if base.reference else main
    return cell if cell and cell.status == "complete" else None


def _curves(results: Results, study: StudyResult, frame: pd.DataFrame) -> Figure:
    datasets, values = list(dict.fromkeys(frame["dataset"])), np.sort(frame["value"].unique().astype(float))
    across = 1 if len(datasets) == 1 else 2 if len(datasets) in (2, 4) else 3
    figure = new_figure(0.65 + (1.6 if across < 3 else 1.0) * math.ceil(len(datasets) / across))
    panels = panels_of(figure, len(datasets), across)
    positive = values[values > 0]
    for axes, dataset in zip(panels, datasets, strict=True):
        own = frame[frame["dataset"] == dataset].astype(dict.fromkeys(("value", "mean_low", "mean_high"), float))
        own = own.sort_values("value")
        axes.plot(own["value"], own["mean"], "o-", color=BLUE, linewidth=1, markersize=2.5)
        draw_band(axes, own["value"], own["mean_low"], own["mean_high"], color=BLUE, alpha=0.18)
        base = _complete_base(results, study, dataset)
        if base and study.field not in base.settings:
            axes.axhline(mean_score(base), color="black", linestyle="--", linewidth=0.7)
        elif base and (value := base.settings[study.field or ""]) is not None:
            axes.plot(value, mean_score(base), "*", color="black", markersize=7, mew=0)
        if len(positive) and values[0] >= 0 and positive[-1] >= _LOG_FROM * positive[0]:
            axes.set_xscale("symlog", linthresh=positive[0])  # logarithmic, with room for zero
        ticks = values[:: math.ceil(len(values) / (9 // across + 1))]
        tick_at(axes, {tick: f"{tick:g}" for tick in ticks}, across)
        axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
        axes.set_title(shortened(results.title(dataset), 16))
    span = max(np.ptp(axes.get_ylim()) for axes in panels)
    for axes in panels:
        axes.set_ylim(*(np.mean(axes.get_ylim()) + np.array([-span, span]) / 2))
    figure.supxlabel(study.field or "")
    figure.supylabel(f"Test {results.metric(study.split)} (%)")
    return figure


def _differences(results: Results, study: StudyResult) -> Figure:
    variants, count = study.variants, len(study.cells) + study.pools_several
    across = min(count, 2)
    figure = new_figure(0.5 + math.ceil(count / across) * (0.4 + 0.135 * len(variants)))
    panels = panels_of(figure, count, across, sharex=True, sharey=True)
    for axes, dataset in zip(panels, study.cells, strict=False):
        _draw_dataset(axes, results, study, dataset)
    if study.pools_several:
        panels[-1].set_title("Pooled")
        for position, variant in enumerate(variants):
            if study.is_baseline(variant):
                _mark_baseline(panels[-1], position)
            elif variant in study.pooled:
                draw_estimate(panels[-1], position, study.pooled[variant])
    for axes in panels:
        label_rows(axes, list(map(authored, variants)))
        axes.tick_params(labelbottom=True)
    figure.supxlabel(f"Change in test {results.metric(study.split)} from ★ (points)")
    return figure


def _draw_dataset(axes: Axes, results: Results, study: StudyResult, dataset: str) -> None:
    baseline = study.baseline(dataset)
    score = f" {mean_score(baseline):.2f}" if baseline.status == "complete" else ""
    axes.set_title(shortened(results.title(dataset), 16) + score)
    for position, variant in enumerate(study.variants):
        cell, effect = study.cells[dataset].get(variant), study.effect(dataset, variant)
        if effect is None:
            text = "not run" if cell is None else "no baseline" if cell.status == "complete" else cell.status
            axes.text(0.02, position, text, color=GREY, fontsize=6, va="center", transform=axes.get_yaxis_transform())
        elif cell is baseline:
            _mark_baseline(axes, position)
        else:
            draw_estimate(axes, position, effect)


def _mark_baseline(axes: Axes, position: int) -> None:
    axes.plot(0, position, "*", color="black", markersize=6, mew=0)
