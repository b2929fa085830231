import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gtbench._files import builtin_names
from gtbench.analysis.results import load_results
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.model.registry import Registry
from gtbench.protocol.profile import load_profile
from gtbench.request import Request
from gtbench.runner.checks import small_graph
from gtbench.runner.completion import complete
from gtbench.runner.executors import OwnProcess
from gtbench.runner.plan import make_plan
from gtbench.runner.search import clamped
from gtbench.runner.trainer import build
from gtbench.store.lookup import find_protocol

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "tests" / "samples"
GTBENCH = [sys.executable, str(ROOT / "run_all.py")]
DATA = small_graph()
N, D, C = 90, 24, 3
ALL = torch.arange(N)
every_model = pytest.mark.parametrize("name", builtin_names()["models"])

# A plug-in for tests to edit: BEHAVIOUR stands at the start of forward.
PLUGIN = """
import os, time
from dataclasses import dataclass
import torch
from gtbench import Config, Model, Study, rate, setting, width

@dataclass(frozen=True)
class Settings(Config):
    hidden: int = width(8, choices=(8, 16))
    dropout: float = rate(0.2)

class Mine(Model):
    name = NAME
    starts = (Settings(), Settings(features="row"), Settings(hidden=16))
    studies = (Study.over("drop", "dropout", [0.0, 0.2, 0.6]),)

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.first = torch.nn.Linear(graph.num_features, config.hidden)
        self.second = torch.nn.Linear(config.hidden, graph.num_classes)

    def forward(self, nodes):
        BEHAVIOUR
        hidden = self.first(self.graph.x[nodes]).relu()
        return self.second(torch.nn.functional.dropout(hidden, self.config.dropout, self.training))
"""


def write_plugin(path, name="mine", behaviour="pass"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(PLUGIN.replace("NAME", repr(name)).replace("BEHAVIOUR", behaviour), encoding="utf-8")
    return Path(path)


class InProcessExecutor(OwnProcess):
    """It lists the fits that are made."""

    def __init__(self):
        super().__init__("cpu")
        self.fits = []

    def submit(self, job, tell):
        self._job = job
        return super().submit(job, tell)

    def begins(self, config):
        job = self._job
        self.fits.append(SimpleNamespace(**vars(job) | {"config": config._values()}, split=job.split))

    def error(self, error):
        pass


@dataclass
class Trained:
    cell: object
    runs: list

    @property
    def failures(self):
        return [run for run in self.runs if run.fit.error]

    def scores(self):
        return [100 * getattr(run.tuned.test, self.cell.conditions.metric) for run in self.runs if run.tuned]


@cache
def builtin_models():
    return {name: entry.model for name, entry in Registry.discover().entries.items() if entry.builtin}


def module_of(name):
    return sys.modules[builtin_models()[name].__module__]


def make(name, data=DATA, plain=False, seed=0, device="cpu", **changes):
    """A built-in model in evaluation mode, at its configuration class's defaults under the quick profile's bounds."""
    model = builtin_models()[name]
    defaults = getattr(model, "in_its_form", lambda config: config)(type(model.starts[0])())
    start = clamped(defaults, load_profile("quick").protocol().bounds_for("dense"))
    config = start._with({**({"features": "raw"} if hasattr(start, "features") else {}), **changes})
    train = evaluation_split(data, "dense", 0).train
    return build(model.plain_form if plain else model, config, data, train, seed, device).eval()


def shaken(model, scale=0.2):
    """With every parameter moved, so that zero biases and unit norms hide no mistake."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(scale * torch.randn_like(parameter))
    return model


def odd_graphs():
    labels, words = np.arange(N) % 3, DATA.features.toarray()
    pairs = [(node, node + 1) for node in range(0, 40, 2)]
    return {
        "isolated nodes, components and zero rows": GraphData.build(
            words * (np.arange(N) % 4 > 0)[:, None], pairs, labels
        ),
        "no edges": GraphData.build(words, [], labels),
        "signed features": GraphData.build(words - 0.4, pairs, labels),
        "six nodes": GraphData.build(words[:6], pairs[:2], [0, 1] * 3),
    }


def with_edges(edges, data=DATA):
    return GraphData.build(data.features, edges, data.labels)


def features(data=DATA):
    return torch.from_numpy(data.features.toarray())


def dense_operator(normalisation="symmetric", loops=1, data=DATA):
    matrix = torch.from_numpy(data.adjacency.toarray()) + loops * torch.eye(len(data.labels))
    degrees = matrix.sum(dim=1, keepdim=True).clamp(min=1)
    divisors = {"symmetric": (degrees * degrees.T).sqrt(), "row": degrees, "column": degrees.T, "none": 1}
    return matrix / divisors[normalisation]


def parameter_count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def same_with_gradients(actual, expected, parameters, tolerance=2e-4):
    close(actual, expected, tolerance)
    parameters, weights = list(parameters), torch.randn_like(actual) / actual.numel() ** 0.5
    gradients = (
        torch.autograd.grad((output * weights).sum(), parameters, materialize_grads=True, retain_graph=True)
        for output in (actual, expected)
    )
    close(*gradients, tolerance)


def as_torch_attention(attention):
    """The parameters of `torch.nn.MultiheadAttention`, as functions of ours."""
    layers = (attention.query, attention.key, attention.value)
    weights = {
        "in_proj_weight": torch.cat([layer.weight for layer in layers]),
        "out_proj.weight": attention.output.weight,
    }
    if attention.output.bias is not None:
        weights |= {"in_proj_bias": torch.cat([layer.bias for layer in layers]), "out_proj.bias": attention.output.bias}
    return weights


def as_torch_block(block, prefix=""):
    """The parameters of `torch.nn.TransformerEncoderLayer`, as functions of ours."""
    weights = {f"self_attn.{name}": value for name, value in as_torch_attention(block.attention).items()}
    parts = {"norm1": block.attention_norm, "norm2": block.feed_forward[0]}
    for name, layer in (parts | {"linear1": block.feed_forward[1], "linear2": block.feed_forward[3]}).items():
        weights |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    return {prefix + name: value for name, value in weights.items()}


def write_graph(path="tiny.npz", labels=DATA.labels, given=0):
    """`given` is how many splits it brings."""
    splits = [evaluation_split(DATA, "dense", number) for number in range(given)]
    parts = {"train_masks": "train", "val_masks": "validation", "test_masks": "test"} if given else {}
    masks = {name: [np.isin(np.arange(N), getattr(one, part)) for one in splits] for name, part in parts.items()}
    edges = np.stack(DATA.adjacency.nonzero(), axis=1)
    np.savez(path, node_features=DATA.features.toarray(), node_labels=labels, edges=edges, **masks)
    return str(path)


def train_cells(**options):
    """Trains without writing a report, and returns each cell with its runs."""
    defaults = {"profile": "quick", "results": "store", "splits": ["dense"], "studies": []}
    plan = make_plan(Request.of(**{**defaults, **options, "datasets": options.get("datasets") or [write_graph()]}))
    complete(plan)
    return [Trained(task.cell, [_as_stored(plan, task, run) for run in task.runs().values()]) for task in plan.tasks]


def _as_stored(plan, task, run):
    return plan.store.listed(task.cell).runs[run.number]


def results_of(**flags):
    """What `report` would show."""
    request = Request.of(**flags)
    store = request.paths.open_store(request.protocol.label)
    return load_results(
        store, find_protocol(store, request.protocol, request.selection)[0], runs=request.overrides.runs
    )


def record_files(folder="store"):
    return sorted(Path(folder).glob("records/*/*/*.jsonl"))


def stored_records(folder="store"):
    """Each run's line, with its model's name."""
    lines = [json.loads(line) for path in record_files(folder) for line in path.read_text().split("\n")[:-1]]
    return [{**line, "model": line["cell"]["model"]["name"]} for line in lines]


def numbers_in(folder):
    """What must repeat exactly, by record."""
    of_a_fit, of_a_run = (
        ("key", "config", "objective", "checks", "cut", "epochs"),
        ("tuned", "default", "ensemble", "curve"),
    )
    rows = [
        [[fit.get(name) for name in of_a_fit] for fit in (record["fit"], *record.get("trials", ()))]
        + [record.get(name) for name in of_a_run]
        for record in stored_records(folder)
    ]
    return sorted(rows, key=lambda row: row[0][0])


def python(*arguments, **settings):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def start(arguments, **settings):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on "ignore"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*GTBENCH, *arguments.split()], **pipes, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
