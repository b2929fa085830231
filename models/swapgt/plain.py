"""SwapGT the plain way: gather the batch's d-wide tokens, and encode all of them with torch's encoder layer."""

import torch
from torch import Tensor, nn

from gtbench import Graph
from gtbench.nn import EncoderBlock, adjacency, smooth

from .config import SwapGTConfig
from .network import SwapNetwork


class PlainSwapGT(SwapNetwork):
    def __init__(self, graph: Graph, config: SwapGTConfig) -> None:
        super().__init__(graph, config, EncoderBlock.plain)
        self.views = torch.cat([graph.x, smooth(adjacency(graph), graph.x, config.hops, config.topology_restart)])
        self.linear = nn.Linear(graph.num_features, config.hidden)
        self.initialise(self.linear)

    def encode(self, nodes: Tensor) -> Tensor:
        tokens = self.tokens[nodes]
        z = projected = self.linear(self.views[self.scopes(tokens)])
        for block in self.blocks:
            z = block(z) + projected if self.config.extra_skip else block(z)
        return self.norm(z.view(*tokens.shape, -1)[:, :, :, 0])
