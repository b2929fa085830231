"""`report`: rebuild the reports from the records, and print the main tables."""

import textwrap
from argparse import Namespace
from pathlib import Path

from gtbench._messages import notice
from gtbench.records.lookup import find_protocol, is_earlier
from gtbench.report.findings import headline
from gtbench.report.formats import to_terminal
from gtbench.report.leaderboard import boards
from gtbench.report.publish import publish
from gtbench.report.results import Results, load_results
from gtbench.report.score_tables import main_table
from gtbench.report.verdict import verdict
from gtbench.request import Request


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    store, narrows = request.paths.open_store(request.protocol.label), request.selection.narrows
    protocol, as_named = find_protocol(store, request)
    if is_earlier(protocol):
        notice(f"these results come from an earlier protocol of the profile {protocol.profile}")
    results = load_results(store, protocol, request.selection if narrows else None, request.selection.plugins)
    folder = request.paths.reports_folder(protocol.label if as_named else request.protocol.label, narrows)
    publish(results, store, folder, with_earlier=not narrows)
    show(results, folder)
    return 0


def show(results: Results, folder: Path) -> None:
    for split in results.splits:
        print(f"\n{to_terminal(main_table(results, split))}")
    answers = [f"{question} {answer}" for question, answer in verdict(results, boards(results)).items()]
    for sentence in headline(results) + answers:
        print(f"\n{textwrap.fill(sentence, 110)}")
    print(f"\nReports: {folder / 'index.html'}, with LaTeX, Markdown and CSV in {folder / 'tables'}")
