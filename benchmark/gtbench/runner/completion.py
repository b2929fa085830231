"""Completes a plan: says what is missing, loads the graphs, trains, and keeps each record as it comes back."""

import subprocess
from collections import Counter, defaultdict
from contextlib import closing, suppress
from functools import cache
from statistics import fmean

from msgspec.structs import replace

from gtbench._files import PACKAGE, builtin_names
from gtbench._messages import notice, plural
from gtbench.data.cache import Arrays
from gtbench.data.download import UnavailableError
from gtbench.data.splits import evaluation_split, tell_of_small_classes
from gtbench.request import keep_scratch_out_of_git
from gtbench.runner.dispatch import run_jobs
from gtbench.runner.estimate import Estimator, duration, overhead
from gtbench.runner.executors import open_executor, worker_devices
from gtbench.runner.job import Job, Trials
from gtbench.runner.plan import Plan
from gtbench.runner.progress import Meter
from gtbench.runner.task import Task
from gtbench.runner.worker import HUNG
from gtbench.store.record import Run

Costs = dict[Task, tuple[int, float]]  # the fits that each unfinished task lacks, and the seconds of one


def announce(plan: Plan, in_detail: bool = False) -> Costs:
    """Print the plan and the time that it will take."""
    costs, workers = _feasible(plan), len(worker_devices(plan.request.resources))
    counts = (len(plan.roster.models), "model"), (len(plan.roster.datasets), "dataset"), (len(plan.tasks), "cell")
    print(f"Plan ({plan.protocol.label}): {', '.join(plural(*count) for count in counts)}.")
    if not costs:
        print("Nothing to train.", flush=True)
        return costs
    fits, seconds = Counter[str](), defaultdict[str, float](float)
    for task, (count, seconds_a_fit) in costs.items():
        label = task.cell.label.partition(":")[0] if task.cell.study else task.cell.label
        fits[label] += count
        seconds[label] += count * seconds_a_fit
    for label in fits if in_detail else ():
        print(f"  {label}: {plural(fits[label], 'fit')}, about {duration(seconds[label])}")
    total, busy = sum(seconds.values()), min(workers, sum(len(task.numbers) for task in costs))
    local = f"{duration(total / busy + overhead(plan))} on {plural(workers, 'worker')}"
    time = f"{duration(total)} of worker time" if plan.request.resources.scheduler else local
    print(f"To train: {plural(fits.total(), 'fit')}, about {time}.", flush=True)
    if budget := plan.request.resources.budget:
        print(f"The work stops after {duration(budget)}.", flush=True)
    return costs


def complete(plan: Plan) -> list[Run]:
    """Train what is missing, and return the first failed run of each cell that has one."""
    costs, resources = _with_data(plan, announce(plan)), plan.request.resources
    if resources.budget:
        costs = _cheap_and_strong_first(costs)
    keep_scratch_out_of_git(plan.store.home)
    if costs:
        _restate(plan)  # now and after each run, so that a report made before the end has a study's base
        fits, seconds = sum(count for count, _ in costs.values()), sum(count * one for count, one in costs.values())
        meter = Meter(fits, seconds, len(worker_devices(resources)), resources.jobs == 0, plan.request.deadline)
        with meter:
            _Training(plan, costs, meter).run()
    _restate(plan)
    plan.store.settle_versions()
    if resources.budget and (left := [task for task in costs if len(task.runs()) < len(task.numbers)]):
        names = ", ".join(dict.fromkeys(task.model.name for task in left))
        advice = "The same command goes on from here, and fewer --trials make room for more models"
        notice(f"the budget of {duration(resources.budget)} is spent, and leaves out {names}. {advice}")
    failures = ([run for run in task.runs().values() if run.fit.error] for task in plan.tasks)
    return [runs[0] for runs in failures if runs]


def _cheap_and_strong_first(costs: Costs) -> Costs:
    """A whole model at a time: the user's own, the usual winners, and then the rest by cost. Studies come last."""
    first, seconds = builtin_names()["first"], defaultdict[str, float](float)
    for task, (count, seconds_a_fit) in costs.items():
        seconds[task.model.name] += count * seconds_a_fit

    def turn(task: Task) -> tuple[object, ...]:
        name = task.model.name
        return (
            bool(task.cell.study),
            task.model.builtin,
            first.index(name) if name in first else len(first),
            seconds[name],
        )

    return {task: costs[task] for task in sorted(costs, key=turn)}


class _Training:
    """Earlier cells come first. No run waits for another, except for its base, or for an equal one in flight."""

    def __init__(self, plan: Plan, costs: Costs, meter: Meter) -> None:
        self._plan, self._costs, self._meter = plan, costs, meter
        self._waiting, self._owners, self._counted = list(costs), dict[int, Task](), dict[int, int]()

    def run(self) -> None:
        with closing(open_executor(self._plan.request.resources)) as executor:
            for job, outcome in run_jobs(executor, self._next_job, self._keep_trials, self._plan.request.deadline):
                self._keep(job, outcome.run, outcome.predictions)

    def _next_job(self, in_flight: list[Job]) -> Job | None:
        taken = {(job.cell.conditions, job.number, str(job.config or job.cell.search)) for job in in_flight}
        for task in list(self._waiting):
            self._plan.store.refresh(task.cell)
            if not (numbers := [number for number in task.numbers if not task.recorded(number)]):
                self._waiting.remove(task)
            for number in numbers:
                job = task.job(number)
                if job and (job.cell.conditions, number, str(job.config or job.cell.search)) not in taken:
                    self._owners[id(job)], self._counted[id(job)] = task, len(job.earlier)
                    return job
        return None

    def _keep_trials(self, job: Job, trials: Trials) -> None:
        self._plan.store.keep_unfinished(job.cell, job.number, trials)
        if trials[-1].error:
            notice(f"{job.cell.label}: trial {len(trials) - 1} of run {job.number} failed: {trials[-1].error}")
        self._counted[id(job)] += 1
        self._meter.advance(1, self._costs[self._owners[id(job)]][1])

    def _keep(self, job: Job, run: Run, predictions: Arrays | None) -> None:
        task, searched = self._owners.pop(id(job)), job.cell.trials if job.config is None else 0
        where = replace(run.environment, versions=run.environment.versions | _own_versions())
        task.made[job.number] = task.as_own(replace(run, environment=where))
        self._plan.store.add(task.made[job.number], predictions)
        for other in self._plan.tasks:
            if other.cell.conditions == job.cell.conditions:
                _restate_run(other, job.number)
        last_fit = 1 if job.config is not None or job.cell.shared_search else 0
        self._meter.advance(max(0, searched - self._counted.pop(id(job))) + last_fit, self._costs[task][1])
        if run.fit.error:
            notice(f"{job.cell.label}: run {job.number} failed: {run.fit.error}")
            if HUNG in run.fit.error and task in self._waiting:  # each further run would take as long
                self._waiting.remove(task)
        scores = [getattr(one.tuned.test, job.cell.conditions.metric) for one in task.runs().values() if one.tuned]
        if len(scores) == job.cell.runs:
            self._meter.say(f"{job.cell.label}: {100 * fmean(scores):.2f}")


def _restate(plan: Plan) -> None:
    for task in plan.tasks:
        for number in task.numbers:
            _restate_run(task, number)


def _restate_run(task: Task, number: int) -> None:
    """Record, without training, a run that another cell has made, or that an edit had replaced."""
    run = task.recorded(number) if number in task.numbers and number not in task.standing else None
    if run and not task.store.shows(own := task.as_own(run)):
        task.store.add(own)


def _feasible(plan: Plan) -> Costs:
    """Less the models that lack a package, and the cells that cannot finish on this machine."""
    seen: set[str] = set()
    counts = {task: count for task in plan.tasks if (count := task.missing_fits(seen))}
    plan.unavailable = {task.model.name: advice for task in counts if (advice := task.model.lacking)}
    tasks, costs = [task for task in counts if task.model.name not in plan.unavailable], {}
    if tasks:
        estimator = Estimator(plan, tasks)
        for task in tasks:
            if reason := estimator.refusal(task.cell):
                plan.unavailable[task.cell.label] = reason
            else:
                costs[task] = counts[task], estimator.seconds_a_fit(task.cell)
    for reason in dict.fromkeys(plan.unavailable.values()):
        notice(f"{reason}. It is left out")
    return costs


def _with_data(plan: Plan, costs: Costs) -> Costs:
    """Load and split every graph now, so that bad input is told before hours of work."""
    unavailable: dict[tuple[str, str], str] = {}
    for name, split in dict.fromkeys((task.dataset.name, task.cell.split) for task in costs):
        try:
            graph = plan.roster.datasets[name].graph_for(split)
        except UnavailableError as error:
            if plan.request.selection.datasets:
                raise
            if str(error) not in unavailable.values():
                notice(f"{error}. It is left out")
            unavailable[name, split] = str(error)
            continue
        evaluation_split(graph, split, 0)
        tell_of_small_classes(name, graph, split)
    return {task: cost for task, cost in costs.items() if (task.dataset.name, task.cell.split) not in unavailable}


@cache
def _own_versions() -> dict[str, str]:
    """What the command knows and a worker may not: the checkout's commit."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "--git-dir", str(PACKAGE.parents[1] / ".git"), "rev-parse", "--short=12", "HEAD"]
        return {"commit": subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()}
    return {}
