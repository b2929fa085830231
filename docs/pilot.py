"""The tuner's pilot: `python docs/pilot.py FOLDER` trains what FOLDER lacks, and prints the table of protocol.md.

Each cell is tuned on its tuning split, and judged by the chosen trial's accuracy on the nodes of that split that no
trial saw. The old tuner's trials are the shipped ones, fitted again here so that all costs come from one machine.
The first set of rungs drives the sampler. The others are replayed on its draws: a trial goes on while any set keeps it.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from tabulate import tabulate

from gtbench._files import shipped
from gtbench.contract.registry import Registry
from gtbench.data.catalog import registered_datasets
from gtbench.data.splits import evaluation_split, tuning_split
from gtbench.experiment.fit import TRIAL_SEED, prepare_process
from gtbench.experiment.metrics import merit_of, rounded
from gtbench.experiment.search import Search
from gtbench.experiment.trainer import Trainer, build, predict
from gtbench.experiment.tuner import bars, next_cohort, sampler_seed
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import Training
from gtbench.records.record import Merit, Trial

CELLS = [
    ("fagcn", "flickr", "sparse"),
    ("gprgnn", "citeseer", "sparse"),
    ("acmgcn", "blogcatalog", "sparse"),
    ("nagphormer", "photo", "sparse"),
    ("sgformer", "uai2010", "sparse"),
    ("swapgt", "acm", "sparse"),
    ("gat", "acm", "sparse"),
    ("sgc", "computer", "sparse"),
    ("gcn", "citeseer", "dense"),
    ("appnp", "flickr", "dense"),
]
RUNGS = [(30, 90), (20, 60), (40, 120)]
Bars = dict[int, Merit | None]


class Pilot:
    def __init__(self, name: str, dataset: str, kind: str) -> None:
        self.cell, self.model = (name, dataset, kind), Registry.discover().entries[name].model
        self.data = registered_datasets()[dataset].graph
        self.split = tuning_split(self.data, kind, False)
        self.unseen = np.setdiff1d(evaluation_split(self.data, kind, -1).scored, self.split.scored)

    def fit(self, number: int, values: dict[str, Any], training: Training, rules: list[Bars]) -> list[Any]:
        """For each rule: the trial as that rule would have recorded it, and its accuracy on the unseen nodes."""
        data, split = self.data, self.split
        model = build(self.model, self.model.starts[0]._with(values), data, split.train, TRIAL_SEED)
        trainer = Trainer(model, split.validation, data.labels[split.validation], "accuracy", training)
        started, seen, ended = time.thread_time(), dict[int, Merit](), dict[int, tuple[Trial, float]]()

        def merit(nodes: np.ndarray, output: str) -> Merit:
            return rounded(merit_of(predict(model, nodes)[output], data.labels[nodes], "accuracy"))

        def trial(rule: Bars, objective: Merit, cut: bool) -> Trial:
            return Trial(
                key="", number=number, config=values, environment="", epochs=trainer.epochs, best_epoch=0,
                seconds=time.thread_time() - started, preprocessing_seconds=0, memory_mb=0, parameters=0,
                objective=objective, rungs={rung: seen[rung] for rung in rule if rung in seen}, cut=cut,
            )  # fmt: skip

        def passes(rung: int, output: str) -> bool:
            seen[rung] = merit(split.scored, output)
            for index, rule in enumerate(rules):
                if index not in ended and (bar := rule.get(rung)) and seen[rung].rank < bar.rank:
                    ended[index] = trial(rule, seen[rung], cut=True), 0
            return len(ended) < len(rules)

        output = trainer.train({rung for rule in rules for rung in rule}, passes).output
        whole = [trial(rule, merit(split.scored, output), cut=False) for rule in rules]
        unseen = 100 * merit(self.unseen, output).score
        return [ended.get(index, (one, unseen)) for index, one in enumerate(whole)]

    def old(self) -> list[list[Any]]:
        name, dataset, kind = self.cell
        lines = (shipped("results") / "records" / dataset / kind / f"{name}.jsonl").read_text().splitlines()
        configs = [record["config"] for record in map(json.loads, lines) if record["kind"] == "trial"]
        return [[self.fit(0, config, load_profile("cpu").training, [{}])[0] for config in configs]]

    def new(self) -> list[list[Any]]:
        protocol, kind = load_profile("next").protocol(), self.cell[2]
        search = Search.of(self.model.starts, protocol.bounds_for(kind, self.model.family), {})
        seed = sampler_seed(self.cell[0], kind, self.data)
        histories: list[list[Any]] = [[] for _ in RUNGS]
        while len(histories[0]) < protocol.budget(kind).trials:
            earlier = [[trial for trial, _ in history] for history in histories]
            rules = [bars(replace(protocol.tuner, rungs=rungs), one) for rungs, one in zip(RUNGS, earlier, strict=True)]
            for config in next_cohort(protocol.tuner, search, earlier[0], seed):
                results = self.fit(len(histories[0]), config._values(), protocol.training, rules)
                for history, result in zip(histories, results, strict=True):
                    history.append(result)
        return histories


def measure(cell: tuple[str, str, str], folder: Path) -> list[tuple[float, float]]:
    """The unseen accuracy and the seconds of the old tuner, then of each set of rungs."""
    prepare_process()
    torch.set_flush_denormal(True)
    tuners = []
    for method in (Pilot.old, Pilot.new):
        if not (path := folder / f"{'-'.join(cell)}-{method.__name__}.json").exists():
            rows = [
                [[one.cut, one.objective.rank, unseen, one.seconds, one.epochs, one.config] for one, unseen in history]
                for history in method(Pilot(*cell))
            ]
            path.write_text(json.dumps(rows))
        tuners += json.loads(path.read_text())
    chosen = [max((row for row in rows if not row[0]), key=lambda row: row[1]) for rows in tuners]
    return [(best[2], sum(row[3] for row in rows)) for best, rows in zip(chosen, tuners, strict=True)]


def table(measured: dict[tuple[str, str, str], list[tuple[float, float]]]) -> str:
    rows = [
        [
            " ".join(cell),
            f"{old:.1f}",
            f"{cost:.0f}",
            *(f"{one - old:+.1f} ({spent / cost:.1f}×)" for one, spent in new),
        ]
        for cell, ((old, cost), *new) in measured.items()
    ]
    for kind in ("sparse", "dense"):
        (old, cost), *new = (
            (fmean(score for score, _ in column), sum(spent for _, spent in column))
            for column in zip(*(found for cell, found in measured.items() if cell[2] == kind), strict=True)
        )
        gains = [f"{one - old:+.1f} ({spent / cost:.1f}×)" for one, spent in new]
        rows.append([f"All {kind}", f"{old:.1f}", f"{cost:.0f}", *gains])
    header = ["Cell", "Old tuner", "Its seconds", *(f"Cut at {first} and {second}" for first, second in RUNGS)]
    return tabulate(rows, header, "github", disable_numparse=True)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        print(table(dict(zip(CELLS, pool.map(measure, CELLS, [Path(sys.argv[1])] * len(CELLS)), strict=True))))
