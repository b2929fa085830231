import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from matplotlib.figure import Figure
from msgspec.structs import replace

from gtbench.cli.main import main
from gtbench.protocol import profile
from gtbench.report.figures import drawing, gallery
from gtbench.runner.process import prepare_process
from gtbench.runner.trainer import Trainer
from helpers import ROOT, InProcessExecutor, python

BLANK = drawing.rendered(Figure(figsize=(0.1, 0.1)))

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    cache = tempfile.mkdtemp(prefix="gtbench-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ.update(GTBENCH_DATA=cache, GTBENCH_OFFLINE="1")
    config.addinivalue_line("markers", "draws: saves real figures")
    config.addinivalue_line("markers", "slow: left out of `make quick`")
    prepare_process()


def pytest_itemcollected(item):
    """A test that trains whole cells, or reads the shipped records, is slow."""
    if {"whole_fits", "shipped"} & set(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(scope="session")
def shipped_report(tmp_path_factory):
    """What the plain command writes in a clone that has no data."""
    clone = tmp_path_factory.mktemp("clone")
    for folder in ("benchmark", "datasets", "models", "results"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("run_all.py", "README.md"):
        shutil.copy(ROOT / name, clone)
    environment = {**os.environ, "PYTHONPATH": str(clone / "benchmark"), "GTBENCH_DATA": str(clone / "data")}
    assert "Nothing to train." in python("run_all.py", cwd=clone, env=environment | {"GTBENCH_MIRROR": ""})
    return clone / "reports"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Figures are built, but saving them is most of a report's time. A test that needs the files is marked `draws`."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr(drawing, "rendered", lambda figure: BLANK)
        monkeypatch.setattr(gallery, "PROCESSES", 1)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GTBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def workers(whole_fits, monkeypatch):
    """Fits run in this process, for a few epochs. Returns the list of the fits that were made."""

    def shortened(*arguments):
        return Trainer(*arguments[:-1], replace(arguments[-1], epochs=5, patience=2, starting_patience=0))

    monkeypatch.setattr("gtbench.runner.fit.Trainer", shortened)
    return whole_fits


@pytest.fixture
def whole_fits(monkeypatch):
    """The same, for as many epochs as the protocol says."""
    executor = InProcessExecutor()
    for module in ("runner.completion", "runner.repeating", "cli.predict"):
        monkeypatch.setattr(f"gtbench.{module}.open_executor", lambda resources: executor)
    return executor.fits


@pytest.fixture
def edit_profile(tmp_path, monkeypatch):
    """Replaces text in a copy of a profile's file."""
    monkeypatch.setattr(profile, "FOLDER", shutil.copytree(profile.FOLDER, tmp_path / "profiles"))

    def edit(name, old, new):
        path = profile.FOLDER / f"{name}.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        profile.load_profile.cache_clear()

    yield edit
    profile.load_profile.cache_clear()


@pytest.fixture
def command(capsys):
    """Runs a command line in this process, and returns its status, output and errors."""

    def run(line):
        capsys.readouterr()
        status = main(line.split() if isinstance(line, str) else list(map(str, line)))
        return status, *capsys.readouterr()

    return run
