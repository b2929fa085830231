"""What identifies a record, and how a cell's records are found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import msgspec
from msgspec import Struct

from gtbench._files import digest
from gtbench.protocol.protocol import REVISION, Count, Positive, Training
from gtbench.store.record import FORMAT, Failure, Record, Run, Settings, Trial

# By key. A key has several records if people made the same fit on different machines, and then merged their stores.
Records = Mapping[str, Sequence[Record]]
History = Sequence[Trial | Failure]


class Conditions(Struct, frozen=True, omit_defaults=True):
    """With a configuration and a run number, this is all that a result depends on."""

    model: str
    revision: str
    graph: str  # its content hash
    split: str
    fixed_split: bool
    metric: str
    epochs: Positive
    patience: Positive
    protocol: int  # the revision of the code that splits, trains and scores
    validated_epochs: Count = 0
    stride: Positive = 1
    official: str = ""  # the content hash of the graph with its official split, where that is a file of its own
    starting_patience: Count = 0

    @classmethod
    def of(cls, training: Training, **others: object) -> "Conditions":
        return msgspec.convert({**msgspec.structs.asdict(training), **others, "protocol": REVISION}, cls)

    @property
    def training(self) -> Training:
        return Training(self.epochs, self.patience, self.validated_epochs, self.stride, self.starting_patience)


class Cell(Struct, frozen=True, omit_defaults=True, dict=True):
    """The runs of one model on one graph and kind of split: tuned, or with a fixed configuration."""

    conditions: Conditions
    dataset: str
    runs: Positive
    trials: Count = 0
    search: str = ""  # the hash of the search space, the starting points and the tuner's settings
    cohort: Positive = 1
    config: Settings | None = None  # if it is not tuned. A variant has none until its base has been tuned.
    study: str = ""
    variant: str = ""
    reference: bool = False  # the variant that changes nothing
    tuned_base: bool = False
    notes: tuple[str, ...] = ()
    format: int = FORMAT
    starts: Count = 0  # format 1 alone

    @property
    def model(self) -> str:
        return self.conditions.model

    @property
    def split(self) -> str:
        return self.conditions.split

    @property
    def label(self) -> str:
        return cell_label(self.model, self.dataset, self.split, self.study, self.variant)

    @property
    def awaits_base(self) -> bool:
        return self.config is None and not self.trials

    @cached_property
    def _run_identity(self) -> str:
        return digest(msgspec.to_builtins(self.conditions))

    @cached_property
    def _trial_identity(self) -> str:
        rules = msgspec.structs.asdict(self.conditions.training.for_trials)
        return digest(msgspec.to_builtins(msgspec.structs.replace(self.conditions, **rules)))

    def cohort_keys(self, earlier: History) -> dict[int, str]:
        """By number, the trials that follow the finished cohorts.

        A key covers how the earlier trials ended, so a retried or differing trial never meets the other's successors.
        """
        numbers = range(len(earlier), min(len(earlier) + self.cohort, self.trials))
        if self.format == 1:
            failures = [trial.number for trial in earlier if isinstance(trial, Failure) and len(earlier) >= self.starts]
            return {number: digest([self._trial_identity, self.search, number, failures]) for number in numbers}
        # Each key covers the one before, so the last cohort stands for all of them.
        past = digest([[trial.key, outcome(trial)] for trial in earlier[-self.cohort :]])
        return {number: digest([self._trial_identity, self.search, number, past]) for number in numbers}

    def run_key(self, config: Settings, number: int) -> str:
        return digest([self._run_identity, config, number])

    def progress(self, records: Records) -> "Progress":
        """Of the ways through merged records, the one that has come furthest."""
        return min(self._ways(records, []), key=lambda progress: progress.missing)

    def _ways(self, records: Records, earlier: list[Trial | Failure]) -> Iterator["Progress"]:
        keys = self.cohort_keys(earlier).values()
        found = [[one for one in records.get(key, ()) if not isinstance(one, Run)] for key in keys]
        if found and all(found):
            for cohort in product(*found):
                yield from self._ways(records, [*earlier, *cohort])
            return
        config, uncut = self.config, [trial for trial in earlier if isinstance(trial, Trial) and not trial.cut]
        if uncut and not found:
            config = max(uncut, key=lambda trial: trial.objective.rank).config
        run_keys = [] if config is None else [self.run_key(config, number) for number in range(self.runs)]
        runs = [run for key in run_keys for run in records.get(key, ())[:1] if not isinstance(run, Trial)]
        yield Progress(self, earlier + [options[0] for options in found if options], len(earlier), config, runs)


@dataclass(frozen=True)
class Progress:
    """A cell's current records."""

    cell: Cell
    trials: list[Trial | Failure]
    settled: int  # how many of the trials belong to finished cohorts
    config: Settings | None  # None until tuning has chosen one
    runs: list[Run | Failure]

    @property
    def tuning_failed(self) -> bool:
        return self.config is None and 0 < self.cell.trials == len(self.trials)

    @property
    def missing(self) -> int:
        """Fits still to do."""
        return 0 if self.tuning_failed else self.cell.trials + self.cell.runs - len(self.trials) - len(self.runs)

    @property
    def failures(self) -> list[Failure]:
        """The failures that cost this cell a score."""
        return [fit for fit in (self.trials if self.tuning_failed else self.runs) if isinstance(fit, Failure)]

    def scores(self) -> list[float]:
        """The finished runs' test scores, in percent."""
        return [100 * getattr(run.test, self.cell.conditions.metric) for run in self.runs if isinstance(run, Run)]


def outcome(record: Record) -> object:
    """What repeats exactly when a fit is made again on the same machine."""
    if isinstance(record, Trial):
        return msgspec.to_builtins([record.config, record.objective, list(record.rungs.values()), record.cut])
    return msgspec.to_builtins([record.validation, record.test]) if isinstance(record, Run) else None


def cell_label(model: str, dataset: str, split: str, study: str = "", variant: str = "") -> str:
    return f"{model} on {dataset}, {split}" + (f", {study}: {variant}" if study else "")
