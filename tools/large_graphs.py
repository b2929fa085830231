"""The figures for large graphs in performance.md. It needs Linux, and writes its caches to FOLDER.

python tools/large_graphs.py FOLDER growth [MODEL…]    set-up, epochs and peak memory at 100,000 and 1,000,000 nodes
python tools/large_graphs.py FOLDER recall             the approximate search against the exact one, on Physics
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gtbench._machine import keep_freed_memory
from gtbench.data.catalog import registered_datasets
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.model.model import run_epoch
from gtbench.model.registry import Registry
from gtbench.nn import kernels, most_similar
from gtbench.nn.graph import Graph
from gtbench.nn.precompute import approximate
from gtbench.protocol.profile import load_profile
from gtbench.runner.search import clamped
from gtbench.runner.trainer import build, predict

SMALL, LARGE = 100_000, 1_000_000


def use_one_thread() -> None:
    import faiss  # noqa: F401  (loaded first, so that its threads are limited too and its import is not timed)

    torch.set_num_threads(1)
    threadpool_limits(1)
    keep_freed_memory()
    kernels.compiled()


def synthetic(nodes: int) -> GraphData:
    """Ten classes, 100 dense features, and ten edges a node, 70% of them within a class."""
    random, labels, edges = np.random.default_rng(0), np.arange(nodes) % 10, 10 * nodes
    features = random.normal(size=(nodes, 100)) + 0.3 * random.normal(size=(10, 100))[labels]
    source, anywhere = random.integers(nodes, size=(2, edges))
    target = np.where(random.random(edges) < 0.7, anywhere // 10 * 10 + labels[source], anywhere)
    return GraphData.build(features.astype("f4"), np.stack([source, target], 1), labels)


def set_up_seconds(name: str, nodes: int) -> float:
    """Also prints an epoch's time and the peak memory."""
    use_one_thread()
    data, model_class = synthetic(nodes), Registry.discover().entries[name].model
    config = clamped(model_class.starts[0], load_profile("cpu").protocol().bounds_for("sparse"))
    split, started = evaluation_split(data, "sparse", 0), time.process_time()
    model = build(model_class, config, data, split.train, 0)
    set_up = time.process_time() - started
    predict(model, split.validation)
    built = time.process_time()
    if any("_wide_terms" in vars(module) for module in model.modules()):  # propagated at the first call, and kept
        set_up = built - started
    for _ in range(3):
        run_epoch(model)
        predict(model, split.validation)
    epoch, peak = (time.process_time() - built) / 3, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name} on {nodes:,} nodes: set-up {set_up:.2f} s, epoch {epoch:.3f} s, peak {peak:.1f} GB", flush=True)
    return set_up


def growth(folder: Path, name: str) -> None:
    """The small graph is timed before and after the large one, since a shared machine's speed drifts."""
    seconds = []
    for nodes in (SMALL, LARGE, SMALL):
        with (
            tempfile.TemporaryDirectory(dir=folder) as os.environ["GTBENCH_DATA"],
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            seconds.append(process.submit(set_up_seconds, name, nodes).result())
    print(f"{name}: set-up grows {2 * seconds[1] / (seconds[0] + seconds[2]):.1f} times", flush=True)


def recall(folder: Path) -> None:
    use_one_thread()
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
        growth(folder, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
