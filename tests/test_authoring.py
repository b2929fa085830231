"""An author's commands: table, sweeps, predict, saved models, export, debugging and stale rows."""

import multiprocessing
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import gtbench
from gtbench.data.catalog import open_dataset
from gtbench.data.splits import evaluation_split
from gtbench.report.figures.curves import label_rate_figure, tuning_figure
from gtbench.report.figures.drawing import add_key, new_figure, styled, tick_at
from gtbench.report.markup import authored, figure_text, html_text, latex_text, markdown_text
from gtbench.report.studies import study_results
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from gtbench.runner.weights import Header, Weights
from helpers import DATA, GTBENCH, SAMPLES, results_of, stored_records, train_cells, write_graph, write_plugin
from made_up import made_up_results

QUICK = "--profile quick --results store"
SCORES = {"sgc": [70, 71, 72], "appnp": [80, 83, 81], "swapgt": [81, 82, 82.5], "mlp": [99, 99, 99]}


@pytest.fixture
def recorded():
    return made_up_results(
        lambda cell: SCORES[cell.model], models=list(SCORES), datasets=["acm", "photo", "flickr"], runs=3, studies=[]
    )


def test_a_table_has_the_named_rows_and_columns_in_order(recorded, command):
    line = "table --results store --runs 3 --models swapgt SGC appnp --datasets flickr acm --split sparse"
    assert command(f"{line} --against appnp --out t.md")[0] == 0
    assert [row for row in Path("t.md").read_text().splitlines() if row.startswith("|")] == [
        "| Model | Flickr | ACM |",
        "| :-- | --: | --: |",
        "| SwapGT | **81.83 ± 0.76** | **81.83 ± 0.76** |",
        r"| SGC | 71.00 ± 1.00<sup>\*↓</sup> | 71.00 ± 1.00<sup>\*↓</sup> |",
        "| **APPNP** | <ins>81.33 ± 1.53</ins> | <ins>81.33 ± 1.53</ins> |",
    ]
    assert command(f"{line} --out t.csv")[0] == command(f"{line} --out t.csv")[0] == 0
    assert pd.read_csv("t.csv")["model"].tolist() == ["swapgt"] * 2 + ["sgc"] * 2 + ["appnp"] * 2


def test_the_largest_table_compiles_onto_one_page(command):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    made_up_results(lambda cell: [80, 81], profile="paper", trials=0, runs=2, splits=["sparse"], studies=[])
    assert command("table --results store --profile paper --split sparse --against gcn --out t.tex")[0] == 0
    Path("p.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{t.tex}\end{document}"
    )
    log = subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], capture_output=True, text=True, input="").stdout
    assert (
        "(1 page" in log
        and "Overfull" not in log
        and "too large" not in log
        and "LightGBM" in Path("t.tex").read_text()
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("table --split sparse --out t.pdf", "must end in .tex, .md or .csv"),
        ("table --split 5-shot --out t.tex", "unknown recorded split"),
        ("table --split sparse --models gat --out t.tex", "unknown model of the sparse split 'gat'"),
        ("table --split sparse --datasets acn --out t.tex", "Did you mean acm"),
        ("table --split sparse --models sgc --against mlp --out t.tex", "must be one of the rows"),
        ("table --split sparse --out paper.tex", "does not hold a table"),
        ("table --split sparse --out paper.tex/t.tex", "is not a folder"),
        ("table --out t.tex", "required: --split"),
        ("export --dataset csbm --split sparse --out x.csv", "writes an .npz file"),
        ("export --dataset csbm --split given --out x.npz", "no split of its own"),
        ("export --dataset csbm --split 10-10-10 --out x.npz", "sum to 100"),
        ("predict --model sgc --dataset csbm", "needs --out"),
        ("predict --model sgc --dataset csbm --nodes some --out p.csv", "unknown choice of nodes"),
        ("predict --model sgc --dataset csbm --nodes test --run 3 --out p.csv", "from 0 to 2"),
        ("predict --model sgc --dataset csbm --save paper.tex", "does not hold a saved model"),
        ("predict --model sgc --dataset csbm --load paper.tex --out p.csv", "is not a model from predict --save"),
        ("predict --model sgc --dataset csbm --load a --save b", "cannot go together"),
        ("predict --model core --dataset csbm --save b", "one model"),
        ("--models sgc --sweep hops", "FIELD=V1,V2"),
        ("--models sgc --sweep hops=1", "two different values"),
        ("--models sgc --sweep hop=1,2", "Did you mean hops"),
        ("--models sgc --sweep hops=1,x", "must be a whole number"),
        ("--models sgc --sweep hops=1,-1", "at least 0"),
        ("--models sgc --sweep hops=1,2 --set hops=3", "both swept and set"),
        ("--jobs 0 --scheduler tcp://127.0.0.1:1", "cannot go with --scheduler"),
    ],
)
def test_bad_arguments_name_their_cause_and_write_nothing(line, cause, command):
    if line.startswith("table"):
        made_up_results(lambda cell: [80] * 3, models=["sgc", "mlp"], datasets=["acm"], runs=3, studies=[])
    Path("paper.tex").write_text("my words")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    status, _, errors = command(f"{line} --runs 3" + " --results store" * (not line.startswith("export")))
    assert status == 2 and cause in errors and len(errors.splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_sweep_varies_the_tuned_configuration_and_is_a_curve(workers):
    main, *variants = train_cells(models=["appnp"], sweep={"hidden": [8, "16", 16.0, 32]})
    for variant, width in zip(variants, (8, 16, 32), strict=True):
        assert [run.fit.config for run in variant.runs] == [run.fit.config | {"hidden": width} for run in main.runs]
    assert variants[2].scores() == main.scores()
    (study,) = study_results(results_of(profile="quick", results="store"))
    assert (study.name, study.field) == ("sweep_hidden", "hidden") and "tuned configuration" in study.base


def test_only_an_authors_valid_mathematics_is_typeset():
    title = authored(r"Restart $\alpha_1^{2}$ at $5 or $6, $\input{x}$ & $a%b$")
    assert latex_text(title) == r"Restart $\alpha_1^{2}$ at \$5 or \$6, \$\textbackslash{}input\{x\}\$ \& \$a\%b\$"
    assert html_text(title).startswith("Restart <i>α<sub>1</sub><sup>2</sup></i> at $5")
    assert markdown_text(title).startswith(r"Restart $\alpha_1^{2}$ at \$5")
    assert (latex_text("$x$"), figure_text("$x$")) == (r"\$x\$",) * 2


def test_the_tuning_curve_is_the_best_uncut_trial_so_far():
    results = made_up_results(
        lambda cell: [80], models=["sgc"], datasets=["acm", "photo"], splits=["dense"], trials=4, runs=1
    )
    for cell, objectives in zip(results.cells, ([50, 70, 90, 60], [80, 60, 10, 84]), strict=True):
        cell.trials = cell.trials.assign(objective=objectives, status=["complete", "complete", "cut", "complete"])
    assert tuning_figure(results).frame["best_objective"].tolist() == [65, 75, 75, 77]


def test_the_label_rate_curve_needs_several_rates():
    def curve(*splits):
        scores = {"5-shot": [60, 61, 62], "10-10-80": [70, 72, 74], "dense": [1, 2, 3], "sparse": [1, 2, 3]}
        options = {"models": ["sgc"], "datasets": ["acm"], "splits": list(splits), "trials": 0, "runs": 3}
        return label_rate_figure(made_up_results(lambda cell: scores[cell.split], "-".join(splits), **options))

    assert curve("dense", "sparse") is None and curve("5-shot") is None
    points = curve("5-shot", "10-10-80").frame[["percent", "mean", "high"]].to_numpy()
    assert points == pytest.approx(np.array([[100 * 15 / 3025, 61, 63.484], [10, 72, 76.968]]), abs=1e-3)


@pytest.mark.parametrize(("name", "rows"), [("GCN", 1), ("Correct and Smooth", 3), ("W" * 18, 6)])
def test_a_key_takes_the_rows_that_keep_it_inside_its_figure(name, rows):
    with styled():
        figure = new_figure(2)
        add_key(figure, figure.subplots().plot(np.eye(6)), [name] * 6)
        figure.draw_without_rendering()
    (legend,) = figure.legends
    boxes = [text.get_window_extent() for text in legend.get_texts()]
    assert len({round(box.y0) for box in boxes}) == rows and max(box.x1 for box in boxes) < figure.bbox.x1
    assert figure.get_figheight() == pytest.approx(2 + 0.15 * rows, abs=0.1)


def test_ticks_that_crowd_on_a_log_axis_keep_one_label():
    axes = new_figure(1).subplots()
    axes.set_xscale("log")
    tick_at(axes, {0.2: "0.2", 0.5: "0.5", 2: "2", 2.5: "2.5", 50: "50"}, across=2)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0.2", "0.5", "2", "", "50"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["swapgt", "cobformer", "lightgbm", "label_propagation", "polynormer"])
def test_predictions_are_the_recorded_runs_and_a_saved_model_repeats_them(model, command, workers):
    line = f"predict --model {model} --dataset {write_graph()} --nodes all"
    assert command(f"{line} {QUICK} --trials 0 --split dense --run 1 --out a.csv --save m.npz")[0] == 0
    frame, split = pd.read_csv("a.csv"), evaluation_split(DATA, "dense", 1)
    assert frame["probability"].nunique() > 1, "an untrained model would repeat too"
    tested = frame[frame["part"] == "test"]
    (run,) = (record for record in stored_records() if record["number"] == 1)
    assert tested["id"].tolist() == split.test.tolist() and frame["true_label"].tolist() == DATA.labels.tolist()
    assert (tested["label"] == tested["true_label"]).mean() == pytest.approx(run["tuned"]["test"]["accuracy"], abs=1e-6)
    workers.clear()
    assert command(f"{line} --load m.npz --out b.csv")[0] == 0 and not workers
    assert Path("b.csv").read_text() == Path("a.csv").read_text()


def test_degrees_homophily_and_formulas_in_predictions(command, workers):
    Path("own").mkdir()
    Path("own/nodes.csv").write_text(
        "id,label,x,split\n@a,=1+1,1,train\nb,-1,2,train\nc,=1+1,3,val\nd,-1,4,test\ne,,5,\nf,-1,6,\n"
    )
    Path("own/edges.csv").write_text("@a,b\n@a,c\n@a,d\n@a,e\nb,d\n")
    assert command(f"predict --model mlp --dataset own {QUICK} --nodes all --out p.csv")[0] == 0
    frame = pd.read_csv("p.csv", dtype=str, keep_default_na=False)
    assert set(frame["label"]) <= {"'=1+1", "-1"}
    assert frame[["id", "part", "true_label", "degree", "local_homophily"]].to_numpy().tolist() == [
        ["'@a", "train", "'=1+1", "4", "0.333333"], ["b", "train", "-1", "2", "0.500000"],
        ["c", "validation", "'=1+1", "1", "1.000000"], ["d", "test", "-1", "2", "0.500000"],
        ["e", "unlabelled", "", "1", ""], ["f", "unused", "-1", "0", ""],
    ]  # fmt: skip


def test_a_saved_model_needs_its_own_graph_and_code(command, workers):
    path, graph = write_plugin("models/mine.py"), write_graph()
    assert command(f"predict --model mine --dataset {graph} {QUICK} --trials 0 --save m.npz")[0] == 0
    load = "predict --load m.npz --nodes test --out p.csv"
    path.write_text(f"# a comment\n{path.read_text()}")
    assert command(f"{load} --model mine --dataset {graph}")[0] == 0
    assert "holds the model mine, not sgc" in command(f"{load} --model sgc --dataset {graph}")[2]
    assert "was trained on tiny" in command(f"{load} --model mine --dataset csbm")[2]
    assert "holds run 0 of the dense split" in command(f"{load} --model mine --dataset {graph} --run 1")[2]
    path.write_text(path.read_text().replace("relu", "tanh"))
    assert "has changed since" in command(f"{load} --model mine --dataset {graph}")[2]
    content = Path("m.npz").read_bytes()
    Path("m.npz").write_bytes(content[:200] + b"x" + content[201:])
    assert "is damaged" in command(f"{load} --model mine --dataset {graph}")[2]


def test_fit_returns_the_runs_model_and_trains_no_other_run(whole_fits):
    for threads in (1, 2):  # the first call tunes
        torch.set_num_threads(threads)
        fitted = gtbench.fit("appnp", write_graph(), split="dense", run=1, profile="quick", results="store")
    assert torch.get_num_threads() == 2 and [fit.number for fit in whole_fits] == [1, 1]
    run, tested = train_cells(models=["appnp"])[0].runs[1], fitted.predictions.query("part == 'test'")
    assert (tested["label"] == tested["true_label"]).mean() == pytest.approx(run.tuned.test.accuracy, abs=1e-6)
    assert fitted.history["epoch"].tolist() == list(range(1, run.fit.epochs + 1))
    assert fitted.history["validation_score"].max() == pytest.approx(100 * run.tuned.validation.accuracy, abs=1e-3)
    assert fitted.model(torch.arange(90)).argmax(dim=1).tolist() == fitted.predictions["label"].astype(int).tolist()


@pytest.mark.parametrize("kind", ["sparse", "3-shot"])
def test_exported_splits_are_the_runs(kind, command):
    shutil.copytree(SAMPLES / "clean", "mine")
    assert command(f"export --dataset mine --split {kind} --out copy.npz")[0] == 0
    original, copy = (open_dataset(name, {}).graph for name in ("mine", "copy.npz"))
    for run in range(10):
        assert evaluation_split(copy, "given", run).content_hash == evaluation_split(original, kind, run).content_hash
    np.testing.assert_equal(copy.to_arrays() | {"given": 0}, original.to_arrays() | {"given": 0})


def test_without_workers_a_failure_shows_its_traceback_and_is_tried_again(command):
    write_plugin("models/mine.py", behaviour="assert os.path.exists('mended'), 'not yet'")
    line = f"--models mine --datasets {write_graph()} {QUICK} --trials 0 --jobs 0"
    status, _, errors = command(line)
    assert status == 1 and errors.count("Traceback (most recent call last)") == 1 and "in fit" in errors
    assert stored_records()[0]["fit"]["frames"][-1].startswith("mine.py, line 23, in forward: assert os.path")
    Path("mended").touch()
    assert (
        command(line)[0] == 0
        and Path("gtbench-output/reports/store-quick-trials0/figures/curves_mine_dense.pdf").exists()
    )


@pytest.mark.slow
def test_a_breakpoint_stops_a_fit_and_quitting_records_nothing():
    write_plugin("models/mine.py", behaviour="breakpoint()")
    line = f"--models mine --datasets {write_graph()} {QUICK} --jobs 0"
    done = subprocess.run([*GTBENCH, *line.split()], input="p 1000 + len(nodes)\nq\n", capture_output=True, text=True)
    assert "(Pdb) 1045" in done.stdout and done.returncode == 130 and not stored_records()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")
def test_a_model_may_start_processes_from_the_users_own_whose_start_method_is_kept(command, workers):
    loader = "torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda batch: batch)"
    write_plugin("models/mine.py", behaviour=f"self.loaded = getattr(self, 'loaded', None) or list({loader})")
    multiprocessing.set_start_method("forkserver", force=True)
    status, _, errors = command(f"--models mine --datasets {write_graph()} {QUICK} --trials 0 --jobs 0")
    assert status == 0, errors
    assert multiprocessing.get_start_method() == "forkserver"


@pytest.mark.slow
def test_quitting_at_a_breakpoint_while_a_file_loads_stops_the_command():
    Path("mine.py").write_text("breakpoint()\n")
    done = subprocess.run([*GTBENCH, "list", "--plugin", "mine.py"], input="q\n", capture_output=True, text=True)
    assert done.returncode == 130 and "failed to load" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("place", ["models/mine.py", "elsewhere/net.py"])
def test_words_cost_no_refit_and_an_edit_makes_the_row_stale(place, command, workers):
    path, options = write_plugin(place), {"models": ["mine"], "plugins": [place], "trials": 0}
    train_cells(**options)
    words = '    """A docstring."""\n\n    display = "Mine!"  # a comment\n    starts ='
    path.write_text(path.read_text().replace("    starts =", words).replace("0.6]", "0.7]"))
    table = "table --results store --profile quick --split dense --out t.md"
    assert "stale" not in "".join(command(table)[1:])
    assert len(train_cells(**options)[0].runs) == len(workers) == 2
    path.write_text(path.read_text().replace("relu", "tanh"))
    assert "mine is stale" in command(table)[2] and "| Mine! (stale)<sup>a</sup> |" in Path("t.md").read_text()
    train_cells(models=["mlp"], plugins=[place], trials=0)
    assert command(table.replace("t.md", "t.csv"))[0] == 0 and pd.read_csv("t.csv")["stale"].tolist() == [False, True]
    train_cells(**options)
    assert len(workers) == 6 and "stale" not in "".join(command(table)[1:])


def test_a_model_that_format_1_knew_by_its_bytes_keeps_its_records(workers, monkeypatch):
    path, options = write_plugin("models/mine.py"), {"models": ["mine"], "trials": 0}
    with monkeypatch.context() as released:
        released.setattr("gtbench.model.registry.behaviour_hash", lambda code: code.content_hash)
        train_cells(**options)
    for edit in ("", "# a comment\n"):
        path.write_text(edit + path.read_text())
        assert results_of(results="store").models["mine"].display == "mine"
        assert len(train_cells(**options)[0].runs) == len(workers) == 2


def test_any_plain_state_is_saved_whole():
    edges = torch.eye(3).to_sparse_csr()
    state = {
        "a": edges,
        "b": torch.ones(2).bfloat16(),
        "c": {0: (1.5, None), "tensor": ["array", {2}]},
        "d": np.ones(2),
    }
    header = Header(train_conditions(), "tiny", 0, {}, "", "main", "")
    Weights(header, state, np.zeros(3)).save(Path("m.npz"))
    loaded = Weights.load(Path("m.npz")).state
    assert loaded["c"] == state["c"] and loaded["d"].tolist() == [1, 1]
    for name in "ab":
        torch.testing.assert_close(loaded[name], state[name])


def train_conditions():
    return make_plan(Request.of(profile="quick", models="mlp")).tasks[0].cell.conditions


def test_a_model_that_learns_outside_its_state_is_refused_on_loading(command, workers):
    learnt = "self.seen = self.training or getattr(self, 'seen', False)\n        nodes = nodes * self.seen"
    write_plugin("models/mine.py", behaviour=learnt)
    line = f"predict --model mine --dataset {write_graph()}"
    assert command(f"{line} {QUICK} --trials 0 --save m.npz")[0] == 0
    status, _, errors = command(f"{line} --load m.npz --nodes all --out p.csv")
    assert status == 2 and "must be in its state_dict()" in errors and not Path("p.csv").exists()


def test_fit_takes_runs_keywords_and_leaves_the_callers_generators():
    draws = []
    for fits in (False, True):
        torch.manual_seed(5), np.random.seed(5)
        if fits:
            with torch.no_grad():
                fitted = gtbench.fit("mlp", write_graph(), splits="3-shot", run=np.int64(1), profile="quick", jobs=0)
        draws.append((torch.rand(1).item(), np.random.rand()))
    assert draws[0] == draws[1] and (fitted.predictions["part"] == "train").sum() == 9


def test_a_variant_that_a_graph_cannot_have_is_left_out(capsys):
    options = {"models": "mlp", "datasets": SAMPLES / "clean", "sweep": {"features": np.array(["raw", "row"])}}
    cells = [task.cell for task in make_plan(Request.of(profile="quick", **options)).tasks]
    assert [cell.variant for cell in cells if cell.study] == ["features = raw"]
    assert "'features = row' of sweep_features is left out" in capsys.readouterr().err
