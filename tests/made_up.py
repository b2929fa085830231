"""Stores with made-up scores, so that a report's right answer is known."""

from types import SimpleNamespace

from gtbench.analysis.results import load_results
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from gtbench.store.record import Environment, Merit, Result, Run, Scores, Trial


def made_up_results(scores, folder="store", chosen=lambda run: {}, **flags):
    """`scores(cell)` lists the runs: a test score in percent, (validation, test), or None for a failure.

    `chosen(run)` is what that run's search changes in the default.
    """
    plan = make_plan(Request.of(results=folder, **flags))
    for task in plan.tasks:
        cell, name = task.cell, task.cell.model.name
        names = {"model": name, "dataset": cell.dataset.name, "split": cell.split, "study": cell.study_name}
        asked = SimpleNamespace(**names, variant=cell.variant, runs=cell.runs, config=task.config(0))
        for number, score in enumerate((scores(asked) or ())[: cell.runs]):
            if run := task.recorded(number) or _run(task, number, score, chosen(number)):
                task.made[number] = task.as_own(run)
                plan.store.add(task.made[number])
    plan.store.settle_versions()
    return load_results(plan.store, plan.store.protocols[plan.protocol.identity], runs=flags.get("runs"))


def _run(task, number, score, chosen):
    cell, config = task.cell, task.config(number) or task.start | chosen
    key, where = cell.conditions.key(config, number), Environment("made up")
    if score is None:
        return Run(cell, number, where, Trial(key, config, error="made up"))
    cost = {"seconds": len(cell.model.name) ** 2, "preprocessing_seconds": 1, "memory_mb": 500, "parameters": 1000}
    fit = Trial(key, config, Merit(0.5, 1.0), epochs=9, best_epoch=5, machine="made up", **cost)
    parts = (Scores(*[float(value) / 100] * 4) for value in (score if isinstance(score, tuple) else [score] * 2))
    return Run(
        cell, number, where, fit, (fit,) * cell.trials, Result(*parts), split_hash=str(number), largest_class=0.3
    )
