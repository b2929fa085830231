"""The figures for large graphs in performance.md. It needs Linux, and writes its graphs and caches to FOLDER.

python tools/large_graphs.py FOLDER growth [MODEL…]    set-up, epochs and peak memory at 100,000 and 1,000,000 nodes
python tools/large_graphs.py FOLDER recall             the approximate search against the exact one, on Physics
"""

import os
import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from gtbench.data.catalog import registered_datasets
from gtbench.data.splits import evaluation_split
from gtbench.model.model import run_epoch
from gtbench.nn import most_similar
from gtbench.nn.graph import Graph
from gtbench.nn.precompute import approximate
from gtbench.request import Request
from gtbench.runner.fit import prepare_process
from gtbench.runner.plan import make_plan
from gtbench.runner.trainer import build, predict


def synthetic(folder: Path, nodes: int) -> Path:
    """Ten classes, 100 dense features, and ten edges a node, 70% of them within a class."""
    if not (path := folder / f"n{nodes}.npz").exists():
        random, labels, edges = np.random.default_rng(0), np.arange(nodes) % 10, 10 * nodes
        features = random.normal(size=(nodes, 100)) + 0.3 * random.normal(size=(10, 100))[labels]
        source, anywhere = random.integers(nodes, size=(2, edges))
        target = np.where(random.random(edges) < 0.7, anywhere // 10 * 10 + labels[source], anywhere)
        np.savez(path, node_features=features.astype("f4"), node_labels=labels, edges=np.stack([source, target], 1))
    return path


def growth(name: str, path: Path) -> None:
    prepare_process()
    plan = make_plan(Request.of(models=name, datasets=path, splits="sparse", studies=[]))
    data, config = plan.roster.datasets[path.stem].graph, plan.searches[plan.cells[0].search].starts[0]
    split, started = evaluation_split(data, "sparse", 0), time.process_time()
    model = build(plan.roster.models[name].model, config, data, split.train, 0)
    set_up = time.process_time() - started
    predict(model, split.validation)
    built = time.process_time()
    if any("_wide_terms" in vars(module) for module in model.modules()):  # propagated at the first call, and kept
        set_up = built - started
    for _ in range(3):
        run_epoch(model)
        predict(model, split.validation)
    epoch, peak = (time.process_time() - built) / 3, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name} on {path.stem}: set-up {set_up:.2f} s, epoch {epoch:.3f} s, peak {peak:.1f} GB", flush=True)


def recall(folder: Path) -> None:
    prepare_process()
    graph, found = Graph(registered_datasets()["physics"].graph, np.arange(1)), {}
    for limit in (graph.num_nodes, 0):
        with tempfile.TemporaryDirectory(dir=folder) as os.environ["GTBENCH_DATA"]:
            approximate.EXACT_UP_TO = limit
            found[limit] = [most_similar(graph, 10, cosine=True, hops=hops) for hops in (0, 3)]
    for view, exact, near in zip(("raw", "propagated"), *found.values(), strict=True):
        print(f"{view} features: {(exact[:, :, None] == near[:, None]).any(dim=2).float().mean():.1%} of the top 10")


def main(folder: Path, job: str, *names: str) -> None:
    folder.mkdir(exist_ok=True)
    if job == "recall":
        return recall(folder)
    for name in names or ("sgc", "gcn", "nagphormer", "swapgt"):
        for nodes in (100_000, 1_000_000):
            with tempfile.TemporaryDirectory(dir=folder) as os.environ["GTBENCH_DATA"]:
                process = get_context("spawn").Process(target=growth, args=(name, synthetic(folder, nodes)))
                process.start()
                process.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
