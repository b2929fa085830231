"""Stores with made-up scores, so that a report's right answer is known."""

import json
from dataclasses import asdict
from pathlib import Path

from gtbench.experiment.options import Options
from gtbench.experiment.plan import make_plan
from gtbench.report.results import load_results


def made_up_results(scores, folder="store", **settings):
    """`scores(cell)` lists the runs: a test score in percent, (validation, test), or None for a failure."""
    options = Options(results=folder, **settings)
    plan, lines = make_plan(options), {}
    plan.manifest().save_into(options.open_store())
    for cell in plan.cells:
        if not (runs := scores(cell)):
            continue
        config, trials = cell.config or plan.searches[cell.search].starts[0]._values(), []
        shared = {
            "format": 1, "dataset": cell.dataset, "split": cell.split, "conditions": asdict(cell.conditions),
            "config": config, "provenance": {"machine": "made up", "device": "cpu"}, "status": "complete",
        }  # fmt: skip
        for number in range(cell.trials):
            objective = {"accuracy": 0.5, "loss": 1}
            trials.append(
                {**shared, "key": cell.trial_key(trials), "kind": "trial", "number": number, "objective": objective}
            )
        lines |= {trial["key"]: trial for trial in trials}
        for number, score in enumerate(runs):
            run = {**shared, "key": cell.run_key(config, number), "kind": "run", "number": number}
            if score is None:
                run |= {"status": "failed", "error": "made up"}
            else:
                for part, value in zip(
                    ("validation", "test"), score if isinstance(score, tuple) else (score, score), strict=True
                ):
                    run[part] = dict.fromkeys(("accuracy", "macro_f1", "roc_auc", "loss"), value / 100)
                run |= {
                    "split_hash": str(number),
                    "largest_class": 0.3,
                    "epochs": 9,
                    "best_epoch": 5,
                    "hit_limit": False,
                }
                run |= {
                    "seconds": len(cell.model) ** 2,
                    "preprocessing_seconds": 1,
                    "memory_mb": 500,
                    "parameters": 1000,
                }
            lines.setdefault(run["key"], run)
    path = Path(folder, "records/all/all/all.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines.values()))
    return load_results(options.open_store(), options)
