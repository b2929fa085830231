"""The approximate set-up against the exact one, and the plans for graphs that nothing has been recorded on."""

import numpy as np
import pytest
import torch

from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.nn import eigenpairs, most_similar, top_pagerank
from gtbench.nn.graph import Graph
from gtbench.nn.precompute import approximate
from gtbench.runner import estimate, fit, probe
from helpers import DATA, builtin_models, dense_operator, features, stored_records, train_cells, write_graph


def blocks(width=40, nodes=1500):
    return contextual_block_model(nodes=nodes, classes=5, features=width, edges=9000, homophily=0.9, signal=4, seed=0)


@pytest.fixture
def approximately(monkeypatch, tmp_path):
    """Calls a function with all graphs counting as large, twice from an empty cache."""

    def call(function):
        results = []
        for folder in ("first", "second"):
            with monkeypatch.context() as patch:
                patch.setattr(approximate, "EXACT_UP_TO", 100)
                patch.setattr(approximate, "_ROWS_AT_ONCE", 400)
                patch.setattr(approximate, "_QUERIES_AT_ONCE", 400)
                patch.setenv("GTBENCH_DATA", str(tmp_path / folder))
                results.append(function())
        np.testing.assert_equal(*results)
        return results[0]

    return call


@pytest.mark.parametrize(("width", "cosine", "hops"), [(41, True, 0), (40, False, 2), (300, True, 2)])
def test_the_index_finds_the_nearest_nodes(width, cosine, hops, approximately):
    data = blocks(width)
    h = dense_operator(data=data).matrix_power(hops) @ features(data)
    h = torch.nn.functional.normalize(h) if cosine else h
    scores = (h @ h.T).fill_diagonal_(-torch.inf)
    found = approximately(lambda: most_similar(Graph(data, np.arange(3)), 10, cosine=cosine, hops=hops).numpy())
    similarities = scores.gather(1, torch.from_numpy(found))
    assert (similarities >= scores.topk(10).values[:, -1:] - 1e-5).float().mean() > 0.97
    assert (similarities.diff(dim=1) < 1e-5).all() and all(len(set(row)) == 10 for row in found)


@pytest.mark.parametrize("by_distance", [True, False])
def test_a_row_probes_the_lists_with_the_best_centres(by_distance):
    rows, centres = (np.random.default_rng(size).standard_normal((size, 6), np.float32) for size in (50, 70))
    costs = np.linalg.norm(rows[:, None] - centres, axis=2) if by_distance else -rows @ centres.T
    assert np.array_equal(approximate._nearest_lists(rows, centres, by_distance), costs.argsort(axis=1)[:, :32])


def test_an_index_whose_lists_run_short_still_gives_distinct_other_nodes(approximately, monkeypatch):
    monkeypatch.setattr(approximate, "_LIST_SIZE", 50)
    monkeypatch.setattr(approximate, "_LISTS_PROBED", 1)
    found = approximately(lambda: most_similar(Graph(blocks(), np.arange(3)), 60, cosine=True).numpy())
    assert all(len(set(row) - {node}) == 60 for node, row in enumerate(found))


def test_the_indexs_ties_do_not_follow_the_nodes_numbers(approximately):
    labels = np.arange(1500) // 500
    graph = Graph(GraphData.build(np.ones((1500, 4)), [], labels), np.arange(3))
    found = approximately(lambda: most_similar(graph, 24, cosine=True).numpy())
    assert (labels[found] == labels[:, None]).mean() < 0.4 and np.bincount(
        labels[found].ravel()
    ).max() < 0.7 * found.size


def test_filtered_eigenpairs_are_those_that_stand_apart(approximately):
    data = blocks()
    values, vectors = map(torch.from_numpy, approximately(lambda: eigenpairs(Graph(data, np.arange(3)), 5, 4)))
    laplacian = torch.eye(1500) - dense_operator(loops=0, data=data)
    exact = torch.linalg.eigvalsh(laplacian)
    assert (values[:5] - exact[:5]).abs().max() < 1e-4 and (values[5:] - exact[-4:]).abs().max() < 0.01
    assert (laplacian @ vectors - vectors * values)[:, :5].norm(dim=0).max() < 1e-3
    assert (vectors.T @ vectors - torch.eye(9)).abs().max() < 1e-3


def test_pushed_pagerank_is_close_below_the_exact_one(approximately, empty_cache):
    graph, members = Graph(blocks(), np.arange(3)), np.arange(1500)
    _, exact = top_pagerank(graph, members, members % 3, 6)
    nodes, scores = approximately(lambda: top_pagerank(graph, members, members % 3, 6))
    assert (nodes[:, 0] == members).all() and (scores <= exact + 1e-6).all() and 0 < (exact - scores).max() < 1e-3


@pytest.mark.parametrize("name", ["swapgt", "swapgt_released", "nagphormer", "vcr_graphormer", "specformer"])
def test_approximate_set_up_is_footnoted(name):
    model = builtin_models()[name]
    config = model.starts[0]._with({"whole_spectrum_nodes": 4000} if name == "specformer" else {})
    small, large = (str(model.footnote(config, nodes)).lower() for nodes in (40_000, 40_001))
    assert "approximate" in large and "approximate" not in small


def test_samples_keep_the_degree_and_the_shares(monkeypatch):
    monkeypatch.setattr(probe, "SAMPLE_SIZES", (300, 600))
    data = blocks()
    for sample, size in zip(probe.samples_of(data, evaluation_split(data, "10-20-70", 0)), (300, 600), strict=True):
        assert sample.adjacency.nnz / size == pytest.approx(data.adjacency.nnz / 1500, rel=0.05)
        assert np.bincount(sample.given[0])[1:] / size == pytest.approx([0.1, 0.2, 0.7], abs=0.01)


@pytest.mark.slow
def test_a_plan_estimates_each_model_and_refuses_what_cannot_finish(command, workers, monkeypatch, empty_cache):
    monkeypatch.setattr(estimate, "SAMPLE_SIZES", (40, 80))
    monkeypatch.setattr(probe, "SAMPLE_SIZES", (40, 80))
    line = f"--profile quick --datasets {write_graph()} --models sgc gcn --splits dense --results store"
    assert "timing each model" in command(f"{line} --dry-run")[2]
    costs = [np.load(path)["cost"] for path in empty_cache.glob("cache/probe-*.npz")]
    least, most = sorted(cost[3] for cost in costs)
    assert most > 4 * len(DATA.labels) * 32  # GCN keeps at least its hidden layer
    monkeypatch.setattr(estimate, "total_memory", lambda: (least + most) / 2)
    status, _, errors = command(line)
    assert status == 2 and "gcn cannot finish on tiny, dense: an epoch needs over" in errors and "timing" not in errors
    assert {record["model"] for record in stored_records()} == {"sgc"}
    monkeypatch.setattr(estimate, "total_memory", lambda: 2**40)
    monkeypatch.setattr(estimate, "LONGEST_FIT", 0)
    assert "one fit would take about" in command(f"{line} --dry-run")[2]


def test_a_long_fit_shows_its_epoch_and_best_score(workers, monkeypatch, capsys):
    monkeypatch.setattr(fit, "_SECONDS_BETWEEN_STATUS", 0)
    (progress,) = train_cells(models=["sgc"], trials=0, runs=1)
    first = 100 * progress.runs[0].curve[0].validation_score
    assert f"sgc on tiny, dense, run 0: epoch 2, best validation score {first:.0f}"[:-1] in capsys.readouterr().err
