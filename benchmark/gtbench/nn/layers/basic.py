"""Small layers that several models share."""

import torch
from torch import Tensor, nn

from gtbench.nn.graph import Graph
from gtbench.nn.layers.dense import Linear
from gtbench.nn.layers.edges import additive_attention
from gtbench.nn.layers.features import FeatureLinear, Features
from gtbench.nn.layers.masks import Dropout
from gtbench.nn.layers.operators import adjacency
from gtbench.nn.layers.sparse import SparseMatrix


class Projection(nn.Module):
    """Lin(Drop_p(Z)) for any layer of a stack. `inputs` is Z's width, or `graph.features` where Z is X."""

    def __init__(
        self, inputs: int | Features, width: int, *, bias: bool = False, glorot: bool = False, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.linear = (
            FeatureLinear(inputs, width, bias=bias, dropout=dropout)
            if isinstance(inputs, Features)
            else Linear(inputs, width, bias)
        )
        self.dropout = Dropout(dropout)
        if glorot:
            _initialise_glorot(self.linear)

    @property
    def matrix(self) -> Tensor:
        """W, as inputs × width."""
        return self.linear.weight if isinstance(self.linear, FeatureLinear) else self.linear.weight.T

    def forward(self, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        """With `nodes`, those rows alone; and so in the graph layers."""
        if isinstance(z, Features):
            return self.linear(nodes)
        return self.linear(self.dropout(z if nodes is None else z.index_select(0, nodes)))

    def propagated(self, operator: SparseMatrix, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        """M Lin(Z), for an M whose rows sum to 1 or a layer without a bias. A few rows are cheaper gathered first."""
        if nodes is None or isinstance(z, Features) or self.linear.weight.shape[0] < z.shape[1]:
            return operator.rows(nodes) @ self(z)
        return self.linear(operator.rows(nodes) @ self.dropout(z))


class GCNLayer(nn.Module):
    """ÂZW + bias, as PyG's `GCNConv`."""

    def __init__(self, graph: Graph, inputs: int | Features, width: int) -> None:
        super().__init__()
        self.operator = adjacency(graph)
        self.projection = Projection(inputs, width, glorot=True)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        return self.projection.propagated(self.operator, z, nodes).add_(self.bias)


class GATLayer(nn.Module):
    """Σ_{j∈N(i)∪{i}} softmax_j(LeakyReLU_0.2(u·Y_i + v·Y_j)) Y_j with Y = ZW, as PyG's `GATConv` without a bias.

    Each head takes its share of the width, and has its own u and v.
    """

    def __init__(self, graph: Graph, inputs: int | Features, width: int, heads: int = 1) -> None:
        super().__init__()
        self.operator, self.heads = adjacency(graph), heads
        self.projection = Projection(inputs, width, glorot=True)
        bound = (6 / (heads + width // heads)) ** 0.5
        self.scorers = nn.Parameter(torch.empty(2, width).uniform_(-bound, bound))  # u and v

    def forward(self, z: Tensor | Features, nodes: Tensor | None = None) -> Tensor:
        return additive_attention(
            self.operator.rows(nodes).pattern, self.projection(z), self.scorers, self.heads, nodes
        )


class Perceptron(nn.Module):
    """Lin(Drop_p(ReLU(Lin(Drop_input(X))))), from features to class scores."""

    def __init__(
        self, graph: Graph, hidden: int, *, input_dropout: float, dropout: float, glorot: bool = False
    ) -> None:
        super().__init__()
        self.first = FeatureLinear(graph, hidden, dropout=input_dropout)
        self.dropout = Dropout(dropout)
        self.second = Linear(hidden, graph.num_classes)
        if glorot:
            _initialise_glorot(self.first)
            _initialise_glorot(self.second)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        return self.second(self.dropout.after_relu(self.first(nodes)))


def _initialise_glorot(linear: nn.Linear | FeatureLinear) -> None:
    nn.init.xavier_uniform_(linear.weight)
    if linear.bias is not None:
        nn.init.zeros_(linear.bias)


def initialise_normal(module: nn.Module, deviation: float) -> None:
    """Normal weights and zero biases for every linear layer in `module`."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | FeatureLinear):
            nn.init.normal_(layer.weight, std=deviation)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
