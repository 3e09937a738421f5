"""Checks as timelines. Traffic is 10 rows a second, and is looked at each minute."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError
from core.learning import Reference
from core.rows import Rows
from core.series import Series
from monitor.config import build_config
from tests.checks.world import MINUTE_MS, World, draw
from tests.simulation import draw_stream, replayed

HARDER = {"separation": 1.3}  # eight points less accuracy
ACCURACY = {"checks": {"estimated_accuracy": {"metric": "accuracy", "max_fall": 0.01}}}


def changes(firings, check="estimated_accuracy"):
    return [each.has_fired for each in firings if each.reading.check == check]


@pytest.fixture
def firing(tmp_path):
    world = World(tmp_path, **ACCURACY)
    assert changes(world.run(10, step_s=300) + world.run(15, step_s=300, **HARDER)) == [True]
    return world


def test_a_fall_fires_after_the_hold_and_clears_after_recovery(tmp_path):
    world = World(tmp_path)
    assert not world.run(10) and world.reading().state == "ok"
    fell_ms = world.now_ms
    assert not world.run(5, **HARDER) and world.reading().state == "pending"
    assert changes(world.run(5, **HARDER)) == [True]
    reading = world.reading()
    assert reading.upper < reading.floor == pytest.approx(reading.reference - 0.01)
    assert fell_ms - 5 * MINUTE_MS <= reading.since_ms <= fell_ms
    estimate = reading.evaluation.findings.estimated["accuracy"]
    assert reading.lower < estimate.lower and estimate.upper < reading.upper
    assert not world.run(5) and world.reading().is_firing
    assert changes(world.run(7)) == [False] and world.reading().state == "ok"


def test_a_dip_shorter_than_the_hold_does_not_fire(tmp_path):
    world = World(tmp_path, windows=["1m"], checks={"low": {"metric": "accuracy", "floor": 0.83, "hold": "3m"}})
    assert not world.run(2, 50, **HARDER) and world.reading("low").state == "pending"
    assert not world.run(1, 50) + world.run(3, 50, **HARDER)
    assert changes(world.run(1, 50, **HARDER), "low") == [True]


@pytest.mark.parametrize(("every", "minutes"), [("1h", 0), ("5m", 5)])
def test_replay_rounds_the_hold_to_whole_steps(every, minutes, tmp_path):
    stream, checks = draw_stream(2, 3000).drop(columns="label"), {"low": {"metric": "accuracy", "floor": 0.99}}
    replay, evaluations = replayed(tmp_path, stream, every=every, checks=checks)
    assert [each.at_ms - evaluations[0].end_ms for each in replay.firings] == [minutes * MINUTE_MS]


def test_a_value_past_its_limit_by_less_than_its_doubt_does_not_fire(tmp_path):
    world = World(tmp_path, windows=["5m"], checks={"low": {"metric": "accuracy", "floor": 0.875, "hold": "0s"}})
    assert not world.run(20, 0.5, step_s=300)
    assert world.reading("low").value < 0.875 and "less than its doubt" in world.reading("low").reason
    assert changes(world.run(5, 200, step_s=300), "low") == [True]


def test_a_ceiling_and_its_hysteresis(tmp_path):
    check = {"metric": "estimated_log_loss", "ceiling": 0.45, "hysteresis": 0.05, "hold": "0s"}
    world = World(tmp_path, windows=["1m"], checks={"loss": check})
    assert changes(world.run(1, 100, **HARDER), "loss") == [True]
    assert not world.run(2, 100, separation=1.7) and 0.4 < world.reading("loss").value < 0.45
    assert changes(world.run(1, 100), "loss") == [False]


def test_an_interval_that_widens_past_the_limit_does_not_clear(tmp_path):
    world = World(tmp_path, windows=["5m"], **ACCURACY)
    world.run(15, step_s=300, separation=1.55)
    assert not world.run(60, 0.4, step_s=300, separation=1.55)
    assert world.reading().is_firing and world.reading().upper > world.reading().floor


def test_an_incident_clears_though_the_reference_was_lucky(tmp_path):
    checks = {"fell": {"metric": "realized_accuracy", "max_fall": 0.02, "hold": "0s"}}
    world = World(tmp_path, 6, 1000, label_delay_ms=0, windows=["5m"], refit=False, checks=checks)
    assert changes(world.run(5, 200, step_s=300, **HARDER), "fell") == [True]
    assert changes(world.run(10, 200, step_s=300), "fell") == [False]
    assert world.reading("fell").value < world.reading("fell").floor + 0.005


def test_an_incident_outlives_a_gap_in_the_data(firing):
    firing.now_ms += 48 * 60 * MINUTE_MS
    assert not firing.run(5, 0)
    assert firing.reading().state == "no_data" and firing.reading().is_firing


def test_an_incident_outlives_a_calibrator_whose_reference_is_as_bad(firing):
    scores, labels, _ = draw(firing.rng, 5000, **HARDER)
    worse, floor = Reference.from_rows(Rows(scores[:, None], labels=labels)), firing.reading().floor
    firing.model.supply.offer(replace(firing.model.supply.get(""), reference=worse))
    assert not firing.run(20, step_s=300, **HARDER)
    assert firing.reading().evaluation.reference is worse and firing.reading().floor == floor


def test_an_incident_ends_when_another_version_takes_over(firing):
    (ended,) = (each for each in firing.run(10, step_s=300, version="2") if not each.reading.version)
    assert not ended.has_fired and firing.reading() is None


def test_an_incident_survives_a_restart_unless_its_limit_changed(firing, tmp_path):
    stored = firing.model.watch.stored()
    for check, is_kept in ({"max_fall": 0.01, "severity": "warning"}, True), ({"max_fall": 0.2}, False):
        world = World(tmp_path, checks={"estimated_accuracy": {"metric": "accuracy"} | check})
        world.model.watch.restore(stored)
        world.now_ms = firing.now_ms
        assert changes(world.run(1, **HARDER)) == [False] * (not is_kept) and world.reading().is_firing == is_kept


def test_a_long_window_does_not_reopen_an_incident_that_is_over(firing):
    firing.run(40, step_s=300, **HARDER)
    assert changes(firing.run(15, step_s=300)) == [False]
    assert not firing.run(20, 0.2, step_s=300) and firing.reading().window == "1h"


def test_nothing_fires_while_catching_up(tmp_path):
    world = World(tmp_path)
    assert not world.run(20, step_s=300, may_fire=False, **HARDER) + world.run(5, step_s=300, may_fire=False)
    assert not world.run(5, step_s=300) + world.run(20, step_s=300, may_fire=False, **HARDER)
    assert changes(world.run(1, **HARDER)) == [True]


def test_a_fall_that_is_over_does_not_fire_from_a_long_window(tmp_path):
    world = World(tmp_path)
    world.run(40, 3, step_s=1200, may_fire=False, **HARDER)
    assert (world.reading().state, world.reading().window) == ("pending", "1h")
    assert not world.run(20, 3, step_s=1200, may_fire=False) + world.run(1, 3)
    assert (world.reading().state, world.reading().window) == ("ok", "5m")
    assert changes(world.run(10, 3, step_s=300, **HARDER)) == [True] and world.reading().window == "1h"


def test_stray_rows_neither_page_nor_end_an_incident(tmp_path):
    world = World(tmp_path)
    world.run(10, step_s=300, **HARDER)
    assert not world.run(5, 0, step_s=300) + world.run(1, 0.1, version="typo") + world.run(10, 0, step_s=300)
    assert world.reading().is_firing and world.reading("no_estimate", "typo").state == "no_data"


def test_a_version_that_runs_in_batches_beside_another_is_judged(tmp_path):
    checks = {"low": {"metric": "accuracy", "floor": 0.87, "hold": "10m"}}
    world = World(tmp_path, reference_rows=0, assume_calibrated=True, windows=["5m", "1h"], checks=checks)

    def online(minutes, version="online"):
        return changes(world.run(minutes, 1, step_s=300, version=version, separation=3), "low")

    def batch():
        return changes(world.run(1, 50, version="batch", **HARDER), "low") + online(20)

    assert batch() + batch() + batch() == [True]
    assert online(5, "new") == [False]
    assert batch() == [True] and online(30) == [False]


def test_an_incident_of_a_version_that_is_gone_after_a_restart_is_cleared(firing, tmp_path):
    world = World(tmp_path, **ACCURACY)
    world.model.watch.restore(firing.model.watch.stored())
    assert changes(world.run(1, version="2")) == [False]


def test_too_few_rows_and_stopped_traffic_are_no_data(tmp_path):
    world = World(tmp_path)
    world.run(1, 0)
    assert {each.state for each in world.model.watch.readings} == {"no_data"}
    world.run(1, 1)
    assert world.reading().state == "no_data" and "needs 100" in world.reading().reason
    world.run(10, step_s=300)
    world.run(6, 0)
    assert world.reading().state == "no_data"  # though the longer windows have plenty


def test_a_batch_that_passes_quickly_is_judged_in_a_longer_window(tmp_path):
    world = World(tmp_path)
    assert changes(world.run(1, 100, **HARDER) + world.run(6, 0)) == [True]


def test_a_version_with_no_calibrator_fires_only_for_that(tmp_path):
    world = World(tmp_path)
    world.run(1)
    (fired,) = world.run(10, step_s=300, version="2")
    assert fired.reading.check == "no_estimate" and not fired.reading.retrain and "calibrator" in fired.reading.reason
    assert world.reading(version="2").state == "cannot_estimate"


def test_with_no_reference_the_first_rows_stand_in(tmp_path):
    world = World(tmp_path, reference_rows=0, assume_calibrated=True)
    world.run(5, step_s=300)
    assert world.reading().state == "no_data"
    assert not world.run(10, step_s=300) and world.reading().state == "ok"
    assert changes(world.run(10, step_s=300, **HARDER)) == [True]


def test_labels_show_a_new_concept_that_scores_hide(tmp_path):
    world = World(tmp_path, label_delay_ms=10 * MINUTE_MS, refit=False, windows=["5m"])
    assert not world.run(25, step_s=300) and world.reading("realized_accuracy").state == "ok"
    assert not world.run(10, step_s=300, shift=2.5)
    fired = {each.reading.check for each in world.run(20, step_s=300, shift=2.5)}
    assert fired >= {"realized_accuracy", "concept_drift"}
    assert world.reading("realized_accuracy").retrain and not world.reading("concept_drift").retrain


def test_labels_that_stop_are_no_data(tmp_path):
    world = World(tmp_path, label_delay_ms=5 * MINUTE_MS, refit=False, windows=["5m"])
    world.run(15, step_s=300)
    assert world.reading("realized_accuracy").state == "ok"
    world.label_delay_ms = 10**9
    world.run(25, step_s=300)
    assert world.reading("realized_accuracy").state == "no_data"


def test_a_realized_metric_whose_function_fails_says_so(tmp_path):
    (tmp_path / "own.py").write_text("def cost(tp): raise ValueError('no price')")
    metrics, check = {"cost": {"function": f"{tmp_path}/own.py:cost"}}, {"metric": "realized_cost", "floor": 0}
    world = World(tmp_path, label_delay_ms=0, windows=["5m"], metrics=metrics, checks={"dear": check})
    world.run(5, step_s=300)
    world.model.judge([world.model.custom.completed(world.model.evaluate(Series(""), "5m", None))], world.now_ms)
    assert world.reading("dear").state == "cannot_estimate" and "ValueError: no price" in world.reading("dear").reason


def test_score_drift_can_be_checked(tmp_path):
    world = World(tmp_path, checks={"moved": {"metric": "score_drift", "ceiling": 0.02, "hold": "0s"}})
    assert not world.run(10, step_s=300)
    assert changes(world.run(5, step_s=300, **HARDER), "moved") == [True]


def test_own_checks_replace_the_defaults_unless_these_are_asked_for(tmp_path):
    def names(**settings):
        world = World(tmp_path, reference_rows=0, assume_calibrated=True, **settings)
        world.run(1)
        return {each.check for each in world.model.watch.readings}

    own = {"checks": {"low": {"metric": "recall", "floor": 0.5}}}
    assert names() == {"estimated_accuracy", "estimated_roc_auc", "no_estimate"}
    assert names(**own) == {"low"} and names(**own, default_checks=True) == names() | {"low"}
    assert not names(default_checks=False)


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"metric": "acuracy", "floor": 0.5}, "cannot watch 'acuracy'"),
        ({"metric": "accuracy"}, "checks.mine: a check needs `floor`"),
        ({"metric": "accuracy", "floor": np.inf}, "finite"),
        ({"metric": "accuracy", "floor": 0.9, "ceiling": 0.8}, "below `ceiling`"),
        ({"metric": "accuracy", "floor": 0.5, "window": "2h"}, "the windows are 5m, 1h, 24h"),
        ({"metric": "accuracy", "floor": 0.5, "hold": "soon"}, "not a duration"),
        ({"metric": "accuracy", "max_fall": 0.01, "hysteresis": 0.02}, "never clear"),
        ({"metric": "true_positives", "max_fall": 5}, "set `floor` or `ceiling`"),
        ({"metric": "concept_drift", "ceiling": 0}, "takes no limit"),
    ],
)
def test_a_bad_check_is_refused_by_name(check, said, tmp_path):
    with pytest.raises(InputError, match=said):
        build_config({"models": {"fraud": {"checks": {"mine": check}}}})
        World(tmp_path, reference_rows=0, checks={"mine": check})
