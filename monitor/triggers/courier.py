"""Delivers to one destination, in a thread of its own. It never gives up, and keeps each model version's order."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from consumers.wall_clock import Throttle
from monitor.triggers.events import Event

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 60.0
_LONGEST_ASKED_WAIT_S = 3600.0
_LOG_EVERY_S = 300.0


class DeliveryError(Exception):
    """Its text may be logged, so it holds no address and no secret."""

    def __init__(self, cause: str, asked_wait_s: float = 0.0) -> None:
        super().__init__(cause)
        self.asked_wait_s = asked_wait_s


class Parcel(NamedTuple):
    event: Event
    made_s: float
    on_delivery: Callable[[], None]


@dataclass
class _Lane:
    """One version's events. One that is refused holds up only those behind it."""

    due_s: float = field(default_factory=time.monotonic)
    wait_s: float = 0.0
    parcels: deque[Parcel] = field(default_factory=deque)


class Courier:
    def __init__(self, name: str, send: Callable[[Event], None]) -> None:
        self.name, self._send = name, send
        self.failures = 0
        self._lanes: dict[str, _Lane] = {}
        self._changed = threading.Condition()
        self._is_closed = False
        self._log = Throttle(_LOG_EVERY_S)
        self._thread = threading.Thread(target=self._keep_delivering, name="triggers", daemon=True)
        self._thread.start()

    def add(self, parcel: Parcel) -> None:
        with self._changed:
            self._lanes.setdefault(parcel.event.key, _Lane()).parcels.append(parcel)
            self._changed.notify()

    def backlog(self) -> tuple[int, float]:
        """How many events wait, and the age of the oldest in seconds."""
        with self._changed:
            queues = [lane.parcels for lane in self._lanes.values()]
            ages_s = (time.time() - queue[0].made_s for queue in queues)
            return sum(map(len, queues)), max([0.0, *ages_s])

    def close(self, patience_s: float = 0.0) -> None:
        """An attempt that outlasts the patience is made again by the next run."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join(patience_s)

    def _keep_delivering(self) -> None:
        while lane := self._next_due():
            parcel = lane.parcels[0]
            try:
                self._send(parcel.event)
            except DeliveryError as error:
                self._put_off(lane, error)
            except Exception as error:  # its text could quote anything, and the thread must go on
                self._put_off(lane, DeliveryError(type(error).__name__))
            else:
                self._finish(lane, parcel)

    def _next_due(self) -> _Lane | None:
        with self._changed:
            while not self._is_closed:
                lane = min(self._lanes.values(), key=lambda each: each.due_s, default=None)
                if lane and lane.due_s <= time.monotonic():
                    return lane
                self._changed.wait(lane.due_s - time.monotonic() if lane else None)
        return None

    def _finish(self, lane: _Lane, parcel: Parcel) -> None:
        if lane.wait_s:
            log.info("trigger %s has now reached %r", parcel.event.id, self.name)
        parcel.on_delivery()
        with self._changed:
            lane.parcels.popleft()
            lane.due_s, lane.wait_s = time.monotonic(), 0.0
            if not lane.parcels:
                del self._lanes[parcel.event.key]

    def _put_off(self, lane: _Lane, error: DeliveryError) -> None:
        lane.wait_s = min(2 * lane.wait_s or FIRST_WAIT_S, LONGEST_WAIT_S)
        asked_s, now_s = min(error.asked_wait_s, _LONGEST_ASKED_WAIT_S), time.monotonic()
        lane.due_s = now_s + max(asked_s, lane.wait_s * random.uniform(0.5, 1))
        if self._log.allows():
            log.warning("cannot deliver a trigger to %r, and will go on trying: %s", self.name, error)
        self.failures += 1
