"""Tuned GCN, GraphSAGE and GAT: one network with three convolutions. Steps in ⟨ ⟩ are switches.

Z⁰ = Drop_in(X) or ⟨Drop(Lin(Drop_in(X)))⟩
Z^l = Drop(ReLU(⟨LN or BN⟩(Conv(Z^(l−1)) + ⟨Lin(Z^(l−1))⟩)))
logits = Lin(Z^L or ⟨Σ_{l=1..L} Z^l⟩)

The classic form has no head: logits = Conv(Z^(L−1)) + ⟨Lin(Z^(L−1))⟩.

GCN         ÂZW + bias
GraphSAGE   PZW₁ + bias + ZW₂,   P = D̃⁻¹Ã
GAT         Σ_{j∈N(i)∪{i}} softmax_j(LeakyReLU_0.2(u·Y_i + v·Y_j)) Y_j,   Y = ZW, for each attention head
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from _plain.gcn import PlainGCN, SparseStockGCN, StockGCN
from _width import WIDTH_CAP
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, depth, learning_rate, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, Features, GATLayer, GCNLayer, Linear, Projection, adjacency

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}


@dataclass(frozen=True)
class TunedConfig(Config):
    lr: float = learning_rate(1e-3, between=(1e-3, 5e-2))
    weight_decay: float = decay(1e-2)
    hidden: int = width(512, choices=(64, 256, 512))
    layers: int = depth(2, between=(1, 16))
    input_dropout: float = rate(0.0, between=(0.0, 0.7))
    dropout: float = rate(0.5, between=(0.2, 0.7))
    norm: Literal["none", "layer", "batch"] = setting("none", choices=tuple(NORMS))
    residual: bool = setting(False, choices=(False, True))
    pre_linear: bool = setting(False, choices=(False, True))
    head: bool = setting(True, choices=(False, True))
    jumping_knowledge: bool = False  # of what the head reads. No published setting has it


@dataclass(frozen=True)
class GATConfig(TunedConfig):
    attention_heads: int = setting(1, choices=(1, 8), minimum=1, divides="hidden")


class SAGELayer(nn.Module):
    def __init__(self, graph: Graph, inputs: int | Features, outputs: int) -> None:
        super().__init__()
        self.operator = adjacency(graph, "row")
        self.neighbours = Projection(inputs, outputs, bias=True)  # P's rows sum to 1, so the bias can go first
        self.own = Projection(inputs, outputs)

    def forward(self, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        return self.neighbours.propagated(self.operator, z, nodes) + self.own(z, nodes)


def drop_features(model: Model, probability: float) -> None:
    """Gives dropout to every projection of X, inside whichever layer it is, and keeps its weights."""
    for projection in list(model.modules()):
        if isinstance(projection, Projection) and isinstance(linear := projection.linear, FeatureLinear):
            outputs, bias = linear.weight.shape[1], linear.bias is not None
            projection.linear = FeatureLinear(model.graph, outputs, bias=bias, dropout=probability)
            projection.linear.load_state_dict(linear.state_dict())


class TunedGNN(Model):
    family = "control"
    citation = (
        "Luo, Shi and Wu. Classic GNNs are Strong Baselines: Reassessing GNNs for Node Classification. "
        "NeurIPS 2024, arXiv 2406.08993."
    )
    departures: ClassVar[Sequence[str]] = (
        "The settings are searched again on the benchmark's validation sets, and training stops early.",
        "The search leaves out the learning rate of 3e-5 that the authors use on Questions alone.",
        "`head=False` and `input_dropout` reach the classic network of Kipf and Welling, whose last convolution gives "
        "the logits. Its width of 16 is not searched. Each projection of the features draws its own dropout mask.",
    )

    def __init__(self, graph: Graph, config: TunedConfig) -> None:
        super().__init__(graph, config)
        hidden = config.hidden
        self.pre_linear = Projection(graph.features, hidden, bias=True) if config.pre_linear else None
        inputs: list[int | Features] = [hidden if config.pre_linear else graph.features]
        inputs += [hidden] * (config.layers - 1)
        outputs = [hidden] * (config.layers - 1) + [hidden if config.head else graph.num_classes]
        self.convolutions = nn.ModuleList(map(self.convolution, range(config.layers), inputs, outputs, strict=True))
        sizes = zip(inputs, outputs, strict=True)
        self.residuals = nn.ModuleList(Projection(*size, bias=True) for size in sizes if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in (inputs if config.head else inputs[1:]))
        self.dropout = Dropout(config.dropout)
        self.head = Linear(hidden, graph.num_classes) if config.head else None
        if config.input_dropout:
            drop_features(self, config.input_dropout)

    def convolution(self, layer: int, inputs: int | Features, outputs: int) -> nn.Module:
        raise NotImplementedError

    def forward(self, nodes: Tensor) -> Tensor:
        x = self.graph.features
        z, outputs = self.dropout(self.pre_linear(x)) if self.pre_linear else x, []
        for layer in range(self.config.layers - 1):
            z = self.dropout.after_relu(self.convolve(layer, z))
            outputs += [z[nodes]] if self.config.jumping_knowledge else []
        if self.head is None:
            return self.aggregate(-1, z, nodes)
        return self.head(sum(outputs, self.dropout.after_relu(self.convolve(-1, z, nodes))))

    def convolve(self, layer: int, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        if nodes is not None and self.training and self.config.norm == "batch":  # its statistics are of all nodes
            return self.convolve(layer, z)[nodes]
        return self.norms[layer](self.aggregate(layer, z, nodes))

    def aggregate(self, layer: int, z: Tensor | Features, nodes: Tensor | None) -> Tensor:
        convolved = self.convolutions[layer](z, nodes)
        return convolved + self.residuals[layer](z, nodes) if self.residuals else convolved


class GCN(TunedGNN):
    name = "gcn"
    display = "GCN"
    starts = (
        TunedConfig(lr=0.0026, layers=1, dropout=0.39, norm="layer", residual=True, pre_linear=True),
        TunedConfig(features="row", lr=0.01, weight_decay=0.0005, hidden=64, input_dropout=0.5, head=False),
        TunedConfig(
            lr=0.01, weight_decay=0, hidden=64, layers=10, dropout=0.3, norm="batch", residual=True, pre_linear=True
        ),
        TunedConfig(lr=0.0012, weight_decay=1e-5, layers=3, dropout=0.33, norm="layer", residual=True),
        TunedConfig(features="row", lr=0.011, weight_decay=1e-5, layers=1, dropout=0.48, norm="layer", residual=True),
    )
    studies = (WIDTH_CAP,)
    revision = 1
    plain_form = PlainGCN
    stock_forms = (StockGCN, SparseStockGCN)

    def convolution(self, layer: int, inputs: int | Features, outputs: int) -> nn.Module:
        return GCNLayer(self.graph, inputs, outputs)


class GraphSAGE(TunedGNN):
    name = "graphsage"
    display = "GraphSAGE"
    starts = (
        TunedConfig(lr=0.0027, weight_decay=0.001, layers=3, dropout=0.49),
        TunedConfig(features="row", lr=0.01, weight_decay=0.0005, hidden=64, input_dropout=0.5, head=False),
        TunedConfig(
            lr=0.01, weight_decay=0, hidden=64, layers=10, dropout=0.3, norm="batch", residual=True, pre_linear=True
        ),
        TunedConfig(features="row", lr=0.0057, weight_decay=5e-5, dropout=0.62, norm="layer", residual=True),
        TunedConfig(lr=0.0017, layers=1, dropout=0.57, pre_linear=True),
    )
    revision = 1

    def convolution(self, layer: int, inputs: int | Features, outputs: int) -> nn.Module:
        return SAGELayer(self.graph, inputs, outputs)


class GAT(TunedGNN):
    name = "gat"
    display = "GAT"
    departures = (
        *TunedGNN.departures,
        "`attention_heads` reaches the eight heads of Veličković et al., but not their ELU or dropout on attention.",
    )
    starts = (
        GATConfig(features="row", lr=0.012, weight_decay=5e-5, dropout=0.3, norm="layer", residual=True),
        GATConfig(
            lr=0.01, weight_decay=0, hidden=64, layers=10, dropout=0.3, norm="batch", residual=True, pre_linear=True
        ),
        GATConfig(
            features="row",
            lr=0.0044,
            weight_decay=0.0005,
            hidden=64,
            layers=1,
            dropout=0.48,
            norm="layer",
            residual=True,
        ),
        GATConfig(features="row", lr=0.01, weight_decay=0.0005, hidden=64, input_dropout=0.5, head=False),
        GATConfig(lr=0.01, weight_decay=0.001, hidden=256, dropout=0.7, norm="batch", residual=True),
    )
    revision = 1

    def convolution(self, layer: int, inputs: int | Features, outputs: int) -> nn.Module:
        gives_logits = layer == self.config.layers - 1 and not self.config.head
        return GATLayer(self.graph, inputs, outputs, 1 if gives_logits else self.config.attention_heads)
