"""Exphormer: attention over the graph's edges and a random expander's, beside a GCN.

Z = ReLU(Drop(BN(Lin(Drop_in(X)) W₀))), with rows scaled to unit length; then L times:
    w_ij = exp(clip(Σ (Z_i W_Q ⊙ Z_j W_K ⊙ e_t W_E) / √(h/m), −5, 5))     over a head's channels; t is the edge's type
    O_i = Σ_j w_ij Z_j W_V / (Σ_j w_ij + 1e-6)
    U = BN(Z + Drop(GCN(Z))) + BN(Z + Drop(O))
    Z ← BN(U + Drop(Lin(Drop(ReLU(Lin(U))))))
logits = Lin(Z)
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import eigsh
from torch import Tensor, nn

from gtbench import Config, Graph, Model, Stage, decay, depth, learning_rate, rate, setting, width
from gtbench.nn import Dropout, EdgeAttention, FeatureLinear, GCNLayer, Linear, Pattern, adjacency

DRAWS = 100
WARMUP = 5


@dataclass(frozen=True)
class ExphormerConfig(Config):
    lr: float = learning_rate(1e-3, between=(5e-4, 1e-2), role="peak lr")
    weight_decay: float = decay(1e-3, choices=(1e-5, 1e-3, 0.1))
    hidden: int = width(64, choices=(32, 64, 72, 80, 128))
    # Attention here is sparse, and costs what a graph layer does.
    layers: int = depth(4, between=(1, 4))
    heads: int = setting(2, choices=(1, 2, 4), minimum=1, divides="hidden")
    permutations: int = setting(3, between=(1, 5), minimum=1)  # half of the expander's degree
    loops: bool = setting(False, choices=(False, True))  # a node attends to itself, as over an edge of the graph
    input_dropout: float = rate(0.0, between=(0.0, 0.9))
    dropout: float = rate(0.4, between=(0.1, 0.7))
    decay_epochs: int = setting(100, choices=(70, 100, 150, 400, 600), minimum=WARMUP + 1)


def spectral_gap(neighbours: np.ndarray) -> float:
    """The second-smallest eigenvalue of the Laplacian of a regular graph, given as each node's neighbours."""
    count, degree = neighbours.shape
    pointers = np.arange(count + 1) * degree
    matrix = sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), pointers), (count, count))
    if count < 3:
        return math.inf
    start = np.random.RandomState(0).standard_normal(count)
    return degree - eigsh(matrix, 2, which="LA", v0=start, tol=1e-3, return_eigenvectors=False).min()


def expander(count: int, permutations: int) -> Tensor:
    """n × 2k neighbours: i is linked with π(i) both ways for k random π, drawn until the gap is near its limit."""
    degree = 2 * permutations
    wanted, best = degree - 2 * math.sqrt(degree - 1) - 0.1, (-math.inf, torch.empty(0))
    for _ in range(DRAWS):
        drawn = torch.stack([torch.randperm(count) for _ in range(permutations)], dim=1)
        neighbours = torch.cat([drawn, drawn.argsort(dim=0)], dim=1)
        # Any graph of degree 2 reaches a bound that is below zero.
        if wanted < 0 or (gap := spectral_gap(neighbours.numpy())) >= wanted:
            return neighbours
        best = max(best, (gap, neighbours), key=lambda pair: pair[0])
    return best[1]


class SparseAttention(nn.Module):
    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.scale = (hidden // heads) ** -0.5
        self.query, self.key, self.value, self.edge = (Linear(hidden, hidden, bias=False) for _ in range(4))

    def forward(self, z: Tensor, attend: EdgeAttention, types: Tensor) -> Tensor:
        """`types` has a vector for each type of edge."""
        return attend(self.query(z), self.key(z), self.value(z), self.edge(types) * self.scale)


class Layer(nn.Module):
    def __init__(self, graph: Graph, config: ExphormerConfig) -> None:
        super().__init__()
        hidden = config.hidden
        self.local, self.attention = GCNLayer(graph, hidden, hidden), SparseAttention(hidden, config.heads)
        self.local_norm, self.attention_norm, self.norm = (nn.BatchNorm1d(hidden) for _ in range(3))
        self.dropout = Dropout(config.dropout)
        self.feed_forward = nn.Sequential(
            Linear(hidden, 2 * hidden), nn.ReLU(), self.dropout, Linear(2 * hidden, hidden), self.dropout
        )

    def forward(self, z: Tensor, attend: EdgeAttention, types: Tensor) -> Tensor:
        local = self.local_norm(z + self.dropout(self.local(z)))
        u = local + self.attention_norm(z + self.dropout(self.attention(z, attend, types)))
        widen, _, _, narrow, _ = self.feed_forward
        return self.norm(u + self.dropout(narrow(self.dropout.after_relu(widen(u)))))


class Exphormer(Model):
    name = "exphormer"
    display = "Exphormer"
    family = "graph Transformer"
    citation = (
        "Shirzad, Velingker, Venkatachalam, Sutherland and Sinop. Exphormer: Sparse Transformers for Graphs. "
        "ICML 2023, arXiv 2303.06147."
    )
    departures = (
        "As in the authors' node classification, there is no virtual node, positional encoding or attention dropout.",
        "Each edge of the graph counts once; the original's loader doubles them. The expander follows the run's seed.",
        "The learning rate falls to zero over `decay_epochs`, which is searched; the authors use 70 to 600.",
        "The warm-up is one step ahead of the original's, whose first step has a learning rate of nearly zero.",
        "`input_dropout` is searched. The original has none, and without it memorises a small training set.",
    )
    starts = (
        ExphormerConfig(
            lr=0.0032,
            weight_decay=1e-5,
            hidden=80,
            layers=3,
            permutations=4,
            input_dropout=0.9,
            dropout=0.48,
            decay_epochs=400,
        ),
        ExphormerConfig(lr=0.01, input_dropout=0.5, decay_epochs=150),
        ExphormerConfig(
            lr=0.0094, hidden=80, layers=1, permutations=1, input_dropout=0.9, dropout=0.64, decay_epochs=150
        ),
        ExphormerConfig(lr=0.01, input_dropout=0.9, decay_epochs=150),
        ExphormerConfig(),
    )
    stages = (Stage("main", epochs="decay_epochs"),)
    revision = 1

    def __init__(self, graph: Graph, config: ExphormerConfig) -> None:
        super().__init__(graph, config)
        hidden, neighbours = config.hidden, expander(graph.num_nodes, config.permutations).to(graph.device)
        edges = adjacency(graph, "none", loops=1 if config.loops else 0).pattern
        self.attend = EdgeAttention([edges, Pattern.of_lists(neighbours, graph.num_nodes)], config.heads, clip=5)
        self.types = nn.Parameter(torch.randn(2, hidden))
        self.input = FeatureLinear(graph, hidden, dropout=config.input_dropout)
        self.encoder = nn.Sequential(
            Linear(hidden, hidden, bias=False), nn.BatchNorm1d(hidden), Dropout(config.dropout), nn.ReLU()
        )
        self.layers = nn.ModuleList(Layer(graph, config) for _ in range(config.layers))
        self.head = Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor) -> Tensor:
        z = nn.functional.normalize(self.encoder(self.input()))
        for layer in self.layers:
            z = layer(z, self.attend, self.types)
        return self.head(z[nodes])

    def optimizer(self) -> torch.optim.Optimizer:
        parameters = list(self.parameters())
        adam = torch.optim.AdamW(parameters, self.config.lr, weight_decay=self.config.weight_decay, fused=True)

        def clip(*_: object) -> None:
            nn.utils.clip_grad_norm_(parameters, 1.0)

        adam.register_step_pre_hook(clip)
        return adam

    def schedule(self, update: int) -> float:
        if update <= WARMUP:
            return update / WARMUP
        return (1 + math.cos(math.pi * min(1, (update - 1 - WARMUP) / (self.config.decay_epochs - WARMUP)))) / 2
