"""The contract's checks, which `check` runs on a user's model and the tests run on every built-in one."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gtbench._messages import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.model.config import BareConfig, settings_of
from gtbench.model.model import Model, enter_stage, learns, run_epoch
from gtbench.model.stage import Stage
from gtbench.protocol.profile import load_profile
from gtbench.runner.search import Search
from gtbench.runner.trainer import build, predict

_EPOCHS, _MOST_STARTS = 3, 5
# Guessing gets a third of the 45 hidden nodes right, and this share less than once in a million tries.
_BEYOND_GUESSING = 0.7


@cache
def small_graph() -> GraphData:
    return contextual_block_model(
        nodes=90, classes=3, features=24, edges=260, homophily=0.8, signal=3, seed=1, density=0.2
    )


@dataclass(frozen=True)
class Checks:
    """Each check raises an error that says what to mend."""

    model: type[Model]
    revision: str = ""

    @property
    def search(self) -> Search:
        return Search.under(load_profile("quick").protocol(), "dense", self.model.starts, {})

    @property
    def own_starts(self) -> list[BareConfig]:
        return self.search.starts[: len(self.model.starts)]

    def trained(
        self, config: BareConfig | None = None, data: GraphData | None = None, epochs: int = _EPOCHS, split: int = 0
    ) -> Model:
        """After a fixed number of epochs of each stage, with no choice of checkpoint."""
        train = evaluation_split(small_graph(), "dense", split).train
        config, data = config or self.search.starts[0], data or small_graph()
        model = build(self.model, config, data, train, 0, revision=self.revision)
        for stage in map(Stage.of, model.stages):
            enter_stage(model, stage)
            for _ in range(stage.length(config, epochs) if learns(model) else 0):
                run_epoch(model)
        return model

    def all(self) -> dict[str, Callable[[], None]]:
        return {
            "shapes": self.shapes,
            "determinism": self.determinism,
            "gradients": self.gradients,
            "no label leak": self.no_label_leak,
            "search space": self.search_space,
        }

    def shapes(self) -> None:
        model = self.trained()
        whole = logits_of(model)
        if not torch.allclose(whole, logits_of(model)):
            raise GtbenchError("two evaluations differ: switch dropout and sampling off when self.training is false")
        for nodes in (np.array([7, 3, 50]), np.array([11])):
            if not torch.allclose(logits_of(model, nodes), whole[nodes], atol=1e-4, rtol=1e-3):
                raise GtbenchError("a node's logits depend on its batch: row i of the output must belong to nodes[i]")
        other = self.trained(epochs=_EPOCHS + 1)
        other.load_state_dict(model.state_dict())
        if not torch.allclose(logits_of(other), whole, atol=1e-4, rtol=1e-3):
            raise GtbenchError(
                "an earlier epoch cannot be restored: keep all that is learned in parameters, buffers or extra state"
            )

    def determinism(self) -> None:
        if not torch.equal(logits_of(self.trained()), logits_of(self.trained())):
            raise GtbenchError(
                "two fits with one seed differ: draw from torch's, NumPy's or Python's global random generator, "
                "and keep no state between fits"
            )

    def gradients(self) -> None:
        for config in self.own_starts:
            if unused := _unreached_parameters(self.trained(config)):
                raise GtbenchError(f"no gradient reaches {', '.join(unused)}: use it in forward or loss, or remove it")

    def no_label_leak(self) -> None:
        """Hidden labels can come from the graph at hand, from another split's fit, or from outside."""
        data, generator = small_graph(), np.random.RandomState(0)
        hidden = ~np.isin(np.arange(len(data.labels)), evaluation_split(data, "dense", 0).train)
        scrambled = replace(data, labels=np.where(hidden, generator.permutation(data.labels), data.labels))
        order = generator.permutation(len(data.labels))
        edges = order[np.stack(data.adjacency.nonzero(), axis=1)]
        noise = GraphData.build(data.features[generator.permutation(order)], edges, data.labels)
        for config in self.own_starts:
            # A revision of their own gives these fits an empty cache.
            first, second = (replace(self, revision=uuid.uuid4().hex) for _ in range(2))
            logits = logits_of(first.trained(config))
            if not torch.equal(logits, logits_of(first.trained(config, scrambled))):
                raise GtbenchError(
                    "the logits change with validation and test labels, or from fit to fit: "
                    "use graph.train_labels alone"
                )
            second.trained(config, split=1)
            if not torch.equal(logits, logits_of(second.trained(config))):
                raise GtbenchError(
                    "the logits change after a fit on another split, whose training nodes are test nodes here: "
                    "keep training labels out of globals, and random draws out of graph.cached"
                )
            for output in predict(self.trained(config, noise), np.flatnonzero(hidden)).values():
                if (output.argmax(dim=1).numpy() == data.labels[hidden]).mean() > _BEYOND_GUESSING:
                    raise GtbenchError(
                        "it knows validation and test labels where features and edges are noise: "
                        "use graph.train_labels alone"
                    )

    def search_space(self) -> None:
        starts = self.model.starts
        declarations = settings_of(type(starts[0]))
        if not len(set(starts)) == len(starts) <= _MOST_STARTS:
            raise GtbenchError(f"starts must hold one to {_MOST_STARTS} configurations, all different")
        for name, declared in declarations.items():
            for number, start in enumerate(starts, start=1):
                if (declared.choices or declared.between) and not declared.searches(value := getattr(start, name)):
                    raise GtbenchError(f"start {number} has {name} = {value}, outside its search range: widen that")
        search = self.search
        for name, declared in search.space.items():
            values = declared.choices or declared.between or ()
            for value in dict.fromkeys(values if isinstance(values[0], str) else (values[0], values[-1])):
                try:
                    logits_of(self.trained(search.starts[0]._with({name: value}), epochs=1))
                except Exception as error:
                    error.add_note(f"with {name} = {value}, which the search may draw")
                    raise


def logits_of(model: Model, nodes: np.ndarray | None = None) -> Tensor:
    """All outputs side by side."""
    return torch.cat(list(predict(model, np.arange(model.graph.num_nodes) if nodes is None else nodes).values()), dim=1)


def _unreached_parameters(model: Model) -> list[str]:
    """Those that no stage's optimiser moves. A stage that trains without our optimiser is its model's own business."""
    reached: set[str] = set()
    for stage in map(Stage.of, model.stages if learns(model) else ()):
        enter_stage(model, stage)
        model.zero_grad()
        run_epoch(model)
        if model._updates is None:
            return []
        held = {id(parameter) for group in model._updates.optimizer.param_groups for parameter in group["params"]}
        reached |= {
            name
            for name, parameter in model.named_parameters()
            if id(parameter) in held and parameter.grad is not None and parameter.grad.any()
        }
    # Softmax ignores a shift, so these biases exist only to match the originals' parameter counts.
    idle = ("attention.key.bias", "encoder.readout.bias")
    return [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and name not in reached and not name.endswith(idle)
    ]
