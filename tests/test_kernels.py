"""The compiled loops and the dense product, each against float64 arithmetic, at sizes that reach every branch."""

import numpy as np
import pytest
import torch
from scipy import sparse

from gtbench.nn import Linear, Pattern, head_mix, head_scores, merge_heads, product, split_heads
from gtbench.nn.layers.masks import keep_mask
from gtbench.nn.layers.sparse import SparseMatrix

CPU = torch.device("cpu")
WIDTHS = [1, 7, 8, 12, 16, 31, 32, 64, 70, 96, 128]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def agrees(fast, exact, *shapes):
    """In value and gradients, to float32's precision. bfloat16's error would be 300 times the tolerance."""
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    doubles = [one.detach().double().requires_grad_() for one in inputs]
    actual, expected = fast(*inputs), exact(*doubles)
    weights = torch.randn_like(actual) * (torch.rand(len(actual), *[1] * (actual.dim() - 1)) < 0.7)
    gradients = torch.autograd.grad(actual, inputs, weights), torch.autograd.grad(expected, doubles, weights.double())
    for ours, theirs in [(actual, expected), *zip(*gradients, strict=True)]:
        assert ours.dtype == torch.float32 and ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= 1e-5 * theirs.abs().max()


def random_matrix(density, rows=300, columns=250):
    generator = np.random.default_rng(0)
    cells = generator.normal(size=(rows, columns)) * (generator.random((rows, columns)) < density)
    cells[5] = 0
    cells = cells.astype(np.float32)
    return SparseMatrix(sparse.csr_array(cells), CPU), torch.from_numpy(cells).double()


@pytest.mark.parametrize("density", [0.01, 0.07, 0.3], ids=["in place", "packed", "tiled"])
@pytest.mark.parametrize("width", WIDTHS)
def test_sparse_products(density, width):
    (matrix, cells), rows = random_matrix(density), torch.tensor([7, 5, 299, 7])
    agrees(lambda z: matrix @ z, lambda z: cells @ z, (250, width))
    agrees(lambda z: matrix.rows(rows) @ z, lambda z: cells[rows] @ z, (250, width))


@pytest.mark.parametrize("by_cell", [False, True])
@pytest.mark.parametrize("width", [7, 64, 140])
def test_a_dropped_product_is_the_product_with_its_mask(by_cell, width):
    matrix, cells = random_matrix(0.2)
    masked = torch.ones_like(cells, dtype=torch.bool) if by_cell else cells != 0
    torch.manual_seed(1)
    kept = torch.zeros_like(masked).masked_scatter(masked, torch.from_numpy(keep_mask(int(masked.sum()), 0.3)))

    def dropped(z):
        torch.manual_seed(1)
        return matrix.dropped_product(z, 0.3, by_cell)

    agrees(dropped, lambda z: (cells * kept / 0.7) @ z, (250, width))


@pytest.mark.parametrize("width", [3, 8, 29])
def test_work_on_a_patterns_entries(width):
    matrix, cells = random_matrix(0.05)
    pattern, (rows, columns) = matrix.pattern, cells.nonzero().T
    agrees(pattern.sample, lambda left, right: (left @ right.T)[rows, columns], (300, width), (250, width))
    agrees(pattern.pair_sum, lambda left, right: left[rows] + right[columns], 300, 250)

    def softmax(scores):
        weights = torch.zeros_like(cells).index_put((rows, columns), scores.exp())
        return scores.exp() / weights.sum(dim=1)[rows]

    agrees(pattern.softmax, softmax, len(rows))


@pytest.mark.parametrize(("length", "heads", "width"), [(1, 1, 8), (5, 2, 16), (8, 4, 64), (13, 1, 24), (9, 4, 12)])
def test_the_products_of_attention(length, heads, width):
    agrees(
        lambda query, key: head_scores(query, key, heads),
        lambda query, key: split_heads(query, heads) @ split_heads(key, heads).mT,
        (6, 3, width),
        (6, length, width),
    )
    mixed = lambda weights, value: merge_heads(weights @ split_heads(value, heads))  # noqa: E731
    agrees(head_mix, mixed, (6, heads, 3, length), (6, length, width))


@pytest.mark.parametrize("columns", [7, 64, 200])
def test_dense_products_stay_float32_in_every_layout(columns, monkeypatch):
    monkeypatch.setattr("gtbench.nn.layers.dense.loop_is_faster", lambda: True)
    agrees(product, torch.matmul, (701, 130), (130, columns))
    agrees(
        lambda left, right: product(left.T, right.T), lambda left, right: left.T @ right.T, (130, 701), (columns, 130)
    )
    agrees(
        lambda left, right: product(left[:, ::2], right),
        lambda left, right: left[:, ::2] @ right,
        (701, 260),
        (130, columns),
    )
    agrees(product, torch.matmul, (3, 301, 130), (3, 130, columns))
    layer = Linear(130, columns)
    agrees(
        lambda z, weight, bias: torch.func.functional_call(layer, {"weight": weight, "bias": bias}, z),
        torch.nn.functional.linear,
        (101, 7, 130),
        (columns, 130),
        columns,
    )


def test_shapes_that_the_loops_would_read_past_are_refused():
    matrix, _ = random_matrix(0.3)
    for call in (
        lambda: matrix @ torch.ones(249, 32),
        lambda: matrix.dropped_product(torch.ones(249, 8), 0.5),
        lambda: matrix.pattern.multiply(torch.ones(3), torch.ones(250, 8)),
        lambda: matrix.pattern.sample(torch.ones(300, 8), torch.ones(250, 4)),
        lambda: head_scores(torch.ones(6, 3, 16), torch.ones(6, 5, 8), 1),
        lambda: head_scores(torch.ones(6, 3, 16), torch.ones(3, 5, 16), 1),
        lambda: head_mix(torch.ones(6, 1, 3, 5), torch.ones(6, 4, 8)),
        lambda: Pattern.of_lists(torch.tensor([[0, 4]]), 4),
    ):
        with pytest.raises((ValueError, IndexError, RuntimeError)):
            call()


def test_tables_beyond_the_cache_give_the_same_products():
    matrix, cells = random_matrix(0.002, columns=17_000)
    (rows, columns), pattern = cells.nonzero().T, matrix.pattern
    agrees(lambda z: matrix @ z, lambda z: cells @ z, (17_000, 70))
    agrees(pattern.sample, lambda left, right: (left @ right.T)[rows, columns], (300, 70), (17_000, 70))
