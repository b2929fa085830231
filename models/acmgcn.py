"""ACM-GCN: each node mixes a low-pass, a high-pass and an identity channel.

C_L = ReLU(P Z W_L),   C_H = ReLU((I − P) Z W_H),   C_I = ReLU(Z W_I),   P = D̃⁻¹Ã
π = softmax(σ([C_L w_L ‖ C_H w_H ‖ C_I w_I]) W_mix / 3)
ACM(Z) = 3 (π_L C_L + π_H C_H + π_I C_I)
logits = ACM(Drop(ReLU(ACM(Drop(X)))))
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, learning_rate, rate, width
from gtbench.nn import Features, Projection, adjacency


@dataclass(frozen=True)
class ACMGCNConfig(Config):
    lr: float = learning_rate(0.01, between=(2e-3, 0.1))
    hidden: int = width(64, choices=(64, 128))
    dropout: float = rate(0.3, between=(0.0, 0.9))


class ChannelMixing(nn.Module):
    def __init__(self, graph: Graph, inputs: int | Features, outputs: int, dropout: float) -> None:
        super().__init__()
        self.operator = adjacency(graph, "row")
        self.projection = Projection(inputs, 3 * outputs, dropout=dropout)  # [W_L ‖ W_H ‖ W_I]
        nn.init.uniform_(self.projection.matrix, -(outputs**-0.5), outputs**-0.5)
        self.scorers = nn.Parameter(torch.empty(3, outputs).uniform_(-1, 1))
        self.mix = nn.Parameter(torch.empty(3, 3).uniform_(-(3**-0.5), 3**-0.5))

    def channels(self, z: Tensor | Features) -> list[Tensor]:
        low, high, identity = self.projection(z).chunk(3, dim=1)
        return [(self.operator @ low).relu_(), (high - self.operator @ high).relu_(), identity.relu()]

    def shares(self, channels: list[Tensor]) -> Tensor:
        """π, as 3 × n."""
        scores = torch.stack([channel @ scorer for channel, scorer in zip(channels, self.scorers, strict=True)])
        return (self.mix.T @ scores.sigmoid() / 3).softmax(dim=0)

    def forward(self, z: Tensor | Features) -> Tensor:
        low, high, identity = channels = self.channels(z)
        low_share, high_share, identity_share = 3 * self.shares(channels).unsqueeze(-1)
        return (low_share * low).addcmul(high_share, high).addcmul(identity_share, identity)


class ACMGCN(Model):
    name = "acmgcn"
    display = "ACM-GCN"
    citation = "Luan et al. Revisiting Heterophily For Graph Neural Networks. NeurIPS 2022, arXiv 2210.07606."
    departures = (
        "The factor 3 comes from the authors' code; their paper's equation lacks it.",
        "Configurations are ranked on validation data; the original search ranks them by test accuracy.",
    )
    starts = (
        ACMGCNConfig(features="row", lr=0.099, dropout=0.65),
        ACMGCNConfig(features="row", lr=0.0052, weight_decay=0, dropout=0.44),
        ACMGCNConfig(features="row", lr=0.025, weight_decay=5e-5, dropout=0.89),
        ACMGCNConfig(features="row", weight_decay=5e-6),
        ACMGCNConfig(features="row", lr=0.05, dropout=0.7),
    )
    revision = 1

    def __init__(self, graph: Graph, config: ACMGCNConfig) -> None:
        super().__init__(graph, config)
        self.first = ChannelMixing(graph, graph.features, config.hidden, config.dropout)
        self.second = ChannelMixing(graph, config.hidden, graph.num_classes, config.dropout)

    def forward(self, nodes: Tensor) -> Tensor:
        # A layer's output is never negative, so the ReLU between the two has nothing to do.
        return self.second(self.first(self.graph.features))[nodes]
