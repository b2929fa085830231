"""The tables of datasets, cost and chosen hyperparameters."""

import json
from typing import Any

import pandas as pd

from gtbench.report.formats import Entry, Table
from gtbench.report.results import Results

_SHAPE = ("nodes", "edges", "features", "classes", "homophily")
_ROWS_A_PAGE = 55
_COSTS = ("seconds", "preprocessing_seconds", "epochs", "memory_mb", "parameters")


def _number(value: float | None, style: str) -> Entry:
    return Entry("" if value is None else format(value, style), value)


def datasets_table(results: Results) -> Table:
    rows = [
        [
            Entry(info["display"]),
            Entry(info["credit"]),
            *(_number(info.get(name), ".3f" if name == "homophily" else ",") for name in _SHAPE),
        ]
        for info in results.datasets.values()
    ]
    frame = pd.DataFrame(
        [{"dataset": name, **info} for name, info in results.datasets.items()], columns=["dataset", *_SHAPE, "credit"]
    ).astype(dict.fromkeys(_SHAPE[:-1], "Int64"))
    caption = (
        "Edges are undirected, without repeats or loops. Homophily is the share of edges between labelled nodes whose "
        "ends share a label. A blank is measured when the graph is first loaded."
    )
    return Table("datasets", "Datasets", caption, ["Dataset", "Source", *map(str.title, _SHAPE)], [rows], frame, [], 2)


def cost_frame(results: Results) -> pd.DataFrame:
    """The mean cost of a run, for each complete cell and machine: times from different machines are never mixed."""
    keys = ["split", "machine", "model", "dataset"]
    runs = pd.DataFrame(
        [
            {
                **{name: run[name] for name in _COSTS},
                "score": progress.scores()[run["number"]],
                "split": progress.cell.split,
                "model": progress.cell.model,
                "dataset": progress.cell.dataset,
                "machine": f"{run['provenance']['machine']}; {run['provenance']['device']}",
            }
            for progress in results.main_cells()
            if progress.status == "complete"
            for run in progress.runs
        ],
        columns=[*keys, "score", *_COSTS],
    )
    return runs.groupby(keys, sort=False).mean().reset_index()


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
                    Entry(results.models[model]["display"], marks=mark),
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
    header = ["Split", "Model", "Graphs", "Seconds", "Set-up seconds", "Epochs", "Memory (MB)", "Parameters"]
    caption = (
        "One run of the chosen configuration on one thread, averaged over the graphs. Set-up is preprocessing, mostly "
        "from the cache. Memory is the worker's, on the costliest graph."
    )
    notes = [f"Machine {number}: {machine}." for number, machine in enumerate(machines, start=1)]
    notes += ["Compare times only within one machine."] * (len(machines) > 1)
    return Table("cost", "Cost", caption, header, groups, frame, notes, 2, long=sum(map(len, groups)) > _ROWS_A_PAGE)


def hyperparameters_table(results: Results) -> Table:
    def shown(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    groups: dict[tuple[str, str], list[list[Entry]]] = {}
    records = []
    for progress in results.main_cells():
        if (config := progress.config) is not None:
            cell = progress.cell
            settings = ", ".join(f"{name}={shown(value)}" for name, value in config.items())
            names = (cell.split, results.models[cell.model]["display"], results.title(cell.dataset), settings)
            groups.setdefault((cell.split, cell.model), []).append(list(map(Entry, names)))
            trial = next((trial["number"] for trial in progress.trials if trial["config"] == config), None)
            records.append((cell.model, cell.dataset, cell.split, trial, json.dumps(config, sort_keys=True)))
    frame = pd.DataFrame(records, columns=["model", "dataset", "split", "trial", "config"]).astype({"trial": "Int64"})
    caption = "The configuration that validation chose for each cell, rounded. The CSV file has the exact values."
    header = ["Split", "Model", "Dataset", "Configuration"]
    return Table("hyperparameters", "Hyperparameters", caption, header, list(groups.values()), frame, [], 4, long=True)
