"""The shipped records and the report that is committed with them."""

import io
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread

from gtbench.analysis.gaps import UNEXPLAINED, known_gaps
from gtbench.analysis.published import versus_paper
from gtbench.report.tables.versus_authors import versus_tables
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from helpers import ROOT, python, record_files, results_of
from test_report import compiled


def text_files(root):
    """Figures are left out: their bytes depend on the fonts and libraries that drew them."""
    paths = [path for folder in ("results", "reports") for path in (root / folder).rglob("*")]
    suffixes = {".json", ".jsonl", ".csv", ".md", ".tex"}
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.suffix in suffixes}


@pytest.mark.slow
def test_the_records_are_the_whole_cpu_profile_and_runs_that_next_asks_for(empty_cache):
    whole, begun = (make_plan(Request.of(profile=name, results=ROOT / "results")) for name in ("cpu", "next"))
    assert len(whole.tasks) == 736 and set(whole.store.protocols) == {whole.protocol.identity, begun.protocol.identity}
    found = [run for task in whole.tasks for run in task.runs().values()]
    assert all(run.tuned for run in found) and len(found) == sum(task.cell.runs for task in whole.tasks)
    further = [run for run in begun.store.runs if run.cell.protocol.identity == begun.protocol.identity]
    assert len(found) + len(further) == len(whole.store.runs)
    lines = [json.loads(line) for path in record_files(ROOT / "results") for line in path.read_bytes().splitlines()]
    assert {fit.key for run in found for fit in (run.fit, *run.trials)} == {one["key"] for one in lines if "key" in one}
    older = [path for path in ROOT.glob("results/**/*.jsonl") if not path.read_bytes().startswith(b'{"format":3,')]
    assert 0 < sum(path.stat().st_size for path in older) < 20e6

    # A change to a model's starts or space would leave its records in the tables, and unasked for.
    asked = {(task.cell.label, task.cell.identity, number) for task in begun.tasks for number in task.numbers}
    assert [run.cell.label for run in further if (run.cell.label, run.cell.identity, run.number) not in asked] == []
    predictions = {ROOT / "results" / run.predictions for run in further if run.predictions}
    assert all(run.predictions for run in further if run.tuned and not run.cell.study)
    assert predictions == set(ROOT.glob("results/records/*/*/*.npz"))
    assert sum(path.stat().st_size for path in predictions) < 15e6


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["cpu", "next"])
def test_every_far_cell_has_a_reason_and_every_reason_a_cell(profile):
    results = results_of(profile=profile, results=ROOT / "results")
    tables = versus_tables(results, [versus_paper(results, split) for split in ("dense", "sparse", "given")])
    frame, gaps = pd.concat(table.frame for table in tables), known_gaps(results.protocol.identity)
    assert ((frame["reason"] != "") == frame["flagged"]).all() and UNEXPLAINED in set(frame["reason"]) and gaps
    for gap in gaps:
        assert (frame["reason"] == gap.reason).sum() == len(gap.datasets) * len(gap.models), gap


@pytest.mark.slow
@pytest.mark.xdist_group("shipped")
def test_a_clone_without_data_trains_nothing_and_regenerates_the_committed_report(shipped_report):
    regenerated, committed = text_files(shipped_report.parent), text_files(ROOT)
    assert "reports/tables/versus_paper.md" in committed
    assert [name for name in regenerated | committed if regenerated.get(name) != committed.get(name)] == []


@pytest.mark.slow
@pytest.mark.xdist_group("shipped")
def test_figures_are_drawn_whole_and_the_committed_ones_show_the_same(shipped_report):
    paths = sorted(shipped_report.glob("figures/*.png"))
    assert [path.name for path in paths] == sorted(path.name for path in ROOT.glob("reports/figures/*.png"))
    for path in paths:
        image, committed = (imread(one)[..., :3] for one in (path, ROOT / "reports/figures" / path.name))
        assert min(image[[0, -1]].min(), image[:, [0, -1]].min()) == 1, f"{path.name} is cut off at its edge"
        assert (image < 0.5).mean() > 0.005, f"{path.name} is empty"
        assert image.shape == committed.shape and (abs(image - committed) > 0.5).mean() < 0.002, path.name


@pytest.mark.slow
def test_fewer_runs_are_the_recorded_baselines_first_ones(command, workers):
    assert "Nothing to train" in command("--runs 3 --models gcn --datasets acm --splits sparse --dry-run")[1]
    assert command("table --runs 3 --split sparse --models gcn --out table.csv")[0] == 0
    first = pd.read_csv(ROOT / "reports/runs.csv").query("split == 'sparse' and model == 'gcn' and run < 3")
    means = pd.read_csv("table.csv").set_index("dataset")["mean"]
    assert means.to_dict() == pytest.approx(first.groupby("dataset")["test_accuracy"].mean().to_dict(), abs=1e-4)


@pytest.mark.slow
def test_the_committed_report_compiles_and_leaves_unrun_columns_to_a_note():
    shutil.copytree(ROOT / "reports", "copy")
    assert set(pd.read_csv("copy/tables/dense.csv").query("dataset == 'wikics'")["status"]) == {"not run"}
    assert "WikiCS &" not in (latex := Path("copy/tables/dense.tex").read_text()) and "Not run: WikiCS." in latex
    assert len(pd.read_csv("copy/studies.csv").query("study == 'published'")) == 7 * (5 + 5 + 3)
    assert not re.search(r'src="(?!data:)', Path("copy/index.html").read_text())
    text = compiled("copy")
    assert "SwapGT (released), authors" in text
    assert min(len(page.split()) for page in text.split("\f")[:-1]) > 10, "a heading is alone on its page"


@pytest.mark.slow
def test_every_committed_table_fits_a_plain_article():
    tables = "\n\\clearpage\n".join(path.read_text() for path in sorted(ROOT.glob("reports/tables/*.tex")))
    packages = "\\usepackage{amsmath,amssymb,booktabs,graphicx,longtable}"
    Path("report.tex").write_text(f"\\documentclass{{article}}{packages}\\begin{{document}}\n{tables}\\end{{document}}")
    assert "Hyperparameters" in compiled(".")


def test_results_gives_the_recorded_runs_without_torch_and_writes_nothing():
    code = (
        "import sys, gtbench; print(gtbench.results(['gcn', 'appnp'], 'cora').to_csv(index=False)); "
        "assert 'torch' not in sys.modules and {'results', 'wrap', 'compare'} < set(dir(gtbench))"
    )
    expected = pd.read_csv(ROOT / "reports/runs.csv").query("model in ('gcn', 'appnp') and dataset == 'cora'")
    found = pd.read_csv(io.StringIO(python("-c", code)))
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_dtype=False)
    assert len(found) == 20 and not list(Path().iterdir())
