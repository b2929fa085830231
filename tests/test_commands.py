import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gtbench
from gtbench.request import Request, Resources
from gtbench.runner import devices, executors
from helpers import DATA, ROOT, SAMPLES, builtin_models, record_files, train_cells, write_graph, write_plugin


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--models swapgtt", "unknown model 'swapgtt'. Did you mean swapgt"),
        ("--datasets computers", "Did you mean computer?"),
        ("--studies swapq", "Did you mean swap_"),
        ("--profile fast", "Choose from: cpu, next, paper, quick"),
        ("--splits spares", "Did you mean sparse?"),
        ("--metric f1", "accuracy, macro_f1, roc_auc"),
        ("reprot", "Did you mean report"),
        ("--model sgc", "did you mean --models"),
        ("--runs 0", "runs must be a whole number of at least 1"),
        ("--trials many", "invalid int value"),
        ("--set dropout", "FIELD=VALUE"),
        ("--models appnp --set dropuot=0.1", "Did you mean dropout"),
        ("--models appnp --set dropout=1.5", "appnp: dropout must be at most 1, not 1.5"),
        ("--models appnp --set hidden=wide", "hidden must be a whole number, not 'wide'"),
        ("--models swapgt --set hidden=30", "multiple of heads"),
        ("--models swapgt --set similarity=cosin", "Did you mean cosine?"),
        ("--models sgc --studies cal", "belongs to swapgt"),
        ("--splits given --datasets acm", "brings no split of its own"),
        ("--splits given --profile quick", "no dataset of the profile quick brings a split"),
        ("--splits 10-10-70", "sum to 100"),
        ("--splits 0-shot", "no training node"),
        ("merge nowhere", "is not a folder of results"),
        ("--device cuda:99", "there is no device cuda:99"),
        ("--device gpu", "unknown device"),
        ("--datasets no/such/folder", "there is no file or folder"),
        ("--datasets wikics", "Download data.json from https://"),
        ("--datasets photo --results empty", "cannot get photo"),
        ("--plugin absent.py", "not a Python file"),
        ("report --results empty", "has no results"),
        ("new SwapGT", "is taken"),
        ("new ../escape", "cannot name a file"),
        ("predict --model mlp --dataset csbm --out out.csv", "every node of csbm has a label"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(line, message, command, empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    status, _, errors = command(line)
    assert status == 2 and message in errors and len(errors.splitlines()) == 1
    assert {path.name for path in Path().iterdir()} <= {"data"}


@pytest.mark.slow
def test_a_run_writes_both_tables_and_a_second_trains_nothing(command, workers):
    line = "--profile quick --models SGC ACM-GCN --results store --reports out"
    status, output, _ = command(f"{line} --dry-run")
    assert status == 0 and "acmgcn on csbm, dense: 4 fits" in output and "To train: 16 fits" in output
    assert not list(Path().iterdir())
    status, output, _ = command(line)
    assert status == 0 and len(workers) == 16 and "CSBM (synthetic)" in output
    runs, table = pd.read_csv("out/runs.csv"), pd.read_csv("out/tables/sparse.csv")
    assert ",".join(runs.columns[:9]) == "model,dataset,split,run,val_accuracy,test_accuracy,epochs,seconds,config"
    means = runs[runs["split"] == "sparse"].groupby("model", sort=False)["test_accuracy"].mean()
    assert table["mean"].tolist() == pytest.approx(means.tolist()) and f"{means['sgc']:.2f}" in output
    first = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "Nothing to train" in command(line)[1] and len(workers) == 16
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == first


@pytest.mark.slow
def test_only_the_default_protocol_writes_results_and_reports(command, workers):
    graph = write_graph()
    command(f"--models sgc --datasets {graph} --runs 1")
    assert not Path("results").exists() and not Path("reports").exists()
    assert Path("gtbench-output/.gitignore").read_text() == "*\n"
    assert Path("gtbench-output/reports/cpu-runs1/tables/dense.tex").exists()
    plain = Request.of()
    assert plain.paths.reports_folder(plain.protocol.label) == Path("reports")
    assert plain.paths.open_store(plain.protocol.label).home == Path("results").resolve()
    assert Request.of(profile="quick", runs=2).protocol.label == "quick"  # a flag that only restates the profile


def test_a_dataset_that_cannot_be_had_is_a_warning_unless_named(command, empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    status, _, errors = command("--models sgc --splits dense --results store --reports out")
    assert status == 0 and errors.count("It is left out") == 7 and not Path("out").exists()


def test_list(command):
    status, output, _ = command("list")
    assert status == 0 and all(name in output for name in [*builtin_models(), "wikics", "token_strategy", "quick"])


def test_verify_notices_a_changed_number(command, workers):
    train_cells(models=["sgc", "mlp"], datasets=["csbm"], trials=0)
    status, output, _ = command("verify --results store")
    assert status == 0 and output.count("same") == 2
    path = record_files()[0]
    path.write_text(path.read_text().replace('"test":{"accuracy":0.', '"test":{"accuracy":0.0'))
    status, output, _ = command("verify --results store")
    assert status == 1 and "1 of 2 differ" in output


def test_a_gpus_records_neither_time_a_cpu_nor_come_first_in_verify(command, workers):
    train_cells(models=["mlp"], datasets=["csbm"], splits=["dense", "sparse"], trials=0)
    for split, device, seconds in (("dense", "cpu", 9000), ("sparse", "a GPU", 6000)):
        (path,) = Path(f"store/records/csbm/{split}").glob("*.jsonl")
        runs = path.read_text().replace('"environment":{', f'"environment":{{"device":"{device}",')
        path.write_text(re.sub(r'"seconds":[\d.]+', f'"seconds":{seconds}', runs))
    output = command("--profile quick --models mlp --trials 0 --runs 3 --device cpu --results store --dry-run")[1]
    assert "dense: 1 fit, about 2.5 h" in output and "sparse: 1 fit, about 1 s" in output
    assert "dense" in command("verify --results store")[1]
    assert command("verify --results store --datasets csbm")[1].count("(GPU)") == 1


def test_a_model_that_is_slow_in_one_column_is_expected_to_be_in_another(command, workers):
    write_plugin("models/mine.py")
    train_cells(models=["mlp", "mine"], datasets=["csbm"], trials=0)
    train_cells(models=["mlp"], datasets=["csbm"], splits=["sparse"], trials=0)
    for name, seconds in (("dense/mlp", 100), ("dense/mine", 700), ("sparse/mlp", 400)):
        (path,) = Path("store/records/csbm").glob(f"{name}.*.jsonl")
        path.write_text(re.sub(r'"seconds":[\d.]+', f'"seconds":{seconds}', path.read_text()))
    flags = "--profile quick --models mine --splits sparse --trials 0 --device cpu --results store --dry-run"
    assert "sparse: 2 fits, about 23 min" in command(flags)[1]  # each 700 / 400 of the column's 400 s


def test_predict_writes_the_users_own_ids_and_labels(command, workers):
    shutil.copytree(SAMPLES / "clean", "mine")
    status, output, _ = command("predict --model sgc --dataset mine --out out.csv --results store")
    with Path("mine/nodes.csv").open(encoding="utf-8") as file:
        nodes = list(csv.DictReader(file))
    predictions = pd.read_csv("out.csv")
    assert status == 0 and "Held-out accuracy to expect" in output
    assert predictions["id"].tolist() == [node["id"] for node in nodes if not node["label"]]
    assert set(predictions["label"]) <= {"café", "news", "sport"} and predictions["probability"].between(1 / 3, 1).all()
    assert command("predict --model sgc --dataset mine --out mine/nodes.csv")[0] == 2


def test_predictions_are_mostly_right_where_the_truth_is_known(command, workers):
    write_graph(labels=np.where(np.arange(90) % 4 == 0, -1, DATA.labels))
    command("predict --model sgc --dataset tiny.npz --out out.csv --results store")
    predictions = pd.read_csv("out.csv")
    assert len(predictions) == 23 and (predictions["label"] == DATA.labels[predictions["id"]]).mean() > 0.8


def test_speed_writes_both_times_and_their_ratio(command, monkeypatch):
    monkeypatch.setattr("gtbench.runner.speed._ROUNDS", 1)
    assert command("speed --datasets csbm --splits sparse --profile quick --reports out")[0] == 0
    table = pd.read_csv("out/tables/speed.csv")
    assert ",".join(table.columns) == "model,dataset,split,plain_seconds,fast_seconds,ratio,stock_seconds,stock_ratio"
    assert table.dropna()["model"].tolist() == ["appnp", "gcn"]
    assert table["model"].tolist() == ["appnp", "nagphormer", "swapgt", "swapgt_released", "gcn"]
    assert table["ratio"].tolist() == pytest.approx((table["plain_seconds"] / table["fast_seconds"]).tolist(), rel=0.01)


def test_the_python_call_does_the_commands_work(command, workers):
    command(f"--profile quick --models sgc --datasets {write_graph()} --results store --reports out")
    edges = torch.tensor(np.stack(DATA.adjacency.nonzero()))
    data = Data(torch.tensor(DATA.features.toarray()), edges, y=torch.tensor(DATA.labels), name="tiny")
    frame = gtbench.run("sgc", data, profile="quick", results="other", reports="other-out")
    assert frame["test_accuracy"].tolist() == pd.read_csv("out/runs.csv")["test_accuracy"].tolist()
    assert Path("other-out/tables/dense.tex").read_text() == Path("out/tables/dense.tex").read_text()
    with pytest.raises(gtbench.GtbenchError, match="Did you mean trials"):
        gtbench.run(trails=3)


def test_each_gpu_gets_a_worker(monkeypatch):
    monkeypatch.setattr(devices, "gpus", lambda: dict.fromkeys(["cuda:0", "cuda:1", "cuda:2"], ""))
    monkeypatch.setattr(devices, "automatic", devices.automatic.__wrapped__)
    assert executors.worker_devices(Resources()) == ["cuda:0", "cuda:1", "cuda:2"]
    assert executors.worker_devices(Resources(device=["cuda:2", "cuda:0"], jobs=3)) == ["cuda:2", "cuda:0", "cuda:2"]
    monkeypatch.setattr(executors, "total_memory", lambda: 4 * 2**30)
    assert executors.worker_devices(Resources(device=["cpu"])) == ["cpu"]


def test_help_imports_nothing_heavy_and_a_bare_checkout_says_how_to_install():
    run_all = str(ROOT / "run_all.py")
    helped = subprocess.run([sys.executable, "-X", "importtime", run_all, "--help"], capture_output=True, text=True)
    assert "--models" in helped.stdout and "argparse" in helped.stderr and "numpy" not in helped.stderr
    bare = subprocess.run([sys.executable, "-I", "-S", run_all], capture_output=True, text=True)
    assert "pip install -e" in bare.stderr and "Traceback" not in bare.stderr
