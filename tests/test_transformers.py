"""The baseline graph Transformers, against torch's and PyG's layers, dense transcriptions and their limit cases."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.nn.attention import SGFormerAttention
from torch_geometric.transforms import SIGN
from torch_geometric.utils import add_self_loops

from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.nn import EncoderBlock
from gtbench.runner.trainer import build
from helpers import (
    ALL,
    DATA,
    C,
    D,
    N,
    as_torch_attention,
    as_torch_block,
    builtin_models,
    close,
    dense_operator,
    features,
    make,
    module_of,
    parameter_count,
    same_with_gradients,
    shaken,
    with_edges,
)

H, X = 16, features()
LAPLACIAN = torch.eye(N) - dense_operator(loops=0)


def hop_encoder(inputs, layers):
    return (inputs + 1) * H + layers * (8 * H * H + 11 * H) + 2 * H + (2 * H + 1) + (H + 1) * H // 2 + (H // 2 + 1) * C


def gcn_layer(layer, z, edges):
    weights = {"lin.weight": layer.projection.matrix.T, "bias": layer.bias}
    return functional_call(pyg.GCNConv(*layer.projection.matrix.shape), weights, (z, edges))


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("nagphormer", {"layers": 2, "eigenvectors": 3}, hop_encoder(D + 3, 2)),
        ("vcr_graphormer", {}, hop_encoder(D + 1, 1)),
        ("sgformer", {"layers": 3}, 2 * (D * H + H) + 4 * (H * H + H) + H * C + C),
        ("sgformer", {"layers": 3, "value": True, "norm": True}, 2 * (D * H + H) + 5 * (H * H + H) + H * C + C + 8 * H),
        ("specformer", {"heads": 4}, D * H + H + H * C + C + 7 * H * H + 12 * H + 4 * (H + 1) + 2 * 5 * C),
        ("cobformer", {"layers": 2}, 2 * (D * H + H + H * C + C) + 2 * (14 * H * H + 13 * H)),
        (
            "polyformer",
            {"layers": 2, "hops": 4, "feed_forward": 10},
            D * H + H + 2 * (5 * (4 * H * H + 3 * H) + 2 * H * H + 4 * 5 + 20 * H + 10 + 5 * H) + H * H + H + H * C + C,
        ),
    ],
)
def test_parameter_counts(name, changes, expected):
    assert parameter_count(make(name, hidden=H, **changes)) == expected


@pytest.mark.parametrize("layers", [1, 2])
def test_nagphormer_is_its_plain_form_and_its_equations(layers):
    model, plain = (
        shaken(make("nagphormer", layers=layers, hops=3)),
        make("nagphormer", plain=True, layers=layers, hops=3),
    )
    encoding = plain.tokens[:, 0, D:]
    close(LAPLACIAN @ encoding, encoding * torch.linalg.eigvalsh(LAPLACIAN)[1:4])
    signs = SIGN(3)(Data(torch.cat([X, encoding], dim=1), add_self_loops(model.graph.edge_index, num_nodes=N)[0]))
    close(plain.tokens, torch.stack([signs.x, signs.x1, signs.x2, signs.x3], dim=1))
    weights = {name: value for name, value in model.named_parameters() if name in plain.state_dict()}
    weights |= {"linear.weight": model.tokens.linear.weight.T, "linear.bias": model.tokens.linear.bias}
    for index, block in enumerate(model.encoder.blocks):
        weights |= as_torch_block(block, f"encoder.blocks.{index}.")
    same_with_gradients(model(ALL), functional_call(plain, weights, ALL), model.parameters())
    encoder, tokens = model.encoder, model.tokens(ALL)
    z = encoder.norm(encoder.blocks(tokens))
    shares = encoder.readout(torch.cat([z[:, :1].expand(-1, 3, -1), z[:, 1:]], dim=2)).softmax(dim=1)
    same_with_gradients(model(ALL), encoder.head(z[:, 0] + (shares * z[:, 1:]).sum(dim=1)), model.parameters())
    close(encoder(tokens[:, [0, 3, 1, 2]]), model(ALL))


def test_the_token_models_schedule_and_initialisation():
    config = type(builtin_models()["nagphormer"].starts[0])()
    model = build(builtin_models()["nagphormer"], config, DATA, np.arange(9), 0)
    rates = [config.lr * model.schedule(update) for update in (1, 200, 400, 700, 1000, 5000)]
    assert rates == pytest.approx([2.5e-6, 5e-4, 1e-3, 5.5e-4, 1e-4, 1e-4])
    for built, deviation in ((model, 0.02), (make("nagphormer", hidden=128), 0.04)):
        assert built.encoder.blocks[0].attention.value.weight.std().item() == pytest.approx(deviation, rel=0.03)
        assert built.tokens.linear.weight.std().item() == pytest.approx(0.02, rel=0.05)


def test_sgformer_attention_is_the_dense_form_and_pygs_kernel():
    kernel = module_of("sgformer").linear_attention
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 6, 4, dtype=torch.double) / 2
    weights = 6 * torch.eye(6) + query @ key.T
    close(kernel(query, key, value), weights / weights.sum(dim=1, keepdim=True) @ value, 1e-12)
    layer, z = SGFormerAttention(4, 1, 4, qkv_bias=True), value.float()
    by_row = (torch.nn.functional.normalize(projection(z)) for projection in (layer.q, layer.k))
    close(kernel(*by_row, layer.v(z)), layer(z[None])[0], 1e-6)


def test_sgformer_is_its_equations_where_attention_still_matters():
    data = contextual_block_model(nodes=8, classes=2, features=D, edges=12, homophily=0.7, signal=3, seed=0)
    model = shaken(make("sgformer", data, layers=2, value=True, norm=True, residual=True, alpha=0.6)).double()
    branch, x, edges = model.global_branch, features(data).double(), model.graph.edge_index
    z = branch.input_norm(x @ branch.input.weight + branch.input.bias).relu()
    query, key = branch.query(z), branch.key(z)
    weights = 8 * torch.eye(8) + query @ key.T / (query.square().sum() * key.square().sum()).sqrt()
    attended = branch.output_norm(0.6 * (weights / weights.sum(dim=1, keepdim=True)) @ branch.value(z) + 0.4 * z)
    first, norm, _, _, last = model.graph_branch
    convolved = gcn_layer(last, norm(gcn_layer(first, x, edges)).relu(), edges)
    for share in (0.7, 1, 0):
        model.config = replace(model.config, graph_weight=share)
        expected = model.classifier(share * convolved + (1 - share) * attended)
        same_with_gradients(model(ALL[:8]), expected, model.parameters(), 1e-6)
    before = model(ALL[:8])
    for parameter in branch.query.parameters():
        parameter.data *= 7
    close(model(ALL[:8]), before, 1e-10)


def test_sgformer_without_its_gcn_ignores_the_edges():
    close(make("sgformer", graph_weight=0)(ALL), make("sgformer", with_edges([]), graph_weight=0)(ALL))


def specformer_by_its_equations(model, values, vectors):
    values, vectors = values[:, None].float(), vectors.float()
    angles = values * 100 * 10000 ** (-2 * torch.arange(H // 2) / H)
    encoder, layers = model.encoder, model.perceptron
    tokens = encoder.input(torch.cat([values, angles.sin(), angles.cos()], dim=1))
    filters = encoder.decoder(
        functional_call(EncoderBlock.plain(H, 2, H, 0, 0), as_torch_block(encoder.block), tokens[None])[0]
    )
    h = layers.second((X @ layers.first.weight + layers.first.bias).relu())
    for mix in model.mix:
        h = mix[0] * h + sum(mix[1 + head] * (vectors @ filters[:, head].diag() @ vectors.T @ h) for head in range(2))
    return h


def test_specformer_is_its_equations_in_any_eigenbasis():
    data = with_edges([(node, (node + 1) % 30) for node in range(30)] + [(40, node) for node in range(41, 50)])
    model = shaken(make("specformer", data, hidden=H))
    values, vectors = torch.linalg.eigh((torch.eye(N) - dense_operator(loops=0, data=data)).double())
    # Another order, other signs, and another basis for the repeated eigenvalue 1.
    repeated = (values - 1).abs() < 1e-6
    vectors[:, repeated] = vectors[:, repeated] @ torch.linalg.qr(torch.randn(58, 58).double()).Q
    order = torch.randperm(N)
    expected = specformer_by_its_equations(model, values[order], vectors[:, order] * torch.randn(N).sign())
    same_with_gradients(model(ALL), expected, model.parameters(), 2e-3)


def test_truncated_specformer_is_the_whole_one_with_the_middle_eigenvalues_at_their_mean():
    model = shaken(make("specformer", hidden=H, whole_spectrum_nodes=50, eigenpairs=10))
    values, vectors = torch.linalg.eigh(LAPLACIAN.double())
    values[5:-5] = values[5:-5].mean()
    same_with_gradients(model(ALL), specformer_by_its_equations(model, values, vectors), model.parameters(), 2e-3)


def test_specformer_limits_and_truncation():
    model = shaken(make("specformer"))
    model.mix.data.fill_(1)
    model.encoder.decoder.weight.data.zero_()
    model.encoder.decoder.bias.data.fill_(0.5)
    h = model.perceptron()
    close(model(ALL), (1 + 2 * 0.5) ** 2 * h)
    close(model.propagate(h, (1 - model.values)[:, None], torch.tensor([[0.0], [1]]), ALL), dense_operator(loops=0) @ h)
    short = make("specformer", whole_spectrum_nodes=50, eigenpairs=10)
    close(short.values, torch.cat([model.values[:5], model.values[-5:], model.values[5:-5].mean()[None]]))
    assert "truncated to 10" in short.footnote(short.config, N) and model.footnote(model.config, N) is None


@pytest.mark.parametrize("pagerank", ["push", "exact"])
def test_vcr_graphormer_embeds_its_dense_tokens(pagerank):
    model = shaken(make("vcr_graphormer", content_pagerank=pagerank))
    nodes, weights = model.token_nodes, model.token_weights
    close(weights[:, :4], torch.tensor([1, 3 / 6, 2 / 6, 1 / 6]).expand(N, -1))
    assert torch.equal(nodes[:, 0], ALL) and torch.equal(nodes[:, 5], ALL) and (nodes == N).any()
    assert (weights[:, 4:9].diff() <= 0).all() and (weights[:, 9:].diff() <= 0).all()
    hops = torch.stack([dense_operator().matrix_power(hop) @ X for hop in range(4)], dim=1)
    tokens = torch.cat([torch.cat([hops, torch.cat([X, torch.zeros(1, D)])[nodes]], dim=1), weights[..., None]], dim=2)
    matrix = torch.cat([model.hop_tokens.linear.weight, model.weight_projection.weight.T])
    same_with_gradients(model.embed(ALL), tokens @ matrix + model.hop_tokens.linear.bias, model.parameters())
    train = evaluation_split(DATA, "dense", 0).train
    # The coarse push reaches no class node here, so only the exact scores feel a changed training label.
    for known, same in ((train, True), (train[20:], pagerank == "push")):
        labels = np.where(np.isin(np.arange(N), known), DATA.labels, (DATA.labels + 1) % C)
        other = build(type(model), model.config, replace(DATA, labels=labels), train, 0)
        assert (torch.equal(other.token_nodes, nodes) and torch.equal(other.token_weights, weights)) == same


def test_cobformer_is_its_equations_one_cluster_at_a_time():
    model = shaken(make("cobformer", hidden=H, heads=2, layers=2))
    transformer, edges = model.transformer, model.graph.edge_index
    clusters = np.split(np.random.RandomState(0).permutation(N), [1, 9, 50])
    transformer.arrange(clusters)

    def block(parts, z):
        z, oracle = parts.norm(z), torch.nn.MultiheadAttention(H, 2, bias=False)
        z = z + functional_call(oracle, as_torch_attention(parts.attention), (z, z, z))[0]
        return z + parts.feed_forward(z)

    z = [(X[members] @ transformer.input.weight + transformer.input.bias).relu() for members in clusters]
    for layer in transformer.layers:
        z = [block(layer.within, part) for part in z]
        means = block(layer.between, torch.stack([part.mean(dim=0) for part in z]))
        z = [
            part + layer.fusion(torch.cat([part, mean.expand_as(part)], 1)).relu()
            for part, mean in zip(z, means, strict=True)
        ]
    expected = transformer.head(torch.cat(z))[np.concatenate(clusters).argsort()]
    same_with_gradients(model(ALL)["transformer"], expected, transformer.parameters(), 1e-3)
    close(model(ALL)["gcn"], gcn_layer(model.gcn[3], gcn_layer(model.gcn[0], X, edges).relu(), edges))
    other = make("cobformer", with_edges([]), hidden=H, heads=2, layers=2).transformer
    other.load_state_dict(transformer.state_dict())
    other.arrange([members[::-1].copy() for members in reversed(clusters)])
    close(other(), expected, 1e-3)


@pytest.mark.parametrize("alpha", [0.8, 1])
def test_cobformer_loss(alpha):
    model = shaken(make("cobformer", alpha=alpha))
    nodes, labels = model.graph.train_nodes, model.graph.train_labels
    gcn, transformer = model(ALL).values()
    others = [node for node in range(N) if node not in nodes]
    p, q = ((0.7 * logits[others]).softmax(dim=1) for logits in (gcn, transformer))
    supervised = cross_entropy(gcn[nodes], labels) + cross_entropy(transformer[nodes], labels)
    expected = alpha * supervised + (1 - alpha) * (-p * q.log() - q * p.log()).sum(dim=1).mean()
    same_with_gradients(model.loss(nodes, labels), expected, model.parameters())
    close(module_of("cobformer").co_training(gcn[others], gcn[others], 0.7), 2 * -(p * p.log()).sum(dim=1).mean())


def test_polyformer_is_its_equations_one_head_at_a_time():
    model = shaken(make("polyformer", hidden=H, hops=2, layers=2, heads=2, order_decay=1.5))
    linear = model.tokens.linear
    z = torch.stack([dense_operator().matrix_power(hop) @ X for hop in range(3)], dim=1) @ linear.weight + linear.bias
    for attention, feed_forward in zip(model.attentions, model.feed_forwards, strict=True):
        normalised, (first, _, second) = attention.norm(z), attention.perceptrons
        inner = [(normalised[:, order] @ first.weight[order] + first.bias[order]).relu() for order in range(3)]
        mixed = torch.stack([inner[order] @ second.weight[order] + second.bias[order] for order in range(3)], dim=1)
        heads = []
        for head, part in enumerate((slice(0, 8), slice(8, 16))):
            scores = (attention.query(mixed)[..., part] @ attention.key(mixed)[..., part].mT / 8**0.5).tanh()
            bound = attention.order_weights[head, 0] / torch.tensor([1, 2, 3]) ** 1.5
            assert (attention.weights(normalised)[:, head].abs() <= bound.abs() + 1e-6).all()
            heads.append(scores * bound @ normalised[..., part])
        z = z + torch.cat(heads, dim=2)
        z = z + feed_forward(z)
    same_with_gradients(model(ALL), model.head(z.sum(dim=1)), model.parameters(), 1e-3)
    model.attentions[0].order_weights.data.zero_()
    model.attentions[1].query.weight.data.zero_()
    assert all(torch.equal(attention(z), z) for attention in model.attentions)


def test_polyformer_chebyshev_tokens_and_optimiser_groups():
    model = make("polyformer", basis="chebyshev", hops=3, lr=0.01, attention_lr=0.002)
    weight, terms = model.tokens.linear.weight, model.tokens(ALL) - model.tokens.linear.bias
    values, vectors = torch.linalg.eigh(LAPLACIAN.double())
    for order in range(4):
        response = (order * (values - 1).clamp(-1, 1).arccos()).cos()
        close(terms[:, order], (vectors @ response.diag() @ vectors.T).float() @ X @ weight)
    layer, weights = pyg.ChebConv(D, 32, 4, bias=False), {f"lins.{order}.weight": weight.T for order in range(4)}
    close(terms.sum(dim=1), functional_call(layer, weights, (X, model.graph.edge_index), {"lambda_max": 2.0}))
    groups = model.optimizer().param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(0.01, 1e-3), (0.002, 1e-5)]
