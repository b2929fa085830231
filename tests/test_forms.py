"""The switches that reach a model's other published forms, against PyG's layers and dense transcriptions."""

import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch_geometric import nn as pyg
from torch_geometric.utils import add_self_loops

from gtbench.model.config import settings_of
from helpers import ALL, C, D, N, builtin_models, close, dense_operator, features, make, same_with_gradients, shaken

H, X = 16, features()
CLASSIC = {"hidden": H, "layers": 2, "head": False, "norm": "none", "residual": False, "pre_linear": False}


def by_pyg(name, layer, z, edges, heads):
    if name == "gcn":
        weights = {"lin.weight": layer.projection.matrix.T, "bias": layer.bias}
        return functional_call(pyg.GCNConv(*layer.projection.matrix.shape), weights, (z, edges))
    if name == "graphsage":
        weights = {"lin_l.weight": layer.neighbours.matrix.T, "lin_l.bias": layer.neighbours.linear.bias}
        weights["lin_r.weight"] = layer.own.matrix.T
        return functional_call(
            pyg.SAGEConv(*layer.own.matrix.shape), weights, (z, add_self_loops(edges, num_nodes=N)[0])
        )
    inputs, outputs = layer.projection.matrix.shape
    own, neighbour = layer.scorers.view(2, 1, heads, -1)
    weights = {"lin.weight": layer.projection.matrix.T, "att_dst": own, "att_src": neighbour}
    return functional_call(pyg.GATConv(inputs, outputs // heads, heads, bias=False), weights, (z, edges))


@pytest.mark.parametrize(("name", "heads"), [("gcn", 1), ("graphsage", 1), ("gat", 1), ("gat", 8)])
def test_the_classic_form_is_two_of_pygs_layers(name, heads):
    model = shaken(make(name, **CLASSIC, input_dropout=0.5, **({"attention_heads": heads} if name == "gat" else {})))
    (first, second), edges = model.convolutions, model.graph.edge_index
    expected = by_pyg(name, second, by_pyg(name, first, X, edges, heads).relu(), edges, 1)
    assert expected.shape == (N, C)
    same_with_gradients(model(ALL[::3]), expected[::3], model.parameters())


@pytest.mark.parametrize("name", ["gcn", "graphsage", "gat"])
@pytest.mark.parametrize("pre_linear", [False, True])
def test_input_dropout_reaches_every_projection_of_the_features_and_nothing_else(name, pre_linear):
    settings = CLASSIC | {"residual": True, "pre_linear": pre_linear, "dropout": 0}
    model, undropped = (make(name, **settings, input_dropout=rate) for rate in (1, 0))
    close(model(ALL), undropped(ALL))
    for parameter in undropped.parameters():
        if D in parameter.shape:
            parameter.data.zero_()
    close(model.train()(ALL), undropped(ALL))


@pytest.mark.parametrize("name", ["mlp", "correct_and_smooth"])
@pytest.mark.parametrize(("layers", "batch_norm"), [(1, True), (2, False), (3, False), (3, True)])
def test_the_controls_perceptron_is_pygs(name, layers, batch_norm):
    settings = {"hidden": H, "layers": layers, "batch_norm": batch_norm, "input_dropout": 0, "dropout": 0}
    ours = shaken(make(name, **settings)).perceptron.train()
    oracle = pyg.MLP([D, *[H] * (layers - 1), C], act_first=True, norm="batch_norm" if batch_norm else None)
    weights = {"lins.0.weight": ours.first.weight.T, "lins.0.bias": ours.first.bias}
    for kind, key, start in ((torch.nn.Linear, "lins.{}.", 1), (torch.nn.BatchNorm1d, "norms.{}.module.", 0)):
        for number, layer in enumerate((one for one in ours.modules() if isinstance(one, kind)), start):
            weights |= dict(layer.named_parameters(key.format(number)[:-1]))
    assert set(weights) == set(dict(oracle.named_parameters()))
    same_with_gradients(ours(ALL[::2]), functional_call(oracle, weights, X[::2]), ours.parameters(), 1e-3)


@pytest.mark.parametrize(("output_decay", "expected"), [(True, 5e-3), (False, 0)])
def test_appnp_can_decay_its_first_layer_alone(output_decay, expected):
    model = make("appnp", hidden=H, weight_decay=5e-3, output_decay=output_decay)
    groups = model.optimizer().param_groups
    decays = {tuple(parameter.shape): group["weight_decay"] for group in groups for parameter in group["params"]}
    assert decays == {(D, H): 5e-3, (H,): 5e-3, (C, H): expected, (C,): expected}


def test_gprgnn_at_alpha_zero_starts_at_its_last_hop():
    model = make("gprgnn", alpha=0)
    close(model(ALL), dense_operator().matrix_power(10) @ model.perceptron())


def test_fagcns_positive_gates_change_their_biases_alone():
    positive, published = (make("fagcn", layers=2, positive_gates=switch).state_dict() for switch in (True, False))
    changed = {name: value.tolist() for name, value in positive.items() if not torch.equal(value, published[name])}
    assert changed == {"gates.0.bias": [0.5], "gates.1.bias": [0.5]}


@pytest.mark.parametrize("nodes", [N, 50])
def test_low_pass_specformer_starts_at_the_adjacency_on_a_whole_or_truncated_spectrum(nodes):
    settings = {"layers": 2, "heads": 2, "whole_spectrum_nodes": nodes, "eigenpairs": 10, "middle_tokens": 4}
    model = shaken(make("specformer", low_pass=True, **settings))
    model.mix.data.fill_(1)
    for parameter in model.encoder.decoder.parameters():
        parameter.data.zero_()
    close(model(ALL), (torch.eye(N) + dense_operator(loops=0)).matrix_power(2) @ model.perceptron())


@pytest.mark.parametrize("pairs", [10, 70])
def test_truncated_specformer_filters_the_middle_by_the_cubic_through_its_tokens(pairs):
    settings = {"heads": 2, "layers": 1, "whole_spectrum_nodes": 50, "eigenpairs": pairs, "middle_tokens": 4}
    model, half = shaken(make("specformer", low_pass=False, **settings)), pairs // 2
    values, vectors = np.linalg.eigh(np.eye(N) - dense_operator(loops=0).numpy())
    low, high = values[half - 1], values[-half]
    assert (high - low < 1) == (pairs == 70)  # so that one case needs the least radius
    points = (low + high) / 2 + max(0.5, (high - low) / 2) * np.polynomial.chebyshev.chebpts1(4)
    tokens = torch.tensor(np.concatenate([values[:half], values[-half:], points])).float()
    counts = torch.tensor([1] * pairs + [(N - pairs) / 4] * 4)
    filters, h = model.encoder(tokens, counts).detach().numpy(), model.perceptron()
    expected = model.mix[0, 0] * h
    for mix, response in zip(model.mix[0, 1:], filters.T, strict=True):
        middle = np.polyval(np.polyfit(points, response[pairs:], 3), values[half:-half])
        spectrum = np.concatenate([response[:half], middle, response[half:pairs]])
        expected = expected + mix * (torch.tensor(vectors * spectrum @ vectors.T).float() @ h)
    same_with_gradients(model(ALL[::3]), expected[::3], model.perceptron.parameters(), 2e-3)


def test_lightgbm_splits_no_leaf_below_its_least_hessian():
    models = [make("lightgbm", leaf_hessian=least) for least in (1e-3, N)]
    for model in models:
        model.step()
    assert [len(model(ALL).unique(dim=0)) > 1 for model in models] == [True, False]


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("gat", {"head": False, "input_dropout": 0.6, "attention_heads": 8, "lr": 5e-3}),
        ("appnp", {"hops": 10, "edge_dropout": 0.5, "output_decay": False, "weight_decay": 5e-3}),
        ("gprgnn", {"alpha": 0, "weight_decay": 0}),
        ("bmgcn", {"beta": 1.5}),
        ("sgformer", {"hidden": 96, "residual": True}),
        ("specformer", {"spectrum_dropout": 0.1}),
        ("vcr_graphormer", {"parts": 20, "heads": 1}),
        ("polyformer", {"weight_decay": 1e-8}),
        ("correct_and_smooth", {"layers": 1, "batch_norm": True}),
    ],
)
def test_the_search_reaches_the_authors_settings(name, published):
    declared = settings_of(type(builtin_models()[name].starts[0]))
    assert [field for field, value in published.items() if not declared[field].searches(value)] == []
