"""The protocol: all that decides a number, apart from the model and the graph."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gtbench._files import digest

Value = bool | int | float | str | None
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]

# Raise when a change to the code of splits, training or scoring changes results for all models.
REVISION = 1
METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
}
RANKING_METRICS = ("roc_auc", "average_precision")  # of probabilities, where the others are of classes
# Recorded beside them. Less is better, and neither selects.
LOSSES = {"log_loss": "log-loss", "calibration_error": "calibration error"}
SMALL_GRAPH = 4000  # nodes
# What `--set` takes for the values that are not numbers or text.
WORDS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False, "none": None}


class Rules(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults stay out of the hash, so that a new field does not rename every protocol."""


class Bound(Rules, frozen=True):
    """On every field, of any model, that declares one role."""

    low: float | None = None
    high: float | None = None
    note: str = ""

    def clamp(self, value: float) -> float:
        value = value if self.low is None else max(value, self.low)
        return value if self.high is None else min(value, self.high)


class Budget(Rules, frozen=True):
    trials: Count
    runs: Positive
    width: Positive | None = None
    large_runs: Positive | None = None  # in place of `runs`, on a graph that is not small
    runs_on: dict[str, Positive] = msgspec.field(default_factory=dict)  # in place of both, by dataset


class Training(Rules, frozen=True):
    epochs: Positive
    patience: Positive
    # Validation follows each of a stage's first `validated_epochs`, and from then on every `stride`-th epoch.
    validated_epochs: Count = 0
    stride: Positive = 1
    # A run's patience, if longer, until its validation loss has once been below that of every constant answer.
    starting_patience: Count = 0

    def validates(self, epoch: int) -> bool:
        return epoch <= self.validated_epochs or epoch % self.stride == 0


class SearchRules(Rules, frozen=True):
    """Of the search that each run has."""

    starts: Positive  # trials before the first draw
    uncut: Positive  # trials that must have finished before any is cut
    checks: tuple[Positive, ...] = ()  # epochs at which a trial below the median is cut


class Tuner(Rules, frozen=True):
    """Of one search that all of a cell's runs share."""

    cohort: Positive  # trials that are drawn together
    startup_trials: Count  # TPE draws at random until this many have finished
    rungs: tuple[Positive, ...] = ()
    reduction: Positive = 3  # one trial in this many passes a rung


class Overrides(Rules, frozen=True):
    """What the flags change of a profile."""

    trials: Count | None = None
    runs: Positive | None = None
    metric: str | None = None  # None is each dataset's own
    fixed_split: bool = False
    set: dict[str, Value] = msgspec.field(default_factory=dict)

    def label(self, profile: str) -> str:
        """A protocol's name for people, and that of its folder of reports."""
        words = [profile]
        words += [f"{name}{count}" for name in ("trials", "runs") if (count := getattr(self, name)) is not None]
        words += [self.metric] if self.metric else []
        words += ["fixed"] if self.fixed_split else []
        words += [f"set{digest({name: str(value) for name, value in self.set.items()})[:8]}"] if self.set else []
        return "-".join(words)


class Protocol(Rules, frozen=True):
    """Cells share a table only if their protocols have one identity."""

    profile: str
    overrides: Overrides
    budgets: dict[str, Budget]  # with `--trials` applied
    bounds: dict[str, Bound]
    training: Training
    search: SearchRules | None = None
    tuner: Tuner | None = None

    @property
    def identity(self) -> str:
        """The hash of the content. Names, notes and the number of runs change no run, and are left out."""
        budgets = {split: (budget.trials, budget.width) for split, budget in self.budgets.items()}
        bounds = {role: (bound.low, bound.high) for role, bound in self.bounds.items()}
        flags = (self.overrides.metric, self.overrides.fixed_split, self.overrides.set)
        rules = self.training, self.tuner or self.search
        return digest(msgspec.to_builtins([REVISION, budgets, bounds, *rules, flags]))

    @property
    def label(self) -> str:
        return self.overrides.label(self.profile)

    def runs(self, split: str, dataset: str, nodes: int | None) -> int:
        budget = self.budget(split)
        by_size = budget.large_runs if (nodes or 0) > SMALL_GRAPH else None
        return self.overrides.runs or budget.runs_on.get(dataset) or by_size or budget.runs

    def budget(self, split: str) -> Budget:
        """Label rates share the budget of given splits, so that all points of a curve have the same."""
        return self.budgets.get(split, self.budgets["given"])

    def bounds_for(self, split: str) -> dict[str, Bound]:
        cap = self.budget(split).width
        return {**self.bounds, **({"width": Bound(high=cap, note=f"width capped at {cap}")} if cap else {})}
