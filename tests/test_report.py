import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gtbench.analysis.comparisons import margins, ranking
from gtbench.analysis.published import published_figures, versus_paper
from gtbench.analysis.results import CellResult, Row
from gtbench.report.figures import gallery
from gtbench.report.figures.studies import study_figure
from gtbench.report.findings import findings
from gtbench.report.studies import study_results
from gtbench.report.tables.details import cost_frame
from gtbench.report.tables.formats import to_latex, to_markdown
from gtbench.report.tables.scores import main_table
from gtbench.report.tables.versus_authors import published_table, versus_tables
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
    results = made_up_results(lambda cell: [80] * cell.runs, models=["swapgt", "swapgt_released"], datasets=["acm"])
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
        "| SGC | 81.00 ± 1.00 | 99.00 ± 0.00 (2/3 runs) |  |",
        "| APPNP | <ins>90.00 ± 2.65</ins><sup>≈</sup> | **71.00 ± 1.00** | 1.5 |",
        "| SwapGT | **92.00 ± 2.00** | <ins>66.00 ± 1.00</ins> | 1.5 |",
        "| MLP | 21.00 ± 1.00<sup>‡</sup> | failed 1/3 |  |",
    ]
    assert "Left out as unfinished: SGC, MLP." in table.notes[-1]
    assert "3 runs. Profile cpu, 32 trials a cell" in table.caption
    assert r"\underline{90.00 $\pm$ 2.65}\textsuperscript{$\approx$} & \textbf{71.00 $\pm$ 1.00}" in to_latex(table)
    assert ranking(results, "sparse").columns == ["acm", "citeseer"]


def test_the_rival_is_the_best_on_validation_not_on_test(results):
    found = margins(results, SWAPGT, "sparse")
    assert [(margin.rival.model, margin.estimate.mean) for margin in found.values()] == [("sgc", 11), ("appnp", -5)]
    (sentence,) = findings(results, [], [])["Margins"]
    assert "behind on Citeseer (−5.00 against APPNP); neither ahead nor behind on ACM (+2.00 against APPNP)" in sentence
    assert "over 2 graphs is not significant: +3.00" in sentence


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

    results = made_up_results(scores, models=["sgc", "swapgt"], datasets=list(gains), runs=5, studies=[])
    assert findings(results, [], [])["Margins"][-1] == (
        "From dense to sparse labels, the margin of SwapGT grows: +4.00 [+1.52, +6.48]. It is larger on 3 of 3 graphs."
    )


def test_unequal_splits_are_told(results):
    results.runs.loc[results.cell(SWAPGT, "acm", "sparse").runs.index[0], "split_hash"] = "other"
    assert any("other splits" in note and "swapgt on acm" in note for note in main_table(results, "sparse").notes)


def test_protocols_never_share_a_table():
    shared = {"datasets": ["acm"], "splits": ["dense"]}
    made_up_results(lambda cell: [50], models=["sgc"], trials=3, **shared)
    assert list(made_up_results(lambda cell: [50], models=["mlp"], trials=5, **shared).models) == ["mlp"]


def test_study_effects_are_paired_with_the_unchanged_variant():
    def scores(cell):
        return [60 + 10 * run - (cell.config["alignment"] == 0) * (3 + run / 10) for run in range(5)]

    selection = {"models": ["swapgt"], "datasets": ["acm"], "splits": ["sparse"], "studies": ["cal"]}
    results = made_up_results(scores, trials=0, runs=5, **selection)
    (study,) = study_results(results)
    assert study.effect("acm", "no CAL, p = 0.5").mean == pytest.approx(-3.2)
    (sentence,) = findings(results, [], [study])["Studies"]
    assert "‘no CAL, p = 0.5’ is worse, −3.20 [−3.40, −3.00]; ‘no CAL, p = 0’ is worse" in sentence
    assert sentence.endswith("the rest do not differ significantly.")


def test_a_caption_tells_the_stars_on_single_graphs_when_the_pooled_change_is_not_significant():
    def scores(cell):
        loss = (cell.variant == "no CAL, p = 0") * {"acm": 3, "citeseer": 12}[cell.dataset]
        return [(60 + run) * (1 - loss / 100) for run in range(5)]

    selection = {"models": ["swapgt"], "datasets": ["acm", "citeseer"], "splits": ["sparse"], "studies": ["cal"]}
    (study,) = study_results(made_up_results(scores, trials=0, runs=5, **selection))
    assert study.result.startswith("Pooled over 2 graphs, no variant differs significantly")
    assert study.result.endswith("Graph by graph, ‘no CAL, p = 0’ differs on 2 graphs.")


@pytest.mark.parametrize("finished", [["acm"], ["acm", "citeseer"]])
def test_a_study_is_pooled_only_over_several_graphs(finished):
    results = made_up_results(
        lambda cell: [60, 62] if cell.dataset in finished else None,
        models=["swapgt"], datasets=["acm", "citeseer"], splits=["sparse"], studies=["swap_t"], runs=2,
    )  # fmt: skip
    (study,) = study_results(results)
    assert ("(pooled)" in set(study_figure(results, study).frame["dataset"])) == (len(finished) > 1)


@pytest.mark.slow
@pytest.mark.draws
def test_a_report_is_rebuilt_without_torch_or_data_to_the_same_bytes():
    generator = np.random.RandomState(0)
    means = {key[:3]: figures[0].mean for key, figures in published_figures().items()}
    results = made_up_results(
        lambda cell: list(means.get((cell.split, cell.model, cell.dataset), 80) + generator.randn(cell.runs)),
        models=["sgc", "swapgt", "gcn"], datasets=["acm", "flickr"], splits=["sparse"], studies=["swap_t", "published"],
    )  # fmt: skip
    write_report(results, Path("first"))
    code = "import sys; from gtbench.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "report", "--results", "store", "--reports", "second"], check=True)
    first, second = (
        {path.relative_to(top): path.read_bytes() for path in Path(top).rglob("[!.]*.*")} for top in ("first", "second")
    )
    assert first == second
    tables = ("sparse", "datasets", "versus_paper", "published", "cost", "hyperparameters", "swap_t_sparse")
    tables += ("leaderboard", "leaderboard_slices")
    figures = [f"{name}_sparse" for name in ("swap_t", "margin", "ranks", "cost", "versus_paper")]
    figures += ("leaderboard", "leaderboard_cost", "win_rates", "tuning")
    assert {path.as_posix() for path in first} == {
        *("index.html", "README.md", "report.tex", "runs.csv", "trials.csv", "studies.csv", "files.txt"),
        *(f"tables/{name}.{suffix}" for name in tables for suffix in ("tex", "md", "csv")),
        *(f"figures/{name}.{suffix}" for name in figures for suffix in ("pdf", "png", "csv")),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["README.md", "report.tex", "index.html", "runs.csv", "files.txt", "tables/sparse.tex"]
)
def test_a_report_replaces_no_file_of_the_users(name, command):
    made_up_results(lambda cell: [75], models=["sgc"], datasets=["acm"], splits=["sparse"], runs=1)
    (own := Path("out", name)).parent.mkdir(parents=True)
    own.write_text("My own work\n")
    status, _, errors = command("report --results store --runs 1 --reports out")
    assert status == 2 and f"{own} was not written by gtbench" in errors and own.read_text() == "My own work\n"
    own.unlink()
    assert command("report --results store --runs 1 --reports out")[0] == 0
    Path("out/.stamps").unlink()
    assert command("report --results store --runs 1 --reports out")[0] == 0


def test_a_users_file_is_told_before_any_training_and_by_every_command(command, workers):
    made_up_results(lambda cell: [75], models=["sgc", "mlp"], datasets=["csbm"], splits=["dense"], profile="quick")
    shared = "--profile quick --results store"
    for name, line in {
        "README.md": f"{shared} --models gcn --reports .",
        "notes.md": f"table {shared} --split dense --out notes.md",
        "pair.tex": f"compare sgc mlp {shared} --out pair.csv",
        "refs.bib": "cite --out refs.bib",
        "tables/speed.csv": "speed --models gcn --datasets csbm --reports .",
        "ids.csv": f"predict {shared} --model sgc --dataset csbm --nodes all --out ids.csv",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("**My own** work")
        status, _, errors = command(line)
        assert (status, Path(name).read_text(), workers) == (2, "**My own** work", []) and name in errors


def test_files_that_a_report_no_longer_has_are_set_aside_and_a_users_own_stay(capsys):
    flags = {"models": ["swapgt"], "datasets": ["acm"], "splits": ["sparse"], "runs": 1}
    write_report(made_up_results(lambda cell: [75], studies=["cal"], **flags), Path("out"))
    table = Path("out/tables/cal_sparse.tex").read_text()
    Path("out/tables/own.tex").write_text("mine")
    write_report(made_up_results(lambda cell: [75], "other", studies=[], **flags), Path("out"))
    assert not list(Path("out").glob("*/cal_*")) and Path("out/outdated/tables/cal_sparse.tex").read_text() == table
    assert Path("out/tables/own.tex").exists() and "moved 6 files" in capsys.readouterr().err


@pytest.mark.draws
def test_one_model_with_one_run_still_gives_a_report():
    write_report(
        made_up_results(lambda cell: [75], models=["mlp"], datasets=["csbm"], splits=["dense"], runs=1), Path("out")
    )
    page = Path("out/README.md").read_text()
    assert "| 75.00 |" in page and "nan" not in page.lower().replace("provenance", "")
    assert "75.00" in compiled("out")


@pytest.mark.slow
def test_costs_from_many_machines_run_over_pages():
    results = made_up_results(lambda cell: [60, 61], datasets=["acm"], runs=2, studies=[])
    results.runs["machine"] = "processor " + results.runs["run"].astype(str)
    write_report(results, Path("out"))
    assert len(pd.read_csv("out/tables/cost.csv")) == 24 * 2 * 2 and "Machine 2: processor 1" in compiled("out")


@pytest.mark.slow
@pytest.mark.draws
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


def test_times_from_different_processors_share_one_axis():
    results = made_up_results(lambda cell: [60, 61], models=["sgc"], datasets=["acm"], splits=["dense"], runs=2)
    results.runs[["machine", "speed", "seconds"]] = [["fast", 2.0, 3.0], ["slow", 0.5, 16.0]]
    assert cost_frame(results)[["machine", "seconds"]].to_numpy().tolist() == [["the reference core", 7.0]]


@pytest.mark.parametrize(
    ("metric", "marked", "plain"), [("accuracy", 30, 31), ("roc_auc", 50, 51), ("macro_f1", 15.3, 15.5)]
)
def test_the_largest_class_is_judged_by_the_cells_own_metric(metric, marked, plain):
    # With 30% in the largest of three classes, always answering it has an F1 of 0.6 / 1.3 there, and 0 elsewhere.
    results = made_up_results(
        lambda cell: [marked if cell.model == "sgc" else plain],
        models=["sgc", "mlp"], datasets=["acm"], splits=["dense"], runs=1, metric=metric,
    )  # fmt: skip
    cells = [row[1] for group in main_table(results, "dense").groups[1:] for row in group]
    assert ["‡" in entry.marks for entry in cells] == [True, False]


def test_authors_settings_meet_only_their_own_models_published_score():
    path = write_plugin("models/mine.py")
    path.write_text(
        path.read_text().replace(
            "    studies = (",
            "    authors_settings = classmethod(lambda cls, dataset, split: Settings())\n"
            "    studies = (Study('published', {'theirs': {}}, as_published=(9, 9)), ",
        )
    )
    results = made_up_results(
        lambda cell: [80], models=["mine", "swapgt", "swapgt_released"], datasets=["acm"], splits=["sparse"], runs=1,
        studies=["published"],
    )  # fmt: skip
    figures = published_table(results).frame.set_index("model")["paper_accuracy"]
    assert figures.dropna().to_dict() == {"swapgt": 90.92, "swapgt_released": 90.92} and "mine" in figures
    assert {row.model for row in versus_paper(results, "sparse").rows} == {"swapgt", "swapgt_released"}


def test_official_splits_mix_metrics_and_stand_beside_their_sources():
    results = made_up_results(
        lambda cell: [80, 82], models=["gcn", "mlp"], datasets=["cora", "minesweeper"], splits=["given"], runs=2
    )
    table = main_table(results, "given")
    assert (
        table.header[1:3] == ["Cora (accuracy)", "Minesweeper (ROC-AUC)"] and "metric in each heading" in table.caption
    )
    assert any("tuning uses the first split's" in note for note in table.notes)
    (versus,) = versus_tables(results, [versus_paper(results, "given")])
    assert versus.frame[["dataset", "ours", "paper"]].to_numpy().tolist() == [
        ["cora", 81, 81.5], ["minesweeper", 81, 97.86], ["minesweeper", 81, 89.75],
    ]  # fmt: skip
    assert "Kipf and Welling 2017; second-hand" in versus.notes[0] and "first 3 of 10 splits" in versus.notes[1]
    write_report(results, Path("out"))
    assert "Kipf and Welling" in compiled("out")
    forced = made_up_results(lambda cell: [80], models=["gcn"], datasets=["minesweeper"], runs=1, metric="accuracy")
    assert forced.metric() == "accuracy" and versus_paper(forced, "given") is None


def test_runs_that_repeat_a_split_are_paired_by_its_mean():
    results = made_up_results(lambda cell: [60, 70, 62, 76], models=["mlp"], datasets=["acm"], splits=["dense"], runs=4)
    for hashes, expected in (("abab", {0: 61, 1: 73}), ("aaaa", {0: 60, 1: 70, 2: 62, 3: 76})):
        assert CellResult(results.runs.assign(split_hash=list(hashes)), results.trials).pairable == expected


@pytest.mark.slow
@pytest.mark.draws
def test_only_what_has_changed_is_drawn_again_and_the_files_are_those_of_a_fresh_report(command, monkeypatch):
    def scores(cell):
        return [60 + len(cell.model) + len(cell.variant), 62]

    def files(folder):
        paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".stamps")
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    flags, drawn = {"profile": "quick", "splits": ["sparse"]}, []
    made_up_results(scores, models=["swapgt"], studies=["cal"], **flags)
    first = command("report --results store --reports out")
    with monkeypatch.context() as patch:
        patch.setattr("gtbench.report.write.write_all", None)
        assert command("report --results store --reports out") == first
    made_up_results(scores, models=["gcn"], studies=[], **flags)
    Path("out/tables/sparse.tex").write_text("edited")
    with monkeypatch.context() as patch:
        draw = gallery._draw
        patch.setattr(gallery, "PROCESSES", 1)
        patch.setattr(gallery, "_draw", lambda number: drawn.append(draw(number)) or drawn[-1])
        command("report --results store --reports out")
        assert "leaderboard" in (names := {one.name for one in drawn}) and "cal_sparse" not in names
        drawn.clear()
        Path("out/figures/cal_sparse.pdf").write_text("damaged")
        command("report --results store --reports out")
        assert [one.name for one in drawn] == ["cal_sparse"]
    command("report --results store --reports fresh")
    assert files("out") == files("fresh")


def test_the_cap_on_width_is_one_table_of_paired_changes():
    gains = {"gcn": [1, 1.1, 0.9, 1, 1], "appnp": [-2, 2, 0, 1, -1], "sgformer": [-3, -3.1, -2.9, -3, -3]}

    def scores(cell):
        return [70 + run + (gains[cell.model][run] if "wide" in cell.variant else 0) for run in range(5)]

    selection = {"models": list(gains), "datasets": ["cora", "chameleon"], "studies": ["width_cap"]}
    results = made_up_results(scores, profile="next", runs=5, **selection)
    widths = {(cell.variant, cell.settings["hidden"]) for cell in results.cells if cell.study}
    assert widths == {("tuned", 64), ("four times as wide", 256)}
    write_report(results, Path("out"))
    assert [path.name for path in Path("out").glob("*/*width*.csv")] == ["width_cap.csv"]
    frame = pd.read_csv("out/tables/width_cap.csv").query("dataset == 'cora'").set_index("model")
    assert frame["wide"].to_dict() == pytest.approx({"gcn": 73, "appnp": 72, "sgformer": 69})
    assert frame.loc["appnp", "high"] == pytest.approx(2.776 * (2.5 / 5) ** 0.5, abs=1e-3)
    text = " ".join(Path("out/tables/width_cap.md").read_text().split())
    assert "+0.50 for GNNs and −3.00 for graph Transformers" in text
    assert "Of 6 cells, the gain is significant in 2, and the loss in 2" in text
    assert "cap on width costs" in compiled("out")
