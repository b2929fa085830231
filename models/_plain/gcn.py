"""The tuned GCN from PyG's layer."""

from typing import Any

import torch
from torch import Tensor, nn

from gtbench import Graph, Model
from gtbench.nn import adjacency

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}


class PlainGCN(Model):
    """PyG's cached layer on dense features."""

    def __init__(self, graph: Graph, config: Any) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__(graph, config)
        hidden, classes = config.hidden, graph.num_classes
        self.pre_linear = nn.Linear(graph.num_features, hidden) if config.pre_linear else None
        inputs = [hidden if config.pre_linear else graph.num_features] + [hidden] * (config.layers - 1)
        sizes = list(zip(inputs, [*inputs[1:], hidden if config.head else classes], strict=True))
        self.convolutions = nn.ModuleList(GCNConv(*size, cached=True) for size in sizes)
        self.residuals = nn.ModuleList(nn.Linear(*size) for size in sizes if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in (sizes if config.head else sizes[1:]))
        self.input_dropout, self.dropout = nn.Dropout(config.input_dropout), nn.Dropout(config.dropout)
        self.head = nn.Linear(hidden, classes) if config.head else None
        self.x, self.edges = graph.x, graph.edge_index

    def inputs(self) -> Tensor:
        return self.input_dropout(self.x)

    def forward(self, nodes: Tensor) -> Tensor:
        z, outputs = self.dropout(self.pre_linear(self.inputs())) if self.pre_linear else self.inputs(), []
        for layer, convolution in enumerate(self.convolutions):
            convolved = convolution(z, self.edges)
            z = convolved + self.residuals[layer](z) if self.residuals else convolved
            if layer < len(self.norms):
                z = self.dropout(self.norms[layer](z).relu())
            outputs.append(z)
        if self.head is None:
            return z[nodes]
        return self.head((sum(outputs[:-1], z) if self.config.jumping_knowledge else z)[nodes])


class StockGCN(PlainGCN):
    """PyG at its fastest: a CSR adjacency, normalised once."""

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__(graph, config)
        self.edges = adjacency(graph).to_torch()
        for convolution in self.convolutions.children():
            vars(convolution)["normalize"] = False


class SparseStockGCN(StockGCN):
    """With CSR features too, and dropout on their stored values."""

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__(graph, config)
        self.x = graph.x.to_sparse_csr()

    def inputs(self) -> Tensor:
        x, values = self.x, self.input_dropout(self.x.values())
        return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False)
