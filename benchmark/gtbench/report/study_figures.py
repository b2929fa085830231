"""A study's figure: each variant's paired difference from the baseline, with a panel for each dataset."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gtbench.report import statistics
from gtbench.report.comparisons import StudyResult, mean_score
from gtbench.report.drawing import GREY, INTERVAL_KEY, Picture, draw_estimate, label_rows, new_figure, shortened
from gtbench.report.formats import file_name
from gtbench.report.results import Results
from gtbench.report.statistics import Estimate


def interval_columns(estimate: Estimate | None) -> dict[str, Any]:
    values = (estimate.mean, estimate.low, estimate.high, estimate.p) if estimate else (math.nan,) * 4
    return dict(zip(("difference", "low", "high", "p"), values, strict=True))


def study_figure(results: Results, study: StudyResult) -> Picture | None:
    if not any(len(cell.runs) for cells in study.cells.values() for cell in cells.values()):
        return None
    variants = study.variants
    pooling = any(len(study.effects(variant)) > 1 for variant in variants if not study.is_baseline(variant))
    count = len(study.cells) + pooling
    across = min(count, 2)
    down = math.ceil(count / across)
    figure = new_figure(0.5 + down * (0.4 + 0.135 * len(variants)))
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    records = []
    for axes, dataset in zip(panels, study.cells, strict=False):
        records += _draw_dataset(axes, results, study, dataset)
    if pooling:
        axes = panels[count - 1]
        axes.set_title("Pooled")
        for position, variant in enumerate(variants):
            if study.is_baseline(variant):
                _mark_baseline(axes, position)
            elif effects := study.effects(variant):
                draw_estimate(axes, position, estimate := statistics.pooled(effects))
                records.append({"dataset": "(pooled)", "variant": variant, **interval_columns(estimate)})
    for axes in panels[:count]:
        label_rows(axes, variants)
        if all(line.get_marker() in ("*", "None") for line in axes.lines):
            axes.set_xticks([])  # a scale with no estimate on it would only mislead
    for axes in panels[count:]:
        axes.remove()
    figure.suptitle(f"{study.title}, {study.split}", wrap=True)
    figure.supxlabel(f"Change in test {results.metric(study.split)} from ★ (points)")
    unchanged = all(study.baseline(dataset).reference for dataset in study.cells)
    tuned = all(study.baseline(dataset).tuned_base for dataset in study.cells)
    base = "the tuned configuration" if tuned else "the unchanged setting (the authors', where the model ships it)"
    star = base if unchanged else "the baseline variant" + " of the tuned configuration" * tuned
    caption = (
        f"{study.title}, {study.split} split. The star is {star}; its score is in the panel's title. {INTERVAL_KEY}"
    )
    return Picture.of(
        f"{file_name(study.name)}_{study.split}", f"{caption} {study.caveat}".strip(), pd.DataFrame(records), figure
    )


def _draw_dataset(axes: Axes, results: Results, study: StudyResult, dataset: str) -> list[dict[str, Any]]:
    baseline, records = study.baseline(dataset), []
    score = f" {mean_score(baseline):.1f}" if baseline.status == "complete" else ""
    axes.set_title(shortened(results.title(dataset), 18) + score)
    for position, variant in enumerate(study.variants):
        cell, effect = study.cells[dataset].get(variant), study.effect(dataset, variant)
        status = cell.status if cell else "not run"
        if effect is None:
            text = "no baseline" if status == "complete" else status
            axes.text(0.02, position, text, color=GREY, fontsize=6, va="center", transform=axes.get_yaxis_transform())
        elif cell is baseline:
            _mark_baseline(axes, position)
        else:
            draw_estimate(axes, position, effect)
        scores = list(cell.scores().values()) if cell else []
        records.append(
            {
                "dataset": dataset,
                "variant": variant,
                "baseline": cell is baseline,
                "status": status,
                "mean": mean_score(cell) if cell and scores else math.nan,
                "std": statistics.deviation(scores),
                **interval_columns(effect),
                "scores": " ".join(f"{value:.4f}" for value in scores),
            }
        )
    return records


def _mark_baseline(axes: Axes, position: int) -> None:
    axes.plot(0, position, "*", color="black", markersize=6, mew=0)
