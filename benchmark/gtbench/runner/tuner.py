"""The tuner: a cohort's configurations, and the bars that they must clear, as pure functions of the finished cohorts.

Optuna only draws. Its pruners depend on the order in which trials arrive, and one seeded sampler cannot be resumed,
so each draw rebuilds a study from the records and seeds a new sampler.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gtbench._files import digest
from gtbench._messages import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.model.config import BareConfig, Setting
from gtbench.protocol.protocol import Tuner
from gtbench.runner.search import Search
from gtbench.store.cell import History
from gtbench.store.record import Merit, Trial

# Processors differ in a draw's last digits, which would change the keys of its runs.
_DIGITS = 3
_ATTEMPTS = 100
_TIE_BREAK = 1e-7


def bars(tuner: Tuner, earlier: History) -> dict[int, Merit | None]:
    """By rung, the worst objective that passes: the last of the earlier trials' top share. None lets any pass."""
    found: dict[int, Merit | None] = {}
    for rung in tuner.rungs:
        # A trial that stopped by itself before a rung would have had its final objective there.
        merits = [
            trial.rungs.get(rung, trial.objective)
            for trial in earlier
            if isinstance(trial, Trial) and (rung in trial.rungs or not trial.cut)
        ]
        merits.sort(key=lambda merit: merit.rank, reverse=True)
        found[rung] = merits[math.ceil(len(merits) / tuner.reduction) - 1] if merits else None
    return found


def sampler_seed(model: str, split: str, graph: GraphData) -> Any:
    """The graph's sizes stand for it. Its hash covers the test labels, and its name is the user's choice."""
    return [model, split, *map(int, graph.features.shape), int(graph.adjacency.nnz)]


def next_cohort(tuner: Tuner, search: Search, earlier: History, seed: Any) -> list[BareConfig]:
    """The starting points, then draws."""
    cohort: list[BareConfig] = []
    for number in range(len(earlier), len(earlier) + tuner.cohort):
        if number < len(search.starts):
            cohort.append(search.starts[number])
        else:
            cohort.append(_draw(tuner, search, earlier, cohort, int(digest([seed, number])[:8], 16)))
    return cohort


def _draw(tuner: Tuner, search: Search, earlier: History, pending: Sequence[BareConfig], seed: int) -> BareConfig:
    base = search.starts[0]
    axes = {name: _Axis.of(declared, isinstance(getattr(base, name), int)) for name, declared in search.space.items()}
    study = _rebuilt_study(tuner, axes, earlier, pending, seed)
    tried = [trial.config for trial in earlier] + [config._values() for config in pending]
    repeated = refusal = None
    for _ in range(_ATTEMPTS):
        drawn = study.ask({name: axis.distribution for name, axis in axes.items()}).params
        try:
            config = base._with({name: axis.value(drawn[name]) for name, axis in axes.items()})
        except (GtbenchError, ValueError) as error:  # such as a width that the heads do not divide
            refusal = error
            continue
        if config._values() not in tried:
            return config
        repeated = config
    if repeated is None:
        raise GtbenchError(f"{type(base).__name__} refused {_ATTEMPTS} draws from its own search space: {refusal}")
    return repeated  # a small space has run out


def _rebuilt_study(
    tuner: Tuner, axes: dict[str, "_Axis"], earlier: History, pending: Sequence[BareConfig], seed: int
) -> Any:
    import optuna
    from optuna.trial import TrialState, create_trial

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Every setting that shapes a draw is passed, since Optuna's defaults have changed between versions.
    sampler = optuna.samplers.TPESampler(
        seed=seed,
        n_startup_trials=tuner.startup_trials,
        n_ei_candidates=24,
        multivariate=True,
        group=False,
        constant_liar=True,
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def add(config: dict[str, Any], state: Any, **results: Any) -> None:
        inside = {name: axis for name, axis in axes.items() if name in config and axis.declared.searches(config[name])}
        parameters = {name: axis.position(config[name]) for name, axis in inside.items()}
        distributions = {name: axis.distribution for name, axis in inside.items()}
        study.add_trial(create_trial(state=state, params=parameters, distributions=distributions, **results))

    for trial in earlier:
        if isinstance(trial, Trial):
            at_rungs = {rung: _one_number(merit) for rung, merit in trial.rungs.items()}
            if trial.cut:
                add(trial.config, TrialState.PRUNED, intermediate_values=at_rungs)
            else:
                add(trial.config, TrialState.COMPLETE, intermediate_values=at_rungs, value=_one_number(trial.objective))
    for config in pending:  # TPE counts these as bad, which spreads a cohort out
        add(config._values(), TrialState.RUNNING)
    return study


def _one_number(merit: Merit) -> float:
    return merit.score - _TIE_BREAK * merit.loss / (1 + merit.loss)


@dataclass(frozen=True)
class _Axis:
    """One field as TPE sees it. Numeric choices become their positions in order, so that neighbours share evidence."""

    declared: Setting
    distribution: Any
    ordered: list[Any] | None = None

    @classmethod
    def of(cls, declared: Setting, whole: bool) -> "_Axis":
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        if declared.between is not None:
            if whole:
                return cls(declared, IntDistribution(*map(int, declared.between), log=declared.log))
            return cls(declared, FloatDistribution(*declared.between, log=declared.log))
        choices = declared.choices or ()
        if all(type(choice) in (int, float) for choice in choices):
            return cls(declared, IntDistribution(0, len(choices) - 1), sorted(choices))
        return cls(declared, CategoricalDistribution(choices))

    def position(self, value: Any) -> Any:
        return value if self.ordered is None else self.ordered.index(value)

    def value(self, position: Any) -> Any:
        if self.ordered is not None:
            return self.ordered[position]
        if self.declared.between is None or not isinstance(position, float):
            return position
        low, high = self.declared.between
        # A narrow range far from zero, such as 0.99 to 0.999, needs more digits to keep its steps.
        extra = max(0, int(math.log10(abs(position) / (high - low)))) if position and high > low else 0
        return min(max(float(f"{position:.{_DIGITS + extra}g}"), low), high)
