"""SwapGT: a Transformer over sequences of similar nodes, made diverse by swapping tokens.

Views      X^A = X and X^T = Â^hops X
Sets       N_i: the k nodes most similar to i by cosine, in each view
Swapping   t times, each token j is replaced with probability p by a draw from N_j; done s times afresh
Encoder    Z_j = LN(blocks(Lin([i, its k tokens]))) at the first token, for each sequence j = 0..s
Readout    Z_0 ‖ mean(Z_1..Z_s) in each view
logits     MLP(α Z^A + (1 − α) Z^T)
loss       CE + λ (CAL^A + CAL^T),   CAL = 1 − mean_j cos(Z_j, mean(Z_0..Z_s))
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from torch import Tensor

from gtbench import Graph, Study, TokenTransformer
from gtbench.nn import EXACT_UP_TO, EncoderBlock, NodeTokens

from .config import AUTHORS_SETTINGS, RELEASED, SwapGTConfig
from .network import SwapNetwork
from .plain import PlainSwapGT
from .studies import PUBLISHED, STUDIES

STARTS = (
    SwapGTConfig(lr=0.01, dropout=0.5, attention_dropout=0.5, hops=2, k=6, s=2, alignment=0.5, alpha=0.5),
    SwapGTConfig(
        lr=0.0027, weight_decay=0.1, dropout=0.13, attention_dropout=0.44, hops=2, k=8, s=4, alignment=0.44, alpha=0.64
    ),
    SwapGTConfig(hops=2, k=6, s=4, alignment=10, alpha=0.1),
    SwapGTConfig(
        lr=0.0091, weight_decay=0.1, dropout=0.16, attention_dropout=0.44, k=8, s=5, alignment=1.3, alpha=0.28
    ),
    SwapGTConfig(
        features="row",
        lr=0.0026,
        weight_decay=0.001,
        dropout=0.02,
        attention_dropout=0.48,
        hops=2,
        s=6,
        alignment=0.59,
        alpha=0.33,
    ),
)


class SwapGT(SwapNetwork):
    name = "swapgt"
    display = "SwapGT"
    about = "follows that paper's equations."
    citation = (
        "Chen, Li, Li, Hopcroft and He. Rethinking Tokenized Graph Transformers for Node Classification. "
        "NeurIPS 2025, arXiv 2502.08101."
    )
    departures: ClassVar[Sequence[str]] = (
        "It follows the paper's equations. Where they are silent it takes the authors' code: a node is left out of its "
        "own set, topology tokens hold propagated features, a sequence's output is its first token, and the views "
        "share one pre-norm encoder.",
        "`p_top` gives the top third of the tokens their own probability, which the paper leaves as future work.",
        *TokenTransformer.departures,
    )
    starts: ClassVar[Sequence[SwapGTConfig]] = STARTS
    studies: ClassVar[Sequence[Study]] = STUDIES
    revision = 2
    plain_form = PlainSwapGT

    blocks: Sequence[EncoderBlock]

    def __init__(self, graph: Graph, config: SwapGTConfig) -> None:
        super().__init__(graph, config, EncoderBlock)
        self.projection = NodeTokens(graph, config.hidden, config.hops, config.topology_restart)
        self.initialise(self.projection)

    def encode(self, nodes: Tensor) -> Tensor:
        tokens, first_tokens = self.tokens[nodes], slice(None, None, 1 + self.config.k)
        z = self.projection(self.scopes(tokens)).through(self.blocks, read=first_tokens, skip=self.config.extra_skip)
        return self.norm(z).view(*tokens.shape[:3], -1)

    @staticmethod
    def in_its_form(config: SwapGTConfig) -> SwapGTConfig:
        return config

    @classmethod
    def authors_settings(cls, dataset: str, split: str) -> SwapGTConfig | None:
        settings = AUTHORS_SETTINGS.get((dataset, split))
        return None if settings is None else cls.in_its_form(SwapGTConfig(**settings))

    @classmethod
    def footnote(cls, config: SwapGTConfig, nodes: int) -> str | None:
        return f"Approximate neighbour search above {EXACT_UP_TO:,} nodes" if nodes > EXACT_UP_TO else None


class SwapGTReleased(SwapGT):
    name = "swapgt_released"
    display = "SwapGT (released)"
    about = "follows its authors' code, which differs from them in six ways."
    departures = (
        "It follows the authors' code, which differs from their equations in six ways: dot-product similarity, a "
        "restart of 0.1 in the topology features, attention over all of a node's tokens at once, swapping that "
        "overwrites its table and has no p, raw features in swapped topology tokens, and an extra skip connection.",
        "That code was read from a third party's copy and notes, not from the authors' repository.",
        *TokenTransformer.departures,
    )
    starts = tuple(replace(start, **RELEASED) for start in STARTS)
    studies = (PUBLISHED,)
    revision = 2

    @staticmethod
    def in_its_form(config: SwapGTConfig) -> SwapGTConfig:
        return replace(config, **RELEASED)
