"""`table`: one table for a paper, with exactly the rows and columns that are named."""

from argparse import Namespace

from gtbench._files import begins_with, require_target, write_text
from gtbench._messages import GtbenchError, notice, plural
from gtbench._names import resolve
from gtbench.analysis.results import load_results
from gtbench.protocol.protocol import LOSSES, METRICS
from gtbench.protocol.selection import Selection
from gtbench.report.tables import formats
from gtbench.report.tables.paper import RESULTS, Wanted, paper_table
from gtbench.request import Request
from gtbench.store.lookup import dataset_name, find_protocol, model_names, recorded_models, require_one_protocol

# How to write each kind of file, and how one that was written here begins.
_FORMATS = {
    ".tex": (formats.to_latex, formats.LATEX_START),
    ".md": (formats.to_markdown, rb"\*\*[^*]* split[^*]*\.\*\* Test "),
    ".csv": (lambda table: formats.to_csv(table.frame), rb"model,study,dataset,split,mean,std,runs,trials,status,"),
}


def main(arguments: Namespace) -> int:
    request, out = Request.from_arguments(arguments, splits=[arguments.split]), arguments.out
    if out.suffix.lower() not in _FORMATS:
        raise GtbenchError(f"{out} must end in .tex, .md or .csv")
    form, start = _FORMATS[out.suffix.lower()]
    require_target(out, "a table", begins_with(start))
    result = resolve(arguments.show, RESULTS, "result")
    score = arguments.score and resolve(arguments.score, [*METRICS, *LOSSES], "score")
    store = request.paths.open_store(request.protocol.label)
    protocol, as_named = find_protocol(store, request.protocol, request.selection)
    if not as_named:
        notice(f"these are the results of the protocol {protocol.label}")
    require_one_protocol(store, protocol, request.selection)
    results = load_results(
        store, protocol, Selection(plugins=request.selection.plugins), request.overrides.runs, request.selection.models
    )
    (split,), models = request.selection.splits or (), recorded_models(store, protocol, request.selection.models or ())
    against = arguments.against and model_names([arguments.against], store)[0]
    named = formats.file_name(out.stem), split, models, list(map(dataset_name, request.selection.datasets or ()))
    table = paper_table(results, Wanted(*named, against, result, score))
    write_text(out, form(table))
    print(f"{formats.to_terminal(table)}\n\nWrote {out}.")
    if unfinished := int((table.frame["status"] != "complete").sum()):
        notice(f"{plural(unfinished, 'cell')} of this table did not finish, or lack that score")
    return 0
