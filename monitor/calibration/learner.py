"""When each model version studies its labels, and what becomes of a refit. `run` studies in the background."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from math import inf

from core.belief import Belief
from core.durations import LONG_AGO_MS
from core.engine import Engine
from core.labels.history import Block
from core.labels.study import Lesson, Study
from core.series import OTHER_VERSIONS
from core.version import Version
from monitor.calibration.format import StoredCalibrator
from monitor.calibration.store import describe
from monitor.calibration.supply import Supply

log = logging.getLogger(__name__)

Submit = Callable[[Study], "Future[Lesson]"]

_STUDIES_BETWEEN_REFITS = 4
_WINDOWS_TO_SETTLE, _MOST_WINDOWS_BETWEEN_STUDIES = 64, 4  # of the shortest; newer labels still reach every belief
_WARM_UP = 8  # while labels are new, each study waits this many times less than they have been coming
_LEAST_WAIT_MS = 2000
_REST_AFTER_FAILURE_MS = 60_000


@dataclass
class _Progress:
    in_use: StoredCalibrator | None = None
    running: "tuple[StoredCalibrator | None, Future[Lesson]] | None" = None
    refitted_on: tuple[Block, ...] = ()
    first_labels_ms: int | None = None
    rests_until_ms: int = LONG_AGO_MS  # after a failure
    next_study_ms: int = LONG_AGO_MS
    next_refit_ms: int = LONG_AGO_MS


class Learner:
    def __init__(
        self,
        model: str,
        engine: Engine,
        supply: Supply,
        classes: tuple[str, ...],
        assume_calibrated: bool,
        refit: bool,
        refit_every_ms: int | None,
    ) -> None:
        self._model, self._engine, self._supply, self._classes, self._refit = model, engine, supply, classes, refit
        self._face_value = Belief.at_face_value(engine.layout.scored_classes) if assume_calibrated else None
        self._shortest_ms = min(window.span.length_ms for window in engine.windows.values())
        self._refit_every_ms = refit_every_ms
        self._progress: dict[Version, _Progress] = {}
        self.refits = {"published": 0, "declined": 0}

    def in_use(self, name: str) -> StoredCalibrator | None:
        progress = self._progress.get(self._engine.version(name))
        return progress.in_use if progress else None

    def due_ms(self, names: list[str]) -> float:
        """When `step` will next have work for these versions, unless labels or a calibrator come first."""
        known = ((each, self._progress.get(each) or _Progress()) for each in map(self._engine.version, names))
        return min(
            (-inf if progress.running else self._due_ms(each, progress) for each, progress in known), default=inf
        )

    def is_starting(self, names: list[str]) -> bool:
        """Whether one of these versions has its first study to come, and none has failed."""
        unstudied = (version for version in map(self._engine.version, names) if version.lesson is None)
        return any(self._progress.get(each, _Progress()).rests_until_ms == LONG_AGO_MS for each in unstudied)

    def step(self, names: list[str], clock_ms: int, submit: Submit) -> bool:
        """Start what is due and adopt what has finished. True if anything was adopted."""
        self._progress = {each: self._progress.get(each, _Progress()) for each in self._engine.versions.values()}
        has_adopted = False
        for name in names:
            version = self._engine.version(name)
            progress = self._progress.setdefault(version, _Progress())
            if progress.running is None and clock_ms >= progress.rests_until_ms:
                self._start_if_due(name, version, progress, clock_ms, submit)
            if progress.running and progress.running[1].done():
                (stored, future), progress.running = progress.running, None
                if error := future.exception():  # one version's trouble must not stop the monitor
                    log.error("%s failed to learn; what it knew stays", describe(self._model, name), exc_info=error)
                    progress.rests_until_ms = clock_ms + _REST_AFTER_FAILURE_MS
                else:
                    self._adopt(name, version, progress, stored, future.result())
                    has_adopted = True
        return has_adopted

    def _due_ms(self, version: Version, progress: _Progress) -> float:
        if version.lesson is None:
            return -inf
        has_news = version.lesson.blocks is not version.ledger.history.blocks
        return min(progress.next_study_ms if has_news else inf, self._refit_due_ms(version, progress))

    def _refit_due_ms(self, version: Version, progress: _Progress) -> float:
        blocks = version.ledger.history.blocks
        return progress.next_refit_ms if self._refit and blocks and progress.refitted_on is not blocks else inf

    def _start_if_due(self, name: str, version: Version, progress: _Progress, clock_ms: int, submit: Submit) -> None:
        stored, blocks = self._supply.get(name), version.ledger.history.blocks
        if stored is progress.in_use and clock_ms < self._due_ms(version, progress):
            return
        wants_refit = clock_ms >= self._refit_due_ms(version, progress)
        if blocks:
            progress.first_labels_ms = clock_ms if progress.first_labels_ms is None else progress.first_labels_ms
            study_ms, refit_ms = self._waits_ms(clock_ms - progress.first_labels_ms)
            progress.next_study_ms = clock_ms + study_ms
            if wants_refit:
                progress.next_refit_ms, progress.refitted_on = clock_ms + refit_ms, blocks
        may_refit = wants_refit and name != OTHER_VERSIONS and self._supply.may_replace(name)
        study = Study(
            version.layout, self._classes, stored, self._face_value, blocks, may_refit, self._engine.correcting(name)
        )
        progress.running = stored, submit(study)

    def _waits_ms(self, labelled_for_ms: int) -> tuple[int, int]:
        """Until the next study and the next refit. The longer the labels' past, the less a few more can teach."""
        windows = min(
            max(labelled_for_ms // (_WINDOWS_TO_SETTLE * self._shortest_ms), 1), _MOST_WINDOWS_BETWEEN_STUDIES
        )
        study_ms, warming_up_ms = windows * self._shortest_ms, max(_LEAST_WAIT_MS, labelled_for_ms // _WARM_UP)
        refit_ms = min(self._refit_every_ms or _STUDIES_BETWEEN_REFITS * study_ms, warming_up_ms)
        return min(study_ms, refit_ms), refit_ms

    def _adopt(
        self, name: str, version: Version, progress: _Progress, stored: StoredCalibrator | None, lesson: Lesson
    ) -> None:
        progress.in_use, version.lesson = stored, lesson
        version.note_calibrator(lesson.drift.base if lesson.drift else None, self._engine.now_ms or 0)
        if (attempt := lesson.refit) is None:
            return
        # Someone may have stored or pinned another meanwhile.
        is_kept = attempt.calibrator is not None and self._supply.get(name) is stored and self._supply.may_replace(name)
        self.refits["published" if is_kept else "declined"] += 1
        if attempt.calibrator and is_kept:
            fitted = attempt.calibrator, stored.reference if stored else None, attempt.seen_until_ms
            self._supply.offer(StoredCalibrator(self._model, name, 0, 0, attempt.reason, None, *fitted))


def at_once(study: Study) -> "Future[Lesson]":
    future: Future[Lesson] = Future()
    future.set_result(study())
    return future
