"""`export`: write a graph with its runs' splits, as `--datasets` reads it."""

from argparse import Namespace

from gtbench._files import members_of, require_target
from gtbench._messages import GtbenchError, notice, plural
from gtbench.data.arrays import EXPORT_MARK, write_npz
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.data.splits import evaluation_split, tell_of_small_classes
from gtbench.request import Request

_RUNS = 10  # as many as any profile has


def main(arguments: Namespace) -> int:
    request, out = Request.from_arguments(arguments, splits=[arguments.split]), arguments.out
    (kind,) = request.selection.splits or ()
    if out.suffix != ".npz":
        raise GtbenchError(f"export writes an .npz file, and {out} is not named so")
    require_target(out, "an exported graph", lambda path: f"{EXPORT_MARK}.npy" in members_of(path))
    dataset = open_dataset(arguments.dataset, registered_datasets())
    dataset.require_split(kind)
    data = dataset.graph_for(kind)
    count = request.overrides.runs or (len(data.given) if kind == "given" else _RUNS)
    tell_of_small_classes(dataset.name, data, kind)
    splits = [evaluation_split(data, kind, number) for number in range(count)]
    write_npz(out, data, [(split.train, split.validation, split.test) for split in splits])
    print(f"Wrote {dataset.name} with {plural(count, f'{kind} split')} to {out}.")
    if dataset.metric != data.suited_metric:
        notice(f"the file holds no metric; read it back with --metric {dataset.metric}")
    return 0
