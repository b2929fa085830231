"""SwapGT around its encoder: the readout, the fusion and the loss, which the fast and the plain form share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from gtbench import Graph, TokenTransformer
from gtbench.nn import Linear

from .config import SwapGTConfig
from .tokens import token_table


def center_alignment(outputs: Tensor) -> Tensor:
    """CAL^A + CAL^T, for outputs of batch × views × sequences × h. A view's is 1 − mean_j cos(Z_j, mean(Z))."""
    center = functional.normalize(outputs.mean(dim=2, keepdim=True), dim=-1)
    cosines = (outputs * center).sum(dim=-1) / outputs.norm(dim=-1).clamp(min=1e-12)
    return (1 - cosines.mean(dim=(0, 2))).sum()


class SwapNetwork(TokenTransformer):
    config: SwapGTConfig

    def __init__(self, graph: Graph, config: SwapGTConfig, block: Callable[..., nn.Module]) -> None:
        # The last block computes one token a sequence, and the others all of them.
        super().__init__(graph, config, 2 * (1 + config.s) * (1 if config.layers == 1 else 1 + config.k))
        hidden = config.hidden
        self.tokens = token_table(graph, config)
        arguments = (hidden, config.heads, config.feed_forward, config.dropout, config.attention_dropout)
        self.blocks: Sequence[nn.Module] = [block(*arguments) for _ in range(config.layers)]
        self.encoder = nn.ModuleList(self.blocks)
        self.norm = nn.LayerNorm(hidden)
        self.head = nn.Sequential(Linear(2 * hidden, hidden), nn.ReLU(), Linear(hidden, graph.num_classes))

    def encode(self, nodes: Tensor) -> Tensor:
        """Each sequence's output at its first token: batch × 2 views × (1 + s) × h."""
        raise NotImplementedError

    def scopes(self, tokens: Tensor) -> Tensor:
        """The batch's tokens, one row for each set that attends to itself."""
        return tokens.flatten(1) if self.config.attention_scope == "node" else tokens.flatten(0, 2)

    def predict(self, outputs: Tensor) -> Tensor:
        attribute, topology = outputs.unbind(dim=1)
        fused = topology.lerp(attribute, self.config.alpha)  # the readout is linear, so the views can be fused first
        swapped = fused[:, 1:].mean(dim=1) if self.config.s else fused[:, 0]
        return self.head(torch.cat([fused[:, 0], swapped], dim=1))

    def forward(self, nodes: Tensor) -> Tensor:
        return self.predict(self.encode(nodes))

    def loss(self, nodes: Tensor, labels: Tensor) -> Tensor:
        outputs = self.encode(nodes)
        loss = functional.cross_entropy(self.predict(outputs), labels)
        return loss + self.config.alignment * center_alignment(outputs) if self.config.alignment else loss
