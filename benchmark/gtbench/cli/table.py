"""`table`: one table for a paper, with exactly the rows and columns that are named."""

from argparse import Namespace

from gtbench._files import require_target, write_text
from gtbench._messages import GtbenchError, notice, plural
from gtbench.analysis.results import load_results
from gtbench.protocol.selection import Selection
from gtbench.report.tables import formats
from gtbench.report.tables.paper import paper_table
from gtbench.request import Request
from gtbench.store.lookup import find_protocol, require_one_protocol

# How to write each kind of file, and how one that was written here begins.
_FORMATS = {
    ".tex": (formats.to_latex, b"% Needs \\usepackage"),
    ".md": (formats.to_markdown, b"**"),
    ".csv": (lambda table: formats.to_csv(table.frame), b"model,study,dataset,split,"),
}


def main(arguments: Namespace) -> int:
    request, out = Request.from_arguments(arguments, splits=[arguments.split]), arguments.out
    if out.suffix.lower() not in _FORMATS:
        raise GtbenchError(f"{out} must end in .tex, .md or .csv")
    form, start = _FORMATS[out.suffix.lower()]
    require_target(out, "a table", lambda path: path.read_bytes().startswith(start))
    store = request.paths.open_store(request.protocol.label)
    protocol, as_named = find_protocol(store, request.protocol, request.selection)
    if not as_named:
        notice(f"these are the results of the protocol {protocol.label}")
    require_one_protocol(store, protocol, request.selection)
    results = load_results(
        store, protocol, Selection(plugins=request.selection.plugins), request.overrides.runs, request.selection.models
    )
    table = paper_table(results, request.selection, arguments.against, formats.file_name(out.stem))
    write_text(out, form(table))
    print(f"{formats.to_terminal(table)}\n\nWrote {out}.")
    if unfinished := int((table.frame["status"] != "complete").sum()):
        notice(f"{plural(unfinished, 'cell')} of this table did not finish")
    return 0
