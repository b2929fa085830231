"""Constant sparse matrices: the graph's operators, and sparse features."""

from functools import cached_property
from itertools import cycle, islice
from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gtbench.nn import kernels
from gtbench.nn.layers.bundles import MOST_COLUMNS, Bundles, bundled
from gtbench.nn.layers.masks import dropout, keep_mask
from gtbench.nn.layers.pattern import Pattern
from gtbench.nn.layers.reuse import Recent

# A matrix this full is multiplied tile by tile. The dense rows that a tile reads then stay in the first cache.
_TILED_FROM, _TILE_ROWS, _TILE_COLUMNS = 0.05, 256, 112


class SparseMatrix:
    """A constant sparse matrix: `matrix @ dense` is differentiable in `dense`."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device, symmetric: bool = False) -> None:
        self.pattern = Pattern(matrix.indptr, matrix.indices, matrix.shape[1], device)
        self.values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
        self._symmetric = symmetric
        self._subsets: Recent[SparseMatrix] = Recent()

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not (dense.requires_grad and torch.is_grad_enabled()):
            return self._product(dense)
        return _Product.apply(self, dense, 1, None)

    def added_to(self, start: Tensor, dense: Tensor, scale: float = 1) -> Tensor:
        """start + scale · matrix @ dense, in one pass."""
        return _Product.apply(self, dense, scale, start)

    def rows(self, nodes: Tensor | None) -> SparseMatrix:
        """These rows alone, for a last layer whose other rows nobody reads. None is all of them."""
        if nodes is None:
            return self
        index = nodes.cpu().numpy()
        return self._subsets(index.tobytes(), lambda: SparseMatrix(self._in_scipy()[index], self.pattern.device))

    def dropped_product(self, dense: Tensor, probability: float, by_cell: bool = False) -> Tensor:
        """Drop_p(matrix) @ dense, with no work on the dropped entries. `by_cell` draws a dense matrix's mask."""
        if probability == 0:
            return self @ dense
        if probability >= 1 or not kernels.handle(dense):
            return self.pattern.multiply(dropout(self.values, probability), dense)
        self.pattern._require(dense, self.pattern.shape[1])
        (rows, columns), whole = self.pattern.shape, (self.pattern.pointers, self.pattern.columns, self.values)
        keep = keep_mask(rows * columns if by_cell else len(self.values), probability)
        kept = tuple(map(torch.empty_like, whole))
        kernels.run("kept_entries", *whole, keep, columns if by_cell else 0, 1 / (1 - probability), *kept)
        return _PassingProduct.apply(kept, dense, rows, False)

    def to_torch(self) -> Tensor:
        """As torch's CSR tensor, which PyG's layers take in place of `edge_index`."""
        return self.pattern._as_csr(self.values)

    def _in_scipy(self) -> sparse.csr_array:
        return sparse.csr_array((self.values.cpu().numpy(), *self.pattern._structure), self.pattern.shape)

    @property
    def _transposed(self) -> SparseMatrix:
        return self if self._symmetric else self._flipped

    @cached_property
    def _flipped(self) -> SparseMatrix:
        return SparseMatrix(self._in_scipy().T.tocsr(), self.pattern.device)

    def _product(self, dense: Tensor, scale: float = 1, start: Tensor | None = None) -> Tensor:
        """start + scale · matrix @ dense, without a gradient."""
        rows, columns = self.pattern.shape
        self.pattern._require(dense, columns)
        if start is not None:
            self.pattern._require(start, rows, dense.shape[1])
        if self._has_loop(dense) and (start is None or kernels.handle(start)):
            result = dense.new_empty(rows, dense.shape[1])
            added = (result, 0) if start is None else (start, 1)
            kernels.run("bundled_product", *self._bundles, dense, scale, *added, result)
            return result
        result = self.pattern._product(self.values, dense)
        result = result if scale == 1 else result.mul_(scale)
        return result if start is None else result.add_(start.detach())

    def _smoothed(self, z: Tensor, hops: int, restart: float) -> Tensor:
        """H ← (1 − restart) · matrix @ H + restart · Z, from H = Z and without a gradient."""
        for size in self.pattern.shape:
            self.pattern._require(z, size)
        if not self._has_loop(z):
            smoothed = z
            for _ in range(hops):
                smoothed = self._product(smoothed).lerp_(z, restart) if restart else self._product(smoothed)
            return smoothed
        # Whole vectors are faster. Two arrays take turns, so that a hop is one call and nothing more.
        width, loop = z.shape[1], kernels.compiled()["bundled_product"]
        spare = -width % (8 if width <= 8 else 16)
        source = start = (functional.pad(z, (0, spare)) if spare else z).detach().contiguous().numpy()
        results = [z.new_empty(start.shape) for _ in range(min(hops, 2))]
        for target in islice(cycle([result.numpy() for result in results]), hops):
            loop(*self._bundles, source, 1 - restart, start, restart, target)
            source = target
        return results[(hops - 1) % 2][:, :width].clone() if spare else results[(hops - 1) % 2]

    def _has_loop(self, dense: Tensor) -> bool:
        return len(self.values) > 0 and self.pattern.shape[1] <= MOST_COLUMNS and kernels.handle(dense)

    @cached_property
    def _bundles(self) -> Bundles:
        rows, columns = self.pattern.shape
        tiled = len(self.values) > _TILED_FROM * rows * columns
        return bundled(self._in_scipy(), _TILE_ROWS, _TILE_COLUMNS if tiled else max(1, columns))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor, scale: float, start: Tensor | None) -> Tensor:
        context.matrix, context.scale = matrix, scale
        return matrix._product(dense, scale, start)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), needed = gradients, context.needs_input_grad
        for_dense = _Product.apply(context.matrix._transposed, gradient, context.scale, None) if needed[1] else None
        return None, for_dense, None, gradient if needed[3] else None


class _PassingProduct(torch.autograd.Function):
    """With a matrix that serves one step, so that building its transpose would not pay."""

    @staticmethod
    def forward(context: Any, matrix: tuple[Tensor, ...], dense: Tensor, rows: int, transposed: bool) -> Tensor:
        context.matrix, context.reverse = matrix, (len(dense), not transposed)
        result = (dense.new_zeros if transposed else dense.new_empty)(rows, dense.shape[1])
        kernels.run("scattered_product" if transposed else "sparse_product", *matrix, dense, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, _PassingProduct.apply(context.matrix, gradients[0], *context.reverse), None, None
