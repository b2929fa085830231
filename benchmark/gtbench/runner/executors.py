"""Where fits run: local worker processes or a Dask cluster, behind one interface."""

import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import loky
import psutil

from gtbench._machine import GIGABYTE, total_memory
from gtbench._messages import GtbenchError, notice
from gtbench.data.cache import data_folder
from gtbench.data.graph import GraphData
from gtbench.data.shared import GraphReference
from gtbench.request import Resources
from gtbench.runner import devices
from gtbench.runner.fit import Fit, Result, as_a_worker, execute

_MEMORY_A_WORKER = 4 * GIGABYTE
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2 * GIGABYTE),  # by default, loky takes a large fit for a leak and restarts
}
_CONNECT_SECONDS = 10


class Executor(Protocol):
    lost: tuple[type[BaseException], ...]  # what a future raises when its worker has died

    def slots(self) -> int: ...

    def share(self, graph: GraphData) -> GraphReference: ...

    def submit(self, fit: Fit) -> Future: ...

    def close(self) -> None: ...


def open_executor(resources: Resources) -> Executor:
    if resources.scheduler:
        return DaskExecutor(resources.scheduler, resources.device[0])
    if resources.jobs == 0:
        return OwnProcess(worker_devices(resources)[0])
    return LocalExecutor(worker_devices(resources))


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


class OwnProcess:
    """Fits in the command's own process, where a debugger can stop them and a failure shows its traceback."""

    lost: tuple[type[BaseException], ...] = ()

    def __init__(self, device: str) -> None:
        self._device, self._shown = device, set[str]()

    def slots(self) -> int:
        return 1

    def share(self, graph: GraphData) -> GraphReference:
        return GraphReference(graph.content_hash, graph)

    def submit(self, fit: Fit) -> Future:
        future: Future = Future()
        with as_a_worker():
            future.set_result(execute(fit, self._device, self._show))
        return future

    def close(self) -> None:
        pass

    def _show(self, error: BaseException) -> None:
        if (text := "".join(traceback.format_exception(error))) not in self._shown:
            self._shown.add(text)
            print(text, end="", file=sys.stderr)


class LocalExecutor:
    """Each worker is a pool of its own: in a shared pool, one death fails every fit in flight."""

    lost: tuple[type[BaseException], ...] = (loky.BrokenProcessPool,)

    def __init__(self, names: list[str]) -> None:
        self._devices = names
        self._pools: dict[int, Any] = {}
        self._busy: dict[int, Future] = {}
        self._graphs: dict[str, GraphReference] = {}
        data_folder().mkdir(parents=True, exist_ok=True)
        # Not in the system's temporary folder, which is often small or held in memory.
        self._folder = Path(tempfile.mkdtemp(prefix="in-use-", dir=data_folder()))

    def share(self, graph: GraphData) -> GraphReference:
        if graph.content_hash not in self._graphs:
            self._graphs[graph.content_hash] = GraphReference.write(graph, self._folder)
        return self._graphs[graph.content_hash]

    def slots(self) -> int:
        return len(self._devices)

    def submit(self, fit: Fit) -> Future:
        slot = next(slot for slot in range(self.slots()) if slot not in self._busy or self._busy[slot].done())
        if slot in self._pools:
            with contextlib.suppress(loky.BrokenProcessPool):
                self._busy[slot] = self._pools[slot].submit(execute, fit, self._devices[slot])
                return self._busy[slot]
            self._pools[slot].shutdown(kill_workers=True)
        self._pools[slot] = loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(os.getpid(), self._folder), env=WORKER_ENVIRONMENT
        )
        # Ctrl-C reaches the whole process group. A worker inherits ignoring it, and so stays quiet.
        with _ignoring_ctrl_c():
            self._busy[slot] = self._pools[slot].submit(execute, fit, self._devices[slot])
        return self._busy[slot]

    def close(self) -> None:
        with _ignoring_ctrl_c():  # a worker left alive would hold up the exit until its fit ends
            for pool in self._pools.values():
                pool.shutdown(kill_workers=True)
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


def _start_worker(parent: int, graphs: Path) -> None:
    """End this worker when the command does, even if that is killed outright."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # sent to the whole group, it must not look like a fit's crash

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            command = psutil.Process(parent)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        shutil.rmtree(graphs, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class DaskExecutor:
    """A fit carries its model's code, and a worker is sent each graph once, so it needs no shared disk or network."""

    def __init__(self, address: str, device: str) -> None:
        try:
            import distributed
        except ImportError:
            raise GtbenchError('--scheduler needs Dask: in the checkout, run pip install ".[cluster]"') from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GtbenchError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self.lost: tuple[type[BaseException], ...] = (distributed.KilledWorker,)
        self._device, self._checked = device, set[str]()
        self._graphs: dict[str, Any] = {}
        self._executor = self._client.get_executor(pure=False)
        if not self._client.nthreads():
            notice(f"waiting for workers to join {address}")

    def slots(self) -> int:
        try:
            workers = self._client.nthreads()
            new = [address for address in workers if address not in self._checked]
            versions = self._client.run(version, "gtbench", workers=new, on_error="return") if new else {}
        except (OSError, RuntimeError, AttributeError):
            raise GtbenchError("the connection to the Dask scheduler was lost. Finished work is kept") from None
        for address, found in versions.items():
            if workers[address] != 1:
                raise GtbenchError(f"start the Dask worker {address} with --nthreads 1: fits share torch's generator")
            if found != version("gtbench") and not isinstance(found, OSError):
                raise GtbenchError(f"the Dask worker {address} needs gtbench {version('gtbench')}; it has: {found}")
        self._checked.update(new)
        return max(1, len(workers))

    def share(self, graph: GraphData) -> GraphReference:
        import dask

        # As a task's result, the graph outlives any one worker: the scheduler can make it again.
        if graph.content_hash not in self._graphs:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._graphs[graph.content_hash] = self._client.submit(lambda: graph, pure=False)
        return GraphReference(graph.content_hash)

    def submit(self, fit: Fit) -> Future:
        device = self._device

        # A closure is opaque to Dask, which would take the dataclasses apart in search of its own futures.
        def fit_on(graph: GraphData) -> Result:
            return execute(replace(fit, graph=GraphReference(graph.content_hash, graph)), device)

        return self._executor.submit(fit_on, self._graphs[fit.graph.content_hash])

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
