"""A planned cell: which of its runs the store has, and the jobs for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from gtbench._reads import changed
from gtbench.data.catalog import Dataset
from gtbench.data.shared import GraphReference
from gtbench.model.registry import Registered
from gtbench.runner.job import Job, Trials
from gtbench.store.record import Cell, Run, Settings, Trial
from gtbench.store.store import Store


@dataclass(eq=False)
class Task:
    cell: Cell
    model: Registered
    dataset: Dataset
    store: Store
    retry_failed: bool
    start: Settings  # without a search or a base, this is what its runs train
    fixed: Settings = field(default_factory=dict)
    base: Task | None = None  # whose runs' own choices it varies
    vary: Callable[[Settings], Settings] = dict
    reference: bool = False
    standing: dict[int, Run] = field(default_factory=dict)  # records that count whatever they were made with
    made: dict[int, Run] = field(default_factory=dict)  # by this command, so that a failure is retried only once

    @cached_property
    def numbers(self) -> Sequence[int]:
        return range(self.cell.runs)

    def runs(self) -> dict[int, Run]:
        return {number: run for number in self.numbers if (run := self.recorded(number))}

    def recorded(self, number: int) -> Run | None:
        """A record that gives this run, whichever cell it was made for."""
        if run := self.made.get(number) or self.standing.get(number):
            return run
        if self._searches(number):
            found = self.store.searches.get(self.cell.search_key(number), [])
            found = [run for run in found if run.cell.trials == self.cell.trials and self._stands(*run.trials)]
        else:
            config = self.config(number)
            found = [] if config is None else self.store.fits.get(self.cell.conditions.key(config, number), [])
            found = [run for run in found if self.cell.study or not run.cell.study]  # a study keeps no predictions
        found = [run for run in found if self._stands(run.fit)]
        return max(
            reversed(found), key=lambda run: (not run.fit.error, run.cell.place == self.cell.place), default=None
        )

    def config(self, number: int) -> Settings | None:
        """None for a search, and until the run that it depends on has chosen."""
        if not self.cell.trials and not self.base:
            return self.start
        source = None if self._searches(number) else self._source(number)
        return self.vary(source.fit.config) if source and source.tuned else None

    def job(self, number: int) -> Job | None:
        """None while it waits for its base."""
        if (config := self.config(number)) is None and not self._searches(number):
            return None
        graph, earlier = GraphReference.of(self.dataset.graph_for(self.cell.split)), self._earlier(number)
        return Job(self.cell, number, self.model.sealed, graph, config, self.fixed, earlier)

    def as_own(self, run: Run) -> Run:
        """A record that gives one of its runs, as a record of this cell."""
        if self._searches(run.number):
            return replace(run, cell=self.cell)
        source = self._source(run.number)
        reference = run.fit.config == source.fit.config if self.base and source else self.reference
        reference = reference and not self.cell.conditions.perturbation
        trials = source.trials if self.cell.shared_search and source else ()
        return replace(run, cell=self.cell, trials=trials, default=None, ensemble=None, reference=reference)

    def missing_fits(self, seen: set[str]) -> int:
        """Equal variants share their runs, and count once: `seen` gathers the keys."""
        count = 0
        for number in (number for number in self.numbers if not self.recorded(number)):
            if self._searches(number):
                count += max(1, self.cell.trials - len(self._earlier(number)) + (1 if self.cell.shared_search else 0))
            elif (config := self.config(number)) is None:
                count += 0 if self._source(number) else 1  # its base has failed, or is still to come
            elif (key := self.cell.conditions.key(config, number)) not in seen:
                seen.add(key)
                count += 1
        return count

    def _searches(self, number: int) -> bool:
        return self.cell.trials > 0 and not (self.cell.shared_search and number)

    def _source(self, number: int) -> Run | None:
        if self.base:
            return self.base.recorded(0 if self.base.cell.shared_search else number)
        return self.recorded(0) if self.cell.shared_search else None

    def _earlier(self, number: int) -> Trials:
        """The longest beginning of this search that is known."""
        if not self._searches(number):
            return ()
        known = [run.trials for run in reversed(self.store.searches.get(self.cell.search_key(number), []))]
        if not self.cell.shared_search:
            known += [(run.fit,) for run in self.store.fits.get(self.cell.conditions.key(self.start, number), [])]
        beginnings = (tuple(takewhile(self._stands, one)) for one in (self.store.unfinished(self.cell, number), *known))
        return max(beginnings, key=len)[: self.cell.trials]

    def _stands(self, *trials: Trial) -> bool:
        folder = self.model.code.root if self.model.code else Path()
        return not any((self.retry_failed and trial.error) or changed(trial.reads, folder) for trial in trials)
