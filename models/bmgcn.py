"""BM-GCN: a block matrix, estimated from soft labels, weighs the edges.

    B = softmax(MLP(X)),   Y = B with the training rows replaced by their labels,   Ā = A + βI
    M = YᵀĀY, with rows divided by YᵀĀ1
    Q = MMᵀ, with its diagonal times α, and rows scaled to sum 1
    G_ij = softmax_j(Ā_ij · B_i Q B_jᵀ) over the edges
    Z^l = ReLU(Lin(G U) + Lin'(U)),   U = Drop(Z^(l−1));   the last layer has no dropout or ReLU

The MLP is trained alone first. Then everything is, on CE(logits) + CE(B).
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from gtbench import Config, Graph, Model, depth, learning_rate, rate, setting, width
from gtbench.nn import Features, Pattern, Perceptron, Projection, adjacency


@dataclass(frozen=True)
class BMGCNConfig(Config):
    lr: float = learning_rate(1e-3, between=(1e-3, 5e-2))
    hidden: int = width(64, choices=(64, 128))
    layers: int = depth(3, between=(2, 3), minimum=2)
    dropout: float = rate(0.7)
    alpha: float = setting(4.0, between=(0.5, 4.0), minimum=0)
    beta: float = setting(2.0, choices=(0.0, 1.0, 1.5, 2.0, 3.0, 4.0), minimum=0)


class BlockLayer(nn.Module):
    """Lin(G U) + Lin'(U), projecting before it aggregates."""

    def __init__(self, inputs: int | Features, outputs: int, dropout: float) -> None:
        super().__init__()
        self.both = Projection(inputs, 2 * outputs, dropout=dropout)  # one dropout mask serves both terms
        self.biases = nn.Parameter(torch.zeros(2, outputs))
        for half in self.both.matrix.detach().chunk(2, dim=1):
            nn.init.xavier_uniform_(half)

    def forward(self, z: Tensor | Features, edges: Pattern, weights: Tensor) -> Tensor:
        neighbours, own = self.both(z).chunk(2, dim=1)
        return edges.multiply(weights, neighbours) + own + self.biases.sum(dim=0)


class BMGCN(Model):
    name = "bmgcn"
    display = "BM-GCN"
    citation = (
        "He, Liang, Liu, Wen, Jiao and Feng. Block Modeling-Guided Graph Convolutional Neural Networks. "
        "AAAI 2022, arXiv 2112.13507."
    )
    departures = (
        "It follows the authors' code where that differs from their paper: Q's rows sum to 1, M uses A + βI, and both "
        "losses have weight 1.",
        "With β = 0 an isolated node aggregates nothing; in the original it averages all nodes.",
        "Both stages stop by the benchmark's rule, and the losses use log-softmax.",
    )
    starts = (
        BMGCNConfig(features="row", lr=0.038, weight_decay=5e-6, layers=2, dropout=0.73, alpha=1, beta=1),
        BMGCNConfig(lr=0.006, weight_decay=5e-6, hidden=128, dropout=0.43, alpha=3.8, beta=4),
        BMGCNConfig(lr=0.016, weight_decay=0.005, layers=2, dropout=0.11, alpha=3.2),
        BMGCNConfig(features="row", lr=0.011, weight_decay=5e-5, dropout=0.27, alpha=0.89, beta=4),
        BMGCNConfig(),
    )
    stages = ("soft labels", "all")
    revision = 1

    def __init__(self, graph: Graph, config: BMGCNConfig) -> None:
        super().__init__(graph, config)
        self.operator = adjacency(graph, "none", loops=config.beta)
        self.perceptron = Perceptron(graph, config.hidden, input_dropout=0, dropout=0.5, glorot=True)
        inputs: list[int | Features] = [graph.features] + [config.hidden] * (config.layers - 2)
        self.hidden_layers = nn.ModuleList(BlockLayer(size, config.hidden, config.dropout) for size in inputs)
        self.output_layer = BlockLayer(config.hidden, graph.num_classes, dropout=0)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.perceptron(nodes) if self.stage == "soft labels" else self.convolve(self.perceptron())[nodes]

    def loss(self, nodes: Tensor, labels: Tensor) -> Tensor:
        if self.stage == "soft labels":
            return super().loss(nodes, labels)
        scores = self.perceptron()
        return cross_entropy(self.convolve(scores)[nodes], labels) + cross_entropy(scores[nodes], labels)

    def block_matrices(self, soft: Tensor) -> tuple[Tensor, Tensor]:
        """M and Q."""
        known = one_hot(self.graph.train_labels, self.graph.num_classes).to(soft.dtype)
        labels = soft.index_copy(0, self.graph.train_nodes, known)
        block = _rows_summing_to_one(labels.T @ (self.operator @ labels))  # Y's rows sum to 1, so this is ÷ YᵀĀ1
        similarity = block @ block.T
        return block, _rows_summing_to_one(similarity + (self.config.alpha - 1) * similarity.diag().diag())

    def edge_weights(self, soft: Tensor) -> Tensor:
        """G's entries."""
        edges = self.operator.pattern
        return edges.softmax(self.operator.values * edges.sample(soft @ self.block_matrices(soft)[1], soft))

    def convolve(self, scores: Tensor) -> Tensor:
        edges, weights = self.operator.pattern, self.edge_weights(scores.softmax(dim=1))
        z: Tensor | Features = self.graph.features
        for layer in self.hidden_layers:
            z = layer(z, edges, weights).relu()
        return self.output_layer(z, edges, weights)

    def parameter_groups(self) -> list[dict[str, Any]]:
        if self.stage == "soft labels":
            return [{"params": self.perceptron.parameters()}]
        named = list(self.named_parameters())
        return [
            {"params": [parameter for name, parameter in named if "bias" not in name]},
            {"params": [parameter for name, parameter in named if "bias" in name], "weight_decay": 0.0},
        ]


def _rows_summing_to_one(matrix: Tensor) -> Tensor:
    return matrix / matrix.sum(dim=1, keepdim=True).clamp(min=1e-12)
