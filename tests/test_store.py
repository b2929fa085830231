import json
import shutil
from pathlib import Path

import pytest

from gtbench import GtbenchError
from gtbench.experiment.options import Options
from gtbench.records.store import Store
from gtbench.report.results import load_results, runs_frame
from helpers import ROOT, numbers_in, stored_records, train_cells


def test_a_torn_last_line_is_ignored_and_then_made_again(workers, capsys):
    train_cells(models=["sgc"])
    whole, (path,) = numbers_in("store"), Path("store").rglob("*.jsonl")
    path.write_bytes(path.read_bytes()[:-40])
    assert len(Store([Path("store")]).records) == 3
    assert "ignoring line 4" in capsys.readouterr().err
    workers.clear()
    train_cells(models=["sgc"])
    assert len(workers) == 1 and numbers_in("store") == whole


def test_a_whole_last_record_without_its_line_end_is_kept(workers):
    train_cells(models=["sgc"], runs=1)
    (path,) = Path("store").rglob("*.jsonl")
    path.write_bytes(path.read_bytes().rstrip())
    train_cells(models=["sgc"], runs=2)
    assert len(stored_records("store")) == 4


def test_a_newer_format_is_refused_and_left_as_it_is(workers):
    train_cells(models=["sgc"], trials=0, runs=1)
    (path,) = Path("store").rglob("*.jsonl")
    path.write_text(newer := json.dumps({**stored_records("store")[0], "format": 99}) + "\n")
    with pytest.raises(GtbenchError, match=r"format 99.*Upgrade"):
        train_cells(models=["sgc"])
    assert path.read_text() == newer


def test_a_store_of_format_1_opens_whole():
    shutil.copytree(ROOT / "tests" / "stores" / "format-1", "old")
    options = Options(results="old")
    results = load_results(options.open_store(), options)
    statuses = [(progress.cell.model, progress.status) for progress in results.cells]
    assert statuses == [("mine", "complete")] * 4 + [("raises", "failed")] * 4 + [("sgc", "complete")]
    reached = {record["key"] for progress in results.cells for record in progress.trials + progress.runs}
    assert reached == {record["key"] for record in stored_records("old")}
    assert runs_frame(results.main_cells())["model"].tolist() == ["sgc", "sgc", "mine", "mine"]
