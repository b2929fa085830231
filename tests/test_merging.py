"""Two people's stores."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest

from gtbench.data.splits import evaluation_split
from gtbench.store.store import Store
from helpers import DATA, record_files, results_of, train_cells, write_plugin


def table(folder):
    return {cell.label: (cell.status, cell.scores()) for cell in results_of(results=folder).cells}


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.mark.slow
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
        assert "2 new runs" in (output := command("merge other --results ours")[1]) and "quick: theirs" in output
        files = sorted(Path("ours").rglob("*"))
        assert (
            "0 new runs" in command("merge other ours --results ours")[1] and sorted(Path("ours").rglob("*")) == files
        )
    assert table("ours") == expected and len(expected) == 2


def test_one_file_of_records_needs_no_other(workers):
    train_cells(models=["sgc"], results="ours")
    train_cells(models=["mlp"], results="other")
    shutil.copy(record_files("other")[0], record_files("ours")[0].parent)
    assert table("other").items() <= table("ours").items() and len(table("ours")) == 2


def test_predictions_come_along(workers, command):
    (run,) = train_cells(models=["mlp"], runs=1, results="other")[0].runs
    command("merge other --results ours")
    assert len(Store([Path("ours")]).predictions(run)["classes"]) == len(evaluation_split(DATA, "dense", 0).test)


def test_ones_own_scores_stay_where_another_machine_had_others(workers, command):
    train_cells(models=["sgc"], results="ours")
    train_cells(models=["mlp", "sgc"], results="other")
    for path in record_files("other"):
        path.write_text(path.read_text().replace('"test":{"accuracy":0.', '"test":{"accuracy":0.0'))
    ours, theirs = table("ours"), table("other")
    assert command("merge other --results ours")[0] == 0 and table("ours") == theirs | ours != theirs


@pytest.mark.parametrize("file", ["here", "gone"])
def test_a_colleagues_edit_of_ones_model_never_takes_its_row(file, workers, command):
    write_plugin("ours/models/mine.py")
    with chdir("ours"):
        (own,) = train_cells(models=["mine"], trials=0)
    shutil.copytree("ours", "other")
    with chdir("other"):
        write_plugin("models/mine.py", behaviour="nodes = nodes.flip(0)")
        (theirs,) = train_cells(models=["mine"], trials=0)
    with chdir("ours"):
        file == "here" or shutil.rmtree("models")
        assert "several versions of mine" in command("merge ../other/store --results store")[2]
        shown = {cell.model: list(cell.scores().values()) for cell in results_of(results="store").cells}
    mark = theirs.cell.model.revision[:6]
    assert shown == {"mine": pytest.approx(own.scores()), f"mine@{mark}": pytest.approx(theirs.scores())}


def test_a_colleagues_own_edit_replaces_what_was_merged_before(workers, command):
    for number in range(2):
        write_plugin("other/models/theirs.py", "theirs", f"assert {number} < 2")
        with chdir("other"):
            (theirs,) = train_cells(models=["theirs"], trials=0)
        errors = command("merge other/store --results ours")[2]
    assert "theirs is replaced" in errors and list(results_of(results="ours").models.values()) == [theirs.cell.model]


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
