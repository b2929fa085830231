"""Stores with made-up scores, so that a report's right answer is known.

`python tests/made_up.py FOLDER` writes one of about 30,000 records, for measuring a store's size and speed.
"""

import math
import random
import sys
from collections import defaultdict

from gtbench.analysis.results import load_results
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from gtbench.store.lines import append
from gtbench.store.record import Environment, Failure, Merit, Point, Run, Scores, Trial

MACHINE = Environment(machine="made up")


def made_up_results(scores, folder="store", **flags):
    """`scores(cell)` lists the runs: a test score in percent, (validation, test), or None for a failure."""

    def trial(cell, search):
        return {"config": search.starts[0]._values(), "objective": Merit(0.5, 1.0), **cost(cell)}

    def cost(cell):
        return {
            "epochs": 9, "best_epoch": 5, "seconds": len(cell.model) ** 2, "preprocessing_seconds": 1, "memory_mb": 500,
            "parameters": 1000,
        }  # fmt: skip

    def run(cell, number, score):
        validation, test = (
            Scores(*[float(value) / 100] * 4) for value in (score if isinstance(score, tuple) else [score] * 2)
        )
        return {"validation": validation, "test": test, "split_hash": str(number), "largest_class": 0.3, **cost(cell)}

    def runs(cell):
        return [score and run(cell, number, score) for number, score in enumerate(scores(cell) or ())]

    plan = _filled(Request.of(results=folder, **flags), trial, runs)
    return load_results(plan.store, plan.store.index.protocols[plan.protocol.identity])


def lifelike_store(folder, **flags):
    """Every number is random in all the digits that a record keeps, so that it compresses no better than a real one."""
    generator = random.Random(0)

    def three_digits(low, high):
        return float(f"{generator.uniform(low, high):.3g}")

    def drawn(declared, start):
        if declared.choices:
            return generator.choice(declared.choices)
        return generator.randint(*map(int, declared.between)) if type(start) is int else three_digits(*declared.between)

    def merit():
        return Merit(round(generator.uniform(0.6, 0.9), 6), round(generator.uniform(0.3, 2), 4))

    def cost():
        epochs, seconds = generator.randrange(30, 400), round(generator.uniform(1, 60), 2)
        return {
            "epochs": epochs, "best_epoch": generator.randrange(epochs), "seconds": seconds, "speed": 1.37,
            "preprocessing_seconds": round(generator.uniform(0, 0.2), 2), "memory_mb": generator.randrange(400, 600),
            "parameters": generator.choice([123_456, 234_567, 345_678, 456_789]),
        }  # fmt: skip

    def trial(cell, search):
        config = search.starts[0]._values()
        config |= {name: drawn(declared, config[name]) for name, declared in search.space.items()}
        rungs = {rung: merit() for rung in (30, 90)[: generator.choice([1, 1, 2])]}
        cut = generator.random() < 0.5
        return {
            "config": config,
            "objective": rungs[max(rungs)] if cut else merit(),
            "rungs": rungs,
            "cut": cut,
            **cost(),
        }

    def run():
        validation, test = (Scores(merit().score, merit().score, merit().score, merit().loss) for _ in range(2))
        step = generator.randrange(5, 40)
        curve = tuple(
            Point(1 + step * index, three_digits(0, 2 / math.e**index), three_digits(0.7, 0.8), three_digits(0.5, 1))
            for index in range(12)
        )
        split = {"split_hash": f"{generator.getrandbits(64):016x}", "largest_class": 0.253712, "test_classes": 7}
        return {"validation": validation, "test": test, "curve": curve, **split, **cost()}

    return _filled(Request.of(results=folder, **flags), trial, lambda cell: [run() for _ in range(cell.runs)])


def _filled(request, trial, runs):
    """`trial(cell, search)` gives a trial's fields, and `runs(cell)` each run's, or None for a failure."""
    plan, records, files = make_plan(request), {}, defaultdict(list)

    def keep(cell, kind, key, number, **fields):
        if key not in records:
            records[key] = [kind(key=key, number=number, environment=MACHINE.name, **fields)]
            files[cell.dataset, cell.split, cell.model] += records[key]

    for _ in range(2):  # studies of a tuned configuration come second
        for cell in plan.cells:
            if cell.awaits_base or not (progress := cell.progress(records)).missing or not (made := runs(cell)):
                continue
            while keys := cell.cohort_keys(progress.trials):
                for number, key in keys.items():
                    keep(cell, Trial, key, number, **trial(cell, plan.searches[cell.search]))
                progress = cell.progress(records)
            for number, fields in enumerate(made):
                kind, fields = (Run, fields) if fields else (Failure, {"of": "run", "error": "made up"})
                keep(cell, kind, cell.run_key(progress.config, number), number, config=progress.config, **fields)
        plan.lay_out(records)
    plan.store.describe(plan.descriptions())
    for (dataset, split, model), lines in files.items():
        append(plan.store.home / "records" / dataset / split / f"{model}.0123abcd.jsonl", [MACHINE, *lines])
    return make_plan(request)


if __name__ == "__main__":
    print(len(lifelike_store(sys.argv[1], runs=28).store.records), "records")
