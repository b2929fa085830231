"""The contract between a model and the trainer."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import MethodType
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gtbench._messages import GtbenchError
from gtbench.model import classes
from gtbench.model.config import BareConfig
from gtbench.model.stage import Stage
from gtbench.model.study import Study
from gtbench.model.updates import Updates
from gtbench.nn.graph import Graph


class _ForOverrides:
    """A method that only an override sees, through `super()`. Any other model may give a layer or a weight its name."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Model | None, owner: type) -> Any:
        if model is None:
            return self
        if not has_own_step(type(model)):
            raise AttributeError  # torch then looks among the layers and weights
        return MethodType(self._method, model)


class Model(nn.Module):
    """A node classifier. A subclass that sets `name` is registered under it.

    It needs `name`, `starts`, a constructor and `forward`. All else is optional.
    """

    name: ClassVar[str]
    display: ClassVar[str] = ""  # in tables; the name if empty
    family: ClassVar[str] = "GNN"  # or "graph Transformer", or "control"
    citation: ClassVar[str] = ""
    departures: ClassVar[Sequence[str]] = ()  # from the original
    starts: ClassVar[Sequence[BareConfig]]  # the first trials, from one to five; the first is its default
    studies: ClassVar[Sequence[Study]] = ()
    stages: ClassVar[Sequence[str | Stage]] = ("main",)  # each starts from the epoch that the one before kept
    required_packages: ClassVar[Sequence[str]] = ()  # without one of these, the model is left out with a notice
    # Raised whenever a built-in model's results change. Any other model is identified by its code.
    revision: ClassVar[int]
    # The same model as a competent user would write it, which `speed` times beside it.
    plain_form: ClassVar[type[Model] | None] = None
    # The same with every option that its library has for speed. `speed` takes the fastest of these.
    stock_forms: ClassVar[Sequence[type[Model]]] = ()

    batch_size: int | None = None  # training nodes an update; None is all of them
    _updates: Updates | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            classes.remember(cls)

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__()
        self.graph = graph
        self.config = config
        self.stage = Stage.of(self.stages[-1]).name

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
        if not hasattr(config, "lr"):
            raise GtbenchError("its weights need a learning rate: subclass Config, or define optimizer() or step()")
        decay = getattr(config, "weight_decay", 0)
        return torch.optim.Adam(self.parameter_groups(), config.lr, weight_decay=decay, fused=True)

    def schedule(self, update: int) -> float:
        """The factor on every learning rate at update 1, 2, … of a stage."""
        return 1.0

    @_ForOverrides
    def step(self) -> float | None:
        """One epoch of training, which may return its loss. By default, a pass of the optimiser over `loss`.

        All that an override learns must be in `state_dict()`, so that the best epoch can be restored.
        """
        return _gradient_epoch(self)

    @classmethod
    def authors_settings(cls, dataset: str, split: str) -> BareConfig | None:
        """The authors' own settings for this cell, if they gave any. Studies start from them; tuning never does."""
        return None

    @classmethod
    def footnote(cls, config: Any, nodes: int) -> str | None:
        """How this configuration changes the model itself on a graph of this size."""
        return None

    @classmethod
    def attention_scores(cls, config: Any, nodes: int) -> float:
        """How many an epoch computes, if that grows faster than the graph. Plans take all other work to be linear."""
        return 0


def named_outputs(output: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return output if isinstance(output, dict) else {"": output}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Of a user's function, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _defines_step(model: type) -> bool:
    """A `step` that takes arguments is its own business, such as a propagation."""
    step = inspect.getattr_static(model, "step")
    return inspect.isfunction(step) and len(signature_of(step).parameters) == 1


has_own_step: Callable[[type], bool] = cache(_defines_step)


def learns(model: Model) -> bool:
    return has_own_step(type(model)) or any(parameter.requires_grad for parameter in model.parameters())


def enter_stage(model: Model, stage: Stage) -> None:
    model.stage, model._updates = stage.name, None


def run_epoch(model: Model) -> float | None:
    model.train()
    loss = model.step() if has_own_step(type(model)) else _gradient_epoch(model)
    if isinstance(loss, Tensor) and loss.numel() != 1:
        raise GtbenchError("step() is one epoch of training, and returns its loss or nothing; rename any other step")
    return None if loss is None else float(loss)


def _gradient_epoch(model: Model) -> float:
    model._updates = model._updates or Updates(model)
    return model._updates.run_epoch(model)
