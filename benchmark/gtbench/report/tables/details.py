"""The tables of datasets, cost and chosen hyperparameters."""

import json
from typing import Any

import pandas as pd
from msgspec.structs import asdict

from gtbench.analysis.results import CellResult, Results
from gtbench.report.tables.formats import ROWS_A_PAGE, Entry, Table

_SHAPE = ("nodes", "edges", "features", "classes", "homophily")
_COSTS = ("seconds", "preprocessing_seconds", "epochs", "memory_mb", "parameters")
REFERENCE = "the reference core"
_REFERENCE_NOTE = (
    "The reference core is a 2.25 GHz AMD EPYC of the second generation. Each run's times are scaled to it by its "
    "processor's measured speed."
)


def _number(value: float | None, style: str) -> Entry:
    return Entry("" if value is None else format(value, style), value)


def datasets_table(results: Results) -> Table:
    rows = [
        [
            Entry(info.display),
            Entry(info.credit),
            *(_number(getattr(info, name), ".3f" if name == "homophily" else ",") for name in _SHAPE),
        ]
        for info in results.datasets.values()
    ]
    frame = pd.DataFrame(
        [{"dataset": name, **asdict(info)} for name, info in results.datasets.items()],
        columns=["dataset", *_SHAPE, "credit"],
    ).astype(dict.fromkeys(_SHAPE[:-1], "Int64"))
    caption = (
        "Edges are undirected, without repeats or loops. Homophily is the share of edges between labelled nodes whose "
        "ends share a label. A blank is measured when the graph is first loaded."
    )
    return Table("datasets", "Datasets", caption, ["Dataset", "Source", *map(str.title, _SHAPE)], [rows], frame, [], 2)


def scaled_runs(results: Results, cells: list[CellResult]) -> pd.DataFrame:
    """Complete cells' runs, timed on the reference core. Those without a measured speed stay with their own machine."""
    cells = [cell for cell in cells if not results.models[cell.model].external]
    runs = results.runs.loc[[label for cell in cells for label in cell.runs.index]]
    speed = runs["speed"].astype(float)
    own = runs["machine"].fillna("unknown").astype(str) + "; " + runs["device"].astype(str)
    return runs.assign(
        score=[score for cell in cells for score in cell.scores().values()],
        machine=own.where(speed.isna(), REFERENCE),
        **{name: runs[name] * speed.fillna(1) for name in ("seconds", "preprocessing_seconds")},
    )


def cost_frame(results: Results) -> pd.DataFrame:
    """The mean cost of a run, for each complete cell."""
    runs = scaled_runs(results, [cell for cell in results.main_cells() if cell.status == "complete"])
    keys, measures = ["split", "machine", "model", "dataset"], ["score", *_COSTS]
    return runs.astype(dict.fromkeys(measures, float)).groupby(keys, sort=False)[measures].mean().reset_index()


def cost_table(results: Results) -> Table:
    frame = cost_frame(results)
    machines = list(dict.fromkeys(frame["machine"]))
    groups = []
    for (split, machine), cells in frame.groupby(["split", "machine"], sort=False):
        mark = str(machines.index(machine) + 1) if len(machines) > 1 else ""
        groups.append(
            [
                [
                    Entry(split),
                    Entry(results.models[model].display, marks=mark),
                    _number(len(own), "d"),
                    _number(own["seconds"].mean(), ",.1f"),
                    _number(own["preprocessing_seconds"].mean(), ",.1f"),
                    _number(own["epochs"].mean(), ",.0f"),
                    _number(own["memory_mb"].max(), ",.0f"),
                    _number(own["parameters"].mean(), ",.0f"),
                ]
                for model, own in cells.groupby("model", sort=False)
            ]
        )
    header = ["Split", "Model", "Graphs", "Seconds", "Set-up", "Epochs", "Memory (MB)", "Parameters"]
    caption = (
        "One run of the chosen configuration on one thread, averaged over the graphs. Set-up is the seconds of "
        "preprocessing, mostly from the cache. Memory is the worker's, on the costliest graph."
    )
    notes = [f"Machine {number}: {machine}." for number, machine in enumerate(machines, start=1)]
    notes += [_REFERENCE_NOTE] if REFERENCE in machines else []
    notes += ["Compare times only within one machine."] if len(machines) > 1 else []
    long = sum(map(len, groups)) > ROWS_A_PAGE
    return Table("cost", "Cost", caption, header, groups, frame, notes, 2, long=long, ascending=tuple(header[3:]))


def hyperparameters_table(results: Results) -> Table:
    def shown(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    groups: dict[tuple[str, str], list[list[Entry]]] = {}
    records = []
    for cell in results.main_cells():
        if not cell.configs or results.models[cell.model].external:
            continue
        configs = list(cell.configs.values())
        usual = max(configs, key=configs.count)
        settings = ", ".join(f"{name}={shown(value)}" for name, value in usual.items())
        if configs.count(usual) < len(configs):
            settings += f" ({configs.count(usual)} of {len(configs)} runs)"
        names = (cell.split, results.models[cell.model].display, results.title(cell.dataset), settings)
        groups.setdefault((cell.split, cell.model), []).append(list(map(Entry, names)))
        text = json.dumps(usual, sort_keys=True)
        trial = next(
            iter(cell.trials.loc[cell.trials["chosen"].astype(bool) & (cell.trials["config"] == text), "trial"]), None
        )
        records.append((cell.model, cell.dataset, cell.split, trial, text, configs.count(usual)))
    columns = ["model", "dataset", "split", "trial", "config", "runs"]
    frame = pd.DataFrame(records, columns=columns).astype({"trial": "Int64"})
    caption = (
        "The configuration that validation chose in most runs of each cell, rounded. The CSV file has the exact "
        "values, and runs.csv has every run's own."
    )
    header = ["Split", "Model", "Dataset", "Configuration"]
    return Table("hyperparameters", "Hyperparameters", caption, header, list(groups.values()), frame, [], 4, long=True)
