"""The findings in words, computed from the records."""

import math
from collections import Counter
from statistics import fmean, median

from gtbench._messages import plural
from gtbench.analysis import statistics
from gtbench.analysis.comparisons import contenders, in_the_table, margins, ranking
from gtbench.analysis.published import AUDIT_POINTS, Versus, flagged
from gtbench.analysis.results import Results, Row
from gtbench.analysis.statistics import signed
from gtbench.report.studies import StudyResult

_VERDICTS = {1: "ahead", -1: "behind", 0: "neither ahead nor behind"}
_MARGINS = {1: "above zero", -1: "below zero", 0: "not significant"}
_CHANGES = {1: "grows", -1: "shrinks", 0: "does not change significantly"}

HOW_TO_READ = (
    f"Two models on one graph are compared by {statistics.RULE}. If all models were equal, at most one column in "
    "twenty would show a significant difference. Ahead means significantly above every other row, and behind means "
    "significantly below the best. No significant difference is not a tie: few runs have little power. Differences are "
    "in points. Brackets hold uncorrected 95% intervals, so one can miss zero and still not be significant. Splits of "
    "one graph overlap, so a test over its runs speaks of that graph's nodes and no others. A claim about models in "
    "general rests on a pooled figure: the mean over graphs, with an interval from how the graphs differ."
)


def findings(results: Results, comparisons: list[Versus], studies: list[StudyResult]) -> dict[str, list[str]]:
    """Sentences under headings."""
    sections = {
        "What is recorded": _coverage(results),
        "Margins": headline(results) + _with_fewer_labels(results),
        "Ranks": [sentence for split in results.splits if (sentence := _ranks(results, split))],
        "Against the paper": list(map(_against_paper, comparisons)),
        "Studies": [f"{study.title}, {study.split} split. {study.result}" for study in studies if study.result],
    }
    return {heading: sentences for heading, sentences in sections.items() if sentences}


def headline(results: Results) -> list[str]:
    return [
        sentence
        for split in results.splits
        for row in contenders(results, split)
        if (sentence := _margin(results, row, split))
    ]


def _coverage(results: Results) -> list[str]:
    counts = Counter(cell.status for cell in results.cells)
    if set(counts) <= {"complete"}:
        return []
    rest = ", ".join(f"{counts[status]} {status}" for status in ("partial", "failed", "not run") if counts[status])
    return [f"Of {plural(len(results.cells), 'cell')}, {counts['complete']} complete ({rest}). The findings use those."]


def _margin(results: Results, row: Row, split: str) -> str | None:
    if not (columns := margins(results, row, split)):
        return None
    places = {dataset: place for dataset in columns if (place := in_the_table(results, row, dataset, split))}
    parts = []
    for sign, verdict in _VERDICTS.items():
        named = [
            f"{results.title(dataset)} ({signed(lead.mean)} against {best.display})"
            for dataset, (found, best, lead) in places.items()
            if found == sign
        ]
        if named:
            parts.append(f"{verdict} on {', '.join(named)}")
    estimate = statistics.pooled([margin.estimate for margin in columns.values()])
    return (
        f"{split.capitalize()} split, {row.display}: in the table it is {'; '.join(parts)}. Against the rival that is "
        f"best on validation, its margin over {plural(len(columns), 'graph')} is {_MARGINS[estimate.sign]}: {estimate}."
    )


def _with_fewer_labels(results: Results) -> list[str]:
    """Whether a margin grows from the dense split to the sparse one. The splits' runs do not pair, so graphs do."""
    if not {"dense", "sparse"} <= set(results.splits):
        return []
    sentences = []
    for row in contenders(results, "sparse"):
        dense, sparse = (margins(results, row, split) for split in ("dense", "sparse"))
        changes = [sparse[name].estimate.mean - dense[name].estimate.mean for name in sparse if name in dense]
        if len(changes) > 1:
            change = statistics.Estimate.of(changes)
            sentences.append(
                f"From dense to sparse labels, the margin of {row.display} {_CHANGES[change.sign]}: {change}. "
                f"It is larger on {sum(value > 0 for value in changes)} of {plural(len(changes), 'graph')}."
            )
    return sentences


def _ranks(results: Results, split: str) -> str | None:
    if (ranked := ranking(results, split)) is None:
        return None
    ordered = sorted(ranked.mean_ranks.items(), key=lambda item: item[1])
    named = [item for place, item in enumerate(ordered) if place < 3 or item[0] in contenders(results, split)]
    listing = ", ".join(f"{row.display} {rank:.1f}" for row, rank in named)
    graphs = plural(len(ranked.columns), "graph")
    return f"{split.capitalize()} split, mean rank among {len(ordered)} models over {graphs}: {listing}."


def _against_paper(versus: Versus) -> str:
    differences = [ours - theirs for ours, theirs in versus.pairs.values()]
    off = list(filter(flagged, differences))
    sentence = (
        f"{versus.split.capitalize()} split: over {plural(len(differences), 'cell')}, ours differ from "
        f"{versus.theirs} by "
        f"{signed(fmean(differences))} on average. More than {AUDIT_POINTS} points off: "
        f"{sum(value > 0 for value in off)} above, {sum(value < 0 for value in off)} below."
    )
    if correlations := [value for value in versus.correlations.values() if not math.isnan(value)]:
        sentence += f" The median rank correlation of a column with the paper's is {signed(median(correlations))}."
    for row, columns in versus.our_margins.items():
        if columns:
            ours, on_test = (
                statistics.pooled([margin.estimate for margin in found.values()])
                for found in (columns, versus.margins_on_test[row])
            )
            theirs = fmean(versus.paper_margins[dataset] for dataset in columns)
            sentence += (
                f" The margin of {row.display} over the paper's baselines is {ours}. Over the best of them on test, "
                f"it is {on_test}, where the paper has {signed(theirs)}."
            )
    return sentence
