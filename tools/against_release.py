"""`python tools/against_release.py CHECKOUT [MODEL…]` times epochs here and in a checkout of the first release.

Two processes take turns on the same settings: each model's first trial under the bounds of the `cpu` profile. Both
run their own trainer. The release validates every epoch; today's validates as `cpu` does, and the share of that in a
fit of 200 epochs is taken. The last column is the ratio if today's validated every epoch too.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

CELLS = [(dataset, split) for dataset in ("photo", "citeseer", "flickr") for split in ("sparse", "dense")]
TYPICAL_EPOCHS = 200


def seconds(name: str, dataset: str, kind: str, values: dict[str, Any], stride: int) -> float:
    """Of an epoch, in the fastest of a few rounds of `stride` epochs and one validation. Works in either checkout."""
    from gtbench.data.catalog import registered_datasets
    from gtbench.data.splits import evaluation_split
    from gtbench.model.registry import Registry
    from gtbench.runner import trainer

    module: Any = trainer
    entry, data = Registry.discover().entries[name], registered_datasets()[dataset].graph
    split, start = evaluation_split(data, kind, 0), entry.model.starts[0]
    config = start._with({field: value for field, value in values.items() if hasattr(start, field)})
    model = trainer.build(entry.model, config, data, split.train, 0)
    epoch = module.Updates(model).run_epoch if hasattr(module, "Updates") else lambda: module.run_epoch(model)
    epoch()
    trainer.predict(model, split.validation)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.4):
        started = time.thread_time()
        for _ in range(stride):
            epoch()
        trainer.predict(model, split.validation)
        times.append(time.thread_time() - started)
    return min(times) / stride


def serve() -> None:
    import torch
    from threadpoolctl import threadpool_limits

    from gtbench._machine import keep_freed_memory
    from gtbench.runner import trainer  # noqa: F401  (loads the libraries whose threads are limited below)

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    threadpool_limits(1)
    keep_freed_memory()
    for line in sys.stdin:
        print(seconds(*json.loads(line)), flush=True)


class Timer:
    def __init__(self, checkout: Path) -> None:
        environment = {**os.environ, "PYTHONPATH": str(checkout / "benchmark")}
        command, pipe = [sys.executable, str(Path(__file__).resolve()), "--serve"], subprocess.PIPE
        self._child: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=checkout)

    def __call__(self, *arguments: object) -> float:
        print(json.dumps(arguments), file=self._child.stdin, flush=True)
        return float(self._child.stdout.readline())


def main(checkout: str, *names: str) -> None:
    from gtbench._files import builtin_names
    from gtbench.model.registry import Registry
    from gtbench.protocol.profile import load_profile
    from gtbench.runner.search import clamped

    release, today = Timer(Path(checkout).resolve()), Timer(Path(__file__).resolve().parents[1])
    protocol, entries, groups = load_profile("cpu").protocol(), Registry.discover().entries, builtin_names()
    rules, overall = protocol.training, []
    early = rules.validated_epochs / TYPICAL_EPOCHS
    print("| Model |", *(f"{dataset} {split} |" for dataset, split in CELLS), "Mean | Validating always |")
    for name in names or [name for name in groups["models"] if name not in groups["wider"]]:
        ratios = []
        for dataset, split in CELLS:
            model = entries[name].model
            cell = name, dataset, split, clamped(model.starts[0], protocol.bounds_for(split))._values()
            old, always, strided = release(*cell, 1), today(*cell, 1), today(*cell, rules.stride)
            ratios.append((old / (early * always + (1 - early) * strided), old / always))
        overall.append(means := [geometric_mean(column) for column in zip(*ratios, strict=True)])
        print(f"| {name} |", *(f"{ratio:.2f} |" for ratio in [*(pair[0] for pair in ratios), *means]), flush=True)
    print("Geometric mean:", *(f"{geometric_mean(column):.2f}" for column in zip(*overall, strict=True)))


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else main(*sys.argv[1:])
