"""`report`: rebuild the reports from the records, and print the main tables."""

from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from gtbench._messages import notice
from gtbench.report.publish import publish
from gtbench.request import Request
from gtbench.store.lookup import find_protocol, is_earlier, require_recorded


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    store, selection = request.paths.open_store(request.protocol.label), request.selection
    protocol, as_named = find_protocol(store, request.protocol, selection)
    if selection.narrows:
        require_recorded(store, protocol, selection)
    if is_earlier(protocol):
        notice(f"these results come from an earlier protocol of the profile {protocol.profile}")
    label = replace(protocol.overrides, runs=request.protocol.overrides.runs).label(protocol.profile)
    folder = request.paths.reports_folder(label if as_named else request.protocol.label, selection.narrows)
    show(publish(store, protocol, folder, selection, request.overrides.runs).whole, folder)
    return 0


def show(summary: str, folder: Path) -> None:
    print(f"\n{summary}\n\nReports: {folder / 'index.html'}, with LaTeX, Markdown and CSV in {folder / 'tables'}")
