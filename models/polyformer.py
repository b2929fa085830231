"""PolyFormer: tanh attention over a node's polynomial tokens makes a filter for each node.

Z = Lin([Ψ_0, …, Ψ_K]),   Ψ_k = Â^k X or the Chebyshev terms of S; then L times:
    N = LN(Z),   M_k = MLP_k(N_k),   Q = M W_Q,   K' = M W_K
    a_kl = tanh(Q_k · K'_l / √(h/m)) B_l / (l + 1)^q           for each head; no softmax
    Z ← Z + Drop_δ(Drop_δ(a) N)
    Z ← Z + Drop_δ(Lin(GELU(Lin(LN(Z)))))
logits = Lin(Drop_p(ReLU(Lin(Drop_p(Σ_k Z_k)))))
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, learning_rate, rate, setting, width
from gtbench.nn import Dropout, HopTokens, Linear, head_mix, head_scores, product


@dataclass(frozen=True)
class PolyFormerConfig(Config):
    # At 0.005 it loses 20 points on sparse Computer, so the common floor must not apply.
    lr: float = learning_rate(5e-4, between=(5e-5, 1e-2), role="sensitive lr")
    weight_decay: float = decay(1e-3, choices=(0.0, 1e-8, 1e-7, 1e-6, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2))
    attention_lr: float = learning_rate(1e-3, between=(5e-5, 1e-2), role="sensitive lr")
    attention_weight_decay: float = decay(1e-5)
    basis: Literal["monomial", "chebyshev"] = setting("monomial", choices=("monomial", "chebyshev"))
    hops: int = setting(6, between=(1, 14), minimum=0, role="hop tokens")
    layers: int = setting(1, choices=(1, 2, 3, 4), minimum=1, role="blocks")
    hidden: int = width(256, choices=(16, 32, 64, 128, 256))
    heads: int = setting(4, choices=(1, 2, 4, 8, 16), minimum=1, divides="hidden")
    feed_forward: int = width(128, choices=(32, 64, 128, 256))
    expansion: float = setting(2.0, choices=(0.5, 1.0, 2.0), minimum=0)  # μ
    order_decay: float = setting(2.0, between=(1.0, 2.0))  # q
    dropout: float = rate(0.9, between=(0.0, 0.9), role="heavy dropout")
    block_dropout: float = rate(0.6, between=(0.0, 0.9))


class OrderLinear(nn.Module):
    """A separate linear layer for each order, as one batched product."""

    def __init__(self, orders: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(orders, inputs, outputs).uniform_(-(inputs**-0.5), inputs**-0.5))
        self.bias = nn.Parameter(torch.empty(orders, 1, outputs).uniform_(-(inputs**-0.5), inputs**-0.5))

    def forward(self, z: Tensor) -> Tensor:
        """`z` is orders × batch × inputs."""
        return product(z, self.weight).add_(self.bias)


class PolyAttention(nn.Module):
    def __init__(self, config: PolyFormerConfig) -> None:
        super().__init__()
        hidden, orders, inner = config.hidden, config.hops + 1, max(1, int(config.expansion * config.hidden))
        self.heads, self.order_decay, self.scale = config.heads, config.order_decay, (hidden // config.heads) ** -0.5
        self.norm = nn.LayerNorm(hidden)
        self.perceptrons = nn.Sequential(
            OrderLinear(orders, hidden, inner), nn.ReLU(inplace=True), OrderLinear(orders, inner, hidden)
        )
        self.query, self.key = Linear(hidden, hidden, bias=False), Linear(hidden, hidden, bias=False)
        self.order_weights = nn.Parameter(torch.ones(config.heads, 1, orders))  # B
        self.dropout = Dropout(config.block_dropout)

    def weights(self, normalised: Tensor) -> Tensor:
        """a: batch × heads × orders × orders."""
        mixed = self.perceptrons(normalised.transpose(0, 1)).transpose(0, 1).contiguous()
        orders = torch.arange(1, mixed.shape[1] + 1, device=mixed.device, dtype=mixed.dtype)
        scores = (head_scores(self.query(mixed), self.key(mixed), self.heads) * self.scale).tanh()
        return scores * (self.order_weights / orders**self.order_decay)

    def forward(self, z: Tensor) -> Tensor:
        normalised = self.norm(z)
        return z + self.dropout(head_mix(self.dropout(self.weights(normalised)), normalised))


class PolyFormer(Model):
    name = "polyformer"
    display = "PolyFormer"
    family = "graph Transformer"
    citation = (
        "Ma, He and Wei. PolyFormer: Scalable Node-wise Filters via Polynomial Graph Transformer. "
        "KDD 2024, arXiv 2407.14459."
    )
    departures = ("Only the monomial and Chebyshev bases are offered: the authors' small-graph commands use no other.",)
    starts = (
        PolyFormerConfig(
            lr=0.00094,
            weight_decay=0.01,
            attention_lr=0.00067,
            attention_weight_decay=0,
            hops=7,
            heads=8,
            expansion=1,
            order_decay=1.9,
            dropout=0.21,
            block_dropout=0.61,
        ),
        PolyFormerConfig(
            lr=0.0019,
            weight_decay=0.005,
            attention_lr=0.005,
            hops=4,
            heads=1,
            feed_forward=32,
            order_decay=1.8,
            dropout=0.32,
            block_dropout=0.87,
        ),
        PolyFormerConfig(
            lr=0.0042,
            weight_decay=1e-5,
            attention_lr=9.9e-5,
            attention_weight_decay=0.01,
            heads=2,
            feed_forward=32,
            order_decay=1.3,
            dropout=0.55,
            block_dropout=0.78,
        ),
        PolyFormerConfig(
            lr=0.00032,
            weight_decay=0.005,
            attention_lr=0.0019,
            attention_weight_decay=0.0005,
            basis="chebyshev",
            hops=5,
            heads=8,
            feed_forward=32,
            order_decay=1.2,
            dropout=0.31,
            block_dropout=0.62,
        ),
        PolyFormerConfig(features="row"),
    )
    revision = 1

    def __init__(self, graph: Graph, config: PolyFormerConfig) -> None:
        super().__init__(graph, config)
        hidden, inner = config.hidden, config.feed_forward
        self.tokens = HopTokens(graph, hidden, config.hops, chebyshev=config.basis == "chebyshev")
        self.attentions = nn.ModuleList(PolyAttention(config) for _ in range(config.layers))
        self.feed_forwards = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(hidden),
                Linear(hidden, inner),
                nn.GELU(),
                Linear(inner, hidden),
                Dropout(config.block_dropout),
            )
            for _ in range(config.layers)
        )
        self.head = nn.Sequential(
            Dropout(config.dropout),
            Linear(hidden, hidden),
            nn.ReLU(),
            Dropout(config.dropout),
            Linear(hidden, graph.num_classes),
        )

    def forward(self, nodes: Tensor) -> Tensor:
        z = self.tokens(nodes)
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            z = attention(z)
            z = z + feed_forward(z)
        return self.head(z.sum(dim=1))

    def parameter_groups(self) -> list[dict[str, Any]]:
        config = self.config
        return [
            {"params": [*self.tokens.parameters(), *self.feed_forwards.parameters(), *self.head.parameters()]},
            {
                "params": self.attentions.parameters(),
                "lr": config.attention_lr,
                "weight_decay": config.attention_weight_decay,
            },
        ]
