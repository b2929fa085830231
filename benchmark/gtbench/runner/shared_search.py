"""The search of the profile `cpu`: one for all of a cell's runs, on a split of its own. The first run makes it.

Its nodes are test nodes in most runs. It serves to compare a new model with the records that were made this way.
"""

import math
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from gtbench._files import digest
from gtbench.data.graph import GraphData
from gtbench.data.splits import Split, _generator, _rounded, _shuffled_classes, evaluation_split
from gtbench.model.config import BareConfig
from gtbench.protocol.protocol import Tuner
from gtbench.protocol.splits import SplitKind
from gtbench.runner.fit import Fitter
from gtbench.runner.job import Trials
from gtbench.runner.metrics import merit_of, rounded
from gtbench.runner.search import Search
from gtbench.runner.trainer import Trainer, predict
from gtbench.runner.tuning import ATTEMPTS, axes_of, drawn_config, new_study, one_number, positions, ranked
from gtbench.store.record import Cell, Merit, Run, Settings
from gtbench.store.store import Store

_TRIAL_SEED, _TUNING_SPLIT = 1_000_000, -1
_TRIAL_PERCENTAGE = 10  # a smaller validation set cannot rank configurations, so this many further nodes score a trial


def recorded_runs(store: Store, cell: Cell) -> dict[int, Run]:
    """A built-in model's records stand, though its starts and its space have moved on."""
    listed = store.listed(cell) if cell.model.builtin else None
    runs = {number: run for number, run in listed.runs.items() if run.tuned} if listed else {}
    is_whole = all(number in runs for number in range(cell.runs))
    return runs if listed and (is_whole or listed.cell.identity[0] == cell.conditions) else {}


def choose(tuner: Tuner, search: Search, own: Fitter) -> tuple[Trials, Settings | None]:
    """The trials, and the best configuration. A cohort depends on the finished cohorts alone."""
    job, data, rules = own.job, own.data, own.job.cell.conditions
    cell = msgspec.structs.replace(job.cell, conditions=msgspec.structs.replace(rules, starting_patience=0))
    split = tuning_split(data, rules.split, rules.fixed_split)
    fitter = _TrialFitter(replace(job, cell=cell), own.model_class, data, split, own.device, own.watcher, _TRIAL_SEED)
    seed = [rules.model, rules.split, *map(int, data.features.shape), int(data.adjacency.nnz)]
    trials = job.earlier[: cell.trials]
    while (number := len(trials)) < cell.trials:
        settled = trials[: number - number % tuner.cohort]
        bars, config = _bars(tuner, settled), search.starts[number] if number < len(search.starts) else None
        config = config or _draw(tuner, search, trials, len(settled), int(digest([seed, number])[:8], 16))

        def passes(rung: int, merit: Merit, bars: dict[int, Merit] = bars) -> bool:
            return merit.rank >= bars.get(rung, merit).rank

        trials = (*trials, fitter.attempt(config, passes)[0])
        own.watcher.finished(trials)
    return trials, next((trial.config for trial in ranked(trials) if not trial.cut), None)


class _TrialFitter(Fitter):
    @property
    def checks(self) -> tuple[int, ...]:
        protocol = self.job.cell.protocol.content
        return protocol.tuner.rungs if protocol and protocol.tuner else ()

    def objective(self, trainer: Trainer) -> Merit:
        with trainer.at_its_best() as best:
            logits = predict(trainer.model, self.split.test)[best.output]
        return rounded(merit_of(logits, self.data.labels[self.split.test], self.job.cell.conditions.metric))


def _bars(tuner: Tuner, earlier: Trials) -> dict[int, Merit]:
    """By rung, the worst objective that passes: the last of the earlier trials' top share."""
    found = {}
    for rung in tuner.rungs:
        reached = (one.checks.get(rung, one.objective) for one in ranked(earlier) if rung in one.checks or not one.cut)
        if merits := sorted(filter(None, reached), key=lambda merit: merit.rank, reverse=True):
            found[rung] = merits[math.ceil(len(merits) / tuner.reduction) - 1]
    return found


def _draw(tuner: Tuner, search: Search, trials: Trials, settled: int, seed: int) -> BareConfig:
    from optuna.trial import TrialState, create_trial

    study, axes, repeated = new_study(seed, tuner.startup_trials, constant_liar=True), axes_of(search), search.starts[0]
    for number, trial in enumerate(trials):
        results: dict[str, Any] = {"state": TrialState.RUNNING}  # TPE counts these as bad, which spreads a cohort out
        if number < settled:
            if not trial.objective:
                continue
            ending = {"state": TrialState.PRUNED} if trial.cut else {"value": one_number(trial.objective)}
            results = {"intermediate_values": {rung: one_number(one) for rung, one in trial.checks.items()}, **ending}
        inside = positions(axes, trial.config)
        study.add_trial(create_trial(params=inside, distributions={n: axes[n].distribution for n in inside}, **results))
    for _ in range(ATTEMPTS):
        if config := drawn_config(search, axes, study.ask({n: axis.distribution for n, axis in axes.items()}).params):
            if config._values() not in [trial.config for trial in trials]:
                return config
            repeated = config
    return repeated  # a small space has run out


def tuning_split(graph: GraphData, kind: str, fixed: bool) -> Split:
    """Its `test` nodes give a trial its objective, and are none of the split's own test nodes."""
    split = evaluation_split(graph, kind, 0 if fixed or kind == "given" else _TUNING_SPLIT)
    if kind == "given" and not fixed and len(graph.given) > 1:
        known = _generator(kind, _TUNING_SPLIT).permutation(np.union1d(split.train, split.validation))
        train, validation = map(np.sort, np.split(known, [len(split.train)]))
        return Split(train, validation, validation)
    percentages = SplitKind.of(kind).percentages
    if fixed or percentages is None or percentages[1] >= _TRIAL_PERCENTAGE:
        return Split(split.train, split.validation, split.validation)
    scored = [
        members[np.isin(members, split.test)][: max(1, _rounded(_TRIAL_PERCENTAGE / 100 * len(members)))]
        for members in _shuffled_classes(graph, kind, _TUNING_SPLIT)
    ]
    return Split(split.train, split.validation, np.sort(np.concatenate(scored)))
