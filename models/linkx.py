"""LINKX: separate perceptrons read a node's row of the adjacency and its features, and a third joins them.

U = MLP_A(A),   V = MLP_X(X)
logits = MLP_f(ReLU(Lin([U ‖ V]) + U + V))

An MLP of depth k has k linear layers, with ReLU, BN and dropout between them. Only MLP_f has dropout.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, learning_rate, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, Linear, adjacency


@dataclass(frozen=True)
class LINKXConfig(Config):
    lr: float = learning_rate(0.01, between=(2e-3, 5e-2))
    weight_decay: float = decay(1e-3, choices=(1e-5, 1e-3, 0.1))
    hidden: int = width(128, choices=(16, 32, 64, 128, 256, 512))
    layers: int = setting(2, between=(1, 4), minimum=1)  # of MLP_f
    edge_layers: int = setting(1, choices=(1, 2), minimum=1)
    node_layers: int = setting(1, choices=(1, 2), minimum=1)
    dropout: float = rate(0.5, between=(0.0, 0.5))


def later_layers(hidden: int, outputs: list[int], dropout: float = 0) -> nn.Sequential:
    """What follows an MLP's first linear layer: one more for each width in `outputs`."""
    layers = nn.Sequential()
    for size in outputs:
        layers.extend([nn.ReLU(), nn.BatchNorm1d(hidden), Dropout(dropout), Linear(hidden, size)])
    return layers


class LINKX(Model):
    name = "linkx"
    display = "LINKX"
    citation = (
        "Lim et al. Large Scale Learning on Non-Homophilous Graphs: New Benchmarks and Strong Simple Methods. "
        "NeurIPS 2021, arXiv 2110.14446."
    )
    departures = ("The adjacency is undirected on every graph; the original keeps some graphs' directions.",)
    starts = (
        LINKXConfig(lr=0.0028, weight_decay=1e-5, layers=1, dropout=0.34),
        LINKXConfig(hidden=32, layers=1),
        LINKXConfig(lr=0.0097, hidden=64, layers=1, dropout=0.4),
        LINKXConfig(lr=0.0076, weight_decay=1e-5, hidden=32, dropout=0.46),
        LINKXConfig(),
    )
    revision = 1

    def __init__(self, graph: Graph, config: LINKXConfig) -> None:
        super().__init__(graph, config)
        hidden, bound = config.hidden, graph.num_nodes**-0.5
        self.edges = adjacency(graph, "none", loops=0)
        self.edge_weight = nn.Parameter(torch.empty(graph.num_nodes, hidden).uniform_(-bound, bound))
        self.edge_bias = nn.Parameter(torch.empty(hidden).uniform_(-bound, bound))
        self.edge_layers = later_layers(hidden, [hidden] * (config.edge_layers - 1))
        self.node_input = FeatureLinear(graph, hidden)
        self.node_layers = later_layers(hidden, [hidden] * (config.node_layers - 1))
        self.join = Linear(2 * hidden, hidden)
        first, *others = [hidden] * (config.layers - 1) + [graph.num_classes]
        self.final = nn.Sequential(Linear(hidden, first), *later_layers(hidden, others, config.dropout))

    def forward(self, nodes: Tensor) -> Tensor:
        # In training, BN takes its statistics from all nodes. In evaluation, only the rows that are read are needed.
        rows = slice(None) if self.training else nodes
        u = self.edge_layers((self.edges @ self.edge_weight)[rows] + self.edge_bias)
        v = self.node_layers(self.node_input(None if self.training else nodes))
        logits = self.final((self.join(torch.cat([u, v], dim=1)) + u + v).relu())
        return logits[nodes] if self.training else logits

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.config.lr, weight_decay=self.config.weight_decay, fused=True)
