"""`cite`: BibTeX for the models and graphs that are named, and a methods paragraph."""

from argparse import Namespace
from dataclasses import replace

from gtbench._files import begins_with, require_target, write_text
from gtbench._messages import GtbenchError, notice
from gtbench._names import find
from gtbench.report.citing import MARK, Cited, bibliography, entries_of, methods
from gtbench.request import Request
from gtbench.runner.plan import describe, settled_protocol
from gtbench.runner.roster import roster_of


def main(arguments: Namespace) -> int:
    request, out = Request.from_arguments(arguments), arguments.out
    if out.suffix.lower() != ".bib" or (arguments.methods and arguments.methods.suffix.lower() != ".tex"):
        raise GtbenchError("--out must end in .bib, and --methods in .tex")
    for path in filter(None, (out, arguments.methods)):
        require_target(path, "what cite wrote", begins_with(MARK.encode()))
    store, typed = request.paths.open_store(request.protocol.label), request.selection.models or ()
    # A user's model needs no code here, if it is recorded.
    own = {name: versions[-1] for name, versions in store.models.items() if not versions[-1].builtin}
    recorded = {name: own[found] for name in typed if (found := find(name, own))}
    others = [name for name in typed if name not in recorded]
    roster = roster_of(replace(request.selection, models=others), request.profile, needs_data=False)
    models = [describe(entry, store) for entry in roster.models.values() if others or not typed] + [*recorded.values()]
    protocol, datasets = (
        settled_protocol(request, roster),
        [one.describe(load=not one.builtin) for one in roster.datasets.values()],
    )
    metrics = {name: protocol.overrides.metric or one.metric for name, one in roster.datasets.items()}
    cited = Cited(protocol, models, datasets, roster.splits, metrics)
    if bare := [one.name for one in cited.everything if not one.builtin and not entries_of(one)]:
        notice(
            f"nothing to cite for {', '.join(bare)}. A model's `citation` and a graph's `credit` would give an entry"
        )
    write_text(out, bibliography(cited, with_methods=bool(arguments.methods)))
    if arguments.methods:
        write_text(arguments.methods, methods(cited))
    print(f"Wrote {' and '.join(map(str, filter(None, (out, arguments.methods))))}.")
    return 0
