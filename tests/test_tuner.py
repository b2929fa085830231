import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from msgspec import structs

from gtbench import BareConfig, Model, Study, decay, learning_rate, setting
from gtbench._files import builtin_names
from gtbench.data.graph import GraphData
from gtbench.nn.graph import Graph
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import Tuner
from gtbench.request import Request
from gtbench.runner import tuner
from gtbench.runner.fit import TRIAL_SEED, execute
from gtbench.runner.plan import make_plan
from gtbench.runner.search import Search
from gtbench.store.record import Merit, Trial
from helpers import DATA, builtin_models, numbers_in, results_of, stored_records, train_cells

TUNER = Tuner(cohort=4, startup_trials=4, rungs=(10, 30))


def trial(score, cut=False, config=None, **rungs):
    return Trial(
        key="", number=0, config=config or {}, environment="", epochs=1, best_epoch=1, seconds=0,
        preprocessing_seconds=0, memory_mb=0, parameters=0, objective=Merit(score, 1), cut=cut,
        rungs={int(name[2:]): Merit(value, 1) for name, value in rungs.items()},
    )  # fmt: skip


@dataclass(frozen=True)
class BowlConfig(BareConfig):
    rate: float = learning_rate(1e-4, between=(1e-4, 1.0))
    weight: float = decay(0.0)
    place: float = setting(0.0, between=(0.0, 1.0))


class Bowl(Model):
    """It is right on every node, and surest at rate = 0.01, weight = 1e-4 and place = 0.7."""

    name = "bowl"
    starts = (BowlConfig(), BowlConfig(rate=1.0, weight=1e-2), BowlConfig(rate=0.1, place=0.3))
    studies = (Study("parts", {"full": {}, "halved": lambda config: {"place": config.place / 2}}, base="tuned"),)

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.register_buffer("epochs", torch.zeros(()))

    def step(self):
        self.epochs += 1

    def forward(self, nodes):
        height = math.exp(-distance(self.config._values()))
        return torch.eye(3)[DATA.labels][nodes] * height * self.epochs.clamp(max=100) / 100


def distance(config):
    """From the optimum, as a share of each range."""
    weight = (0.0, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2).index(config["weight"])
    return math.hypot((math.log10(config["rate"]) + 2) / 4, (weight - 4) / 8, config["place"] - 0.7)


def test_the_tuner_finds_a_known_optimum_and_beats_its_starting_points(whole_fits, command):
    (progress,) = train_cells(models=[Bowl], profile="cpu", splits=["sparse"], runs=1)
    distances = [distance(one.config) for one in progress.trials]
    assert len(distances) == 32 and min(distances[:3]) > 0.6 and distance(progress.config) == min(distances) < 0.15
    assert np.median(distances[-8:]) < 0.6 * np.median(distances[3:12])  # TPE's draws against random ones
    cuts = [one for one in progress.trials if one.cut]
    assert cuts and min(one.number for one in cuts) >= 4 and all(one.epochs == max(one.rungs) for one in cuts)
    command("report --runs 1 --results store --reports out")
    frame = pd.read_csv("out/trials.csv")
    assert ",".join(frame.columns[:9]) == "model,dataset,split,trial,status,objective,epochs,seconds,config"
    assert frame["status"].tolist() == ["cut" if one.cut else "complete" for one in progress.trials]
    assert frame.query("chosen")["trial"].tolist() == [np.argmin(distances)]


def test_the_bar_is_the_top_third_of_the_earlier_trials_at_that_rung():
    assert tuner.bars(TUNER, []) == {10: None, 30: None}
    earlier = [
        trial(0.9, at10=0.2, at30=0.5),
        trial(0.8, at10=0.7),  # it stopped by itself before epoch 30
        trial(0.6, at10=0.6, at30=0.6),
        trial(0.4, cut=True, at10=0.4),
    ]
    assert tuner.bars(TUNER, earlier) == {10: Merit(0.6, 1), 30: Merit(0.8, 1)}


def test_a_cut_trial_is_never_chosen_and_ties_go_to_the_lower_loss(workers):
    (progress,) = train_cells(models=["mlp"], trials=4)
    outcomes = [(Merit(0.9, 0.5), False), (Merit(0.9, 0.4), False), (Merit(0.8, 0.1), False), (Merit(1, 0), True)]
    records = {
        one.key: [structs.replace(one, objective=objective, cut=cut)]
        for one, (objective, cut) in zip(progress.trials, outcomes, strict=True)
    }
    assert progress.cell.progress(records).config == progress.trials[1].config


def test_tpe_gets_its_settings_outright_cut_trials_as_pruned_and_choices_in_order(monkeypatch):
    studies, settings = [], []
    create, sampler = optuna.create_study, optuna.samplers.TPESampler
    monkeypatch.setattr(optuna, "create_study", lambda **given: studies.append(create(**given)) or studies[-1])
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda **given: settings.append(given) or sampler(**given))
    earlier = [
        trial(0.5 + number / 10, number == 3, BowlConfig(weight=1e-4)._values(), at10=0.3) for number in range(4)
    ]
    tuner.next_cohort(TUNER, Search.of(Bowl.starts, {}, {}), earlier, "seed")
    assert {"multivariate", "constant_liar", "n_startup_trials", "n_ei_candidates"} <= set(settings[0])
    trials = studies[1].trials
    assert [one.state.name for one in trials[:5]] == ["COMPLETE"] * 3 + ["PRUNED", "RUNNING"]
    assert trials[3].intermediate_values == {10: pytest.approx(0.3)} and trials[3].params["weight"] == 4


def test_draws_are_rounded_and_are_the_same_on_every_machine():
    search = Search.of(Bowl.starts, {}, {})
    first = tuner.next_cohort(TUNER, search, [], "seed")
    second = tuner.next_cohort(
        TUNER, search, [trial(1 - distance(one._values()) / 2, config=one._values()) for one in first], "seed"
    )
    assert [list(one._values().values()) for one in first[3:] + second] == [
        [0.528, 1e-05, 0.0756],
        [0.709, 0.0, 0.803],
        [0.00947, 0.01, 0.8],
        [0.000506, 0.0, 0.894],
        [0.000625, 1e-05, 0.38],
    ]


def test_the_samplers_version_is_recorded(workers):
    train_cells(models=["sgc"])
    store = Request.of(results="store").paths.open_store("")
    assert [one.versions["optuna"] for one in store.environments.values()] == [optuna.__version__]


@pytest.mark.parametrize("first", [4, 6])
def test_raising_the_trials_adds_to_what_is_there(first, whole_fits):
    (whole,) = train_cells(models=["appnp"], trials=12, results="whole")
    whole_fits.clear()
    train_cells(models=["appnp"], trials=first)
    (resumed,) = train_cells(models=["appnp"], trials=12)
    assert [fit.number for fit in whole_fits if fit.kind == "trial"] == list(range(12))
    assert [row for row in numbers_in("store") if row in numbers_in("whole")] == numbers_in("whole")
    assert resumed.config == whole.config and len({str(one.config) for one in whole.trials}) == 12
    assert [(one.config["features"], one.config["alpha"]) for one in whole.trials[:3]] == [
        ("row", 0.1), ("raw", 0.1), ("raw", 0.9),
    ]  # fmt: skip
    assert {one.config["hidden"] for one in whole.trials} == {32}


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc"])
def test_the_metric_selects_and_is_reported(workers, metric):
    (progress,) = train_cells(models=["mlp"], trials=1, runs=1, metric=metric, fixed_split=True)
    assert results_of(results="store").cells[0].scores() == {
        0: pytest.approx(100 * getattr(progress.runs[0].test, metric))
    }
    as_a_trial = execute(replace(workers[1], kind="trial"), "cpu").record
    with_the_trials_seed = execute(replace(workers[1], number=TRIAL_SEED), "cpu").record
    assert as_a_trial.objective == progress.trials[0].objective == with_the_trials_seed.validation.merit(metric)


def test_raising_runs_adds_only_the_new_ones(workers):
    train_cells(models=["sgc"], runs=2)
    workers.clear()
    train_cells(models=["sgc"], runs=3)
    assert [(fit.kind, fit.number) for fit in workers] == [("run", 2)]


def test_a_fixed_split_serves_all_runs(workers):
    (progress,) = train_cells(models=["mlp"], fixed_split=True)
    first, second = progress.runs
    assert first.split_hash == second.split_hash and first.test != second.test


def test_an_edited_search_space_starts_a_new_study(workers, monkeypatch):
    train_cells(models=["sgc"])
    before = stored_records("store")
    starts = builtin_models()["sgc"].starts
    monkeypatch.setattr(builtin_models()["sgc"], "starts", (*starts[:2], replace(starts[2], hops=3)))
    workers.clear()
    train_cells(models=["sgc"])
    assert [fit.kind for fit in workers] == ["trial", "trial"]  # the chosen configuration's runs are still valid
    assert all(record in stored_records("store") for record in before)


def test_equal_variants_are_trained_once(workers):
    cells = train_cells(models=["swapgt"], studies=["cal", "swap_p", "swap_t"], trials=0, runs=1)
    assert len(cells) == 1 + 4 + 5 + 4 and len(workers) == 4 + 3 + 3
    references = [progress.cell.variant for progress in cells if progress.cell.reference]
    assert references == ["CAL, p = 0.5", "p = 0.5", "t = 2"]


def test_a_study_of_the_tuned_configuration_shares_the_main_tables_runs(workers):
    main, full, halved = train_cells(models=[Bowl], studies=["parts"], trials=8)
    assert full.runs == main.runs and full.cell.reference and main.config != Bowl.starts[0]._values()
    assert halved.config == main.config | {"place": main.config["place"] / 2} and len(workers) == 8 + 2 + 2
    assert [cell.status for cell in results_of(results="store").cells] == ["complete"] * 3


@pytest.mark.parametrize(
    "features",
    [DATA.features.toarray() - 0.4, np.arange(1.0, 91)[:, None], np.eye(5)[np.arange(90) % 5] * 3],
    ids=["signed", "one feature", "one-hot"],
)
def test_rows_that_cannot_be_scaled_give_no_repeated_fit_and_no_false_record(features, workers):
    assert not GraphData.build(features, [], DATA.labels).rows_scale and DATA.rows_scale
    np.savez("odd.npz", node_features=features, node_labels=DATA.labels, edges=[[0, 1]])
    (progress,) = train_cells(models=["appnp"], datasets=["odd.npz"], trials=6)
    assert len({str(one.config) for one in progress.trials}) == 6
    (asked,) = train_cells(models=["appnp"], datasets=["odd.npz"], trials=0, set={"features": "row"})
    assert {record["config"]["features"] for record in stored_records()} == {"raw"}
    assert "Rows are not scaled" in asked.cell.notes[-1]
    assert np.array_equal(Graph(workers[0].graph.open(), np.arange(3), "row").x, features.astype(np.float32))


def test_the_cpu_profile_plans_every_model_and_official_split_without_any_data(empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    plan, full = make_plan(Request.of()), load_profile("paper")
    drawn = make_plan(Request.of(models=full.models, splits=["sparse", "dense"], studies=[]))
    official = make_plan(Request.of(models=full.models, datasets=full.official, splits="given"))
    main, searches = drawn.cells + official.cells, drawn.searches | official.searches
    assert {cell.model for cell in main} == set(builtin_names()["models"]) - {"swapgt_released"} and len(main) == 504
    assert {(cell.split, cell.trials, cell.runs) for cell in main} == {
        ("sparse", 32, 10),
        ("dense", 16, 5),
        ("given", 16, 10),
    }
    widths = {(cell.split, getattr(start, "hidden", 0)) for cell in main for start in searches[cell.search].starts}
    assert {split: max(width for kind, width in widths if kind == split) for split, _ in widths} == {
        "sparse": 128, "dense": 64, "given": 64,
    }  # fmt: skip
    assert {cell.dataset for cell in main if cell.conditions.metric == "roc_auc"} == {"minesweeper", "tolokers"}
    published = [cell for cell in plan.cells if cell.study == "published"]
    assert [(cell.split, cell.runs) for cell in published] == [("sparse", 5)] * 14 + [("dense", 3)] * 7
    assert {(cell.config["hidden"], cell.config["warmup"], cell.conditions.patience) for cell in published} == {
        (512, 400, 50)
    }
    truncated = {cell.dataset for cell in main if any("truncated" in note for note in cell.notes)}
    assert truncated == {"photo", "computer", "blogcatalog", "flickr", "pubmed", "minesweeper", "tolokers"}
    assert not any(cell.notes for cell in make_plan(Request.of(profile="paper", datasets=["computer"])).cells)
    assert not Path("gtbench-output").exists()
