"""Multi-head attention over edges, against dense float64 transcriptions, at widths that reach every branch."""

import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu

from gtbench.nn import Attention, EdgeAttention, GATLayer, Pattern, adjacency, kernels, merge_heads, split_heads
from gtbench.nn.graph import Graph
from gtbench.nn.layers.edges import additive_attention
from helpers import N, close, dense_operator, same_with_gradients, with_edges

# A hub, chains, and ten nodes without edges.
DATA = with_edges([(0, node) for node in range(1, 60)] + [(node, (7 * node + 1) % 80) for node in range(80)])
GRAPH = Graph(DATA, np.arange(3))
SIZES = [(1, 64), (1, 5), (2, 72), (3, 12), (4, 128), (8, 64), (16, 160), (20, 40)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def agrees_twice(fast, exact, *shapes):
    """In value, in gradients by both of their paths, and in second derivatives."""
    inputs, results = [torch.randn(shape) for shape in shapes], []
    for function, kind in ((fast, torch.float32), (exact, torch.float64)):
        leaves = [one.to(kind, copy=True).requires_grad_() for one in inputs]
        value = function(*leaves)
        first = torch.autograd.grad(value.sin().sum(), leaves, retain_graph=True)
        again = torch.autograd.grad(value.sin().sum(), leaves, create_graph=True)
        results.append([value, *first, *again, *torch.autograd.grad(sum(one.square().sum() for one in again), leaves)])
    for ours, theirs in zip(*results, strict=True):
        assert ours.dtype == torch.float32 and (ours - theirs).abs().max() <= 2e-4 * theirs.abs().max()


@pytest.mark.parametrize("nodes", [None, torch.tensor([85, 0, 7, 0])], ids=["all", "some"])
@pytest.mark.parametrize(("heads", "width"), SIZES)
def test_additive_attention(heads, width, nodes):
    def exact(y, scorers):
        own, neighbour = (split_heads(y * scorer, heads).sum(dim=2) for scorer in scorers)
        scores = leaky_relu(own[:, :, None] + neighbour[:, None], 0.2) + dense_operator("none", 1, DATA).log()
        mixed = merge_heads(scores.softmax(dim=2) @ split_heads(y, heads))
        return mixed if nodes is None else mixed[nodes]

    edges = adjacency(GRAPH).rows(nodes).pattern
    agrees_twice(lambda y, scorers: additive_attention(edges, y, scorers, heads, nodes), exact, (N, width), (2, width))


@pytest.mark.parametrize("repeats", [0, 3], ids=["empty rows", "repeated columns"])
@pytest.mark.parametrize(("heads", "width"), SIZES)
def test_edge_attention(heads, width, repeats):
    lists = torch.randint(5, (N, repeats))
    counts = [dense_operator("none", 0, DATA), torch.zeros(N, N).scatter_add(1, lists, torch.ones(N, repeats))]

    def exact(query, key, value, vectors):
        scores = (split_heads(query * vector, heads) @ split_heads(key, heads).mT for vector in vectors)
        weights = sum(count * one.clamp(-2, 2).exp() for count, one in zip(counts, scores, strict=True))
        return merge_heads(weights @ split_heads(value, heads) / (weights.sum(dim=2, keepdim=True) + 1e-6))

    attend = EdgeAttention([adjacency(GRAPH, "none", 0).pattern, Pattern.of_lists(lists, N)], heads, clip=2)
    agrees_twice(attend, exact, (N, width), (N, width), (N, width), (2, width))


def test_a_patterns_operations_have_second_derivatives():
    edges, mask = adjacency(GRAPH).pattern, dense_operator("none", 1, DATA)

    def fast(left, right, own, neighbour):
        scores = edges.sample(left, right) + edges.pair_sum(own, neighbour).tanh()
        return edges.multiply(edges.softmax(scores), right) + edges.row_sums(scores.cos())[:, None]

    def exact(left, right, own, neighbour):
        scores = left @ right.T + (own[:, None] + neighbour).tanh()
        return (scores + mask.log()).softmax(dim=1) @ right + (mask * scores.cos()).sum(dim=1, keepdim=True)

    agrees_twice(fast, exact, (N, 5), (N, 5), N, N)


def test_large_scores_stay_finite_and_a_nan_is_not_hidden():
    layer, z = GATLayer(GRAPH, 8, 16, heads=2), torch.randn(N, 8)
    ours = layer(100 * z)
    close(ours / 100, layer.double()(100 * z.double()).float() / 100, 1e-3)
    layer.float().scorers.data[1, 0] = torch.nan
    assert layer(z)[:, :8].isnan().all()


@pytest.mark.parametrize(("heads", "width"), [(1, 24), (8, 64), (4, 12)])
def test_attention_by_index_drops_the_same_weights_with_and_without_the_loops(heads, width, monkeypatch):
    layer, table = Attention(width, heads, 0.3), torch.randn(11, width, requires_grad=True)
    tokens, results = torch.randint(11, (5, 7)), []
    for handle in (kernels.handle, lambda *_: False):
        monkeypatch.setattr(kernels, "handle", handle)
        torch.manual_seed(1)
        results.append(layer.by_index(table, tokens[:, [0, 3]].flatten(), tokens))
    monkeypatch.undo()
    same_with_gradients(*results, [table, *layer.parameters()])


def test_shapes_that_the_loops_would_read_past_are_refused():
    attend, z = EdgeAttention([adjacency(GRAPH).pattern], 2, clip=5), torch.ones(N, 16)
    for call in (
        lambda: attend(z[1:], z, z, z[:1]),
        lambda: attend(z, z[1:], z, z[:1]),
        lambda: attend(z, z, z[:, :8], z[:1]),
        lambda: attend(z, z, z, z[:2]),
        lambda: EdgeAttention([adjacency(GRAPH).pattern, Pattern.of_lists(torch.zeros(3, 1), N)], 2, clip=5),
        lambda: GATLayer(GRAPH, 16, 16)(z[1:]),
        lambda: GATLayer(GRAPH, 16, 16)(z, torch.tensor([N])),
        lambda: Attention(16, 2, 0).by_index(z, torch.tensor([0]), torch.tensor([[0, N]])),
    ):
        with pytest.raises((ValueError, IndexError)):
            call()
