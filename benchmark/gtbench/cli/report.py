"""`report`: rebuild the reports from the records, and print the main tables."""

import textwrap
from argparse import Namespace
from pathlib import Path

from gtbench.experiment.options import Options, keep_scratch_out_of_git
from gtbench.report.findings import headline
from gtbench.report.formats import to_terminal
from gtbench.report.results import Results, load_results
from gtbench.report.score_tables import main_table
from gtbench.report.write import write_report


def main(arguments: Namespace) -> int:
    options = Options.from_arguments(arguments)
    partial = any(value is not None for value in (options.models, options.datasets, options.splits, options.studies))
    publish(load_results(options.open_store(), options, narrow=True), options.reports_folder(partial))
    return 0


def publish(results: Results, folder: Path) -> None:
    keep_scratch_out_of_git(folder)
    write_report(results, folder)
    for split in results.splits:
        print(f"\n{to_terminal(main_table(results, split))}")
    for sentence in headline(results):
        print(f"\n{textwrap.fill(sentence, 110)}")
    print(f"\nReports: {folder / 'index.html'}, with LaTeX, Markdown and CSV in {folder / 'tables'}")
