"""Writes every table, figure and document of a report."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from gtbench._files import replacing, write_text
from gtbench.records.cell import Progress
from gtbench.report import formats
from gtbench.report.comparisons import study_results
from gtbench.report.detail_tables import cost_table, datasets_table, hyperparameters_table
from gtbench.report.drawing import styled
from gtbench.report.figures import cost_figure, margin_figure, ranks_figure, versus_figure
from gtbench.report.findings import HOW_TO_READ, findings
from gtbench.report.paper import versus_paper
from gtbench.report.results import Results, runs_frame
from gtbench.report.score_tables import main_table, published_table, versus_table
from gtbench.report.study_figures import study_figure

_DOCUMENTS = ("index.html", "README.md", "report.tex")


def write_report(results: Results, folder: Path) -> None:
    splits, studies = results.splits, study_results(results)
    comparisons = [versus for split in splits if (versus := versus_paper(results, split))]
    with styled():
        contents: dict[str, tuple[list[formats.Table], list[Any]]] = {
            "Margins": ([], [margin_figure(results, split) for split in splits]),
            "Scores": (
                [*(main_table(results, split) for split in splits), published_table(results)],
                [ranks_figure(results, split) for split in splits],
            ),
            "Against the paper": (
                [versus_table(results, comparisons)],
                [versus_figure(results, versus) for versus in comparisons],
            ),
            "Studies": ([], [study_figure(results, study) for study in studies]),
            "Cost": ([cost_table(results)], [cost_figure(results, split) for split in splits]),
            "Data and settings": ([datasets_table(results), hyperparameters_table(results)], []),
        }
    sections = []
    for heading, (tables, drawn) in contents.items():
        pictures = [picture for picture in drawn if picture]
        for table in tables:
            write_text(folder / "tables" / f"{table.name}.tex", formats.to_latex(table))
            write_text(folder / "tables" / f"{table.name}.md", formats.to_markdown(table))
            write_text(folder / "tables" / f"{table.name}.csv", formats.to_csv(table.frame))
        for picture in pictures:
            write_text(folder / "figures" / f"{picture.name}.csv", formats.to_csv(picture.frame))
            for suffix, content in (("pdf", picture.pdf), ("png", picture.png)):
                with replacing(folder / "figures" / f"{picture.name}.{suffix}") as partial:
                    partial.write_bytes(content)
        if (filled := [table for table in tables if any(table.groups)]) or pictures:
            sections.append({"heading": heading, "tables": filled, "pictures": pictures})
    write_text(folder / "runs.csv", formats.to_csv(runs_frame(results.main_cells())))
    context = {
        "protocol": results.protocol,
        "sections": sections,
        "how_to_read": HOW_TO_READ,
        "findings": findings(results, comparisons, studies),
    }
    for name in _DOCUMENTS:
        write_text(folder / name, _templates().get_template(f"{name}.jinja").render(context))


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
        "latex": formats.latex_text,
        "markdown": formats.markdown_text,
        "details": _details,
        "latex_table": formats.to_latex,
        "markdown_table": formats.to_markdown,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    return environment


def _details(progress: Progress) -> dict[str, Any]:
    """What the page shows of a cell when it is clicked."""
    validation, test = progress.scores("validation"), progress.scores()
    runs = [
        [run["number"], f"{validation[run['number']]:.2f}", f"{test[run['number']]:.2f}", run["epochs"], run["seconds"]]
        for run in progress.runs
        if run["status"] == "complete"
    ]
    failed = [record for record in progress.trials + progress.runs if record["status"] == "failed"]
    return {
        "title": progress.cell.label,
        "config": list((progress.config or {}).items()),
        "runs": runs,
        "errors": [f"{record['kind'].title()} {record['number']} failed: {record['error']}" for record in failed],
    }
