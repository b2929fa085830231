"""What the user asked for, checked; the protocol that it amounts to; and where its records and reports go."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gtbench._files import digest, shipped, write_text
from gtbench._messages import GtbenchError
from gtbench._names import normalise, resolve
from gtbench.experiment.profile import DEFAULT, Profile, load_profile
from gtbench.records.cell import METRICS
from gtbench.records.store import Store

SCRATCH = Path("gtbench-output")
SPLITS = ("dense", "sparse", "given")
_LISTS = ("models", "datasets", "splits", "studies", "plugins", "device")


@dataclass
class Options:
    """One field for each flag of the command line. None is the profile's choice."""

    models: Sequence[Any] | None = None
    datasets: Sequence[Any] | None = None
    splits: Sequence[str] | None = None
    studies: Sequence[str] | None = None
    plugins: Sequence[str | Path] = ()
    profile: str = DEFAULT
    trials: int | None = None
    runs: int | None = None
    fixed_split: bool = False
    set: Mapping[str, Any] = field(default_factory=dict)
    metric: str = "accuracy"
    jobs: int | None = None
    device: Sequence[str] = ("auto",)
    scheduler: str | None = None
    retry_failed: bool = False
    results: str | Path | None = None
    reports: str | Path | None = None

    def __post_init__(self) -> None:
        for name in _LISTS:
            if (value := getattr(self, name)) is not None and not isinstance(value, list | tuple):
                setattr(self, name, [value])
        for name, least in (("trials", 0), ("runs", 1), ("jobs", 1)):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < least):
                raise GtbenchError(f"{name} must be a whole number of at least {least}, not {value!r}")
        self.profile = load_profile(self.profile).name
        self.metric = resolve(self.metric, METRICS, "metric")
        if self.splits is not None:
            self.splits = list(dict.fromkeys(resolve(split, SPLITS, "split") for split in self.splits))
        if self.studies is not None and list(map(normalise, self.studies)) == ["none"]:
            self.studies = []
        for name in ("results", "reports"):
            if (folder := getattr(self, name)) is not None and Path(folder).is_file():
                raise GtbenchError(f"{folder} is a file, and {name} need a folder")

    @classmethod
    def from_arguments(cls, arguments: Namespace, **overrides: Any) -> "Options":
        given = {entry.name: getattr(arguments, entry.name, None) for entry in fields(cls)} | overrides
        return cls(**{name: value for name, value in given.items() if value is not None})

    @property
    def loaded_profile(self) -> Profile:
        return load_profile(self.profile)

    def protocol(self) -> dict[str, Any]:
        """All that must agree for two cells to share a table. What only restates the profile is left out."""
        budgets = self.loaded_profile.budgets.values()
        return {
            "profile": self.profile,
            "trials": None if all(budget.trials == self.trials for budget in budgets) else self.trials,
            "runs": None if all(budget.runs == self.runs for budget in budgets) else self.runs,
            "metric": self.metric,
            "fixed_split": self.fixed_split,
            "set": {name: str(value) for name, value in sorted(self.set.items())},
        }

    @property
    def label(self) -> str:
        """The protocol's name in the manifest, and that of its folder of reports."""
        protocol = self.protocol()
        words = [self.profile] + [
            f"{name}{protocol[name]}" for name in ("trials", "runs") if protocol[name] is not None
        ]
        words += [self.metric] * (self.metric != "accuracy") + ["fixed"] * self.fixed_split
        words += [f"set{digest(protocol['set'])[:8]}"] * bool(self.set)
        return "-".join(words)

    def open_store(self) -> Store:
        if self.results is not None:
            return Store([Path(self.results)])
        own = [] if self.label == DEFAULT else [SCRATCH / "results"]
        return Store([shipped("results"), Path("results"), *own])

    def reports_folder(self, partial: bool = False) -> Path:
        """Only the whole default store under the default protocol writes ./reports unasked."""
        if self.reports is not None:
            return Path(self.reports)
        if self.results is None and self.label == DEFAULT and not partial:
            return Path("reports")
        store = "" if self.results is None else f"{Path(self.results).resolve().name}-"
        return SCRATCH / "reports" / f"{store}{self.label}{'-selection' * partial}"


def keep_scratch_out_of_git(folder: Path) -> None:
    if folder.resolve().is_relative_to(SCRATCH.resolve()) and not (SCRATCH / ".gitignore").exists():
        write_text(SCRATCH / ".gitignore", "*\n")
