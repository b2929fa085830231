"""The perceptron of the MLP control, and of Correct and Smooth's base. Steps in ⟨ ⟩ are switches.

Z = Lin(Drop_in(X)), then for each further layer:   Z ← Lin(Drop(⟨BN⟩(ReLU(Z))))
"""

from dataclasses import dataclass

from torch import Tensor, nn

from gtbench import Config, Graph, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, Linear


@dataclass(frozen=True)
class PredictorConfig(Config):
    hidden: int = width(64, choices=(64, 256, 512))
    input_dropout: float = rate(0.5)
    dropout: float = rate(0.5)
    layers: int = setting(2, choices=(2, 3), minimum=1)
    batch_norm: bool = setting(False, choices=(False, True))


class Predictor(nn.Module):
    def __init__(self, graph: Graph, config: PredictorConfig) -> None:
        super().__init__()
        hidden, classes, is_linear = config.hidden, graph.num_classes, config.layers == 1
        self.first = FeatureLinear(graph, classes if is_linear else hidden, dropout=config.input_dropout)
        self.between = nn.Sequential()
        for layer in range(1, config.layers):
            norm = nn.BatchNorm1d(hidden) if config.batch_norm else nn.Identity()
            self.between.extend([nn.ReLU(), norm, Dropout(config.dropout)])
            if layer < config.layers - 1:
                self.between.append(Linear(hidden, hidden))
        self.second = nn.Identity() if is_linear else Linear(hidden, classes)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        return self.second(self.between(self.first(nodes)))
