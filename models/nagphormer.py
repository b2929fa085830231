"""NAGphormer: a Transformer over each node's hop tokens.

X' = [X ‖ U], with U the Laplacian's eigenvectors 2..s+1
Z = LN(blocks(Lin([X'_i, (ÂX')_i, …, (Â^K X')_i])))
r = Z_0 + Σ_{k=1..K} softmax_k(Lin([Z_0 ‖ Z_k])) Z_k
logits = Lin(ReLU(Lin(r)))
"""

from dataclasses import dataclass

import numpy as np
from _plain.nagphormer import PlainNAGphormer
from _width import WIDTH_CAP
from torch import Tensor

from gtbench import Graph, TokenConfig, TokenTransformer, setting
from gtbench.nn import EXACT_UP_TO, HopEncoder, HopTokens, eigenpairs


@dataclass(frozen=True)
class NAGphormerConfig(TokenConfig):
    heads: int = setting(8, choices=(1, 8), minimum=1, divides="hidden")
    hops: int = setting(7, between=(1, 16), minimum=1, role="hop tokens")
    eigenvectors: int = setting(3, choices=(0, 3, 10, 15), minimum=0)


def positional_encoding(graph: Graph, size: int) -> np.ndarray:
    return eigenpairs(graph, size + 1)[1][:, 1:] if size else np.zeros((graph.num_nodes, 0), np.float32)


class NAGphormer(TokenTransformer):
    name = "nagphormer"
    display = "NAGphormer"
    citation = (
        "Chen, Gao, Li and He. NAGphormer: A Tokenized Graph Transformer for Node Classification in Large Graphs. "
        "ICLR 2023, arXiv 2206.04910."
    )
    departures = (
        "The eigenvectors are solved accurately, with fixed signs and order, and the search includes using none.",
        *TokenTransformer.departures,
    )
    starts = (
        NAGphormerConfig(lr=0.0092, weight_decay=0.001, dropout=0.4, hops=6, eigenvectors=0),
        NAGphormerConfig(lr=0.0072, weight_decay=0.1, dropout=0.39, hops=6),
        NAGphormerConfig(lr=0.0093, weight_decay=0.1, heads=1, dropout=0.5, hops=4, eigenvectors=10),
        NAGphormerConfig(features="row", lr=0.0078, weight_decay=0.1, dropout=0.29, hops=4, eigenvectors=15),
        NAGphormerConfig(hops=3, eigenvectors=10),
    )
    studies = (WIDTH_CAP,)
    revision = 2
    plain_form = PlainNAGphormer

    def __init__(self, graph: Graph, config: NAGphormerConfig) -> None:
        super().__init__(graph, config, config.hops + 1)
        encoding = positional_encoding(graph, config.eigenvectors)
        self.tokens = HopTokens(graph, config.hidden, config.hops, extra=encoding)
        self.encoder = HopEncoder(config, graph.num_classes)
        self.initialise(self.tokens)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.encoder(self.tokens(nodes))

    @classmethod
    def footnote(cls, config: NAGphormerConfig, nodes: int) -> str | None:
        return f"Approximate eigenvectors above {EXACT_UP_TO:,} nodes" if nodes > EXACT_UP_TO else None
