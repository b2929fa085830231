"""SGFormer: one layer of linear attention over all nodes, beside a GCN. Steps in ⟨ ⟩ are switches.

Z⁰ = Drop_q(ReLU(⟨LN⟩(Lin(X)))),   Q = Lin(Z⁰),   K = Lin(Z⁰),   V = ⟨Lin⟩(Z⁰)
O_i = (n V_i + Q̃_i K̃ᵀV) / (n + Q̃_i K̃ᵀ1),   Q̃ = Q / ‖Q‖_F,   K̃ = K / ‖K‖_F
Z_G = Drop_q(⟨LN⟩(⟨α O + (1 − α) Z⁰⟩))
Z_N = L GCN layers, with ⟨BN⟩, ReLU and Drop_p between them
logits = Lin(w Z_N + (1 − w) Z_G)
"""

from dataclasses import dataclass
from typing import Any

from _width import WIDTH_CAP
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, depth, learning_rate, rate, setting, width
from gtbench.nn import Dropout, FeatureLinear, GCNLayer, Linear, product


@dataclass(frozen=True)
class SGFormerConfig(Config):
    lr: float = learning_rate(5e-3, between=(1e-3, 5e-2))
    weight_decay: float = decay(1e-2)  # of the GCN and the classifier
    global_weight_decay: float = decay(1e-2)
    hidden: int = width(64, choices=(64, 96, 256, 512))
    layers: int = depth(4, between=(2, 10), minimum=2)
    dropout: float = rate(0.5)
    global_dropout: float = rate(0.3)
    graph_weight: float = rate(0.7, between=(0.1, 0.9))
    norm: bool = setting(False, choices=(False, True))
    value: bool = setting(False, choices=(False, True))
    residual: bool = setting(False, choices=(False, True))
    alpha: float = rate(0.5, between=None)


def linear_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Weights nI + QKᵀ with rows scaled to sum 1, without forming them."""
    nodes = len(query)
    return (nodes * value + product(query, product(key.T, value))) / (nodes + query @ key.sum(dim=0)).unsqueeze(1)


class GlobalBranch(nn.Module):
    def __init__(self, graph: Graph, config: SGFormerConfig) -> None:
        super().__init__()
        hidden = config.hidden
        self.input = FeatureLinear(graph, hidden)
        self.query, self.key = Linear(hidden, hidden), Linear(hidden, hidden)
        self.value = Linear(hidden, hidden) if config.value else nn.Identity()
        self.input_norm, self.output_norm = (nn.LayerNorm(hidden) if config.norm else nn.Identity() for _ in range(2))
        self.dropout = Dropout(config.global_dropout)
        self.skip = 1 - config.alpha if config.residual else 0.0

    def forward(self) -> Tensor:
        z = self.dropout(self.input_norm(self.input()).relu())
        # One norm for the whole matrix, as the authors have it. A norm for each row would be another model.
        query, key = (matrix / matrix.norm().clamp(min=1e-12) for matrix in (self.query(z), self.key(z)))
        attended = linear_attention(query, key, self.value(z))
        return self.dropout(self.output_norm(attended.lerp(z, self.skip) if self.skip else attended))


class SGFormer(Model):
    name = "sgformer"
    display = "SGFormer"
    family = "graph Transformer"
    citation = (
        "Wu et al. SGFormer: Simplifying and Empowering Transformers for Large-Graph Representations. "
        "NeurIPS 2023, arXiv 2306.10759."
    )
    departures = (
        "This is the authors' medium-graph model with one head, not PyG's class of the same name. Its attention is "
        "close to the identity on large graphs, and is kept as they wrote it.",
        "Every run starts afresh; the original's runs share an optimiser and a classifier.",
    )
    starts = (
        SGFormerConfig(
            lr=0.0057,
            weight_decay=0.0001,
            global_weight_decay=0.005,
            layers=2,
            dropout=0.56,
            global_dropout=0.44,
            graph_weight=0.43,
        ),
        SGFormerConfig(
            lr=0.0019,
            weight_decay=5e-5,
            global_weight_decay=1e-5,
            layers=3,
            dropout=0.38,
            global_dropout=0.42,
            graph_weight=0.72,
            norm=True,
        ),
        SGFormerConfig(lr=0.018, layers=2, dropout=0.52, global_dropout=0.2, graph_weight=0.65),
        SGFormerConfig(weight_decay=0.0005, global_weight_decay=0.0005, layers=2, global_dropout=0.5, graph_weight=0.3),
        SGFormerConfig(),
    )
    studies = (WIDTH_CAP,)
    revision = 1

    def __init__(self, graph: Graph, config: SGFormerConfig) -> None:
        super().__init__(graph, config)
        hidden = config.hidden
        self.global_branch = GlobalBranch(graph, config)
        self.graph_branch = nn.Sequential(GCNLayer(graph, graph.features, hidden))
        for _ in range(config.layers - 1):
            norm = nn.BatchNorm1d(hidden) if config.norm else nn.Identity()
            self.graph_branch.extend([norm, nn.ReLU(), Dropout(config.dropout), GCNLayer(graph, hidden, hidden)])
        self.classifier = Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor) -> Tensor:
        attended = self.global_branch()[nodes]
        convolved = self.graph_branch[-1](self.graph_branch[:-1](self.graph.features), nodes)
        return self.classifier(attended.lerp(convolved, self.config.graph_weight))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": self.global_branch.parameters(), "weight_decay": self.config.global_weight_decay},
            {"params": [*self.graph_branch.parameters(), *self.classifier.parameters()]},
        ]
