"""Records on disk: damage, size, and protocols."""

import json
import zlib
from pathlib import Path

import pandas as pd
import pytest

from gtbench import GtbenchError
from gtbench.store.store import Store
from helpers import numbers_in, record_files, results_of, stored_records, train_cells, write_graph


def test_a_torn_last_line_is_ignored_and_then_made_again(workers, capsys):
    train_cells(models=["sgc"])
    whole, (path,) = numbers_in("store"), record_files()
    path.write_bytes(path.read_bytes()[:-40])
    assert len(Store([Path("store")]).runs) == 1
    assert "ignoring line 2" in capsys.readouterr().err
    workers.clear()
    train_cells(models=["sgc"])
    assert len(workers) == 2 and numbers_in("store") == whole
    capsys.readouterr()
    Store([Path("store")])
    assert capsys.readouterr().err == ""


def test_a_whole_last_record_without_its_line_end_is_kept(workers):
    train_cells(models=["sgc"], runs=1)
    (path,) = record_files()
    path.write_bytes(path.read_bytes().rstrip())
    train_cells(models=["sgc"], runs=2)
    assert len(workers) == 4 and len(Store([Path("store")]).runs) == 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda run: run["tuned"].pop("test"), "missing required field `test`"),
        (lambda run: run.pop("tuned"), "either scores or an error"),
        (lambda run: run.pop("format"), "missing required field `format`"),
        (lambda run: run["tuned"]["test"].update(accuracy=9.1), "<= 1.0 - at `$.tuned.test.accuracy`"),
        (lambda run: run["fit"].update(seconds="slow"), "`$.fit.seconds`"),
    ],
)
def test_a_damaged_record_is_named_and_the_others_are_kept(damage, cause, workers, command):
    train_cells(models=["sgc"], runs=3)
    (path,) = record_files()
    lines = list(map(json.loads, path.read_text().splitlines()))
    damage(lines[1])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    status, output, errors = command("report --results store")
    assert status == 0 and "(2/3 runs)" in output and f"line 2 of {path.resolve()}" in errors and cause in errors


def test_a_newer_format_is_refused_and_left_as_it_is(workers):
    train_cells(models=["sgc"], trials=0, runs=1)
    (path,) = record_files()
    path.write_text(newer := json.dumps({**stored_records("store")[0], "format": 99}) + "\n")
    with pytest.raises(GtbenchError, match=r"format 99.*Upgrade"):
        train_cells(models=["sgc"])
    assert path.read_text() == newer


def test_a_run_keeps_a_thinned_curve_and_its_processors_speed(whole_fits):
    (run,) = train_cells(models=["mlp"], trials=0, runs=1)[0].runs
    epochs = [point.epoch for point in run.curve]
    assert run.fit.epochs > 12 >= len(epochs) and (epochs[0], epochs[-1]) == (1, run.fit.epochs) and run.fit.speed > 0
    kept = run.curve[epochs.index(run.fit.best_epoch)]
    assert kept.validation_score == pytest.approx(run.tuned.validation.accuracy, abs=1e-3)
    assert run.curve[-1].training_loss < run.curve[0].training_loss


def test_a_grid_of_6_000_runs_takes_under_60_mb_and_6_mb_of_a_wheel(workers):
    train_cells(profile="next", models=["gprgnn"], runs=5)
    (content,) = (path.read_bytes() for path in record_files())
    assert len(content) / 5 * 6000 < 60e6 and len(zlib.compress(content)) / 5 * 6000 < 6e6


def test_an_edited_profile_never_shares_a_table_with_the_old_one(workers, edit_profile, command):
    line = f"--profile quick --datasets {write_graph()} --results results --reports out --models"
    command(f"{line} sgc")
    edit_profile("quick", 'note = "warm-up of', 'note = "a warm-up of')
    assert "Nothing to train" in command(f"{line} sgc")[1]
    edit_profile("quick", "warmup = { high = 5", "warmup = { high = 6")
    for arguments in (f"{line} mlp", "report --profile quick --results results --reports out"):
        errors = command(arguments)[2]
        (earlier,) = Path("out/earlier").iterdir()
        assert (
            "earlier protocol" in errors
            and str(earlier) in errors
            and earlier.name in Path("out/index.html").read_text()
        )
        assert pd.read_csv("out/tables/dense.csv")["model"].tolist() == ["mlp"]
        assert pd.read_csv(earlier / "tables/dense.csv")["model"].tolist() == ["sgc"]
        assert "an earlier protocol" in (earlier / "tables/dense.tex").read_text()


@pytest.mark.slow
def test_a_model_that_only_an_earlier_protocol_holds_can_still_be_named(whole_fits, edit_profile, command):
    flags = f"--profile quick --datasets {write_graph()} --results results"
    command(f"{flags} --models sgc gcn")
    edit_profile("quick", "patience = 15", "patience = 14")
    command(f"{flags} --models mlp gcn")

    def models(folder):
        return set(pd.read_csv(Path(folder, "runs.csv"))["model"])

    for names, earlier in (("gcn", False), ("sgc", True), ("sgc gcn", True)):
        out = names.replace(" ", "-")
        assert command(f"report {flags} --reports {out} --models {names}")[0] == 0 and models(out) == set(names.split())
        assert command(f"table {flags} --split dense --out {out}.md --models {names}")[0] == 0
        for path in (f"{out}/tables/dense.md", f"{out}.md"):
            assert ("an earlier protocol" in Path(path).read_text()) == earlier
    assert "earlier protocol" in command(f"report {flags} --reports both --models sgc mlp")[2]
    assert [models(folder) for folder in ("both", *Path("both/earlier").iterdir())] == [{"mlp"}, {"sgc"}]
    status, _, errors = command(f"table {flags} --split dense --out both.md --models sgc mlp")
    assert status and "sgc is recorded under another protocol" in errors and not Path("both.md").exists()
    status, output, _ = command(f"verify {flags} --models sgc mlp")
    assert status == 0 and output.count("same") == 2
    assert "Did you mean sgc?" in command(f"report {flags} --models sgcc")[2]


@pytest.mark.slow
def test_all_spellings_of_a_value_are_one_protocol(workers, command):
    line = f"--profile quick --datasets {write_graph()} --trials 0 --results store --models"
    command(f"{line} gcn --set hidden=16 lr=0.01 residual=true features=row")
    command(f"{line} gat --set LR=1e-2 Features=ROW residual=yes hidden=16.0 --metric accuracy")
    (folder,) = Path("gtbench-output/reports").iterdir()
    assert pd.read_csv(folder / "tables/dense.csv")["model"].tolist() == ["gcn", "gat"]
    status, output, _ = command(
        "report --results store --profile quick --trials 0 --set hidden=1.6e1 lr=.01 residual=on features=Row"
    )
    assert status == 0 and str(folder) in output
    assert command("report --results store --set hidden=32")[0] == 2


def test_a_long_name_still_names_a_file(workers):
    (progress,) = train_cells(models=["sgc"], datasets=[write_graph(f"{'я' * 54}.npz")], trials=0)
    assert len(progress.scores()) == len(results_of(results="store").cells[0].scores()) == 2
