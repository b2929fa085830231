"""Fills the tables of case-study.md from the shipped records. Run it with `make docs`."""

import re
from pathlib import Path

from gtbench._files import shipped
from gtbench.analysis.comparisons import contenders, margins
from gtbench.analysis.gaps import known_gaps
from gtbench.analysis.results import Results, load_results
from gtbench.analysis.statistics import Estimate, pooled
from gtbench.protocol.profile import load_profile
from gtbench.report.studies import StudyResult, study_results
from gtbench.store.store import Store

PAGE = Path(__file__).parents[1] / "docs" / "case-study.md"
_PARTS = ("cal", "swap_p", "swap_t", "token_strategy", "released")
_SPLITS = ("sparse", "dense")


def _number(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−") if round(value, 1) else "0.0"


def _points(estimate: Estimate) -> str:
    return _number(estimate.mean) + (r"\*" if estimate.sign else "")


def _with_interval(estimate: Estimate | None) -> str:
    return f"{_points(estimate)} [{_number(estimate.low)}, {_number(estimate.high)}]" if estimate else ""


def _markdown(rows: list[list[str]], alignment: str = "--:") -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---|" + f"{alignment}|" * (len(rows[0]) - 1), *lines[1:]]) + "\n"


def _margins(results: Results) -> str:
    datasets = results.begun("sparse")
    lines = [["", *map(results.title, datasets), "Pooled"]]
    for split in sorted(_SPLITS):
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


def _parts(results: Results) -> str:
    studies = {(study.name, study.split): study for study in study_results(results)}
    lines = [["Change", *(f"{split.title()}, pooled" for split in _SPLITS), "Significant on single graphs"]]
    for name in _PARTS:
        found = [studies.get((name, split)) for split in _SPLITS]
        for variant in studies[name, "sparse"].pooled:
            if variant != "CAL, p = 0":  # the same runs as "p = 0"
                decided = [one for study in found if study for one in _decided(results, study, variant)]
                effects = [study.pooled.get(variant) if study else None for study in found]
                label = f"code's {variant}" if name == "released" else variant
                lines.append([label, *map(_with_interval, effects), "; ".join(decided)])
    return _markdown(lines)


def _gaps(results: Results) -> str:
    lines = [["Split", "Graphs", "Models", "Cause"]]
    for gap in known_gaps(results.protocol.identity):
        models = ", ".join(f"`{model}`" for model in gap.models) if len(gap.models) < 5 else f"{len(gap.models)} models"
        settings = " at its authors' settings" if gap.study else ""
        lines.append([gap.split, ", ".join(gap.datasets), models + settings, gap.reason])
    return _markdown(lines, "---")


def page() -> str:
    """The page as it stands, with a fresh table under each `<!-- name -->`."""
    store = Store([shipped("results")])
    results = load_results(store, store.protocols[load_profile("cpu").protocol().identity])
    tables = {"margins": _margins(results), "gaps": _gaps(results), "parts": _parts(results)}
    text = PAGE.read_text(encoding="utf-8")
    return re.sub(r"(<!-- (.+) -->\n\n)(?:\|.*\n)+", lambda match: match[1] + tables[match[2]], text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
