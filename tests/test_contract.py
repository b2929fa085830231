"""The contract and the fairness checks, over the whole registry."""

import json
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gtbench import GtbenchError
from gtbench._files import builtin_names
from gtbench.data.catalog import open_dataset
from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.experiment.checks import Checks, logits_of
from gtbench.experiment.task import Task, execute
from gtbench.experiment.trainer import Updates
from gtbench.nn import features as feature_layouts
from gtbench.records.cell import Conditions
from helpers import DATA, ROOT, builtin_models, close, every_model, make, odd_graphs, shaken, train_cells, write_graph

FINGERPRINTS = ROOT / "tests" / "fingerprints.json"


def test_the_registry_holds_the_listed_models_with_their_credit():
    assert list(builtin_models()) == builtin_names()["models"]
    assert all(model.citation and model.display for model in builtin_models().values())


@every_model
def test_contract(name):
    for check in Checks(builtin_models()[name]).all().values():
        check()


@every_model
def test_test_labels_steer_no_choice_and_a_record_is_enough_to_retrain(name, workers):
    test = evaluation_split(DATA, "dense", 0).scored
    scrambled = DATA.labels.copy()
    scrambled[test] = (scrambled[test] + 1) % 3
    graphs = [write_graph("true.npz", given=True), write_graph("scrambled.npz", scrambled, given=True)]
    true, other = train_cells(models=[name], datasets=graphs, splits=["given"], trials=4, runs=1)

    def choices(progress):
        return [
            [fit[key] for key in ("config", "best_epoch", "epochs", "validation")]
            for fit in progress.trials + progress.runs
        ]

    assert choices(true) == choices(other) and len(choices(true)) == 5
    assert true.runs[0]["test"] != other.runs[0]["test"]
    assert not any("test" in trial for trial in true.trials)
    run = true.runs[0]
    task = Task(
        run["key"], "run", run["number"], workers[0].entry, "true", Conditions(**run["conditions"]), run["config"]
    )
    assert execute(task, open_dataset("true.npz", {}).graph, "cpu")["test"] == run["test"]


def test_all_cells_get_the_same_trials_and_splits(workers):
    cells = train_cells(trials=1, runs=2, splits=["sparse"])
    assert [progress.cell.model for progress in cells] == builtin_names()["models"]
    hashes = {tuple(fit["split_hash"] for fit in progress.trials + progress.runs) for progress in cells}
    assert len(hashes) == 1 and len(set(hashes.pop())) == 3


@every_model
def test_every_switch_changes_the_output(name):
    checks = Checks(builtin_models()[name])
    start = checks.search.starts[0]
    before = logits_of(checks.trained(start, steps=1))
    for field, kind in get_type_hints(type(start)).items():
        for value in get_args(kind) if get_origin(kind) is Literal else (False, True) if kind is bool else ():
            if value != getattr(start, field):
                assert not torch.equal(logits_of(checks.trained(start._with({field: value}), steps=1)), before), field


@every_model
def test_sparse_and_dense_features_give_the_same_logits(name, monkeypatch):
    logits = []
    for cost in (0, 1000):
        monkeypatch.setattr(feature_layouts, "SPARSE_COST", cost)
        logits.append(logits_of(shaken(make(name), 0.1)))
    close(*logits)


@every_model
def test_odd_graphs_give_finite_results_or_a_clear_message(name):
    for label, data in odd_graphs().items():
        if label == "six nodes" and hasattr(builtin_models()[name].starts[0], "k"):
            with pytest.raises(GtbenchError, match="k = 10 needs a graph of more than 10 nodes"):
                make(name, data)
            continue
        model = make(name, data, features="row")
        model.batch_size = len(model.graph.train_nodes) - 1  # the second batch holds one node
        Updates(model).run_epoch()
        assert logits_of(model).isfinite().all(), label


@pytest.mark.parametrize("name", [name for name in builtin_names()["models"] if name != "specformer"])
def test_no_tensor_is_n_by_n(name):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            if isinstance(result, torch.Tensor) and result.layout == torch.strided:
                shapes.add(tuple(result.shape))
            return result

    shapes = set()
    data = contextual_block_model(nodes=303, classes=3, features=8, edges=900, homophily=0.8, signal=3, seed=0)
    with Watch():
        Updates(make(name, data)).run_epoch()
    assert shapes and not [shape for shape in shapes if sum(303 <= size < 320 for size in shape) > 1]


def fingerprint(name):
    model = builtin_models()[name]
    checks = Checks(model)
    logits = [logits_of(checks.trained(start)) for start in checks.search.starts]
    return [model._revision, [round(value, 5) for each in logits for value in (each.std().item(), each[0, 0].item())]]


@every_model
def test_results_do_not_move_without_a_new_revision(name):
    revision, values = json.loads(FINGERPRINTS.read_text())[name]
    advice = "if results are meant to change, raise _revision and run: python tests/test_contract.py"
    tolerance = min(1e-3, 0.02 * max(map(abs, values)))  # Specformer's logits start near zero
    assert fingerprint(name) == [revision, pytest.approx(values, rel=0.01, abs=tolerance)], advice


if __name__ == "__main__":
    known = json.loads(FINGERPRINTS.read_text()) if FINGERPRINTS.exists() else {}
    for name, model in builtin_models().items():
        if known.get(name, [None])[0] != model._revision:
            known[name] = fingerprint(name)
    FINGERPRINTS.write_text("{\n" + ",\n".join(f' "{name}": {value}' for name, value in known.items()) + "\n}\n")
