"""Multi-head attention, and the pre-norm encoder block built on it."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gtbench.nn.masks import Dropout, dropout
from gtbench.nn.sparse import Pattern

_SHORT_SEQUENCE = 32
_SCORES_AT_ONCE = 2**25


def split_heads(z: Tensor, heads: int) -> Tensor:
    """… × tokens × h → … × heads × tokens × h/heads"""
    return z.unflatten(-1, (heads, -1)).transpose(-2, -3)


def merge_heads(z: Tensor) -> Tensor:
    return z.transpose(-2, -3).flatten(-2)


def distinct_values(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """`index.unique(return_inverse=True)` for values below `size`, without sorting."""
    present = torch.bincount(index.flatten(), minlength=size) > 0
    return present.nonzero()[:, 0], (present.cumsum(dim=0) - 1).take(index)


def softmax(scores: Tensor) -> Tensor:
    """Over the last axis. torch vectorises along that axis, so a short one is four times faster when moved first."""
    length = scores.shape[-1]
    if length >= _SHORT_SEQUENCE or scores.device.type != "cpu":
        return scores.softmax(dim=-1)
    return _ShortSoftmax.apply(scores.reshape(-1, length)).view(scores.shape)


class _ShortSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, scores: Tensor) -> Tensor:
        weights = torch.empty_like(scores)
        for block, target in zip(scores.split(8192), weights.split(8192), strict=True):  # a block stays in cache
            target.copy_(block.T.clone(memory_format=torch.contiguous_format).softmax(dim=0).T)
        context.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(context: torch.autograd.function.BackwardCFunction, *gradients: Tensor) -> Tensor:
        (weights,) = context.saved_tensors
        product = gradients[0] * weights
        # A product with ones gives each row's sum in every column, faster than a short reduction does.
        return product.addcmul_(product @ weights.new_ones(weights.shape[1], weights.shape[1]), weights, value=-1)


class Attention(nn.Module):
    """Self-attention as in `torch.nn.MultiheadAttention`, with dropout on the attention weights."""

    def __init__(self, hidden: int, heads: int, dropout: float, bias: bool = True) -> None:
        super().__init__()
        self.heads, self.probability, self.scale = heads, dropout, (hidden // heads) ** -0.5
        self.query, self.key, self.value, self.output = (nn.Linear(hidden, hidden, bias) for _ in range(4))

    def forward(self, z: Tensor, key_bias: Tensor | None = None) -> Tensor:
        """`z` is batch × tokens × h. `key_bias` (batch × tokens) is added to each key's scores: -inf masks it."""
        query, key, value = (split_heads(layer(z), self.heads) for layer in (self.query, self.key, self.value))
        bias = None if key_bias is None else key_bias[:, None, None, :]
        batch, length, _ = z.shape
        scores_a_query = batch * self.heads * length
        if length >= _SHORT_SEQUENCE and not (self.training and self.probability):
            mixed = functional.scaled_dot_product_attention(query, key, value, bias)  # stores no scores
        elif length >= _SHORT_SEQUENCE and scores_a_query * length > _SCORES_AT_ONCE:
            # Too many scores to keep: the backward pass computes them again, with the same masks.
            parts = query.split(max(1, _SCORES_AT_ONCE // scores_a_query), dim=-2)
            mixed = torch.cat(
                [checkpoint(self._mix, part, key, value, bias, use_reentrant=False) for part in parts], -2
            )
        else:
            mixed = self._mix(query, key, value, bias)
        return self.output(merge_heads(mixed))

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        scores = (query * self.scale) @ key.transpose(-1, -2)
        weights = softmax(scores if bias is None else scores + bias)
        return dropout(weights, self.probability, self.training) @ value

    def by_index(self, table: Tensor, queries: Tensor, tokens: Tensor) -> Tensor:
        """The rows `queries` of `table` form `len(tokens)` equal groups, and group g attends to the rows `tokens[g]`.

        Keys and values are computed once for each row of the table.
        """
        attend = self._in_place if table.device.type == "cpu" else self._gathered
        return self.output(attend(table, queries, tokens))

    def _gathered(self, table: Tensor, queries: Tensor, tokens: Tensor) -> Tensor:
        """A GPU copies rows quickly, but would wait while the host transposes a sparse pattern."""
        query = self.query(table.index_select(0, queries)).unflatten(0, (len(tokens), -1))
        key, value = (
            layer(table).index_select(0, tokens.flatten()).unflatten(0, tokens.shape)
            for layer in (self.key, self.value)
        )
        query, key, value = (split_heads(z, self.heads) for z in (query, key, value))
        return merge_heads(self._mix(query, key, value, None)).flatten(0, 1)

    def _in_place(self, table: Tensor, queries: Tensor, tokens: Tensor) -> Tensor:
        """Sparse products read the keys and values where they lie, which spares a CPU's memory traffic."""
        tokens = tokens.repeat_interleave(len(queries) // len(tokens), dim=0)
        distinct, repeats = distinct_values(queries, len(table))
        query = (self.query(table.index_select(0, distinct)) * self.scale).index_select(0, repeats)
        # Each head of each row becomes a row of its own, which takes no copy.
        query, key, value = (z.view(len(z) * self.heads, -1) for z in (query, self.key(table), self.value(table)))
        heads = torch.arange(self.heads, dtype=torch.int32, device=table.device)
        index = (tokens.int()[:, None] * self.heads + heads[:, None]).flatten(0, 1)
        pattern = Pattern.of_lists(index, len(key))
        weights = softmax(pattern.sample(query, key).view(index.shape)).flatten()
        mixed = pattern.multiply(dropout(weights, self.probability, self.training), value)
        return mixed.view(len(queries), -1)


class EncoderBlock(nn.Module):
    """Z ← Z + Drop(MHA(LN(Z))), then Z ← Z + Drop(Lin(GELU(Lin(LN(Z)))))."""

    def __init__(self, hidden: int, heads: int, inner: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(hidden)
        self.attention = Attention(hidden, heads, attention_dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, inner), nn.GELU(), nn.Linear(inner, hidden)
        )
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
