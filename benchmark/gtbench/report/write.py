"""Writes every table, figure and document of a report."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from gtbench._files import replacing, write_text
from gtbench.records.frames import RUN_COLUMNS, TRIAL_COLUMNS, recorded
from gtbench.report import formats
from gtbench.report.comparisons import study_results
from gtbench.report.detail_tables import cost_table, datasets_table, hyperparameters_table
from gtbench.report.drawing import styled
from gtbench.report.figures import cost_figure, margin_figure, ranks_figure, versus_figure
from gtbench.report.findings import HOW_TO_READ, findings
from gtbench.report.published import versus_paper
from gtbench.report.published_tables import published_table, versus_tables
from gtbench.report.results import CellResult, Results
from gtbench.report.score_tables import main_table
from gtbench.report.study_figures import study_figure

_DOCUMENTS = ("index.html", "README.md", "report.tex")


def write_report(results: Results, folder: Path, earlier: Sequence[str] = ()) -> None:
    """`earlier` names the folders under `earlier/` that hold other protocols' reports."""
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
                versus_tables(results, comparisons),
                [versus_figure(results, versus) for versus in comparisons],
            ),
            "Studies": ([], [study_figure(results, study) for study in studies]),
            "Cost": ([cost_table(results)], [cost_figure(results, split) for split in splits]),
            "Data and settings": ([datasets_table(results), hyperparameters_table(results)], []),
        }
    sections = []
    for heading, (tables, drawn) in contents.items():
        pictures = [picture for picture in drawn if picture]
        for name in dict.fromkeys(table.name for table in tables):
            parts = [table for table in tables if table.name == name]
            write_text(folder / "tables" / f"{name}.tex", "\n".join(map(formats.to_latex, parts)))
            write_text(folder / "tables" / f"{name}.md", "\n".join(map(formats.to_markdown, parts)))
            write_text(folder / "tables" / f"{name}.csv", formats.to_csv(pd.concat(part.frame for part in parts)))
        for picture in pictures:
            write_text(folder / "figures" / f"{picture.name}.csv", formats.to_csv(picture.frame))
            for suffix, content in (("pdf", picture.pdf), ("png", picture.png)):
                with replacing(folder / "figures" / f"{picture.name}.{suffix}") as partial:
                    partial.write_bytes(content)
        if (filled := [table for table in tables if any(table.groups)]) or pictures:
            sections.append({"heading": heading, "tables": filled, "pictures": pictures})
    write_text(folder / "runs.csv", formats.to_csv(recorded(results.runs, RUN_COLUMNS)))
    write_text(folder / "trials.csv", formats.to_csv(recorded(results.trials, TRIAL_COLUMNS)))
    context = {
        "protocol": results.protocol,
        "earlier": earlier,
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


def _details(cell: CellResult) -> dict[str, Any]:
    """What the page shows of a cell when it is clicked."""
    runs = cell.finished[["run", f"val_{cell.metric}", f"test_{cell.metric}", "epochs", "seconds"]].to_numpy()
    return {
        "title": cell.label,
        "config": list((cell.config or {}).items()),
        "runs": [[int(run), f"{val:.2f}", f"{test:.2f}", int(epochs), time] for run, val, test, epochs, time in runs],
        "errors": [
            f"{kind.title()} {number} failed: {error}"
            for kind, fits in (("trial", cell.trials), ("run", cell.runs))
            for number, error in fits.loc[fits["status"] == "failed", [kind, "error"]].to_numpy()
        ],
    }
