"""A run as it goes to a worker, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtbench.data.cache import Arrays
from gtbench.data.graph import GraphData
from gtbench.data.shared import GraphReference
from gtbench.data.splits import Split, evaluation_split
from gtbench.model.registry import Registered
from gtbench.store.record import Cell, Conditions, Environment, Run, Settings, Trial

Trials = tuple[Trial, ...]
Tell = Callable[[Trials], None]  # gets a run's trials so far, after each


def split_of(data: GraphData, conditions: Conditions, number: int) -> Split:
    return evaluation_split(data, conditions.split, 0 if conditions.fixed_split else number)


@dataclass(frozen=True)
class Job:
    cell: Cell
    number: int
    model: Registered
    graph: GraphReference
    config: Settings | None = None  # the one to train; None is a search
    fixed: Settings = field(default_factory=dict)  # fields that the search leaves alone
    earlier: Trials = ()  # need not be trained again
    keeps_model: bool = False

    def split(self, data: GraphData) -> Split:
        return split_of(data, self.cell.conditions, self.number)

    def failed(self, error: str) -> Outcome:
        return Outcome(Run(self.cell, self.number, Environment(), self.failure(error), self.earlier))

    def failure(self, error: str, config: Settings | None = None, **details: Any) -> Trial:
        config = config or self.config or {}
        return Trial(self.cell.conditions.key(config, self.number), config, error=error, **details)


@dataclass(frozen=True)
class Outputs:
    """A trained model, beside its record."""

    logits: np.ndarray  # of all nodes
    state: dict[str, Any]
    stage: str
    output: str


@dataclass(frozen=True)
class Outcome:
    run: Run
    predictions: Arrays | None = None
    outputs: Outputs | None = None
