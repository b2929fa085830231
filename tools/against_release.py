"""`python tools/against_release.py CHECKOUT [MODEL…]` times epochs here and in a checkout of 54eabb9.

Two processes take turns, round by round, on the same settings: one of that release's starts, under the bounds of its
`cpu` profile. A round is four epochs of the last stage and one validation, as in most of a fit. A cell of the table is
the median of the rounds' ratios of processor time, so above 1 is faster here.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

CELLS = ["photo:sparse", "photo:dense", "computer:dense", "tolokers:given"]
EPOCHS_A_ROUND = 4
# Where the release and this checkout keep the contract with models, and the trainer.
RELEASE_FOLDERS, FOLDERS = ("contract", "experiment"), ("model", "runner")


class Server:
    """Runs in either checkout."""

    def __init__(self, contract: str, runner: str) -> None:
        import torch
        from threadpoolctl import threadpool_limits

        from gtbench._machine import keep_freed_memory

        self._entries = import_module(f"gtbench.{contract}.registry").Registry.discover().entries
        self._run_epoch = import_module(f"gtbench.{contract}.model").run_epoch
        self._learns = import_module(f"gtbench.{contract}.model").learns
        self._trainer, self._search = (import_module(f"gtbench.{runner}.{name}") for name in ("trainer", "search"))
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        threadpool_limits(1)
        keep_freed_memory()

    def models(self) -> list[str]:
        return list(self._entries)

    def settings(self, name: str, start: int, kind: str) -> dict[str, Any]:
        from gtbench.protocol.profile import load_profile

        bounds = load_profile("cpu").protocol().bounds_for(kind)
        return self._search.clamped(self._entries[name].model.starts[start], bounds)._values()

    def build(self, name: str, dataset: str, kind: str, settings: dict[str, Any]) -> None:
        from gtbench.data.catalog import registered_datasets
        from gtbench.data.splits import evaluation_split

        model, data = self._entries[name].model, registered_datasets()[dataset].graph_for(kind)
        self._split = evaluation_split(data, kind, 0)
        self._model = self._trainer.build(model, type(model.starts[0])(**settings), data, self._split.train, 0)
        self.seconds(1)  # builds what later epochs reuse

    def seconds(self, epochs: int) -> float:
        started = time.process_time()
        for _ in range(epochs if self._learns(self._model) else 0):
            self._run_epoch(self._model)
        self._trainer.predict(self._model, self._split.validation)
        return time.process_time() - started


def serve(*folders: str) -> None:
    server = Server(*folders)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), flush=True)


class Checkout:
    """Calls the methods of a server there."""

    def __init__(self, root: Path, folders: tuple[str, str]) -> None:
        environment = {**os.environ, "PYTHONPATH": str(root / "benchmark")}
        command, pipe = [sys.executable, str(Path(__file__).resolve()), "--serve", *folders], subprocess.PIPE
        self._child: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=root)

    def __call__(self, method: str, *arguments: object) -> Any:
        print(json.dumps([method, *arguments]), file=self._child.stdin, flush=True)
        return json.loads(self._child.stdout.readline())


def ratio(release: Checkout, today: Checkout, name: str, cell: str, options: argparse.Namespace) -> float:
    dataset, kind = cell.split(":")
    settings = release("settings", name, options.start - 1, kind)
    for checkout in (release, today):
        checkout("build", name, dataset, kind, settings)
    rounds: list[tuple[float, float]] = []
    while len(rounds) < options.rounds or sum(map(sum, rounds)) < 0.5:
        rounds.append((release("seconds", EPOCHS_A_ROUND), today("seconds", EPOCHS_A_ROUND)))
    return median(old / new for old, new in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("models", nargs="*", help="by default, all of the release")
    parser.add_argument("--cells", nargs="+", default=CELLS, metavar="DATASET:SPLIT")
    parser.add_argument("--start", type=int, default=1, choices=(1, 2, 3))
    parser.add_argument("--rounds", type=int, default=3, help="at least this many")
    options = parser.parse_args()
    release = Checkout(options.checkout.resolve(), RELEASE_FOLDERS)
    today, means = Checkout(Path(__file__).resolve().parents[1], FOLDERS), []
    print("| Model |", *(f"{cell} |" for cell in options.cells), "Geometric mean |")
    for name in options.models or release("models"):
        ratios = [ratio(release, today, name, cell, options) for cell in options.cells]
        means.append(geometric_mean(ratios))
        print(f"| {name} |", *(f"{one:.2f} |" for one in [*ratios, means[-1]]), flush=True)
    print(f"Geometric mean: {geometric_mean(means):.2f}")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
