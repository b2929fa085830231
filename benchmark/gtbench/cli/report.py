"""`report`: rebuild the reports from the records, and print the main tables."""

import textwrap
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from gtbench._messages import notice
from gtbench.analysis.leaderboard import boards
from gtbench.analysis.results import Results, load_results
from gtbench.report.findings import headline
from gtbench.report.publish import publish
from gtbench.report.tables.formats import to_terminal
from gtbench.report.tables.scores import main_table
from gtbench.report.verdict import verdict
from gtbench.request import Request
from gtbench.store.lookup import find_protocol, is_earlier, require_recorded


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    store = request.paths.open_store(request.protocol.label)
    protocol, as_named = find_protocol(store, request.protocol, request.selection)
    selection = request.selection if request.selection.narrows else None
    if selection:
        require_recorded(store, protocol, selection)
    if is_earlier(protocol):
        notice(f"these results come from an earlier protocol of the profile {protocol.profile}")
    results = load_results(store, protocol, request.selection, request.overrides.runs)
    label = replace(protocol.overrides, runs=request.protocol.overrides.runs).label(protocol.profile)
    folder = request.paths.reports_folder(label if as_named else request.protocol.label, bool(selection))
    publish(results, store, folder, selection)
    show(results, folder)
    return 0


def show(results: Results, folder: Path) -> None:
    for split in results.splits:
        print(f"\n{to_terminal(main_table(results, split))}")
    answers = [f"{question} {answer}" for question, answer in verdict(results, boards(results)).items()]
    for sentence in headline(results) + answers:
        print(f"\n{textwrap.fill(sentence, 110)}")
    print(f"\nReports: {folder / 'index.html'}, with LaTeX, Markdown and CSV in {folder / 'tables'}")
