"""One check's course for one model version.

It fires when the whole interval has been past a limit for the hold time. It clears when the value itself has been back
for as long. Nothing else ends an incident: not a wider interval, a spell with no data or a new calibrator.
"""

from math import hypot, inf

from msgspec import Struct

from core.checks.evidence import AMPLE_ROWS, WINDOW_Z, Evidence, Level, start_ms
from core.checks.settings import FLAGS, Check
from core.durations import duration_ms


class Limits(Struct, frozen=True):
    floor: float | None
    ceiling: float | None
    reference: Level | None = None

    @classmethod
    def of(cls, check: Check, reference: Level | None) -> "Limits":
        floor, ceiling = check.floor, 0.5 if check.metric in FLAGS else check.ceiling
        if reference and check.max_fall is not None:
            floor = max(reference.value - check.max_fall, -inf if floor is None else floor)
        if reference and check.max_rise is not None:
            ceiling = min(reference.value + check.max_rise, inf if ceiling is None else ceiling)
        return cls(floor, ceiling, reference)

    def interval(self, level: Level, check: Check) -> tuple[float, float]:
        too_high, too_low = self._doubts(check)
        return level.value - hypot(level.below, too_low), level.value + hypot(level.above, too_high)

    def is_cleared(self, evidence: Evidence, check: Check) -> bool:
        """With fewer rows the value must be further inside. A lucky reference may be out of a sound model's reach."""
        value, (below, above), (too_high, too_low) = evidence.level.value, evidence.sampling, self._doubts(check)
        return self.hold(value - below - check.margin + too_high / 2, value + above + check.margin - too_low / 2)

    def is_breached(self, level: Level, check: Check) -> bool:
        return not self.hold(*reversed(self.interval(level, check)))

    def has_recovered(self, breach: Evidence, newer: Evidence, check: Check) -> bool:
        """Whether the newer rows are surely better than the breach's, and are more than halfway back to the limit."""
        old, new, (below, above) = breach.level.value, newer.level.value, newer.sampling
        if newer.end_ms < breach.end_ms or self.is_breached(newer.level, check):
            return False
        if self.floor is not None and old < self.floor:
            return new - WINDOW_Z * below > old and new > (old + self.floor) / 2
        return self.ceiling is not None and new + WINDOW_Z * above < old and new < (old + self.ceiling) / 2

    def hold(self, low: float, high: float) -> bool:
        """Whether `low` is on the right side of the floor, and `high` of the ceiling."""
        floor, ceiling = -inf if self.floor is None else self.floor, inf if self.ceiling is None else self.ceiling
        return low >= floor and high <= ceiling

    def _doubts(self, check: Check) -> tuple[float, float]:
        """A reference that may have been too high makes the value look too low, and the other way round."""
        _, too_high, too_low = self.reference or Level(0)
        return too_high * (self.floor != check.floor), too_low * (self.ceiling != check.ceiling)


class Track(Struct, omit_defaults=True):
    incident: Limits | None = None  # as they were when it fired, so that a new reference does not excuse it
    since_ms: int | None = None  # the start of the first window that was past a limit
    turning_since_ms: int | None = None  # when the evidence began to say otherwise than `incident`
    cleared: tuple[int, int] | None = None  # when, and the length of the window that showed it
    stand_in: Level | None = None  # for a reference: the version's own first rows
    learning_since_ms: int | None = None
    labels_moved: tuple[int, int] | None = None  # when the realized window last did, and to which end

    def follow(
        self, check: Check, evidence: Evidence, limits: Limits, now_ms: int, hold_ms: int, may_fire: bool
    ) -> None:
        if self.incident:
            is_turning = self.incident.is_cleared(evidence, check)
        else:
            is_turning = limits.is_breached(evidence.level, check) and not self._is_over(evidence)
        if not is_turning:
            self.interrupt()
            return
        if self.turning_since_ms is None:
            self.turning_since_ms = now_ms
            self.since_ms = self.since_ms if self.incident else start_ms(evidence)
        if now_ms - self.turning_since_ms < hold_ms:
            return
        if self.incident:
            self.incident, self.cleared = None, (evidence.end_ms, duration_ms(evidence.evaluation.window))
            self.interrupt()
        elif may_fire:
            self.incident, self.turning_since_ms = limits, None

    def interrupt(self) -> None:
        """The hold time starts again."""
        self.turning_since_ms = None
        self.since_ms = self.since_ms if self.incident else None

    def learn(self, evidence: Evidence, now_ms: int, shortest_ms: int, longest_ms: int) -> Level | None:
        """The stand-in, once a window has had time to fill."""
        if self.stand_in is None:
            self.learning_since_ms = now_ms if self.learning_since_ms is None else self.learning_since_ms
            if now_ms - self.learning_since_ms >= (shortest_ms if evidence.rows >= AMPLE_ROWS else longest_ms):
                self.stand_in, self.learning_since_ms = evidence.level, None
        return self.stand_in

    def have_labels_stopped(self, evidence: Evidence, now_ms: int, longest_ms: int) -> bool:
        """They may come in batches, so they have stopped only after twice their delay, and the longest window."""
        if self.labels_moved is None or self.labels_moved[1] != evidence.end_ms:
            self.labels_moved = now_ms, evidence.end_ms
        moved_ms, end_ms = self.labels_moved
        return now_ms - moved_ms > max(2 * (moved_ms - end_ms), longest_ms)

    def _is_over(self, evidence: Evidence) -> bool:
        """A longer window still holds the rows of an incident that a shorter one has seen end."""
        if self.cleared is None:
            return False
        return duration_ms(evidence.evaluation.window) > self.cleared[1] and start_ms(evidence) < self.cleared[0]
