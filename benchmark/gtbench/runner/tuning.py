"""A run's search: the starts, then Optuna's draws. It sees validation scores and nothing else."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from gtbench._messages import GtbenchError
from gtbench.model.config import BareConfig, Setting
from gtbench.protocol.protocol import SearchRules
from gtbench.runner.fit import Passes
from gtbench.runner.job import Tell, Trials
from gtbench.runner.search import Search
from gtbench.store.record import Merit, Trial

_DIGITS = 3  # processors differ in a draw's last digits
ATTEMPTS, _GUIDED_ATTEMPTS = 100, 5
_TIE_BREAK = 1e-7


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Those that did not fail, from the best down. A tie goes to the earlier."""
    scored = [(trial.objective.rank, trial) for trial in trials if trial.objective]
    return [trial for _, trial in sorted(scored, key=lambda pair: pair[0], reverse=True)]


def tune(
    search: Search,
    rules: SearchRules,
    count: int,
    seed: int,
    earlier: Trials,
    fit: Callable[[BareConfig, Passes], Trial],
    tell: Tell,
) -> Trials:
    """The study is asked for `earlier` trials too, so that it ends as an unbroken one. A small space ends it early."""
    import optuna
    from optuna.trial import TrialState

    pruner = optuna.pruners.MedianPruner(n_startup_trials=rules.uncut)
    study, trials = new_study(seed, startup=1, pruner=pruner), list[Trial]()
    while len(trials) < count and (drawn := _ask(study, search, trials)):
        (asked, config), reported = drawn, set[int]()

        def passes(epoch: int, merit: Merit, asked: Any = asked, reported: set[int] = reported) -> bool:
            if epoch not in reported:
                reported.add(epoch)
                asked.report(one_number(merit), epoch)
            return not asked.should_prune()

        if earlier and earlier[0].config == config._values():
            trial, earlier = earlier[0], earlier[1:]
            trials.append(trial)
        else:
            trial, earlier = fit(config, passes), ()
            trials.append(trial)
            tell(tuple(trials))
        # One that stopped by itself before a check would have had its final objective there.
        for epoch in trial.checks if trial.cut else rules.checks:
            if merit := trial.checks.get(epoch, trial.objective) if trial.objective else None:
                passes(epoch, merit)
        if trial.objective and not trial.cut:
            study.tell(asked, one_number(trial.objective))
        else:
            study.tell(asked, state=TrialState.PRUNED if trial.cut else TrialState.FAIL)
    return tuple(trials)


def _ask(study: Any, search: Search, trials: list[Trial]) -> tuple[Any, BareConfig] | None:
    import optuna

    axes = axes_of(search)
    distributions = {name: axis.distribution for name, axis in axes.items()}
    if len(trials) < len(search.starts):
        study.enqueue_trial(positions(axes, (start := search.starts[len(trials)])._values()))
        return study.ask(distributions), start
    uniform = optuna.create_study(sampler=optuna.samplers.RandomSampler(len(trials)))
    for attempt in range(ATTEMPTS if axes else 0):
        if attempt >= _GUIDED_ATTEMPTS:  # among few choices, TPE keeps coming back to the best
            study.enqueue_trial(uniform.ask(distributions).params)
        asked = study.ask(distributions)
        config = drawn_config(search, axes, asked.params)
        if config and config._values() not in [trial.config for trial in trials]:
            return asked, config
        study.tell(asked, state=optuna.trial.TrialState.FAIL)
    return None


def new_study(seed: int, startup: int, pruner: Any = None, constant_liar: bool = False) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Every setting that shapes a draw is passed, since Optuna's defaults have changed between versions.
    shape = {"n_ei_candidates": 24, "multivariate": True, "group": False, "constant_liar": constant_liar}
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=startup, **shape)
    return optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)


def one_number(merit: Merit) -> float:
    return merit.score - _TIE_BREAK * merit.loss / (1 + merit.loss)


@dataclass(frozen=True)
class Axis:
    """One field as TPE sees it. Numeric choices become their positions in order, so that neighbours share evidence."""

    declared: Setting
    distribution: Any
    ordered: list[Any] | None = None

    @classmethod
    def of(cls, declared: Setting, whole: bool) -> Axis:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        if declared.between is not None:
            if whole:
                return cls(declared, IntDistribution(*map(int, declared.between), log=declared.log))
            return cls(declared, FloatDistribution(*declared.between, log=declared.log))
        choices = declared.choices or ()
        if all(type(choice) in (int, float) for choice in choices):
            return cls(declared, IntDistribution(0, len(choices) - 1), sorted(choices))
        return cls(declared, CategoricalDistribution(choices))

    def value(self, position: Any) -> Any:
        if self.ordered is not None:
            return self.ordered[position]
        if self.declared.between is None or not isinstance(position, float):
            return position
        low, high = self.declared.between
        # A narrow range far from zero, such as 0.99 to 0.999, needs more digits to keep its steps.
        extra = max(0, int(math.log10(abs(position) / (high - low)))) if position and high > low else 0
        return min(max(float(f"{position:.{_DIGITS + extra}g}"), low), high)


def axes_of(search: Search) -> dict[str, Axis]:
    return {name: Axis.of(one, isinstance(getattr(search.starts[0], name), int)) for name, one in search.space.items()}


def positions(axes: dict[str, Axis], config: dict[str, Any]) -> dict[str, Any]:
    """Of the fields that lie in the space."""
    inside = {name: axis for name, axis in axes.items() if name in config and axis.declared.searches(config[name])}
    return {name: axis.ordered.index(config[name]) if axis.ordered else config[name] for name, axis in inside.items()}


def drawn_config(search: Search, axes: dict[str, Axis], drawn: dict[str, Any]) -> BareConfig | None:
    try:
        return search.starts[0]._with({name: axis.value(drawn[name]) for name, axis in axes.items()})
    except GtbenchError, ValueError:  # such as a width that the heads do not divide
        return None
