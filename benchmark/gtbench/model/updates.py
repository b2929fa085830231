"""Training by gradient: what an epoch is, unless a model defines its own."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from gtbench._messages import GtbenchError

if TYPE_CHECKING:
    from gtbench.model.model import Model


class Updates:
    """One stage's optimiser and schedule."""

    def __init__(self, model: Model) -> None:
        self.optimizer, self.count = model.optimizer(), 0
        self.peaks = [group["lr"] for group in self.optimizer.param_groups]

    def run_epoch(self, model: Model) -> float:
        """One pass over the training nodes. Returns the batches' mean loss."""
        nodes, labels = model.graph.train_nodes, model.graph.train_labels
        batches: list[Tensor | slice] = [slice(None)]
        if model.batch_size and model.batch_size < len(nodes):
            batches = list((order := torch.randperm(len(nodes)).to(nodes.device)).split(model.batch_size))
            # Batch normalisation has no statistics for one node.
            if len(nodes) % model.batch_size == 1 and any(isinstance(one, _BatchNorm) for one in model.modules()):
                batches[-2:] = [order[-model.batch_size - 1 :]]
        total = 0.0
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
            total += loss.item()
        return total / len(batches)
