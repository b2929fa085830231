"""The wider field's models, against PyG's layers, LightGBM's own trainer, dense transcriptions and limit cases."""

import math

import lightgbm
import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.nn.functional import layer_norm
from torch_geometric import nn as pyg
from torch_geometric.nn.attention import PolynormerAttention
from torch_geometric.utils import add_self_loops

from gtbench.data.graph import GraphData
from gtbench.model.config import settings_of
from gtbench.model.model import enter_stage, run_epoch
from helpers import (
    ALL,
    DATA,
    C,
    D,
    N,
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
)  # fmt: skip

H, X = 16, features()
SOME_ISOLATED = with_edges([(node, (7 * node + step) % 80) for node in range(80) for step in (1, 5)])


def first_layer(layer):
    return X @ layer.weight + layer.bias


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("gcnii", {"layers": 5}, D * H + H + 5 * H * H + H * C + C),
        ("linkx", {"layers": 3}, (N + D) * H + 2 * H * H + 3 * H + 2 * (H * H + 3 * H) + H * C + C),
        ("exphormer", {"layers": 2}, D * H + H * H + 5 * H + 2 * (9 * H * H + 10 * H) + H * C + C),
        (
            "polynormer",
            {"layers": 3, "global_layers": 2},
            D * H + H + 3 * (3 * H * H + 7 * H) + 2 * H + 2 * (3 * H * H + 6 * H) + H * H + H + 2 * (H * C + C),
        ),
    ],
)
def test_parameter_counts(name, changes, expected):
    assert parameter_count(make(name, hidden=H, **changes)) == expected


def test_gcnii_is_a_stack_of_gcn2conv_and_appnp_without_its_weights():
    model = make("gcnii", hidden=H, layers=4, alpha=0.3, strength=1.2)
    h = initial = first_layer(model.input).relu()
    for number, layer in enumerate(model.layers, start=1):
        oracle = pyg.GCN2Conv(H, 0.3, theta=1.2, layer=number)
        h = functional_call(oracle, {"weight1": layer.weight.T}, (h, initial, model.graph.edge_index)).relu()
    same_with_gradients(model(ALL), model.output(h), model.parameters())
    model = make("gcnii", hidden=H, layers=4, alpha=0.3, strength=0)
    close(model(ALL), model.output(pyg.APPNP(4, 0.3)(first_layer(model.input).relu(), model.graph.edge_index)))
    assert [group["weight_decay"] for group in model.optimizer().param_groups] == [1e-2, 5e-4]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("inner", [1, 2])
def test_linkx_is_pygs(inner, training):
    model = shaken(make("linkx", hidden=H, layers=3, edge_layers=inner, node_layers=inner, dropout=0)).train(training)
    oracle = pyg.LINKX(N, D, H, C, 3, inner, inner).train(training)
    first, second = model.join.weight.chunk(2, dim=1)
    weights = {"edge_lin.weight": model.edge_weight, "edge_lin.bias": model.edge_bias}
    weights |= {"cat_lin1.weight": first, "cat_lin2.weight": second}
    weights |= {"cat_lin1.bias": model.join.bias, "cat_lin2.bias": torch.zeros(H)}
    weights |= {"node_mlp.lins.0.weight": model.node_input.weight.T, "node_mlp.lins.0.bias": model.node_input.bias}
    parts = {f"final_mlp.lins.{index}": model.final[4 * index] for index in range(3)}
    parts |= {f"final_mlp.norms.{index}.module": model.final[4 * index + 2] for index in range(2)}
    if inner == 2:
        parts |= {"edge_norm": model.edge_layers[1], "edge_mlp.lins.0": model.edge_layers[3]}
        parts |= {"node_mlp.norms.0.module": model.node_layers[1], "node_mlp.lins.1": model.node_layers[3]}
    weights |= {f"{name}.{kind}": getattr(part, kind) for name, part in parts.items() for kind in ("weight", "bias")}
    expected = functional_call(oracle, weights, (X, model.graph.edge_index))[::3]
    same_with_gradients(model(ALL[::3]), expected, model.parameters(), 1e-3)


@pytest.mark.parametrize(("start", "pre_norm"), [(None, False), (0.4, True)])
def test_polynormer_is_its_equations_from_pygs_layers(start, pre_norm):
    model = make("polynormer", hidden=H, heads=4, layers=2, global_layers=2, beta=start, pre_norm=pre_norm)
    assert start is None or (torch.cat([model.local_gates, model.global_gates]) == start).all()
    gates = (shaken(model).local_gates, model.global_gates)
    local_betas, global_betas = gates if start else map(torch.sigmoid, gates)
    z, outputs, edges = first_layer(model.input), [], add_self_loops(model.graph.edge_index, num_nodes=N)[0]
    for layer, beta in zip(model.local_layers, local_betas, strict=True):
        z = layer_norm(z, (H,), layer.pre_norm.weight, layer.pre_norm.bias) if pre_norm else z
        own, neighbour = layer.attention.scorers.view(2, 1, 4, H // 4)
        weights = {"lin.weight": layer.attention.projection.matrix.T, "att_dst": own, "att_src": neighbour}
        attended = functional_call(pyg.GATConv(H, H // 4, 4, add_self_loops=False, bias=False), weights, (z, edges))
        y = (attended + layer.own(z)).relu()
        outputs.append(z := (1 - beta) * layer.norm(layer.factor(z).relu() * y) + beta * y)
    g = model.norm(sum(outputs))
    for layer, beta in zip(model.global_layers, global_betas, strict=True):
        heads = []
        for key, value in zip(layer.key(g).sigmoid().chunk(4, 1), layer.value(g).chunk(4, 1), strict=True):
            heads.append((key @ key.T / (key @ key.T).sum(dim=1, keepdim=True)) @ value)
        g = model.output(layer.norm(torch.cat(heads, dim=1)) * (layer.factor(g) + beta)).relu()
    same_with_gradients(model(ALL), model.global_head(g), model.parameters(), 1e-3)
    model.stage = "local"
    close(model(ALL), model.local_head(sum(outputs)))


def test_a_global_layer_of_polynormer_is_pygs():
    model, z = shaken(make("polynormer", hidden=H, heads=1)), torch.randn(N, H)
    layer, oracle = model.global_layers[0], PolynormerAttention(H, 1, H, beta=0.3, qkv_bias=True).eval()
    parts = {"h_lins": layer.factor, "k": layer.key, "v": layer.value, "lns": layer.norm, "lin_out": model.output}
    weights = {f"{name}.{kind}": getattr(part, kind) for name, part in parts.items() for kind in ("weight", "bias")}
    close(model.output(layer(z, torch.tensor(0.3))).relu(), functional_call(oracle, weights, z[None], strict=True)[0])


def test_polynormers_first_stage_leaves_the_global_layers_alone():
    model = make("polynormer", hidden=H, layers=2, weight_decay=1e-2)
    before = {name: value.clone() for name, value in model.named_parameters()}
    enter_stage(model, model.stages[0])
    run_epoch(model)
    moved = {name.split(".")[0] for name, value in model.named_parameters() if not torch.equal(value, before[name])}
    assert moved == {"input", "local_layers", "local_gates", "local_head"}


@pytest.mark.parametrize(("stage", "random"), [("local", False), ("global", True)])
def test_polynormers_global_dropout_acts_on_the_global_layers_alone(stage, random):
    model = make("polynormer", hidden=H, layers=1, input_dropout=0, dropout=0, global_dropout=0.5).train()
    model.stage = stage
    assert torch.equal(model(ALL), model(ALL)) != random


def test_exphormers_input_dropout_acts_on_the_features_in_training():
    model = make("exphormer", hidden=D, input_dropout=0.75)
    model.input.weight.data, model.input.bias.data = torch.eye(D), torch.zeros(D)
    close(model.input(), X)
    scales = (model.train().input() / X)[X > 0]
    assert scales.unique().tolist() == [0, 4] and (scales == 0).float().mean() == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("polynormer", {"hidden": 960, "heads": 16, "global_layers": 4, "beta": 0.1, "local_epochs": 100}),
        ("polynormer", {"layers": 10, "weight_decay": 0, "beta": 0.4, "pre_norm": True}),
        ("gcnii", {"layers": 64, "alpha": 0.5, "strength": 0.5, "weight_decay": 5e-6, "layer_weight_decay": 5e-6}),
        ("exphormer", {"hidden": 72, "decay_epochs": 70, "loops": True}),
        ("exphormer", {"hidden": 80, "decay_epochs": 600, "dropout": 0.3}),
        ("cobformer", {"hidden": 96, "clusters": 224, "tau": 0.9, "lr": 0.05}),
    ],
)
def test_the_search_reaches_the_authors_settings(name, published):
    declared = settings_of(type(builtin_models()[name].starts[0]))
    assert [field for field, value in published.items() if not declared[field].searches(value)] == []


@pytest.mark.parametrize("loops", [False, True])
def test_exphormer_is_its_equations_one_edge_at_a_time(loops):
    model = shaken(make("exphormer", SOME_ISOLATED, hidden=H, layers=2, heads=2, loops=loops))
    model.types.data *= 5  # so that some scores are clipped
    target, source = (
        torch.cat([getattr(one, end) for one in model.attend.edges]).long() for end in ("rows", "columns")
    )
    edges = dense_operator("none", 1 if loops else 0, SOME_ISOLATED).nonzero().T
    kind = (torch.arange(len(target)) >= edges.shape[1]).long()
    assert torch.equal(torch.stack([target, source])[:, kind == 0], edges) and kind.sum() == 6 * N
    z = torch.nn.functional.normalize(model.encoder(first_layer(model.input)))
    for layer in model.layers:
        one = layer.attention
        scores = (one.query(z)[target] * one.key(z)[source] * one.edge(model.types)[kind]).view(-1, 2, 8).sum(
            -1
        ) / 8**0.5
        weights = scores.clamp(-5, 5).exp().unsqueeze(-1)
        mixed = torch.zeros(N, 2, 8).index_add(0, target, weights * one.value(z)[source].view(-1, 2, 8))
        attended = (mixed / (torch.zeros(N, 2, 1).index_add(0, target, weights) + 1e-6)).flatten(1)
        local = dense_operator(data=SOME_ISOLATED) @ z @ layer.local.projection.matrix + layer.local.bias
        u = layer.local_norm(z + local) + layer.attention_norm(z + attended)
        z = layer.norm(u + layer.feed_forward(u))
    assert scores.abs().max() > 5
    same_with_gradients(model(ALL), model.head(z), model.parameters(), 5e-3)


def test_exphormers_attention_with_neutral_edges_is_pygs_transformer_conv():
    model, z = make("exphormer", hidden=H, heads=2), torch.randn(N, H)
    attention = model.layers[0].attention
    attention.edge.weight.data = torch.eye(H)
    edges = torch.cat([torch.stack([one.columns, one.rows]) for one in model.attend.edges], dim=1).long()
    weights = {f"lin_{name}.weight": getattr(attention, name).weight for name in ("query", "key", "value")}
    expected = functional_call(pyg.TransformerConv(H, 8, 2, root_weight=False, bias=False), weights, (z, edges))
    close(attention(z, model.attend, torch.ones(2, H)), expected)


def test_the_expander_is_regular_symmetric_and_expands_and_the_schedule_is_the_authors():
    torch.manual_seed(0)
    matrix = torch.zeros(200, 200).scatter_add(1, module_of("exphormer").expander(200, 3), torch.ones(200, 6))
    assert torch.equal(matrix, matrix.T) and (matrix.sum(dim=1) == 6).all()
    assert torch.linalg.eigvalsh(6 * torch.eye(200) - matrix)[1] > 6 - 2 * math.sqrt(5) - 0.11
    model = make("exphormer", decay_epochs=105)
    assert [model.schedule(update) for update in (1, 5, 6, 56, 106, 200)] == pytest.approx([0.2, 1, 1, 0.5, 0, 0])
    shaken(model, 3).train()
    run_epoch(model)
    assert torch.nn.utils.get_total_norm([one.grad for one in model.parameters()]).item() == pytest.approx(1, abs=1e-3)


def known(model):
    labels = torch.zeros(N, C)
    labels[model.graph.train_nodes, model.graph.train_labels] = 1
    return labels, labels.any(dim=1)


def weighted_edges(operator, data=DATA):
    matrix = dense_operator(operator, 0, data)
    return matrix.nonzero().T.flip(0), matrix[matrix > 0]


@pytest.mark.parametrize("operator", ["symmetric", "row", "column"])
def test_label_propagation_is_pygs_and_gives_the_unreached_the_frequencies(operator):
    model = make("label_propagation", SOME_ISOLATED, alpha=0.8, operator=operator)
    (labels, mask), (edges, weights) = known(model), weighted_edges(operator, SOME_ISOLATED)
    expected = pyg.LabelPropagation(50, 0.8)(labels, edges, mask, weights)
    reached = expected.sum(dim=1) > 0
    close(model(ALL).exp()[reached], torch.nn.functional.normalize(expected, p=1)[reached])
    close(model(ALL).exp()[~reached], labels[mask].mean(dim=0).expand(int((~reached).sum()), C))
    assert not reached.all() and not list(model.parameters())


@pytest.mark.parametrize("correction", ["auto", "fixed"])
def test_correct_and_smooth_is_pygs(correction):
    model = shaken(make("correct_and_smooth", correction=correction, scale=2))
    (labels, mask), base = known(model), model.perceptron().softmax(dim=1).detach()
    oracle = pyg.CorrectAndSmooth(50, 0.98, 50, 0.76, autoscale=correction == "auto", scale=2)
    corrected = oracle.correct(base, labels[mask], mask, *weighted_edges("row"))
    close(model.correct(base), corrected)
    expected = oracle.smooth(corrected, labels[mask], mask, *weighted_edges("column"))
    close(model(ALL).exp(), torch.nn.functional.normalize(expected, p=1))


def test_correct_and_smooth_limits():
    model = make("correct_and_smooth", correction_alpha=0, smoothing_alpha=0)
    labels, mask = known(model)
    close(model(ALL)[~mask], model.perceptron().log_softmax(dim=1)[~mask])
    perfect = torch.where(mask[:, None], labels, 1 / C)
    close(make("correct_and_smooth").correct(perfect), perfect)


def test_the_trees_read_pygs_aggregates():
    numeric = torch.linspace(-2, 2, 2 * N).sin().view(N, 2)
    x = torch.cat([X, numeric], dim=1)
    model = make(
        "lightgbm", GraphData.build(x.numpy(), np.stack(SOME_ISOLATED.adjacency.nonzero(), 1), DATA.labels), hops=2
    )
    edges, table = model.graph.edge_index, torch.from_numpy(model.table)
    mean = pyg.SimpleConv("mean")(x, edges)
    around = [
        mean,
        pyg.SimpleConv("mean")(mean, edges),
        *(pyg.SimpleConv(kind)(numeric, edges) for kind in ("max", "min")),
    ]
    close(table[:80], torch.cat([x, *around, edges[0].bincount(minlength=N)[:, None]], dim=1)[:80])
    assert table[80:, D + 2 : -1].isnan().all() and not table[80:, -1].any()
    assert np.array_equal(make("lightgbm", hops=0).table, X)


WIDE = (torch.rand(N, 600, generator=torch.Generator().manual_seed(0)) < torch.linspace(0.01, 0.5, 600)).float()


def test_wide_features_are_reduced_to_their_top_singular_directions_with_fixed_signs():
    data = GraphData.build(WIDE.numpy(), [(0, 1)], DATA.labels)
    model = make("lightgbm", data, rank=12, hops=0, frequent_columns=True)
    left, values, _ = torch.linalg.svd(WIDE.double())
    columns = [column if column.max() > -column.min() else -column for column in (left[:, :12] * values[:12]).T]
    close(torch.from_numpy(model.table[:, :12]), torch.stack(columns, dim=1).float(), 1e-3)
    assert model.table[:, 12:].sum(axis=0).tolist() == WIDE.sum(dim=0).topk(512).values.tolist()


def test_trees_that_grew_on_singular_vectors_of_other_signs_load_with_their_own_scores():
    data = GraphData.build(WIDE.numpy(), [(node, node + 1) for node in range(N - 10)], DATA.labels)
    settings = {"rank": 6, "hops": 2, "frequent_columns": True}
    loaded, saved = make("lightgbm", data, **settings), make("lightgbm", data, **settings)
    saved.table[:, [1, 4, 518 + 1, 518 + 4, 524 + 1, 524 + 4]] *= -1  # two of Z, and their means
    rows = lightgbm.Dataset(saved.table[saved.graph.train_nodes], saved.graph.train_labels.numpy())
    oracle = lightgbm.train(saved.booster.params, rows, 12)
    loaded.set_extra_state((oracle.model_to_string(),))
    close(loaded(ALL), torch.from_numpy(oracle.predict(saved.table, raw_score=True)).float())


def test_a_restored_checkpoint_is_lightgbms_own_model_of_that_many_rounds():
    model = make("lightgbm")
    states = [run_epoch(model) or (model(ALL), model.state_dict()) for _ in range(3)]
    rows = lightgbm.Dataset(model.table[model.graph.train_nodes], model.graph.train_labels.numpy())
    for rounds, (logits, state) in zip((12, 8, 4), states[::-1], strict=True):
        oracle, untrained = lightgbm.train(model.booster.params, rows, rounds), make("lightgbm")
        for restored in (model, untrained):
            restored.load_state_dict(state)
        for ours in (logits, model(ALL), untrained(ALL)):
            close(ours, torch.from_numpy(oracle.predict(model.table, raw_score=True)).float())
    assert not torch.equal(states[0][0], states[1][0])
