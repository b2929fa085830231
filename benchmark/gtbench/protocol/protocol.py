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
METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "roc_auc": "ROC-AUC"}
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
    control_width: Positive | None = None  # only read from the plans of an earlier protocol


class Training(Rules, frozen=True):
    epochs: Positive
    patience: Positive
    # Validation follows each of a stage's first `validated_epochs`, and from then on every `stride`-th epoch.
    validated_epochs: Count = 0
    stride: Positive = 1
    # A run's patience, if longer, until its validation loss has once been below that of every constant answer.
    starting_patience: Count = 0

    @property
    def for_trials(self) -> "Training":
        """Most trials that do not start have bad settings, whereas a run's settings have been seen to learn."""
        return msgspec.structs.replace(self, starting_patience=0)

    def validates(self, epoch: int) -> bool:
        return epoch <= self.validated_epochs or epoch % self.stride == 0


class Tuner(Rules, frozen=True):
    cohort: Positive  # trials that are drawn together, and run side by side
    startup_trials: Count  # TPE draws at random until this many have finished
    rungs: tuple[Positive, ...] = ()
    reduction: Positive = 3  # one trial in this many passes a rung
    ordered: bool = True  # only read from the plans of an earlier protocol


class Overrides(Rules, frozen=True):
    """What the flags change of a profile."""

    trials: Count | None = None
    runs: Positive | None = None
    metric: str | None = None  # None is each dataset's own
    fixed_split: bool = False
    set: dict[str, Value] = msgspec.field(default_factory=dict)


class Protocol(Rules, frozen=True):
    """Cells share a table only if their protocols have one identity."""

    profile: str
    overrides: Overrides
    budgets: dict[str, Budget]  # with the overrides applied
    bounds: dict[str, Bound]
    training: Training
    tuner: Tuner

    @property
    def identity(self) -> str:
        """The hash of the content. Names and notes decide nothing, and are left out."""
        bounds = {role: (bound.low, bound.high) for role, bound in self.bounds.items()}
        flags = (self.overrides.metric, self.overrides.fixed_split, self.overrides.set)
        return digest(msgspec.to_builtins([REVISION, self.budgets, bounds, self.training, self.tuner, flags]))

    @property
    def label(self) -> str:
        """Its name for people, and that of its folder of reports."""
        flags = self.overrides
        words = [self.profile]
        words += [f"{name}{count}" for name in ("trials", "runs") if (count := getattr(flags, name)) is not None]
        words += [flags.metric] if flags.metric else []
        words += ["fixed"] if flags.fixed_split else []
        words += [f"set{digest({name: str(value) for name, value in flags.set.items()})[:8]}"] if flags.set else []
        return "-".join(words)

    def budget(self, split: str) -> Budget:
        """Label rates share the budget of given splits, so that all points of a curve have the same."""
        return self.budgets.get(split, self.budgets["given"])

    def bounds_for(self, split: str) -> dict[str, Bound]:
        cap = self.budget(split).width
        return {**self.bounds, **({"width": Bound(high=cap, note=f"width capped at {cap}")} if cap else {})}
