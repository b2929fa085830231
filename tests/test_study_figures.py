"""Studies of a tuned base, where each run may have chosen other settings."""

import pytest

from gtbench.report.figures import drawing
from gtbench.report.figures.studies import study_figure
from gtbench.report.studies import study_results
from helpers import write_plugin
from made_up import made_up_results

CELL = {"profile": "next", "datasets": ["acm"], "splits": ["sparse"], "runs": 3}


@pytest.fixture
def panels(monkeypatch):
    found, rendered = [], drawing.rendered
    monkeypatch.setattr(drawing, "rendered", lambda figure: found.extend(figure.axes) or rendered(figure))
    return found


def swept(scores, dropouts):
    flags = {"models": ["appnp"], "studies": [], "sweep": {"dropout": [0.2, 0.6]}}
    results = made_up_results(scores, chosen=lambda run: {"dropout": dropouts[run]}, **CELL, **flags)
    return study_figure(results, *study_results(results))


@pytest.mark.parametrize(("dropouts", "star", "dashed"), [([0.3] * 3, [[0.3, 81]], []), ([0.3, 0.5, 0.5], [], [81])])
def test_the_base_is_a_star_only_where_all_runs_chose_its_value(dropouts, star, dashed, panels):
    picture = swept(lambda cell: [70, 71, 72] if cell.study else [80, 81, 82], dropouts)
    lines = panels[0].get_lines()
    assert [line.get_xydata()[0].tolist() for line in lines if line.get_marker() == "*"] == star
    assert [line.get_ydata()[0] for line in lines if line.get_linestyle() == "--"] == dashed
    assert ("dashed line" in picture.caption) == bool(dashed)


@pytest.mark.parametrize(("scores", "end", "limit"), [([90, 99, 100], max, 100), ([0, 1, 10], min, 0)])
def test_a_band_holds_only_possible_scores(scores, end, limit, panels):
    swept(lambda cell: scores, [0.3] * 3)
    assert end(panels[0].collections[0].get_paths()[0].vertices[:, 1]) == limit


def own_study(variants, chosen):
    study = f"Study('own', {variants}, base='tuned')"
    path = write_plugin("models/mine.py")
    path.write_text(path.read_text().replace('Study.over("drop", "dropout", [0.0, 0.2, 0.6])', study))
    results = made_up_results(lambda cell: [70, 71, 72], chosen=chosen, models=["mine"], studies=["own"], **CELL)
    return study_results(results)[0]


def test_variants_that_scale_each_runs_choice_have_no_one_value():
    scaled = "{'full': {}, 'half': lambda c: {'hidden': c.hidden // 2}, 'twice': lambda c: {'hidden': c.hidden * 2}}"
    study = own_study(scaled, lambda run: {"hidden": 16 if run else 8})
    assert study.field is None
    assert study.definitions == ["‘half’: another hidden.", "‘twice’: another hidden."]


def test_a_variant_is_defined_though_the_first_run_chose_its_value():
    study = own_study("{'full': {}, 'plain': {'dropout': 0.0}}", lambda run: {"dropout": 0.1 * run})
    assert study.definitions == ["‘plain’: dropout = 0."]
