"""Which of a protocol's cells are meant. A selection changes no number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Selection:
    """None is the profile's choice."""

    models: Sequence[Any] | None = None
    datasets: Sequence[Any] | None = None
    splits: Sequence[str] | None = None
    studies: Sequence[str] | None = None
    plugins: Sequence[str | Path] = ()
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # each field's values
    perturb: Mapping[str, Sequence[float]] = field(default_factory=dict)  # each kind's levels

    @property
    def narrows(self) -> bool:
        return any(value is not None for value in (self.models, self.datasets, self.splits, self.studies))
