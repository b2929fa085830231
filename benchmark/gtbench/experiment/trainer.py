"""The one trainer. It knows a model only through the contract."""

import copy
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gtbench._messages import GtbenchError
from gtbench.contract.config import Config
from gtbench.contract.model import Model, named_outputs
from gtbench.data.graph import GraphData
from gtbench.experiment.metrics import score
from gtbench.nn.graph import Graph


@dataclass
class Outcome:
    """How training ended. The model holds the weights of the best epoch."""

    output: str = ""  # the one that validation chose
    epochs: int = 0  # over all stages
    best_epoch: int = 0
    hit_limit: bool = False  # in the last stage
    pruned: bool = False


def build(
    model: type[Model],
    config: Config,
    data: GraphData,
    train: np.ndarray,
    seed: int,
    device: str = "cpu",
    revision: str = "",
) -> Model:
    for seed_generator in (torch.manual_seed, np.random.seed, random.seed):
        seed_generator(seed)
    return model(Graph(data, train, config.features, device, revision), config).to(device)


class Updates:
    """One stage's optimiser and schedule."""

    def __init__(self, model: Model) -> None:
        self.model, self.optimizer, self.count = model, model.optimizer(), 0
        self.peaks = [group["lr"] for group in self.optimizer.param_groups]

    def run_epoch(self) -> None:
        model, nodes, labels = self.model, self.model.graph.train_nodes, self.model.graph.train_labels
        model.train()
        batches: list[Tensor | slice] = [slice(None)]
        if model.batch_size and model.batch_size < len(nodes):
            batches = list(torch.randperm(len(nodes)).to(nodes.device).split(model.batch_size))
        for batch in batches:
            self.count += 1
            for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
                group["lr"] = peak * model.schedule(self.count)
            self.optimizer.zero_grad()
            loss = model.loss(nodes[batch], labels[batch])
            if not loss.isfinite():
                raise GtbenchError(f"diverged: the training loss is {loss.item()} at update {self.count}")
            loss.backward()
            self.optimizer.step()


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


def train(
    model: Model,
    validation: np.ndarray,
    labels: np.ndarray,
    *,
    metric: str,
    epochs: int,
    patience: int,
    after_epoch: Callable[[int, float], bool] = lambda epoch, best: False,
) -> Outcome:
    """Train every stage until neither the validation score nor the loss has improved for `patience` epochs.

    `labels` are the validation nodes'. `after_epoch` gets the stage's epoch and best score, and may prune the fit.
    """
    outcome = Outcome()
    for stage in model.stages:
        model.stage = stage
        updates, best, waited = Updates(model), (-math.inf, -math.inf), 0
        records: dict[str, np.ndarray] = {}  # each output's best score and best loss, from any epochs
        for epoch in range(1, epochs + 1):
            updates.run_epoch()
            outcome.epochs += 1
            waited += 1
            for name, logits in predict(model, validation).items():
                scores = score(logits, labels, (metric,))
                merit = (scores[metric], -scores["loss"])
                if name not in records or (merit > records[name]).any():
                    records[name], waited = np.maximum(merit, records.get(name, merit)), 0
                if merit > best:
                    best, weights = merit, copy.deepcopy(model.state_dict())
                    outcome.output, outcome.best_epoch = name, outcome.epochs
            outcome.pruned = after_epoch(epoch, best[0])
            if waited >= patience or outcome.pruned:
                break
        outcome.hit_limit = waited < patience and not outcome.pruned
        model.load_state_dict(weights)
    return outcome
