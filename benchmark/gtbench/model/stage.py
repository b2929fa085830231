"""Stages: the parts of a model's training, each with a new optimiser."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

from gtbench._messages import GtbenchError

Keep = Literal["best", "last", "overall"]


@dataclass(frozen=True)
class Stage:
    """A stage with its own length or its own rule for what it keeps. A plain name in `stages` is `Stage(name)`.

    Attributes:
        epochs: a number, or the name of the configuration's field that holds it. The protocol's limit still applies.
        keep: `best` stops on validation and keeps this stage's best epoch. `overall` lets the epoch that the stage
            before kept compete too. `last` trains all its epochs and keeps the last, whatever validation says.
        whole: true, or the name of a field that is, to train all its epochs and still keep the best.
    """

    name: str
    _: KW_ONLY
    epochs: int | str | None = None
    keep: Keep = "best"
    whole: bool | str = False

    def __post_init__(self) -> None:
        if self.keep not in get_args(Keep):
            raise GtbenchError(f"a stage keeps {', '.join(get_args(Keep))}; not {self.keep!r}")
        if not isinstance(self.epochs, str | None):
            self.length(None, 1)

    @classmethod
    def of(cls, stage: Stage | str) -> Stage:
        return stage if isinstance(stage, Stage) else cls(stage)

    def stops_early(self, config: object) -> bool:
        whole = getattr(config, self.whole, self.whole) if isinstance(self.whole, str) else self.whole
        if not isinstance(whole, bool):
            raise GtbenchError(f"whole, of the stage {self.name}, must be True, False or such a field, not {whole!r}")
        return not whole and self.keep != "last"

    def length(self, config: object, limit: int) -> int:
        epochs = getattr(config, self.epochs, self.epochs) if isinstance(self.epochs, str) else self.epochs
        if epochs is not None and (type(epochs) is not int or epochs < 0):
            raise GtbenchError(f"the epochs of {self.name} must be a whole number or a field with one, not {epochs!r}")
        return limit if epochs is None else min(epochs, limit)
