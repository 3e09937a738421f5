"""Keeps a running monitor's calibrators in step with the store.

Only the background thread touches the store, and never under the lock, so no caller waits on it. A calibrator that
is in use is only ever replaced by another good one.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from consumers.wall_clock import now_ms
from core.errors import InputError
from monitor.calibration.store import CalibratorStore, Listing, StoredCalibrator, UnusableFileError, describe

log = logging.getLogger(__name__)

REFITS_KEPT, REFITS_KEPT_WHEN_IDLE = 20, 1
_VERSIONS_PER_POLL, _MOST_POLLS_APART = 20, 5  # more versions are looked at less often


@dataclass(eq=False)
class _Watched:
    model: str
    version: str
    classes: tuple[str, ...]
    stored: StoredCalibrator | None = None
    offered: StoredCalibrator | None = None  # serves while the store has nothing usable
    checked: bool = False
    listing: Listing | None = None  # as it was when `stored` was chosen
    faults: list[str] = field(default_factory=list)  # of the files that were passed over then
    failures: list[str] = field(default_factory=list)  # of the last look
    looked_s: float = -inf


class CalibratorWatch:
    def __init__(
        self, store: CalibratorStore, poll_s: float = 1.0, patience_s: float = 10.0, publishes: bool = True
    ) -> None:
        self._publishes = publishes
        self.errors = 0  # failed operations, and unusable files once each time they are met
        self._store, self._poll_s, self._patience_s = store, poll_s, patience_s
        self._watched: dict[tuple[str, str], _Watched] = {}
        self._offers: dict[tuple[str, str, str | None], StoredCalibrator] = {}  # the latest for each digest
        self._refitted: set[tuple[str, str]] = set()  # the versions whose refits this watch is to prune
        self._problems: set[str] = set()
        self._busy_since_s: float | None = None
        self._lock, self._wake, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="calibrator-watch", daemon=True)
        self._thread.start()

    def watch(self, model: str, version: str, classes: Sequence[str]) -> None:
        with self._lock:
            known = self._watched.get((model, version))
            if known is None or known.classes != tuple(classes):
                self._watched[model, version] = _Watched(model, version, tuple(classes))
                self._wake.set()

    def forget(self, model: str, version: str) -> None:
        with self._lock:
            self._watched.pop((model, version), None)

    def get(self, model: str, version: str) -> StoredCalibrator | None:
        """The same object for as long as the same calibrator is in use."""
        watched = self._watched.get((model, version))
        return (watched.stored or watched.offered) if watched else None

    def checked(self, model: str, version: str) -> bool:
        """Whether the store has answered, failed or outlasted our patience since this version was first watched."""
        watched = self._watched.get((model, version))
        return watched is not None and (watched.checked or self._hanging)

    def is_pinned(self, model: str, version: str) -> bool:
        watched = self._watched.get((model, version))
        return bool(watched and watched.listing and watched.listing.pin_stamp is not None)

    def offer(self, draft: StoredCalibrator) -> None:
        """Publish in the background, unless the store has this digest for this version. It is watched from now on."""
        offered, model, version = replace(draft, number=0, created_ms=now_ms()), draft.model, draft.version
        with self._lock:
            watched = self._watched.setdefault((model, version), _Watched(model, version, draft.calibrator.classes))
            _check_classes(offered, watched.classes)
            watched.offered = offered
            if self._publishes:
                self._offers[model, version, draft.digest] = offered
        self._wake.set()

    @property
    def healthy(self) -> bool:
        return not self._problems and not self._hanging

    def close(self, timeout_s: float = 2.0) -> None:
        """Stop, after one more try at any offers. A store that hangs is left behind."""
        self._closing.set()
        self._wake.set()
        self._thread.join(timeout_s)

    @property
    def _hanging(self) -> bool:
        since_s = self._busy_since_s
        return since_s is not None and time.monotonic() - since_s > self._patience_s

    def _run(self) -> None:
        while not self._closing.is_set():
            self._wake.clear()
            problems = self._publish_offers() | self._refresh_all() | {*self._attempt(self._prune_idle)}
            for problem in sorted(problems - self._problems):
                log.warning("%s; the calibrators in use stay in use", problem)
            self._problems = problems
            if not self._closing.is_set():
                self._wake.wait(self._poll_s)
        for problem in self._publish_offers():
            log.warning("a calibrator was not saved: %s", problem)

    def _publish_offers(self) -> set[str]:
        with self._lock:
            offers = sorted(self._offers.values(), key=lambda offer: offer.created_ms)
        return {problem for offer in offers for problem in self._attempt(partial(self._publish, offer))}

    def _refresh_all(self) -> set[str]:
        with self._lock:
            newcomers_first = sorted(self._watched.values(), key=lambda watched: watched.checked)
        polls = min(len(newcomers_first) // _VERSIONS_PER_POLL, _MOST_POLLS_APART)
        due_s = time.monotonic() - polls * self._poll_s
        for watched in (each for each in newcomers_first if each.looked_s <= due_s or each.failures):
            watched.looked_s = time.monotonic()
            watched.failures, watched.checked = self._attempt(partial(self._refresh, watched)), True
        return {problem for watched in newcomers_first for problem in watched.failures + watched.faults}

    def _attempt(self, operation: Callable[[], None]) -> list[str]:
        self._busy_since_s = time.monotonic()
        try:
            operation()
        except Exception as error:  # if this thread ended, new calibrators would silently stop arriving
            self.errors += 1
            return [str(error) if isinstance(error, InputError) else f"the calibrator watch failed: {error!r}"]
        finally:
            self._busy_since_s = None
        return []

    def _publish(self, offer: StoredCalibrator) -> None:
        source = offer.digest, offer.calibrator.classes
        history = self._store.history(offer.model, offer.version)
        if offer.digest is None or not any((each.digest, each.calibrator.classes) == source for each in history):
            self._store.publish(offer)
        with self._lock:
            if self._offers[offer.model, offer.version, offer.digest] is offer:
                del self._offers[offer.model, offer.version, offer.digest]
            if watched := self._watched.get((offer.model, offer.version)):
                watched.looked_s = -inf
        if offer.seen_until_ms is not None:
            self._refitted.add((offer.model, offer.version))
            self._store.prune(offer.model, offer.version, REFITS_KEPT)

    def _prune_idle(self) -> None:
        for idle in [each for each in self._refitted if each not in self._watched]:
            self._store.prune(*idle, REFITS_KEPT_WHEN_IDLE)
            self._refitted.remove(idle)

    def _refresh(self, watched: _Watched) -> None:
        listing = self._store.listing(watched.model, watched.version)
        if listing == watched.listing:
            return
        faults: list[str] = []
        chosen, held = self._choose(watched, listing, faults), watched.stored
        if chosen and not (held and (held.number, held.created_ms) == (chosen.number, chosen.created_ms)):
            whose = describe(watched.model, watched.version)
            log.info("%s now uses calibrator %d: %r", whose, chosen.number, chosen.reason)
            watched.stored = chosen
        self.errors += len(faults)
        watched.listing, watched.faults = listing, faults

    def _choose(self, watched: _Watched, listing: Listing, faults: list[str]) -> StoredCalibrator | None:
        """The pinned one or the newest. Past an unusable file, the next older, if it is newer than the one in use."""
        try:
            pinned = self._store.pinned(watched.model, watched.version)
        except UnusableFileError as error:
            faults.append(str(error))
            if watched.stored:
                return None
            pinned = None
        if pinned is not None and pinned not in listing.stamps:
            faults.append(f"{describe(watched.model, watched.version)} is pinned to calibrator {pinned}, which is gone")
        for number in reversed([number for number in listing.stamps if pinned is None or number <= pinned]):
            if faults and watched.stored and number <= watched.stored.number:
                break
            try:
                return _check_classes(self._store.load(watched.model, watched.version, number), watched.classes)
            except UnusableFileError as error:
                faults.append(str(error))
        return None


def _check_classes(stored: StoredCalibrator, classes: tuple[str, ...]) -> StoredCalibrator:
    if stored.calibrator.classes != classes:
        which = f"calibrator {stored.number} of {describe(stored.model, stored.version)}"
        raise UnusableFileError(f"{which} is for classes {list(stored.calibrator.classes)}, not {list(classes)}")
    return stored
