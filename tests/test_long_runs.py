"""Kills, collisions, crashes and clusters, with real worker processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from helpers import SAMPLES, InProcessExecutor, numbers_in, start, stored_records, train_cells, wait_until, write_plugin

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

SWEEP = (
    "--profile quick --plugin own/mine.py --models mine gprgnn --datasets own/clean --trials 8 --runs 3 --results store"
)
# While the file that HOLD names exists, a wide fit of the plug-in waits in its first step, and says so.
HOLD = """while self.config.hidden == 16 and os.path.exists(hold := os.environ.get("HOLD", "")):
            open(f"{hold}.{os.getpid()}", "w").close()
            time.sleep(0.05)
        import helper"""


@pytest.fixture
def unbroken(monkeypatch):
    """What the sweep gives in one process that nothing disturbs."""
    write_plugin("own/mine.py", behaviour=HOLD)
    Path("own/helper.py").write_text("")
    shutil.copytree(SAMPLES / "clean", "own/clean")
    with monkeypatch.context() as patch:
        patch.setattr("gtbench.runner.completion.open_executor", lambda resources: InProcessExecutor())
        train_cells(
            models=["gprgnn", "mine"], plugins=["own/mine.py"], datasets=["own/clean"], trials=8, runs=3, results="calm"
        )
    monkeypatch.setenv("HOLD", str(Path("hold").resolve()))
    assert len(numbers_in("calm")) == 22 and any(record.get("cut") for record in stored_records("calm"))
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


def test_after_ctrl_c_and_a_kill_two_commands_at_once_finish_with_the_same_numbers(unbroken):
    Path("hold").touch()
    for number, least in ((signal.SIGINT, 2), (signal.SIGKILL, 0)):
        with start(f"{SWEEP} --jobs {2 if least else 1}", process_group=0) as command:
            wait_until(lambda least=least: held_workers() and len(stored_records("store")) >= least)
            children, finished = psutil.Process(command.pid).children(recursive=True), numbers_in("store")
            (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
            wait_until(lambda children=children: are_gone(children))
            output = command.communicate()[0]
        if number == signal.SIGINT:
            assert command.returncode == 130 and "Interrupted" in output and "Traceback" not in output
        assert all(row in numbers_in("store") for row in finished) and len(numbers_in("store")) < 22
        for path in Path().glob("hold.*"):
            path.unlink()
    with start(f"{SWEEP} --jobs 1") as first, start(f"{SWEEP} --jobs 1") as second:
        wait_until(lambda: len(held_workers()) == 2)
        Path("hold").unlink()
        outputs = [command.communicate()[0] for command in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    assert numbers_in("store") == unbroken


def test_bad_models_are_recorded_as_failed_and_the_others_finish(command):
    behaviours = {
        "raises": "raise ValueError('no good')",
        "nan": "return self.second(self.first(self.graph.x[nodes])) * float('nan')",
        "huge": "if not self.training: return torch.tensor([3e38, -3e38, -3e38]).expand(len(nodes), 3)",
        "killer": "open('deaths', 'a').write('x') and os._exit(9)",
        "once": "os.path.exists('died') or (open('died', 'w').close(), os._exit(9))",
    }
    for name, behaviour in behaviours.items():
        write_plugin(f"models/{name}.py", name, behaviour)
    flags = "--profile quick --splits dense --trials 0 --runs 1 --results store --jobs 2"
    status, output, errors = command(f"{flags} --models {' '.join(behaviours)} sgc")
    found = {record["model"]: record.get("error", "") for record in stored_records("store")}
    assert status == 1 and "4 cells failed" in errors and output.count("failed 1/1") == 4
    assert found["raises"] == "raises.py, line 23: ValueError: no good" and "diverged" in found["nan"]
    assert "worker died twice" in found["killer"] and Path("deaths").read_text() == "xx"
    assert "loss is not finite" in found["huge"] and found["once"] == found["sgc"] == ""


def test_a_failed_cell_is_retried_on_request_alone(workers):
    write_plugin("models/mine.py", behaviour="assert os.path.exists('mended') or self.config.features == 'row'")
    (progress,) = train_cells(models=["mine"], trials=6)
    assert [hasattr(trial, "error") for trial in progress.trials[:3]] == [True, False, True]
    Path("mended").touch()
    workers.clear()
    train_cells(models=["mine"], trials=6)
    assert workers == []
    (retried,), (fresh,) = (
        train_cells(models=["mine"], trials=6, retry_failed=True),
        train_cells(models=["mine"], trials=6, results="fresh"),
    )
    assert [trial.config for trial in retried.trials] == [trial.config for trial in fresh.trials]
    assert retried.scores() == fresh.scores()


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
        stack.callback(client.kill)
        assert any("waiting for workers" in line for line in client.stdout)
        shutil.rmtree("own")  # the workers can have the plug-in and the graph from the client alone
        for name in ("first", "second"):
            dask(name, "worker", address, "--nthreads", "1", "--no-nanny")
        wait_until(lambda: held_workers() and stored_records("store"))
        held_workers()[0].kill()
        Path("hold").unlink()
        output = client.communicate(timeout=240)[0]
    assert client.returncode == 0, output
    assert numbers_in("store") == unbroken


def test_several_workers_share_one_cell_and_each_maps_the_graph_once(empty_cache):
    write_plugin("own/mine.py", behaviour=HOLD.replace("import helper", "pass").replace("== 16", ""))
    Path("hold").touch()
    environment = {**os.environ, "HOLD": str(Path("hold").resolve())}
    line = "--profile quick --plugin own/mine.py --models mine --splits dense --trials 4 --results store --jobs 2"
    with start(line, env=environment) as command:
        wait_until(lambda: len(held_workers()) == 2)
        mapped = [[one.path for one in worker.memory_maps(grouped=False)] for worker in held_workers()]
        Path("hold").unlink()
        assert "mine on csbm" in command.communicate()[0]
    assert [sum(path.endswith("features_data.npy") for path in paths) for paths in mapped] == [1, 1]
    assert not list(empty_cache.glob("in-use-*"))
