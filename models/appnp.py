"""APPNP: predict, then propagate with personalised PageRank.

H = Lin(Drop(ReLU(Lin(Drop(X)))))
Z⁰ = H,   Z^(k+1) = (1 − α) Drop_edge(Â) Z^k + α H,   logits = Z^K
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, rate, setting, width
from gtbench.nn import Perceptron, adjacency, smooth


@dataclass(frozen=True)
class APPNPConfig(Config):
    hidden: int = width(64, choices=(64, 128, 256))
    dropout: float = rate(0.5)
    hops: int = setting(10, minimum=0)
    alpha: float = rate(0.1, between=(0.05, 0.95))
    edge_dropout: float = rate(0.0, between=None)


class PlainAPPNP(Model):
    """PyG's cached layer on dense features."""

    def __init__(self, graph: Graph, config: APPNPConfig) -> None:
        from torch_geometric.nn import APPNP as Propagation

        super().__init__(graph, config)
        self.perceptron = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(graph.num_features, config.hidden),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.hidden, graph.num_classes),
        )
        self.propagation = Propagation(config.hops, config.alpha, cached=True)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.propagation(self.perceptron(self.graph.x), self.graph.edge_index)[nodes]


class StockAPPNP(PlainAPPNP):
    """PyG at its fastest: a CSR adjacency, normalised once."""

    def __init__(self, graph: Graph, config: APPNPConfig) -> None:
        super().__init__(graph, config)
        self.adjacency, self.propagation.normalize = adjacency(graph).to_torch(), False

    def forward(self, nodes: Tensor) -> Tensor:
        return self.propagation(self.predictions(), self.adjacency)[nodes]

    def predictions(self) -> Tensor:
        return self.perceptron(self.graph.x)


class SparseStockAPPNP(StockAPPNP):
    """With CSR features too, and dropout on their stored values."""

    def __init__(self, graph: Graph, config: APPNPConfig) -> None:
        super().__init__(graph, config)
        self.x = graph.x.to_sparse_csr()

    def predictions(self) -> Tensor:
        x, values = self.x, self.perceptron[0](self.x.values())
        dropped = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False)
        return self.perceptron[1:](dropped)


class APPNP(Model):
    name = "appnp"
    display = "APPNP"
    citation = (
        "Gasteiger, Bojchevski and Günnemann. Predict then Propagate: Graph Neural Networks meet Personalized "
        "PageRank. ICLR 2019, arXiv 1810.05997."
    )
    departures = (
        "This is the variant in the GPRGNN repository, whose protocol the sparse split follows: it has biases, torch's "
        "initialisation, decay on both layers and no edge dropout. `edge_dropout` restores the last.",
        "Every node is kept, not only the largest component.",
    )
    starts = (APPNPConfig(features="row"), APPNPConfig(features="raw"), APPNPConfig(alpha=0.9))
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
