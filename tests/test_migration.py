"""What earlier releases stored. Each folder of `stores` was written by the release of its format."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from gtbench import request
from helpers import ROOT, results_of, train_cells, write_graph, write_plugin

STORES = ROOT / "tests" / "stores"


def lines_of(folder):
    lines = [json.loads(line) for path in Path(folder).glob("records/*/*/*") for line in path.read_text().splitlines()]
    return {line["key"]: line for line in lines if "key" in line}


@pytest.fixture
def second_format():
    shutil.copytree(STORES / "format-2", "store")
    write_plugin("models/mine.py")
    return write_graph()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flags"), [("quick", "--profile quick"), ("cpu", "--trials 14 --runs 2")])
def test_format_2_reports_every_fit_that_its_release_reported(name, flags, second_format, command):
    before = {path: path.read_bytes() for path in Path("store").rglob("*.jsonl")}
    status, _, errors = command(f"report {flags} --results store --reports out")
    assert status == 0 and "stale" not in errors and ("come from an earlier" in errors)
    for path in Path("store/reported").glob(f"{name}-*.csv"):
        then = pd.read_csv(path)
        now = pd.read_csv(Path("out", path.name.partition("-")[2]))[then.columns]
        # A search in which every trial failed is now a failed run.
        pd.testing.assert_frame_equal(now[now["key"].isin(then["key"])].reset_index(drop=True), then, check_dtype=False)
        assert set(now.loc[~now["key"].isin(then["key"]), "status"]) <= {"failed"}
    assert {path: path.read_bytes() for path in Path("store").rglob("*.jsonl")} == before


def test_an_edit_that_format_2_recorded_still_replaces_the_version_before_it(second_format):
    assert list(results_of(results="store", profile="quick", trials=0).models) == ["mine"]


@pytest.mark.slow
def test_a_shared_search_goes_on_from_format_2_and_draws_what_its_release_drew(second_format, whole_fits):
    options = {"profile": "cpu", "models": ["mine"], "splits": ["sparse"], "trials": 14}
    (old,) = train_cells(**options, runs=3)
    assert [fit.number for fit in whole_fits] == [2] and len(old.runs[2].trials) == 14
    (new,) = train_cells(**options, runs=1, results="fresh")
    # TPE's own draws, from the thirteenth on, would follow another processor's rounding.
    assert [one.config for one in new.runs[0].trials[:12]] == [one.config for one in old.runs[0].trials[:12]]
    assert [one.objective.loss for one in new.runs[0].trials[:3]] == pytest.approx(
        [one.objective.loss for one in old.runs[0].trials[:3]], rel=1e-2
    )
    whole_fits.clear()
    train_cells(**options | {"trials": 15}, runs=1)
    assert len(whole_fits) == 1 + 1


def test_the_trials_of_a_search_that_was_cut_short_are_kept(second_format, whole_fits):
    (path,) = Path("store/records/tiny/sparse").iterdir()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + 8]))
    train_cells(profile="cpu", models=["mine"], splits=["sparse"], trials=14, runs=1)
    assert len(whole_fits) == 14 - 8 + 1


def test_a_model_that_the_release_of_format_2_saved_gives_its_predictions(second_format, command):
    line = f"predict --model mine --dataset {second_format} --load store/mine.npz --nodes all --out now.csv"
    assert command(line)[0] == 0
    now, then = pd.read_csv("now.csv"), pd.read_csv("store/mine.csv")
    pd.testing.assert_frame_equal(now[then.columns.drop("probability")], then.drop(columns="probability"), atol=2e-4)
    assert now["probability"].corr(then["probability"], method="spearman") > 0.95  # it is now calibrated


@pytest.mark.slow
def test_fits_without_their_plan_are_told_of_and_a_damaged_plan_gives_no_traceback(second_format, command):
    for path in sorted(Path("store/records").glob("plan-*"))[-2:]:
        lines = path.read_text().splitlines()
        for number in range(len(lines)):
            path.write_text("\n".join([*lines[:number], '{"format":2,"kind":"model"}', *lines[number + 1 :]]))
            assert results_of(results="store").cells
        path.write_text("\n".join(lines))
    assert command("report --results store")[0] == 0
    path.unlink()
    assert "no plan describes" in command("report --results store")[2]


def test_a_store_of_format_1_opens_whole_and_merges(workers, command):
    shutil.copytree(STORES / "format-1", "old")
    results = results_of(results="old")
    statuses = [(cell.model, cell.status) for cell in results.cells]
    assert statuses == [("sgc", "complete")] + [("mine", "complete")] * 4 + [("raises", "failed")] * 4
    records = lines_of("old")
    assert set(pd.concat([results.runs, results.trials])["key"].dropna()) == set(records)
    for run in results.runs.query("status == 'complete'").itertuples():
        assert run.test_accuracy == pytest.approx(100 * records[run.key]["test"]["accuracy"], abs=1e-6)
    train_cells(models=["mlp"], results="new")
    status = command("merge old --results new")[0]
    assert status == 0 and "earlier protocol" in command("report --results new --profile quick --reports out")[2]
    (earlier,) = Path("out/earlier").iterdir()
    assert pd.read_csv(earlier / "runs.csv")["model"].tolist()[:4] == ["sgc", "sgc", "mine", "mine"]
    assert pd.read_csv("out/runs.csv")["model"].tolist() == ["mlp", "mlp"]


def test_a_damaged_record_of_format_1_is_named(capsys):
    shutil.copytree(STORES / "format-1", "old")
    lines = list(map(json.loads, (path := Path("old/records/tiny/dense/sgc.jsonl")).read_text().splitlines()))
    lines[3]["test"]["accuracy"] = 9.1
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert results_of(results="old").cells[0].status == "partial" and "line 4 of" in capsys.readouterr().err


def test_format_1_that_lay_over_the_first_releases_records_opens_whole_without_them(command):
    shutil.copytree(STORES / "format-1-layered", "results")
    before = {path: path.read_bytes() for path in Path("results").rglob("*.json*")}
    write_plugin("models/mine.py")
    status, _, errors = command("report --datasets citeseer --splits sparse --models mine --reports out")
    assert status == 0 and "earlier protocol" in errors and "merge" not in errors and "stale" not in errors
    shown = pd.concat(pd.read_csv(f"out/{name}.csv") for name in ("runs", "studies", "trials"))
    assert set(shown["key"]) == set(lines_of("results"))
    assert {path: path.read_bytes() for path in Path("results").rglob("*.json*")} == before


def test_format_1_that_added_runs_to_a_shipped_cell_asks_for_that_release_and_is_whole_with_it(command, monkeypatch):
    monkeypatch.setattr(request, "shipped", lambda folder: Path("gone"))
    shutil.copytree(STORES / "format-1-more-runs", "gtbench-output/results")
    assert "a24a729, and run: gtbench merge" in command("report --runs 6")[2]
    assert "New under cpu (an earlier protocol): mlp." in command(["merge", STORES / "format-1-shipped"])[1]
    status, output, errors = command("report --runs 6")
    assert status == 0 and "merge" not in errors and "56.58 ± 2.57" in output  # as that release printed it
