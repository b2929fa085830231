"""`python tools/reading_speed.py FOLDER` writes tables of about 100 MB there, and times reading each, on Linux."""

import sys
import time
from collections.abc import Iterator
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd


def graphs() -> Iterator[tuple[str, np.ndarray, int]]:
    """A name, the features and the number of edges."""
    random = np.random.default_rng(0)
    yield "decimals", random.normal(size=(105_000, 100)).round(6), 1000
    yield "short decimals", random.normal(size=(180_000, 100)).round(2), 1000
    yield "zeros and ones", (random.random((33_000, 1500)) < 0.02).astype(np.int8), 1000
    yield "edges", random.normal(size=(100_000, 2)).round(2), 7_000_000


def megabytes(measure: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(measure)) * 1024 / 1e6


def read(folder: Path) -> None:
    from gtbench.data.tables.graph import read_tables

    size, before = sum(path.stat().st_size for path in folder.iterdir()) / 1e6, megabytes("VmRSS")
    started = time.process_time()
    content_hash = read_tables(folder, {}).content_hash
    speed, growth = size / (time.process_time() - started), (megabytes("VmHWM") - before) / size
    print(f"{folder.name}: {size:.0f} MB at {speed:.1f} MB/s, in {growth:.1f} times its size ({content_hash})")


if __name__ == "__main__":
    for name, features, edges in graphs():
        if not (folder := Path(sys.argv[1], name)).exists():
            folder.mkdir(parents=True)
            ids = np.char.add("n", np.arange(len(features)).astype(str))
            nodes = pd.DataFrame(features).add_prefix("x").assign(id=ids, label=np.arange(len(ids)) % 7)
            nodes.to_csv(folder / "nodes.csv", index=False)
            ends = np.random.default_rng(0).choice(ids, (edges, 2))
            pd.DataFrame(ends, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
        process = get_context("spawn").Process(target=read, args=(folder,))
        process.start()
        process.join()
