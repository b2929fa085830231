"""The pilot of the search: `python tools/pilot.py FOLDER` trains what FOLDER lacks, and prints protocol.md's table.

Each search is made once and uncut. A rule is then judged by the trials that it would have kept, on the labelled nodes
that the search did not use. The splits are numbered from 100, so no table has them.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import numpy as np
from msgspec.structs import replace
from tabulate import tabulate

from gtbench.data.shared import GraphReference
from gtbench.model.config import BareConfig
from gtbench.protocol.scores import SCORES
from gtbench.request import Request
from gtbench.runner.fit import Fitter
from gtbench.runner.job import Job
from gtbench.runner.metrics import constant_loss
from gtbench.runner.plan import make_plan
from gtbench.runner.process import prepare_process
from gtbench.runner.run import ENSEMBLE, mean_of
from gtbench.runner.search import Search
from gtbench.runner.tuning import tune
from gtbench.store.record import Trial

CELLS = [
    ("gcn", "citeseer", "sparse"),
    ("gprgnn", "acm", "sparse"),
    ("swapgt", "acm", "sparse"),
    ("nagphormer", "cora", "sparse"),
    ("polyformer", "citeseer", "sparse"),
    ("fagcn", "uai2010", "sparse"),
    ("appnp", "photo", "10-10-80"),
    ("gat", "cora", "10-10-80"),
    ("sgformer", "chameleon", "dense"),
    ("polynormer", "chameleon", "dense"),
    ("acmgcn", "squirrel", "dense"),
    ("sgc", "pubmed", "dense"),
]
TRIALS, NUMBERS, CHECKS, STARTING_PATIENCE = 8, (100, 101, 102), (20, 40, 80), 200
Fit = dict[str, Any]


def search(folder: Path, name: str, dataset: str, split: str, number: int) -> None:
    """Keeps each trial with its held-out logits. One that never beat a constant answer is also made more patiently."""
    prepare_process()
    plan = make_plan(
        Request.of(profile="next", models=name, datasets=dataset, splits=split, studies=[], results=folder)
    )
    (task,), protocol = plan.tasks, plan.protocol
    assert protocol.search is not None
    data, watching = task.dataset.graph_for(split), replace(protocol, search=replace(protocol.search, checks=CHECKS))
    cell = replace(task.cell, protocol=replace(task.cell.protocol, content=watching))
    cells = cell, replace(cell, conditions=replace(cell.conditions, starting_patience=STARTING_PATIENCE))
    jobs = [Job(one, number, task.model, GraphReference.of(data)) for one in cells]
    usual, patient = (Fitter(job, task.model.model, data, job.split(data), "cpu") for job in jobs)
    fits, logits = list[Fit](), list[np.ndarray]()

    def kept(fitter: Fitter, config: BareConfig) -> tuple[Trial, Fit]:
        trial, arrays = fitter.fit(config)
        assert trial.objective is not None
        logits.append(arrays[f"test {arrays['output']}"])
        checks = {epoch: trial.checks.get(epoch, trial.objective).rank for epoch in CHECKS}
        cost = {"seconds": trial.seconds, "epochs": trial.epochs}
        return trial, {"rank": trial.objective.rank, "checks": checks, "logits": len(logits) - 1, **cost}

    def fit(config: BareConfig, passes: object) -> Trial:
        trial, own = kept(usual, config)
        assert usual.trainer is not None
        lowest = min((point.validation_loss or np.inf for point in usual.trainer.curve), default=0)
        started = lowest < constant_loss(data.labels[usual.split.validation])
        fits.append(own | {"patient": None if started else kept(patient, config)[1]})
        return trial

    space = Search.under(protocol, split, task.model.model.starts, task.fixed)
    tune(space, replace(protocol.search, checks=()), TRIALS, number, (), fit, lambda trials: None)
    about = json.dumps({"metric": cell.conditions.metric, "fits": fits})
    labels = data.labels[usual.split.test]
    np.savez(path_of(folder, name, dataset, split, number), about=about, logits=np.stack(logits), labels=labels)


def path_of(folder: Path, *names: object) -> Path:
    return folder / f"{'-'.join(map(str, names))}.npz"


def cut_at(epoch: int, uncut: int, fits: list[Fit]) -> list[Fit]:
    """As the median pruner would leave them. A cut trial costs its share of the epochs, and is not used."""
    whole, left = list[Fit](), list[Fit]()
    for fit in fits:
        bar = median(one["checks"][str(epoch)][0] for one in whole) if len(whole) >= uncut else 0
        if fit["epochs"] > epoch and fit["checks"][str(epoch)][0] < bar:
            left.append({"rank": [-1, 0], "seconds": fit["seconds"] * epoch / fit["epochs"]})
        else:
            whole.append(fit)
    return whole + left


# Each rule's trials, and how many of the best it averages.
RULES: dict[str, tuple[Callable[[list[Fit]], list[Fit]], int]] = {
    "The default alone": (lambda fits: fits[:1], 1),
    "Five starts": (lambda fits: fits[:5], 1),
    "Five starts and two draws": (lambda fits: fits[:7], 1),
    "Five starts and three draws": (list, 1),
    "Those eight, with a starting patience": (lambda fits: [fit["patient"] or fit for fit in fits], 1),
    **{f"Those eight, cut from the fourth at epoch {at}": (partial(cut_at, at, 3), 1) for at in CHECKS},
    "Five starts, and two draws cut at epoch 40": (lambda fits: cut_at(40, 5, fits[:7]), 1),
    "The ensemble of those seven": (lambda fits: cut_at(40, 5, fits[:7]), ENSEMBLE),
}


def judged(path: Path) -> dict[str, tuple[float, float]]:
    """Each rule's held-out score, and its time as a multiple of the uncut eight trials'."""
    with np.load(path) as arrays:
        about, logits, labels = json.loads(str(arrays["about"])), arrays["logits"], arrays["labels"]
    found, seconds = {}, sum(fit["seconds"] for fit in about["fits"])
    for rule, (trials_of, count) in RULES.items():
        fits = trials_of(about["fits"])
        best = sorted(fits, key=lambda fit: fit["rank"], reverse=True)[:count]
        score = SCORES[about["metric"]](mean_of(tuple(logits[fit["logits"]] for fit in best)), labels)
        found[rule] = 100 * score, sum(fit["seconds"] for fit in fits) / seconds
    return found


def table(folder: Path) -> str:
    cells = [[judged(path_of(folder, *cell, number)) for number in NUMBERS] for cell in CELLS]
    rows = []
    for rule in RULES:
        changes = [fmean(run[rule][0] - run["Five starts and three draws"][0] for run in runs) for runs in cells]
        score, cost = (fmean(run[rule][part] for runs in cells for run in runs) for part in (0, 1))
        change = f"{fmean(changes):+.2f} ± {stdev(changes) / len(changes) ** 0.5:.2f}"
        rows.append([rule, f"{score:.2f}", change, f"{min(changes):+.1f}", f"{cost:.2f}"])
    return tabulate(
        rows, ["Each run chooses among", "Score", "Change", "Worst cell", "Time"], "github", disable_numparse=True
    )


if __name__ == "__main__":
    (home := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    work = [(home, *cell, number) for number in NUMBERS for cell in CELLS if not path_of(home, *cell, number).exists()]
    with get_context("spawn").Pool() as pool:
        pool.starmap(search, work, chunksize=1)
    print(table(home))
