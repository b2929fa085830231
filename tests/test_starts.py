"""The procedure that chose the built-in models' starts, and that the models hold what it chose."""

import runpy

import pandas as pd
import pytest

from gtbench.protocol.profile import load_profile
from helpers import ROOT, builtin_models

TOOL = runpy.run_path(str(ROOT / "tools" / "choose_starts.py"))


def test_the_cover_opens_with_the_all_rounder_keeps_the_typical_setting_and_skips_a_twin():
    scores = pd.DataFrame(
        {
            "typical": [70, 70, 70],
            "best mean": [90, 90, 78],
            "all-rounder": [85, 85, 85],
            "twin": [90, 89, 78],
            "specialist": [50, 50, 90],
        }
    ).T
    assert TOOL["cover"](scores, 4) == ["all-rounder", "best mean", "specialist", "typical"]
    assert TOOL["cover"](scores, 3) == ["all-rounder", "best mean", "typical"]


def test_a_recorded_trial_gets_back_what_the_bounds_cut():
    gcn, mlp = (type(builtin_models()[name].starts[0])() for name in ("gcn", "mlp"))
    restored = TOOL["restored"]
    assert restored(gcn, {"hidden": 64, "lr": 0.00327, "layers": 3}, "dense") == gcn._with({"lr": 0.0033, "layers": 3})
    assert [restored(gcn, {"hidden": width}, "sparse").hidden for width in (64, 128)] == [64, 512]
    assert restored(mlp, {"hidden": 128}, "sparse").hidden == 256
    assert TOOL["is_searched"](gcn) and not TOOL["is_searched"](gcn._with({"jumping_knowledge": True}))


@pytest.mark.parametrize("name", load_profile("cpu").models)
def test_the_starts_are_what_the_kept_scores_choose(name):
    model, scores = builtin_models()[name], TOOL["read_scores"](name)
    counts = [scores[column.name].count() for column in TOOL["COLUMNS"]]
    assert counts == [TOOL["CANDIDATES"]] * len(TOOL["FIRST_ROUND"]) + [TOOL["FINALISTS"]] * len(TOOL["SECOND_ROUND"])
    assert list(map(TOOL["changes_of"], model.starts)) == TOOL["choose"](scores)
