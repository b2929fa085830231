"""Fills the tables of reproduction.md from the shipped records. Run it with `make docs`."""

import re
from pathlib import Path

from gtbench._files import shipped
from gtbench.records.format1 import CPU_IDENTITY
from gtbench.records.store import Store
from gtbench.report.comparisons import contenders, margins
from gtbench.report.results import Results, load_results
from gtbench.report.statistics import Estimate, pooled
from gtbench.report.studies import study_results

PAGE = Path(__file__).with_name("reproduction.md")


def _points(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−") if round(value, 1) else "0.0"


def _markdown(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(rows[0]) - 1), *lines[1:]]) + "\n"


def _estimates(results: Results, rows: dict[str, dict[str, Estimate]]) -> str:
    """`rows` holds each row's estimates by dataset. Rows and columns with none are left out."""
    datasets = [name for name in results.datasets if any(name in found for found in rows.values())]
    lines = [["", *map(results.title, datasets), "Pooled"]]
    for label, found in rows.items():
        if found:
            entries = {name: _points(one.mean) + r"\*" * abs(one.sign) for name, one in found.items()}
            whole = pooled(list(found.values()))
            summary = f"{_points(whole.mean)} [{_points(whole.low)}, {_points(whole.high)}]" if len(found) > 1 else ""
            lines.append([label, *(entries.get(name, "") for name in datasets), summary])
    return _markdown(lines)


def _margins(results: Results, best_on: str) -> str:
    rows = {
        f"{split.title()}: {row.display}": {
            name: margin.estimate for name, margin in margins(results, row, split, best_on=best_on).items()
        }
        for split in results.splits
        for row in contenders(results, split)
    }
    return _estimates(results, rows)


def _effects(results: Results, split: str, *names: str) -> str:
    studies = {study.name: study for study in study_results(results) if study.split == split}
    rows = {
        variant: {name: effect for name in study.cells if (effect := study.effect(name, variant))}
        for study in map(studies.__getitem__, names)
        for variant in study.variants
        if not study.is_baseline(variant) and variant != "CAL, p = 0"  # the same runs as "p = 0"
    }
    return _estimates(results, rows)


def page() -> str:
    """The page as it stands, with a fresh table under each `<!-- name -->`."""
    results = load_results(store := Store([shipped("results")]), store.index.protocols[CPU_IDENTITY])
    parts = ("cal", "swap_p", "swap_t", "token_strategy")
    tables = {
        "margins on validation": _margins(results, "val"),
        "margins on test": _margins(results, "test"),
        "sparse parts": _effects(results, "sparse", *parts),
        "dense parts": _effects(results, "dense", *parts),
        "switches": _effects(results, "sparse", "released"),
    }
    text = PAGE.read_text(encoding="utf-8")
    return re.sub(r"(<!-- (.+) -->\n\n)(?:\|.*\n)+", lambda match: match[1] + tables[match[2]], text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
