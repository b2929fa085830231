"""FAGCN: a signed gate on every edge mixes low and high frequencies.

H⁰ = Drop(ReLU(Lin(Drop(X))))
g_ij = tanh(u_l·H_i + v_l·H_j + b_l)
H_i^l = ε H_i⁰ + Σ_{j∈N(i)} Drop(g_ij S_ij) H_j^(l−1),   S = D^(-1/2) A D^(-1/2), without loops
logits = Lin(H^L)
"""

from dataclasses import dataclass

from torch import Tensor, nn

from gtbench import Config, Graph, Model, depth, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, Linear, adjacency


@dataclass(frozen=True)
class FAGCNConfig(Config):
    hidden: int = width(16, choices=(16, 32, 64))
    layers: int = depth(4, between=(1, 8))
    epsilon: float = setting(0.3, between=(0.1, 1.0), minimum=0)
    dropout: float = rate(0.6)
    positive_gates: bool = setting(False, choices=(False, True))  # every b_l starts at 0.5


class FAGCN(Model):
    name = "fagcn"
    display = "FAGCN"
    citation = (
        "Bo, Wang, Shi and Shen. Beyond Low-frequency Information in Graph Convolutional Networks. "
        "AAAI 2021, arXiv 2101.00797."
    )
    departures = (
        "The gate has a bias, as in the authors' code.",
        "One stopping rule serves all graphs; the original's depends on the dataset.",
        "`positive_gates` starts every layer as a low-pass filter. With the original's random signs, a layer's gates "
        "can saturate at the wrong one where labels are few.",
    )
    starts = (
        FAGCNConfig(weight_decay=0.005, hidden=64, layers=2, epsilon=0.7, positive_gates=True),
        FAGCNConfig(lr=0.014, hidden=64, layers=8, epsilon=0.29, dropout=0.078, positive_gates=True),
        FAGCNConfig(
            lr=0.0083, weight_decay=0.005, hidden=64, layers=3, epsilon=0.68, dropout=0.55, positive_gates=True
        ),
        FAGCNConfig(features="row", weight_decay=0.001, positive_gates=True),
        FAGCNConfig(features="row", weight_decay=5e-5, hidden=32, layers=2, dropout=0.5),
    )
    revision = 1

    def __init__(self, graph: Graph, config: FAGCNConfig) -> None:
        super().__init__(graph, config)
        self.operator = adjacency(graph, loops=0)
        self.input = FeatureLinear(graph, config.hidden, dropout=config.dropout)
        self.gates = nn.ModuleList(Linear(2 * config.hidden, 1) for _ in range(config.layers))
        self.output = Linear(config.hidden, graph.num_classes)
        self.dropout = Dropout(config.dropout)
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.xavier_normal_(parameter, gain=1.414)
            elif name.startswith("gates") and config.positive_gates:
                nn.init.constant_(parameter, 0.5)

    def forward(self, nodes: Tensor) -> Tensor:
        h = initial = self.dropout(self.input().relu())
        for gate in self.gates:
            h = self.layer(gate, h, initial)
        return self.output(h[nodes])

    def layer(self, gate: nn.Module, h: Tensor, initial: Tensor) -> Tensor:
        weight, bias = gate.parameters()
        own, neighbour = weight.view(2, -1) @ h.T  # a scalar a node, in place of a 2h-wide vector an edge
        edges = self.operator.pattern
        gates = edges.pair_sum(own + bias, neighbour).tanh()
        return self.config.epsilon * initial + edges.multiply(self.dropout(gates * self.operator.values), h)
