"""The tuner's pilot: `python tools/pilot.py FOLDER` trains what FOLDER lacks, and prints the table of protocol.md.

Each cell is tuned on its tuning split, and judged by the chosen trial's accuracy on the nodes of that split that no
trial saw: in the trial itself, and as the mean of three fits with other seeds, since one seed can be lucky.
The old tuner's trials are the first release's, read from git and fitted again, so that all costs come from one machine.
The first set of rungs drives the sampler. The others are replayed on its draws: a trial goes on while any set keeps it.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from tabulate import tabulate

from gtbench._files import digest
from gtbench.data.catalog import registered_datasets
from gtbench.data.splits import evaluation_split, tuning_split
from gtbench.model.registry import Registry
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import Training
from gtbench.runner.fit import TRIAL_SEED, prepare_process
from gtbench.runner.metrics import merit_of, rounded
from gtbench.runner.search import Search
from gtbench.runner.trainer import Trainer, build, predict
from gtbench.runner.tuner import bars, next_cohort, sampler_seed
from gtbench.store.record import Merit, Trial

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
RUNGS = [(20, 60), (30, 90), (40, 120)]
RELEASE, OLD_TRAINING = "a24a729", Training(epochs=500, patience=30)
PROTOCOL = load_profile("cpu").protocol()
Bars = dict[int, Merit | None]


class Pilot:
    def __init__(self, name: str, dataset: str, kind: str) -> None:
        self.cell, self.model = (name, dataset, kind), Registry.discover().entries[name].model
        self.data = registered_datasets()[dataset].graph
        self.split = tuning_split(self.data, kind, False)
        self.unseen = np.setdiff1d(evaluation_split(self.data, kind, -1).scored, self.split.scored)

    def fit(
        self, number: int, values: dict[str, Any], training: Training, rules: list[Bars], seed: int = TRIAL_SEED
    ) -> list[Any]:
        """For each rule: the trial as that rule would have recorded it, and its accuracy on the unseen nodes."""
        data, split = self.data, self.split
        model = build(self.model, self.model.starts[0]._with(values), data, split.train, seed)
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
        show = ["git", "show", f"{RELEASE}:results/records/{dataset}/{kind}/{name}.jsonl"]
        lines = subprocess.check_output(show, cwd=Path(__file__).parent).splitlines()
        configs = [record["config"] for record in map(json.loads, lines) if record["kind"] == "trial"]
        return [[self.fit(0, config, OLD_TRAINING, [{}])[0] for config in configs]]

    def new(self) -> list[list[Any]]:
        kind = self.cell[2]
        search = Search.of(self.model.starts, PROTOCOL.bounds_for(kind), {})
        seed = sampler_seed(self.cell[0], kind, self.data)
        histories: list[list[Any]] = [[] for _ in RUNGS]
        while len(histories[0]) < PROTOCOL.budget(kind).trials:
            earlier = [[trial for trial, _ in history] for history in histories]
            rules = [bars(replace(PROTOCOL.tuner, rungs=rungs), one) for rungs, one in zip(RUNGS, earlier, strict=True)]
            for config in next_cohort(PROTOCOL.tuner, search, earlier[0], seed):
                results = self.fit(len(histories[0]), config._values(), PROTOCOL.training.for_trials, rules)
                for history, result in zip(histories, results, strict=True):
                    history.append(result)
        return histories

    def reseeded(self, values: dict[str, Any], training: Training) -> float:
        return fmean(self.fit(0, values, training, [{}], seed)[0][1] for seed in range(3))


def measure(cell: tuple[str, str, str], folder: Path) -> np.ndarray:
    """For the old tuner, then each set of rungs: the unseen accuracy, the same with other seeds, and the seconds."""
    prepare_process()
    torch.set_flush_denormal(True)
    pilot = Pilot(*cell)

    def kept(name: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        if not (path := folder / f"{'-'.join(cell)}-{name}.json").exists():
            path.write_text(json.dumps(compute(*arguments)))
        return json.loads(path.read_text())

    def rows_of(tune: Callable[[], list[list[Any]]]) -> Any:
        return [
            [[one.cut, one.objective.rank, unseen, one.seconds, one.epochs, one.config] for one, unseen in history]
            for history in tune()
        ]

    measured = []
    for name, training, tune in (("old", OLD_TRAINING, pilot.old), ("new", PROTOCOL.training.for_trials, pilot.new)):
        for rows in kept(name, rows_of, tune):
            _, _, unseen, _, _, config = max((row for row in rows if not row[0]), key=lambda row: row[1])
            reseeded = kept(f"seeds-{digest([config, name])}", pilot.reseeded, config, training)
            measured.append((unseen, reseeded, sum(row[3] for row in rows)))
    return np.array(measured)


def table(measured: dict[tuple[str, str, str], np.ndarray]) -> str:
    named = {" ".join(cell): found for cell, found in measured.items()}
    for kind in ("sparse", "dense"):
        named[f"Mean, {kind}"] = np.mean([found for cell, found in measured.items() if cell[2] == kind], axis=0)
    rows = [
        [name, f"{old[0]:.1f}, {old[1]:.1f} ({old[2]:.0f} s)"]
        + [f"{one[0] - old[0]:+.1f}, {one[1] - old[1]:+.1f} ({one[2] / old[2]:.1f}×)" for one in new]
        for name, (old, *new) in named.items()
    ]
    header = ["Cell", "Baseline", *(f"Rungs {first}, {second}" for first, second in RUNGS)]
    return tabulate(rows, header, "github", disable_numparse=True)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        print(table(dict(zip(CELLS, pool.map(measure, CELLS, [Path(sys.argv[1])] * len(CELLS)), strict=True))))
