"""The compiled loops and the dense product, each against float64 arithmetic, at sizes that reach every branch."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse

from gtbench.nn import Linear, Pattern, head_mix, head_scores, kernels, merge_heads, product, smooth, split_heads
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


@pytest.mark.parametrize("density", [0.01, 0.045, 0.3], ids=["short rows", "long rows", "tiled"])
@pytest.mark.parametrize("width", WIDTHS)
def test_sparse_products(density, width):
    (matrix, cells), rows = random_matrix(density), torch.tensor([7, 5, 299, 7])
    agrees(lambda z: matrix @ z, lambda z: cells @ z, (250, width))
    agrees(lambda z: matrix.rows(rows) @ z, lambda z: cells[rows] @ z, (250, width))
    agrees(lambda z: matrix.pattern.multiply(matrix.values, z), lambda z: cells @ z, (250, width))
    agrees(
        lambda start, z: matrix.added_to(start, z, 0.3),
        lambda start, z: start + 0.3 * cells @ z,
        (300, width),
        (250, width),
    )


def test_rows_longer_than_a_piece_and_matrices_without_entries():
    cells = np.zeros((41, 900), np.float32)
    cells[3], cells[40, 5:134] = np.arange(900), 1
    matrix = SparseMatrix(sparse.csr_array(cells), CPU)
    agrees(lambda z: matrix @ z, lambda z: torch.from_numpy(cells).double() @ z, (900, 20))
    assert torch.equal(matrix.rows(torch.tensor([0, 1])) @ torch.ones(900, 8), torch.zeros(2, 8))


@pytest.mark.parametrize(("hops", "restart"), [(1, 0), (2, 0.2), (5, 0.2)])
@pytest.mark.parametrize("width", [7, 8, 9, 70])
def test_smoothing(width, hops, restart):
    matrix, cells = random_matrix(0.02, 250)

    def exact(z):
        h = z
        for _ in range(hops):
            h = (1 - restart) * cells @ h + restart * z
        return h

    agrees(lambda z: smooth(matrix, z, hops, restart), exact, (250, width))


@pytest.mark.parametrize("count", [0, 5, 4096, 10_003])
def test_a_mask_is_the_bytes_of_numpys_generator(count):
    source, keep = np.random.SFC64(7), np.empty(count, bool)
    state = source.state["state"]["state"]
    kernels.run("random_mask", state, 77, keep)
    assert np.array_equal(keep, source.random_raw(-(-count // 8)).view(np.uint8)[:count] >= 77)
    assert np.array_equal(state, source.state["state"]["state"])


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


@pytest.mark.parametrize("width", [3, 8, 29, 128])
def test_work_on_a_patterns_entries(width):
    matrix, cells = random_matrix(0.05)
    pattern, (rows, columns) = matrix.pattern, cells.nonzero().T
    agrees(pattern.sample, lambda left, right: (left @ right.T)[rows, columns], (300, width), (250, width))
    agrees(pattern.pair_sum, lambda left, right: left[rows] + right[columns], 300, 250)

    def softmax(scores):
        weights = torch.zeros_like(cells).index_put((rows, columns), scores.exp())
        return scores.exp() / weights.sum(dim=1)[rows]

    agrees(pattern.softmax, softmax, len(rows))


@pytest.mark.parametrize(
    ("length", "heads", "width"), [(1, 1, 8), (5, 2, 16), (8, 4, 64), (13, 1, 24), (9, 4, 12), (40, 2, 16)]
)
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
    agrees(product, torch.matmul, (2, 3, 151, 130), (2, 3, 130, columns))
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
        lambda: matrix.added_to(torch.ones(299, 8), torch.ones(250, 8)),
        lambda: smooth(matrix, torch.ones(250, 8), 2),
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


@pytest.mark.parametrize("size", [2**16, 2**16 + 1], ids=["the widest in bundles", "wider"])
def test_tables_beyond_the_cache_give_the_same_products(size):
    matrix, cells = random_matrix(0.002, 30, size)
    (rows, columns), pattern = cells.nonzero().T, matrix.pattern
    agrees(lambda z: matrix @ z, lambda z: cells @ z, (size, 70))
    agrees(pattern.sample, lambda left, right: (left @ right.T)[rows, columns], (30, 70), (size, 70))


def test_every_loop_is_ready_after_one_call_and_none_compiles_later():
    for loop in kernels.compiled().values():
        assert len(loop.signatures) == 1
    with pytest.raises(TypeError, match="No matching definition"):
        kernels.run("gathered", torch.ones(2).double(), torch.zeros(2).int(), torch.ones(2))


@pytest.fixture
def small_loop(tmp_path, monkeypatch):
    """Imports afresh a loop that takes a number from a `lanes.py` of its own."""
    (folder := tmp_path / "loops").mkdir()
    shutil.copy(Path(kernels.__file__).with_name("compiling.py"), folder)
    header = "from loops.compiling import kernel\nfrom loops.lanes import NUMBER\n"
    (folder / "loop.py").write_text(f"{header}@kernel('i8()')\ndef number():\n    return NUMBER\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(number):
        (folder / "lanes.py").write_text(f"NUMBER = {number}\n")
        loop = importlib.import_module("loops.loop").number
        for name in [name for name in sys.modules if name.partition(".")[0] == "loops"]:
            del sys.modules[name]
        return loop

    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    return load


def test_a_loop_is_kept_on_disk_until_the_lanes_are_edited(small_loop):
    loops = [small_loop(number) for number in (1, 1, 2)]
    assert [(loop(), len(loop.stats.cache_hits)) for loop in loops] == [(1, 0), (1, 1), (2, 0)]


@pytest.mark.skipif(sys.platform != "linux", reason="it names the user's cache folder as Linux does")
def test_a_loop_compiles_where_no_folder_is_writable(small_loop, tmp_path, monkeypatch):
    # A file in a folder's place stops even the superuser.
    (blocked := tmp_path / "loops" / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    loop = small_loop(3)
    assert loop() == 3 and loop.stats.cache_path is None
