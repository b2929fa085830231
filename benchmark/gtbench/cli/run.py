"""`run`: tune and train whatever is missing, then write the reports."""

import sys
from argparse import Namespace

from gtbench._messages import GtbenchError, plural
from gtbench.cli.main import FAILED
from gtbench.experiment.options import Options


def main(arguments: Namespace) -> int:
    options = Options.from_arguments(arguments)  # bad values are told before the slow imports
    from gtbench.experiment.plan import make_plan
    from gtbench.experiment.sweep import announce, sweep

    plan, store = make_plan(options), options.open_store()
    failed = []
    if arguments.dry_run:
        announce(plan, store, in_detail=True)
    else:
        failed = sweep(plan, store)
        from gtbench.cli.report import publish
        from gtbench.report.results import load_results

        publish(load_results(store, options), options.reports_folder())
        print(f"Records: {store.home}")
    for progress in failed:
        print(f"failed: {progress.cell.label}: {progress.failures[0]['error']}", file=sys.stderr)
    if failed:
        print(f"{plural(len(failed), 'cell')} failed. --retry-failed trains the failed fits again.", file=sys.stderr)
    if plan.selection.broken:
        raise GtbenchError("; ".join(plan.selection.registry.broken[path] for path in plan.selection.broken))
    return FAILED if failed else 0
