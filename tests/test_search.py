"""A run's search, and what its record holds."""

import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from sklearn import metrics

import gtbench
from gtbench import BareConfig, Config, Model, Study, decay, learning_rate, rate, setting
from gtbench._files import builtin_names
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.nn.graph import Graph
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import SearchRules
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from gtbench.runner.run import predictions_of
from gtbench.runner.search import Search
from gtbench.runner.trainer import Trainer, build, predict
from gtbench.runner.tuning import ranked, tune
from gtbench.store.record import Merit, Trial
from gtbench.store.store import Store
from helpers import (
    DATA,
    InProcessExecutor,
    builtin_models,
    numbers_in,
    results_of,
    stored_records,
    train_cells,
    write_graph,
    write_plugin,
)

NEXT = load_profile("next").protocol()


@dataclass(frozen=True)
class BowlConfig(BareConfig):
    rate: float = learning_rate(1e-4, between=(1e-4, 1.0))
    weight: float = decay(0.0)
    place: float = setting(0.0, between=(0.0, 1.0))


STARTS = (BowlConfig(), BowlConfig(rate=1.0, weight=1e-2), BowlConfig(rate=0.1, place=0.3))


def distance(config):
    """From the optimum, as a share of each range."""
    weight = (0.0, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2).index(config["weight"])
    return math.hypot((math.log10(config["rate"]) + 2) / 4, (weight - 4) / 8, config["place"] - 0.7)


def searched(count, seed=0, earlier=(), score=lambda config: 1 - distance(config) / 2, starts=STARTS, made=None):
    """Each trial has half its final score at epoch 10."""

    def fit(config, passes):
        values = config._values()
        made is None or made.append(values)
        if (final := score(values)) is None:
            return Trial("", values, error="no good")
        early = Merit(final / 2, 1)
        cut = not passes(10, early)
        return Trial("", values, early if cut else Merit(final, 1), {10: early}, cut)

    search, rules = Search.under(NEXT, "dense", starts, {}), SearchRules(starts=5, uncut=3, checks=(10,))
    return tune(search, rules, count, seed, earlier, fit, lambda trials: None)


def test_the_search_tries_its_starts_and_then_nears_a_known_optimum():
    trials = searched(40)
    distances = [distance(one.config) for one in trials]
    assert [one.config for one in trials[:3]] == [start._values() for start in STARTS] and min(distances[:3]) > 0.6
    assert (
        distance(ranked(trials)[0].config) == min(distances) < 0.15 and len({str(one.config) for one in trials}) == 40
    )
    assert np.median(distances[-10:]) < 0.6 * np.median(distances[:10])


def test_a_trial_after_the_third_is_cut_when_it_is_below_the_median_of_the_whole_ones():
    trials = searched(20)
    for number, trial in enumerate(trials):
        whole = [one.checks[10].score for one in trials[:number] if not one.cut]
        assert trial.cut == (number >= 3 and trial.checks[10].score < np.median(whole))
    assert 0 < sum(one.cut for one in trials) < 17


@pytest.mark.parametrize("known", range(1, 12))
def test_a_search_that_goes_on_from_its_first_trials_is_the_unbroken_one(known):
    def score(config):
        return None if config["weight"] == 1e-2 else 1 - distance(config) / 2

    whole, made = searched(12, score=score), []
    assert searched(12, earlier=whole[:known], score=score, made=made) == whole and whole[1].error
    assert made == [one.config for one in whole[known:]]


def test_draws_are_rounded_follow_the_runs_number_and_are_the_same_on_every_machine():
    assert [list(one.config.values()) for one in searched(6)[3:]] == [
        [0.00581, 0.0, 0.941],
        [0.00289, 5e-06, 0.886],
        [0.000117, 0.01, 0.337],
    ]
    assert searched(6, seed=1)[3:] != searched(6)[3:]


def test_ties_go_to_the_lower_loss_and_then_to_the_earlier_trial():
    merits = [Merit(0.9, 0.5), Merit(0.9, 0.4), None, Merit(0.8, 0.1), Merit(0.9, 0.4)]
    trials = [Trial(str(number), {}, merit, error="" if merit else "no") for number, merit in enumerate(merits)]
    assert [one.key for one in ranked(trials)] == ["1", "4", "0", "3"]


def test_a_small_space_ends_the_search_early():
    @dataclass(frozen=True)
    class Small(BareConfig):
        size: int = setting(1, choices=(1, 2, 3))

    assert sorted(one.config["size"] for one in searched(8, score=lambda _: 0.5, starts=[Small()])) == [1, 2, 3]
    assert len(searched(8, score=lambda _: 0.5, starts=[BareConfig()])) == 1


def test_one_start_is_filled_up_to_five_within_the_space_and_around_what_is_fixed():
    @dataclass(frozen=True)
    class Own(Config):
        dropout: float = rate(0.1, between=(0.0, 0.4))
        size: int = setting(7, choices=(7, 8))

    starts = Search.under(NEXT, "dense", [Own()], {"lr": 0.02}).starts
    assert starts[0] == Own(lr=0.02) and len(set(starts)) == 5
    assert {(one.lr, one.size) for one in starts} == {(0.02, 7)} and max(one.dropout for one in starts) == 0.4
    assert {one.features for one in starts} == {"raw", "row"} and len({one.weight_decay for one in starts}) > 2


def test_default_tuned_and_ensemble_are_those_of_fits_made_by_hand(whole_fits, command):
    (cell,) = train_cells(models=["mlp"], trials=5, runs=2)
    run, split, model = cell.runs[1], evaluation_split(DATA, "dense", 1), builtin_models()["mlp"]

    def probabilities(trial):
        built = build(model, type(model.starts[0])(**trial.config), DATA, split.train, seed=1)
        rules = cell.cell.conditions.training
        trainer = Trainer(built, split.validation, DATA.labels[split.validation], "accuracy", rules)
        trainer.train(trial.checks, lambda epoch: not trial.cut)
        return predict(built, split.test)[""].double().softmax(dim=1).numpy()

    order = sorted(run.trials, key=lambda trial: (-trial.objective.score, trial.objective.loss))
    expected = {
        "default": probabilities(run.trials[0]),
        "tuned": probabilities(order[0]),
        "ensemble": np.mean([probabilities(trial) for trial in order[:3]], axis=0),
    }
    command("report --results store --reports out")
    row, truth = pd.read_csv("out/runs.csv").iloc[1], DATA.labels[split.test]
    for name, table in expected.items():
        assert getattr(run, name).test.loss == pytest.approx(metrics.log_loss(truth, table), rel=1e-3)
        column = "test" if name == "tuned" else f"{name}_test"
        assert row[f"{column}_roc_auc"] == pytest.approx(100 * metrics.roc_auc_score(truth, table, multi_class="ovr"))
    assert run.fit == order[0] and len(whole_fits) == 10 and row["test_log_loss"] == run.tuned.test.loss
    assert Store([Path("store")]).predictions(run)["classes"].tolist() == expected["tuned"].argmax(axis=1).tolist()
    trials = pd.read_csv("out/trials.csv")
    assert ",".join(trials.columns[:9]) == "model,dataset,split,trial,status,objective,epochs,seconds,config"
    assert trials.query("chosen")[["run", "trial"]].to_numpy().tolist() == [
        [one.number, one.trials.index(one.fit)] for one in cell.runs
    ]
    assert run.environment.versions["optuna"] == optuna.__version__


def test_two_classes_keep_their_probability_in_a_byte(whole_fits):
    graph = write_graph("two.npz", DATA.labels % 2)
    (run,) = train_cells(models=["sgc"], datasets=[graph], runs=1)[0].runs
    kept = Store([Path("store")]).predictions(run)
    fitted = gtbench.fit("sgc", graph, profile="quick", results="store")
    second = fitted.model(torch.tensor(fitted.predictions.query("part == 'test'").index)).softmax(dim=1)[:, 1].tolist()
    assert kept["level"].dtype == np.uint8 and kept["probabilities"][kept["level"]] == pytest.approx(second, abs=0.005)


@pytest.mark.parametrize(("centre", "spread"), [(0, 2), (0, 0.002), (-8, 1), (30, 1)])
def test_the_byte_keeps_the_ranking_where_probabilities_bunch(centre, spread):
    generator = np.random.RandomState(0)
    labels = 1 * (generator.rand(20_000) < 0.05)
    log_odds = centre + spread * (generator.randn(len(labels)) + labels)
    kept = predictions_of(np.outer(log_odds, [0, 1]), labels)
    assert kept["probabilities"][kept["level"]] == pytest.approx(1 / (1 + np.exp(-log_odds)), abs=0.005)
    for score, error in ((metrics.roc_auc_score, 0.0005), (metrics.average_precision_score, 0.01)):
        assert score(labels, kept["level"]) == pytest.approx(score(labels, log_odds), abs=error)


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["kept", "gone"])
def test_raising_the_trials_in_steps_gives_the_same_run(cache, whole_fits, empty_cache):
    (whole,) = train_cells(models=["appnp"], trials=9, runs=1, results="whole")
    shutil.rmtree(empty_cache)
    whole_fits.clear()
    for trials in (0, 2, 6, 9):
        cache == "kept" or shutil.rmtree(empty_cache, ignore_errors=True)
        (stepped,) = train_cells(models=["appnp"], trials=trials, runs=1)
    assert numbers_in("whole")[0] in numbers_in("store") and stepped.scores() == whole.scores()
    configs = [fit.config for fit in whole_fits]
    assert configs == [one.config for one in whole.runs[0].trials] if cache == "kept" else 9 < len(configs) <= 9 + 7
    assert len(list(empty_cache.glob("cache/logits-*"))) <= 4 and not list(Path("store/unfinished").iterdir())


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc", "average_precision"])
def test_the_metric_selects_and_is_reported(workers, metric):
    (run,) = train_cells(models=["mlp"], trials=3, runs=1, metric=metric)[0].runs
    assert results_of(results="store").cells[0].scores() == {0: pytest.approx(100 * getattr(run.tuned.test, metric))}
    assert getattr(run.tuned.validation, metric) == max(trial.objective.score for trial in run.trials)


def test_the_number_of_runs_is_a_selection_and_a_table_has_those_that_its_rows_share(workers, command):
    train_cells(models=["sgc"], runs=1)
    train_cells(models=["mlp"])
    assert [cell.status for cell in results_of(results="store").cells] == ["partial", "complete"]
    output = command("table --results store --split dense --models mlp sgc --out both.md")[1]
    assert "of 1 run" in " ".join(output.split()) and "runs)" not in output
    workers.clear()
    train_cells(models=["sgc", "mlp"], runs=3)
    assert [(fit.model.name, fit.number) for fit in workers[::2]] == [("sgc", 1), ("sgc", 2), ("mlp", 2)]
    assert len(results_of(results="store", runs=2).runs) == 4 and len(results_of(results="store", runs=3).runs) == 6


def test_runs_on_a_fixed_split_share_it_and_search_apart(workers):
    first, second = train_cells(models=["mlp"], fixed_split=True, trials=6)[0].runs
    assert first.split_hash == second.split_hash and first.tuned != second.tuned
    assert first.trials[-1].config != second.trials[-1].config


def test_an_edited_search_space_starts_a_new_search(workers, monkeypatch):
    train_cells(models=["sgc"], runs=1)
    before, starts = stored_records("store"), builtin_models()["sgc"].starts
    monkeypatch.setattr(builtin_models()["sgc"], "starts", (starts[0], replace(starts[0], lr=0.123)))
    (run,) = train_cells(models=["sgc"], runs=1)[0].runs
    assert run.trials[1].config["lr"] == 0.123 and all(record in stored_records("store") for record in before)
    assert '"lr": 0.123' in results_of(results="store").trials["config"].iloc[1]


def test_equal_variants_are_trained_once(workers):
    cells = train_cells(models=["swapgt"], studies=["cal", "swap_p", "swap_t"], trials=0, runs=1)
    assert len(cells) == 1 + 4 + 5 + 4 and len(workers) == len({str(cell.runs[0].fit.config) for cell in cells}) < 13
    assert [cell.status for cell in results_of(results="store").cells] == ["complete"] * 14


class Bowl(Model):
    """Each seed has another optimum."""

    name = "bowl"
    starts = STARTS
    studies = (Study("parts", {"full": {}, "halved": lambda config: {"place": config.place / 2 + 0.01}}, base="tuned"),)

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.height = math.exp(-abs(config.place - 0.3 * torch.initial_seed()))

    def forward(self, nodes):
        return torch.eye(3)[DATA.labels][nodes] * self.height


def test_a_study_of_the_tuned_configuration_varies_each_runs_own_choice(workers):
    main, full, halved = train_cells(models=[Bowl], studies=["parts"], trials=3)
    assert [run.fit.config["place"] for run in main.runs] == [0, 0.3] and len(workers) == 2 * 3 + 2
    assert [run.fit.config["place"] for run in halved.runs] == [0.01, 0.16] and full.scores() == main.scores()
    shown = results_of(results="store").cells
    assert [(cell.status, cell.reference, len(cell.trials)) for cell in shown] == [
        ("complete", False, 6), ("complete", True, 0), ("complete", False, 0),
    ]  # fmt: skip


def test_an_interrupted_command_keeps_the_runs_that_cells_share(workers, command, monkeypatch):
    submit, path = InProcessExecutor.submit, write_graph()

    def complete_variants(study, stop_at):
        def interrupted(executor, job, tell):
            if job.cell.variant == stop_at:
                raise KeyboardInterrupt
            return submit(executor, job, tell)

        monkeypatch.setattr(InProcessExecutor, "submit", interrupted)
        line = f"--profile quick --datasets {path} --splits dense --models swapgt --trials 0 --results store"
        assert command(f"{line} --studies {study}")[0] == 130
        cells = results_of(results="store").cells
        return [cell.variant for cell in cells if cell.study and cell.status == "complete"]

    # The base has the main table's runs, which the first command trains and the second finds.
    first = ["CAL, p = 0.5", "no CAL, p = 0.5", "CAL, p = 0"]
    assert complete_variants("cal", stop_at="no CAL, p = 0") == first
    assert complete_variants("swap_p", stop_at="p = 0.25") == [*first, "p = 0", "p = 0.5"]


def test_a_study_shows_its_present_variants_alone(workers):
    path = write_plugin("models/mine.py")
    for old, new, fits in (("0.6]", "0.6]", 3), ("0.6]", "0.7]", 4), ("0.7]", "0.6]", 4)):
        path.write_text(path.read_text().replace(old, new))
        train_cells(models=["mine"], studies=["drop"], trials=0, runs=1)
        shown = [cell.settings["dropout"] for cell in results_of(results="store").cells if cell.study]
        assert shown == [0, 0.2, float(new[:-1])] and len(workers) == fits


@pytest.mark.parametrize(
    "features",
    [DATA.features.toarray() - 0.4, np.arange(1.0, 91)[:, None], np.eye(5)[np.arange(90) % 5] * 3],
    ids=["signed", "one feature", "one-hot"],
)
def test_rows_that_cannot_be_scaled_give_no_repeated_fit_and_no_false_record(features, workers):
    assert not GraphData.build(features, [], DATA.labels).rows_scale and DATA.rows_scale
    np.savez("odd.npz", node_features=features, node_labels=DATA.labels, edges=[[0, 1]])
    train_cells(models=["appnp"], datasets=["odd.npz"], trials=6, runs=1)
    assert len({str(fit.config) for fit in workers}) == 6
    (asked,) = train_cells(models=["appnp"], datasets=["odd.npz"], trials=0, set={"features": "row"})
    assert {fit.config["features"] for fit in workers} == {"raw"} and "Rows are not scaled" in asked.cell.notes[-1]
    assert np.array_equal(Graph(workers[0].graph.open(), np.arange(3), "row").x, features.astype(np.float32))


def test_the_profile_next_plans_every_model_and_graph_without_any_data(empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    tasks = make_plan(Request.of(profile="next")).tasks
    main = [task for task in tasks if not task.cell.study]
    assert {task.model.name for task in main} == set(builtin_names()["models"]) - {"swapgt_released"}
    assert len(main) == 720 and not any(task.cell.shared_search for task in tasks)
    assert {(task.cell.trials, task.cell.runs) for task in main} == {(7, 5), (7, 10)}
    assert {task.dataset.name for task in main if task.cell.runs == 10} == {"chameleon", "squirrel", "wisconsin"}
    paper = load_profile("paper").protocol()
    assert [paper.runs("dense", "any", nodes) for nodes in (4000, 4001)] == [10, 5]
    widths = {(task.cell.split, task.start.get("hidden", 0)) for task in main}
    assert {split: max(width for kind, width in widths if kind == split) for split in ("sparse", "dense", "given")} == {
        "sparse": 128, "dense": 64, "given": 64,
    }  # fmt: skip
    published = [task for task in tasks if task.cell.study_name == "published"]
    assert [(task.cell.split, task.cell.runs) for task in published] == [("sparse", 5)] * 14 + [("dense", 3)] * 7
    assert {(task.start["hidden"], task.start["warmup"], task.cell.conditions.patience) for task in published} == {
        (512, 400, 50)
    }
    widened = {(task.model.name, task.dataset.name, task.cell.split) for task in tasks[-48:]}
    assert len(widened) == 6 * 4 and {task.cell.study_name for task in tasks[-48:]} == {"width_cap"}
    truncated = {task.dataset.name for task in main if any("truncated" in note for note in task.cell.notes)}
    assert truncated == {task.dataset.name for task in main if task.cell.dataset.nodes > 4000}
    assert not any(task.cell.notes for task in make_plan(Request.of(profile="paper", datasets=["computer"])).tasks)
    assert not Path("gtbench-output").exists()
