"""The leaderboard against TabArena's worked example and a plain calculation, and the one rule of significance."""

import shutil
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import textalloc
from scipy import optimize

from gtbench.analysis.comparisons import compare, in_the_table, margins, ranking, standings
from gtbench.analysis.elo import elo, intervals, rating_against
from gtbench.analysis.leaderboard import boards
from gtbench.analysis.results import Row
from gtbench.analysis.variants import VOTE, variants_of, voted
from gtbench.data.splits import evaluation_split
from gtbench.report.figures.cost import cost_figure, frontier, typical_seconds
from gtbench.report.figures.drawing import styled
from gtbench.report.tables.leaderboard import leaderboard_table, left_out
from gtbench.report.verdict import verdict
from helpers import DATA, ROOT, results_of, train_cells, write_graph, write_plugin
from made_up import made_up_results

GRAPHS = ["photo", "acm", "computer", "flickr"]
SIX_GRAPHS = [*GRAPHS, "citeseer", "uai2010"]


@pytest.fixture(scope="module")
def shipped():
    return results_of(results=ROOT / "results")


def test_the_worked_example():
    errors = dict(zip(GRAPHS, (10, 10, 10, 30), strict=True))
    results = made_up_results(
        lambda cell: [100 - (errors[cell.dataset] if cell.model == "sgc" else 20)],
        models=["sgc", "mlp"], datasets=GRAPHS, splits=["dense"], runs=1,
    )  # fmt: skip
    frame = boards(results)[0].frame[["elo", "win_rate", "mean_rank", "improvability"]]
    assert frame.to_numpy() == pytest.approx(np.array([[1190.8, 0.75, 1.25, 1 / 12], [1000, 0.25, 1.75, 3 / 8]]))
    assert np.isfinite(elo(np.array([[0.0, 9], [0, 0]]))).all()


@pytest.mark.slow
def test_the_shipped_leaderboard_is_a_plain_calculation_on_the_runs(shipped):
    runs = pd.read_csv(ROOT / "reports" / "runs.csv")
    runs["score"] = runs["test_roc_auc"].where(runs["dataset"].isin(["minesweeper", "tolokers"]), runs["test_accuracy"])
    errors = 100 - runs.pivot(index=["dataset", "split", "run"], columns="model", values="score")
    models = list(errors.columns)

    def mean(values):
        """Each column weighs the same, however many runs it has."""
        return values.groupby(["dataset", "split"]).mean().mean()

    wins = {(a, b): mean((errors[a] < errors[b]) + (errors[a] == errors[b]) / 2) for a, b in permutations(models, 2)}

    def loss(x):
        rating = dict(zip(models, x, strict=True))
        return sum(share * np.log(1 + 10 ** (rating[b] - rating[a])) for (a, b), share in wins.items())

    x = optimize.minimize(loss, np.zeros(len(models))).x
    frame, ranks = boards(shipped)[0].frame.loc[models], mean(errors.rank(axis=1))
    assert frame["elo"].tolist() == pytest.approx(1000 + 400 * (x - x[models.index("mlp")]), abs=0.2)
    assert frame["win_rate"].tolist() == pytest.approx(((len(models) - ranks) / (len(models) - 1)).tolist())
    assert frame["improvability"].tolist() == pytest.approx(mean(1 - errors.rdiv(errors.min(axis=1), axis=0)).tolist())
    assert (frame["elo_low"] < frame["elo"]).all() and (frame["elo"] < frame["elo_high"]).all()


def test_a_model_that_wins_on_one_graph_only_does_not_widen_the_others_intervals():
    """A third of the resamples lack ACM. MLP loses every game of those, and is rated thousands below the others."""

    def scores(cell):
        return {"sgc": [70, 80], "gcn": [80, 70], "mlp": [75, 10] if cell.dataset == "acm" else [10, 10]}[cell.model]

    results = made_up_results(scores, models=["sgc", "gcn", "mlp"], datasets=SIX_GRAPHS, splits=["dense"], runs=2)
    frame = boards(results)[0].frame
    assert frame.loc["sgc", "elo_high"] - frame.loc["sgc", "elo"] < 50
    assert frame.loc["mlp", "elo_low"] < -1000


@pytest.mark.parametrize(("graphs", "least"), [(6, 0.91), (13, 0.93)])
def test_intervals_hold_the_ratings_of_endless_graphs_nearly_as_often_as_they_say(graphs, least):
    """The resamples' own percentiles hold 84% with six graphs, and 92% with thirteen."""
    random = np.random.default_rng(0)

    def wins_on(count):
        by_graph = np.linspace(-1, 1, 8)[:, None] + random.normal(0, 1, (count, 8, 1))
        scores = by_graph + random.normal(0, 0.7, (count, 8, 5))
        return (scores[:, :, None] > scores[:, None]).mean(axis=3)

    truth, held = elo(wins_on(20_000).sum(axis=0)), []
    for wins in (wins_on(graphs) for _ in range(100)):
        low, high = intervals(wins, elo(wins.sum(axis=0)))
        held.append((low <= truth) & (truth <= high))
    assert least < np.mean(held) < 0.98


def test_five_graphs_give_no_interval_and_no_sure_leader():
    scores = {"sgc": [80, 81], "gcn": [70, 71]}
    results = made_up_results(
        lambda cell: scores[cell.model], models=list(scores), datasets=SIX_GRAPHS[:5], splits=["dense"], runs=2
    )
    found = boards(results)
    assert found[0].frame[["elo_low", "elo_high"]].isna().all(axis=None)
    assert "5 graphs cannot tell how a model will do" in verdict(results, found)["Which model should I use?"]
    table = leaderboard_table(results, found[0], pd.Series())
    assert "An interval needs at least 6 graphs." in table.notes[0]
    assert table.header == ["Model", "Family", "Elo", "Wins (%)", "Mean rank", "Improvability (%)", "Seconds"]
    assert [entry.text for entry in table.groups[0][0][3:6]] == ["100", "1.0", "0.0"]


def test_slices_follow_the_labels_and_the_homophily():
    results = made_up_results(
        lambda cell: [60 + len(cell.model)], models=["sgc", "appnp"], datasets=["cora", "minesweeper"],
        splits=["given", "20-shot", "dense"], trials=0, runs=1,
    )  # fmt: skip
    slices = {board.name: {(one.dataset, one.split) for one in board.columns} for board in boards(results)}
    assert slices["few labels"] == {("cora", "given"), ("cora", "20-shot"), ("minesweeper", "20-shot")}
    assert slices["many labels"] == slices["all"] - slices["few labels"]
    assert (
        {dataset for dataset, _ in slices["heterophilous"]}
        == {"minesweeper"}
        == {dataset for dataset, _ in slices["large"]}
    )


def test_a_field_of_two_graphs_is_a_slice(shipped):
    fields = {board.name: {one.dataset for one in board.columns} for board in boards(shipped) if board.facet == "field"}
    assert fields["shopping"] == {"photo", "computer"} and "crowdsourcing" not in fields


def test_a_users_model_joins_on_its_own_columns_and_families_are_chosen_on_validation():
    write_plugin("models/mine.py")

    def scores(cell):
        if cell.model == "mine":
            return [99] if cell.dataset == "acm" else None
        return [{"gcn": (90, 80), "sgc": (70, 85), "swapgt": (80, 77 + GRAPHS.index(cell.dataset) / 10)}[cell.model]]

    results = made_up_results(
        scores, models=["mine", "gcn", "sgc", "swapgt"], datasets=GRAPHS, splits=["dense"], runs=1, studies=[]
    )
    whole, answers = boards(results)[0], verdict(results, boards(results))
    assert "mine" not in whole.frame.index and "for lack of some columns: mine" in left_out(results, whole)[0]
    assert answers.pop("Where is mine?").startswith("It is 1st of 4 over its own 1 column on 1 graph.")
    others = made_up_results(
        scores, "other", models=["gcn", "sgc", "swapgt"], datasets=GRAPHS, splits=["dense"], runs=1, studies=[]
    )
    without = verdict(others, boards(others))
    assert [question for question in answers if answers[question] != without[question]] == []
    assert whole.families.mean == pytest.approx(-2.85) and answers["Do graph Transformers beat GNNs?"].startswith("No")
    assert typical_seconds(results, whole).to_dict() == pytest.approx({"gcn": 9, "sgc": 9, "swapgt": 36})


def test_a_column_that_two_models_have_finished_does_not_make_one_of_them_the_leader():
    means = {"sgc": 60, "appnp": 70, "gcn": 80, "gat": 85, "swapgt": 90}
    results = made_up_results(
        lambda cell: None if cell.dataset == "photo" and means[cell.model] > 70 else [means[cell.model]],
        models=list(means), datasets=GRAPHS, splits=["dense"], runs=1, studies=[],
    )  # fmt: skip
    answer = verdict(results, boards(results))["Which model should I use?"]
    assert answer.startswith("SwapGT has the highest Elo over 3 columns on 3 graphs, and wins 100%")


def test_a_model_that_is_no_better_than_a_constant_answer_is_never_recommended():
    for folder, scores, start in (
        ("a", [30] * 5, "None: no model"),
        ("b", [29, 35, 26, 33, 31], "None"),
        ("c", [50, 51, 52, 50, 51], "SGC"),
    ):
        results = made_up_results(
            lambda cell, scores=scores: scores if cell.model == "sgc" else [28] * 5,
            folder, models=["sgc", "mlp"], datasets=["acm"], splits=["dense"],
        )  # fmt: skip
        assert verdict(results, boards(results))["Which model should I use?"].startswith(start)


def test_a_newcomer_is_rated_against_a_field_that_stays():
    assert rating_against(np.array([1000.0, 1000]), 10 / 11) == pytest.approx(1400)
    assert rating_against(np.array([900.0, 1100]), 0.5) == pytest.approx(1000)


def test_the_vote_by_hand():
    labels, answers = np.array([0, 1, 2, 2]), np.array([[0, 0, 2, 0], [1, 1, 0, 1], [1, 1, 1, 1]])
    voters = [{"classes": one, "correct": np.packbits(one == labels)} for one in answers]
    assert voted(voters, "accuracy", 3) == 0.5 and np.isnan(voted(voters, "macro_f1", 3))
    labels, chances = np.array([0, 1, 0, 1]), np.array([[10, 200, 150, 100], [20, 90, 160, 120], [0, 250, 20, 80]])
    voters = [
        {"classes": 1 * (one > 127), "correct": np.packbits((one > 127) == labels), "level": one}
        | {"probabilities": np.arange(256) / 255}
        for one in chances
    ]
    assert voted(voters, "roc_auc", 2) == 0.75


def test_default_tuned_ensemble_and_the_vote_come_from_the_records(workers, command):
    cells = train_cells(models=["sgc", "mlp", "appnp", "gcn"], trials=3, runs=2)
    results = results_of(profile="quick", results="store", trials=3, runs=2)
    scores = variants_of(results, boards(results)[0]).set_index(["model", "variant"])["mean_score"]
    for variant in ("default", "tuned", "ensemble"):
        assert scores["sgc", variant] == pytest.approx(
            np.mean([100 * getattr(run, variant).test.accuracy for run in cells[0].runs])
        )
    votes = []
    for number in range(2):
        runs = sorted(
            (one.runs[number] for one in cells),
            key=lambda run: (-run.tuned.validation.accuracy, list(results.models).index(run.cell.model.name)),
        )
        answers = [np.load(f"store/{run.predictions}")["classes"].tolist() for run in runs[:3]]
        majority = [max(three, key=three.count) for three in zip(*answers, strict=True)]
        votes.append(100 * np.mean(majority == DATA.labels[evaluation_split(DATA, "dense", number).test]))
    assert scores[VOTE, "ensemble"] == pytest.approx(np.mean(votes), abs=1e-3)
    assert command("report --profile quick --results store --trials 3 --runs 2 --reports out")[0] == 0
    assert (
        len(pd.read_csv("out/tables/leaderboard_variants.csv"))
        == len(pd.read_csv("out/figures/leaderboard_variants.csv"))
        == 13
    )


def test_a_crowded_cost_figure_names_its_frontier_and_its_leaders_in_place(shipped, monkeypatch):
    placed = {}

    def allocate(axes, across, up, labels, **_):
        placed.update(zip(labels, up, strict=True), title=axes.figure.get_suptitle())

    monkeypatch.setattr("textalloc.allocate", allocate)
    with styled():
        picture = cost_figure(shipped, "sparse")
    frame = picture.frame.set_index("model")
    named = {*frame.index[frame["frontier"]], *frame["score"].nlargest(5).index} - {"label_propagation"}
    assert placed.pop("title") == "Score against time, sparse split"
    assert placed == {shipped.models[model].display: frame.loc[model, "score"] for model in named}
    assert f"Far below the panel: Label propagation ({frame['score'].min():.1f} in " in picture.caption


def test_placing_labels_leaves_a_cost_figures_limits_as_they_were_laid_out(shipped, monkeypatch):
    limits, place = [], textalloc.allocate

    def allocate(axes, *arguments, **options):
        limits.append(axes.axis())
        place(axes, *arguments, **options)
        limits.append(axes.axis())

    monkeypatch.setattr("textalloc.allocate", allocate)
    with styled():
        cost_figure(shipped, "sparse")
    before, after = limits
    assert before == after


def test_the_frontier():
    points = pd.DataFrame({"seconds": [1, 2, 3, 3, 9], "score": [5, 4, 7, 6, 8]})
    assert frontier(points).tolist() == [True, False, True, False, True]


def test_the_words_agree_with_the_tables_marks_in_every_shipped_cell(shipped):
    for split, dataset in (("sparse", "acm"), ("sparse", "flickr"), ("dense", "citeseer"), ("dense", "computer")):
        places = standings(shipped, dataset, split)
        any_undecided = any(standing.is_near_best for standing in places.values())
        for row, standing in places.items():
            expected = int(not any_undecided) if standing.place == 1 else 0 if standing.is_near_best else -1
            sign, best, lead = in_the_table(shipped, row, dataset, split)
            assert sign == expected and compare(shipped, best, row, dataset, split).sign == -lead.sign


def test_a_tie_on_validation_goes_to_the_lower_loss():
    options = {
        "models": ["sgc", "appnp", "swapgt"],
        "datasets": ["acm"],
        "splits": ["sparse"],
        "runs": 1,
        "studies": [],
    }
    for winner in ("sgc", "appnp"):
        results = made_up_results(lambda cell: [80], **options)
        for cell in results.cells:
            cell.finished = cell.finished.assign(val_loss=0.1 if cell.model == winner else 0.2)
        assert margins(results, Row("swapgt", "SwapGT"), "sparse")["acm"].rival.model == winner


def test_one_graph_under_two_names_counts_once(command):
    shutil.copy(write_graph(), "twin.npz")
    results = made_up_results(
        lambda cell: [70 + len(cell.model)], models=["sgc", "swapgt"], datasets=["tiny.npz", "twin.npz", "acm"],
        splits=["dense"], runs=1, studies=[],
    )  # fmt: skip
    assert results.begun("dense") == ["acm", "tiny", "twin"] and len(boards(results)[0].columns) == 2
    assert (
        ranking(results, "dense").columns == list(margins(results, Row("swapgt", "SwapGT"), "dense")) == ["acm", "tiny"]
    )
    assert "twin is the same graph as tiny" in command("report --results store --runs 1")[2]


def test_an_exported_graph_is_the_same_graph(command):
    assert command("export --dataset csbm --split sparse --out copy.npz")[0] == 0
    for dataset, split in (("csbm", "sparse"), ("copy.npz", "given")):
        results = made_up_results(
            lambda cell: [len(cell.model)] * 2,
            profile="quick",
            models=["sgc", "appnp"],
            datasets=[dataset],
            splits=[split],
        )
    assert (len(boards(results)[0].columns), boards(results)[0].graphs) == (2, 1)


def test_models_that_have_never_met_are_not_put_in_one_order():
    for dataset, models in (("acm", ["gcn", "appnp"]), ("photo", ["sgc", "gprgnn"])):
        results = made_up_results(
            lambda cell: [len(cell.model)] * 5, models=models, datasets=[dataset], splits=["dense"]
        )
    assert boards(results)[0].frame.index.tolist() == ["gprgnn", "sgc"]
