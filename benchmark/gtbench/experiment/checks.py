"""The contract's checks, which `check` runs on a user's model and the tests run on every built-in one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gtbench._messages import GtbenchError
from gtbench.contract.config import Config, settings_of
from gtbench.contract.model import Model
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.experiment.profile import load_profile
from gtbench.experiment.search import STARTS, Search
from gtbench.experiment.trainer import Updates, build, predict

_STEPS = 3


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
        return Search.of(list(self.model.starts), load_profile("quick").bounds_for("dense", self.model.family), {}, 0)

    def trained(self, config: Config | None = None, data: GraphData | None = None, steps: int = _STEPS) -> Model:
        """After a fixed number of epochs of each stage, with no choice of checkpoint."""
        train = evaluation_split(small_graph(), "dense", 0).train
        model = build(
            self.model, config or self.search.starts[0], data or small_graph(), train, 0, revision=self.revision
        )
        for stage in model.stages:
            model.stage = stage
            updates = Updates(model)
            for _ in range(steps):
                updates.run_epoch()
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

    def determinism(self) -> None:
        if not torch.equal(logits_of(self.trained()), logits_of(self.trained())):
            raise GtbenchError(
                "two fits with one seed differ: draw from torch's, NumPy's or Python's global random generator, "
                "and keep no state between fits"
            )

    def gradients(self) -> None:
        for config in self.search.starts:
            if unused := _unreached_parameters(self.trained(config)):
                raise GtbenchError(f"no gradient reaches {', '.join(unused)}: use it in forward or loss, or remove it")

    def no_label_leak(self) -> None:
        data, hidden = small_graph(), np.ones(len(small_graph().labels), bool)
        hidden[evaluation_split(data, "dense", 0).train] = False
        scrambled = replace(
            data, labels=np.where(hidden, np.random.RandomState(0).permutation(data.labels), data.labels)
        )
        if not torch.equal(logits_of(self.trained()), logits_of(self.trained(data=scrambled))):
            raise GtbenchError(
                "the logits change with validation and test labels, or from fit to fit: use graph.train_labels alone"
            )

    def search_space(self) -> None:
        starts = self.model.starts
        if len(set(starts)) != STARTS:
            raise GtbenchError(
                f"starts must hold {STARTS} different configurations, as for all models, not {len(set(starts))}"
            )
        for name, declared in settings_of(type(starts[0])).items():
            for number, start in enumerate(starts, start=1):
                if (declared.choices or declared.between) and not declared.searches(value := getattr(start, name)):
                    raise GtbenchError(
                        f"starting point {number} has {name} = {value}, outside its search range: widen that"
                    )
        search = self.search
        for name, declared in search.space.items():
            values = declared.choices or declared.between or ()
            for value in dict.fromkeys(values if isinstance(values[0], str) else (values[0], values[-1])):
                try:
                    logits_of(self.trained(search.starts[0]._with({name: value}), steps=1))
                except Exception as error:
                    error.add_note(f"with {name} = {value}, which the search may draw")
                    raise


def logits_of(model: Model, nodes: np.ndarray | None = None) -> Tensor:
    """All outputs side by side."""
    return torch.cat(list(predict(model, np.arange(model.graph.num_nodes) if nodes is None else nodes).values()), dim=1)


def _unreached_parameters(model: Model) -> list[str]:
    """Those that no stage's optimiser moves."""
    reached: set[str] = set()
    for stage in model.stages:
        model.stage = stage
        model.zero_grad()
        updates = Updates(model)
        updates.run_epoch()
        held = {id(parameter) for group in updates.optimizer.param_groups for parameter in group["params"]}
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
