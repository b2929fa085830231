"""A worker: a process that has loaded the libraries and no model, and gives each run a copy of itself.

So nothing of one run reaches another, and a run that crashes or hangs takes nothing with it.
"""

import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path

from loky.backend.process import LokyProcess
from loky.backend.utils import kill_process_tree

from gtbench._messages import GtbenchError
from gtbench.model.config import BareConfig
from gtbench.runner import devices
from gtbench.runner.fit import Watcher
from gtbench.runner.job import Job, Outcome, Tell, Trials
from gtbench.runner.process import environment_of, prepare_process, processor_speed
from gtbench.runner.run import execute

ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# On a Mac, faiss and LightGBM each bring an OpenMP beside torch's. With one thread, two do no harm.
ENVIRONMENT["KMP_DUPLICATE_LIB_OK"] = "TRUE"
HUNG = "it finished no epoch in"
_LEAST_TIMEOUT, _TIMEOUT_A_NODE = 600, 0.06
# Seconds to import, which every run would pay again. A worker loads those that the command has.
_SLOW_IMPORTS = ("torch_geometric.nn",)


@dataclass(frozen=True)
class _Lost:
    error: str
    hung: bool = False


_DIED = _Lost("its process died twice: a crash, an exit, or too little memory")


class Worker:
    def __init__(self, device: str, graphs: Path, timeout: int | None) -> None:
        self._device, self._graphs, self._timeout, self._closed = device, graphs, timeout, False
        self._start()

    def run(self, job: Job, tell: Tell) -> Outcome:
        """A death is tried once more. Then it costs its trial, or the run if no trial has finished."""
        seconds = self._timeout or round(max(_LEAST_TIMEOUT, _TIMEOUT_A_NODE * (job.cell.dataset.nodes or 0)))
        config, died_at = None, None
        self._send(job, seconds)
        while not isinstance(message := self._receive(), Outcome):
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, dict):
                config = message
            elif isinstance(message, tuple):
                job, config = replace(job, earlier=message), None
                tell(message)
            elif isinstance(message, _Lost):
                if message.hung or died_at == len(job.earlier):
                    searching = config and job.config is None and len(job.earlier) < job.cell.trials
                    known = [trial.config for trial in job.earlier]
                    if not searching or config in known or all(trial.error for trial in job.earlier):
                        return job.failed(message.error)
                    job = replace(job, earlier=(*job.earlier, job.failure(message.error, config)))
                    tell(job.earlier)
                else:
                    died_at = len(job.earlier)
                self._send(job, seconds)
        return message

    def close(self) -> None:
        self._closed = True
        kill_process_tree(self._process)

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        modules = [name for name in _SLOW_IMPORTS if name in sys.modules]
        self._process = LokyProcess(target=_serve, args=(theirs, self._graphs, modules), daemon=True, env=ENVIRONMENT)
        self._process.start()
        theirs.close()

    def _send(self, job: Job, seconds: int) -> None:
        with suppress(OSError):  # it has died, which receiving will tell
            self._connection.send((pickle.dumps((job, self._device)), seconds))

    def _receive(self) -> object:
        try:
            return self._connection.recv()
        except EOFError, OSError:
            if self._closed:
                raise GtbenchError("the work was stopped") from None
            self._start()
            return _DIED


def _serve(command: Connection, graphs: Path, modules: list[str]) -> None:
    """Passes on what each run says. It ends when the command does, even if that is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False  # or it may start no process
    forks = sys.platform == "linux"  # elsewhere there is no fork, or system libraries do not survive it
    if forks:
        for name in ("optuna", *modules):
            import_module(name)
        prepare_process()
        processor_speed()
        environment_of("cpu")
    with suppress(EOFError, OSError):
        while True:
            job, seconds = command.recv()
            ours, theirs = multiprocessing.Pipe(duplex=False)
            kind = multiprocessing.get_context("fork").Process if forks else LokyProcess
            (process := kind(target=_work, args=(job, theirs, command if forks else None))).start()
            theirs.close()
            try:
                _relay(ours, command, seconds)
            finally:
                kill_process_tree(process)
    shutil.rmtree(graphs, ignore_errors=True)


def _relay(run: Connection, command: Connection, seconds: int) -> None:
    while ready := wait([run, command], seconds):
        if command in ready:
            raise EOFError
        try:
            is_last, message = run.recv()
        except EOFError, OSError:
            return command.send(_DIED)
        if message:
            command.send_bytes(message)
        if is_last:
            return None
    advice = "If it needs longer, raise --timeout and add --retry-failed"
    return command.send(_Lost(f"{HUNG} {seconds:,} s. {advice}", hung=True))


class _Reporter(Watcher):
    def __init__(self, connection: Connection, device: str) -> None:
        self._connection, self._device, self._heard = connection, device, time.monotonic()

    def send(self, message: object, is_last: bool = False) -> None:
        for stream in (sys.stdout, sys.stderr):  # a run's process is killed once it has answered
            stream.flush()
        self._connection.send((is_last, message is not None and pickle.dumps(message)))
        self._heard = time.monotonic()

    def begins(self, config: BareConfig) -> None:
        self.send(config._values())

    def epoch(self) -> None:
        if time.monotonic() - self._heard > 0.25:
            self.send(None)

    def finished(self, trials: Trials) -> None:
        self.send(trials)
        if trials[-1].error and devices.is_spoilt(self._device):
            os._exit(1)  # the run goes on in a new process


def _work(pickled: bytes, connection: Connection, inherited: Connection | None) -> None:
    def end_with(parent: int) -> None:
        wait([parent])
        os._exit(1)

    if inherited and (parent := multiprocessing.parent_process()):
        inherited.close()  # or the command would not notice its worker's death
        threading.Thread(target=end_with, args=(parent.sentinel,), daemon=True).start()
    prepare_process()
    job, device = pickle.loads(pickled)
    reporter = _Reporter(connection, device)
    try:
        reporter.send(execute(job, device, reporter), is_last=True)
    except (GtbenchError, OSError) as error:  # the machine's faults, which stop the command
        reporter.send(error, is_last=True)
