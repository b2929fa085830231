"""The contract between a model and the trainer."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gtbench.contract.config import Config
from gtbench.contract.study import Study
from gtbench.nn.graph import Graph


class Model(nn.Module):
    """A node classifier. A subclass that sets `name` is registered under it.

    It needs `name`, `starts`, a constructor and `forward`. All else is optional.
    """

    name: ClassVar[str]
    display: ClassVar[str] = ""  # in tables; the name if empty
    family: ClassVar[str] = "GNN"  # or "graph Transformer", or "control"
    citation: ClassVar[str] = ""
    departures: ClassVar[Sequence[str]] = ()  # from the original
    starts: ClassVar[Sequence[Config]]  # the first three trials
    studies: ClassVar[Sequence[Study]] = ()
    # Each stage gets a new optimiser and stops on its own. The next starts from its best epoch.
    stages: ClassVar[Sequence[str]] = ("main",)
    # Built-in models only: raised whenever results change. Any other model is identified by its code.
    _revision: ClassVar[int]
    # The same model as a competent user would write it, for `speed` and as an oracle.
    _plain: ClassVar[type["Model"] | None] = None

    batch_size: int | None = None  # training nodes an update; None is all of them

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__()
        self.graph = graph
        self.config = config
        self.stage = self.stages[-1]

    def forward(self, nodes: Tensor) -> Tensor | dict[str, Tensor]:
        """Logits for `nodes`: len(nodes) × classes. Validation chooses among several, given by name."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, nodes)")

    def loss(self, nodes: Tensor, labels: Tensor) -> Tensor:
        """The loss on a batch of training nodes. By default, the cross-entropy of each output, summed."""
        losses = [nn.functional.cross_entropy(logits, labels) for logits in named_outputs(self(nodes)).values()]
        return torch.stack(losses).sum()

    def parameter_groups(self) -> Iterable[Any]:
        """What the optimiser gets: parameters, or groups with their own `lr` and `weight_decay`."""
        return self.parameters()

    def optimizer(self) -> torch.optim.Optimizer:
        config = self.config
        return torch.optim.Adam(self.parameter_groups(), config.lr, weight_decay=config.weight_decay, fused=True)

    def schedule(self, update: int) -> float:
        """The factor on every learning rate at update 1, 2, … of a stage."""
        return 1.0

    @classmethod
    def _published(cls, dataset: str, split: str) -> Config | None:
        """The authors' own settings for this cell, if they gave any. Studies start from them; tuning never does."""
        return None

    @classmethod
    def _footnote(cls, config: Any, nodes: int) -> str | None:
        """How this configuration changes the model itself on a graph of this size."""
        return None


def named_outputs(output: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return output if isinstance(output, dict) else {"": output}
