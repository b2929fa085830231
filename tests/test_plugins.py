"""A user's own model."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from gtbench import Config, GtbenchError, Model, request
from gtbench.model.registry import Registry
from gtbench.nn import FeatureLinear
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from helpers import PLUGIN, SAMPLES, results_of, stored_records, train_cells, write_graph, write_plugin


def test_a_new_model_passes_the_checks_and_is_never_overwritten(command):
    assert command("new my-net")[0] == 0
    status, output, _ = command("check my_net")
    assert status == 0 and output.count("ok ") == 5
    Path("models/my-net.py").write_text("edited")
    assert command("new my_net")[0] == 2 and Path("models/my-net.py").read_text() == "edited"


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("self.graph.x[nodes]", "self.graph.x", "shapes: "),
        ("self.graph.x[nodes]", "self.graph.x[nodes.sort().values]", "depend on its batch"),
        ("self.training", "True", "switch dropout"),
        (
            "self.graph.x[nodes]",
            "self.graph.x[nodes] * (1 + self.training * os.urandom(9)[0] + self.training * time.time() % 1)",
            "one seed differ",
        ),
        (
            "        self.first =",
            "        self.spare = torch.nn.Linear(1, 1)\n        self.first =",
            "no gradient reaches spare",
        ),
        ("self.graph.x[nodes]", "self.graph.x[nodes] * (int(self.graph._hash, 16) % 97)", "validation and test labels"),
        (
            "        BEHAVIOUR",
            "        from gtbench.runner.checks import small_graph\n"
            "        return torch.eye(3)[small_graph().labels][nodes] + 0 * self.first.bias.sum()",
            "no label leak: it knows validation and test labels",
        ),
        (
            "        BEHAVIOUR",
            "        graph, known = self.graph, torch.zeros(self.graph.num_nodes, 24)\n"
            "        known[graph.train_nodes, graph.train_labels] = 1\n"
            "        graph.x = globals().setdefault(graph._revision, known)",
            "no label leak: the logits change after a fit on another split",
        ),
        ("Settings(hidden=16)", "Settings(hidden=12)", "start 3 has hidden = 12"),
        ("Settings(hidden=16)", "Settings()", "one to 5 configurations, all different"),
        (
            "BEHAVIOUR",
            "1 / (0.8 - self.config.dropout)",
            "line 23: ZeroDivisionError: division by zero (with dropout = 0.8",
        ),
    ],
)
def test_check_says_what_to_mend(old, new, advice, command):
    Path("mine.py").write_text(PLUGIN.replace(old, new).replace("NAME", "'mine'").replace("BEHAVIOUR", "pass"))
    status, output, _ = command("check mine --plugin mine.py")
    assert status == 1 and advice in output


@pytest.mark.slow
def test_beside_shipped_results_only_the_new_model_trains(command, workers, monkeypatch):
    graph = write_graph()
    train_cells(profile="cpu", models=["sgc", "mlp"], results="shipped")
    shipped = {path: path.read_bytes() for path in Path("shipped").rglob("*.*")}
    monkeypatch.setattr(request, "shipped", lambda folder: Path("shipped"))
    write_plugin("models/mine.py")
    workers.clear()
    status, output, _ = command(f"--models mine sgc --datasets {graph} --studies drop")
    assert status == 0 and {fit.model.name for fit in workers} == {"mine"} and "Where mine stands" in output
    for name in ("tables/dense", "tables/cost", "tables/hyperparameters", "figures/ranks_dense", "figures/cost_dense"):
        assert set(pd.read_csv(f"reports/{name}.csv")["model"]) == {"sgc", "mlp", "mine"}
    assert pd.read_csv("reports/tables/dense.csv")["p_against_best"].count() == 2
    assert pd.read_csv("reports/figures/drop_dense.csv")["baseline"].tolist() == [False, True, False]
    assert {record["model"] for record in stored_records("results")} == {"mine"}
    assert {path: path.read_bytes() for path in Path("shipped").rglob("*.*")} == shipped


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("import gtbench\n\nimport no_such_module", "line 3: ModuleNotFoundError"),
        ("import gtbench\ndef (", "line 2: SyntaxError"),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_run(text, place, command, workers):
    Path("broken.py").write_text(text)
    status, _, errors = command("--profile quick --plugin broken.py --models broken sgc --splits dense --trials 0")
    assert status == 2 and f"broken.py, {place}" in errors and [fit.model.name for fit in workers] == ["sgc"] * 2


def test_an_edit_to_the_model_or_its_imports_never_meets_old_results(workers):
    path = write_plugin("own/mine.py", behaviour="from utils import scale; assert scale")
    Path("own/models.py").write_text("scale = 1")
    Path("own/utils.py").write_text("from models import scale")
    settings = {"models": ["mine"], "plugins": [path], "trials": 0, "runs": 1}
    assert [len(train_cells(**settings)[0].scores()) for _ in range(2)] == [1, 1] and len(workers) == 1
    Path("own/models.py").write_text("scale = 0")
    assert train_cells(**settings)[0].failures
    path.write_text(path.read_text().replace("assert scale", "pass"))
    train_cells(**settings | {"models": ["sgc"]})
    assert [model.display for model in results_of(results="store").models.values()] == ["SGC", "mine (stale)"]
    assert train_cells(**settings)[0].scores() and not {"utils", "models"} & set(sys.modules)


def test_two_plugins_keep_their_own_neighbours(workers):
    for name in ("one", "two"):
        write_plugin(f"{name}/net.py", name, "import utils; assert utils.owner == self.name")
        Path(name, "utils.py").write_text(f"owner = '{name}'")
    cells = train_cells(models=["one", "two"], plugins=["one/net.py", "two/net.py"], trials=0)
    assert [len(progress.scores()) for progress in cells] == [2, 2]


def test_other_scripts_in_models_are_not_run_and_names_cannot_clash():
    write_plugin("models/mine.py")
    Path("models/train.py").write_text("open('ran', 'w')")
    assert "mine" in Registry.discover().entries and not Path("ran").exists()
    with pytest.raises(GtbenchError, match="'Swap-GT' is taken by 'swapgt'"):
        Registry.discover([write_plugin("other.py", "Swap-GT")])


class Linear(Model):
    name = "linear"
    starts = (Config(),)

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.layer = FeatureLinear(graph, graph.num_classes)

    def forward(self, nodes):
        return self.layer(nodes)


def test_a_class_is_resumed_only_if_it_has_a_source_file(workers):
    unsaved = type("Unsaved", (Linear,), {"name": "unsaved", "__module__": "nowhere"})
    for _ in range(2):
        train_cells(models=[Linear, unsaved], trials=0, runs=1)
    assert [fit.model.name for fit in workers] == ["linear", "unsaved", "unsaved"]


@pytest.mark.parametrize(
    "own",
    [
        "self.step = torch.nn.Parameter(torch.ones(())); self.size = lambda: self.step",
        "self.step = torch.nn.Linear(1, 1); self.size = lambda: self.step.bias",
        "self.step = 1.0; self.size = lambda: self.step",
        "type(self).step = lambda self, z: z; self.size = lambda: self.step(1.0)",
    ],
)
def test_a_model_may_use_the_name_step_for_something_else(own, workers):
    path = write_plugin("models/mine.py", behaviour="assert self.size() != 0")
    path.write_text(path.read_text().replace("        self.first =", f"        {own}\n        self.first ="))
    (progress,) = train_cells(models=["mine"], trials=0, runs=1)
    assert not progress.failures and progress.runs[0].curve[0].training_loss > 0


def test_a_users_own_may_not_take_a_built_in_name(command, workers):
    shutil.copytree(SAMPLES / "clean", "cora")
    status, _, errors = command("--profile quick --models sgc --datasets cora")
    assert status == 2 and "rename the folder" in errors
    write_plugin("models/gcnii.py", "gcnii")
    status, _, errors = command("--profile quick --models gcnii")
    assert status == 2 and "'gcnii' is taken" in errors and not workers


def test_a_model_without_its_package_says_what_to_install_and_the_others_run(command, workers, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    status, _, errors = command("--profile quick --models lightgbm sgc --trials 0 --splits dense --results store")
    assert status == 2 and "pip install lightgbm" in errors and {fit.model.name for fit in workers} == {"sgc"}
    assert "pip install lightgbm" in command("check lightgbm")[2]


@pytest.mark.parametrize(
    ("field", "note"),
    [
        ("hidden_size: int = setting(8, choices=(8, 256))", "Wider than the cap of 64"),
        ("num_layers: int = setting(2, between=(1, 32))", "num_layers escapes a bound on the other models: at most 16"),
        ("blocks: int = 3", "blocks escapes a bound on the other models: one Transformer block"),
        ("steps: int = setting(2, between=(1, 64))", "steps goes up to 64, and has no role"),
        ("layers: int = setting(32, between=(1, 64), role='depth')", "At most 16 graph layers"),
        ("layers: int = setting(2, between=(1, 8))", None),
    ],
)
def test_a_users_model_is_bounded_or_marked(field, note):
    path = write_plugin("models/mine.py")
    path.write_text(path.read_text().replace("    dropout:", f"    {field}\n    dropout:"))
    (task,) = make_plan(Request.of(models=["mine"], datasets=[write_graph()])).tasks
    assert [note in one for one in task.cell.notes] == [True] * bool(note)


def test_a_class_is_known_by_the_code_that_runs(monkeypatch):
    def revision(model):
        registry = Registry()
        return registry.entries[registry.add_class(model)].revision

    def made(factor):
        class Scaled(Linear):
            name = "scaled"

            def forward(self, nodes):
                return factor * super().forward(nodes)

        return Scaled

    assert revision(made(1)) == revision(made(1)) != revision(made(0))
    path = write_plugin("imported.py")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "imported", raising=False)
    before = revision(model := import_module("imported").Mine)
    path.write_text(f"# a comment\n{path.read_text()}".replace("Model, Study", "Model, Stage, Study"))
    assert revision(model) == before
    path.write_text(path.read_text().replace("relu", "tanh"))
    with pytest.raises(GtbenchError, match="has changed since Mine was imported"):
        revision(model)


def test_a_step_without_arguments_that_is_no_epoch_gets_a_message(workers):
    path = write_plugin("models/mine.py")
    path.write_text(f"{path.read_text()}\n    def step(self):\n        return self.graph.x\n")
    assert "rename any other step" in train_cells(models=["mine"], trials=0, runs=1)[0].failures[0].fit.error
