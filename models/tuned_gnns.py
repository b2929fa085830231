"""Tuned GCN, GraphSAGE and GAT: one network with three convolutions. Steps in ⟨ ⟩ are switches.

Z⁰ = X,   Z^l = Drop(ReLU(⟨LN or BN⟩(Conv(Z^(l−1)) + ⟨Lin(Z^(l−1))⟩))),   logits = Lin(Z^L)

GCN         ÂZW + bias
GraphSAGE   PZW₁ + bias + ZW₂,   P = D̃⁻¹Ã
GAT         Σ_{j∈N(i)∪{i}} softmax_j(LeakyReLU_0.2(u·Y_i + v·Y_j)) Y_j,   Y = ZW
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, rate, setting, width
from gtbench.contract.config import decay, learning_rate
from gtbench.nn import Dropout, adjacency
from gtbench.nn.layers import GCNLayer, Projection

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}


@dataclass(frozen=True)
class TunedConfig(Config):
    lr: float = learning_rate(1e-3, 1e-3, 2e-2)
    weight_decay: float = decay(1e-2)
    hidden: int = width(512, choices=(64, 256, 512))
    layers: int = setting(2, between=(1, 10), minimum=1, _role="depth")
    dropout: float = rate(0.5, between=(0.2, 0.7))
    norm: Literal["none", "layer", "batch"] = setting("none", choices=tuple(NORMS))
    residual: bool = setting(False, choices=(False, True))


def starting_points(citeseer: TunedConfig) -> tuple[TunedConfig, ...]:
    # The learned residual is the path for a node's own features.
    own_features = TunedConfig(residual=True, norm="layer", weight_decay=5e-5)
    return citeseer, citeseer._with({"features": "row"}), own_features


class SAGELayer(nn.Module):
    def __init__(self, graph: Graph, inputs: int | None, outputs: int) -> None:
        super().__init__()
        self.operator = adjacency(graph, "row")
        self.neighbours = Projection(graph, inputs, outputs, bias=True)  # P's rows sum to 1, so the bias can go first
        self.own = Projection(graph, inputs, outputs)

    def forward(self, z: Tensor | None) -> Tensor:
        return self.operator @ self.neighbours(z) + self.own(z)


class GATLayer(nn.Module):
    def __init__(self, graph: Graph, inputs: int | None, outputs: int) -> None:
        super().__init__()
        self.edges = adjacency(graph).pattern
        self.projection = Projection(graph, inputs, outputs, glorot=True)
        bound = (6 / (1 + outputs)) ** 0.5
        self.scorers = nn.Parameter(torch.empty(2, outputs).uniform_(-bound, bound))  # u and v

    def forward(self, z: Tensor | None) -> Tensor:
        y = self.projection(z)
        scores = nn.functional.leaky_relu(self.edges.pair_sum(*self.scorers @ y.T), 0.2)
        return self.edges.multiply(self.edges.softmax(scores), y)


class TunedGNN(Model):
    family = "control"
    citation = (
        "Luo, Shi and Wu. Classic GNNs are Strong Baselines: Reassessing GNNs for Node Classification. "
        "NeurIPS 2024, arXiv 2406.08993."
    )
    departures = ("The settings are searched again on the benchmark's validation sets, and training stops early.",)
    convolution: ClassVar[type[nn.Module]]

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        super().__init__(graph, config)
        hidden, inputs = config.hidden, [None] + [config.hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(self.convolution(graph, size, hidden) for size in inputs)
        self.residuals = nn.ModuleList(Projection(graph, size, hidden, bias=True) for size in inputs if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in inputs)
        self.dropout = Dropout(config.dropout)
        self.head = nn.Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor) -> Tensor:
        z = None  # the features
        for layer, convolution in enumerate(self.convolutions):
            z = convolution(z) + self.residuals[layer](z) if self.residuals else convolution(z)
            z = self.norms[layer](z)
            z = self.dropout((z[nodes] if layer == len(self.convolutions) - 1 else z).relu())
        return self.head(z)


class PlainGCN(Model):
    """PyG's cached layer on dense features."""

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__(graph, config)
        hidden, inputs = config.hidden, [graph.num_features] + [config.hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(GCNConv(size, hidden, cached=True) for size in inputs)
        self.residuals = nn.ModuleList(nn.Linear(size, hidden) for size in inputs if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in inputs)
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor) -> Tensor:
        z = self.graph.x
        for layer, convolution in enumerate(self.convolutions):
            convolved = convolution(z, self.graph.edge_index)
            z = self.norms[layer](convolved + self.residuals[layer](z) if self.residuals else convolved)
            z = self.dropout(z.relu())
        return self.head(z[nodes])


class GCN(TunedGNN):
    name = "gcn"
    display = "GCN"
    convolution = GCNLayer
    starts = starting_points(TunedConfig())
    _revision = 1
    _plain = PlainGCN


class GraphSAGE(TunedGNN):
    name = "graphsage"
    display = "GraphSAGE"
    convolution = SAGELayer
    starts = starting_points(TunedConfig(layers=3, dropout=0.2))
    _revision = 1


class GAT(TunedGNN):
    name = "gat"
    display = "GAT"
    convolution = GATLayer
    starts = starting_points(TunedConfig(hidden=256, layers=3, residual=True))
    _revision = 1
