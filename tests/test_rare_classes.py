"""A user's graph with rare classes: its metric, the best model, calibrated answers, and a budget."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from gtbench.data.graph import GraphData
from gtbench.request import Request
from gtbench.runner.calibration import answers_of
from helpers import stored_records, write_graph
from made_up import made_up_results


@pytest.mark.parametrize(
    ("sizes", "metric"),
    [
        ((60, 40), "accuracy"),
        ((95, 5), "roc_auc"),
        ((40, 35, 25), "accuracy"),
        ((48, 48, 4), "macro_f1"),
        ((80, 10, 10), "macro_f1"),
    ],
)
def test_the_metric_suits_the_classes(sizes, metric):
    assert GraphData.build(np.ones((100, 1)), [], np.repeat(range(len(sizes)), sizes)).suited_metric == metric


def test_a_timid_ranking_gets_the_true_probabilities_back_and_finds_the_rare_class():
    generator = np.random.RandomState(0)
    truth = 1.5 * generator.randn(20_000) - 3.9
    labels, nodes = 1 * (generator.rand(20_000) < expit(truth)), np.arange(10_000)
    chosen, probabilities = answers_of(np.outer(0.002 * truth - 0.1, [0, 1]), nodes, labels[nodes], "roc_auc")
    assert abs(probabilities[:, 1] - expit(truth)).mean() < 0.005 and 0.02 < chosen.mean() < 0.15
    assert truth[chosen == 1].min() > truth[chosen == 0].max()


def test_an_overconfident_classifier_keeps_its_classes_and_gets_its_temperature():
    generator = np.random.RandomState(0)
    truth = generator.randn(5000, 4)
    labels = (truth + generator.gumbel(size=truth.shape)).argmax(axis=1)
    chosen, probabilities = answers_of(7 * truth, np.arange(5000), labels, "accuracy")
    assert (chosen == truth.argmax(axis=1)).all() and abs(probabilities - softmax(truth, axis=1)).max() < 0.03


@pytest.mark.slow
def test_the_best_recorded_model_labels_a_graph_with_rare_positives(command, whole_fits):
    generator, count = np.random.RandomState(0), 1200
    is_fraud = generator.rand(count) < 0.07
    label = np.where(np.arange(count) % 4, np.where(is_fraud, "fraud", "fine"), "")
    Path("bank").mkdir()
    nodes = {"id": range(count), "label": label, "amount": generator.randn(count) + 2.5 * is_fraud}
    pd.DataFrame(nodes).to_csv("bank/nodes.csv", index=False)
    pd.DataFrame(generator.randint(count, size=(count, 2)), columns=["from", "to"]).to_csv(
        "bank/edges.csv", index=False
    )
    assert "run gtbench --datasets bank first" in command("predict --model best --dataset bank --out p.csv")[2]
    status, output, errors = command("--profile quick --datasets bank --models label_propagation lightgbm --runs 3")
    assert status == 0 and "scored by ROC-AUC" in errors and "use on bank? LightGBM is the best of 2" in output
    status, output, _ = command("predict --profile quick --runs 3 --model best --dataset bank --out p.csv")
    found = pd.read_csv("p.csv")
    assert status == 0 and ",".join(found) == "id,label,probability,probability_fine,probability_fraud"
    assert found["probability_fraud"].mean() == pytest.approx(0.07, abs=0.03)
    assert is_fraud[found.loc[found["label"] == "fraud", "id"]].mean() > 0.4


def test_no_model_is_best_if_none_beats_a_constant_answer(command):
    made_up_results(lambda cell: [30] * 5, models=["sgc", "mlp"], datasets=[write_graph()])
    status, _, errors = command("predict --model best --dataset tiny.npz --nodes all --out p.csv --results store")
    assert status == 2 and "none is recommended" in errors


def test_a_budget_takes_cheap_and_strong_models_first_and_names_the_rest(command, workers, monkeypatch):
    with monkeypatch.context() as patch:  # each fit takes a minute
        patch.setattr(Request, "deadline", property(lambda request: time.monotonic() + 1e6))
        clock = type("Clock", (), {"monotonic": lambda: time.monotonic() + 1e6 * len(workers) / 7.5})
        patch.setattr("gtbench.runner.dispatch.time", clock)
        line = f"--profile quick --datasets {write_graph()} --models swapgt mlp gcn lightgbm --results store"
        status, output, errors = command(f"{line} --budget 2m")
    assert status == 0 and [fit.cell.model.name for fit in workers] == ["lightgbm"] * 4 + ["gcn"] * 4
    assert "leaves out mlp, swapgt" in errors and "of 2 models" in output and len(stored_records()) == 4
    assert Request.of(budget="1h 30min").resources.budget == 5400
    assert "with its unit" in command(f"{line} --budget 5")[2]
