"""The record of a run: one typed, validated line that says what it is. Scores are fractions."""

from functools import cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gtbench._files import digest
from gtbench.data.description import DatasetDescription
from gtbench.protocol.protocol import REVISION, Count, Positive, Training, Value
from gtbench.store.descriptions import ModelDescription, ProtocolDescription, StudyDescription

FORMAT = 3
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]
Settings = dict[str, Value]


class Merit(Struct, frozen=True, array_like=True):
    """What trials and epochs are ranked by."""

    score: Share
    loss: Amount

    @property
    def rank(self) -> tuple[float, float]:
        """Larger is better, and ties go to the lower loss."""
        return self.score, -self.loss


class Scores(Struct, frozen=True, omit_defaults=True):
    accuracy: Share
    macro_f1: Share
    roc_auc: Share
    loss: Amount  # the log-loss
    average_precision: Share | None = None
    calibration_error: Share | None = None

    def merit(self, metric: str) -> Merit:
        return Merit(getattr(self, metric), self.loss)


class Result(Struct, frozen=True):
    validation: Scores
    test: Scores


class Point(Struct, frozen=True, array_like=True):
    """Of a learning curve. A model's own `step` may report no loss, and a stage that keeps its last epoch no score."""

    epoch: Count
    training_loss: float | None
    validation_score: Share | None
    validation_loss: Amount | None


class Environment(Struct, frozen=True, omit_defaults=True):
    machine: str = ""
    device: str = "cpu"
    versions: dict[str, str] = msgspec.field(default_factory=dict)


class Conditions(Struct, frozen=True, omit_defaults=True):
    """With a configuration and a run's number, this is all that a fit depends on."""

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
    perturbation: str = ""  # of the graph, as KIND=LEVEL

    @classmethod
    def of(cls, training: Training, **others: object) -> Conditions:
        return msgspec.convert({**msgspec.structs.asdict(training), **others, "protocol": REVISION}, cls)

    @property
    def training(self) -> Training:
        return Training(self.epochs, self.patience, self.validated_epochs, self.stride, self.starting_patience)

    def key(self, config: Settings, number: int) -> str:
        return digest([_digest_of(self), config, number])


@cache
def _digest_of(conditions: Conditions) -> str:
    return digest(msgspec.to_builtins(conditions))


class Trial(Struct, frozen=True, omit_defaults=True):
    """One fit of one configuration. It has no test score."""

    key: str
    config: Settings
    objective: Merit | None = None  # on the validation nodes; None if it failed
    checks: dict[int, Merit] = msgspec.field(default_factory=dict)  # the objective wherever it could have been cut
    cut: bool = False
    error: str = ""
    frames: tuple[str, ...] = ()  # the end of the traceback
    epochs: Count = 0
    best_epoch: Count = 0
    hit_limit: bool = False
    seconds: Amount = 0
    preprocessing_seconds: Amount = 0
    machine: str = ""
    speed: Amount | None = None  # of the processor, against the reference core; None on a GPU
    memory_mb: Count = 0
    parameters: Count = 0
    reads: dict[str, str] = msgspec.field(default_factory=dict)  # the hash of each file that the model had read

    def __post_init__(self) -> None:
        if (self.objective is None) != bool(self.error):
            raise ValueError("a trial has either an objective or an error")


class Cell(Struct, frozen=True, omit_defaults=True):
    """One model, or one variant of it, on one graph and kind of split."""

    protocol: ProtocolDescription
    model: ModelDescription
    dataset: DatasetDescription
    conditions: Conditions
    runs: Positive  # how many the command asked for
    search: str  # the hash of the starts, the space and the search's rules; without a search, of the configuration
    trials: Count = 0
    shared_search: bool = False  # one search has chosen for all runs
    study: StudyDescription | None = None
    variant: str = ""
    tuned_base: bool = False
    notes: tuple[str, ...] = ()

    @property
    def split(self) -> str:
        return self.conditions.split

    @property
    def study_name(self) -> str:
        return self.study.name if self.study else ""

    @property
    def label(self) -> str:
        return cell_label(self.model.name, self.dataset.name, self.split, self.study_name, self.variant)

    @property
    def place(self) -> tuple[str, ...]:
        """Shared by a study's variants. A built-in model keeps its place when its revision rises."""
        revision = "" if self.model.builtin else self.model.revision
        graph = self.dataset.name, self.conditions.graph, self.split
        return self.protocol.identity, self.model.name, revision, *graph, self.study_name

    @property
    def identity(self) -> tuple[Conditions, str, int]:
        """Runs are averaged only if this is the same."""
        return self.conditions, self.search, self.trials

    def search_key(self, number: int) -> str:
        """The same at any number of trials, since a longer search begins with the shorter one."""
        return digest([_digest_of(self.conditions), self.search, number])


class Run(Struct, frozen=True, omit_defaults=True):
    cell: Cell
    number: Count
    environment: Environment
    fit: Trial  # the chosen one; in a failed run, the one that says why
    trials: tuple[Trial, ...] = ()
    tuned: Result | None = None
    default: Result | None = None  # the first start's
    ensemble: Result | None = None  # of the mean of the best three trials' probabilities
    split_hash: str = ""
    largest_class: Share = 0  # of the test nodes
    test_classes: Count | None = None  # how many occur there
    output: str = ""
    test_by_output: dict[str, Scores] = msgspec.field(default_factory=dict)
    curve: tuple[Point, ...] = ()
    predictions: str = ""  # a file, from the store's folder
    reference: bool = False  # it is a variant that changes nothing
    order: int = 0  # a counter, which says what came later without trusting anyone's clock

    def __post_init__(self) -> None:
        if (self.tuned is None) != bool(self.fit.error):
            raise ValueError("a run has either scores or an error")

    @property
    def reads(self) -> dict[str, str]:
        return {name: content for trial in (*self.trials, self.fit) for name, content in trial.reads.items()}

    @property
    def outcome(self) -> object:
        """What repeats exactly when it is made again on the same machine."""
        return self.tuned, self.reads, [(one.key, one.objective, one.error) for one in (self.fit, *self.trials)]


def cell_label(model: str, dataset: str, split: str, study: str = "", variant: str = "") -> str:
    return f"{model} on {dataset}, {split}" + (f", {study}: {variant}" if study else "")
