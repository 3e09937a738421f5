"""ModelXRay's figures show its numbers, and show users' text as it is."""

import re
from inspect import signature
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from monitor import ModelXRay
from tests.harness.browser import Tab, chromium

NAME, CATEGORIES = "<b>a</b> &lt; $x$ %{y}", ["007", "2020-01-01", "<i>b</i>"]
DATA = pd.DataFrame({"amount": [1, 2, np.nan, 4] * 3, NAME: CATEGORIES * 4, "idle": np.arange(12)})
MODEL = SimpleNamespace(predict=lambda rows: rows["amount"].fillna(0) * np.where(rows[NAME] == "007", 3, 2))
XRAY = ModelXRay(MODEL, DATA)


def on_axis(figure, axis):
    return [(list(trace.x), list(trace.y)) for trace in figure.data if trace.xaxis == axis]


def test_a_panel_shows_a_rows_curve_its_own_point_and_the_mean_of_all():
    figure = XRAY.feature_dependence_plots(pts_selected=[1], columns="amount")
    curve, own, mean = on_axis(figure, "x")
    np.testing.assert_array_equal(curve, [[1, 2, 4, 4], [2, 4, 8, np.nan]])
    assert own == ([2], [4])
    np.testing.assert_allclose(mean, [[1, 2, 4], np.array([1, 2, 4]) * 7 / 3])
    assert [trace.name for trace in figure.data if trace.showlegend] == ["Row 1", "Mean of all rows"]


def test_a_missing_value_has_an_axis_of_its_own():
    figure = XRAY.feature_dependence_plots(pts_selected=[2], columns="amount")
    assert figure.layout.xaxis2.ticktext == ("(missing)",)
    assert [len(on_axis(figure, axis)) for axis in ("x", "x2")] == [2, 3]


def test_durations_show_their_unit():
    data = pd.DataFrame({"wait": pd.to_timedelta([90, 1500], "m")})
    xray = ModelXRay(SimpleNamespace(predict=lambda rows: rows["wait"].dt.total_seconds()), data)
    figure = xray.feature_dependence_plots()
    assert (figure.layout.xaxis.ticksuffix, on_axis(figure, "x")[-1][0]) == (" s", [5400, 90_000])
    assert "wait: 1:30:00 → 1 day, 1:00:00" in repr(xray.explain_prediction_difference(0, 1))


def test_centred_log_odds_move_a_rows_point_with_its_curve():
    model = SimpleNamespace(predict_proba=lambda rows: 1 / (1 + 10 ** -rows.sum(axis=1)))
    xray = ModelXRay(model, np.array([[0.0, 1], [2, -1]]), normalize_loc="start")
    curve, own, _ = on_axis(xray.feature_dependence_plots("logit10", pts_selected=[1], columns=0), "x")
    np.testing.assert_allclose([*curve[1], *own[1]], [0, 2, np.nan, 2])


def test_the_same_rows_are_sampled_each_time_and_points_can_be_left_out():
    first, second = (XRAY.feature_dependence_plots(num_pts=3, show_base_points=False) for _ in range(2))
    assert first.to_json() == second.to_json()
    assert len(on_axis(first, "x")) == 4


def test_the_summary_shows_the_largest_effects_first():
    figure = XRAY.feature_effect_summary(num_features=2)
    assert figure.layout.yaxis.ticktext[0] == "amount"
    assert list(figure.data[0].median) == [8, 1.5]


def test_a_paths_bars_lead_from_one_prediction_to_the_other():
    bars, _, ends = XRAY.explain_prediction_difference(0, 7).plot().data
    assert (list(bars.base), list(bars.x), list(ends.x)) == ([3, 12, 8], [9, -4, 0], [3, 8])


@pytest.mark.services
def test_names_and_categories_stay_text_in_a_browser(tmp_path):
    expected = [
        (XRAY.feature_dependence_plots(), {NAME, *CATEGORIES}),
        (XRAY.feature_effect_summary(), {NAME}),
        (XRAY.explain_prediction_difference(0, 11).plot(), {f"{NAME}: 007 → <i>b</i>"}),
    ]
    with chromium() as browser:
        tab = Tab(browser, tmp_path.as_uri())
        for figure, texts in expected:
            figure.write_html(tmp_path / "figure.html", include_plotlyjs="directory")
            tab.page.goto((tmp_path / "figure.html").as_uri())
            tab.page.wait_for_selector(".ytick")
            assert texts <= set(tab.page.locator("svg text").all_text_contents())
            assert not tab.faults


def test_the_manual_names_every_argument():
    page = (Path(__file__).parents[2] / "docs" / "xray.md").read_text("utf-8")
    methods = [each for name, each in vars(ModelXRay).items() if callable(each) and not re.match("_[a-z]", name)]
    names = {name for method in methods for name in signature(method).parameters} - {"self"}
    assert not [name for name in names if f"`{name}`" not in page]
