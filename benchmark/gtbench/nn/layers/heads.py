"""The two products of multi-head attention. In short sequences they read each head's columns where they lie."""

from typing import Any

import torch
from torch import Tensor

from gtbench.nn import kernels
from gtbench.nn.layers.dense import product

SHORT_SEQUENCE = 32
_LOOPS = ("group_scores", "group_mix", "group_scatter")


def split_heads(z: Tensor, heads: int) -> Tensor:
    """… × tokens × h → … × heads × tokens × h/heads"""
    return z.unflatten(-1, (heads, -1)).transpose(-2, -3)


def merge_heads(z: Tensor) -> Tensor:
    return z.transpose(-2, -3).flatten(-2)


def head_scores(query: Tensor, key: Tensor, heads: int) -> Tensor:
    """Each head's QKᵀ: two of batch × tokens × h give batch × heads × tokens × tokens."""
    if key.shape[1] >= SHORT_SEQUENCE or len(query) != len(key) or not has_loops(heads, query, key):
        return _long_product(split_heads(query, heads), split_heads(key, heads).mT)
    queries, table = query.flatten(0, 1), key.flatten(0, 1)
    shapes = (len(key), heads, query.shape[1], key.shape[1]), queries.shape, table.shape
    return _Contraction.apply(_own_tokens(key), shapes, None, queries, table)


def head_mix(weights: Tensor, value: Tensor) -> Tensor:
    """Each head's weights times its columns of `value`, as batch × tokens × h."""
    batch, heads, queries, length = weights.shape
    if length >= SHORT_SEQUENCE or not has_loops(heads, value, weights):
        return merge_heads(_long_product(weights, split_heads(value, heads)))
    table = value.flatten(0, 1)
    shapes = weights.shape, (batch * queries, table.shape[1]), table.shape
    return _Contraction.apply(_own_tokens(value), shapes, weights, None, table).view(batch, queries, -1)


def _long_product(left: Tensor, right: Tensor) -> Tensor:
    """The loop prepares each matrix of a batch anew, which does not pay for a few rows."""
    return product(left, right) if left.shape[-2] >= SHORT_SEQUENCE else left @ right


def has_loops(heads: int, z: Tensor, *others: Tensor) -> bool:
    return z.shape[-1] % (8 * heads) == 0 and z.numel() > 0 and kernels.handle(z, *others)


def _own_tokens(z: Tensor) -> Tensor:
    return torch.arange(z.shape[0] * z.shape[1]).view(z.shape[:2])


class _Contraction(torch.autograd.Function):
    """Σ weights · queries · table is linear in each of the three. Given two, this is its derivative by the third."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, shapes: Any, *operands: Tensor | None) -> Tensor:
        (groups, _, count, length), (rows, width), table = shapes
        if (groups, length) != tokens.shape or rows != groups * count or width != table[1]:
            raise ValueError(f"attention's shapes do not match: {[tuple(shape) for shape in shapes]}")
        missing = [operand is None for operand in operands].index(True)
        context.tokens, context.shapes = tokens, shapes
        context.save_for_backward(*operands)
        result = torch.zeros(table) if missing == 2 else torch.empty(shapes[missing])
        kernels.run(_LOOPS[missing], tokens, *(result if operand is None else operand for operand in operands))
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        operands = [gradients[0] if operand is None else operand for operand in context.saved_tensors]
        results = [
            _Contraction.apply(context.tokens, context.shapes, *operands[:slot], None, *operands[slot + 1 :])
            if needed
            else None
            for slot, needed in enumerate(context.needs_input_grad[2:])
        ]
        return None, None, *results
