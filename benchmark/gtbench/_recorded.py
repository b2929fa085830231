"""`gtbench.results`: the recorded runs, without torch."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gtbench._messages import notice
from gtbench.request import Request
from gtbench.store.frames import RUN_COLUMNS, frames, recorded
from gtbench.store.lookup import find_protocol, require_recorded, selected
from gtbench.store.staleness import edits_of


def results(
    models: Sequence[Any] | Any = None,
    datasets: Sequence[Any] | Any = None,
    splits: Sequence[str] | str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The recorded runs, as `runs.csv` has them, or with `studies`, as `studies.csv` has. It writes nothing.

    `options` are as for `run`: those that name a protocol, such as profile and trials, and results.
    """
    request = Request.of(**{"studies": []} | options, models=models, datasets=datasets, splits=splits)
    store, selection = request.paths.open_store(request.protocol.label), request.selection
    protocol, as_named = find_protocol(store, request.protocol, selection)
    if not as_named:
        notice(f"these are the results of the protocol {protocol.label}")
    require_recorded(store, protocol, selection)
    cells = selected(store, protocol, selection, request.overrides.runs, selection.models or ())
    columns = ["study", "variant", *RUN_COLUMNS] if selection.studies else RUN_COLUMNS
    frame = recorded(frames(cells, with_trials=False)[0], columns, studies=bool(selection.studies))
    stale = [name for name, *_ in edits_of((run for one in cells for run in one.runs.values()), selection.plugins)]
    external = [one.cell.model.name for one in cells if one.cell.model.external]
    marks = {"stale": stale, "external": external}
    return frame.assign(**{name: frame["model"].isin(marked) for name, marked in marks.items() if marked})
