"""The peak memory of each model's largest fit under the profile `next`: `python tools/peak_memory.py DATASET:SPLIT…`

Every whole-number field is at the top of its range and every switch is on. Each fit has a process of its own, with two
epochs a stage, and includes whatever preprocessing the cache lacks. It needs Linux.
"""

import resource
import sys
from multiprocessing import get_context

from msgspec.structs import replace

from gtbench.data.shared import GraphReference
from gtbench.protocol.profile import load_profile
from gtbench.request import Request
from gtbench.runner.fit import Watcher
from gtbench.runner.job import Job
from gtbench.runner.plan import make_plan
from gtbench.runner.process import prepare_process
from gtbench.runner.run import execute
from gtbench.runner.search import Search


def measure(job: Job) -> None:
    error = execute(job, "cpu", Watcher()).run.fit.error
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{peak:.2f} GB  {job.cell.label}{error and f': {error}'}", flush=True)


if __name__ == "__main__":
    prepare_process()
    for dataset, split in (argument.split(":") for argument in sys.argv[1:]):
        names = {"models": load_profile("next").models, "datasets": dataset, "splits": split, "studies": []}
        plan = make_plan(Request.of(profile="next", **names))
        for task in plan.tasks:
            search = Search.under(plan.protocol, split, task.model.model.starts, task.fixed)
            ranges = {name: declared.choices or declared.between or () for name, declared in search.space.items()}
            largest = {name: max(values) for name, values in ranges.items() if isinstance(task.start[name], int)}
            cell = replace(task.cell, conditions=replace(task.cell.conditions, epochs=2))
            job = Job(cell, 0, task.model, GraphReference.of(task.dataset.graph_for(split)), task.start | largest)
            process = get_context("fork").Process(target=measure, args=(job,))
            process.start()
            process.join()
