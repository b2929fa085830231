"""Faults of a device or a system, which this machine is made to imitate."""

import os
import shutil
import signal
import time
import tomllib
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from packaging.requirements import Requirement

from gtbench import _machine
from gtbench.data.catalog import registered_datasets
from gtbench.model.registry import Registry
from gtbench.request import Resources
from gtbench.runner import devices
from gtbench.runner.executors import DaskExecutor, worker_devices
from helpers import ROOT, record_files, start, stored_records, train_cells, wait_until, write_graph, write_plugin

LINE = "--profile quick --models sgc --splits dense --trials 0 --results store"


@pytest.fixture
def counted_gpu(monkeypatch):
    """torch counts one, and cannot use it."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    yield [cache.cache_clear() for cache in (devices.gpus, devices.automatic)]
    for cache in (devices.gpus, devices.automatic):
        cache.cache_clear()


def test_a_gpu_that_torch_cannot_use_is_passed_over(counted_gpu, command, capsys):
    assert worker_devices(Resources(jobs=1)) == ["cpu"] and "cuda:0 is left out" in capsys.readouterr().err
    status, _, errors = command(f"{LINE} --device cuda")
    assert status == 2 and "torch cannot use cuda" in errors and not stored_records()


def test_a_device_that_fails_later_stops_the_command_and_records_nothing(counted_gpu, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "gpus", lambda: {"cuda:0": ""})
        status, _, errors = command(f"{LINE} --device cuda --jobs 0")
    assert status == 1 and "cuda:0 has failed" in errors and not stored_records()
    assert "To train: 2 fits" in command(f"{LINE} --device cpu --dry-run")[1]


def test_errors_are_told_apart():
    for error in (OSError(24, "Too many open files"), RuntimeError("CUDA error: no kernel image is available")):
        with pytest.raises((OSError, devices.DeviceError)):
            devices.raise_if_the_machines(error, "cuda:0")
    for error in (FileNotFoundError(2, "No such file"), RuntimeError("CUDA error: device-side assert triggered")):
        assert devices.raise_if_the_machines(error, "cuda:0") is None


@pytest.mark.parametrize(
    ("most", "expected"), [(2**30, {-3: 2**30, -1: 2**30}), (2**25, {-3: 2**25, -1: 2**30}), (0, {})]
)
def test_the_trim_threshold_is_set_only_beside_an_accepted_mmap_threshold(most, expected, monkeypatch):
    accepted = {}

    def mallopt(option, value):
        return int(not (option == -3 and value > most) and accepted.setdefault(option, value) > 0)

    monkeypatch.setattr(_machine.platform, "libc_ver", lambda: ("glibc", "2.31"))
    monkeypatch.setattr(_machine.ctypes, "CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    _machine.keep_freed_memory()
    assert accepted == expected


def test_offline_says_why_it_skips_a_mirror_that_is_a_url(command, empty_cache, monkeypatch):
    monkeypatch.setenv("GTBENCH_MIRROR", "http://127.0.0.1:1/graphs")
    assert "GTBENCH_MIRROR is skipped, since it is a URL" in command(f"{LINE} --datasets cora")[2]


def test_inside_another_clone_only_its_further_files_are_a_users(capsys):
    for folder in ("datasets", "models"):
        shutil.copytree(ROOT / folder, folder)
    Path("benchmark/gtbench").mkdir(parents=True)
    Path("benchmark/gtbench/builtin.toml").touch()
    Path("models/sgc.py").write_text(Path("models/sgc.py").read_text() + "\nlater = True\n")
    write_plugin("models/mine.py")
    assert [name for name, entry in Registry.discover().entries.items() if not entry.builtin] == ["mine"]
    assert all(dataset.builtin for dataset in registered_datasets().values()) and not capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.draws
def test_long_and_foreign_names_give_a_report(command, workers):
    name = "图表" + "я" * 54
    graph, plugin = write_graph(f"{name}.npz"), write_plugin("p.py", name)
    status, _, errors = command(f"{LINE} --datasets {graph} --plugin {plugin} --models {name} --reports out")
    assert status == 0 and name in Path("out/tables/dense.md").read_text()
    from matplotlib import font_manager

    if not any("CJK" in font for font in font_manager.get_font_names()):
        assert "no font here has 图表" in errors


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_sigterm_ends_as_ctrl_c_does_even_when_it_is_repeated():
    write_plugin("models/mine.py", behaviour="open('begun', 'w').close(); time.sleep(60)")
    line = f"--profile quick --models mine --datasets {write_graph()} --results store --jobs 2"
    with start(line, start_new_session=True) as process:
        wait_until(Path("begun").exists)
        for _ in range(100):  # `timeout` sends it twice, and the second may arrive while the workers are being stopped
            os.killpg(process.pid, signal.SIGTERM)
            time.sleep(0.002)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and "Interrupted" in output and "Traceback" not in output and not record_files()


def test_a_last_batch_of_one_node_joins_the_one_before_where_a_model_normalises_batches(workers):
    behaviour = "self.batch_size = len(self.graph.train_nodes) - 1\n        self.norm(self.graph.x[nodes])"
    path = write_plugin("models/mine.py", behaviour=behaviour)
    path.write_text(
        path.read_text().replace(
            "        self.first =", "        self.norm = torch.nn.BatchNorm1d(24)\n        self.first ="
        )
    )
    assert not train_cells(models=["mine"], trials=0)[0].failures


def test_a_package_that_does_not_load_is_no_failure_of_the_model(command, workers, monkeypatch):
    Path("site").mkdir()
    Path("site/needs_openmp.py").write_text("raise OSError('Library not loaded: libomp.dylib')")
    monkeypatch.syspath_prepend("site")
    path = write_plugin("models/mine.py")
    path.write_text(path.read_text().replace("    starts =", "    required_packages = ('needs_openmp',)\n    starts ="))
    status, _, errors = command(line := LINE.replace("sgc", "mine"))
    assert status == 2 and "does not load here: OSError: Library not loaded" in errors
    monkeypatch.setattr("gtbench.model.registry._fault_of", lambda name: "")  # as if only a worker lacked it
    status, _, errors = command(line)
    assert status == 1 and "does not load on a worker" in errors and not stored_records()


@pytest.mark.slow
def test_after_a_fit_has_spoilt_its_device_the_run_goes_on_in_a_new_process():
    spoil = "import gtbench.runner.devices as d; d.fault_of = lambda _: 'assert'; torch.spoilt = True"
    behaviour = f"if self.config.features == 'row': {spoil}\n        assert not hasattr(torch, 'spoilt')"
    write_plugin("models/mine.py", behaviour=behaviour)
    (run,) = train_cells(models=["mine"], trials=3, runs=1, jobs=1)[0].runs
    assert [bool(trial.error) for trial in run.trials] == [False, True, False]


@pytest.mark.slow
def test_a_dask_worker_that_pauses_is_told(capsys):
    from distributed import LocalCluster
    from distributed.core import Status

    settings = {"processes": False, "protocol": "inproc", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster:
        executor = DaskExecutor(cluster.scheduler_address, "cpu", None)
        cluster.loop.add_callback(setattr, cluster.workers[0], "status", Status.paused)
        wait_until(lambda: executor.slots() and "has paused for lack of memory" in capsys.readouterr().err, 30)
        executor.close()


def test_the_declared_ranges_admit_the_versions_in_use_and_no_older_than_the_code_needs():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ranges = {one.name: one.specifier for one in map(Requirement, declared) if not one.marker}
    assert all(version(name) in allowed for name, allowed in ranges.items())
    assert "0.20.0" not in ranges["msgspec"] and "25.0.0" not in ranges["pyarrow"]
