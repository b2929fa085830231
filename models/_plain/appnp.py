"""APPNP from PyG's layer."""

from typing import Any

import torch
from torch import Tensor, nn

from gtbench import Graph, Model
from gtbench.nn import adjacency


class PlainAPPNP(Model):
    """PyG's cached layer on dense features."""

    def __init__(self, graph: Graph, config: Any) -> None:
        from torch_geometric.nn import APPNP as Propagation

        super().__init__(graph, config)
        self.perceptron = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(graph.num_features, config.hidden),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.hidden, graph.num_classes),
        )
        self.propagation = Propagation(config.hops, config.alpha, config.edge_dropout, cached=True)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.propagation(self.perceptron(self.graph.x), self.graph.edge_index)[nodes]


class StockAPPNP(PlainAPPNP):
    """PyG at its fastest: a CSR adjacency, normalised once."""

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__(graph, config)
        self.adjacency, self.propagation.normalize = adjacency(graph).to_torch(), False

    def forward(self, nodes: Tensor) -> Tensor:
        return self.propagation(self.predictions(), self.adjacency)[nodes]

    def predictions(self) -> Tensor:
        return self.perceptron(self.graph.x)


class SparseStockAPPNP(StockAPPNP):
    """With CSR features too, and dropout on their stored values."""

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__(graph, config)
        self.x = graph.x.to_sparse_csr()

    def predictions(self) -> Tensor:
        x, values = self.x, self.perceptron[0](self.x.values())
        dropped = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False)
        return self.perceptron[1:](dropped)
