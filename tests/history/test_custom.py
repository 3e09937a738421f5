import numpy as np
import pytest

from core.rows import UNKNOWN
from monitor.custom.settings import CustomMetric

MINUTE, START = 60_000, 1_767_225_600_000


def test_custom_metrics_join_their_entries_and_follow_the_labels(recording, tmp_path):
    (tmp_path / "own.py").write_text("def hits(tp): return tp\ndef broken(tp): return None")
    metrics = {name: CustomMetric(function=f"{tmp_path}/own.py:{name}") for name in ("hits", "broken")}
    run, random = recording(windows=("1m",), metrics=metrics), np.random.default_rng(0)
    scores, times = random.random(900), np.sort(random.integers(START, START + 3 * MINUTE, 900))
    placed, labels = run.add(times, scores), random.binomial(1, scores)

    def rows_at(minute):
        for _ in range(2):  # what one tick finds is begun at the next
            run.tick(START + minute * MINUTE)
        assert all(custom.runner.history.idle.wait(30) for custom in run.model.custom.each)
        return run.rows()

    blind = rows_at(4)
    assert len(blind) == 3
    for row in blind:
        assert row["estimated"]["hits"] == pytest.approx(row["estimated"]["true_positives"])
        assert row["absent"] == {"broken": "its function returned NoneType, not one number"}
    run.label(placed, labels)
    hits = np.bincount((times - START) // MINUTE, labels * (scores >= 0.5))
    assert [row["realized"]["hits"] for row in rows_at(60)] == hits.tolist()
    run.label(placed, np.full(len(labels), UNKNOWN), labels)
    assert rows_at(120) == blind
