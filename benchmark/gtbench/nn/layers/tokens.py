"""Transformers over each node's own tokens: the encoder of hop tokens, and sequences of other nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from gtbench.nn.graph import Graph
from gtbench.nn.layers.attention import EncoderBlock, distinct_values, softmax
from gtbench.nn.layers.dense import Linear
from gtbench.nn.layers.features import FeatureLinear
from gtbench.nn.layers.heads import head_mix
from gtbench.nn.layers.hops import PropagatedLinear, smooth
from gtbench.nn.layers.operators import adjacency


class EncoderSettings(Protocol):
    """What `HopEncoder` reads of a configuration, such as a `TokenConfig`."""

    @property
    def hidden(self) -> int: ...
    @property
    def heads(self) -> int: ...
    @property
    def layers(self) -> int: ...
    @property
    def dropout(self) -> float: ...
    @property
    def attention_dropout(self) -> float: ...


class HopEncoder(nn.Module):
    """From projected tokens to logits: blocks, a norm, an attention readout around token 0, and a head."""

    def __init__(self, config: EncoderSettings, classes: int, block: Callable[..., nn.Module] = EncoderBlock) -> None:
        super().__init__()
        hidden, half = config.hidden, max(1, config.hidden // 2)
        arguments = (hidden, config.heads, 2 * hidden, config.dropout, config.attention_dropout)
        self.blocks = nn.Sequential(*(block(*arguments) for _ in range(config.layers)))
        self.norm = nn.LayerNorm(hidden)
        self.readout = nn.Linear(2 * hidden, 1)
        self.head = nn.Sequential(Linear(hidden, half), nn.ReLU(), Linear(half, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        z = self.norm(self.blocks(tokens))
        # The score is Lin([Z_0 ‖ Z_k]). Its Z_0 half and its bias are the same for every k, and cancel in the softmax.
        scores = z @ self.readout.weight[0, z.shape[-1] :]
        weights = nn.functional.pad(softmax(scores[:, 1:]), (1, 0), value=1.0)
        return self.head(head_mix(weights[:, None, None], z)[:, 0])


@dataclass(frozen=True)
class Sequences:
    """Sequences of tokens, held as row numbers of a table that has each distinct token once."""

    table: Tensor
    rows: Tensor  # sequences × tokens

    def through(self, blocks: Sequence[EncoderBlock], *, read: slice, skip: bool = False) -> Tensor:
        """blocks(Z)[:, read], one row a token. With `skip`, the input is added again after every block."""
        table, inputs, rows = self.table, self.table, self.rows
        if len(blocks) > 1:
            # After a block, a token depends on its sequence, so each needs a row of its own.
            z = projected = nn.functional.embedding(rows, table)
            for block in blocks[:-1]:
                z = block(z) + projected if skip else block(z)
            table, inputs = z.flatten(0, 1), projected.flatten(0, 1)
            rows = torch.arange(rows.numel(), device=rows.device).view(rows.shape)
        # The last block computes no output that is not read.
        queries = rows[:, read].flatten()
        z = blocks[-1].by_index(table, queries, rows)
        return z + inputs.index_select(0, queries) if skip else z


class NodeTokens(PropagatedLinear):
    """Lin of rows of [X; smooth(X)]: node j is token j with its own features, and token n + j with smoothed ones."""

    def __init__(self, graph: Graph, width: int, hops: int, restart: float = 0) -> None:
        operator, linear = adjacency(graph), FeatureLinear(graph, width)
        super().__init__(linear, lambda x: (x, smooth(operator, x, hops, restart)), operator, hops)
        self._count = graph.num_nodes

    def forward(self, tokens: Tensor) -> Sequences:
        """`tokens` is sequences × length."""
        distinct, rows = distinct_values(tokens, 2 * self._count)
        by_view = distinct[distinct < self._count], distinct[distinct >= self._count] - self._count
        return Sequences(torch.cat(self.rows(by_view)).add_(self.linear.bias), rows)
