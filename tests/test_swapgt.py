import sys
from dataclasses import replace

import pytest
import torch
from hypothesis import given, strategies
from torch.func import functional_call
from torch.nn.functional import cosine_similarity, cross_entropy

from gtbench.model.config import settings_of
from gtbench.nn import EncoderBlock
from helpers import (
    ALL,
    N,
    as_torch_block,
    builtin_models,
    close,
    dense_operator,
    features,
    make,
    module_of,
    same_with_gradients,
    shaken,
    with_edges,
)

PACKAGE = module_of("swapgt").__package__
tokens, network = sys.modules[f"{PACKAGE}.tokens"], sys.modules[f"{PACKAGE}.network"]
START = builtin_models()["swapgt"].starts[0]


def random_sets(count, k, seed=0):
    torch.manual_seed(seed)
    return (torch.arange(count)[:, None] + 1 + torch.rand(count, count - 1).argsort(dim=1)[:, :k]) % count


@given(
    strategies.integers(0, 10**6),
    strategies.integers(1, 4),
    strategies.integers(0, 3),
    strategies.sampled_from([0, 0.3, 1]),
)
def test_tokens_stay_within_reach_and_the_original_comes_first(seed, k, t, p):
    sets = random_sets(200, k, seed)
    sequences = tokens.sequences(sets, replace(START, k=k, t=t, p=p, s=3))
    step = torch.eye(200).scatter(1, sets, 1)
    assert step.matrix_power(t + 1).gather(1, sequences.flatten(1)).all()
    assert (sequences[:, :, 0] == torch.arange(200)[:, None]).all() and torch.equal(sequences[:, 0, 1:], sets)
    if p == 0 or t == 0:
        assert (sequences[:, :, 1:] == sets[:, None]).all()


def test_one_round_swaps_a_share_p_from_the_replaced_tokens_own_set():
    sets = random_sets(2000, 6)
    assert (tokens.swap(sets, 0.3, 1) != sets).float().mean().item() == pytest.approx(0.3, abs=0.015)
    positions = sets[sets] == tokens.swap(sets, 1, 1)[..., None]
    assert positions.any(dim=2).all()
    close(positions.float().mean(dim=(0, 1)), torch.full((6,), 1 / 6), 0.015)
    shares = (tokens.sequences(sets, replace(START, k=6, t=1, p_top=0.9, p=0.2))[:, 1:, 1:] != sets[:, None]).float()
    close(shares.mean(dim=(0, 1)), torch.tensor([0.9, 0.9, 0.2, 0.2, 0.2, 0.2]), 0.02)


def test_the_released_swap_takes_half_the_positions_and_builds_on_itself():
    sets = random_sets(300, 5)
    sequences = tokens.sequences(sets, replace(START, k=5, t=1, s=4, swapping="overwrite"))[:, :, 1:]
    for before, after in zip(sequences.unbind(1), sequences.unbind(1)[1:], strict=False):
        changed = (before != after).any(dim=0)
        assert changed.sum() == 2
        assert (before[before[:, changed]] == after[:, changed, None]).any(dim=2).all()


def test_random_sequences_are_k_different_nodes_of_the_top_2k():
    ranked = random_sets(300, 8)
    drawn = tokens.sequences(ranked, replace(START, k=4, sampling="random"))[:, 1:, 1:]
    uses = (drawn[..., None] == ranked[:, None, None]).sum(dim=2)
    assert uses.max() == 1 and (uses.sum(dim=2) == 4).all() and uses.any(dim=1).any(dim=0).all()


def test_center_alignment_by_hand():
    assert network.center_alignment(torch.randn(3, 2, 1, 5).expand(-1, -1, 4, -1)).item() == pytest.approx(0, abs=1e-6)
    # The centre of (3, 0) and (0, 4) lies along (3, 4), so the cosines are 0.6 and 0.8. The other view is aligned.
    outputs = torch.tensor([[[[3.0, 0], [0, 4]], [[1, 1], [2, 2]]]])
    assert network.center_alignment(outputs).item() == pytest.approx(0.3)


def test_without_alignment_the_loss_is_cross_entropy():
    model, labels = shaken(make("swapgt", alignment=0)), ALL % 3
    same_with_gradients(model.loss(ALL, labels), cross_entropy(model(ALL), labels), model.parameters())


def test_the_attribute_view_alone_ignores_the_edges():
    close(make("swapgt", alpha=1)(ALL), make("swapgt", with_edges([(0, 1)]), alpha=1)(ALL), 1e-6)
    assert not torch.allclose(make("swapgt")(ALL), make("swapgt", with_edges([(0, 1)]))(ALL), atol=1e-3)


@pytest.mark.parametrize("name", ["swapgt", "swapgt_released"])
@pytest.mark.parametrize(("layers", "s"), [(1, 2), (2, 2), (1, 0)])
@pytest.mark.parametrize("batch", [3, N])
def test_the_fast_path_is_the_equations_and_the_plain_form(name, layers, s, batch):
    changes = {"layers": layers, "s": s, "k": 4, "alpha": 0.3, "alignment": 2}
    model, nodes, released = shaken(make(name, **changes)), ALL[:batch], name == "swapgt_released"
    x = topology = features()
    for _ in range(3):
        topology = 0.9 * dense_operator() @ topology + 0.1 * x if released else dense_operator() @ topology
    ids = model.tokens[nodes] % N
    views = [x[ids[:, 0]], topology[ids[:, 1]]]
    if released:
        views[1][:, 1:, 1:] = x[ids[:, 1, 1:, 1:]]
    linear = model.projection.linear
    z = projected = (torch.stack(views, dim=1) @ linear.weight + linear.bias).view(
        batch if released else batch * 2 * (1 + s), -1, 32
    )
    for block in model.blocks:
        z = functional_call(EncoderBlock.plain(32, 8, 64, 0, 0), as_torch_block(block), z) + released * projected
    outputs = model.norm(z).view(batch, 2, 1 + s, 5, 32)[:, :, :, 0].unbind(dim=1)
    attribute, topological = (torch.cat([view[:, 0], view[:, 1:].mean(1) if s else view[:, 0]], 1) for view in outputs)
    logits = model.head(0.3 * attribute + 0.7 * topological)
    alignment = sum(1 - cosine_similarity(view, view.mean(dim=1, keepdim=True), dim=2).mean() for view in outputs)
    same_with_gradients(model(nodes), logits, model.parameters())
    same_with_gradients(
        model.loss(nodes, nodes % 3), cross_entropy(logits, nodes % 3) + 2 * alignment, model.parameters()
    )

    plain = make(name, plain=True, **changes)
    weights = {name: value for name, value in model.named_parameters() if name in plain.state_dict()}
    weights |= {"linear.weight": linear.weight.T, "linear.bias": linear.bias}
    for index, block in enumerate(model.blocks):
        weights |= as_torch_block(block, f"encoder.{index}.")
    same_with_gradients(model(nodes), functional_call(plain, weights, nodes), model.parameters())


def test_the_search_reaches_the_authors_settings():
    searched = {name: one for name, one in settings_of(type(START)).items() if one.choices or one.between}
    for dataset, split in sys.modules[f"{PACKAGE}.config"].AUTHORS_SETTINGS:
        config = builtin_models()["swapgt"].authors_settings(dataset, split)
        assert [name for name, one in searched.items() if not one.searches(getattr(config, name))] == []


def test_the_authors_settings_and_the_studies_variants():
    config = builtin_models()["swapgt_released"].authors_settings("flickr", "sparse")
    assert (config.lr, config.hops, config.k, config.s, config.alignment, config.alpha) == (0.01, 2, 8, 6, 1, 0.6)
    assert (
        config.similarity == "dot"
        and builtin_models()["swapgt"].authors_settings("citeseer", "sparse") == type(START)()
    )
    variants = next(study for study in builtin_models()["swapgt"].studies if study.name == "token_strategy").variants
    for k, top in ((4, 1), (6, 2), (8, 3), (10, 3)):
        for label in ("top third swaps more", "top third swaps less"):
            changes = variants[label](replace(START, k=k))
            assert (top * changes["p_top"] + (k - top) * changes["p"]) / k == pytest.approx(0.5)
