"""What identifies a record, and how a cell's records are found. The planner and the report share this."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from gtbench._files import digest

Record = dict[str, Any]

FORMAT = 1
# Raise when a change to splits, training or scoring changes results for all models.
PROTOCOL = 1
METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "roc_auc": "ROC-AUC"}


@dataclass(frozen=True)
class Conditions:
    """With a configuration and a run number, this is all that a result depends on."""

    model: str
    revision: str
    graph: str  # its content hash
    split: str
    fixed_split: bool
    metric: str
    epochs: int
    patience: int
    protocol: int = PROTOCOL


@dataclass(frozen=True)
class Cell:
    """The runs of one model on one graph and kind of split: tuned, or with a fixed configuration."""

    conditions: Conditions
    dataset: str
    runs: int
    trials: int = 0
    search: str = ""  # the hash of the search space, the starting points and the sampler's settings
    starts: int = 0
    config: dict[str, Any] | None = None  # if it is not tuned
    study: str = ""
    variant: str = ""
    reference: bool = False  # the variant that changes nothing
    notes: list[str] = field(default_factory=list)

    @property
    def model(self) -> str:
        return self.conditions.model

    @property
    def split(self) -> str:
        return self.conditions.split

    @property
    def label(self) -> str:
        return f"{self.model} on {self.dataset}, {self.split}" + (f", {self.study}: {self.variant}" * bool(self.study))

    @cached_property
    def _identity(self) -> str:
        return digest(asdict(self.conditions))

    def trial_key(self, earlier: list[Record]) -> str:
        # A drawn trial depends on those before it, so retrying a failed one must not meet its old successors.
        drawn = len(earlier) >= self.starts
        failures = [trial["number"] for trial in earlier if drawn and trial["status"] == "failed"]
        return digest([self._identity, self.search, len(earlier), failures])

    def run_key(self, config: dict[str, Any], number: int) -> str:
        return digest([self._identity, config, number])

    def progress(self, records: Mapping[str, Record]) -> "Progress":
        trials: list[Record] = []
        while len(trials) < self.trials and (trial := records.get(self.trial_key(trials))):
            trials.append(trial)
        config = self.config
        complete = [trial for trial in trials if trial["status"] == "complete"]
        if complete and len(trials) == self.trials:
            config = max(complete, key=self.objective)["config"]
        keys = [self.run_key(config, number) for number in range(self.runs)] if config is not None else []
        return Progress(self, trials, config, [records[key] for key in keys if key in records])

    def objective(self, trial: Record) -> tuple[float, float]:
        """The validation score, with ties going to the lower loss."""
        return trial["objective"][self.conditions.metric], -trial["objective"]["loss"]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Cell":
        return cls(**{**values, "conditions": Conditions(**values["conditions"])})


@dataclass(frozen=True)
class Progress:
    """A cell's current records."""

    cell: Cell
    trials: list[Record]
    config: dict[str, Any] | None  # None until tuning has chosen one
    runs: list[Record]

    @property
    def tuning_failed(self) -> bool:
        return self.config is None and len(self.trials) == self.cell.trials

    @property
    def missing(self) -> int:
        """Fits still to do."""
        return 0 if self.tuning_failed else self.cell.trials + self.cell.runs - len(self.trials) - len(self.runs)

    @property
    def failures(self) -> list[Record]:
        """The failures that cost this cell a score."""
        return self.trials if self.tuning_failed else [run for run in self.runs if run["status"] == "failed"]

    @property
    def status(self) -> str:
        if self.failures:
            return "failed"
        return "complete" if not self.missing else "partial" if self.trials or self.runs else "not run"

    def scores(self, part: str = "test") -> dict[int, float]:
        """In percent, by run number."""
        metric = self.cell.conditions.metric
        return {run["number"]: 100 * run[part][metric] for run in self.runs if run["status"] == "complete"}
