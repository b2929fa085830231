"""Keeps an executor busy."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from gtbench._messages import GtbenchError
from gtbench.runner.executors import Executor
from gtbench.runner.job import Job, Outcome, Trials

_POLL_SECONDS = 2  # how soon a cluster's new workers are noticed


def run_jobs(
    executor: Executor,
    next_job: Callable[[list[Job]], Job | None],
    tell: Callable[[Job, Trials], None] = lambda job, trials: None,
    deadline: float = math.inf,
) -> Iterator[tuple[Job, Outcome]]:
    """As they finish. `next_job` gets those in flight, which are abandoned at the deadline, by `time.monotonic`."""
    running: dict[Future[Outcome], Job] = {}
    while time.monotonic() < deadline:
        slots = executor.slots()
        while len(running) < slots and (job := next_job(list(running.values()))):
            running[executor.submit(job, lambda trials, job=job: tell(job, trials))] = job  # type: ignore[misc]
        if not running:
            return
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            try:
                yield running.pop(future), future.result()
            except executor.stops:
                raise GtbenchError("the cluster has cancelled or lost the work. Finished work is kept") from None
