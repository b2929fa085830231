"""The shared fast paths, each against dense arithmetic or torch's own layer."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from torch.func import functional_call

from gtbench import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.data.synthetic import contextual_block_model
from gtbench.model.model import run_epoch
from gtbench.nn import Dropout, FeatureLinear, Linear, Pattern, adjacency
from gtbench.nn.graph import Graph
from gtbench.nn.layers import attention, hops
from gtbench.nn.layers import features as feature_layouts
from gtbench.nn.layers.masks import dropout, keep_mask
from gtbench.nn.precompute import neighbours
from gtbench.nn.precompute.pagerank import top_pagerank
from gtbench.nn.precompute.spectrum import eigenpairs
from helpers import (
    ALL,
    DATA,
    N,
    as_torch_attention,
    as_torch_block,
    close,
    dense_operator,
    features,
    make,
    same_with_gradients,
    shaken,
    with_edges,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def graph_of(data=DATA, scaling="raw"):
    return Graph(data, np.arange(3), scaling)


@pytest.mark.parametrize("probability", [0.001, 0.1, 0.5, 0.703, 0.999])
def test_masks_drop_at_the_exact_rate_and_independently(probability):
    count = 4_000_001
    dropped = ~keep_mask(count, probability)
    assert abs(dropped.mean() - probability) < 4 * (probability * (1 - probability) / count) ** 0.5
    assert abs(np.corrcoef(dropped[1:], dropped[:-1])[0, 1]) < 4 / count**0.5


def test_dropout_rescales_and_follows_the_seed():
    x = torch.ones(50, 40, requires_grad=True)
    first, second = dropout(x, 0.2), dropout(x, 0.2)
    assert first.unique().tolist() == [0, 1.25] and not torch.equal(first, second)
    close(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.2), first) and dropout(x, 0.2, training=False) is x


@pytest.mark.parametrize("training", [True, False])
def test_dropout_after_relu_is_the_two_in_turn(training):
    layer, x, results = Dropout(0.3).train(training), torch.randn(50, 40, requires_grad=True), []
    for function in (layer.after_relu, lambda x: layer(x.relu())):
        torch.manual_seed(1)
        value = function(x.T)
        (first,) = torch.autograd.grad(value.pow(3).sum(), x, create_graph=True)
        results.append((value, first))
    for ours, theirs in zip(*results, strict=True):
        same_with_gradients(ours, theirs, [x])


def test_linear_and_dropout_work_under_torch_func(monkeypatch):
    monkeypatch.setattr("gtbench.nn.layers.dense.loop_is_faster", lambda: True)
    layer, z = Linear(64, 64), torch.randn(3, 200, 64)
    close(torch.vmap(layer)(z), z @ layer.weight.T + layer.bias)
    close(torch.func.grad(lambda z: layer(z).sum())(z), layer.weight.sum(dim=0).expand_as(z))
    close(torch.func.jvp(layer, (z,), (z,))[1], z @ layer.weight.T)
    for drop in (Dropout(0.2), Dropout(0.2).after_relu):
        masks = torch.vmap(drop, randomness="different")(torch.ones(2, 500))
        assert masks.unique().tolist() == [0, 1.25] and not torch.equal(*masks)
        gradient, total = torch.func.grad_and_value(lambda x, drop=drop: drop(x).sum())(torch.ones(500))
        assert gradient.unique().tolist() == [0, 1.25] and gradient.sum() == total


def test_linear_and_dropout_follow_autocast(monkeypatch):
    monkeypatch.setattr("gtbench.nn.layers.dense.loop_is_faster", lambda: True)
    layer, z = Linear(64, 64), torch.randn(200, 64)
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = layer(z), torch.nn.functional.linear(z, layer.weight, layer.bias)
        dropped = Dropout(0.5)(ours)
    assert ours.dtype == dropped.dtype == torch.bfloat16 and torch.equal(ours, theirs)
    assert torch.equal(dropped, torch.where(dropped == 0, 0, 2 * ours)) and (dropped == 0).any()
    dropped.sum().backward()
    close(layer.bias.grad, 2.0 * (dropped != 0).sum(dim=0), 0.01)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("length", "heads", "bias"), [(5, 2, True), (40, 2, True), (40, 1, False)])
def test_masked_attention_is_torchs_even_where_every_key_is_masked(length, heads, bias, training):
    layer, z = attention.Attention(16, heads, 1e-9, bias).train(training), torch.randn(3, length, 16)
    key_bias = torch.zeros(3, length)
    key_bias[0, 2:] = key_bias[1] = -torch.inf
    oracle, options = torch.nn.MultiheadAttention(16, heads, bias=bias, batch_first=True), {"need_weights": False}
    expected = functional_call(oracle, as_torch_attention(layer), (z, z, z, key_bias), options)[0]
    same_with_gradients(layer(z, key_bias), expected, layer.parameters())


@pytest.mark.parametrize("cost", [0, 1000], ids=["sparse", "dense"])
def test_a_fit_is_the_same_on_a_graph_that_other_fits_have_used(cost, monkeypatch):
    monkeypatch.setattr(feature_layouts, "SPARSE_COST", cost)
    names = ["polynormer", "gcnii", "exphormer", "cobformer", "swapgt", "appnp", "gat", "sgc", "nagphormer"]
    models = [make(name) for name in names]

    def fitted(model, graph):
        torch.manual_seed(0)
        fresh = type(model)(graph, model.config)
        losses = [run_epoch(fresh) for _ in range(2)]
        fresh.eval()(ALL[:7])
        return losses, [one.tolist() for one in fresh.parameters()], torch.rand(1).item()

    shared, alone = graph_of(), [fitted(model, graph_of()) for model in models]
    assert [fitted(model, shared) for model in models + models] == alone + alone


@pytest.mark.parametrize("normalisation", ["symmetric", "row", "column", "none"])
@pytest.mark.parametrize("loops", [0, 1, 2])
def test_operators(normalisation, loops):
    z = torch.randn(N, 5, requires_grad=True)
    same_with_gradients(adjacency(graph_of(), normalisation, loops) @ z, dense_operator(normalisation, loops) @ z, [z])


def test_the_layout_that_a_gpu_multiplies_is_the_same_matrix():
    operator, z = adjacency(graph_of(), "row"), torch.randn(N, 5)
    close(operator.pattern._as_csr(operator.values) @ z, dense_operator("row") @ z)


@pytest.mark.parametrize(("rows", "columns", "length", "width"), [(9, 30, 4, 5), (5, 3, 40, 200)])
def test_patterns_with_repeated_columns(rows, columns, length, width):
    index = torch.randint(columns, (rows, length))
    pattern, values = Pattern.of_lists(index, columns), torch.randn(rows, length, requires_grad=True)
    left, right = torch.randn(rows, width, requires_grad=True), torch.randn(columns, width, requires_grad=True)
    same_with_gradients(
        pattern.multiply(values.flatten(), right), (values[..., None] * right[index]).sum(1), [values, right]
    )
    same_with_gradients(pattern.sample(left, right), (left[:, None] * right[index]).sum(-1).flatten(), [left, right])
    for softmax in (lambda scores: pattern.softmax(scores.flatten()).view(rows, -1), attention.softmax):
        same_with_gradients(softmax(100 + values), values.softmax(dim=1), [values])


@pytest.mark.parametrize("cost", [0, 1000], ids=["sparse", "dense"])
def test_feature_linear(cost, monkeypatch):
    monkeypatch.setattr(feature_layouts, "SPARSE_COST", cost)
    layer = FeatureLinear(graph_of(), 6, dropout=0.4).eval()
    for nodes in (None, ALL[5:20], ALL[[8, 2]], ALL[5:20]):
        rows = features() if nodes is None else features()[nodes]
        same_with_gradients(layer(nodes), rows @ layer.weight + layer.bias, layer.parameters())
    identity = torch.eye(24, requires_grad=True)
    dropped = layer._features.project(identity, 0.4)
    kept = dropped[features() > 0]
    assert 0.5 < (kept > 0).float().mean() < 0.7 and not dropped[features() == 0].any()
    close(kept[kept > 0].unique(), torch.tensor([1 / 0.6]))
    same_with_gradients(dropped, dropped.detach() @ identity, [identity])


def test_row_scaling_leaves_zero_rows_and_signed_features_alone():
    for rows, expected in (([[1, 3], [0, 0]], [[0.25, 0.75], [0, 0]]), ([[1, 3], [-1, 2]], [[1, 3], [-1, 2]])):
        assert Graph(GraphData.build(np.array(rows), [], [0, 1]), np.arange(1), "row").x.tolist() == expected


@pytest.mark.parametrize(("stored", "kept"), [(False, 0), (True, 0), (True, 10**6)])
def test_hop_tokens_stay_right_as_the_weights_change(stored, kept, monkeypatch):
    monkeypatch.setattr(hops, "_KEPT_ENTRIES", kept)
    monkeypatch.setattr(hops.PropagatedLinear, "_storing_is_cheaper", lambda *_: stored)
    tokens, nodes = hops.HopTokens(graph_of(), 6, 3), ALL[[4, 1, 70]]
    wide = torch.stack([dense_operator().matrix_power(hop) @ features() for hop in range(4)], dim=1)[nodes]
    for validated in (False, True, True, False):
        if validated:
            tokens(nodes + 1)
            with torch.no_grad():
                close(tokens(nodes), wide @ tokens.linear.weight + tokens.linear.bias)
                close(shaken(tokens)(nodes), wide @ tokens.linear.weight + tokens.linear.bias)
        same_with_gradients(tokens(nodes), wide @ tokens.linear.weight + tokens.linear.bias, tokens.parameters())


@pytest.mark.parametrize("length", [5, 40])
def test_the_block_is_torchs_encoder_layer(length):
    block, z = shaken(attention.EncoderBlock(16, 4, 24, 0.3, 0.3)).eval(), torch.randn(3, length, 16)
    expected = functional_call(attention.EncoderBlock.plain(16, 4, 24, 0.3, 0.3).eval(), as_torch_block(block), z)
    same_with_gradients(block(z), expected, block.parameters())
    rows = torch.arange(3 * length).view(3, length)
    same_with_gradients(block.by_index(z.flatten(0, 1), rows[:, 2], rows), expected[:, 2], block.parameters())


@pytest.mark.parametrize("heads", [2, 3], ids=["in place", "gathered"])
def test_both_forms_of_attention_by_index_are_attention_over_the_sequences(heads):
    layer, table = attention.Attention(24, heads, 0.3).eval(), torch.randn(11, 24, requires_grad=True)
    tokens = torch.randint(11, (5, 7))
    mixed = layer.by_index(table, tokens[:, [0, 3]].flatten(), tokens)
    expected = layer(table[tokens])[:, [0, 3]].flatten(0, 1)
    same_with_gradients(mixed, expected, [table, *layer.parameters()])


def test_attention_in_chunks_has_the_gradient_of_its_own_masks(monkeypatch):
    monkeypatch.setattr(attention, "_SCORES_AT_ONCE", 900)
    layer, z = attention.Attention(4, 2, 0.3).double(), torch.randn(1, 33, 4, dtype=torch.double, requires_grad=True)

    def seeded_layer(z):
        torch.manual_seed(1)
        return layer(z)

    assert torch.autograd.gradcheck(seeded_layer, z, fast_mode=True)
    layer.probability = 1e-9
    oracle = torch.nn.MultiheadAttention(4, 2, batch_first=True)
    close(layer(z), functional_call(oracle, as_torch_attention(layer), (z, z, z))[0])


@given(strategies.integers(0, 10**6), strategies.integers(1, 12))
def test_top_columns_is_a_sort_that_breaks_ties_by_the_order(seed, count):
    scores = torch.randint(-3, 4, (6, 12), generator=torch.manual_seed(seed)) * -0.5
    order = torch.randperm(12)
    expected = [
        sorted(range(12), key=lambda column: (-row[column], (order[column] - order[2 + index]) % 12))[:count]
        for index, row in enumerate(scores)
    ]
    assert neighbours.top_columns(scores, count, order, 2).tolist() == expected


@pytest.mark.parametrize("cost", [0, 1000], ids=["through factors", "dense"])
@pytest.mark.parametrize(("cosine", "steps", "restart"), [(True, 0, 0), (True, 2, 0), (False, 3, 0.1)])
def test_similarity_search_in_blocks(cosine, steps, restart, cost, monkeypatch, empty_cache):
    for module in (neighbours, feature_layouts):
        monkeypatch.setattr(module, "SPARSE_COST", cost)
    monkeypatch.setattr(neighbours, "BLOCK", 32)
    h = features()
    for _ in range(steps):
        h = (1 - restart) * dense_operator() @ h + restart * features()
    h = torch.nn.functional.normalize(h) if cosine else h
    scores = (h @ h.T).fill_diagonal_(-torch.inf)
    found = neighbours.most_similar(graph_of(), 7, cosine=cosine, hops=steps, restart=restart)
    close(scores.gather(1, found), scores.topk(7).values, 1e-5)


@pytest.mark.parametrize("ends", [(330, 0), (5, 0), (6, 4)])
def test_eigenpairs_are_right_and_repeat_on_a_disconnected_graph(ends, monkeypatch, tmp_path):
    data = contextual_block_model(nodes=330, classes=3, features=4, edges=330, homophily=0.5, signal=1, seed=0)
    results = []
    for folder in ("first", "second"):
        monkeypatch.setenv("GTBENCH_DATA", str(tmp_path / folder))
        results.append(eigenpairs(graph_of(data), *ends))
    assert all(map(np.array_equal, *results, strict=True))
    laplacian = torch.eye(330) - dense_operator(loops=0, data=data)
    values, vectors = map(torch.from_numpy, results[0])
    exact = torch.linalg.eigvalsh(laplacian.double()).float()
    assert exact[1] < 1e-6
    close(values, torch.cat([exact[: ends[0]], exact[330 - ends[1] :]]))
    close(laplacian @ vectors, vectors * values)
    close(vectors.T @ vectors, torch.eye(sum(ends)))


def test_pagerank_is_the_closed_form_and_push_approaches_it_from_below():
    members, groups = np.arange(10), np.arange(10) % 2
    augmented = np.pad(DATA.adjacency.toarray(), (0, 2))
    augmented[members, N + groups] = augmented[N + groups, members] = 1
    exact = 0.85 * np.linalg.inv(np.eye(N + 2) - 0.15 * augmented / augmented.sum(axis=1, keepdims=True).clip(1))[:N]
    gaps = []
    for push in (None, (1e-2, 100), (1e-5, 10**9)):
        nodes, scores = top_pagerank(graph_of(), members, groups, 4, push=push)
        assert (scores <= np.take_along_axis(exact, nodes, axis=1) + 1e-6).all()
        gaps.append(np.abs(scores - np.sort(exact)[:, :-5:-1]).max())
    assert gaps[0] < 1e-6 < gaps[2] < 1e-3 < gaps[1]
    _, scores = top_pagerank(graph_of(with_edges([[0, 1]])), np.array([5]), np.array([0]), 1)
    assert scores[0, 0] == pytest.approx(1 / (2 - 0.85))


def test_the_cache_misses_on_what_matters_and_mends_itself(empty_cache, capsys):
    def entries():
        return set(empty_cache.glob("cache/*.npz"))

    tokens, first = make("swapgt").tokens, entries()
    make("swapgt", lr=0.02, k=5)
    assert entries() == first
    for path, damage in zip(
        sorted(first), (lambda content: content[:99], lambda content: content[:300] + b"x" + content[301:]), strict=True
    ):
        path.write_bytes(damage(path.read_bytes()))
    assert torch.equal(make("swapgt").tokens, tokens) and capsys.readouterr().err.count("rebuilding") == 2
    one_more = with_edges([*zip(*DATA.adjacency.nonzero(), strict=True), (0, 89)])
    for change in ({"hops": 2}, {"features": "row"}, {"similarity": "dot"}, {"data": one_more}):
        before = entries()
        make("swapgt", **change)
        assert entries() > before


def test_a_users_cache_follows_their_code_and_leaves_the_random_stream(empty_cache):
    draws = []
    for revision, value, expected in (("old", 1, 1), ("old", 2, 1), ("new", 3, 3)):
        torch.manual_seed(0)
        graph = Graph(DATA, np.arange(3), revision=revision)
        assert graph.cached("key", lambda value=value: torch.rand(1) * 0 + value).item() == expected
        draws.append(torch.rand(1).item())
    assert len(set(draws)) == 1


def test_what_cannot_fit_is_refused_before_it_is_allocated(monkeypatch):
    with pytest.raises(GtbenchError, match=r"width 1,000,000,000,000 needs about .* GB of memory"):
        FeatureLinear(graph_of(), 10**12)
    monkeypatch.setattr("gtbench._machine.total_memory", lambda: 1000)
    for build in (lambda graph: graph.x, lambda graph: eigenpairs(graph, N)):
        with pytest.raises(GtbenchError, match="GB of memory"):
            build(graph_of())
