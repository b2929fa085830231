"""A report as the terminal shows it: the main tables and plain answers, or what concerns a user's model or graph."""

import textwrap

import pandas as pd

from gtbench._files import builtin_names
from gtbench.analysis.comparisons import compare, margins, mean_score, standings
from gtbench.analysis.results import Results, Row
from gtbench.analysis.statistics import RULE, mean_and_deviation
from gtbench.report.findings import headline
from gtbench.report.sections import Section
from gtbench.report.stamps import Summary
from gtbench.report.tables.formats import Entry, Table, to_terminal
from gtbench.report.tables.paper import Wanted, paper_table
from gtbench.report.verdict import question_about, recommendation

_VERDICTS = {1: " ahead", -1: " behind", 0: ""}


def summary_of(results: Results, sections: list[Section], verdict: dict[str, str]) -> Summary:
    tables = next(section for section in sections if section.heading == "Scores").groups[0].tables
    sentences = headline(results) + [f"{question} {answer}" for question, answer in verdict.items()]
    models = [name for name, one in results.models.items() if not one.builtin]
    return Summary(
        _joined(list(tables), sentences),
        {
            name: _joined([_standing(results, name)], [verdict.get(question_about(results, name), "")])
            for name in models
        },
        {name: _of_dataset(results, name) for name, one in results.datasets.items() if not one.builtin},
    )


def _joined(tables: list[Table], sentences: list[str]) -> str:
    parts = [to_terminal(table).rstrip() for table in tables if any(table.groups)]
    return "\n\n".join([*parts, *(textwrap.fill(sentence, 110) for sentence in sentences if sentence)])


def _standing(results: Results, model: str) -> Table:
    """A row for each of its columns."""
    own, reference = (
        Row(name, results.models[name].display if name in results.models else name)
        for name in (model, builtin_names()["reference"][0])
    )
    baselines, rows = [name for name, one in results.models.items() if one.builtin], []

    def against(rival: Row | None, dataset: str, split: str) -> list[str]:
        if not rival or len(cells := results.complete([own, rival], dataset, split)) < 2:
            return ["", ""]
        lead = compare(results, own, rival, dataset, split)
        return [f"{mean_score(cells[rival]):.2f}", f"{lead}{_VERDICTS[lead.sign]}"]

    for split in results.splits:
        best = margins(results, own, split, baselines)
        for dataset in results.columns(split):
            if cell := results.cell(own, dataset, split):
                places, rival = standings(results, dataset, split), best[dataset].rival if dataset in best else None
                score = mean_and_deviation(list(cell.scores().values())) if cell.status == "complete" else cell.status
                place = f"{places[own].place} of {len(places)}" if own in places else ""
                theirs, lead = against(rival, dataset, split)
                texts = [
                    results.heading(dataset),
                    split,
                    score,
                    place,
                    f"{rival.display} {theirs}" if rival else "",
                    lead,
                ]
                rows.append(list(map(Entry, texts + against(reference, dataset, split))))
    header = ["Dataset", "Split", own.display, "Place", "Best baseline", "Lead", reference.display, "Lead"]
    if not any(row[-1].text for row in rows):
        header, rows = header[:-2], [row[:-2] for row in rows]
    caption = (
        f"Test {results.metric()} in percent. The best baseline is the best on validation. Brackets hold 95% "
        f"intervals. Ahead and behind are by {RULE}; any other lead is not significant."
    )
    return Table("", f"Where {own.display} stands", caption, header, [rows], pd.DataFrame())


def _of_dataset(results: Results, dataset: str) -> str:
    tables, sentences = [], []
    for split in results.splits:
        if models := [row.model for row in results.rows(split) if results.cell(row, dataset, split)]:
            tables.append(paper_table(results, Wanted("", split, models, [dataset])))
            sentences.append(recommendation(results, dataset, split))
    return _joined(tables, sentences)
