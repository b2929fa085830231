"""NAGphormer from torch's encoder layer."""

from typing import Any

import torch
from torch import Tensor, nn

from gtbench import Graph, TokenTransformer
from gtbench.nn import EncoderBlock, HopEncoder, adjacency, eigenpairs, polynomial_terms


class PlainNAGphormer(TokenTransformer):
    """Stored d-wide tokens, and torch's encoder layer on the batch's nodes."""

    def __init__(self, graph: Graph, config: Any) -> None:
        super().__init__(graph, config, config.hops + 1)
        x = graph.x
        if config.eigenvectors:
            _, vectors = eigenpairs(graph, config.eigenvectors + 1)
            x = torch.cat([x, torch.tensor(vectors[:, 1:], device=graph.device)], dim=1)
        self.tokens = torch.stack(list(polynomial_terms(adjacency(graph), x, config.hops)), dim=1)
        self.linear = nn.Linear(x.shape[1], config.hidden)
        self.encoder = HopEncoder(config, graph.num_classes, EncoderBlock.plain)
        self.initialise(self.linear)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.encoder(self.linear(self.tokens[nodes]))
