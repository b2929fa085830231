"""The shipped records and the report that is committed with them."""

import os
import shutil
from pathlib import Path

from gtbench.experiment.options import Options
from gtbench.experiment.plan import make_plan
from gtbench.records.store import Store
from gtbench.report.results import load_results
from helpers import ROOT, python


def text_files(root):
    """Figures are left out: their bytes depend on the fonts and libraries that drew them."""
    paths = [path for folder in ("results", "reports") for path in (root / folder).rglob("*")]
    suffixes = {".json", ".jsonl", ".csv", ".md", ".tex"}
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.suffix in suffixes}


def test_the_records_are_exactly_those_of_the_cpu_profile(empty_cache):
    store = Store([ROOT / "results"])
    recorded = load_results(store, Options()).cells
    planned = {cell.label: cell.to_json() for cell in make_plan(Options()).cells}
    assert {progress.cell.label: progress.cell.to_json() for progress in recorded} == planned
    assert [progress.cell.label for progress in recorded if progress.status != "complete"] == []
    assert {record["key"] for progress in recorded for record in progress.trials + progress.runs} == set(store.records)
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*")) < 20e6


def test_a_clone_without_data_trains_nothing_and_regenerates_the_committed_report(empty_cache, monkeypatch):
    clone = Path("clone").resolve()
    for folder in ("benchmark", "datasets", "models", "results"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "run_all.py", clone)
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    environment = {**os.environ, "PYTHONPATH": str(clone / "benchmark")}
    assert "Nothing to train." in python("run_all.py", cwd=clone, env=environment)
    regenerated, committed = text_files(clone), text_files(ROOT)
    assert "reports/tables/versus_paper.md" in committed
    assert [name for name in regenerated | committed if regenerated.get(name) != committed.get(name)] == []
