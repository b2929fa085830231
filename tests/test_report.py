import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gtbench.report.comparisons import margins, ranking, study_results
from gtbench.report.findings import findings
from gtbench.report.formats import to_latex, to_markdown
from gtbench.report.paper import paper_means, versus_paper
from gtbench.report.results import Row
from gtbench.report.score_tables import main_table, published_table
from gtbench.report.study_figures import study_figure
from gtbench.report.write import write_report
from helpers import write_graph, write_plugin
from made_up import made_up_results

SWAPGT = Row("swapgt", "SwapGT")
SCORES = {
    ("sgc", "acm"): [(99, 80), (99, 81), (99, 82)],
    ("appnp", "acm"): [89, 93, 88],
    ("mlp", "acm"): [20, 22, 21],
    ("swapgt", "acm"): [90, 92, 94],
    ("sgc", "citeseer"): [99, 99],
    ("appnp", "citeseer"): [70, 71, 72],
    ("mlp", "citeseer"): [99, None, 99],
    ("swapgt", "citeseer"): [65, 66, 67],
}


@pytest.fixture
def results():
    selection = {
        "models": ["sgc", "appnp", "swapgt", "mlp", "gcn"],
        "datasets": ["acm", "citeseer"],
        "splits": ["sparse"],
    }
    return made_up_results(lambda cell: SCORES.get((cell.model, cell.dataset)), runs=3, studies=[], **selection)


def compiled(folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    done = subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=folder, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and "Overfull" not in log and "too large" not in log, log[-3000:]
    return subprocess.run(["pdftotext", f"{folder}/report.pdf", "-"], capture_output=True, text=True).stdout


def test_tables_say_when_the_authors_settings_have_fewer_runs():
    results = made_up_results(lambda cell: [80] * cell.runs)
    dense = to_markdown(main_table(results, "dense"))
    assert "deviation of 5 runs" in dense and "uncapped, have 3 runs a cell" in dense
    assert "uncapped, have 5 runs a cell" in to_markdown(main_table(results, "sparse"))
    assert published_table(results).notes == [
        "Our dense rows have 3 runs a cell.",
        "Our sparse rows have 5 runs a cell.",
    ]


def test_a_table_worked_by_hand(results):
    table = main_table(results, "sparse")
    rows = [line for line in to_markdown(table).splitlines() if line.startswith("|")][2:]
    assert [re.sub("<sup>[a-z]+</sup>", "", row) for row in rows] == [
        "| Homophily | 0.82 | 0.74 |  |",
        "| SGC | 81.00 ± 1.00 | 99.00 ± 0.00 (2/3 runs) | 3.0 |",
        "| APPNP | <ins>90.00 ± 2.65</ins><sup>≈</sup> | **71.00 ± 1.00** | 2.0 |",
        "| SwapGT | **92.00 ± 2.00** | <ins>66.00 ± 1.00</ins> | 1.0 |",
        "| MLP | 21.00 ± 1.00<sup>‡</sup> | failed 1/3 | 4.0 |",
        "| GCN | not run | not run |  |",
    ]
    assert "Left out as unfinished: Citeseer, GCN." in table.notes[-1]
    assert "3 runs. Profile cpu, 8 trials a cell" in table.caption
    assert r"\underline{90.00 $\pm$ 2.65}\textsuperscript{$\approx$} & \textbf{71.00 $\pm$ 1.00}" in to_latex(table)
    assert ranking(results, "sparse").columns == ["acm"]


def test_the_rival_is_the_best_on_validation_not_on_test(results):
    found = margins(results, SWAPGT, "sparse")
    assert [(margin.rival.model, margin.estimate.mean) for margin in found.values()] == [("sgc", 11), ("appnp", -5)]
    (sentence,) = findings(results, [], [])["Margins"]
    assert "ahead on ACM (+11.00 against SGC); behind on Citeseer (−5.00 against APPNP)" in sentence
    assert "undecided over 2 graphs, +3.00" in sentence and "4 rival cells" in sentence


def test_against_the_paper(results):
    versus = versus_paper(results, "sparse")
    assert versus.difference(SWAPGT, "acm") == pytest.approx(92 - 90.92) and len(versus.pairs) == 5
    assert versus.paper_margins["acm"] == pytest.approx(90.92 - 90.11) and versus.correlations["acm"] == 1
    assert "1 above, 2 below" in findings(results, [versus], [])["Against the paper"][0]


def test_the_papers_own_measure_takes_the_best_baseline_on_test(results):
    versus = versus_paper(results, "sparse")
    assert versus.our_margins[SWAPGT]["acm"].estimate.mean == 11
    assert versus.margins_on_test[SWAPGT]["acm"].estimate.mean == 2
    assert "Over the best of them on test, it is −1.50" in findings(results, [versus], [])["Against the paper"][0]


def test_a_margin_that_grows_with_fewer_labels():
    gains = {"acm": 3, "citeseer": 4, "photo": 5}  # mean 4, deviation 1, and t(2) = 4.303

    def scores(cell):
        lead = 1 + gains[cell.dataset] * (cell.split == "sparse")
        return [60 + run + lead * (cell.model == "swapgt") for run in range(5)]

    results = made_up_results(scores, models=["sgc", "swapgt"], datasets=list(gains), studies=[])
    assert findings(results, [], [])["Margins"][-1] == (
        "From dense to sparse labels, the margin of SwapGT grows: +4.00 [+1.52, +6.48]. It is larger on 3 of 3 graphs."
    )


def test_unequal_splits_are_told(results):
    results.cell(SWAPGT, "acm", "sparse").runs[0]["split_hash"] = "other"
    assert any("other splits" in note and "swapgt on acm" in note for note in main_table(results, "sparse").notes)


def test_protocols_never_share_a_table():
    shared = {"datasets": ["acm"], "splits": ["dense"]}
    made_up_results(lambda cell: [50], models=["sgc"], trials=3, **shared)
    assert list(made_up_results(lambda cell: [50], models=["mlp"], trials=5, **shared).models) == ["mlp"]


def test_study_effects_are_paired_with_the_authors_setting():
    def scores(cell):
        return cell.study and [60 + 10 * run - (cell.config["alignment"] == 0) * (3 + run / 10) for run in range(5)]

    results = made_up_results(scores, models=["swapgt"], datasets=["acm"], splits=["sparse"], studies=["cal"])
    (study,) = study_results(results)
    assert study.effect("acm", "no CAL, p = 0.5").mean == pytest.approx(-3.2)
    (sentence,) = findings(results, [], [study])["Studies"]
    assert "‘no CAL, p = 0.5’ is worse, −3.20 [−3.40, −3.00]; ‘CAL, p = 0’ is undecided" in sentence


@pytest.mark.parametrize("finished", [["acm"], ["acm", "citeseer"]])
def test_a_study_is_pooled_only_over_several_graphs(finished):
    results = made_up_results(
        lambda cell: [60, 62] if cell.dataset in finished else None,
        models=["swapgt"], datasets=["acm", "citeseer"], splits=["sparse"], studies=["swap_t"], runs=2,
    )  # fmt: skip
    (study,) = study_results(results)
    assert ("(pooled)" in set(study_figure(results, study).frame["dataset"])) == (len(finished) > 1)


def test_the_full_grid_is_rebuilt_without_torch_or_data_to_the_same_bytes():
    generator = np.random.RandomState(0)
    results = made_up_results(
        lambda cell: list(paper_means().get((cell.split, cell.model, cell.dataset), 80) + generator.randn(cell.runs))
    )
    write_report(results, Path("first"))
    code = "import sys; from gtbench.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "report", "--results", "store", "--reports", "second"], check=True)
    first, second = (
        {path.relative_to(top): path.read_bytes() for path in Path(top).rglob("*.*")} for top in ("first", "second")
    )
    assert first == second
    tables = ("dense", "sparse", "datasets", "versus_paper", "published", "cost", "hyperparameters")
    figures = ("cal", "swap_p", "swap_t", "token_strategy", "margin", "ranks", "cost", "versus_paper")
    figures = ["released_sparse", *(f"{name}_{split}" for name in figures for split in ("dense", "sparse"))]
    assert {path.as_posix() for path in first} == {
        *("index.html", "README.md", "report.tex", "runs.csv"),
        *(f"tables/{name}.{suffix}" for name in tables for suffix in ("tex", "md", "csv")),
        *(f"figures/{name}.{suffix}" for name in figures for suffix in ("pdf", "png", "csv")),
    }
    assert set(pd.read_csv("first/tables/dense.csv").query("dataset == 'wikics'")["status"]) == {"not run"}
    assert not re.search(r'(src|href)="(?!data:|#)', Path("first/index.html").read_text())
    text = compiled("first")
    assert "SwapGT (released), authors" in text
    assert min(len(page.split()) for page in text.split("\f")[:-1]) > 10, "a heading is alone on its page"


def test_one_model_with_one_run_still_gives_a_report():
    write_report(
        made_up_results(lambda cell: [75], models=["mlp"], datasets=["csbm"], splits=["dense"], runs=1), Path("out")
    )
    page = Path("out/README.md").read_text()
    assert "| 75.00 |" in page and "nan" not in page.lower().replace("provenance", "")
    assert "75.00" in compiled("out")


def test_costs_from_many_machines_run_over_pages():
    results = made_up_results(lambda cell: [60, 61], datasets=["acm"], runs=2, studies=[])
    for run in (run for progress in results.cells for run in progress.runs):
        run["provenance"] = {"machine": f"processor {run['number']}", "device": "cpu"}
    write_report(results, Path("out"))
    assert len(pd.read_csv("out/tables/cost.csv")) == 17 * 2 * 2 and "Machine 2: processor 1" in compiled("out")


def test_odd_names_stay_text_in_every_format():
    odd = "a_b&c%<i>$x$"
    plugins = [write_plugin("odd.py", odd), write_plugin("formula.py", "=1+1"), write_plugin("wide.py", "[图|*]")]
    results = made_up_results(
        lambda cell: [60 + len(cell.model), 61], plugins=plugins, models=[odd, "=1+1", "[图|*]"],
        datasets=[write_graph(f"{odd}.npz")], runs=2, studies=["drop"],
    )  # fmt: skip
    write_report(results, Path("out"))
    page, markdown = Path("out/index.html").read_text(), Path("out/README.md").read_text()
    assert "<i>" not in page + markdown and html.escape(odd) in page
    assert r"a\_b&amp;c%&lt;i&gt;\$x\$" in markdown and r"\[图\|\*\]" in markdown
    assert set(pd.read_csv("out/runs.csv")["model"]) == {odd, "'=1+1", "[图|*]"}
    assert "b&c%<i>$x$" in compiled("out")
    labels = subprocess.run(["pdftotext", "out/figures/ranks_dense.pdf", "-"], capture_output=True, text=True).stdout
    assert odd in labels
