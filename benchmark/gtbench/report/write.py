"""Writes every table, figure and document of a report."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from gtbench._files import shipped, write_bytes
from gtbench._messages import notice
from gtbench.analysis.leaderboard import FACETS, boards
from gtbench.analysis.published import versus_paper
from gtbench.analysis.results import Results, load_results
from gtbench.protocol.selection import Selection
from gtbench.report import markup
from gtbench.report.figures.gallery import Gallery
from gtbench.report.findings import HOW_TO_READ
from gtbench.report.ownership import claim, require_report_folder, set_aside
from gtbench.report.page import details as page
from gtbench.report.page.explorer import explorer_data
from gtbench.report.sections import Group, sections_of
from gtbench.report.stamps import Summary
from gtbench.report.summary import summary_of
from gtbench.report.tables import formats
from gtbench.report.tables.leaderboard import SLICES
from gtbench.report.verdict import variants, verdict
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.frames import RUN_COLUMNS, TRIAL_COLUMNS, recorded
from gtbench.store.lookup import is_earlier, namesakes
from gtbench.store.store import Store

_DOCUMENTS = ("index.html", "README.md", "report.tex")


def write_all(
    store: Store, protocol: ProtocolDescription, folder: Path, selection: Selection, runs: int | None
) -> tuple[dict[str, bytes], Summary]:
    """A protocol's report, and one for each earlier protocol that the store holds. Returns the files and a summary."""
    results, names, files = load_results(store, protocol, selection, runs), [], dict[str, bytes]()
    for repeat in dict.fromkeys(note for split in results.splits for note in results.repeats(split)):
        notice(repeat.removesuffix("."))
    others = namesakes(store, protocol.profile, protocol.overrides) if selection.narrows else store.protocols.values()
    for other in (one for one in others if one.identity != protocol.identity and is_earlier(one)):
        if (earlier := load_results(store, other, selection)).cells:
            names.append(name := f"{formats.file_name(other.label)}-{other.identity[:8]}")
            written = write_report(earlier, folder / "earlier" / name)[0]
            files |= {f"earlier/{name}/{path}": content for path, content in written.items()}
            notice(
                f"some results come from an earlier protocol of the profile {other.profile}, and cannot share "
                f"a table with today's. Their report is in {folder / 'earlier' / name}"
            )
    written, summary = write_report(results, folder, names)
    return files | written, summary


def write_report(results: Results, folder: Path, earlier: Sequence[str] = ()) -> tuple[dict[str, bytes], Summary]:
    """`earlier` names the folders under `earlier/` that hold other protocols' reports."""
    require_report_folder(folder)
    comparisons = [versus for split in results.splits if (versus := versus_paper(results, split))]
    slices = boards(results)
    with sections_of(results, slices, comparisons, Gallery(folder)) as sections:
        groups, answers = [group for section in sections for group in section.groups], verdict(results, slices)
        tables = {name: content for group in groups for name, content in _tables_of(results, group)}
        fits = {
            "runs": recorded(results.runs, RUN_COLUMNS),
            "trials": recorded(results.trials, TRIAL_COLUMNS),
            "studies": recorded(results.runs, ["study", "variant", *RUN_COLUMNS], studies=True),
        }
        files = {f"{name}.csv": formats.to_csv(results.marked(frame)).encode() for name, frame in fits.items()}
        summary = summary_of(results, sections, answers)
        context = {
            "protocol": results.protocol,
            "earlier": earlier,
            "verdict": answers,
            "variants": variants(results),
            "how_to_read": HOW_TO_READ,
            "details": page.Details(results, [table for group in groups for table in group.tables]),
            "explored": explorer_data(results, slices),
            "facets": FACETS,
            "slices": SLICES,
            "manual": _link(shipped("README.md"), folder),
        }
    figures = {name: content for group in groups for one in group.pictures for name, content in one.files.items()}
    files, listed = files | tables | figures, [*tables, *figures]
    context["sections"] = [section for section in sections if section.shown]
    files |= {name: _templates().get_template(f"{name}.jinja").render(context).encode() for name in _DOCUMENTS}
    claim(folder, listed)
    for name, content in files.items():
        write_bytes(folder / name, content)
    set_aside(folder, listed)
    return files, summary


def _link(path: Path, folder: Path) -> str:
    try:
        return quote(Path(os.path.relpath(path, folder.resolve())).as_posix())
    except ValueError:  # on Windows, another drive has no relative path
        return path.as_uri()


def _tables_of(results: Results, group: Group) -> Iterator[tuple[str, bytes]]:
    for name in dict.fromkeys(table.name for table in group.tables):
        parts = [table for table in group.tables if table.name == name]
        yield f"tables/{name}.tex", "\n".join(map(formats.to_latex, parts)).encode()
        yield f"tables/{name}.md", "\n".join(map(formats.to_markdown, parts)).encode()
        frame = pd.concat((part.frame for part in parts), ignore_index=True)
        yield f"tables/{name}.csv", formats.to_csv(results.marked(frame)).encode()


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
    }
    return environment
