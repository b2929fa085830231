"""MLP: the control that ignores the edges.

logits = Lin(Drop(ReLU(Lin(Drop_in(X))))), with a further layer and BN after each ReLU as switches
"""

from _predictor import Predictor, PredictorConfig
from torch import Tensor

from gtbench import Graph, Model


class MLP(Model):
    name = "mlp"
    display = "MLP"
    family = "control"
    citation = "The two-layer predictor of APPNP and GPRGNN, without their propagation."
    departures = (
        "A third layer and BN are searched, as in the control of the LINKX paper. BN's statistics are those of the "
        "training nodes, and the optimiser is Adam where that control has AdamW.",
    )
    starts = (
        PredictorConfig(lr=0.0056, weight_decay=0.001, input_dropout=0.13, dropout=0.4),
        PredictorConfig(features="row", lr=0.0056, weight_decay=0.005, input_dropout=0.46, dropout=0.3),
        PredictorConfig(weight_decay=0.005, input_dropout=0.2),
        PredictorConfig(lr=0.0038, weight_decay=0.01, input_dropout=0.18, dropout=0.2),
        PredictorConfig(features="row"),
    )
    revision = 1

    def __init__(self, graph: Graph, config: PredictorConfig) -> None:
        super().__init__(graph, config)
        self.perceptron = Predictor(graph, config)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.perceptron(nodes)
