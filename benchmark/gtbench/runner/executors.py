"""Where runs are made: in local workers, in the command's own process, or on a Dask cluster."""

import contextlib
import multiprocessing
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import loky
import msgspec

from gtbench._machine import GIGABYTE, total_memory
from gtbench._messages import GtbenchError, notice
from gtbench.data.cache import data_folder
from gtbench.data.graph import GraphData
from gtbench.data.shared import GraphReference
from gtbench.request import Resources
from gtbench.runner import devices
from gtbench.runner.fit import Watcher
from gtbench.runner.job import Job, Outcome, Tell, Trials
from gtbench.runner.process import as_a_worker
from gtbench.runner.run import execute
from gtbench.runner.worker import Worker

_MEMORY_A_WORKER = 4 * GIGABYTE
_CONNECT_SECONDS = 10


class Executor(Protocol):
    stops: tuple[type[BaseException], ...] = ()  # what a future raises when the executor itself has failed

    def slots(self) -> int: ...

    def submit(self, job: Job, tell: Tell) -> Future[Outcome]:
        """`tell` may be called from another thread."""

    def close(self) -> None: ...


def open_executor(resources: Resources) -> Executor:
    if resources.scheduler:
        return DaskExecutor(resources.scheduler, resources.device[0], resources.timeout)
    if resources.jobs == 0:
        return OwnProcess(worker_devices(resources)[0])
    return LocalExecutor(worker_devices(resources), resources.timeout)


def worker_devices(resources: Resources) -> list[str]:
    """One device for each local worker: every GPU gets one, and a CPU as many as its cores and memory allow."""
    found = []
    for name in (name.lower() for name in resources.device):
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise GtbenchError(f"unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N")
        found += [name] if resources.scheduler and name != "auto" else devices.named(name)
    allowed = max(1, min(loky.cpu_count(), round(total_memory() / _MEMORY_A_WORKER)))
    count = (allowed if found == ["cpu"] else len(found)) if resources.jobs is None else max(1, resources.jobs)
    return [found[index % len(found)] for index in range(count)]


class OwnProcess(Executor, Watcher):
    """Here a debugger can stop a fit, and a failure shows its traceback."""

    def __init__(self, device: str) -> None:
        self._device, self._shown = device, set[str]()

    def slots(self) -> int:
        return 1

    def submit(self, job: Job, tell: Tell) -> Future[Outcome]:
        future, self._tell = Future[Outcome](), tell
        with as_a_worker():
            future.set_result(execute(job, self._device, self))
        return future

    def close(self) -> None:
        pass

    def finished(self, trials: Trials) -> None:
        self._tell(trials)
        devices.require_working(self._device)

    def error(self, error: BaseException) -> None:
        if (text := "".join(traceback.format_exception(error))) not in self._shown:
            self._shown.add(text)
            print(text, end="", file=sys.stderr)


class LocalExecutor(Executor):
    """A thread listens to each worker."""

    def __init__(self, names: list[str], timeout: int | None) -> None:
        self._devices, self._timeout, self._threads = names, timeout, ThreadPoolExecutor(len(names))
        self._busy: dict[Worker, Future[Outcome]] = {}
        data_folder().mkdir(parents=True, exist_ok=True)
        # Not in the system's temporary folder, which is often small or held in memory.
        self._folder = Path(tempfile.mkdtemp(prefix="graphs-", dir=data_folder()))

    def slots(self) -> int:
        return len(self._devices)

    def submit(self, job: Job, tell: Tell) -> Future[Outcome]:
        job = replace(job, graph=GraphReference.write(job.graph.open(), self._folder))
        # Ctrl-C reaches the whole process group. A worker inherits ignoring it, and so stays quiet.
        with _ignoring_ctrl_c():
            idle = (worker for worker, future in self._busy.items() if future.done())
            worker = next(idle, None) or Worker(self._devices[len(self._busy)], self._folder, self._timeout)
            self._busy[worker] = self._threads.submit(worker.run, job, tell)
        return self._busy[worker]

    def close(self) -> None:
        with _ignoring_ctrl_c():
            for worker in self._busy:
                worker.close()
            self._threads.shutdown()
        shutil.rmtree(self._folder, ignore_errors=True)


@contextlib.contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if main_thread else None
    try:
        yield
    finally:
        if main_thread:
            signal.signal(signal.SIGINT, handler)


class DaskExecutor(Executor):
    """A job carries its model's code, and a worker is sent each graph once, so it needs no shared disk or network."""

    def __init__(self, address: str, device: str, timeout: int | None) -> None:
        try:
            import distributed
        except ImportError:
            raise GtbenchError('--scheduler needs Dask: in the checkout, run pip install ".[cluster]"') from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GtbenchError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._settings, self._checked, self._topic = (device, timeout), set[str](), f"gtbench-{secrets.token_hex(4)}"
        self.stops = CancelledError, distributed.KilledWorker
        self._graphs: dict[str, Any] = {}
        self._paused: set[str] = set()
        self._listeners: dict[str, Tell] = {}
        self._executor = self._client.get_executor(pure=False)
        self._client.subscribe_topic(self._topic, self._hear)
        if not self._client.nthreads():
            notice(f"waiting for workers to join {address}")

    def slots(self) -> int:
        try:
            workers = self._client.nthreads()
            states = self._client.scheduler_info(n_workers=-1)["workers"]
            new = [address for address in workers if address not in self._checked]
            versions = self._client.run(version, "gtbench", workers=new, on_error="return") if new else {}
        except OSError, RuntimeError, AttributeError:
            raise GtbenchError("the connection to the Dask scheduler was lost. Finished work is kept") from None
        for address, found in versions.items():
            if workers[address] != 1:
                raise GtbenchError(f"start the Dask worker {address} with --nthreads 1: each makes one run at a time")
            if found != version("gtbench") and not isinstance(found, OSError):
                raise GtbenchError(f"the Dask worker {address} needs gtbench {version('gtbench')}; it has: {found}")
        self._checked.update(new)
        paused = {address for address, state in states.items() if state.get("status") == "paused"}
        for address in paused - self._paused:
            notice(
                f"the Dask worker {address} has paused for lack of memory, and takes no work. Raise its --memory-limit"
            )
        self._paused = paused
        return max(1, len(workers))

    def submit(self, job: Job, tell: Tell) -> Future[Outcome]:
        import dask

        graph, settings, topic, name = job.graph.open(), self._settings, self._topic, secrets.token_hex(8)
        # As a task's result, the graph outlives any one worker: the scheduler can make it again.
        if graph.content_hash not in self._graphs:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._graphs[graph.content_hash] = self._client.submit(lambda: graph, pure=False)
        job, self._listeners[name] = replace(job, graph=GraphReference(graph.content_hash)), tell

        # A closure is opaque to Dask, which would take the dataclasses apart in search of its own futures.
        def run_on(graph: GraphData) -> Outcome:
            from distributed import get_worker

            log, whole = get_worker().log_event, replace(job, graph=GraphReference.of(graph))
            return (
                _own_executor(*settings)
                .submit(whole, lambda done: log(topic, [name, msgspec.json.encode(done)]))
                .result()
            )

        future = self._executor.submit(run_on, self._graphs[graph.content_hash])
        future.add_done_callback(lambda _: self._listeners.pop(name))
        return future

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()

    def _hear(self, event: tuple[float, tuple[str, bytes]]) -> None:
        name, trials = event[1]
        if tell := self._listeners.get(name):
            tell(msgspec.json.decode(trials, type=Trials))


@cache
def _own_executor(device: str, timeout: int | None) -> LocalExecutor:
    """In a Dask worker, which may start no process while it is a daemon."""
    multiprocessing.current_process().daemon = False
    return LocalExecutor([device], timeout)
