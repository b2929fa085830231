"""MLP: the control that ignores the edges.

logits = Lin(Drop(ReLU(Lin(Drop(X)))))
"""

from dataclasses import dataclass

from torch import Tensor

from gtbench import Config, Graph, Model, rate, width
from gtbench.nn import Perceptron


@dataclass(frozen=True)
class MLPConfig(Config):
    hidden: int = width(64, choices=(64, 256, 512))
    input_dropout: float = rate(0.5)
    dropout: float = rate(0.5)


class MLP(Model):
    name = "mlp"
    display = "MLP"
    family = "control"
    citation = "The two-layer predictor of APPNP and GPRGNN, without their propagation."
    starts = (MLPConfig(features="row"), MLPConfig(features="raw"), MLPConfig(input_dropout=0.2, weight_decay=5e-3))
    revision = 1

    def __init__(self, graph: Graph, config: MLPConfig) -> None:
        super().__init__(graph, config)
        self.perceptron = Perceptron(graph, config.hidden, input_dropout=config.input_dropout, dropout=config.dropout)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.perceptron(nodes)
