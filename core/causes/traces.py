"""What is kept of one model version only to say why its metrics moved, and to correct its segments."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from core.belief import Belief
from core.causes.baseline import Baseline
from core.causes.breakdown import Field, places_for
from core.causes.corrections import Correction, Corrections, corrections_for
from core.causes.labels import SegmentLabels
from core.causes.pictures import Earlier, with_newest
from core.causes.segments import by_field, in_window
from core.cells import Layout
from core.features.store import FeatureStore
from core.labels.ledger import Ledger
from core.pane import Pane
from core.series import Series
from core.window import Span, Window


class Traces:
    def __init__(self, layout: Layout, spans: Sequence[Span], features: Sequence[str]) -> None:
        self._layout = layout
        self.features = FeatureStore(features, spans, layout) if features else None
        self.labels = SegmentLabels(layout)
        self.earlier: tuple[Earlier, ...] = ()

    def remember(self, window: Window, version_id: int, segment_ids: Mapping[Series, int]) -> None:
        """Keep the window as it is, once in each stretch of its length."""
        length_ms = window.span.length_ms
        turns = (each.end_ms // length_ms for each in self.earlier if each.length_ms == length_ms)
        if window.end_ms // length_ms in turns or not (counts := self._layout.of_series(window.total, version_id)):
            return
        fields = in_window(window.total, self._layout, segment_ids)
        fields |= self.features.counts(window.span.name).fields if self.features else {}
        newest = Earlier(length_ms, window.end_ms, self._layout.unlabelled(counts), fields)
        self.earlier = with_newest(self.earlier, newest)

    def correcting(self, segment_ids: Mapping[Series, int], baseline: Baseline) -> Callable[[Belief], Corrections]:
        """The work of correcting a calibration for each segment, which another thread may do."""
        return partial(_corrections, self.labels.days(), segment_ids, baseline)

    def stored(self, prefix: str) -> dict[str, bytes]:
        by_kind = {
            "features": self.features.stored() if self.features else {},
            "segment_labels": self.labels.stored(),
            "earlier": {f"{each.length_ms}/{each.end_ms}": each.packed for each in self.earlier},
        }
        return {f"{prefix}/{kind}/{name}": part for kind, parts in by_kind.items() for name, part in parts.items()}

    def restore(self, parts: dict[str, dict[str, bytes]], ledger: Ledger, keeps_decisions: bool) -> None:
        self.labels.restore(parts.get("segment_labels", {}), ledger)
        if keeps_decisions:
            packed = parts.get("earlier", {})
            self.earlier = tuple(Earlier.unpack(packed[name], self._layout.measures) for name in sorted(packed))
            if self.features and "features" in parts:
                self.features.restore(parts["features"])


def _corrections(panes: list[Pane], segment_ids: Mapping[Series, int], baseline: Baseline, base: Belief) -> Corrections:
    """The reference's labels count as the oldest day's."""
    days = [by_field(pane.counts().occupied(), segment_ids, places_for(len(base.logits))) for pane in panes]
    found: dict[tuple[str, str], Correction] = {}
    for field in {Field("segment", series.segment) for series in segment_ids}:
        if own := [day[field] for day in (*days, baseline.fields) if field in day]:
            found |= {(field.name, value): each for value, each in corrections_for(own, base).items()}
    return found
