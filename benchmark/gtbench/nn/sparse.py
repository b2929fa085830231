"""Sparse products whose backward pass is sparse too, and reuses a stored transpose."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

_VECTOR_WIDTH = 8
# A product that reads each dense row many times is faster on slabs of this many columns, which stay in cache.
_SLAB = 64


class Pattern:
    """Where a sparse matrix has entries, row by row. A row of `of_lists` may name a column more than once."""

    _repeats = False

    def __init__(self, pointers: np.ndarray, columns: np.ndarray, width: int, device: torch.device) -> None:
        self.shape = (len(pointers) - 1, width)
        self.device = device
        self._structure = (columns.astype(np.int32, copy=False), pointers.astype(np.int32, copy=False))
        self.columns, self.pointers = (torch.tensor(array, device=device) for array in self._structure)

    @classmethod
    def of_lists(cls, index: Tensor, width: int) -> "Pattern":
        """Row r has entries at the columns `index[r]`."""
        rows, length = index.shape
        pattern = cls(np.arange(rows + 1) * length, index.cpu().numpy().ravel(), width, index.device)
        pattern._repeats = True
        return pattern

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self.pointers.diff())

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose, and the position here of each of its entries."""
        positions = np.arange(len(self.columns), dtype=np.int32)
        flipped = sparse.csr_array((positions, *self._structure), self.shape).tocsc()
        pattern = Pattern(flipped.indptr, flipped.indices, self.shape[0], self.device)
        pattern._repeats = self._repeats
        return pattern, torch.from_numpy(flipped.data).to(self.device)

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """The matrix with these values, times `dense`."""
        return _Product.apply(self, values, dense, None)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """left_i · right_j for each entry (i, j)."""
        return _SampledProduct.apply(self, left, right)

    def pair_sum(self, left: Tensor, right: Tensor) -> Tensor:
        """left_i + right_j for each entry (i, j)."""
        return left.index_select(0, self.rows) + right.index_select(0, self.columns)

    def row_sums(self, values: Tensor) -> Tensor:
        return torch.segment_reduce(values, "sum", offsets=self.pointers)

    def softmax(self, scores: Tensor) -> Tensor:
        """Softmax over each row's entries."""
        largest = torch.segment_reduce(scores.detach(), "max", offsets=self.pointers)
        weights = (scores - largest.index_select(0, self.rows)).exp()
        return weights / self.row_sums(weights).index_select(0, self.rows)

    def _product(self, values: Tensor, dense: Tensor) -> Tensor:
        # On a GPU one thread sums a bag, and all would wait for the longest row. But its CSR must not repeat a column.
        if self.device.type != "cpu" and not self._repeats:
            return self._as_csr(values.detach().to(dense.dtype).contiguous()) @ dense.detach().contiguous()
        if dense.shape[1] > 2 * _SLAB and len(self.columns) > 16 * sum(self.shape):
            return torch.cat([self._product(values, slab) for slab in dense.split(_SLAB, dim=1)], dim=1)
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
        return pattern._product(values.index_select(0, order), dense)

    def _sampled(self, left: Tensor, right: Tensor) -> Tensor:
        # The CPU's kernel refuses more entries than cells, and a GPU has the bandwidth to gather the rows.
        if self.device.type != "cpu" or len(self.columns) > self.shape[0] * self.shape[1]:
            return (left.index_select(0, self.rows) * right.index_select(0, self.columns)).sum(dim=1)
        if padding := -left.shape[1] % _VECTOR_WIDTH:  # a partial vector takes a path that is six times slower
            left, right = functional.pad(left, (0, padding)), functional.pad(right, (0, padding))
        where = self._as_csr(left.new_zeros(len(self.columns)))
        return torch.sparse.sampled_addmm(where, left.contiguous(), right.contiguous().T, beta=0).values()

    def _as_csr(self, values: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR layout a beta
            return torch.sparse_csr_tensor(self.pointers, self.columns, values, self.shape, check_invariants=False)


class SparseMatrix:
    """A constant sparse matrix: `matrix @ dense` is differentiable in `dense`."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device, symmetric: bool = False) -> None:
        self.pattern = Pattern(matrix.indptr, matrix.indices, matrix.shape[1], device)
        self.values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
        self._symmetric = symmetric

    @cached_property
    def _transposed(self) -> tuple[Pattern, Tensor]:
        if self._symmetric:
            return self.pattern, self.values
        pattern, order = self.pattern.transposed
        return pattern, self.values[order]

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self.pattern, self.values, dense, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, dense: Tensor, constant: SparseMatrix | None) -> Tensor:
        context.pattern, context.constant = pattern, constant
        context.save_for_backward(values, dense if values.requires_grad else None)
        return pattern._product(values, dense)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (values, dense) = gradients, context.saved_tensors
        for_values = context.pattern._sampled(gradient, dense) if context.needs_input_grad[1] else None
        if not context.needs_input_grad[2]:
            return None, for_values, None, None
        if context.constant is None:
            return None, for_values, context.pattern._transposed_product(values, gradient), None
        pattern, values = context.constant._transposed
        return None, None, pattern._product(values, gradient), None


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(left, right)
        return pattern._sampled(left, right)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (left, right) = gradients, context.saved_tensors
        return None, context.pattern._product(gradient, right), context.pattern._transposed_product(gradient, left)
