"""The peak memory of each model's largest fit under the profile `cpu`: `python tools/peak_memory.py DATASET:SPLIT…`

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
from gtbench.runner.fit import Fit, execute, prepare_process
from gtbench.runner.plan import make_plan
from gtbench.store.record import Failure


def measure(fit: Fit, label: str) -> None:
    record = execute(fit, "cpu").record
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{peak:.2f} GB  {label}{f': {record.error}' if isinstance(record, Failure) else ''}", flush=True)


if __name__ == "__main__":
    prepare_process()
    for dataset, split in (argument.split(":") for argument in sys.argv[1:]):
        plan = make_plan(Request.of(models=load_profile("paper").models, datasets=dataset, splits=split, studies=[]))
        graph = plan.roster.datasets[dataset].graph_for(split)
        for cell in plan.cells:
            search = plan.searches[cell.search]
            ranges = {name: declared.choices or declared.between or () for name, declared in search.space.items()}
            start = search.starts[0]
            largest = {name: max(values) for name, values in ranges.items() if isinstance(getattr(start, name), int)}
            where = (plan.roster.models[cell.model], GraphReference(graph.content_hash, graph))
            fit = Fit("", "run", 0, *where, replace(cell.conditions, epochs=2), start._with(largest)._values())
            process = get_context("fork").Process(target=measure, args=(fit, cell.label))
            process.start()
            process.join()
