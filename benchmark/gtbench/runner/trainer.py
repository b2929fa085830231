"""The one trainer. It knows a model only through the contract."""

import copy
import random
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtbench._messages import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.model.config import BareConfig
from gtbench.model.model import Model, enter_stage, learns, named_outputs, run_epoch
from gtbench.model.stage import Stage
from gtbench.nn.graph import Graph
from gtbench.protocol.protocol import Training
from gtbench.runner.metrics import constant_loss, merit_of
from gtbench.store.record import Merit, Point


def build(
    model: type[Model],
    config: BareConfig,
    data: GraphData,
    train: np.ndarray,
    seed: int,
    device: str = "cpu",
    revision: str = "",
) -> Model:
    return build_on(Graph(data, train, getattr(config, "features", "raw"), device, revision), model, config, seed)


def build_on(graph: Graph, model: type[Model], config: BareConfig, seed: int) -> Model:
    for seed_generator in (torch.manual_seed, np.random.seed, random.seed):
        seed_generator(seed)
    return model(graph, config).to(graph.device)


@torch.no_grad()
def predict(model: Model, nodes: np.ndarray) -> dict[str, Tensor]:
    """Each output's logits, in evaluation mode."""
    model.eval()
    batches = torch.tensor(nodes, device=model.graph.device).split(model.batch_size or max(1, len(nodes)))
    parts = [named_outputs(model(batch)) for batch in batches]
    outputs = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    for logits in outputs.values():
        if logits.shape != (expected := (len(nodes), model.graph.num_classes)):
            raise GtbenchError(
                f"forward(nodes) must return one row for each node: {expected}, not {tuple(logits.shape)}"
            )
        if not logits.isfinite().all():
            raise GtbenchError("diverged: the logits are not finite")
    return outputs


@dataclass(frozen=True)
class Checkpoint:
    epoch: int  # counted over all stages
    stage: str
    output: str  # the one that validation chose
    merit: Merit
    weights: dict[str, Any]


class Trainer:
    """Trains a model's stages in turn, and leaves it with the weights that the last one kept."""

    def __init__(self, model: Model, nodes: np.ndarray, labels: np.ndarray, metric: str, rules: Training) -> None:
        """`nodes` and `labels` are for validation."""
        self.model, self._nodes, self._labels, self._metric, self._rules = model, nodes, labels, metric, rules
        self.epochs, self.hit_limit, self.cut = 0, False, False
        self.curve: list[Point] = []
        self._best: Checkpoint | None = None
        self._lowest_loss, self._constant_loss = np.inf, constant_loss(labels)

    @property
    def status(self) -> str:
        best = self._best and f", best validation score {100 * self._best.merit.score:.2f} at epoch {self._best.epoch}"
        return f"epoch {self.epochs}{best or ''}"

    @property
    def _patience(self) -> int:
        """A flat curve before any learning is a slow start, and no sign of convergence."""
        has_started = self._lowest_loss < self._constant_loss
        return self._rules.patience if has_started else max(self._rules.patience, self._rules.starting_patience)

    def train(
        self,
        checks: Collection[int] = (),
        passes: Callable[[int], bool] = lambda epoch: True,
        after_epoch: Callable[[], None] = lambda: None,
    ) -> Checkpoint:
        """At each of the last stage's `checks`, `passes` may cut the fit."""
        stages = list(map(Stage.of, self.model.stages)) if learns(self.model) else []
        for number, stage in enumerate(stages, start=1):
            if stage.keep == "overall" and self.epochs:
                self._best = self.best
            else:
                self._best = None
            enter_stage(self.model, stage)
            self._train_stage(stage, checks if number == len(stages) else (), passes, after_epoch)
            if self._best is not None:
                self._load(self._best.weights, self._best.stage)
        return self.best

    def _train_stage(
        self, stage: Stage, checks: Collection[int], passes: Callable[[int], bool], after_epoch: Callable[[], None]
    ) -> None:
        """Stops once neither the validation score nor the loss has improved for the patience."""
        rules, length = self._rules, stage.length(self.model.config, self._rules.epochs)
        records: dict[str, np.ndarray] = {}  # each output's best score and best loss, from any epochs
        improved, self.hit_limit, stops_early = 0, False, stage.stops_early(self.model.config)
        for epoch in range(1, length + 1):
            loss = run_epoch(self.model)
            self.epochs += 1
            after_epoch()
            at_check = epoch in checks and epoch < length
            if stage.keep == "last":
                self.curve.append(Point(self.epochs, loss, None, None))
                self._best = None
            elif rules.validates(epoch) or at_check or epoch == length:
                merits = self.validate()
                leading = max(merits.values(), key=lambda merit: merit.rank)
                self.curve.append(Point(self.epochs, loss, leading.score, leading.loss))
                for name, merit in merits.items():
                    if name not in records or (merit.rank > records[name]).any():
                        records[name], improved = np.maximum(merit.rank, records.get(name, merit.rank)), epoch
                if stops_early and epoch - improved >= self._patience:
                    return
            if at_check and not passes(epoch):
                self.cut = True
                return
        self.hit_limit = stops_early and length == rules.epochs

    def validate(self) -> dict[str, Merit]:
        """Each output's merit. A new best is copied."""
        outputs = predict(self.model, self._nodes)
        merits = {name: merit_of(logits, self._labels, self._metric) for name, logits in outputs.items()}
        for name, merit in merits.items():
            self._lowest_loss = min(self._lowest_loss, merit.loss)
            if self._best is None or merit.rank > self._best.merit.rank:
                self._best = Checkpoint(self.epochs, self.model.stage, name, merit, self._weights())
        return merits

    @property
    def best(self) -> Checkpoint:
        """So far. Where no epoch has been validated, the present one is."""
        if self._best is None:
            self.validate()
        assert self._best is not None
        return self._best

    @contextmanager
    def at_its_best(self) -> Iterator[Checkpoint]:
        best = self.best
        if best.epoch == self.epochs:
            yield best
            return
        live = self._weights(), self.model.stage
        self._load(best.weights, best.stage)
        yield best
        self._load(*live)

    def _weights(self) -> dict[str, Any]:
        weights = self.model.state_dict()
        for name, value in weights.items():
            weights[name] = value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
        return weights

    def _load(self, weights: dict[str, Any], stage: str) -> None:
        self.model.load_state_dict(weights)
        self.model.stage = stage
