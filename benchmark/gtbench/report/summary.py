"""A report as the terminal shows it: the main tables and the plain answers."""

import textwrap

from gtbench.analysis.results import Results
from gtbench.report.findings import headline
from gtbench.report.sections import Section
from gtbench.report.tables.formats import to_terminal


def summary_of(results: Results, sections: list[Section], verdict: dict[str, str]) -> str:
    tables = next(section for section in sections if section.heading == "Scores").groups[0].tables
    sentences = headline(results) + [f"{question} {answer}" for question, answer in verdict.items()]
    return "\n\n".join([*map(to_terminal, tables), *(textwrap.fill(sentence, 110) for sentence in sentences)])
