"""The shipped records and the report that is committed with them."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread

from gtbench.request import Request
from gtbench.runner.plan import make_plan
from helpers import ROOT, python, write_graph
from test_report import compiled


def text_files(root):
    """Figures are left out: their bytes depend on the fonts and libraries that drew them."""
    paths = [path for folder in ("results", "reports") for path in (root / folder).rglob("*")]
    suffixes = {".json", ".jsonl", ".csv", ".md", ".tex"}
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.suffix in suffixes}


def test_the_records_are_exactly_the_whole_cpu_profile(empty_cache):
    plan = make_plan(Request.of(results=ROOT / "results"))
    assert len(plan.cells) == 736 and set(plan.store.index.protocols) == {plan.protocol.identity}
    assert {cell.label for cell in plan.cells} == {
        one.cell.label for one in plan.store.index.listed(plan.protocol.identity)
    }
    found = [cell.progress(plan.store.records) for cell in plan.cells]
    assert [progress.cell.label for progress in found if progress.failures or progress.missing] == []
    assert {record.key for progress in found for record in progress.trials + progress.runs} == set(plan.store.records)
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


def test_no_committed_figure_is_cut_off_at_its_edge():
    images = {path.name: imread(path) for path in (ROOT / "reports/figures").glob("*.png")}
    cut = [name for name, image in images.items() if min(image[[0, -1]].min(), image[:, [0, -1]].min()) < 1]
    assert "leaderboard_cost.png" in images and cut == []


def test_five_runs_keep_the_default_folders_and_the_recorded_baselines(command, workers):
    graph = write_graph()
    assert command(f"--runs 5 --models sgc --datasets {graph} --splits sparse")[0] == 0
    assert len(list(Path("results/records").glob("*/sparse/sgc.*"))) == 1 and not Path("gtbench-output").exists()
    table = pd.read_csv("reports/tables/sparse.csv").query("status == 'complete' and study.isna()")
    assert set(table["runs"]) == {5} and table["dataset"].nunique() == 8
    first = pd.read_csv(ROOT / "reports/runs.csv").query("split == 'sparse' and model == 'gcn' and run < 5")
    means = table.query("model == 'gcn'").set_index("dataset")["mean"]
    assert means.to_dict() == pytest.approx(first.groupby("dataset")["test_accuracy"].mean().to_dict(), abs=1e-4)
    table = "table --split sparse --models sgc gcn --out table.md --datasets acm"
    assert command(table)[::2] == (0, "")
    assert "leaves out 1 cell of sgc. To see all, add: --runs 5" in command(f"{table} {graph}")[2]
    assert command(f"{table} --runs 5")[::2] == (0, "")
    others = Request.of(runs=5, trials=2, fixed_split=True)
    assert others.paths.reports_folder(others.protocol.label) == Path("gtbench-output/reports/cpu-trials2-fixed")
    assert others.paths.reports_folder("cpu-runs50") == Path("gtbench-output/reports/cpu-runs50")


def test_the_committed_report_compiles_and_leaves_unrun_columns_to_a_note():
    shutil.copytree(ROOT / "reports", "copy")
    assert set(pd.read_csv("copy/tables/dense.csv").query("dataset == 'wikics'")["status"]) == {"not run"}
    assert "WikiCS &" not in (latex := Path("copy/tables/dense.tex").read_text()) and "Not run: WikiCS." in latex
    assert len(pd.read_csv("copy/studies.csv").query("study == 'published'")) == 7 * (5 + 5 + 3)
    assert not re.search(r'src="(?!data:)', Path("copy/index.html").read_text())
    text = compiled("copy")
    assert "SwapGT (released), authors" in text
    assert min(len(page.split()) for page in text.split("\f")[:-1]) > 10, "a heading is alone on its page"
