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
from typing import ClassVar

import torch
from torch import Tensor

from gtbench import Config, Graph, Study
from gtbench.contract.tokenized import RESCALED
from gtbench.nn import FeatureLinear, adjacency
from gtbench.nn.attention import EncoderBlock, distinct_values
from gtbench.nn.hops import PropagatedLinear, smooth

from .config import AUTHORS_SETTINGS, RELEASED, SwapGTConfig
from .network import SwapNetwork
from .plain import PlainSwapGT
from .studies import PUBLISHED, STUDIES

STARTS = (SwapGTConfig(), SwapGTConfig(features="row"), SwapGTConfig(k=4, s=2, hops=2, alpha=0.5))


class SwapGT(SwapNetwork):
    name = "swapgt"
    display = "SwapGT"
    citation = (
        "Chen, Li, Li, Hopcroft and He. Rethinking Tokenized Graph Transformers for Node Classification. "
        "NeurIPS 2025, arXiv 2502.08101."
    )
    departures: ClassVar[Sequence[str]] = (
        "It follows the paper's equations. Where they are silent it takes the authors' code: a node is left out of its "
        "own set, topology tokens hold propagated features, a sequence's output is its first token, and the views "
        "share one pre-norm encoder.",
        "`p_top` gives the top third of the tokens their own probability, which the paper leaves as future work.",
        RESCALED,
    )
    starts: ClassVar[Sequence[Config]] = STARTS
    studies: ClassVar[Sequence[Study]] = STUDIES
    _revision = 1
    _plain = PlainSwapGT

    blocks: Sequence[EncoderBlock]

    def __init__(self, graph: Graph, config: SwapGTConfig) -> None:
        super().__init__(graph, config, EncoderBlock)
        operator = adjacency(graph)

        def views(x: Tensor) -> tuple[Tensor, Tensor]:
            return x, smooth(operator, x, config.hops, config.topology_restart)

        self.views = PropagatedLinear(FeatureLinear(graph, config.hidden), views, operator, config.hops)
        self.initialise(self.views)

    def encode(self, nodes: Tensor) -> Tensor:
        # A table with one row for each distinct token of the batch, and the sequences as its row numbers.
        distinct, tokens = distinct_values(self.tokens[nodes], 2 * (count := self.graph.num_nodes))
        by_view = distinct[distinct < count], distinct[distinct >= count] - count
        table = inputs = torch.cat(self.views.rows(by_view)).add_(self.views.linear.bias)
        if len(self.blocks) > 1:
            # After a block, a token depends on its sequence, so each needs a row of its own.
            z = projected = torch.nn.functional.embedding(self.scopes(tokens), table)
            for block in self.blocks[:-1]:
                z = block(z) + projected if self.config.extra_skip else block(z)
            table, inputs = z.flatten(0, 1), projected.flatten(0, 1)
            tokens = torch.arange(tokens.numel(), device=tokens.device).view(tokens.shape)
        # Only first tokens are read, so the last block computes no other output.
        firsts = tokens[..., 0].flatten()
        z = self.blocks[-1].by_index(table, firsts, self.scopes(tokens))
        if self.config.extra_skip:
            z = z + inputs.index_select(0, firsts)
        return self.norm(z).view(*tokens.shape[:3], -1)

    @classmethod
    def _published(cls, dataset: str, split: str) -> Config | None:
        settings = AUTHORS_SETTINGS.get((dataset, split))
        return None if settings is None else cls.starts[0]._with(settings)


class SwapGTReleased(SwapGT):
    name = "swapgt_released"
    display = "SwapGT (released)"
    departures = (
        "It follows the authors' code, which differs from their equations in six ways: dot-product similarity, a "
        "restart of 0.1 in the topology features, attention over all of a node's tokens at once, swapping that "
        "overwrites its table and has no p, raw features in swapped topology tokens, and an extra skip connection.",
        "That code was read from a third party's copy and notes, not from the authors' repository.",
        RESCALED,
    )
    starts = tuple(start._with(RELEASED) for start in STARTS)
    studies = (PUBLISHED,)
    _revision = 1
