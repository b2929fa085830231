"""Two people's stores, and stores of format 1."""

import json
import shutil
import subprocess
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import msgspec
import pandas as pd
import pytest

from gtbench import request
from gtbench.runner import fit
from helpers import ROOT, record_files, results_of, stored_records, train_cells, write_plugin

STORES = ROOT / "tests" / "stores"


def table(folder):
    return {cell.label: (cell.status, cell.scores()) for cell in results_of(results=folder).cells}


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_git_merges_two_peoples_work_on_one_store(workers):
    write_plugin("hers.py", "hers"), write_plugin("his.py", "his")
    git("init", "-b", "first")
    train_cells(models=["sgc"])
    git("add", "store/records"), git("commit", "-m", "shared"), git("branch", "second")
    expected = {}
    for branch, name in (("first", "hers"), ("second", "his")):
        git("checkout", branch)
        train_cells(models=[name, "sgc", "mlp"], plugins=[f"{name}.py"], splits=["dense", "sparse"])
        expected |= table("store")
        git("add", "store/records"), git("commit", "-m", name)
    git("merge", "first", "-m", "both")
    assert table("store") == expected and len(expected) == 8


@pytest.mark.parametrize("way", ["merge", "copy"])
def test_merging_or_copying_the_records_keeps_every_row(way, workers, command):
    train_cells(models=["sgc"], results="ours")
    train_cells(models=["theirs", "sgc"], plugins=[write_plugin("theirs.py", "theirs")], results="other")
    expected = table("ours") | table("other")
    if way == "copy":
        shutil.copytree("other/records", "ours/records", dirs_exist_ok=True)
    else:
        assert "4 new records" in (output := command("merge other --results ours")[1]) and "quick: theirs" in output
        files = sorted(Path("ours").rglob("*"))
        assert (
            "0 new records" in command("merge other ours --results ours")[1]
            and sorted(Path("ours").rglob("*")) == files
        )
    assert table("ours") == expected and len(expected) == 2


def test_records_without_their_plan_are_told_of(workers, command):
    train_cells(models=["sgc"], results="ours")
    train_cells(models=["mlp"], results="other")
    shutil.copy(record_files("other")[0], record_files("ours")[0].parent)
    assert "no plan describes" in command("report --results ours")[2]


def test_a_cell_that_two_machines_tuned_differently_stays_whole(workers, command, monkeypatch):
    def elsewhere(one, device):
        result = execute(one, device)
        objective = msgspec.structs.replace(result.record.objective, score=1 - one.number / 100)
        return replace(result, record=msgspec.structs.replace(result.record, objective=objective))

    (whole,) = train_cells(models=["appnp"], trials=12, results="whole")
    execute = fit.execute
    monkeypatch.setattr(
        "helpers.execute", lambda one, device: elsewhere(one, device) if one.kind == "trial" else execute(one, device)
    )
    train_cells(models=["appnp"], trials=6, runs=1, results="part")
    for number, path in enumerate(record_files("part") * 2):  # whichever file is read first
        shutil.copy(path, record_files("whole")[0].with_name(f"appnp.{'0z'[number] * 9}.jsonl"))
    workers.clear()
    (merged,) = train_cells(models=["appnp"], trials=12, results="whole")
    assert workers == [] and merged == whole


def test_two_models_of_one_name_both_keep_their_row_and_an_edit_replaces_ones_own(workers, command, monkeypatch):
    def train(person, number):
        with chdir(person):
            write_plugin("models/mine.py", behaviour=f"assert {number}")
            return train_cells(models=["mine"], trials=0)[0].cell.conditions.revision

    def rows():
        return {name: model.revision for name, model in results_of(results="store").models.items()}

    for person in ("ours", "other"):
        Path(person).mkdir()
    ours, _, theirs = train("ours", 1), train("other", 2), train("other", 3)
    monkeypatch.chdir("ours")
    assert "several versions of mine" in command("merge ../other/store --results store")[2]
    assert rows() == {"mine": ours, f"mine@{theirs[:6]}": theirs}
    edited = train(".", 4)
    assert rows() == {"mine": edited, f"mine@{theirs[:6]}": theirs}


def test_a_store_of_format_1_opens_whole_and_merges(workers, command):
    shutil.copytree(STORES / "format-1", "old")
    results = results_of(results="old")
    statuses = [(cell.model, cell.status) for cell in results.cells]
    assert statuses == [("sgc", "complete")] + [("mine", "complete")] * 4 + [("raises", "failed")] * 4
    records = {record["key"]: record for record in stored_records("old")}
    assert set(pd.concat([results.runs, results.trials])["key"].dropna()) == set(records)
    for run in results.runs.query("status == 'complete'").itertuples():
        assert run.test_accuracy == pytest.approx(100 * records[run.key]["test"]["accuracy"], abs=1e-6)
    train_cells(models=["mlp"], results="new")
    status = command("merge old --results new")[0]
    assert status == 0 and "earlier protocol" in command("report --results new --profile quick --reports out")[2]
    (earlier,) = Path("out/earlier").iterdir()
    assert pd.read_csv(earlier / "runs.csv")["model"].tolist() == ["sgc", "sgc", "mine", "mine"]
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
    assert set(shown["key"]) == {record["key"] for record in stored_records("results")}
    assert {path: path.read_bytes() for path in Path("results").rglob("*.json*")} == before


def test_format_1_that_added_runs_to_a_shipped_cell_asks_for_that_release_and_is_whole_with_it(command, monkeypatch):
    monkeypatch.setattr(request, "shipped", lambda folder: Path("gone"))
    shutil.copytree(STORES / "format-1-more-runs", "gtbench-output/results")
    assert "a24a729, and run: gtbench merge" in command("report --runs 6")[2]
    assert "New under cpu (an earlier protocol): mlp." in command(["merge", STORES / "format-1-shipped"])[1]
    status, output, errors = command("report --runs 6")
    assert status == 0 and "merge" not in errors and "56.58 ± 2.57" in output  # as that release printed it
