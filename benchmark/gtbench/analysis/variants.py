"""What tuning and ensembling gain: each model's default, tuned and ensemble results, and the vote of the best three."""

import numpy as np
import pandas as pd

from gtbench.analysis.elo import rating_against
from gtbench.analysis.leaderboard import Board, Column
from gtbench.analysis.results import Results
from gtbench.data.cache import Arrays
from gtbench.protocol.protocol import RANKING_METRICS
from gtbench.protocol.scores import SCORES

VARIANTS = {"default": "default_test", "tuned": "test", "ensemble": "ensemble_test"}
VOTE, VOTERS = "(vote)", 3


def variants_of(results: Results, board: Board) -> pd.DataFrame:
    """A row for each that has all the board's runs. Its Elo is from games against the tuned models, which keep theirs.

    It is empty unless some model has a search in every run.
    """
    columns, rows = board.columns, {}
    if any(cell.planned_trials and not cell.shared_search for cell in columns[0].cells.values()):
        for model, (variant, part) in ((model, pair) for model in board.frame.index for pair in VARIANTS.items()):
            cells = [(column.cells[model], column.runs) for column in columns]
            rows[model, variant] = [
                cell.finished.set_index("run").loc[runs, f"{part}_{cell.metric}"].to_numpy(float)
                for cell, runs in cells
            ]
        rows[VOTE, "ensemble"] = [np.array([_vote(results, column, run) for run in column.runs]) for column in columns]
    field, records = [column.errors for column in columns], []
    for (model, variant), scores in rows.items():
        if not np.isnan(np.concatenate(scores)).any():
            leads = (np.sign(errors - (100 - own).round(9)).mean() for errors, own in zip(field, scores, strict=True))
            win_rate = (np.mean(list(leads)) + 1) / 2
            rating = rating_against(board.frame["elo"].to_numpy(), win_rate)
            rating = board.frame.loc[model, "elo"] if variant == "tuned" else round(rating, 1)
            records.append((model, variant, rating, win_rate, np.mean([own.mean() for own in scores])))
    return pd.DataFrame(records, columns=["model", "variant", "elo", "win_rate", "mean_score"])


def _vote(results: Results, column: Column, run: int) -> float:
    """In percent; NaN where the records cannot tell. The voters are this run's best on validation."""
    cells = {model: cell for model, cell in column.cells.items() if not results.models[model].external}
    voters = sorted(cells, key=lambda model: -cells[model].scores("val")[run])[:VOTERS]
    found = [one for model in voters if (one := results.predictions(model, column.dataset, column.split, run))]
    if len(found) < VOTERS:
        return np.nan
    return round(100 * voted(found, cells[voters[0]].metric, results.datasets[column.dataset].classes or 0), 4)


def voted(predictions: list[Arrays], metric: str, classes: int) -> float:
    """The majority's class, or the first's where all differ. A metric of probabilities gets their mean."""
    answers = np.array([one["classes"] for one in predictions])
    correct = np.array([np.unpackbits(one["correct"], count=answers.shape[1]) for one in predictions], bool)
    is_outvoted = answers[1] == answers[2]
    if metric == "accuracy":
        return float(np.where(is_outvoted, correct[1], correct[0]).mean())
    if classes != 2:  # where all three are wrong, the records do not tell the label
        return np.nan
    labels = np.where(correct[0], answers[0], 1 - answers[0]).astype(int)
    if metric in RANKING_METRICS:
        lean = np.mean([one["probabilities"][one["level"]] for one in predictions], axis=0, dtype=float) - 0.5
    else:
        lean = np.where(is_outvoted, answers[1], answers[0]) - 0.5
    return SCORES[metric](np.outer(lean, [0, 1]), labels)
