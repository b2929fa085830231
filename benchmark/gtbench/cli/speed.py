"""`speed`: time one epoch of each model beside its plain form, and beside the fastest stock PyG."""

from argparse import Namespace
from statistics import geometric_mean

import pandas as pd

from gtbench._files import begins_with, require_target, write_text
from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice
from gtbench.data.download import UnavailableError
from gtbench.report.tables.formats import to_csv
from gtbench.request import Request, keep_scratch_out_of_git
from gtbench.runner.plan import fixed_fields, settled_protocol
from gtbench.runner.process import prepare_process
from gtbench.runner.roster import roster_of
from gtbench.runner.speed import seconds_an_epoch, timed_config

_COLUMNS = ["model", "dataset", "split", "plain_seconds", "fast_seconds", "ratio", "stock_seconds", "stock_ratio"]


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    roster = roster_of(request.selection, request.profile)
    protocol = settled_protocol(request, roster)
    entries = [
        entry
        for entry in roster.models.values()
        if request.selection.models or arguments.fast_only or entry.model.plain_form
    ]
    for entry in [entry for entry in entries if entry.lacking]:
        notice(f"{entry.lacking}. It is left out")
        entries.remove(entry)
    folder = request.paths.reports_folder(protocol.label)
    require_target(folder / "tables" / "speed.csv", "these timings", begins_with(",".join(_COLUMNS).encode()))
    prepare_process()
    print(f"Seconds an epoch, training and validation, on one thread of: {describe_machine()}")
    print(
        f"{'model':16} {'dataset':12} {'split':6} {'plain':>9} {'fast':>9} {'ratio':>7} {'stock PyG':>10} {'ratio':>7}"
    )
    rows = []
    for name, dataset in roster.datasets.items():
        try:
            graphs = {split: dataset.graph_for(split) for split in roster.splits[name]}
        except UnavailableError as error:
            if request.selection.datasets:
                raise
            notice(f"{error}. It is left out")
            continue
        for entry, split in ((entry, split) for entry in entries for split in roster.splits[name]):
            with entry.active() as model:
                config = timed_config(model, name, split, protocol)._with(fixed_fields(protocol, model))
                timed = config, graphs[split], split, protocol.training
                fast = seconds_an_epoch(model, *timed, entry.revision)
                plain, stock = (
                    min(
                        (seconds_an_epoch(form, *timed) for form in forms if form and not arguments.fast_only),
                        default=None,
                    )
                    for forms in ([model.plain_form], model.stock_forms)
                )
            rows.append((entry.name, name, split, plain, fast, plain and plain / fast, stock, stock and stock / fast))
            beside = (f"{plain:.3f}", f"{plain / fast:.1f}×") if plain else ("none", "")
            last = f" {stock:10.3f} {stock / fast:6.1f}×" if stock else ""
            print(f"{entry.name:16} {name:12} {split:6} {beside[0]:>9} {fast:9.3f} {beside[1]:>7}{last}", flush=True)
    if not rows:
        raise GtbenchError("no dataset could be loaded")
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    for column, rival in (("stock_ratio", " against stock PyG"), ("ratio", "")):
        for model_name, ratios in frame.dropna(subset=column).groupby("model", sort=False)[column]:
            print(f"{model_name}: {geometric_mean(ratios):.1f}× in the geometric mean{rival}")
    keep_scratch_out_of_git(folder)
    write_text(folder / "tables" / "speed.csv", to_csv(frame))
    print(f"Wrote {folder / 'tables' / 'speed.csv'}")
    return 0
