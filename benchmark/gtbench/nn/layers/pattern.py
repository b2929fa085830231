"""Sparse patterns whose values change: their products and softmax, with a sparse backward pass."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gtbench.nn import kernels
from gtbench.nn.layers.entries import PairSum, softmax_of_rows


class Pattern:
    """Where a sparse matrix has entries, row by row. A row of `of_lists` may name a column more than once."""

    _repeats = False

    def __init__(self, pointers: np.ndarray, columns: np.ndarray, width: int, device: torch.device) -> None:
        self.shape = (len(pointers) - 1, width)
        if len(columns) and not 0 <= columns.min() <= columns.max() < width:
            raise IndexError(f"a pattern's columns must be from 0 to {width - 1}")
        if pointers[0] != 0 or pointers[-1] != len(columns) or (np.diff(pointers) < 0).any():
            raise IndexError("a pattern's pointers must rise from 0 to the number of entries")
        self.device = device
        self._structure = (columns.astype(np.int32, copy=False), pointers.astype(np.int32, copy=False))
        self.columns, self.pointers = (torch.tensor(array, device=device) for array in self._structure)

    @classmethod
    def of_lists(cls, index: Tensor, width: int) -> Pattern:
        """Row r has entries at the columns `index[r]`."""
        rows, length = index.shape
        pattern = cls(np.arange(rows + 1) * length, index.cpu().numpy().ravel(), width, index.device)
        pattern._repeats = True
        return pattern

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self.pointers.diff())

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and the position here of each of its entries."""
        positions = np.arange(len(self.columns), dtype=np.int32)
        flipped = sparse.csr_array((positions, *self._structure), self.shape).tocsc()
        pattern = Pattern(flipped.indptr, flipped.indices, self.shape[0], self.device)
        pattern._repeats = self._repeats
        return pattern, torch.from_numpy(flipped.data).to(self.device)

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """The matrix with these values, times `dense`."""
        return _Product.apply(self, values, dense)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """left_i · right_j for each entry (i, j)."""
        return _SampledProduct.apply(self, left, right)

    def pair_sum(self, left: Tensor, right: Tensor) -> Tensor:
        """left_i + right_j for each entry (i, j)."""
        if (left.shape, right.shape) == (self.shape[:1], self.shape[1:]) and kernels.handle(left, right):
            return PairSum.apply(self.pointers, self.columns, left, right)
        return left.index_select(0, self.rows) + right.index_select(0, self.columns)

    def row_sums(self, values: Tensor) -> Tensor:
        return _RowSums.apply(self, values)

    def softmax(self, scores: Tensor) -> Tensor:
        """Softmax over each row's entries."""
        if scores.shape == self.columns.shape and kernels.handle(scores):
            return softmax_of_rows(self.pointers, scores)
        largest = torch.segment_reduce(scores.detach(), "max", offsets=self.pointers)
        weights = (scores - largest.index_select(0, self.rows)).exp()
        return weights / self.row_sums(weights).index_select(0, self.rows)

    def _product(self, values: Tensor, dense: Tensor) -> Tensor:
        self._require(dense, self.shape[1])
        if values.shape != self.columns.shape:
            raise ValueError(f"the pattern has {len(self.columns)} entries, but the values are {tuple(values.shape)}")
        # On a GPU one thread sums a bag, and all would wait for the longest row. But its CSR must not repeat a column.
        if self.device.type != "cpu" and not self._repeats:
            return self._as_csr(values.detach().to(dense.dtype).contiguous()) @ dense.detach().contiguous()
        if kernels.handle(values, dense):
            result = dense.new_empty(self.shape[0], dense.shape[1])
            kernels.run("sparse_product", self.pointers, self.columns, values, dense, result)
            return result
        return functional.embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.pointers,
            mode="sum",
            per_sample_weights=values.detach().to(dense.dtype).contiguous(),
            include_last_offset=True,
        )

    def _transposed_product(self, values: Tensor, dense: Tensor) -> Tensor:
        pattern, order = self.transposed
        return pattern.multiply(_reordered(values, order), dense)

    def _sampled(self, left: Tensor, right: Tensor) -> Tensor:
        self._require(left, self.shape[0])
        self._require(right, self.shape[1], left.shape[1])
        if not kernels.handle(left, right):
            return (left.index_select(0, self.rows) * right.index_select(0, self.columns)).sum(dim=1)
        result = left.new_empty(len(self.columns))
        if left.shape[1] % 64 or not left.shape[1]:
            kernels.run("sampled_product", self.pointers, self.columns, left, right, result)
        else:
            kernels.run("edge_scores", self.pointers, self.columns, result.unsqueeze(1), left, right)
        return result

    @staticmethod
    def _require(dense: Tensor, rows: int, columns: int | None = None) -> None:
        if dense.dim() != 2 or len(dense) != rows or columns not in (None, dense.shape[1]):
            raise ValueError(f"the dense factor must be {rows} × {columns or 'any'}, not {tuple(dense.shape)}")

    def _as_csr(self, values: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR layout a beta
            return torch.sparse_csr_tensor(self.pointers, self.columns, values, self.shape, check_invariants=False)


def _reordered(values: Tensor, order: Tensor) -> Tensor:
    if (values.requires_grad and torch.is_grad_enabled()) or not kernels.handle(values):
        return values.index_select(0, order)
    result = values.new_empty(len(order))
    kernels.run("gathered", values, order, result)
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(values, dense if values.requires_grad else None)
        return pattern._product(values, dense)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (values, dense), (_, *needed) = gradients, context.saved_tensors, context.needs_input_grad
        for_values = context.pattern.sample(gradient, dense) if needed[0] else None
        return None, for_values, context.pattern._transposed_product(values, gradient) if needed[1] else None


class _RowSums(torch.autograd.Function):
    """torch's `segment_reduce` has no second derivative."""

    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor) -> Tensor:
        context.pattern = pattern
        return torch.segment_reduce(values, "sum", offsets=pattern.pointers)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, gradients[0].index_select(0, context.pattern.rows)


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(left, right)
        return pattern._sampled(left, right)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (left, right) = gradients, context.saved_tensors
        return None, context.pattern.multiply(gradient, right), context.pattern._transposed_product(gradient, left)
