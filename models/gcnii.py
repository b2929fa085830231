"""GCNII: a deep GCN with an initial residual and an identity mapping.

H⁰ = ReLU(Lin(Drop(X)))
U = (1 − α) Â Drop(H^(l−1)) + α H⁰
H^l = ReLU((1 − β_l) U + β_l U W_l),   β_l = ln(1 + λ/l),   l = 1..L
logits = Lin(Drop(H^L))
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, depth, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, Linear, adjacency, product


@dataclass(frozen=True)
class GCNIIConfig(Config):
    layer_weight_decay: float = decay(1e-2)  # of the W_l
    hidden: int = width(256, choices=(64, 128, 256))
    layers: int = depth(32, between=(4, 64))
    alpha: float = rate(0.1, between=(0.1, 0.9))
    strength: float = setting(0.6, between=(0.4, 1.5), minimum=0)  # λ
    dropout: float = rate(0.7, between=(0.2, 0.7))


class GCNII(Model):
    name = "gcnii"
    display = "GCNII"
    citation = (
        "Chen, Wei, Huang, Ding and Li. Simple and Deep Graph Convolutional Networks. ICML 2020, arXiv 2007.02133."
    )
    departures = (
        "The variant with a second weight matrix for H⁰, GCNII*, is not offered.",
        "Every node has one self-loop. The original adds it to those in a dataset's file, which are dropped here.",
        "The epoch is chosen by the validation score, as for all models; the original chooses by the loss.",
    )
    starts = (
        GCNIIConfig(
            lr=0.011, weight_decay=1e-5, layer_weight_decay=5e-5, layers=6, alpha=0.55, strength=0.86, dropout=0.66
        ),
        GCNIIConfig(
            lr=0.012, weight_decay=0.005, layer_weight_decay=0.001, layers=13, alpha=0.13, strength=0.5, dropout=0.47
        ),
        GCNIIConfig(
            lr=0.029, weight_decay=0.0001, layer_weight_decay=5e-5, layers=5, alpha=0.45, strength=1.2, dropout=0.38
        ),
        GCNIIConfig(
            lr=0.012, weight_decay=5e-5, layer_weight_decay=0.001, layers=8, alpha=0.41, strength=1.2, dropout=0.68
        ),
        GCNIIConfig(features="row"),
    )
    revision = 1

    def __init__(self, graph: Graph, config: GCNIIConfig) -> None:
        super().__init__(graph, config)
        self.operator = adjacency(graph)
        self.input = FeatureLinear(graph, config.hidden, dropout=config.dropout)
        self.layers = nn.ModuleList(Linear(config.hidden, config.hidden, bias=False) for _ in range(config.layers))
        self.output = Linear(config.hidden, graph.num_classes)
        self.dropout = Dropout(config.dropout)

    def forward(self, nodes: Tensor) -> Tensor:
        alpha, u = self.config.alpha, self.input().relu()
        initial, identity = alpha * u, torch.eye(self.config.hidden, dtype=u.dtype, device=u.device)
        for number, layer in enumerate(self.layers, start=1):
            h = self.dropout.after_relu(u)
            if number < len(self.layers):
                u = self.operator.added_to(initial, h, 1 - alpha)
            else:  # no other rows are read
                u = self.operator.rows(nodes).added_to(initial[nodes], h, 1 - alpha)
            u = product(u, identity.lerp(layer.get_parameter("weight").T, math.log(1 + self.config.strength / number)))
        return self.output(self.dropout.after_relu(u))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": self.layers.parameters(), "weight_decay": self.config.layer_weight_decay},
            {"params": [*self.input.parameters(), *self.output.parameters()]},
        ]
