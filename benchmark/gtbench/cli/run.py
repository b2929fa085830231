"""`run`: tune and train whatever is missing, then write the reports."""

import sys
from argparse import Namespace

from gtbench._messages import GtbenchError, plural
from gtbench.cli.main import FAILED
from gtbench.report.ownership import require_report_folder
from gtbench.request import Request


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)  # bad values are told before the slow imports
    from gtbench.runner.completion import announce, complete
    from gtbench.runner.plan import make_plan

    plan, failed = make_plan(request), []
    if arguments.dry_run:
        announce(plan, in_detail=True)
    else:
        require_report_folder(request.paths.reports_folder(plan.protocol.label))
        failed = complete(plan)
        from gtbench._api import report_on
        from gtbench.cli.report import show

        if report := report_on(plan):
            show(*report)
        print(f"Records: {plan.store.home}")
    for run in failed:
        print(f"failed: {run.cell.label}: {run.fit.error}", file=sys.stderr)
    if failed:
        advice = "--retry-failed trains the failed fits again, and --jobs 0 does so with whole tracebacks"
        print(f"{plural(len(failed), 'cell')} failed. {advice}.", file=sys.stderr)
    problems = [plan.roster.registry.broken[path] for path in plan.roster.broken]
    if problems := problems + list(plan.unavailable.values() if request.selection.models else ()):
        raise GtbenchError("; ".join(problems))
    return FAILED if failed else 0
