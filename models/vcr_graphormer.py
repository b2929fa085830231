"""VCR-Graphormer: NAGphormer's encoder over hop tokens and PageRank tokens from two graphs with virtual nodes.

The structure graph has a virtual node for each METIS part. The content graph has one for each class, joined to the
class's training nodes. Virtual nodes have zero features. Node u's tokens are [features ‖ weight]:

    [X_u ‖ 1]
    [(Â^l X)_u ‖ (K − l + 1) / (K(K + 1)/2)]     for l = 1..K
    [X_v ‖ π_u(v)]                               for the top k_s nodes v on the structure graph
    [X_v ‖ π_u(v)]                               for the top k_c on the content graph

π is personalised PageRank with restart 0.85. A short list is filled with random nodes at weight 0.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from gtbench import Graph, TokenConfig, TokenTransformer, setting
from gtbench.nn import EXACT_UP_TO, HopEncoder, HopTokens, partition, top_pagerank

AUTHORS_CONTENT_PUSH = (1e-2, 100)  # the tolerance, and the cap on pops


@dataclass(frozen=True)
class VCRGraphormerConfig(TokenConfig):
    heads: int = setting(8, choices=(1, 8), minimum=1, divides="hidden")
    hops: int = setting(3, between=(1, 7), minimum=1, role="hop tokens")
    parts: int = setting(10, choices=(10, 20, 50), minimum=1)
    structure_tokens: int = setting(5, between=(1, 16), minimum=0, role="node tokens")
    content_tokens: int = setting(5, between=(1, 20), minimum=0, role="node tokens")
    content_pagerank: Literal["push", "exact"] = "push"


def pagerank_tokens(graph: Graph, config: VCRGraphormerConfig) -> tuple[Tensor, Tensor]:
    """Each node's k_s + k_c tokens, as node numbers (n or more for a virtual node) and weights."""
    parts = partition(graph, config.parts, recursive=False)
    structure = top_pagerank(graph, np.arange(graph.num_nodes), parts, config.structure_tokens)
    push = AUTHORS_CONTENT_PUSH if config.content_pagerank == "push" else None
    members, classes = graph.train_nodes.cpu().numpy(), graph.train_labels.cpu().numpy()
    content = top_pagerank(graph, members, classes, config.content_tokens, push=push)
    nodes, weights = (torch.from_numpy(np.hstack(pair)) for pair in zip(structure, content, strict=True))
    return torch.where(weights > 0, nodes, torch.randint(graph.num_nodes, nodes.shape)), weights


class VCRGraphormer(TokenTransformer):
    name = "vcr_graphormer"
    display = "VCR-Graphormer"
    citation = (
        "Fu et al. VCR-Graphormer: A Mini-batch Graph Transformer via Virtual Connections. ICLR 2024, arXiv 2403.16030."
    )
    departures = (
        "Class nodes are joined to training nodes only; the original also joins validation nodes.",
        "Each token carries its own score, and isolated nodes do not shift the adjacency; the original mixes both up.",
        "The structure graph's PageRank is exact, in place of a push at tolerance 1e-7.",
        "The content graph keeps the authors' coarse push, which rarely reaches a class node. `content_pagerank=exact` "
        "does, but then a training node's own label shapes its tokens while a test node's does not.",
        *TokenTransformer.departures,
    )
    starts = (
        VCRGraphormerConfig(lr=0.0076, weight_decay=0.001, dropout=0.52, content_tokens=1),
        VCRGraphormerConfig(lr=0.0043, dropout=0.071, hops=7, parts=50, structure_tokens=6, content_tokens=3),
        VCRGraphormerConfig(features="row", lr=0.0047, dropout=0.42, hops=5, structure_tokens=1, content_tokens=1),
        VCRGraphormerConfig(lr=0.0038, weight_decay=0.1, dropout=0.52, hops=5, parts=50, content_tokens=2),
        VCRGraphormerConfig(),
    )
    required_packages = ("pymetis",)
    revision = 2

    token_nodes: Tensor
    token_weights: Tensor

    def __init__(self, graph: Graph, config: VCRGraphormerConfig) -> None:
        super().__init__(graph, config, 1 + config.hops + config.structure_tokens + config.content_tokens)
        nodes, weights = pagerank_tokens(graph, config)
        hop_weights = torch.arange(config.hops, 0, -1) / (config.hops * (config.hops + 1) / 2)
        leading = torch.cat([torch.ones(1), hop_weights]).expand(graph.num_nodes, -1)
        self.register_buffer("token_nodes", nodes.clamp(max=graph.num_nodes), persistent=False)
        self.register_buffer("token_weights", torch.cat([leading, weights], dim=1), persistent=False)
        # The input projection is split into its rows for the features, and its one row for the weight.
        self.hop_tokens = HopTokens(graph, config.hidden, config.hops)
        self.weight_projection = nn.Linear(1, config.hidden, bias=False)
        self.encoder = HopEncoder(config, graph.num_classes)
        self.initialise(nn.ModuleList([self.hop_tokens, self.weight_projection]))

    def embed(self, nodes: Tensor) -> Tensor:
        tokens = self.hop_tokens(nodes, self.token_nodes[nodes])
        return tokens + self.weight_projection(self.token_weights[nodes].unsqueeze(-1))

    def forward(self, nodes: Tensor) -> Tensor:
        return self.encoder(self.embed(nodes))

    @classmethod
    def footnote(cls, config: VCRGraphormerConfig, nodes: int) -> str | None:
        return f"Approximate PageRank above {EXACT_UP_TO:,} nodes" if nodes > EXACT_UP_TO else None
