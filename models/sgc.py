"""SGC: logistic regression on propagated features.

logits = Lin(Â^K X)
"""

from dataclasses import dataclass

from torch import Tensor

from gtbench import Config, Graph, Model, learning_rate, setting
from gtbench.nn import SmoothedLinear


@dataclass(frozen=True)
class SGCConfig(Config):
    lr: float = learning_rate(0.2, between=(0.01, 0.5))  # row-normalised inputs are tiny, and need a large step
    weight_decay: float = setting(2.35e-5, between=(1e-10, 1e-2), log=True, minimum=0)
    hops: int = setting(2, between=(1, 4), minimum=0)


class SGC(Model):
    name = "sgc"
    display = "SGC"
    citation = "Wu et al. Simplifying Graph Convolutional Networks. ICML 2019, arXiv 1902.07153."
    departures = (
        "The epoch is chosen on validation data; the original tests the last.",
        "The search covers K, the learning rate and larger decays, which raw features need; the original tunes decay.",
    )
    starts = (
        SGCConfig(lr=0.049, weight_decay=9.4e-6),
        SGCConfig(lr=0.02, weight_decay=0.0005, hops=1),
        SGCConfig(features="row"),
        SGCConfig(),
        SGCConfig(features="row", lr=0.097, weight_decay=0.00047, hops=3),
    )
    revision = 1

    def __init__(self, graph: Graph, config: SGCConfig) -> None:
        super().__init__(graph, config)
        self.linear = SmoothedLinear(graph, graph.num_classes, config.hops)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.linear(nodes)
