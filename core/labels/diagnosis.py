"""Whether the labels that arrive are of use, and if not, what to set."""

from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from core.engine import Engine
from core.labels.ledger import MOST_BYTES, MOST_PERIODS

_ENOUGH_TO_TELL = 20


class LabelStatus(StrEnum):
    OK = "ok"
    WAITING = "waiting"
    REJECTED = "rejected"
    UNMATCHED = "unmatched"
    INCOMPLETE = "incomplete"
    ECHO = "echo"


class Diagnosis(NamedTuple):
    status: LabelStatus
    reason: str = ""


def diagnose(engine: Engine, counts: Counter[str], rejected: int, fault: str) -> Diagnosis | None:
    """`counts` are the join's, and `fault` is that of a rejected label. None where there is no sign of labels."""
    ledgers = [version.ledger for version in engine.versions.values()]
    usable, unusable = map(sum, zip((0, 0), *(ledger.label_counts() for ledger in ledgers), strict=True))
    received = counts["received"]
    if rejected > max(received, usable + unusable):
        return Diagnosis(LabelStatus.REJECTED, f"{rejected} labels could not be read ({fault})")
    if any(ledger.is_echo for ledger in ledgers):
        return Diagnosis(
            LabelStatus.ECHO,
            "the predictions' `label` field always follows the score, like a decision, so it is not taken as true; "
            'set `label = ""` under `predictions`, or the path of the true label',
        )
    if not received and counts["withdrawn"] >= _ENOUGH_TO_TELL:
        return Diagnosis(LabelStatus.REJECTED, "every label is null or missing; check the `label` path under `labels`")
    if received >= _ENOUGH_TO_TELL and counts["matched"] < received / 10:
        return Diagnosis(
            LabelStatus.UNMATCHED,
            f"{counts['matched']} of {received} labels have found a prediction; check that both carry the same `id`, "
            "and that `horizon` and `max_held` cover the delay. Predictions from before the start are not known",
        )
    if (lost := sum(ledger.lost for ledger in ledgers)) > usable:
        return Diagnosis(
            LabelStatus.INCOMPLETE,
            f"{lost} labels were of periods that are no longer kept: a version has room for {MOST_PERIODS:,}, in "
            f"{MOST_BYTES >> 20} MB. A period divides every window, so drop or lengthen the shortest",
        )
    if unusable > usable:
        return Diagnosis(
            LabelStatus.INCOMPLETE, f"{unusable} of {usable + unusable} labels {_why_unusable(engine, counts)}"
        )
    if usable:
        return Diagnosis(LabelStatus.OK)
    return Diagnosis(LabelStatus.WAITING, "no label has found its prediction yet") if engine.expects_labels else None


def _why_unusable(engine: Engine, counts: Counter[str]) -> str:
    if counts["evicted"]:
        return "are in periods whose predictions were dropped, for lack of room, before the rest came; raise `max_held`"
    if engine.policy.maturity_ms is not None:
        return "are in periods that have not reached `maturity`, and will be used when they do"
    return (
        "are in periods that still lack too many, so they may be a biased sample. If the rest will come, wait. "
        'Otherwise set, under `labels`: `sampling = "random"` or `"by_score"` if that is how rows are chosen; '
        "`maturity` if all that will come have come by some age; and `positives_only` if no label means negative"
    )
