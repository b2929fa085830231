"""Tuned GCN, GraphSAGE and GAT: one network with three convolutions. Steps in ⟨ ⟩ are switches.

Z⁰ = X or ⟨Drop(Lin(X))⟩
Z^l = Drop(ReLU(⟨LN or BN⟩(Conv(Z^(l−1)) + ⟨Lin(Z^(l−1))⟩)))
logits = Lin(Z^L or ⟨Σ_{l=1..L} Z^l⟩)

GCN         ÂZW + bias
GraphSAGE   PZW₁ + bias + ZW₂,   P = D̃⁻¹Ã
GAT         Σ_{j∈N(i)∪{i}} softmax_j(LeakyReLU_0.2(u·Y_i + v·Y_j)) Y_j,   Y = ZW
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, depth, learning_rate, rate, setting, width
from gtbench.nn import Dropout, Features, GATLayer, GCNLayer, Linear, Projection, adjacency

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}


@dataclass(frozen=True)
class TunedConfig(Config):
    lr: float = learning_rate(1e-3, between=(1e-3, 5e-2))
    weight_decay: float = decay(1e-2)
    hidden: int = width(512, choices=(64, 256, 512))
    layers: int = depth(2, between=(1, 16))
    dropout: float = rate(0.5, between=(0.2, 0.7))
    norm: Literal["none", "layer", "batch"] = setting("none", choices=tuple(NORMS))
    residual: bool = setting(False, choices=(False, True))
    pre_linear: bool = setting(False, choices=(False, True))
    jumping_knowledge: bool = setting(False, choices=(False, True))


def starting_points(citeseer: TunedConfig) -> tuple[TunedConfig, ...]:
    """After the authors' settings for Citeseer, their recipes for co-purchase and for heterophilous graphs."""
    # The learned residual is the path for a node's own features.
    shallow = TunedConfig(features="row", layers=3, norm="layer", residual=True, lr=5e-3, weight_decay=5e-5)
    deep = TunedConfig(
        pre_linear=True, hidden=64, layers=10, norm="batch", residual=True, dropout=0.3, lr=0.01, weight_decay=0
    )
    return citeseer, shallow, deep


class SAGELayer(nn.Module):
    def __init__(self, graph: Graph, inputs: int | Features, outputs: int) -> None:
        super().__init__()
        self.operator = adjacency(graph, "row")
        self.neighbours = Projection(inputs, outputs, bias=True)  # P's rows sum to 1, so the bias can go first
        self.own = Projection(inputs, outputs)

    def forward(self, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        return self.neighbours.propagated(self.operator, z, nodes) + self.own(z, nodes)


class TunedGNN(Model):
    family = "control"
    citation = (
        "Luo, Shi and Wu. Classic GNNs are Strong Baselines: Reassessing GNNs for Node Classification. "
        "NeurIPS 2024, arXiv 2406.08993."
    )
    departures = (
        "The settings are searched again on the benchmark's validation sets, and training stops early.",
        "The search leaves out the learning rate of 3e-5 that the authors use on Questions alone.",
    )
    convolution: ClassVar[type[nn.Module]]

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        super().__init__(graph, config)
        hidden = config.hidden
        self.pre_linear = Projection(graph.features, hidden, bias=True) if config.pre_linear else None
        inputs: list[int | Features] = [hidden if config.pre_linear else graph.features]
        inputs += [hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(self.convolution(graph, size, hidden) for size in inputs)
        self.residuals = nn.ModuleList(Projection(size, hidden, bias=True) for size in inputs if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in inputs)
        self.dropout = Dropout(config.dropout)
        self.head = Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor) -> Tensor:
        x = self.graph.features
        z, outputs = self.dropout(self.pre_linear(x)) if self.pre_linear else x, []
        for layer in range(self.config.layers - 1):
            z = self.dropout(self.convolve(layer, z).relu())
            outputs += [z[nodes]] if self.config.jumping_knowledge else []
        return self.head(sum(outputs, self.dropout(self.convolve(-1, z, nodes).relu())))

    def convolve(self, layer: int, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        if nodes is not None and self.training and self.config.norm == "batch":  # its statistics are of all nodes
            return self.convolve(layer, z)[nodes]
        convolved = self.convolutions[layer](z, nodes)
        return self.norms[layer](convolved + self.residuals[layer](z, nodes) if self.residuals else convolved)


class PlainGCN(Model):
    """PyG's cached layer on dense features."""

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__(graph, config)
        hidden = config.hidden
        self.pre_linear = nn.Linear(graph.num_features, hidden) if config.pre_linear else None
        inputs = [hidden if config.pre_linear else graph.num_features] + [hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(GCNConv(size, hidden, cached=True) for size in inputs)
        self.residuals = nn.ModuleList(nn.Linear(size, hidden) for size in inputs if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in inputs)
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(hidden, graph.num_classes)
        self.x, self.edges = graph.x, graph.edge_index

    def forward(self, nodes: Tensor) -> Tensor:
        z, outputs = self.dropout(self.pre_linear(self.x)) if self.pre_linear else self.x, []
        for layer, convolution in enumerate(self.convolutions):
            convolved = convolution(z, self.edges)
            z = self.norms[layer](convolved + self.residuals[layer](z) if self.residuals else convolved)
            z = self.dropout(z.relu())
            outputs.append(z)
        return self.head((sum(outputs[:-1], z) if self.config.jumping_knowledge else z)[nodes])


class StockGCN(PlainGCN):
    """PyG at its fastest: a CSR adjacency, normalised once."""

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        super().__init__(graph, config)
        self.edges = adjacency(graph).to_torch()
        for convolution in self.convolutions.children():
            vars(convolution)["normalize"] = False


class SparseStockGCN(StockGCN):
    """With CSR features too."""

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        super().__init__(graph, config)
        self.x = graph.x.to_sparse_csr()


class GCN(TunedGNN):
    name = "gcn"
    display = "GCN"
    convolution = GCNLayer
    starts = starting_points(TunedConfig())
    revision = 1
    plain_form = PlainGCN
    stock_forms = (StockGCN, SparseStockGCN)


class GraphSAGE(TunedGNN):
    name = "graphsage"
    display = "GraphSAGE"
    convolution = SAGELayer
    starts = starting_points(TunedConfig(layers=3, dropout=0.2))
    revision = 1


class GAT(TunedGNN):
    name = "gat"
    display = "GAT"
    convolution = GATLayer
    starts = starting_points(TunedConfig(hidden=256, layers=3, residual=True))
    revision = 1
