"""Multi-head attention, and the pre-norm encoder block built on it."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gtbench.nn import kernels
from gtbench.nn.layers.dense import Linear, linear
from gtbench.nn.layers.edge_loops import edge_mix, edge_scores, edge_softmax
from gtbench.nn.layers.entries import softmax_of_rows
from gtbench.nn.layers.heads import SHORT_SEQUENCE, head_mix, head_scores, merge_heads, split_heads
from gtbench.nn.layers.interleaving import LANES, Interleaving
from gtbench.nn.layers.masks import Dropout, dropout, dropout_by_column
from gtbench.nn.layers.pattern import Pattern

_SCORES_AT_ONCE = 2**25


def distinct_values(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """`index.unique(return_inverse=True)` for values below `size`, without sorting."""
    present = torch.bincount(index.flatten(), minlength=size) > 0
    return present.nonzero()[:, 0], (present.cumsum(dim=0) - 1).take(index)


def softmax(scores: Tensor) -> Tensor:
    """Over the last axis. torch vectorises along that axis, which is slow where it is short."""
    length = scores.shape[-1]
    if length >= SHORT_SEQUENCE or not kernels.handle(scores):
        return scores.softmax(dim=-1)
    pointers = torch.arange(0, scores.numel() + 1, length, dtype=torch.int32)
    return softmax_of_rows(pointers, scores.flatten()).view(scores.shape)


class Attention(nn.Module):
    """Self-attention as in `torch.nn.MultiheadAttention`, with dropout on the attention weights."""

    def __init__(self, hidden: int, heads: int, dropout: float, bias: bool = True) -> None:
        super().__init__()
        self.heads, self.probability, self.scale = heads, dropout, (hidden // heads) ** -0.5
        self.query, self.key, self.value, self.output = (Linear(hidden, hidden, bias) for _ in range(4))

    def forward(self, z: Tensor, key_bias: Tensor | None = None) -> Tensor:
        """`z` is batch × tokens × h. `key_bias` (batch × tokens) is added to each key's scores: -inf masks it."""
        query, key, value = self.query(z), self.key(z), self.value(z)
        if key_bias is not None and (blind := key_bias.isneginf().all(dim=1, keepdim=True)).any():
            # As in torch, a sequence whose keys are all masked mixes nothing.
            key_bias, value = key_bias.masked_fill(blind, 0), value.masked_fill(blind.unsqueeze(2), 0)
        bias = None if key_bias is None else key_bias[:, None, None, :]
        batch, length, _ = z.shape
        scores_a_query = batch * self.heads * length
        if length >= SHORT_SEQUENCE and not (self.training and self.probability):
            query, key, value = (split_heads(one, self.heads) for one in (query, key, value))
            mixed = merge_heads(functional.scaled_dot_product_attention(query, key, value, bias))  # stores no scores
        elif length >= SHORT_SEQUENCE and scores_a_query * length > _SCORES_AT_ONCE:
            # Too many scores to keep: the backward pass computes them again, with the same masks.
            parts = query.split(max(1, _SCORES_AT_ONCE // scores_a_query), dim=1)
            mixed = torch.cat([checkpoint(self._mix, part, key, value, bias, use_reentrant=False) for part in parts], 1)
        else:
            mixed = self._mix(query, key, value, bias)
        return self.output(mixed)

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        scores = head_scores(query, key, self.heads).mul_(self.scale)
        weights = softmax(scores if bias is None else scores + bias)
        return head_mix(dropout(weights, self.probability, self.training), value)

    def by_index(self, table: Tensor, queries: Tensor, tokens: Tensor) -> Tensor:
        """The rows `queries` of `table` form `len(tokens)` equal groups, and group g attends to the rows `tokens[g]`.

        Keys and values are computed once for each row of the table.
        """
        distinct, repeats = distinct_values(queries, len(table))
        asking, probability = table.index_select(0, distinct), self.probability if self.training else 0
        if LANES % self.heads or probability >= 1 or not len(queries) or not kernels.handle(table, self.query.weight):
            query = (self.query(asking) * self.scale).index_select(0, repeats).unflatten(0, (len(tokens), -1))
            key, value = (functional.embedding(tokens, layer(table)) for layer in (self.key, self.value))
            return self.output(head_mix(self._weights(head_scores(query, key, self.heads)), value).flatten(0, 1))
        # The weights are interleaved, which costs less than doing so to the rows.
        layout = Interleaving(table.shape[1], self.heads)

        def project(layer: Linear, z: Tensor) -> Tensor:
            return linear(z, layout(layer.weight.T).T, None if layer.bias is None else layout(layer.bias[None])[0])

        query = project(self.query, asking).mul_(self.scale).index_select(0, repeats)
        edges = Pattern.of_lists(tokens.repeat_interleave(len(queries) // len(tokens), dim=0), len(table))
        weights = edge_softmax(edges, edge_scores(edges, query, project(self.key, table), self.heads))
        weights = dropout_by_column(weights.view(len(query), -1, self.heads), probability).flatten(0, 1)
        mixed = edge_mix(edges, weights, project(self.value, table))
        return linear(mixed, layout(self.output.weight), self.output.bias)

    def _weights(self, scores: Tensor) -> Tensor:
        """The mask is drawn query by query, so that it does not depend on how the queries are grouped."""
        return dropout(softmax(scores).transpose(1, 2), self.probability, self.training).transpose(1, 2)


class EncoderBlock(nn.Module):
    """Z ← Z + Drop(MHA(LN(Z))), then Z ← Z + Drop(Lin(GELU(Lin(LN(Z)))))."""

    def __init__(self, hidden: int, heads: int, inner: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(hidden)
        self.attention = Attention(hidden, heads, attention_dropout)
        self.feed_forward = nn.Sequential(nn.LayerNorm(hidden), Linear(hidden, inner), nn.GELU(), Linear(inner, hidden))
        self.dropout = Dropout(dropout)

    def forward(self, z: Tensor, key_bias: Tensor | None = None) -> Tensor:
        return self._finish(z, self.attention(self.attention_norm(z), key_bias))

    def by_index(self, table: Tensor, queries: Tensor, tokens: Tensor) -> Tensor:
        """The outputs at `queries` alone: see `Attention.by_index`."""
        attended = self.attention.by_index(self.attention_norm(table), queries, tokens)
        return self._finish(table.index_select(0, queries), attended)

    @staticmethod
    def plain(hidden: int, heads: int, inner: int, dropout: float, attention_dropout: float) -> nn.Module:
        """The same block from torch's own parts."""
        block = nn.TransformerEncoderLayer(hidden, heads, inner, dropout, "gelu", batch_first=True, norm_first=True)
        block.self_attn.dropout = attention_dropout
        block.dropout.p = 0  # torch has one more dropout, inside the feed-forward layer
        return block

    def _finish(self, z: Tensor, attended: Tensor) -> Tensor:
        z = z + self.dropout(attended)
        return z + self.dropout(self.feed_forward(z))
