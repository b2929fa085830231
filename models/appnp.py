"""APPNP: predict, then propagate with personalised PageRank.

H = Lin(Drop(ReLU(Lin(Drop(X)))))
Z⁰ = H,   Z^(k+1) = (1 − α) Drop_edge(Â) Z^k + α H,   logits = Z^K
"""

from dataclasses import dataclass
from typing import Any

from _plain.appnp import PlainAPPNP, SparseStockAPPNP, StockAPPNP
from _width import WIDTH_CAP
from torch import Tensor

from gtbench import Config, Graph, Model, rate, setting, width
from gtbench.nn import Perceptron, adjacency, smooth


@dataclass(frozen=True)
class APPNPConfig(Config):
    hidden: int = width(64, choices=(64, 128, 256))
    dropout: float = rate(0.5)
    hops: int = setting(10, between=(1, 10), log=True, minimum=0)
    alpha: float = rate(0.1, between=(0.05, 0.95))
    edge_dropout: float = setting(0.0, choices=(0.0, 0.5), minimum=0, maximum=1)
    output_decay: bool = setting(True, choices=(False, True))  # whether the second layer decays too


class APPNP(Model):
    name = "appnp"
    display = "APPNP"
    citation = (
        "Gasteiger, Bojchevski and Günnemann. Predict then Propagate: Graph Neural Networks meet Personalized "
        "PageRank. ICLR 2019, arXiv 1810.05997."
    )
    departures = (
        "This is the variant in the GPRGNN repository, whose protocol the sparse split follows: it has biases and "
        "torch's initialisation. The original's edge dropout, and its decay on the first layer alone, are searched.",
        "The number of hops is searched; the authors use 10.",
        "Every node is kept, not only the largest component.",
    )
    starts = (
        APPNPConfig(),
        APPNPConfig(dropout=0.1, hops=1, alpha=0.05),
        APPNPConfig(features="row", weight_decay=0.005, edge_dropout=0.5, output_decay=False),
        APPNPConfig(lr=0.0072, weight_decay=0, hidden=128, dropout=0.31, alpha=0.29),
        APPNPConfig(lr=0.011, weight_decay=5e-6, alpha=0.2),
    )
    studies = (WIDTH_CAP,)
    revision = 1
    plain_form = PlainAPPNP
    stock_forms = (StockAPPNP, SparseStockAPPNP)

    def __init__(self, graph: Graph, config: APPNPConfig) -> None:
        super().__init__(graph, config)
        self.operator = adjacency(graph)
        self.perceptron = Perceptron(graph, config.hidden, input_dropout=config.dropout, dropout=config.dropout)

    def forward(self, nodes: Tensor) -> Tensor:
        z = h = self.perceptron()
        if not (self.training and self.config.edge_dropout):
            return smooth(self.operator, h, self.config.hops, self.config.alpha)[nodes]
        for _ in range(self.config.hops):
            z = self.operator.dropped_product(z, self.config.edge_dropout).lerp(h, self.config.alpha)
        return z[nodes]

    def parameter_groups(self) -> list[dict[str, Any]]:
        output_decay = self.config.weight_decay if self.config.output_decay else 0.0
        return [
            {"params": self.perceptron.first.parameters()},
            {"params": self.perceptron.second.parameters(), "weight_decay": output_decay},
        ]
