"""All of one model's checks. `run` and `replay` both decide here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec import Struct, field

from core.checks.evidence import Evidence, Examiner, Lacking
from core.checks.presence import Made, Presence
from core.checks.reading import CheckState, Firing, Reading
from core.checks.settings import FLAGS, Check
from core.checks.track import Limits, Track
from core.checks.wording import explain
from core.durations import duration_ms
from core.evaluation import Evaluation

_LONGEST_HOLD_MS = 300_000
_NOT_YET = Lacking(CheckState.NO_DATA, "the version has not been evaluated yet")
_LEARNING = Lacking(
    CheckState.NO_DATA, "no reference gives this metric, so the version's first rows are being gathered"
)


class _Course(Struct, omit_defaults=True):
    """Of one version."""

    tracks: dict[str, Track] = field(default_factory=dict)
    presence: Presence = field(default_factory=Presence)


class _Stored(Struct):
    checks: dict[str, Check]
    courses: dict[str, _Course]


class Watch:
    def __init__(
        self,
        model: str,
        checks: Mapping[str, Check],
        until_labels: Collection[str],
        windows: Sequence[str],
        examiner: Examiner,
    ) -> None:
        """The checks in `until_labels` say nothing until labels are expected."""
        self._model, self._checks, self._until_labels, self._examiner = model, dict(checks), until_labels, examiner
        self._windows = sorted(windows, key=duration_ms)
        self._shortest_ms, self._longest_ms = duration_ms(self._windows[0]), duration_ms(self._windows[-1])
        self.step_ms = 0  # between looks, where they are far apart: a hold is rounded to the nearest step
        self.hold_ends_ms: list[int] = []  # when each hold that is running will be over
        self._courses: dict[str, _Course] = {}
        self._readings: dict[tuple[str, str], Reading] = {}
        self._ended: list[Reading] = []  # incidents whose checks no longer apply, until a step tells of them

    @property
    def readings(self) -> tuple[Reading, ...]:
        return tuple(self._readings.values())

    def step(
        self,
        versions: Collection[str],
        evaluations: Iterable[Evaluation],
        now_ms: int,
        expects_labels: bool,
        may_fire: bool = True,
    ) -> list[Firing]:
        """Judge the latest evaluations of the versions that exist."""
        made: defaultdict[str, dict[str, Evaluation]] = defaultdict(dict)
        for each in (each for each in evaluations if not each.series.segment):
            made[each.series.version][each.window] = each
        checks = {n: c for n, c in self._checks.items() if expects_labels or n not in self._until_labels}
        self._courses |= {version: _Course() for version in versions if version not in self._courses}
        self._follow_versions(versions, made, now_ms)
        for version, course in self._courses.items():
            self._end_incidents(version, course.tracks.keys() - checks, self._checks, "labels are no longer expected")
        firings = [Firing(ended, now_ms, False) for ended in self._ended]
        self._readings, self._ended, self.hold_ends_ms = {}, [], []
        for version, course in self._courses.items():
            by_window = made[version] if len(made[version]) == len(self._windows) else {}
            for name, check in () if course.presence.is_replaced else checks.items():
                track = course.tracks.setdefault(name, Track())
                was_firing = track.incident is not None
                reading = self._readings[version, name] = self._read(version, name, check, by_window, now_ms, may_fire)
                if reading.is_firing != was_firing:
                    firings.append(Firing(reading, now_ms, reading.is_firing))
        return firings

    def stored(self) -> bytes:
        return msgspec.json.encode(_Stored(self._checks, self._courses))

    def restore(self, stored: bytes, keeps_any: bool = True) -> None:
        """A check whose metric or limits have changed starts afresh."""
        found = msgspec.json.decode(stored, type=_Stored)
        kept = {n for n in found.checks.keys() & self._checks if _meaning(found.checks[n]) == _meaning(self._checks[n])}
        self._courses = found.courses
        for version, course in self._courses.items():
            changed = [name for name in course.tracks if not keeps_any or name not in kept]
            self._end_incidents(version, changed, found.checks, "the settings changed")
            course.tracks = {name: track for name, track in course.tracks.items() if name not in changed}
            if course.presence.silent_window not in (None, *self._windows):
                course.presence = Presence()

    def _end_incidents(self, version: str, names: Iterable[str], checks: Mapping[str, Check], reason: str) -> None:
        """Of checks that no longer apply."""
        for name in names:
            if (track := self._courses[version].tracks[name]).incident:
                about = self._about(version, name, checks[name])
                last = self._readings.get((version, name)) or Reading(*about, CheckState.NO_DATA, reason)
                self._ended.append(
                    replace(last, state=CheckState.NO_DATA, reason=reason, is_firing=False, since_ms=track.since_ms)
                )
            track.incident = None
            track.interrupt()

    def _follow_versions(self, versions: Collection[str], made: Mapping[str, Made], now_ms: int) -> None:
        for version, course in self._courses.items():
            if len(made.get(version, ())) == len(self._windows):
                course.presence.follow(made[version], made, now_ms)
            if course.presence.is_replaced or version not in versions:
                self._end_incidents(version, course.tracks, self._checks, "the version no longer has traffic")
        self._courses = {version: self._courses[version] for version in versions}

    def _read(self, version: str, name: str, check: Check, made: Made, now_ms: int, may_fire: bool) -> Reading:
        course = self._courses[version]
        track, judged = course.tracks[name], [made[w] for w in self._windows if made and check.window in (None, w)]
        found = self._examiner.evidence(check, judged) if judged else _NOT_YET
        limits = found if isinstance(found, Lacking) else self._limits(check, track, found, now_ms)
        about = self._about(version, name, check)
        if isinstance(limits, Lacking):
            if judged:  # or else this is a restart, which must not undo a hold
                track.interrupt()
            return Reading(*about, *limits, track.incident is not None, track.since_ms, check.window)
        assert isinstance(found, Evidence)
        if not track.incident and limits.is_breached(found.level, check):
            found = self._unless_over(check, found, judged, limits)
        default_hold_ms = min(duration_ms(judged[0].window), _LONGEST_HOLD_MS)
        hold_ms = check.hold_ms(default_hold_ms) - self.step_ms // 2
        track.follow(check, found, limits, now_ms, hold_ms, may_fire)
        if track.turning_since_ms is not None:
            self.hold_ends_ms.append(track.turning_since_ms + hold_ms)
        is_turning, limits = track.turning_since_ms is not None, track.incident or limits
        state = CheckState.FIRING if track.incident else CheckState.PENDING if is_turning else CheckState.OK
        reason = explain(check, found, limits, state, is_turning)
        silent_window = course.presence.silent_window
        if state == CheckState.OK and silent_window and not (check.needs_labels or check.window):
            state, reason = CheckState.NO_DATA, f"the {silent_window} window holds no predictions"
        reading = Reading(*about, state, reason, track.incident is not None, track.since_ms, found.evaluation.window)
        reading = replace(reading, value=found.level.value, evaluation=found.evaluation)
        return reading if check.metric in FLAGS else _with_limits(reading, check, found, limits)

    def _unless_over(self, check: Check, found: Evidence, judged: Sequence[Evaluation], limits: Limits) -> Evidence:
        """A long window holds the rows of a fall long after its end. A shorter one that shows the end is judged."""
        shorter = judged[: judged.index(found.evaluation)] if check.metric not in FLAGS else ()
        for newer in (self._examiner.evidence(check, [each]) for each in reversed(shorter)):
            if isinstance(newer, Evidence) and limits.has_recovered(found, newer, check):
                return newer
        return found

    def _about(self, version: str, name: str, check: Check) -> tuple[str, str, str, str, str, bool]:
        return self._model, version, name, check.metric, check.severity, check.retrains

    def _limits(self, check: Check, track: Track, found: Evidence, now_ms: int) -> Limits | Lacking:
        if check.metric.startswith("realized_") and track.have_labels_stopped(found, now_ms, self._longest_ms):
            return Lacking(CheckState.NO_DATA, "usable labels have stopped coming")
        if not check.is_relative:
            return Limits.of(check, None)
        baseline = self._examiner.baseline(check, found.evaluation.reference)
        baseline = baseline or track.learn(found, now_ms, self._shortest_ms, self._longest_ms)
        limits = track.incident or Limits.of(check, baseline)
        return _LEARNING if limits.floor is None and limits.ceiling is None else limits


def _with_limits(reading: Reading, check: Check, found: Evidence, limits: Limits) -> Reading:
    lower, upper = limits.interval(found.level, check)
    lower, upper = (
        max(lower, min(found.level.value, found.bounds[0])),
        min(upper, max(found.level.value, found.bounds[1])),
    )
    reference = limits.reference.value if limits.reference else None
    return replace(reading, lower=lower, upper=upper, floor=limits.floor, ceiling=limits.ceiling, reference=reference)


def _meaning(check: Check) -> tuple[object, ...]:
    return check.metric, check.floor, check.ceiling, check.max_fall, check.max_rise
