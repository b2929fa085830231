"""Small layers that several models share."""

import torch
from torch import Tensor, nn

from gtbench.nn.features import FeatureLinear
from gtbench.nn.graph import Graph
from gtbench.nn.masks import Dropout
from gtbench.nn.operators import adjacency


class Projection(nn.Module):
    """ZW for a layer of a stack. `inputs=None` makes it the first one, which reads the features and is given None."""

    def __init__(
        self,
        graph: Graph,
        inputs: int | None,
        width: int,
        *,
        bias: bool = False,
        glorot: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.linear = (
            FeatureLinear(graph, width, bias=bias, dropout=dropout)
            if inputs is None
            else nn.Linear(inputs, width, bias)
        )
        self.dropout = Dropout(dropout)
        if glorot:
            initialise_glorot(self.linear)

    @property
    def matrix(self) -> Tensor:
        """W, as inputs × width."""
        return self.linear.weight if isinstance(self.linear, FeatureLinear) else self.linear.weight.T

    def forward(self, z: Tensor | None) -> Tensor:
        return self.linear() if z is None else self.linear(self.dropout(z))


class GCNLayer(nn.Module):
    """ÂZW + bias, as PyG's `GCNConv`."""

    def __init__(self, graph: Graph, inputs: int | None, width: int) -> None:
        super().__init__()
        self.operator = adjacency(graph)
        self.projection = Projection(graph, inputs, width, glorot=True)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, z: Tensor | None) -> Tensor:
        return self.operator @ self.projection(z) + self.bias


class Perceptron(nn.Module):
    """Lin(Drop_p(ReLU(Lin(Drop_input(X))))), from features to class scores."""

    def __init__(self, graph: Graph, hidden: int, *, input_dropout: float, dropout: float) -> None:
        super().__init__()
        self.first = FeatureLinear(graph, hidden, dropout=input_dropout)
        self.dropout = Dropout(dropout)
        self.second = nn.Linear(hidden, graph.num_classes)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        return self.second(self.dropout(self.first(nodes).relu_()))


def initialise_glorot(linear: nn.Linear | FeatureLinear) -> None:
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
