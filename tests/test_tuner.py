from dataclasses import replace

import pytest

from gtbench._files import builtin_names
from gtbench.experiment.options import Options
from gtbench.experiment.plan import make_plan
from gtbench.experiment.search import Search
from gtbench.experiment.task import execute
from helpers import builtin_models, numbers_in, stored_records, train_cells, write_graph, write_plugin


def test_four_and_four_trials_are_eight(workers):
    (whole,) = train_cells(models=["appnp"], trials=8, results="whole")
    workers.clear()
    train_cells(models=["appnp"], trials=4)
    (resumed,) = train_cells(models=["appnp"], trials=8)
    assert [task.number for task in workers if task.kind == "trial"] == list(range(8))
    assert [row for row in numbers_in("store") if row in numbers_in("whole")] == numbers_in("whole")
    assert resumed.config == whole.config and len({str(trial["config"]) for trial in whole.trials}) == 8
    assert [(trial["config"]["features"], trial["config"]["alpha"]) for trial in whole.trials[:3]] == [
        ("row", 0.1), ("raw", 0.1), ("raw", 0.9),
    ]  # fmt: skip
    assert {trial["config"]["hidden"] for trial in whole.trials} == {32}


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc"])
def test_the_metric_chooses_on_validation_with_ties_to_the_lower_loss(workers, metric):
    (progress,) = train_cells(models=["mlp"], trials=3, metric=metric)
    assert progress.scores() == {run["number"]: 100 * run["test"][metric] for run in progress.runs}
    records = {trial["key"]: trial for trial in progress.trials}
    for trial, (value, loss) in zip(progress.trials, [(0.9, 0.5), (0.9, 0.4), (0.8, 0.1)], strict=True):
        trial["objective"] = {"accuracy": 1 - value, "macro_f1": 1 - value, metric: value, "loss": loss}
    assert progress.cell.progress(records).config == progress.trials[1]["config"]


def test_raising_runs_adds_only_the_new_ones(workers):
    train_cells(models=["sgc"], runs=2)
    workers.clear()
    train_cells(models=["sgc"], runs=3)
    assert [(task.kind, task.number) for task in workers] == [("run", 2)]


def test_a_fixed_split_serves_all_runs(workers):
    (progress,) = train_cells(models=["mlp"], fixed_split=True)
    first, second = progress.runs
    assert first["split_hash"] == second["split_hash"] and first["test"] != second["test"]


def test_an_edited_search_space_starts_a_new_study(workers, monkeypatch):
    train_cells(models=["sgc"])
    before = stored_records("store")
    starts = builtin_models()["sgc"].starts
    monkeypatch.setattr(builtin_models()["sgc"], "starts", (*starts[:2], replace(starts[2], hops=3)))
    workers.clear()
    train_cells(models=["sgc"])
    assert [task.kind for task in workers] == ["trial", "trial"]  # the chosen configuration's runs are still valid
    assert stored_records("store")[: len(before)] == before


def test_equal_variants_are_trained_once(workers):
    cells = train_cells(models=["swapgt"], studies=["cal", "swap_p", "swap_t"], trials=0, runs=1)
    assert len(cells) == 1 + 4 + 5 + 4 and len(workers) == 4 + 3 + 3
    assert [progress.cell.variant for progress in cells if progress.cell.reference] == [
        "CAL, p = 0.5",
        "p = 0.5",
        "t = 2",
    ]


def test_the_median_rule_prunes_only_after_the_warm_up(workers):
    earlier = [{"status": "complete", "intermediate": {"50": 0.9, "100": value}} for value in (0.2, 0.7, 0.5)]
    assert Search([], {}, 3, 100).prune_below(earlier) == {100: 0.5}
    assert Search([], {}, 4, 100).prune_below(earlier) == Search([], {}, 3, None).prune_below(earlier) == {}
    train_cells(models=["sgc"], trials=1, runs=1)
    task = replace(workers[0], conditions=replace(workers[0].conditions, epochs=60, patience=60))
    data = make_plan(Options(datasets=["tiny.npz"])).selection.datasets["tiny"].graph
    records = [execute(replace(task, prune_below={50: bar}), data, "cpu") for bar in (1.1, 0.1)]
    assert [(record["status"], record["epochs"]) for record in records] == [("pruned", 50), ("complete", 60)]


def test_the_cpu_profile_plans_its_list_without_any_data(empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    cells = make_plan(Options()).cells
    main = [cell for cell in cells if not cell.study]
    assert {cell.model for cell in main} == set(builtin_names()["models"]) - {"swapgt_released"} and len(
        main
    ) == 17 * 14
    assert {(cell.split, cell.trials, cell.runs) for cell in main} == {("sparse", 8, 5), ("dense", 4, 5)}
    published = [cell for cell in cells if cell.study == "published"]
    assert [(cell.split, cell.runs) for cell in published] == [("sparse", 5)] * 14 + [("dense", 3)] * 7
    assert {(cell.config["hidden"], cell.config["warmup"], cell.conditions.patience) for cell in published} == {
        (512, 400, 50)
    }
    assert len(cells) == 17 * 14 + 21 + (4 + 5 + 4 + 6) * 10 + 7 * 3
    widths = {(cell.split, cell.config["hidden"]) for cell in cells if cell.study == "cal"}
    assert widths == {("sparse", 128), ("dense", 64)}
    truncated = {cell.dataset for cell in main if any("truncated" in note for note in cell.notes)}
    assert truncated == {"photo", "computer", "blogcatalog", "flickr"}
    assert not any(cell.notes for cell in make_plan(Options(profile="paper", datasets=["computer"])).cells)


def test_a_users_model_that_escapes_the_cap_is_marked():
    path = write_plugin("mine.py")
    options = Options(models=["mine"], datasets=[write_graph()], plugins=[path])
    assert make_plan(options).cells[0].notes == []
    path.write_text(path.read_text().replace("width(8, choices=(8, 16))", "setting(8, choices=(8, 16, 256))"))
    assert "Wider than the cap of 64" in make_plan(options).cells[0].notes[0]
