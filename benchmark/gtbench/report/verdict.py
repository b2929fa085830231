"""The plain answers at the top of a report."""

import math

from gtbench._messages import plural
from gtbench.analysis.comparisons import beats_a_constant, best_on_validation, contenders, in_the_table, mean_score
from gtbench.analysis.leaderboard import Board, own_board
from gtbench.analysis.published import figures_for
from gtbench.analysis.results import Results
from gtbench.protocol.protocol import METRICS
from gtbench.report.markup import listed
from gtbench.report.tables.leaderboard import scope

_FAMILIES = {1: "Yes", -1: "No, GNNs are ahead", 0: "Not shown"}
_WHERE = {"all": "overall", "few labels": "with few labels", "many labels": "with many labels"}
_NONE = "None: no model is shown to do better than always answering the largest class."


def verdict(results: Results, boards: list[Board]) -> dict[str, str]:
    """Answers by question. Slices by size and field have their tables, and would crowd these."""
    if not (boards := [board for board in boards if board.facet in ("", "labels", "homophily")]):
        return {}
    answers = {"Which model should I use?": _NONE}
    if leader := _leader(boards[0]):
        answers = {
            "Which model should I use?": f"{_best(results, boards, leader)} {_sureness(results, boards[0], leader)}"
        }
    if boards[0].families:
        answers["Do graph Transformers beat GNNs?"] = _families(boards)
    answers |= _claim(results)
    for model in dict.fromkeys(row.model for split in results.splits for row in contenders(results, split)):
        if model in boards[0].frame.index:
            places = [f"{_place(board, model)} {_where(board)}" for board in boards]
            answers[question_about(results, model)] = f"It is {listed(places)}."
        elif own := own_board(results, model):
            answers[question_about(results, model)] = (
                f"It is {_place(own, model)} over its own {scope(own)}. For a place overall, it needs the "
                f"leaderboard's {plural(len(boards[0].columns), 'column')}."
            )
    return answers


def question_about(results: Results, model: str) -> str:
    return f"Where is {results.models[model].display}?"


def recommendation(results: Results, dataset: str, split: str) -> str:
    """For one column."""
    cells = results.complete(results.rows(split), dataset, split)
    if not cells:
        return ""
    question = f"Which model should I use on {results.title(dataset)}?"
    if (best := best_on_validation(cells.values())) is None:
        return f"{question} None: the best on validation is not shown to beat always answering the largest class."
    return (
        f"{question} {results.models[best.model].display} is the best of {plural(len(cells), 'model')} on validation. "
        f"Its test {METRICS[best.metric]} is {mean_score(best):.2f}, where a constant answer has "
        f"{best.finished['constant'].mean():.2f}."
    )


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


def _leader(board: Board) -> str | None:
    """The first that beats a constant answer in most columns."""
    useful = (
        model
        for model in board.frame.index
        if 2 * sum(beats_a_constant(column.cells[model]) for column in board.columns) > len(board.columns)
    )
    return next(useful, None)


def _best(results: Results, boards: list[Board], leader: str) -> str:
    whole = boards[0]
    among = "" if leader == whole.frame.index[0] else " among those that beat a constant answer"
    sentence = (
        f"{results.models[leader].display} has the highest Elo{among} over {scope(whole)}, and wins "
        f"{whole.frame.loc[leader, 'win_rate']:.0%} of its comparisons."
    )
    others = [f"{results.models[own].display} {_where(board)}" for board in boards[1:] if (own := _leader(board))]
    return f"{sentence} The leader is {listed(others)}." if others else sentence


def _sureness(results: Results, board: Board, leader: str) -> str:
    frame = board.frame
    if math.isnan(floor := frame.loc[leader, "elo_low"]):
        return f"{plural(board.graphs, 'graph')} cannot tell how a model will do on another."
    close = [results.models[model].display for model in frame.index[frame["elo_high"] >= floor] if model != leader]
    if not close:
        return "No other model's interval reaches the overall leader's."
    rivals = listed(close) if len(close) <= 3 else f"{len(close)} of the other {len(frame) - 1} models"
    return f"The overall lead is uncertain: its interval overlaps with that of {rivals}."


def _claim(results: Results) -> dict[str, str]:
    """Over the columns of the table in which its own paper puts the profile's focus first."""
    signs, highest = [], 0
    for split in results.splits:
        for row in (row for row in results.rows(split) if row.model == results.protocol.focus):
            for dataset in results.distinct(split):
                is_claimed = any(figure.proposed for figure in figures_for(results, row, dataset, split))
                if is_claimed and (place := in_the_table(results, row, dataset, split)):
                    signs.append(place[0])
                    highest += place[2].mean > 0
    if not signs:
        return {}
    answer = "Not here" if -1 in signs else "Yes" if 0 not in signs else "Not shown"
    display = results.models[results.protocol.focus].display
    return {
        f"{display}'s paper claims that it is the best on every graph. Is it?": (
            f"{answer}. Of {plural(len(signs), 'column')} of that paper, it has the highest mean in {highest}. It is "
            f"significantly ahead of all other models in {signs.count(1)}, and behind the best in {signs.count(-1)}."
        )
    }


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
    return _WHERE.get(board.name, f"on {board.name} graphs")


def _place(board: Board, model: str) -> str:
    place = int((board.frame["elo"] > board.frame.loc[model, "elo"]).sum()) + 1
    ending = "th" if place % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"{place}{ending}" if board.facet else f"{place}{ending} of {len(board.frame)}"
