"""All of one model's checks. `run` and `replay` both decide here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec import Struct, field

from core.checks.evidence import Evidence, Examiner, Lacking
from core.checks.reading import CheckState, Firing, Reading
from core.checks.settings import FLAGS, Check
from core.checks.track import Limits, Track
from core.checks.wording import explain
from core.durations import duration_ms
from core.evaluation import Evaluation, Status

_LONGEST_HOLD_MS = 300_000
_ROWS_TO_MISS = 20  # a window that is empty where it would have this many is no chance
_NOT_YET = Lacking(CheckState.NO_DATA, "the version has not been evaluated yet")
_LEARNING = Lacking(
    CheckState.NO_DATA, "no reference gives this metric, so the version's first rows are being gathered"
)


class _Course(Struct, omit_defaults=True):
    """Of one version."""

    tracks: dict[str, Track] = field(default_factory=dict)
    silent_window: str | None = None  # it emptied, against the version's rate, and has had no rows since
    is_replaced: bool = False  # and another version had rows in it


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
        self._courses: dict[str, _Course] = {}
        self._readings: dict[tuple[str, str], Reading] = {}
        self._ended: list[Reading] = []  # incidents that a change of settings ended, until the next step tells of them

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
        with_rows = {window for of_version in made.values() for window, e in of_version.items() if e.predictions}
        checks = {n: c for n, c in self._checks.items() if expects_labels or n not in self._until_labels}
        self._courses = {version: self._courses.get(version) or _Course() for version in versions}
        firings = [Firing(ended, now_ms, False) for ended in self._ended]
        before, self._readings, self._ended = self._readings, {}, []
        for version, course in self._courses.items():
            by_window = made[version] if len(made[version]) == len(self._windows) else {}
            self._note_silence(course, by_window, with_rows)
            for name, check in () if course.is_replaced else checks.items():
                track = course.tracks.setdefault(name, Track())
                was_firing = track.incident is not None
                reading = self._readings[version, name] = self._read(version, name, check, by_window, now_ms, may_fire)
                if reading.is_firing != was_firing:
                    firings.append(Firing(reading, now_ms, reading.is_firing))
        for gone in (each for key, each in before.items() if each.is_firing and key not in self._readings):
            ended = replace(gone, is_firing=False, state=CheckState.NO_DATA, reason="the version no longer has traffic")
            firings.append(Firing(ended, now_ms, False))
        return firings

    def stored(self) -> bytes:
        return msgspec.json.encode(_Stored(self._checks, self._courses))

    def restore(self, stored: bytes, keeps_any: bool = True) -> None:
        """A check whose metric or limits have changed starts afresh."""
        found = msgspec.json.decode(stored, type=_Stored)
        kept = {n for n in found.checks.keys() & self._checks if _meaning(found.checks[n]) == _meaning(self._checks[n])}
        for version, course in found.courses.items():
            for name in [name for name in course.tracks if not keeps_any or name not in kept]:
                if (track := course.tracks.pop(name)).incident:
                    about = self._about(version, name, found.checks[name])
                    self._ended.append(
                        Reading(*about, CheckState.NO_DATA, "the settings changed", False, track.since_ms)
                    )
            course.silent_window = course.silent_window if course.silent_window in self._windows else None
        self._courses = found.courses

    def _note_silence(self, course: _Course, made: Mapping[str, Evaluation], with_rows: Collection[str]) -> None:
        if not made:
            return
        if course.silent_window is None or made[course.silent_window].status != Status.NO_DATA:
            rate = max(each.predictions / duration_ms(window) for window, each in made.items())
            empty = (window for window in self._windows if made[window].status == Status.NO_DATA)
            course.silent_window = next((each for each in empty if rate * duration_ms(each) >= _ROWS_TO_MISS), None)
            course.is_replaced = False
        if course.silent_window in with_rows:
            course.is_replaced = True
            for track in course.tracks.values():
                track.incident = None
                track.interrupt()

    def _read(
        self, version: str, name: str, check: Check, made: Mapping[str, Evaluation], now_ms: int, may_fire: bool
    ) -> Reading:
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
        default_hold_ms = min(duration_ms(judged[0].window), _LONGEST_HOLD_MS)
        track.follow(check, found, limits, now_ms, check.hold_ms(default_hold_ms), may_fire)
        is_turning, limits = track.turning_since_ms is not None, track.incident or limits
        state = CheckState.FIRING if track.incident else CheckState.PENDING if is_turning else CheckState.OK
        reason = explain(check, found, limits, state, is_turning)
        if state == CheckState.OK and course.silent_window and not (check.needs_labels or check.window):
            state, reason = CheckState.NO_DATA, f"the {course.silent_window} window holds no predictions"
        reading = Reading(*about, state, reason, track.incident is not None, track.since_ms, found.evaluation.window)
        reading = replace(reading, value=found.level.value, evaluation=found.evaluation)
        return reading if check.metric in FLAGS else _with_limits(reading, check, found, limits)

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
