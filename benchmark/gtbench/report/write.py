"""Writes every table, figure and document of a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from gtbench._files import replacing, write_text
from gtbench.analysis.leaderboard import boards
from gtbench.analysis.published import versus_paper
from gtbench.analysis.results import Results
from gtbench.report import markup
from gtbench.report.figures.drawing import styled
from gtbench.report.findings import HOW_TO_READ
from gtbench.report.leftovers import set_aside
from gtbench.report.page import details as page
from gtbench.report.sections import Group, sections_of
from gtbench.report.tables import formats
from gtbench.report.verdict import variants, verdict
from gtbench.store.frames import RUN_COLUMNS, TRIAL_COLUMNS, recorded

_DOCUMENTS = ("index.html", "README.md", "report.tex")


def write_report(results: Results, folder: Path, earlier: Sequence[str] = ()) -> None:
    """`earlier` names the folders under `earlier/` that hold other protocols' reports."""
    comparisons = [versus for split in results.splits if (versus := versus_paper(results, split))]
    slices = boards(results)
    with styled():
        sections = sections_of(results, slices, comparisons)
    files = {
        name: content for section in sections for group in section.groups for name, content in _files_of(results, group)
    }
    for name, content in files.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
    set_aside(folder, list(files))
    fits = {
        "runs": recorded(results.runs, RUN_COLUMNS),
        "trials": recorded(results.trials, TRIAL_COLUMNS),
        "studies": recorded(results.runs, ["study", "variant", *RUN_COLUMNS], studies=True),
    }
    for name, frame in fits.items():
        write_text(folder / f"{name}.csv", formats.to_csv(results.marked(frame)))
    context = {
        "protocol": results.protocol,
        "earlier": earlier,
        "verdict": verdict(results, slices),
        "variants": variants(results),
        "sections": [section for section in sections if section.shown],
        "how_to_read": HOW_TO_READ,
        "details": page.Details(results, comparisons),
    }
    for name in _DOCUMENTS:
        write_text(folder / name, _templates().get_template(f"{name}.jinja").render(context))


def _files_of(results: Results, group: Group) -> Iterator[tuple[str, str | bytes]]:
    for name in dict.fromkeys(table.name for table in group.tables):
        parts = [table for table in group.tables if table.name == name]
        yield f"tables/{name}.tex", "\n".join(map(formats.to_latex, parts))
        yield f"tables/{name}.md", "\n".join(map(formats.to_markdown, parts))
        frame = pd.concat((part.frame for part in parts), ignore_index=True)
        yield f"tables/{name}.csv", formats.to_csv(results.marked(frame))
    for picture in group.pictures:
        yield f"figures/{picture.name}.csv", formats.to_csv(results.marked(picture.frame))
        yield f"figures/{picture.name}.pdf", picture.pdf
        yield f"figures/{picture.name}.png", picture.png


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("gtbench.report"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "latex": markup.latex_text,
        "markdown": markup.markdown_text,
        "html": markup.html_text,
        "plain": markup.plain_text,
        "latex_table": formats.to_latex,
        "markdown_table": formats.to_markdown,
        "bodies": page.bodies,
        "embedded": page.embedded,
    }
    return environment
