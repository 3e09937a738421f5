"""Why one metric of one window moved. It has this one form wherever it goes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from core.causes.blame import Blamed
from core.causes.breakdown import Field
from core.causes.influence import Change
from core.causes.shares import Shares
from core.features.binning import range_name
from core.times import iso_time

MOST_CAUSES, _MOST_VALUES = 5, 20
_NOTABLE = 0.25  # of a change


class Comparison(NamedTuple):
    change: Change
    earlier_end_ms: int | None  # None against the reference
    uses_labels: bool  # of each value's own rows

    def to_json(self) -> dict[str, Any]:
        end_ms, change = self.earlier_end_ms, self.change
        against = (
            {"against": "reference"} if end_ms is None else {"against": "earlier", "earlier_end": iso_time(end_ms)}
        )
        sizes = {"before": change.before, "after": change.after, "change": change.size}
        return against | sizes | {"from_labels": self.uses_labels}


@dataclass(frozen=True, eq=False)
class Account:
    """How one field's values share a change."""

    field: Field
    comparison: Comparison
    shares: Shares

    def share_of(self, values: slice | list[int]) -> dict[str, float]:
        mix, rate = float(self.shares.mix[values].sum()), float(self.shares.rate[values].sum())
        before, after = self.shares.traffic[:, values].sum(axis=1).tolist()
        return {"share": mix + rate, "mix": mix, "rate": rate, "traffic_before": before, "traffic_after": after}

    def to_json(self) -> dict[str, Any]:
        shares = self.shares
        order = np.argsort(-(shares.mix + shares.rate) * (np.sign(shares.change) or 1), kind="stable")
        order = order[shares.traffic.sum(axis=0)[order] > 0].tolist()
        values = [{"value": shares.names[each], **self.share_of([each])} for each in order[:_MOST_VALUES]]
        rest = {"rest": {"values": len(others), **self.share_of(others)}} if (others := order[_MOST_VALUES:]) else {}
        return {"kind": self.field.kind, "field": self.field.name, **self.comparison.to_json(), "values": values} | rest


@dataclass(frozen=True, eq=False)
class Cause:
    account: Account
    blamed: Blamed

    @property
    def value(self) -> str:
        (first, end, *_), shares = self.blamed, self.account.shares
        return shares.names[first] if end == first + 1 else range_name(shares.edges, first, end)

    def to_json(self, metric: str) -> dict[str, Any]:
        (kind, name), share = self.account.field, self.account.share_of(slice(*self.blamed[:2]))
        about = {
            "kind": kind,
            "field": name,
            "value": self.value,
            "metric": metric,
            **self.account.comparison.to_json(),
        }
        return about | share | {"explained": self.blamed.explained, "reason": self._reason(metric, share)}

    def _reason(self, metric: str, share: dict[str, float]) -> str:
        change, before, after = self.account.shares.change, share["traffic_before"], share["traffic_after"]
        if share["mix"] * change > share["rate"] * change:
            how = f"they went from {before:.1%} to {after:.1%} of the traffic{self._displaced() * (after > before)}"
        else:
            how = f"they are {after:.1%} of the traffic, and the metric {'fell' if change < 0 else 'rose'} among them"
        what = f"{self.account.field.name} is {self.value or 'missing'}"
        return f"rows where {what} account for {share['share']:+.3g} of the {change:+.3g} change in {metric}: {how}"

    def _displaced(self) -> str:
        """A value that replaces another shares the change with it, which would else look unexplained."""
        shares = self.account.shares
        is_rarer = shares.traffic[1] < shares.traffic[0]
        is_rarer[slice(*self.blamed[:2])] = False
        rarer = self.account.share_of(np.flatnonzero(is_rarer).tolist())
        is_notable = rarer["mix"] * shares.change > _NOTABLE * shares.change**2
        return f", and the values that became rarer account for {rarer['share']:+.3g}" * is_notable


@dataclass(frozen=True, eq=False)
class Explanation:
    metric: str  # such as estimated_accuracy
    causes: tuple[Cause, ...] = ()  # the one that most surely explains most comes first
    accounts: tuple[Account, ...] = ()
    reason: str | None = None  # why no cause is named

    def causes_json(self) -> list[dict[str, Any]]:
        return [cause.to_json(self.metric) for cause in self.causes]

    def to_json(self) -> dict[str, Any]:
        found = {"metric": self.metric, "causes": self.causes_json(), "fields": [a.to_json() for a in self.accounts]}
        return found | ({"reason": self.reason} if self.reason else {})
