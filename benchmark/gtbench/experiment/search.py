"""A cell's search space under a profile's bounds, and the tuner that draws from it."""

import statistics
from dataclasses import asdict, dataclass, replace
from typing import Any

from gtbench._files import digest
from gtbench._messages import GtbenchError
from gtbench.contract.config import Config, Setting, settings_of
from gtbench.experiment.profile import Bound
from gtbench.records.cell import Cell, Record

STARTS = 3
_TIE_BREAK = 1e-7


def clamped(config: Config, bounds: dict[str, Bound]) -> Config:
    roles = {name: declared.role for name, declared in settings_of(type(config)).items() if declared.role in bounds}
    return config._with({name: bounds[role].clamp(getattr(config, name)) for name, role in roles.items()})


def _bounded(declared: Setting, bound: Bound | None) -> Setting:
    if bound is None:
        return declared
    if declared.between is not None:
        return replace(declared, between=(bound.clamp(declared.between[0]), bound.clamp(declared.between[1])))
    return replace(declared, choices=tuple(dict.fromkeys(map(bound.clamp, declared.choices or ()))))


@dataclass(frozen=True)
class Search:
    starts: list[Config]
    space: dict[str, Setting]
    startup_trials: int
    prune_after: int | None

    @classmethod
    def of(
        cls,
        starts: list[Config],
        bounds: dict[str, Bound],
        fixed: dict[str, Any],
        startup_trials: int,
        prune_after: int | None = None,
    ) -> "Search":
        space = {
            name: _bounded(declared, bounds.get(declared.role))
            for name, declared in settings_of(type(starts[0])).items()
            if (declared.choices or declared.between) and name not in fixed
        }
        points = [clamped(start, bounds)._with(fixed) for start in starts[:STARTS]]
        return cls(points, space, startup_trials, prune_after)

    @property
    def content_hash(self) -> str:
        space = {name: [entry.choices, entry.between, entry.log] for name, entry in self.space.items()}
        return digest([list(map(asdict, self.starts)), space, self.startup_trials, self.prune_after])

    def next_config(self, cell: Cell, earlier: list[Record]) -> Config:
        """A starting point, or TPE's draw given the earlier trials.

        One seeded sampler cannot be resumed. So each trial rebuilds the study from the records, and seeds a new one.
        """
        if len(earlier) < len(self.starts):
            return self.starts[len(earlier)]
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        distributions = {name: self._distribution(name) for name in self.space}
        # Not from the graph's hash, which covers the test labels.
        seed = int(digest([cell.model, cell.split, len(earlier)])[:8], 16)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.startup_trials)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in earlier:
            if trial["status"] != "failed":
                score, loss = cell.objective(trial)
                inside = {name: value for name, value in trial["config"].items() if self._searches(name, value)}
                study.add_trial(
                    optuna.trial.create_trial(
                        params=inside,
                        distributions={name: distributions[name] for name in inside},
                        value=score + _TIE_BREAK * loss / (1 - loss),
                    )
                )
        for _ in range(100):  # a model may refuse a combination, such as a width that its heads do not divide
            try:
                return self.starts[0]._with(study.ask(distributions).params)
            except (GtbenchError, ValueError) as error:
                refusal = error
        raise GtbenchError(f"{cell.model} refused 100 draws from its own search space: {refusal}")

    def prune_below(self, earlier: list[Record]) -> dict[int, float]:
        """The median rule: at each epoch after the warm-up, the median of the finished trials' best scores so far."""
        complete = [trial for trial in earlier if trial["status"] == "complete"]
        if self.prune_after is None or len(complete) < self.startup_trials:
            return {}
        epochs = {epoch for trial in complete for epoch in trial["intermediate"] if int(epoch) >= self.prune_after}
        return {
            int(epoch): statistics.median(
                trial["intermediate"][epoch] for trial in complete if epoch in trial["intermediate"]
            )
            for epoch in epochs
        }

    def _searches(self, name: str, value: Any) -> bool:
        return name in self.space and self.space[name].searches(value)

    def _distribution(self, name: str) -> Any:
        from optuna import distributions

        declared = self.space[name]
        if declared.between is None:
            return distributions.CategoricalDistribution(declared.choices)
        if isinstance(getattr(self.starts[0], name), int):
            return distributions.IntDistribution(*map(int, declared.between), log=declared.log)
        return distributions.FloatDistribution(*declared.between, log=declared.log)
