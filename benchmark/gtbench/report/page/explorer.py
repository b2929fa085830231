"""The numbers from which the page works out any slice of the leaderboard, and any two models side by side."""

import json
from typing import Any

from scipy import special

from gtbench.analysis.leaderboard import FACETS, Board, Column, columns_of
from gtbench.analysis.results import Results
from gtbench.analysis.statistics import LEVEL
from gtbench.report.markup import plain_text
from gtbench.report.tables.details import scaled_runs


def explorer_data(results: Results, boards: list[Board]) -> str:
    """JSON that is safe inside a script element. Empty until there is a leaderboard."""
    if not boards:
        return ""
    columns, counted = columns_of(results), {(one.dataset, one.split) for one in boards[0].columns}
    runs = scaled_runs(results, [cell for column in columns for cell in column.cells.values()])
    seconds = runs.groupby(["dataset", "split", "model"])["seconds"].mean().to_dict()
    met = [model for model in results.models if any(model in column.cells for column in columns)]
    data = {
        "models": {model: [plain_text(results.models[model].display), results.family(model)] for model in met},
        "placed": boards[0].frame.index.tolist(),
        "own": [model for model in met if not results.models[model].builtin or model == results.protocol.focus],
        "facets": list(FACETS),
        "columns": [
            _of_column(results, column, seconds) | {"counts": (column.dataset, column.split) in counted}
            for column in columns
        ],
    }
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _of_column(results: Results, column: Column, seconds: dict[Any, float]) -> dict[str, Any]:
    test, cells = results.test_of(column.dataset, column.split), column.cells
    runs = max(2, min(len(cell.pairable) for cell in cells.values()))
    times = {model: seconds.get((column.dataset, column.split, model)) for model in cells}
    return {
        "title": f"{results.heading(column.dataset)}, {column.split}",
        "graph": column.graph,
        "tags": column.tags,
        "scores": {model: [round(cell.scores()[run], 4) for run in column.runs] for model, cell in cells.items()},
        "paired": {model: [round(one, 4) for one in cell.pairable.values()] for model, cell in cells.items()},
        "seconds": {model: round(max(0.01, time), 2) for model, time in times.items() if time is not None},
        # For an interval, and for the test: a mean over its standard error must pass these.
        "quantile": round(float(special.stdtrit(runs - 1, 1 - LEVEL / 2)), 4),
        "limits": [round(limit, 4) for limit in test.limits(runs)],
        "variance": round(test.variance, 6),
    }
