"""`score`, `compare`, `table --show`, `--perturb` and `cite`: from records to what a paper needs."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import gtbench
from gtbench._files import builtin_names
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.report.citing import _shipped_entries
from gtbench.runner.perturbing import perturbed
from helpers import DATA, N, builtin_models, stored_records, train_cells, write_graph
from made_up import made_up_results
from test_report import compiled

QUICK = "--profile quick --results store"
TESTS = [evaluation_split(DATA, "dense", number).test for number in range(2)]


def answers(is_wrong):
    """For both runs. `is_wrong` has a row of nodes for each."""
    return np.where(is_wrong, (DATA.labels + 1) % 3, DATA.labels)


def score(command, name, probabilities, graph="tiny.npz"):
    np.savez("outside.npz", probabilities=probabilities)
    return command(f"score outside.npz --name {name} --dataset {graph} --split dense {QUICK} --reports out")


@pytest.mark.slow
def test_outside_predictions_get_exactly_their_score_and_are_marked_everywhere(command, workers):
    train_cells(models=["mlp", "sgc"])
    assert command("export --dataset tiny.npz --split dense --out given.npz")[0] == 0
    is_wrong = np.zeros((10, N), bool)
    for run, mask in enumerate(np.load("given.npz")["test_masks"]):
        is_wrong[run, np.flatnonzero(mask)[: 3 + run]] = True
    for shift in (1, 0):  # the second file replaces the first
        status, output, _ = score(command, "jax", np.eye(3)[(answers(is_wrong) + shift) % 3])
    expected, runs = [100 - 100 * wrong / len(TESTS[0]) for wrong in (3, 4)], pd.read_csv("out/runs.csv")
    assert status == 0 and runs.loc[runs["external"], "test_accuracy"].tolist() == pytest.approx(expected, abs=1e-4)
    assert "Where jax (external) stands" in output and "unverified" in Path("out/tables/dense.tex").read_text()
    assert all("jax (external)" in Path("out", name).read_text() for name in ("index.html", "tables/leaderboard.md"))
    assert "jax" not in Path("out/tables/cost.csv").read_text()
    assert command(f"verify {QUICK} --datasets tiny.npz")[1].count("same") == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda good: good[0], "shape (90, 3); expected runs × nodes × classes, (2, 90, 3)"),
        (lambda good: good[:, :, :2], "shape (2, 90, 2)"),
        (lambda good: good[:1], "it has 1 run, and this table has 2"),
        (lambda good: np.where(np.arange(N)[:, None] == 7, np.nan, good), "run 0, node 7 has NaN"),
        (lambda good: np.log(good), "negative value. For logits"),
        (lambda good: 2 * good, "does not sum to 1"),
        (lambda good: good.astype(object), "no array of numbers"),
    ],
)
def test_bad_predictions_are_named_and_nothing_is_recorded(change, cause, command):
    status, _, errors = score(command, "jax", change(np.full((2, N, 3), 1 / 3)), write_graph())
    assert status == 2 and cause in errors and not stored_records()


def test_an_outside_row_cannot_take_a_models_name_and_an_export_may_take_its_graphs(command):
    assert "taken by 'gcn'" in score(command, "GCN", np.full((2, N, 3), 1 / 3), write_graph())[2]
    assert command("export --dataset csbm --split dense --out csbm.npz")[0] == 0
    assert "mlp on csbm_npz, given" in command(f"{QUICK} --datasets csbm.npz --models mlp --dry-run")[1]


def test_the_groups_against_a_hand_calculation(command):
    write_graph()
    wrong = np.random.RandomState(0).rand(2, 2, N) < 0.3
    for name, is_wrong in zip("ab", wrong, strict=True):
        score(command, name, np.eye(3)[answers(is_wrong)])
    status, output, _ = command(f"compare a b --datasets tiny.npz --split dense {QUICK} --out pair.csv")
    frame, links = pd.read_csv("pair.csv", dtype={"group": str}), DATA.adjacency.toarray()
    assert status == 0 and ",".join(frame) == "dataset,by,group,nodes,a,b,difference,low,high"
    degrees = links.sum(axis=1)
    alike = (links * (DATA.labels[:, None] == DATA.labels)).sum(axis=1) / degrees.clip(min=1)
    for one in frame.itertuples():
        low, high = (re.findall(r"[\d.]+", one.group) * 2 or [0, 0])[:2]
        members = (
            {
                "all": degrees >= 0,
                "class": DATA.labels == float(low),
                "degree": (float(low) <= degrees) & (degrees <= float(high)),
                "homophily": (degrees > 0) & (float(low) <= alike) & ((alike < float(high)) | (high == "1")),
            }[one.by]
            if "neighbour" not in one.group
            else degrees == 0
        )
        nodes = {run: test[members[test]] for run, test in enumerate(TESTS) if members[test].any()}
        a, b = ([100 - 100 * own[run, inside].mean() for run, inside in nodes.items()] for own in wrong)
        assert (one.a, one.b, one.difference) == pytest.approx(
            (np.mean(a), np.mean(b), np.mean(a) - np.mean(b)), abs=1e-3
        )
        assert one.nodes == round(np.mean(list(map(len, nodes.values()))))
        if np.ptp(np.subtract(a, b)) > 1e-6:
            assert (one.low, one.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), abs=1e-2)
    assert set(frame["by"]) == {"all", "degree", "homophily", "class"} and "degree" in output
    assert frame.iloc[0][["a", "b"]].tolist() == pd.read_csv("out/tables/dense.csv")["mean"].tolist()
    assert all(Path(f"pair.{suffix}").stat().st_size for suffix in ("tex", "pdf", "png"))


def test_groups_of_two_classes_are_scored_by_the_columns_ranking_metric(command):
    labels = 1 * (DATA.labels == 0) * (np.arange(N) % 2)
    chances = np.random.RandomState(0).randint(256, size=(2, 2, N)) / 255
    for name, own in zip("ab", chances, strict=True):
        score(command, name, np.stack([1 - own, own], axis=2), write_graph(labels=labels))
    frame = gtbench.compare("a", "b", "tiny.npz", profile="quick", results="store")
    data, one = GraphData.build(DATA.features, np.stack(DATA.adjacency.nonzero(), 1), labels), frame.iloc[1]
    tests = [evaluation_split(data, "dense", run).test for run in range(2)]
    nodes = [test[data.degrees[test] <= int(one["group"].split()[-1])] for test in tests]
    areas = [roc_auc_score(labels[own], chances[0, run, own]) for run, own in enumerate(nodes) if labels[own].any()]
    assert one["a"] == pytest.approx(100 * np.mean(areas))


def test_compare_trains_only_what_has_no_record_or_no_predictions(workers, empty_cache):
    options = {"datasets": write_graph(), "split": "dense", "profile": "quick", "results": "store"}
    train_cells(models=["sgc"])
    first = gtbench.compare("sgc", "mlp", **options)
    assert [fit.cell.model.name for fit in workers] == ["sgc"] * 4 + ["mlp"] * 4
    assert gtbench.compare("sgc", "mlp", **options).equals(first) and len(workers) == 8
    for path in Path("store").rglob("sgc*.npz"):
        path.unlink()
    for _ in range(2):
        assert gtbench.compare("sgc", "mlp", **options).equals(first) and len(workers) == 10


def test_a_table_shows_any_recorded_result_and_score(command, workers):
    cells = train_cells(models=["sgc", "mlp"], trials=3)
    line = f"table {QUICK} --trials 3 --split dense --models sgc mlp --out t.csv"
    for show, name, field, unit in (("default", "macro_f1", "macro_f1", 100), ("ensemble", "log_loss", "loss", 1)):
        assert command(f"{line} --show {show} --score {name}")[0] == 0
        means = [unit * np.mean([getattr(getattr(run, show).test, field) for run in one.runs]) for one in cells]
        assert pd.read_csv("t.csv")["mean"].tolist() == pytest.approx(means, abs=1e-5)
    assert pd.read_csv("t.csv")["place"].tolist() == ([1, 2] if means[0] < means[1] else [2, 1]) and len(workers) == 12


def test_stars_show_their_direction_and_the_caption_names_the_test(command):
    means = {"sgc": 60, "mlp": 70, "gcn": 80, "gat": 70.1}
    made_up_results(
        lambda cell: list(means[cell.model] + np.random.RandomState(int(means[cell.model] * 10)).rand(5)),
        models=list(means), datasets=["acm"], splits=["dense"],
    )  # fmt: skip
    line = "table --results store --split dense --models sgc gcn gat mlp --out t.tex"
    assert command(f"{line} --against mlp")[0] == 0 and "Tukey's and Bonferroni's tests" in Path("t.tex").read_text()
    rows = [re.findall(r"(up|down)arrow", row) for row in Path("t.tex").read_text().splitlines() if r"$\pm$" in row]
    assert rows == [["up", "down"], ["down"], ["up"], [], []]
    status, _, errors = command(f"{line} --show ensemble")
    assert status == 2 and "have no ensemble accuracy" in errors


def test_each_perturbation_changes_what_it_names_and_no_more():
    split, edges = evaluation_split(DATA, "dense", 0), DATA.adjacency.nnz // 2
    kinds = ("drop_edges", "add_edges", "feature_noise", "label_noise")
    fewer, more, noisy, flipped = (perturbed(DATA, split, f"{kind}=0.4", 0) for kind in kinds)
    for one, removed, added in ((fewer, round(0.4 * edges), 0), (more, 0, round(0.4 * edges))):
        change = (one.adjacency - DATA.adjacency).data
        assert ((change < 0).sum() // 2, (change > 0).sum() // 2) == (removed, added)
    before, after = DATA.features.toarray(), noisy.features.toarray()
    assert (np.sort(before, axis=0) == np.sort(after, axis=0)).all() and 0.05 < (before != after).mean() <= 0.4
    changed = np.flatnonzero(flipped.labels != DATA.labels)
    assert len(changed) == round(0.4 * len(split.train)) and set(changed) <= set(split.train)
    assert all((one.labels == DATA.labels).all() for one in (fewer, more, noisy))
    assert len({one.content_hash for one in (DATA, fewer, more, noisy, flipped)}) == 5
    assert perturbed(DATA, split, "drop_edges=0.4", 1).content_hash != fewer.content_hash


@pytest.mark.slow
def test_a_perturbation_starts_from_each_runs_choice_and_shares_its_level_zero(command, whole_fits):
    line = f"{QUICK} --models sgc mlp --datasets {write_graph()} --splits dense --reports out"
    assert command(f"{line} --perturb drop_edges=1 label_noise=1")[0] == 0 and len(whole_fits) == 2 * 2 * (2 + 2)
    dropped, flipped = (
        pd.read_csv(f"out/figures/perturb_{kind}_dense.csv").set_index(["model", "level"])
        for kind in ("drop_edges", "label_noise")
    )
    main = pd.read_csv("out/tables/dense.csv").set_index("model")["mean"]
    assert dropped.xs(0, level="level")["mean"].to_dict() == pytest.approx(main.to_dict())
    assert dropped.loc[("mlp", 1), "change"] == 0 != dropped.loc[("sgc", 1), "change"]
    assert (flipped.xs(1, level="level")["change"] < -15).all()
    chosen, varied = (pd.read_csv(f"out/{name}.csv")[["model", "run", "config"]] for name in ("runs", "studies"))
    assert set(map(tuple, varied.to_numpy())) == set(map(tuple, chosen.to_numpy()))
    assert "from 0 to 1, not '2'" in command(f"{line} --perturb drop_edges=2")[2]


def test_everything_built_in_has_a_reference_and_the_models_agree_with_their_citations():
    assert set(_shipped_entries("datasets")) == set(builtin_names()["datasets"])
    for name, model in builtin_models().items():
        entries = "".join(_shipped_entries("models").get(name, {}).values())
        assert all(number in entries for number in re.findall(r"\d{4}\.\d{5}", model.citation)), name
    assert list(_shipped_entries("models")["gat"]) == ["velickovic2018gat", "luo2024classic"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bibtex"), reason="needs bibtex")
def test_the_bibtex_and_the_methods_compile_together(command):
    Path("own.toml").write_text(f'path = "{write_graph()}"\ndisplay = "R&D_1"\ncredit = "50% by }} me @ home"')
    names = builtin_names()["datasets"]
    line = f"cite --profile next --datasets own.toml {' '.join(names)} --out refs.bib --methods methods.tex"
    assert command(line)[0] == 0
    body = r"\sloppy\input{methods}\bibliographystyle{plain}\bibliography{refs}"
    Path("report.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    compiled(".")
    assert "Warning" not in subprocess.run(["bibtex", "report"], capture_output=True, text=True, check=True).stdout
    text = " ".join([compiled("."), compiled(".")][1].split())
    assert "?" not in text.partition("References")[0] and "Kipf" in text and "7 trials a run" in text
    assert command("cite --models gcn --datasets cora --out refs.bib --methods methods.tex")[0] == 0
    assert Path("refs.bib").read_text().count("@") == 5 and "are test nodes in some" in Path("methods.tex").read_text()
