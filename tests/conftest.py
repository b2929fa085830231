import os
import shutil
import tempfile
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

from gtbench.cli.main import main
from gtbench.experiment import sweep
from gtbench.experiment.options import Options
from gtbench.experiment.profile import load_profile
from gtbench.experiment.task import prepare_process
from helpers import InProcessExecutor

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    cache = tempfile.mkdtemp(prefix="gtbench-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ.update(GTBENCH_DATA=cache, GTBENCH_OFFLINE="1")
    prepare_process()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GTBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def workers(monkeypatch):
    """Fits run in this process, for a few epochs. Returns the list of the tasks that were trained."""
    executor = InProcessExecutor()
    for module in (sweep.__name__, "gtbench.cli.verify", "gtbench.cli.predict"):
        monkeypatch.setattr(f"{module}.open_executor", lambda options: executor)
    short = property(lambda options: replace(load_profile(options.profile), epochs=5, patience=2))
    monkeypatch.setattr(Options, "loaded_profile", short)
    return executor.tasks


@pytest.fixture
def command(capsys):
    """Runs a command line in this process, and returns its status, output and errors."""

    def run(line):
        capsys.readouterr()
        status = main(line.split() if isinstance(line, str) else list(map(str, line)))
        return status, *capsys.readouterr()

    return run
