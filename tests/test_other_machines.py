"""Faults of a device or a system, which this machine is made to imitate."""

import os
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gtbench import _machine
from gtbench.data.catalog import registered_datasets
from gtbench.model.registry import Registry
from gtbench.request import Resources
from gtbench.runner import devices
from gtbench.runner.executors import worker_devices
from helpers import ROOT, record_files, start, stored_records, wait_until, write_graph, write_plugin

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


@pytest.mark.draws
def test_long_and_foreign_names_give_a_report(command, workers):
    name = "图表" + "я" * 54
    graph, plugin = write_graph(f"{name}.npz"), write_plugin("p.py", name)
    status, _, errors = command(f"{LINE} --datasets {graph} --plugin {plugin} --models {name} --reports out")
    assert status == 0 and name in Path("out/tables/dense.md").read_text()
    from matplotlib import font_manager

    if not any("CJK" in font for font in font_manager.get_font_names()):
        assert "no font here has 图表" in errors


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
