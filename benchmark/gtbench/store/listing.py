"""From records to cells: of the runs that have been recorded in one place, those that the tables show."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gtbench.store.record import Cell, Run
from gtbench.store.versions import builtin_revision


@dataclass(frozen=True)
class Listed:
    cell: Cell
    runs: dict[int, Run]  # by number


def listed_at(runs: Sequence[Run]) -> dict[str, Listed]:
    """By variant. The latest record says what the cell is, and a failure never takes a score's place."""
    runs = sorted(runs, key=lambda run: builtin_revision(run.cell.model))
    if not runs:
        return {}
    latest, found = runs[-1].cell, {}
    for variant in latest.study.variants if latest.study else ("",):
        own = [run for run in runs if run.cell.variant == variant]
        cell = own[-1].cell if own else latest
        alike = sorted((run for run in own if run.cell.identity == cell.identity), key=lambda run: not run.fit.error)
        shared = {"model": latest.model, "dataset": latest.dataset, "study": latest.study}
        asked = max(run.cell.runs for run in runs)
        found[variant] = Listed(
            replace(cell, **shared, variant=variant, runs=asked), {run.number: run for run in alike}
        )
    return found
