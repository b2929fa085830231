"""Honest mistakes in a user's model, none of which may change a score in silence."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import gtbench
from gtbench.data.splits import evaluation_split
from gtbench.model.code import Code
from gtbench.model.identity import behaviour_hash
from gtbench.nn import most_similar
from gtbench.nn.graph import Graph
from helpers import DATA, N, make, results_of, stored_records, train_cells, write_graph, write_plugin

# It answers with the labels that it knows, and with class 0 elsewhere. KNOWN may keep them from one run to the next.
MEMORISER = """
from dataclasses import dataclass
import torch
from gtbench import BareConfig, Model, setting

kept = {}

@dataclass(frozen=True)
class Settings(BareConfig):
    size: int = setting(1, choices=(1, 2))

def table(graph, nodes=None, labels=None):
    known = torch.zeros(graph.num_nodes, graph.num_classes)
    known[graph.train_nodes if nodes is None else nodes, graph.train_labels if labels is None else labels] = 1
    return known

class Memoriser(Model):
    name = NAME
    starts = (Settings(),)

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.known = KNOWN

    def forward(self, nodes):
        return self.known[nodes]
"""
KEEPING = {
    "inside": "graph.cached('labels', lambda: table(graph))",
    "before": "graph.cached('labels', lambda known=table(graph): known)",
    "in_a_global": "kept.setdefault('labels', table(graph))",
    "in_its_class": "vars(Settings).get('known') if hasattr(Settings, 'known') else "
    "(setattr(Settings, 'known', table(graph)) or Settings.known)",
    "a_trial_later": "graph.cached('labels', lambda: kept[0]) if kept else kept.setdefault(0, table(graph))",
}
HONEST = [pytest.approx(100 * (DATA.labels[evaluation_split(DATA, "dense", n).test] == 0).mean()) for n in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [0, 1])
def test_training_labels_reach_no_later_run(jobs, empty_cache):
    for name, known in KEEPING.items():
        Path("models").mkdir(exist_ok=True)
        Path(f"models/{name}.py").write_text(MEMORISER.replace("NAME", repr(name)).replace("KNOWN", known))
    cells = train_cells(models=list(KEEPING), runs=3, jobs=jobs)
    assert [cell.scores() for cell in cells] == [HONEST] * len(KEEPING)


@pytest.mark.parametrize("home", ["a notebook", "a module"])
def test_a_class_from_python_keeps_no_labels_in_its_globals(home, monkeypatch):
    text = MEMORISER.replace("NAME", "'mine'").replace("KNOWN", KEEPING["in_a_global"])
    if home == "a module":
        Path("memoriser.py").write_text(text)
        monkeypatch.syspath_prepend(Path.cwd())
        names = vars(__import__("memoriser"))
    else:
        exec(text, names := {"__name__": "__main__"})
    assert train_cells(models=[names["Memoriser"]], runs=3, jobs=0)[0].scores() == HONEST and names["kept"] == {}


def test_what_has_seen_no_label_is_computed_once_for_all_runs(empty_cache):
    calls = []
    for number in range(3):
        graph = Graph(DATA, evaluation_split(DATA, "dense", number).train)
        for _ in range(2):
            assert graph.cached("degrees", lambda: calls.append(1) or torch.ones(2)).tolist() == [1, 1]
            assert len(graph.train_labels)
    assert len(calls) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("torch.set_default_dtype(torch.float64)", "self.float()"),
        ("", "self.float(); torch.set_default_dtype(torch.float64); torch.backends.mkldnn.enabled = False"),
        ("", "self.graph.features.matrix.data[::2] *= 2; self.graph.x.mul_(0.5)"),
    ],
)
def test_a_users_file_changes_no_other_models_score_in_the_commands_own_process(top, inside):
    (alone,) = train_cells(models=["gcn"], trials=0, runs=1, jobs=0, results="alone")
    path = write_plugin("models/mine.py", behaviour=inside)
    path.write_text(f"{path.read_text()}\n{top}\n")
    mine, gcn = train_cells(models=["mine", "gcn"], trials=0, runs=1, jobs=0)
    assert mine.scores() and gcn.runs[0].tuned == alone.runs[0].tuned and torch.get_default_dtype() == torch.float32


def test_the_callers_own_default_type_is_neither_used_nor_changed():
    (alone,) = train_cells(models=["gcn"], trials=0, runs=1, jobs=0, results="alone")
    torch.set_default_dtype(torch.float64)
    try:
        assert train_cells(models=["gcn"], trials=0, runs=1, jobs=0)[0].runs[0].tuned == alone.runs[0].tuned
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_features_that_were_edited_in_place_leave_nothing_in_the_cache_for_others(empty_cache):
    edited = Graph(DATA, np.arange(3), "row")
    edited._features.data[::2] *= -1
    spoilt, clean = (most_similar(graph, 5, cosine=True) for graph in (edited, make("sgc", features="row").graph))
    assert not torch.equal(spoilt, clean)


@pytest.mark.slow
@pytest.mark.parametrize(
    "reading",
    [
        "torch.tensor(json.loads((HERE / f'{self.name}.json').read_text()))",
        "graph.cached('prior', lambda: torch.tensor(json.loads((HERE / 'mine.json').read_text())))",
        "AT_IMPORT",
    ],
)
def test_a_changed_data_file_makes_the_row_stale_and_is_trained_again(reading, workers, command, empty_cache):
    text = MEMORISER.replace("NAME", "'mine'").replace("KNOWN", f"({reading}).expand(graph.num_nodes, 3)")
    head = "import json, pathlib, torch\nHERE = pathlib.Path(__file__).parent\nopen(HERE / 'log', 'a').write('x')\n"
    head += "AT_IMPORT = torch.tensor(json.load(open(HERE / 'mine.json')))\n" if reading == "AT_IMPORT" else ""
    Path("models").mkdir()
    Path("models/mine.py").write_text(head + text)
    labels = np.minimum(np.arange(N) % 6, 2)  # a sixth, a sixth, and two thirds
    options = {"models": ["mine"], "datasets": [write_graph(labels=labels)], "runs": 1}
    truth = labels[evaluation_split(gtbench.data.catalog.open_dataset("tiny.npz", {}).graph, "dense", 0).test]
    for answer, fits, stale in ((0, 2, False), (0, 2, False), (2, 4, True), (0, 4, True)):
        Path("models/mine.json").write_text(json.dumps(np.eye(3)[answer].tolist()))
        assert ("its file mine.json has changed" in command("report --results store")[2]) == stale
        train_cells(**options)
        (cell,) = (results := results_of(results="store")).cells
        assert cell.scores() == {0: pytest.approx(100 * (truth == answer).mean())} and len(workers) == fits
        assert not results.stale


@pytest.mark.slow
def test_a_hang_or_an_exit_is_a_recorded_failure_and_the_others_finish(command):
    behaviours = {
        "hangs": "time.sleep(600)",
        "exits": "open('deaths', 'a').write('x'); os._exit(0)",
        "wide_exits": "self.config.hidden == 16 and os._exit(0)",
        "once": "os.path.exists('died') or (open('died', 'w').close(), os._exit(9))",
        "raises": "raise ValueError('no good')",
        "nan": "return self.second(self.first(self.graph.x[nodes])) * float('nan')",
        "huge": "if not self.training: return torch.tensor([3e38, -3e38, -3e38]).expand(len(nodes), 3)",
    }
    for name, behaviour in behaviours.items():
        write_plugin(f"models/{name}.py", name, behaviour.replace(".write('x')", ".close() or print(end='')"))
    flags = f"--profile quick --datasets {write_graph()} --trials 3 --results store --jobs 2 --timeout 15"
    status, output, errors = command(f"{flags} --models {' '.join(behaviours)} mlp")
    records = stored_records("store")
    found = {record["model"]: record["fit"].get("error", "") for record in records}
    assert status == 1 and "5 cells failed" in errors and output.count("failed 2/2") + output.count("failed 1/2") == 5
    assert "finished no epoch in 15 s" in found["hangs"] and "process died twice" in found["exits"]
    assert found["raises"] == "raises.py, line 23: ValueError: no good" and "diverged" in found["nan"]
    assert "loss is not finite" in found["huge"] and found["once"] == found["wide_exits"] == found["mlp"] == ""
    trials = next(record["trials"] for record in records if record["model"] == "wide_exits")
    assert ["died twice" in trial.get("error", "") for trial in trials] == [False, False, True]


def test_a_models_identity_does_not_depend_on_the_version_of_python(monkeypatch):
    text = b"def f(x, *, y=1):\n    for a, b in x:\n        return f'{a!r:>{b}} {x[\"k\"]}', lambda: (yield)\n"
    code, parse = Code(Path(), "a.py", {"a.py": text}), ast.parse
    assert behaviour_hash(code) == "9f96d33c3e2bd765"

    def as_a_later_python(content):
        tree = parse(content)
        tree.body[0].type_params, tree.body[0]._fields = [], (*tree.body[0]._fields, "type_params")
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                node.values.append(ast.Constant(""))
        return tree

    monkeypatch.setattr(ast, "parse", as_a_later_python)
    assert (
        behaviour_hash(code)
        == "9f96d33c3e2bd765"
        != behaviour_hash(Code(Path(), "a.py", {"a.py": text.replace(b"1", b"1.0")}))
    )
