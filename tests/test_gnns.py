"""The GNNs and the controls, against PyG's layers, dense transcriptions and their limit cases."""

import pytest
import torch
from torch.func import functional_call
from torch_geometric import nn as pyg
from torch_geometric.utils import add_self_loops

from gtbench.data.graph import GraphData
from helpers import (
    ALL,
    C,
    D,
    N,
    close,
    dense_operator,
    features,
    make,
    parameter_count,
    same_with_gradients,
    shaken,
    with_edges,
)

H, X, NO_EDGES = 16, features(), with_edges([])


def looped(model):
    return add_self_loops(model.graph.edge_index, num_nodes=N)[0]


def perceptron(layers):
    return layers.second((X @ layers.first.weight + layers.first.bias).relu())


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("sgc", {}, D * C + C),
        ("mlp", {}, D * H + H + H * C + C),
        ("appnp", {}, D * H + H + H * C + C),
        ("gprgnn", {"hops": 7}, D * H + H + H * C + C + 8),
        ("fagcn", {"layers": 3}, D * H + H + 3 * (2 * H + 1) + H * C + C),
        ("bmgcn", {"layers": 4}, (D * H + H + H * C + C) + 2 * (D * H + H + 2 * (H * H + H) + H * C + C)),
        ("acmgcn", {}, 3 * H * (D + 1) + 3 * C * (H + 1) + 18),
        ("gcn", {"layers": 2}, D * H + H + H * H + H + H * C + C),
        ("gcn", {"layers": 1, "residual": True, "norm": "batch"}, 2 * (D * H + H) + 2 * H + H * C + C),
        ("graphsage", {"layers": 2}, 2 * D * H + H + 2 * H * H + H + H * C + C),
        ("gat", {"layers": 2, "residual": False}, D * H + 2 * H + H * H + 2 * H + H * C + C),
    ],
)
def test_parameter_counts(name, changes, expected):
    assert parameter_count(make(name, **changes, **({} if name == "sgc" else {"hidden": H}))) == expected


def test_sgc():
    model = make("sgc")
    linear = model.linear.linear
    weights = {"lin.weight": linear.weight.T, "lin.bias": linear.bias}
    expected = functional_call(pyg.SGConv(D, C, 2), weights, (X, model.graph.edge_index))
    close(model(ALL[:1]), expected[:1])  # few rows come from stored features
    same_with_gradients(model(ALL), expected, model.parameters())
    for model in (make("sgc", hops=0), make("sgc", NO_EDGES)):
        close(model(ALL), X @ model.linear.linear.weight + model.linear.linear.bias)


def test_mlp():
    model = make("mlp")
    close(model(ALL[3:9]), perceptron(model.perceptron)[3:9])


def test_appnp_is_its_plain_form():
    model = make("appnp")
    first, second = model.perceptron.first, model.perceptron.second
    weights = {"1.weight": first.weight.T, "1.bias": first.bias, "4.weight": second.weight, "4.bias": second.bias}
    weights = {f"perceptron.{name}": value for name, value in weights.items()}
    same_with_gradients(model(ALL), functional_call(make("appnp", plain=True), weights, ALL), model.parameters())


def test_appnp_limits():
    h, operator = perceptron(make("appnp").perceptron), dense_operator()
    for changes in ({"alpha": 1}, {"hops": 0}, {"data": NO_EDGES}):
        close(make("appnp", **changes)(ALL), h)
    close(make("appnp", alpha=0, hops=3)(ALL), operator.matrix_power(3) @ h)
    close(make("appnp", alpha=0.2, hops=80)(ALL), 0.2 * torch.linalg.solve(torch.eye(N) - 0.8 * operator, h))
    model = make("appnp", edge_dropout=0.5, hops=1, alpha=0).train()
    model.perceptron.forward = lambda: torch.eye(N)
    dropped = model(ALL)
    close(dropped[dropped > 0], 2 * operator[dropped > 0])
    assert not torch.equal(dropped, dropped.T)


def test_gprgnn():
    model = make("gprgnn", alpha=0.3)
    h = perceptron(model.perceptron)
    close(model(ALL), pyg.APPNP(10, 0.3)(h, model.graph.edge_index))
    assert model.gamma.sum().item() == pytest.approx(1)
    for hop in (0, 10):
        model.gamma.data = torch.eye(11)[hop]
        close(model(ALL), dense_operator().matrix_power(hop) @ h)
    layers, gamma = model.optimizer().param_groups
    assert (layers["weight_decay"], gamma["weight_decay"], gamma["params"]) == (5e-4, 0, [model.gamma])


def test_fagcn_is_a_stack_of_faconv():
    model = make("fagcn", layers=2)
    h = initial = (X @ model.input.weight + model.input.bias).relu()
    for gate in model.gates:
        gate.bias.data.zero_()
        own, neighbour = gate.weight.chunk(2, dim=1)
        weights = {"att_r.weight": own, "att_l.weight": neighbour}
        h = functional_call(pyg.FAConv(H, 0.3, add_self_loops=False), weights, (h, initial, model.graph.edge_index))
    same_with_gradients(
        model(ALL), model.output(h), [value for name, value in model.named_parameters() if "weight" in name]
    )


def test_fagcn_limits():
    model, h = make("fagcn"), torch.randn(N, H)
    close(make("fagcn", NO_EDGES).layer(gate := model.gates[0], h, h), 0.3 * h)
    gate.weight.data.zero_()
    for bias, sign in ((0, 0), (30, 1), (-30, -1)):
        gate.bias.data.fill_(bias)
        close(model.layer(gate, h, h), 0.3 * h + sign * dense_operator(loops=0) @ h)


@pytest.mark.parametrize("beta", [0, 2])
def test_bmgcn_is_its_dense_equations(beta):
    data = with_edges([(node, (7 * node + step) % 80) for node in range(80) for step in (1, 5)])  # ten stay isolated
    model, a = shaken(make("bmgcn", data, beta=beta)), dense_operator("none", beta, data)
    nodes, labels = model.graph.train_nodes, model.graph.train_labels
    b = (scores := perceptron(model.perceptron)).softmax(dim=1)
    y = b.clone()
    y[nodes] = torch.eye(C)[labels]
    m = y.T @ a @ y / (y.T @ a @ torch.ones(N, 1))
    q = (m @ m.T) * (1 + 3 * torch.eye(C))
    q = q / q.sum(dim=1, keepdim=True)
    g = (a * (b @ q @ b.T)).masked_fill(a == 0, -1e9).softmax(dim=1) * (a > 0)
    close(model.block_matrices(b), (m, q))
    close(m.sum(dim=1), torch.ones(C))
    close(model.operator.pattern.multiply(model.edge_weights(b), torch.eye(N)), g)
    z = X
    for layer in [*model.hidden_layers, model.output_layer]:
        neighbours, own = layer.both.matrix.chunk(2, dim=1)
        z = (logits := (g @ z) @ neighbours + layer.biases[0] + z @ own + layer.biases[1]).relu()
    same_with_gradients(model(ALL), logits, model.parameters())
    losses = [torch.nn.functional.cross_entropy(output[nodes], labels) for output in (logits, scores)]
    close(model.loss(nodes, labels), sum(losses))
    model.stage = model.stages[0]
    close(model.loss(nodes, labels), losses[1])


def test_bmgcn_with_uniform_soft_labels_is_mean_sage():
    model = shaken(make("bmgcn", beta=1))
    layer, edges, weights = (
        model.hidden_layers[0],
        model.operator.pattern,
        model.edge_weights(torch.full((N, C), 1 / C)),
    )
    close(edges.multiply(weights, torch.eye(N)), dense_operator("row"))
    neighbours, own = layer.both.matrix.T.chunk(2)
    sage = {"lin_l.weight": neighbours, "lin_l.bias": layer.biases.sum(dim=0), "lin_r.weight": own}
    close(layer(model.graph.features, edges, weights), functional_call(pyg.SAGEConv(D, 32), sage, (X, looped(model))))
    assert [group["weight_decay"] for group in model.optimizer().param_groups] == [5e-4, 0]


def test_acmgcn_is_its_equations():
    model, z = make("acmgcn"), X
    for layer in (model.first, model.second):
        mean = pyg.SimpleConv(aggr="mean")(z, looped(model))
        matrices = layer.projection.matrix.chunk(3, dim=1)
        channels = [(signal @ matrix).relu() for signal, matrix in zip((mean, z - mean, z), matrices, strict=True)]
        t = torch.stack([channels[index] @ layer.scorers[index] for index in range(3)], dim=1).sigmoid()
        shares = (t @ layer.mix / 3).softmax(dim=1)
        z = (logits := 3 * sum(shares[:, [index]] * channels[index] for index in range(3))).relu()
    same_with_gradients(model(ALL), logits, model.parameters())
    assert model(ALL).min() >= 0


def test_acmgcn_limits():
    model = make("acmgcn", hidden=H)
    layer, x = model.first, model.graph.features
    close(layer.shares(layer.channels(x)).sum(dim=0), torch.ones(N))
    layer.mix.data.zero_()
    close(layer(x), sum(layer.channels(x)))
    layer.projection.matrix.data[:, H:] = 0
    close(layer(x), (dense_operator("row") @ X @ layer.projection.matrix[:, :H]).relu())
    equal_rows = GraphData.build(torch.ones(N, D).numpy(), [(0, 1), (1, 2)], NO_EDGES.labels)
    for data in (NO_EDGES, equal_rows):
        model = make("acmgcn", data, hidden=H)
        close(model.first.channels(model.graph.features)[1], torch.zeros(N, H))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"layers": 3, "residual": True, "norm": "layer"},
        {"norm": "batch"},
        {"layers": 3, "pre_linear": True, "jumping_knowledge": True},
        {"layers": 3, "head": False, "residual": True, "norm": "batch"},
        {"layers": 1, "head": False, "pre_linear": True},
    ],
)
def test_gcn_is_its_plain_form(changes):
    model, plain = (
        shaken(make("gcn", dropout=0, **changes)).train(),
        make("gcn", plain=True, dropout=0, **changes).train(),
    )
    weights = {name: value for name, value in model.named_parameters() if name in plain.state_dict()}
    weights |= {
        f"convolutions.{index}.lin.weight": layer.projection.matrix.T for index, layer in enumerate(model.convolutions)
    }
    for index, layer in enumerate(model.residuals):
        weights |= {f"residuals.{index}.weight": layer.matrix.T, f"residuals.{index}.bias": layer.linear.bias}
    if model.pre_linear:
        weights |= {"pre_linear.weight": model.pre_linear.matrix.T, "pre_linear.bias": model.pre_linear.linear.bias}
    same_with_gradients(model(ALL[::3]), functional_call(plain, weights, ALL[::3]), model.parameters())


@pytest.mark.parametrize(("depth", "z"), [(0, X), (1, torch.linspace(-2, 2, N * H).sin().view(N, H))])
def test_sage_and_gat_layers_are_pygs(depth, z):
    model = make("graphsage", hidden=H)
    layer, edges, given = model.convolutions[depth], looped(model), z if depth else model.graph.features
    weights = {"lin_l.weight": layer.neighbours.matrix.T, "lin_l.bias": layer.neighbours.linear.bias}
    expected = functional_call(pyg.SAGEConv(z.shape[1], H), weights | {"lin_r.weight": layer.own.matrix.T}, (z, edges))
    same_with_gradients(layer(given), expected, layer.parameters())
    layer = make("gat", hidden=H).convolutions[depth]
    own, neighbour = layer.scorers.view(2, 1, 1, H)
    weights = {"lin.weight": layer.projection.matrix.T, "att_dst": own, "att_src": neighbour}
    expected = functional_call(pyg.GATConv(z.shape[1], H, add_self_loops=False, bias=False), weights, (z, edges))
    same_with_gradients(layer(given), expected, layer.parameters())


def test_convolution_limits():
    x = make("gcn").graph.features
    gcn, sage, gat = (shaken(make(name, NO_EDGES)).convolutions[0] for name in ("gcn", "graphsage", "gat"))
    close(gcn(x), X @ gcn.projection.matrix + gcn.bias)
    close(sage(x), X @ (sage.neighbours.matrix + sage.own.matrix) + sage.neighbours.linear.bias)
    close(gat(x), X @ gat.projection.matrix)
    ring = with_edges([(node, (node + 1) % N) for node in range(N)])
    for changes, operator in (({}, dense_operator("row")), ({"data": ring}, dense_operator(data=ring))):
        gat = make("gat", **changes).convolutions[0]
        gat.scorers.data.zero_()
        close(gat(x), operator @ X @ gat.projection.matrix)
