"""Two models side by side on some graphs, overall and by group of nodes. Only what has no record is trained."""

from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

import pandas as pd

from gtbench._messages import GtbenchError, notice
from gtbench._names import find, resolve
from gtbench.analysis import statistics
from gtbench.analysis.comparisons import mean_score
from gtbench.analysis.groups import Group, compared
from gtbench.analysis.results import Results, Row, load_results
from gtbench.data.catalog import Dataset, open_dataset, registered_datasets
from gtbench.protocol.selection import Selection
from gtbench.request import Request
from gtbench.runner.completion import complete
from gtbench.runner.job import split_of
from gtbench.runner.plan import make_plan
from gtbench.runner.repeating import predictions_for
from gtbench.store.listing import Listed
from gtbench.store.lookup import find_protocol, model_names, selected
from gtbench.store.store import Store

COLUMNS = ["dataset", "by", "group", "nodes", "a", "b", "difference", "low", "high"]


@dataclass(frozen=True)
class Pair:
    results: Results
    models: list[str]
    split: str
    groups: dict[str, list[Group]]  # by dataset

    @property
    def displays(self) -> list[str]:
        return [self.results.models[model].display for model in self.models]

    @property
    def frame(self) -> pd.DataFrame:
        records = []
        for dataset, groups in self.groups.items():
            for one in groups:
                change = one.difference.mean, one.difference.low, one.difference.high
                records.append((dataset, one.by, one.name, round(one.nodes), one.first, one.second, *change))
        return pd.DataFrame(records, columns=COLUMNS)


def pair_of(request: Request) -> Pair:
    """The request names two models, at most one split, and any datasets."""
    known = registered_datasets()
    datasets = {one.name: one for one in (open_dataset(wanted, known) for wanted in request.selection.datasets or ())}
    store = _with_both_models(request, list(datasets))
    protocol, names = find_protocol(store, request.protocol, Selection())[0], _names(request, store)
    both = Selection(names, list(datasets) or None, request.selection.splits, [], request.selection.plugins)
    results = load_results(store, protocol, both, request.overrides.runs)
    names = [resolve(name, results.models, "recorded model") for name in names]
    rows = [Row(name, "") for name in names]
    shared = {
        split: whole
        for split in results.splits
        if (whole := [name for name in results.columns(split) if len(results.complete(rows, name, split)) == 2])
    }
    if len(shared) != 1:
        advice = f"choose among {', '.join(shared)} with --split" if shared else "name --datasets and --split"
        raise GtbenchError(
            f"{' and '.join(names)} are both complete on {'several splits' if shared else 'no graph'}; {advice}"
        )
    ((split, columns),) = shared.items()
    if lacking := [name for name in datasets if name not in columns]:
        raise GtbenchError(f"{' and '.join(names)} are not both complete on {lacking[0]}, {split}")
    datasets = datasets or {name: open_dataset(name, known) for name in columns}
    listed = selected(store, protocol, both, request.overrides.runs, names)
    cells = {(one.cell.model.name, one.cell.dataset.name): one for one in listed if one.cell.split == split}
    groups = {
        name: _groups(results, [cells[model, name] for model in names], dataset, request, store)
        for name, dataset in datasets.items()
    }
    return Pair(results, names, split, groups)


def _names(request: Request, store: Store) -> list[str]:
    names = model_names(request.selection.models or (), store)
    if len(names) != 2 or find(names[0], names[1:]):
        raise GtbenchError("compare takes two different models")
    return names


def _with_both_models(request: Request, datasets: list[str]) -> Store:
    """On the graphs that are named."""
    store, whole = request.paths.open_store(request.protocol.label), set[tuple[str, str]]()
    names = [find(name, store.models) or name for name in _names(request, store)]
    with suppress(GtbenchError):  # nothing is recorded under the protocol
        protocol = find_protocol(store, request.protocol, Selection())[0]
        cells = selected(
            store, protocol, Selection(names, datasets, request.selection.splits, []), request.overrides.runs
        )
        whole = {(one.cell.model.name, one.cell.dataset.name) for one in cells if len(one.runs) == one.cell.runs}
    lacking = [
        wanted
        for wanted, name in zip(request.selection.models or (), names, strict=True)
        if any((name, dataset) not in whole for dataset in datasets)
        and not (name in store.models and store.models[name][-1].external)
    ]
    if not lacking:
        return store
    complete(plan := make_plan(replace(request, selection=replace(request.selection, models=lacking))))
    return plan.store


def _groups(results: Results, listed: list[Listed], dataset: Dataset, request: Request, store: Store) -> list[Group]:
    cell = listed[0].cell
    if dataset.content_hash != cell.conditions.graph:
        raise GtbenchError(f"{dataset.name} has changed since these runs were recorded; run both models on it again")
    if listed[1].cell.conditions.metric != cell.conditions.metric:
        raise GtbenchError(f"the two models were scored by different metrics on {dataset.name}; run both again")
    data, numbers = dataset.graph_for(cell.split), list(listed[0].runs)
    splits = {number: split_of(data, cell.conditions, number) for number in numbers}
    runs = [one.runs[number] for one in listed for number in numbers]
    found = predictions_for(runs, request, store, {dataset.name: dataset})
    for run, arrays in zip(runs, found, strict=True):
        accuracy = (arrays["classes"] == data.labels[splits[run.number].test]).mean()
        if run.tuned and abs(accuracy - run.tuned.test.accuracy) > 1e-5:
            notice(f"{run.cell.label}: a run does not repeat exactly here, so the groups may not add up to the whole")
            break
    predictions = [dict(zip(numbers, part, strict=True)) for part in (found[: len(numbers)], found[len(numbers) :])]
    first, second = results.complete(
        [Row(one.cell.model.name, "") for one in listed], dataset.name, cell.split
    ).values()
    size, difference = (
        fmean(len(one.test) for one in splits.values()),
        statistics.paired(first.pairable, second.pairable),
    )
    overall = Group("all", "all", first.metric, size, mean_score(first), mean_score(second), difference)
    return [overall, *compared(data, first.metric, splits, predictions)]
