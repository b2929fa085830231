"""The contract and the fairness checks, over the whole registry."""

import ast
import json
import re
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gtbench
import gtbench.nn
from gtbench import GtbenchError, Stage
from gtbench._files import builtin_names
from gtbench.data.splits import evaluation_split
from gtbench.data.synthetic import contextual_block_model
from gtbench.model.identity import builtin_revisions
from gtbench.model.model import enter_stage, learns, run_epoch
from gtbench.nn.layers import features as feature_layouts
from gtbench.request import Request
from gtbench.runner.checks import Checks, logits_of
from gtbench.runner.completion import complete
from gtbench.runner.plan import make_plan
from helpers import (
    DATA,
    ROOT,
    builtin_models,
    close,
    every_model,
    make,
    odd_graphs,
    shaken,
    train_cells,
    write_graph,
)

# One acts above 512 features, and the other on when training stops.
IDLE_HERE = ("frequent_columns", "whole_local_stage")
FINGERPRINTS = ROOT / "tests" / "fingerprints.json"


def test_the_registry_holds_the_listed_models_with_their_credit():
    assert list(builtin_models()) == builtin_names()["models"]
    assert all(model.citation and model.display for model in builtin_models().values())


@pytest.mark.slow
@every_model
def test_contract(name):
    for check in Checks(builtin_models()[name]).all().values():
        check()


def trained_with_wrong_test_labels(name, **options):
    """Run 1 on a graph with three given splits, and the same where that run's test nodes have other labels."""
    splits, wrong, runs = [evaluation_split(DATA, "dense", number) for number in range(3)], DATA.labels.copy(), []
    wrong[splits[1].test] = (wrong[splits[1].test] + 1) % 3
    for graph in (write_graph("true.npz", given=3), write_graph("wrong.npz", wrong, given=3)):
        plan = make_plan(Request.of(models=[name], datasets=[graph], results="store", studies=[], runs=2, **options))
        (task,) = plan.tasks
        task.numbers = [0, 1] if task.cell.shared_search else [1]
        complete(plan)
        runs.append(task.runs()[1])
    return runs


def choices(run):
    fits = [[fit.config, fit.best_epoch, fit.epochs, fit.objective, fit.checks] for fit in (run.fit, *run.trials)]
    return fits, [result and result.validation for result in (run.default, run.tuned, run.ensemble)], run.output


@pytest.mark.slow
@every_model
def test_test_labels_steer_no_choice_and_a_record_is_enough_to_retrain(name, workers, command, edit_profile):
    edit_profile("quick", "checks = [15]", "checks = [2]")
    true, wrong = trained_with_wrong_test_labels(name, profile="quick", trials=6)
    assert choices(true) == choices(wrong) and len(true.trials) == 6 and true.tuned.test != wrong.tuned.test
    assert not any(trial.error for trial in true.trials)
    status, output, _ = command("verify --results store --datasets true.npz --run 1")
    assert status == 0 and output.count("same") == 1


def test_that_check_finds_the_leak_of_a_search_that_runs_share(workers):
    true, wrong = trained_with_wrong_test_labels("mlp", profile="cpu", trials=3)
    assert choices(true) != choices(wrong)


@pytest.mark.slow
def test_all_cells_get_the_same_trials_and_splits(workers):
    cells = train_cells(trials=1, runs=2, splits=["sparse"])
    assert [one.cell.model.name for one in cells] == builtin_names()["models"] and len(workers) == 2 * len(cells)
    expected = tuple(evaluation_split(DATA, "sparse", number).content_hash for number in range(2))
    assert {tuple(run.split_hash for run in one.runs) for one in cells} == {expected}


def test_a_report_reads_the_built_in_revisions_without_running_a_model():
    assert builtin_revisions() == {name: str(model.revision) for name, model in builtin_models().items()}


def test_built_in_models_use_the_public_api_alone():
    public = {"gtbench": gtbench.__all__, "gtbench.nn": gtbench.nn.__all__}
    private = []
    for path in (ROOT / "models").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("gtbench"):
                private += [alias.name for alias in node.names if alias.name not in public.get(node.module, ())]
            elif isinstance(node, ast.Import):
                private += [alias.name for alias in node.names if alias.name.startswith("gtbench")]
            elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                private += [node.attr] * (getattr(node.value, "id", "") != "self")
            elif isinstance(node, ast.keyword) and (node.arg or "").startswith("_"):
                private.append(node.arg)
    assert private == []
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for names in public.values() for name in names if f"`{name}" not in manual] == []
    assert all(getattr(gtbench, name) for name in gtbench.__all__)


def test_no_import_points_upward():
    layers = ["cli", "report", "analysis", "runner", "request", "store", "model", "nn", "data", "protocol"]
    upward = []
    for place, layer in enumerate(layers):
        home = ROOT / "benchmark" / "gtbench"
        for path in [*(home / layer).rglob("*.py"), *home.glob(f"{layer}.py")]:
            imported = re.findall(r"^\s*(?:from|import) gtbench\.(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            upward += [(path.name, name) for name in imported if name in layers[:place]]
    assert upward == []


def test_no_code_outside_the_models_names_one():
    names = re.compile("|".join(rf"\b{name}\b" for name in builtin_names()["paper"]), re.IGNORECASE)
    # Format 1's frozen description of its protocol is data.
    files = [path for path in (ROOT / "benchmark").rglob("*.py") if path.name != "migration.py"]
    assert [path.name for path in files if names.search(path.read_text(encoding="utf-8"))] == []


@every_model
def test_every_switch_changes_the_output(name):
    checks = Checks(builtin_models()[name])
    start = make(name).config
    before = logits_of(checks.trained(start, epochs=1))
    for field, kind in get_type_hints(type(start)).items():
        for value in get_args(kind) if get_origin(kind) is Literal else (False, True) if kind is bool else ():
            if value != getattr(start, field) and field not in IDLE_HERE:
                assert not torch.equal(logits_of(checks.trained(start._with({field: value}), epochs=1)), before), field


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
        model = make(name, data, **{"features": "row"} if name != "label_propagation" else {})
        model.batch_size = len(model.graph.train_nodes) - 1  # the second batch holds one node
        if learns(model):
            run_epoch(model)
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
        model = make(name, data)
        run_epoch(model) if learns(model) else logits_of(model)
    assert shapes and not [shape for shape in shapes if sum(303 <= size < 320 for size in shape) > 1]


def fingerprint(name):
    """Untrained logits, then each stage's first losses. Trained logits would not do: before a BatchNorm, Adam turns a
    bias's rounding errors into whole steps."""
    checks, values = Checks(builtin_models()[name]), []
    for start in checks.own_starts:
        for stage in map(Stage.of, checks.model.stages):
            model = checks.trained(start, epochs=0)
            enter_stage(model, stage)
            values.append(logits_of(model).std().item())
            values += [run_epoch(model) or logits_of(model).std().item() for _ in range(2 * learns(model))]
    return [checks.model.revision, [round(value, 5) for value in values]]


@every_model
def test_results_do_not_move_without_a_new_revision(name):
    revision, values = json.loads(FINGERPRINTS.read_text())[name]
    advice = "if results are meant to change, raise revision and run: python tests/test_contract.py"
    assert fingerprint(name) == [revision, pytest.approx(values, rel=2e-3, abs=2e-5)], advice


if __name__ == "__main__":
    known = json.loads(FINGERPRINTS.read_text()) if FINGERPRINTS.exists() else {}
    for name, model in builtin_models().items():
        if known.get(name, [None])[0] != model.revision:
            known[name] = fingerprint(name)
    FINGERPRINTS.write_text("{\n" + ",\n".join(f' "{name}": {value}' for name, value in known.items()) + "\n}\n")
