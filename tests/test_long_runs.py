"""Kills, collisions, crashes and clusters, with real worker processes."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from gtbench.data.cache import data_folder
from helpers import SAMPLES, InProcessExecutor, numbers_in, start, stored_records, train_cells, wait_until, write_plugin

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

SWEEP = (
    "--profile quick --plugin own/mine.py --models mine gprgnn --datasets own/clean --trials 8 --runs 2 --results store"
)
# While the file that HOLD names exists, a wide fit of the plug-in waits in its first step, and says so.
HOLD = """while self.config.hidden == 16 and os.path.exists(hold := os.environ.get("HOLD", "")):
            open(f"{hold}.{os.getpid()}", "w").close()
            time.sleep(0.05)
        import helper
        log = open(os.environ.get("FITS", os.devnull), "a", buffering=1)
        hasattr(self, "noted") or print(torch.initial_seed(), self.config, file=log)
        self.noted = True"""


@pytest.fixture
def unbroken(monkeypatch, empty_cache):
    """What the sweep gives in one process that nothing disturbs."""
    write_plugin("own/mine.py", behaviour=HOLD)
    Path("own/helper.py").write_text("")
    shutil.copytree(SAMPLES / "clean", "own/clean")
    with monkeypatch.context() as patch:
        patch.setattr("gtbench.runner.completion.open_executor", lambda resources: InProcessExecutor())
        train_cells(
            models=["gprgnn", "mine"], plugins=["own/mine.py"], datasets=["own/clean"], trials=8, runs=2, results="calm"
        )
    monkeypatch.setenv("HOLD", str(Path("hold").resolve()))
    assert len(numbers_in("calm")) == 4 and any(
        one.get("cut") for run in stored_records("calm") for one in run["trials"]
    )
    return numbers_in("calm")


def held_workers():
    return [psutil.Process(int(path.suffix[1:])) for path in Path().glob("hold.*")]


def are_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


@pytest.mark.slow
def test_after_ctrl_c_and_a_kill_no_finished_trial_is_made_again_and_the_numbers_are_the_same(unbroken, monkeypatch):
    monkeypatch.setenv("FITS", "fits")
    Path("hold").touch()
    for number, jobs in ((signal.SIGINT, 2), (signal.SIGKILL, 1)):
        with start(f"{SWEEP} --jobs {jobs}", process_group=0) as command:
            wait_until(lambda jobs=jobs: len(held_workers()) == jobs)  # in the second trial of a run
            children = psutil.Process(command.pid).children(recursive=True)
            wait_until(
                lambda: (
                    [len(json.loads(path.read_text())) for path in Path("store/unfinished").glob("*.json")] == [1, 1]
                )
            )
            mapped = [[one.path for one in worker.memory_maps(grouped=False)] for worker in held_workers()]
            (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
            wait_until(lambda children=children: are_gone(children))
            output = command.communicate()[0]
        if number == signal.SIGINT:
            assert command.returncode == 130 and "Interrupted" in output and "Traceback" not in output
        assert [sum(path.endswith("features_data.npy") for path in paths) for paths in mapped] == [1] * jobs
        for path in Path().glob("hold.*"):
            path.unlink()
    assert len(Path("fits").read_text().splitlines()) == 2
    with start(f"{SWEEP} --jobs 1") as first, start(f"{SWEEP} --jobs 1") as second:
        wait_until(lambda: len(held_workers()) == 2)
        Path("hold").unlink()
        outputs = [command.communicate()[0] for command in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    fits = Path("fits").read_text().splitlines()
    assert numbers_in("store") == unbroken and not set(fits[:2]) & set(fits[2:])
    assert not list(data_folder().glob("graphs-*"))


def test_a_failed_cell_is_retried_on_request_alone(workers):
    write_plugin("models/mine.py", behaviour="assert os.path.exists('mended') or self.config.features == 'row'")
    (progress,) = train_cells(models=["mine"], trials=6)
    assert [bool(trial.error) for trial in progress.runs[0].trials[:3]] == [True, False, True]
    Path("mended").touch()
    workers.clear()
    train_cells(models=["mine"], trials=6)
    assert workers == []
    (retried,), (fresh,) = (
        train_cells(models=["mine"], trials=6, retry_failed=True),
        train_cells(models=["mine"], trials=6, results="fresh"),
    )
    assert [trial.config for trial in retried.runs[0].trials] == [trial.config for trial in fresh.runs[0].trials]
    assert retried.scores() == fresh.scores()


@pytest.mark.slow
def test_a_full_disk_stops_the_workers_and_loses_nothing(command, monkeypatch):
    workers = []

    def fail_at_the_third(descriptor):
        if len(stored_records("store")) == 3:
            workers.extend(child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline()))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_at_the_third)
    status, _, errors = command("--profile quick --models sgc --results store --jobs 1")
    assert (status, errors.splitlines()[-1]) == (1, "error: No space left on device. Finished work is kept.")
    assert len(stored_records("store")) == 2 and workers and are_gone(workers)


def test_a_full_disk_in_a_worker_is_no_failure_of_the_model(workers):
    write_plugin("models/mine.py", behaviour="raise OSError(28, 'No space left on device')")
    with pytest.raises(OSError, match="No space"):
        train_cells(models=["mine"])
    assert stored_records("store") == []


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_numbers(unbroken, tmp_path):
    def dask(name, *arguments):
        (folder := tmp_path / name).mkdir()
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local],
            cwd=folder,
            env={**os.environ, "GTBENCH_DATA": str(folder / "cache")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.enter_context(process)
        stack.callback(process.kill)

    with ExitStack() as stack:
        dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file := tmp_path / "scheduler.json"))
        wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        Path("hold").touch()
        client = stack.enter_context(start(f"{SWEEP} --scheduler {address}"))
        assert any("waiting for workers" in line for line in client.stdout)
        shutil.rmtree("own")  # the workers can have the plug-in and the graph from the client alone
        for name in ("first", "second"):
            dask(name, "worker", address, "--nthreads", "1", "--no-nanny")
        wait_until(lambda: held_workers() and list(Path("store").glob("unfinished/*.json")))
        held_workers()[0].parent().parent().kill()
        Path("hold").unlink()
        output = client.communicate(timeout=240)[0]
    assert client.returncode == 0, output
    assert numbers_in("store") == unbroken


def test_a_log_gets_lines_with_the_time_left_while_a_fit_runs(workers, monkeypatch, capsys):
    monkeypatch.setattr("gtbench.runner.progress.SECONDS_BETWEEN_LINES", 0.01)
    write_plugin("models/mine.py", behaviour="time.sleep(0.02)")
    train_cells(models=["mine"], runs=1)
    lines = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"\[0/2 fits, \d+ s left\]", lines[1]) and any(
        one.startswith("[2/2 fits] mine on") for one in lines
    )
