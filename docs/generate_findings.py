"""Fills the tables of case-study.md from the shipped records. Run it with `make docs`."""

import re
from pathlib import Path
from statistics import fmean

from gtbench._files import shipped
from gtbench.protocol.profile import load_profile
from gtbench.records.format1 import CPU_IDENTITY
from gtbench.records.store import Store
from gtbench.report.comparisons import contenders, margins, mean_score
from gtbench.report.published import AUDIT_POINTS, figures_for
from gtbench.report.results import Results, Row, load_results
from gtbench.report.statistics import Estimate, pooled
from gtbench.report.studies import StudyResult, study_results

PAGE = Path(__file__).with_name("case-study.md")
_PARTS = ("cal", "swap_p", "swap_t", "token_strategy")


def _number(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−") if round(value, 1) else "0.0"


def _points(estimate: Estimate) -> str:
    return _number(estimate.mean) + r"\*" * abs(estimate.sign)


def _with_interval(estimate: Estimate | None) -> str:
    return f"{_points(estimate)} [{_number(estimate.low)}, {_number(estimate.high)}]" if estimate else ""


def _markdown(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(rows[0]) - 1), *lines[1:]]) + "\n"


def _margins(results: Results) -> str:
    datasets = results.begun("sparse")
    lines = [["", *map(results.title, datasets), "Pooled"]]
    for split in results.splits:
        for row in contenders(results, split):
            found = [margin.estimate for margin in margins(results, row, split).values()]
            lines.append([f"{split.title()}: {row.display}", *map(_points, found), _with_interval(pooled(found))])
    return _markdown(lines)


def _decided(results: Results, study: StudyResult, variant: str) -> list[str]:
    effects = {dataset: study.effect(dataset, variant) for dataset in study.cells}
    return [
        f"{study.split} {results.title(dataset)} {_number(effect.mean)}"
        for dataset, effect in effects.items()
        if effect and effect.sign
    ]


def _parts(results: Results, names: tuple[str, ...], splits: tuple[str, ...]) -> str:
    studies = {(study.name, study.split): study for study in study_results(results)}
    lines = [["Change", *(f"{split.title()}, pooled" for split in splits), "Decided on single graphs"]]
    for name in names:
        found = [studies.get((name, split)) for split in splits]
        for variant in studies[name, "sparse"].pooled:
            if variant != "CAL, p = 0":  # the same runs as "p = 0"
                decided = [one for study in found if study for one in _decided(results, study, variant)]
                effects = [study.pooled.get(variant) if study else None for study in found]
                label = f"code's {variant}" if name == "released" else variant
                lines.append([label, *map(_with_interval, effects), "; ".join(decided)])
    return _markdown(lines)


def _means(results: Results, dataset: str, split: str) -> dict[Row, float]:
    cells = results.complete(results.rows(split), dataset, split)
    return {row: mean_score(cell) for row, cell in cells.items()}


def _below_the_paper(results: Results, dataset: str, split: str) -> str:
    means = _means(results, dataset, split)
    figures = {row: figures_for(results, row, dataset, split) for row in means}
    return str(sum(means[row] < found[0].mean - AUDIT_POINTS for row, found in figures.items() if found))


def _tuning(results: Results, later: Results, split: str) -> str:
    swapgt_margins = margins(later, contenders(later, split)[0], split)
    labels = [split.title(), "Mean change from `cpu`", "Cells far below the paper, `cpu`", "The same, `next`"]
    columns = [[*labels, "Highest mean, `next`", "SwapGT's margin, `next`"]]
    for dataset in results.begun(split):
        before, after = _means(results, dataset, split), _means(later, dataset, split)
        columns.append(
            [
                results.title(dataset),
                _number(fmean(after[row] - before[row] for row in before)),
                *(_below_the_paper(one, dataset, split) for one in (results, later)),
                max(after, key=after.__getitem__).display,
                _points(swapgt_margins[dataset].estimate),
            ]
        )
    return _markdown([list(row) for row in zip(*columns, strict=True)])


def _flickr(results: Results, later: Results) -> str:
    column, lines = ("flickr", "sparse"), [["Sparse Flickr", "`cpu`", "`next`", "Paper"]]
    before, after = _means(results, *column), _means(later, *column)
    for row in sorted(after, key=after.__getitem__, reverse=True):
        figures = figures_for(later, row, *column)
        published = f"{figures[0].mean:.1f}" if figures else ""
        lines.append([row.display, f"{before[row]:.1f}", f"{after[row]:.1f}", published])
    return _markdown(lines)


def page() -> str:
    """The page as it stands, with a fresh table under each `<!-- name -->`."""
    results = load_results(store := Store([shipped("results")]), store.index.protocols[CPU_IDENTITY])
    later = load_results(store, store.index.protocols[load_profile("next").protocol().identity])
    tables = {"margins": _margins(results), "flickr": _flickr(results, later)}
    tables["parts"] = _parts(results, (*_PARTS, "released"), ("sparse", "dense"))
    tables["tuned parts"] = _parts(later, _PARTS, ("sparse",))
    tables |= {f"{split} tuning": _tuning(results, later, split) for split in ("sparse", "dense")}
    text = PAGE.read_text(encoding="utf-8")
    return re.sub(r"(<!-- (.+) -->\n\n)(?:\|.*\n)+", lambda match: match[1] + tables[match[2]], text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
