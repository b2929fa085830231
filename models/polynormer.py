"""Polynormer: gated local attention layers, then gated linear attention over all nodes.

    Z⁰ = Drop(Lin(Drop_in(X)))
    Z = Z^(l−1), or LN of it with `pre_norm`
    H = ReLU(Lin(Z)),   Y = Drop(ReLU(GAT(Z) + Lin(Z))),   Z^l = (1 − β_l) ⊙ LN(H ⊙ Y) + β_l ⊙ Y
    G = LN(Σ_{l=1..L} Z^l), then L_g times:
        K = σ(Lin(G)),   V = Lin(G),   O_i = K_i KᵀV / (K_i · Σ_j K_j)      for each head; the queries are the keys
        G ← Drop(ReLU(Lin_out(LN(O) ⊙ (Lin(G) + β'_l))))                    one Lin_out for all layers
    β = σ(θ), or θ itself where `beta` gives its start

The local layers are trained first, under a head on Σ Z^l. Then all layers are, under a head on G.
"""

from dataclasses import dataclass

import torch
from _width import WIDTH_CAP
from torch import Tensor, nn

from gtbench import Config, Graph, Model, Stage, decay, depth, learning_rate, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, GATLayer, Linear, product


@dataclass(frozen=True)
class PolynormerConfig(Config):
    lr: float = learning_rate(1e-3, between=(1e-3, 1e-2))
    weight_decay: float = decay(5e-5)
    hidden: int = width(512, choices=(64, 128, 256, 512, 960))  # of all heads together
    heads: int = setting(8, choices=(1, 2, 4, 8, 16), minimum=1, divides="hidden")
    layers: int = depth(7, between=(1, 10))
    global_layers: int = setting(2, choices=(1, 2, 3, 4), minimum=1, role="blocks")
    input_dropout: float = rate(0.2, between=(0.0, 0.5))
    dropout: float = rate(0.7, between=(0.1, 0.7))
    global_dropout: float | None = setting(None, choices=(None, 0.3, 0.5), minimum=0, maximum=1)  # None is `dropout`
    beta: float | None = setting(None, choices=(None, 0.1, 0.4, 0.5))
    pre_norm: bool = setting(False, choices=(False, True))
    local_epochs: int = setting(200, choices=(100, 200), minimum=1)
    # As in the original. A deep local stage can stay flat for 100 epochs before it learns.
    whole_local_stage: bool = setting(False, choices=(True,))


def gates(layers: int, config: PolynormerConfig) -> nn.Parameter:
    """θ, one row a layer."""
    theta = torch.empty(layers, config.hidden)
    return nn.Parameter(nn.init.xavier_normal_(theta) if config.beta is None else theta.fill_(config.beta))


def linear_attention(key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each head's weights KKᵀ with rows scaled to sum 1, without forming them. A head is a diagonal block of KᵀV."""
    head = torch.arange(key.shape[1], device=key.device) // (key.shape[1] // heads)
    blocks = head[:, None] == head
    return product(key, product(key.T, value) * blocks) / product(key, key.sum(dim=0)[:, None] * blocks)


class LocalLayer(nn.Module):
    def __init__(self, graph: Graph, config: PolynormerConfig) -> None:
        super().__init__()
        self.pre_norm = nn.LayerNorm(config.hidden) if config.pre_norm else nn.Identity()
        self.attention = GATLayer(graph, config.hidden, config.hidden, config.heads)
        self.factor, self.own = Linear(config.hidden, config.hidden), Linear(config.hidden, config.hidden)
        self.norm, self.dropout = nn.LayerNorm(config.hidden), Dropout(config.dropout)

    def forward(self, z: Tensor, beta: Tensor) -> Tensor:
        z = self.pre_norm(z)
        y = self.dropout.after_relu(self.attention(z) + self.own(z))
        return self.norm(self.factor(z).relu() * y).lerp(y, beta)


class GlobalLayer(nn.Module):
    def __init__(self, config: PolynormerConfig) -> None:
        super().__init__()
        self.factor, self.key, self.value = (Linear(config.hidden, config.hidden) for _ in range(3))
        self.norm, self.heads = nn.LayerNorm(config.hidden), config.heads

    def forward(self, g: Tensor, beta: Tensor) -> Tensor:
        attended = linear_attention(self.key(g).sigmoid(), self.value(g), self.heads)
        return self.norm(attended) * (self.factor(g) + beta)


class Polynormer(Model):
    name = "polynormer"
    display = "Polynormer"
    family = "graph Transformer"
    citation = (
        "Deng, Yue and Zhang. Polynormer: Polynomial-Expressive Graph Transformer in Linear Time. "
        "ICLR 2024, arXiv 2403.01232."
    )
    departures = (
        "This is the ReLU variant of the authors' code. `hidden` is the width of all heads together.",
        "The second stage gets a new optimiser; the original restores the first one's state with its best weights.",
        "The search leaves out the learning rate of 3e-5 that the authors use on Questions alone.",
    )
    starts = (
        PolynormerConfig(
            lr=0.0043, weight_decay=0.001, layers=4, input_dropout=0.27, dropout=0.47, whole_local_stage=True
        ),
        PolynormerConfig(
            features="row",
            lr=0.005,
            weight_decay=1e-5,
            heads=4,
            layers=1,
            input_dropout=0.33,
            dropout=0.66,
            whole_local_stage=True,
        ),
        PolynormerConfig(lr=0.005, weight_decay=0.01, heads=1, dropout=0.5, whole_local_stage=True),
        PolynormerConfig(
            lr=0.0067,
            weight_decay=0.0001,
            hidden=64,
            heads=2,
            layers=6,
            input_dropout=0.21,
            dropout=0.17,
            whole_local_stage=True,
        ),
        PolynormerConfig(features="row", whole_local_stage=True),
    )
    # The result may come from the local layers alone, if the second stage never betters them.
    stages = (Stage("local", epochs="local_epochs", whole="whole_local_stage"), Stage("global", keep="overall"))
    studies = (WIDTH_CAP,)
    revision = 1

    def __init__(self, graph: Graph, config: PolynormerConfig) -> None:
        super().__init__(graph, config)
        hidden = config.hidden
        self.input = FeatureLinear(graph, hidden, dropout=config.input_dropout)
        self.local_layers = nn.ModuleList(LocalLayer(graph, config) for _ in range(config.layers))
        self.global_layers = nn.ModuleList(GlobalLayer(config) for _ in range(config.global_layers))
        self.local_gates, self.global_gates = gates(config.layers, config), gates(config.global_layers, config)
        self.norm, self.output, self.dropout = nn.LayerNorm(hidden), Linear(hidden, hidden), Dropout(config.dropout)
        self.global_dropout = Dropout(config.dropout if config.global_dropout is None else config.global_dropout)
        self.local_head, self.global_head = (Linear(hidden, graph.num_classes) for _ in range(2))

    def forward(self, nodes: Tensor) -> Tensor:
        z = self.dropout(self.input())
        total = torch.zeros_like(z)
        for layer, beta in zip(self.local_layers, self.betas(self.local_gates), strict=True):
            z = layer(z, beta)
            total = total + z
        if self.stage == "local":
            return self.local_head(total[nodes])
        g = self.norm(total)
        for layer, beta in zip(self.global_layers, self.betas(self.global_gates), strict=True):
            g = self.global_dropout.after_relu(self.output(layer(g, beta)))
        return self.global_head(g[nodes])

    def betas(self, theta: Tensor) -> Tensor:
        return theta.sigmoid() if self.config.beta is None else theta
