"""The plain answers at the top of a report."""

import math

from gtbench._messages import plural
from gtbench.analysis.comparisons import contenders
from gtbench.analysis.leaderboard import Board
from gtbench.analysis.results import Results
from gtbench.report.leaderboard_views import scope

_FAMILIES = {1: "Yes", -1: "No, GNNs are ahead", 0: "Not shown"}
_NOT_MET = "Too early to say: some models share no finished column with the rest, so their ratings cannot be compared."
_WHERE = {"few labels": "with few labels", "many labels": "with many labels"}


def verdict(results: Results, boards: list[Board]) -> dict[str, str]:
    """Answers by question."""
    if not boards:
        return {}
    if not boards[0].is_connected:
        return {"Which model should I use?": _NOT_MET}
    answers = {"Which model should I use?": _best(results, boards), "How sure is that?": _sureness(results, boards[0])}
    if boards[0].families:
        answers["Do graph Transformers beat GNNs?"] = _families(boards)
    for model in dict.fromkeys(row.model for split in results.splits for row in contenders(results, split)):
        if model in boards[0].frame.index:
            places = [f"{_place(board, model)} {_where(board)}" for board in boards if model in board.frame.index]
            part = boards[0].frame.loc[model, "columns"] < len(boards[0].columns)
            only = f" That rests on {plural(boards[0].frame.loc[model, 'columns'], 'column')}." * bool(part)
            answers[f"Where is {results.models[model].display}?"] = f"It is {_listed(places)}.{only}"
    return answers


def variants(results: Results) -> list[str]:
    """Which paper is meant, and what the forms of its model are."""
    focus = results.models.get(results.protocol.focus)
    if focus is None:
        return []
    lines = [f"‘The paper’ is {focus.display}'s: {focus.citation}"]
    lines += [f"{model.display} {model.about}" for model in results.models.values() if model.about]
    if any(results.published_rows(split) for split in results.splits):
        lines.append("A row at the authors' settings is untuned, and has their width and training schedule.")
    return lines


def _leader(board: Board) -> str:
    """Among the models with at least the median number of columns, since a few easy ones can flatter another."""
    columns = board.frame["columns"]
    return str(board.frame.index[columns >= columns.median()][0])


def _best(results: Results, boards: list[Board]) -> str:
    whole, leader = boards[0], _leader(boards[0])
    own = whole.frame.loc[leader, "columns"]
    among = f" (it has finished {own})" * bool(own < len(whole.columns))
    among += " among the models that have finished as many" * (leader != whole.frame.index[0])
    sentence = (
        f"{results.models[leader].display} has the highest Elo over {scope(whole)}{among}, and wins "
        f"{whole.frame.loc[leader, 'win_rate']:.0%} of its comparisons."
    )
    others = [f"{results.models[_leader(board)].display} {_where(board)}" for board in boards[1:] if board.is_connected]
    return sentence + f" The leader is {_listed(others)}." * bool(others)


def _sureness(results: Results, board: Board) -> str:
    frame, leader = board.frame, _leader(board)
    if math.isnan(floor := frame.loc[leader, "elo_low"]):
        return "One graph cannot tell how a model will do on another."
    close = [model for model in frame.index[frame["elo_high"] >= floor] if model != leader]
    if not close:
        return f"When the {board.graphs} graphs are resampled, no other model's interval reaches the leader's."
    names = [results.models[model].display for model in close]
    rivals = _listed(names) if len(names) <= 3 else f"{len(names)} of the other {len(frame) - 1} models"
    return (
        f"Not very. When the {board.graphs} graphs are resampled, the leader's interval overlaps with that of {rivals}."
    )


def _families(boards: list[Board]) -> str:
    whole = boards[0].families
    assert whole is not None
    graphs, wins = len(whole.values), sum(value > 0 for value in whole.values)
    decided = [
        f" {_where(board).capitalize()}, {'Transformers' if estimate.sign > 0 else 'GNNs'} are ahead: {estimate}."
        for board in boards[1:]
        if (estimate := board.families) and estimate.sign
    ]
    return (
        f"{_FAMILIES[whole.sign]}. Choosing the best of each family on validation, the Transformer is higher on "
        f"{wins} of {plural(graphs, 'graph')}, and its mean lead is {whole} points.{''.join(decided)}"
    )


def _where(board: Board) -> str:
    return "overall" if board.name == "all" else _WHERE.get(board.name, f"on {board.name} graphs")


def _place(board: Board, model: str) -> str:
    place = int((board.frame["elo"] > board.frame.loc[model, "elo"]).sum()) + 1
    ending = "th" if place % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"{place}{ending}" + f" of {len(board.frame)}" * (board.name == "all")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
