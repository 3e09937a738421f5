"""What it takes to explain an evaluation. It is immutable and cheap to make, so any thread can do the work later."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from core.belief import Belief
from core.bins import TINY
from core.causes.baseline import decided_like
from core.causes.blame import blamed_in, critical_z, suspects_in
from core.causes.breakdown import Breakdown, Field, places_for, places_of_cells
from core.causes.explanation import MOST_CAUSES, Account, Cause, Comparison, Explanation
from core.causes.influence import change_between
from core.causes.labels import Kept
from core.causes.pictures import Earlier, Picture, best_before
from core.causes.segments import by_field, in_window
from core.causes.shares import Shares
from core.cells import Cells, Layout
from core.counts import Counts
from core.expectation import expect
from core.features.store import FeatureCounts
from core.labels.realized import realize
from core.learning import Reference
from core.metrics import Metric
from core.plan import Plan
from core.series import Series

_NO_CAUSE = "no segment or feature accounts for the change beyond chance"
_NOTHING_BEFORE = (
    "there is nothing to compare with yet: no reference has these fields, and no earlier window has passed"
)


@dataclass(frozen=True, eq=False)
class Scene:
    plan: Plan
    metrics: Mapping[str, Metric]
    period_ms: int
    length_ms: int
    end_ms: int
    estimated: tuple[Counts, Belief] | None  # what the estimate was made from
    realized_end_ms: int | None
    total: Counts  # of the window, with all its series
    segment_ids: Mapping[Series, int]
    features: FeatureCounts | None
    labels: Mapping[int, Kept]
    reference: Reference | None
    earlier: tuple[Earlier, ...]
    _explained: dict[tuple[str, int | None], Explanation] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return self.plan.layout

    @property
    def explainable(self) -> list[str]:
        return [f"{kind}_{name}" for kind in ("estimated", "realized") for name in self.metrics]

    def explain(self, metric: str, since_ms: int | None = None) -> Explanation:
        """`metric` is such as estimated_f1. An earlier window is, if possible, one from before `since_ms`."""
        if (metric, since_ms) not in self._explained:
            self._explained[metric, since_ms] = self._explain(metric, self.end_ms - (since_ms or self.end_ms))
        return self._explained[metric, since_ms]

    def _explain(self, name: str, age_ms: int) -> Explanation:
        kind, _, measured = name.partition("_")
        metric, is_estimated = self.metrics[measured], kind == "estimated"
        if (self.estimated if is_estimated else self.realized_end_ms) is None:
            return Explanation(name, reason=f"the window has no {kind} metrics")
        accounts = list(self._by_scores(metric, age_ms)) if is_estimated else []
        if self.realized_end_ms == self.end_ms or not is_estimated:
            accounts += self._by_labels(metric, age_ms, is_estimated)
        if not accounts and is_estimated and self._is_undefined(metric):
            return Explanation(name, reason=f"{measured} is undefined for this window")
        if not accounts:
            return Explanation(name, reason=_NOTHING_BEFORE if is_estimated else "no segment has labels to compare")
        return _judged(name, accounts)

    def _is_undefined(self, metric: Metric) -> bool:
        assert self.estimated is not None
        return not np.isfinite(metric(expect(self.layout.cells(self.estimated[0]), self.estimated[1]).tally))

    def _by_scores(self, metric: Metric, age_ms: int) -> Iterator[Account]:
        assert self.estimated is not None
        counts, start_ms = self.estimated[0], self.end_ms - self.length_ms
        fields = in_window(self.total, self.layout, self.segment_ids) | (self.features.fields if self.features else {})
        earlier = best_before(self.earlier, start_ms - age_ms, start_ms, counts.values[0].sum())
        befores = [self._of_reference(metric), earlier.picture(self.layout) if earlier else None]
        return self._accounts(Picture(self.layout.cells(counts), fields), befores, metric, uses_labels=False)

    def _by_labels(self, metric: Metric, age_ms: int, is_estimated: bool) -> list[Account]:
        assert self.realized_end_ms is not None
        if (after := self._labelled(self.realized_end_ms)) is None:
            return []
        if is_estimated and self.estimated:  # the change to be shared is the estimate's
            after = Picture(self.layout.cells(self.estimated[0]), after.fields)
        start_ms = self.realized_end_ms - self.length_ms
        end_ms = min(max(start_ms - age_ms, min(self.labels) + self.length_ms), start_ms)
        return list(self._accounts(after, [self._of_reference(metric), self._labelled(end_ms)], metric, True))

    def _accounts(
        self, after: Picture, befores: list[Picture | None], metric: Metric, uses_labels: bool
    ) -> Iterator[Account]:
        """Each field is compared with the first picture that has it."""
        left = {name: breakdown for name, breakdown in after.fields.items() if breakdown.weights.any()}
        belief = self.estimated[1] if self.estimated else Belief.at_face_value(self.layout.scored_classes)
        for before in filter(None, befores):
            shared = [name for name in left if _are_alike(before.fields.get(name), left[name])]
            if shared and (change := change_between(before.whole, after.whole, belief, metric)):
                comparison = Comparison(change, before.end_ms, uses_labels)
                for name in shared:
                    old = before.fields[name] if uses_labels else before.fields[name].unlabelled()
                    yield Account(name, comparison, Shares.between(old, left.pop(name), change))

    def _of_reference(self, metric: Metric) -> Picture | None:
        if self.reference is None or (metric.of_decisions and self.plan.logs_decisions != self.reference.has_decisions):
            return None
        return self._reference_picture

    @cached_property
    def _reference_picture(self) -> Picture:
        assert self.reference is not None
        whole, fields = self.reference.cells(self.layout), self.reference.baseline.fields
        if self.layout.classes == 2 and self.layout.threshold != Layout.threshold and not self.reference.has_decisions:
            fields = {name: decided_like(breakdown, whole) for name, breakdown in fields.items()}
        return Picture(whole, fields)

    def _labelled(self, end_ms: int) -> Picture | None:
        """The usable labels of the window that ends then, weighted as for its realized metrics."""
        layout, start_ms = self.layout, end_ms - self.length_ms - self.period_ms
        periods = [kept for at_ms, kept in self.labels.items() if start_ms < at_ms < end_ms and kept.whole.verdict]
        cells = layout.cells(Counts.total([kept.whole.counts() for kept in periods], layout.measures))
        if not cells.labelled_rows:
            return None
        sample = realize(cells, end_ms, {}, None, self.plan.labels.sampling == "by_score").sample
        assert sample is not None
        counts = Counts.total([kept.usable() for kept in periods], layout.measures).occupied()
        fields = by_field(counts, self.segment_ids, places_for(layout.scored_classes))
        return Picture(sample, {name: _weighted_like(each, sample) for name, each in fields.items()}, end_ms)


def _are_alike(before: Breakdown | None, after: Breakdown) -> bool:
    return before is not None and before.scheme == after.scheme and bool(before.weights.any())


def _weighted_like(breakdown: Breakdown, sample: Cells) -> Breakdown:
    places = breakdown.cells % breakdown.places
    wanted = np.bincount(places_of_cells(sample), sample.weights, breakdown.places)
    return breakdown.scaled(wanted[places] / np.maximum(np.bincount(places, breakdown.weights)[places], TINY))


def _judged(metric: str, accounts: list[Account]) -> Explanation:
    """A field that both scores and labels speak for keeps the account that says more."""
    z = critical_z(sum(suspects_in(account.shares).shape[1] for account in accounts))
    best: dict[Field, tuple[float, Account, list[Cause]]] = {}
    for account in accounts:
        causes = [Cause(account, blamed) for blamed in blamed_in(account.shares, z)]
        sure = sum(cause.blamed.at_least for cause in causes)
        if account.field not in best or sure > best[account.field][0]:
            best[account.field] = sure, account, causes
    ranked = sorted(best.values(), key=lambda each: -each[0])
    causes = sorted((cause for *_, own in ranked for cause in own), key=lambda cause: -cause.blamed.at_least)
    kept = tuple(account for _, account, _ in ranked)
    return Explanation(metric, tuple(causes[:MOST_CAUSES]), kept, None if causes else _NO_CAUSE)
