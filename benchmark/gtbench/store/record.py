"""Record format 2: one typed, validated line for each fit. Scores are fractions."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gtbench._files import digest
from gtbench.protocol.protocol import Count, Value

FORMAT = 2
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]
Settings = dict[str, Value]


class Line(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    """A line of a store's file."""


class Merit(Struct, frozen=True, array_like=True):
    """What fits and epochs are ranked by."""

    score: Share
    loss: Amount

    @property
    def rank(self) -> tuple[float, float]:
        """Larger is better, and ties go to the lower loss."""
        return self.score, -self.loss


class Scores(Struct, frozen=True):
    accuracy: Share
    macro_f1: Share
    roc_auc: Share
    loss: Amount

    def merit(self, metric: str) -> Merit:
        return Merit(getattr(self, metric), self.loss)


class Point(Struct, frozen=True, array_like=True):
    """Of a learning curve. A model's own `step` may report no loss, and a stage that keeps its last epoch no score."""

    epoch: Count
    training_loss: float | None
    validation_score: Share | None
    validation_loss: Amount | None


class Environment(Line, frozen=True):
    """Where fits ran. It is written once in a file, and its records name it."""

    machine: str
    device: str = "cpu"
    versions: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def name(self) -> str:
        return digest([self.machine, self.device, self.versions])[:8]


class _Record(Line, frozen=True, kw_only=True):
    key: str
    number: Count
    config: Settings
    environment: str


class Failure(_Record, frozen=True, kw_only=True):
    of: Literal["trial", "run"]
    error: str
    frames: tuple[str, ...] = ()  # the end of the traceback


class _Finished(_Record, frozen=True, kw_only=True):
    epochs: Count
    best_epoch: Count
    hit_limit: bool = False
    seconds: Amount
    preprocessing_seconds: Amount
    speed: Amount | None = None  # of the processor, against the reference core; None on a GPU
    memory_mb: Count
    parameters: Count


class Trial(_Finished, frozen=True, kw_only=True):
    objective: Merit
    rungs: dict[int, Merit] = msgspec.field(default_factory=dict)  # the objective at each rung that it reached
    cut: bool = False


class Run(_Finished, frozen=True, kw_only=True):
    split_hash: str
    validation: Scores
    test: Scores
    largest_class: Share  # of the test nodes
    test_classes: Count | None = None  # how many occur there
    output: str = ""
    test_by_output: dict[str, Scores] = msgspec.field(default_factory=dict)
    curve: tuple[Point, ...] = ()


Record = Trial | Run | Failure
