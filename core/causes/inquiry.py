"""What an evaluation gets from its version's traces: a scene, and its features' health."""

from collections.abc import Mapping
from dataclasses import replace

from core.causes.baseline import Baseline
from core.causes.scene import Scene
from core.engine import Engine
from core.evaluation import Evaluation
from core.features.health import FeatureHealth, health_of
from core.features.store import FeatureCounts
from core.metrics import Metric


class Inquiry:
    def __init__(self, engine: Engine, metrics: Mapping[str, Metric]) -> None:
        self._engine, self._metrics = engine, metrics

    def with_scene(self, whole: Evaluation) -> Evaluation:
        engine, name = self._engine, whole.series.version
        if not (engine.plan.segments or engine.plan.features):
            return whole
        traces, window, reference = engine.version(name).traces, engine.windows[whole.window], engine.reference_of(name)
        features = traces.features.counts(whole.window) if traces.features else None
        scene = Scene(
            engine.plan,
            self._metrics,
            engine.period_ms,
            window.span.length_ms,
            whole.end_ms,
            (whole.basis.counts, whole.basis.belief) if whole.basis else None,
            whole.latest_realized.end_ms if whole.latest_realized else None,
            window.total,
            engine.series.segments_of(name),
            features,
            traces.labels.periods,
            reference,
            traces.earlier,
        )
        health = self._health(features, reference.baseline if reference else Baseline()) if features else {}
        return replace(whole, scene=scene, features=health)

    def _health(self, features: FeatureCounts, baseline: Baseline) -> dict[str, FeatureHealth]:
        found, rows = {}, features.rows_by_slot() / self._engine.layout.scored_classes
        for name, table in features.tables.items():
            is_alike = name in baseline.binnings and baseline.binnings[name].scheme == table.binning.scheme
            if rows[table.id].any():
                found[name] = health_of(
                    rows[table.id], table.binning, baseline.rows_by_slot[name] if is_alike else None
                )
        return found
