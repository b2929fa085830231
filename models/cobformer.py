"""CoBFormer: attention within and between METIS clusters, co-trained with a GCN.

    Y_G = GCN(Drop(ReLU(GCN(X))))
    Z = ReLU(Lin(X)), then L times:
        N = FF(Att(LN(Z)))                         within each cluster
        R = FF(Att(LN(each cluster's mean of N)))  between clusters
        Z_i = N_i + ReLU(Lin([N_i ‖ R_cluster(i)]))
    Y_T = Lin(Drop(Z))
    loss = α [CE(Y_G) + CE(Y_T)] + (1 − α) mean over the other nodes of [−p_T·log p_G − p_G·log p_T],  p = softmax(τY)

Att(Z) = Z + MHA(Z) without biases, and FF(Z) = Z + Lin(ReLU(Lin(Drop(LN(Z))))).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gtbench import Config, Graph, Model, decay, learning_rate, rate, setting, width
from gtbench.nn import Attention, Dropout, FeatureLinear, GCNLayer, Linear, partition, product


@dataclass(frozen=True)
class CoBFormerConfig(Config):
    lr: float = learning_rate(5e-3, between=(2e-3, 5e-2))
    weight_decay: float = decay(5e-5)  # of the Transformer
    gcn_weight_decay: float = decay(1e-2)
    hidden: int = width(64, choices=(64, 96, 128))
    layers: int = setting(1, minimum=1, role="blocks")
    heads: int = setting(1, choices=(1, 2, 4), minimum=1, divides="hidden")
    clusters: int = setting(144, choices=(112, 144, 224), minimum=1)
    alpha: float = rate(0.8, between=(0.6, 1.0))
    tau: float = setting(0.7, between=(0.3, 0.9), minimum=0)


class Block(nn.Module):
    """FF(Att(LN(Z))). Unlike in a usual pre-norm block, attention's skip carries the normalised input."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.attention = Attention(hidden, heads, dropout=0.1, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden, eps=1e-6),
            Dropout(0.1),
            Linear(hidden, hidden),
            nn.ReLU(),
            Linear(hidden, hidden),
        )

    def forward(self, z: Tensor, key_bias: Tensor | None = None) -> Tensor:
        z = self.norm(z)
        z = z + self.attention(z, key_bias)
        return z + self.feed_forward(z)


class BilevelLayer(nn.Module):
    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.within, self.between = Block(hidden, heads), Block(hidden, heads)
        self.fusion = Linear(2 * hidden, hidden)

    def forward(self, z: Tensor, real: Tensor) -> Tensor:
        """`z` is clusters × slots × h, and `real` is 1 for a member's slot and 0 for padding."""
        members = self.within(z, real.log())
        means = (real / real.sum(dim=1, keepdim=True)).unsqueeze(1) @ members
        clusters = self.between(means.transpose(0, 1)).transpose(0, 1)
        for_members, for_clusters = self.fusion.weight.T.chunk(2)  # the second half acts once a cluster
        own = product(members.flatten(0, 1), for_members).view_as(members)
        return members + (own + (clusters @ for_clusters + self.fusion.bias)).relu()


class ClusterTransformer(nn.Module):
    members: Tensor
    slots: Tensor
    real: Tensor

    def __init__(self, graph: Graph, config: CoBFormerConfig) -> None:
        super().__init__()
        self.input = FeatureLinear(graph, config.hidden)
        self.layers = nn.ModuleList(BilevelLayer(config.hidden, config.heads) for _ in range(config.layers))
        self.head = nn.Sequential(Dropout(0.5), Linear(config.hidden, graph.num_classes))
        cluster = partition(graph, config.clusters, recursive=True)
        self.arrange([np.flatnonzero(cluster == number) for number in range(cluster.max() + 1)])

    def arrange(self, clusters: list[np.ndarray]) -> None:
        members = nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, clusters)), batch_first=True, padding_value=-1)
        real = members >= 0
        self.register_buffer("members", members.clamp(min=0), persistent=False)
        self.register_buffer("slots", real.flatten().nonzero()[:, 0][members[real].argsort()], persistent=False)
        self.register_buffer("real", real.float(), persistent=False)

    def forward(self) -> Tensor:
        z = self.input().relu().index_select(0, self.members.flatten()).unflatten(0, self.members.shape)
        for layer in self.layers:
            z = layer(z, self.real)
        return self.head(z.flatten(0, 1).index_select(0, self.slots))


def co_training(first: Tensor, second: Tensor, tau: float) -> Tensor:
    """Each branch is the other's soft target. Neither is detached."""
    first, second = ((tau * logits.T).log_softmax(dim=0) for logits in (first, second))
    return -(first.exp() * second + second.exp() * first).sum(dim=0).mean()


class CoBFormer(Model):
    name = "cobformer"
    display = "CoBFormer"
    family = "graph Transformer"
    citation = (
        "Xing, Wang, Li, Huang and Shi. Less is More: on the Over-Globalizing Problem in Graph Transformers. "
        "ICML 2024, arXiv 2405.01102."
    )
    departures = (
        "Validation picks the branch and the epoch together. Both branches' scores at that epoch are recorded.",
        "Padding counts in neither a cluster's mean nor the loss; in the original it counts in both.",
    )
    starts = (
        CoBFormerConfig(lr=0.0034, weight_decay=0.001, gcn_weight_decay=0.0005, alpha=0.99, tau=0.62),
        CoBFormerConfig(),
        CoBFormerConfig(lr=0.01, gcn_weight_decay=0.001, heads=4, clusters=112, alpha=0.7, tau=0.3),
        CoBFormerConfig(
            features="row", lr=0.0051, weight_decay=0.01, gcn_weight_decay=0, heads=2, alpha=0.82, tau=0.34
        ),
        CoBFormerConfig(lr=0.003, weight_decay=1e-5, gcn_weight_decay=0, heads=4, alpha=0.99, tau=0.4),
    )
    required_packages = ("pymetis",)
    revision = 2

    def __init__(self, graph: Graph, config: CoBFormerConfig) -> None:
        super().__init__(graph, config)
        self.gcn = nn.Sequential(
            GCNLayer(graph, graph.features, config.hidden),
            nn.ReLU(),
            Dropout(0.5),
            GCNLayer(graph, config.hidden, graph.num_classes),
        )
        self.transformer = ClusterTransformer(graph, config)
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        self.others = everyone[~torch.isin(everyone, graph.train_nodes)]

    def forward(self, nodes: Tensor) -> dict[str, Tensor]:
        return {"gcn": self.gcn(self.graph.features)[nodes], "transformer": self.transformer()[nodes]}

    def loss(self, nodes: Tensor, labels: Tensor) -> Tensor:
        gcn, transformer = self.gcn(self.graph.features), self.transformer()
        supervised = cross_entropy(gcn[nodes], labels) + cross_entropy(transformer[nodes], labels)
        agreement = co_training(gcn[self.others], transformer[self.others], self.config.tau)
        return self.config.alpha * supervised + (1 - self.config.alpha) * agreement

    @classmethod
    def attention_scores(cls, config: CoBFormerConfig, nodes: int) -> float:
        return config.layers * config.heads * nodes**2 / config.clusters

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": self.gcn.parameters(), "weight_decay": self.config.gcn_weight_decay},
            {"params": self.transformer.parameters()},
        ]
