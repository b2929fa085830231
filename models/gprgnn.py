"""GPRGNN: propagation with a learned weight for each hop.

H = Lin(Drop_p(ReLU(Lin(Drop_p(X)))))
logits = Σ_{k=0..K} γ_k Â^k Drop_q(H),   γ starts as APPNP's weights and has no decay
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, rate, setting, width
from gtbench.nn import Dropout, Perceptron, adjacency, polynomial_terms


@dataclass(frozen=True)
class GPRGNNConfig(Config):
    hidden: int = width(64, choices=(64, 128, 256))
    dropout: float = rate(0.5)
    propagation_dropout: float = rate(0.5, between=(0.0, 0.7))
    hops: int = setting(10, minimum=0)
    alpha: float = rate(0.1, between=(0.0, 1.0))  # only initialises γ; 1 is the one-hot start at hop 0


class GPRGNN(Model):
    name = "gprgnn"
    display = "GPRGNN"
    citation = (
        "Chien, Peng, Li and Milenkovic. Adaptive Universal Generalized PageRank Graph Neural Network. "
        "ICLR 2021, arXiv 2006.07988."
    )
    departures = ("γ is float32, and always starts from PageRank weights; the random starts are not searched.",)
    starts = (
        GPRGNNConfig(lr=0.0043, weight_decay=0.001, dropout=0.35, propagation_dropout=0.28, alpha=0.84),
        GPRGNNConfig(lr=0.011, weight_decay=5e-5, dropout=0.16, propagation_dropout=0.19, alpha=0.45),
        GPRGNNConfig(features="row"),
        GPRGNNConfig(lr=0.0046, weight_decay=0.0001, dropout=0.45, propagation_dropout=0.24, alpha=0.54),
        GPRGNNConfig(alpha=0.9),
    )
    revision = 1

    def __init__(self, graph: Graph, config: GPRGNNConfig) -> None:
        super().__init__(graph, config)
        self.operator = adjacency(graph)
        self.perceptron = Perceptron(graph, config.hidden, input_dropout=config.dropout, dropout=config.dropout)
        self.dropout = Dropout(config.propagation_dropout)
        gamma = (1 - config.alpha) ** torch.arange(config.hops + 1.0)
        gamma[:-1] *= config.alpha
        self.gamma = nn.Parameter(gamma)

    def forward(self, nodes: Tensor) -> Tensor:
        terms = polynomial_terms(self.operator, self.dropout(self.perceptron()), self.config.hops)
        return torch.stack([term.index_select(0, nodes) for term in terms], dim=-1) @ self.gamma

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.perceptron.parameters()}, {"params": [self.gamma], "weight_decay": 0.0}]
