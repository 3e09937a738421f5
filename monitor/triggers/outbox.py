"""One model's triggers, from their making until every destination has them. It is stored with the model's state.

All of it belongs to the reading thread. The couriers only append to `_delivered`.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from functools import partial

import msgspec
from msgspec import Struct

from core.checks.reading import Reading
from monitor.triggers.courier import Courier, Parcel
from monitor.triggers.events import Event
from monitor.triggers.incidents import Incidents

log = logging.getLogger(__name__)

KEPT_FOR_REMOVED_S = 7 * 86_400
_ENTRY = "triggers/outbox/"


class _Entry(Struct):
    number: int
    event: Event
    made_s: float
    waiting: list[str]  # destinations
    removed_s: float | None = None  # since when some of them have not been configured


class Outbox:
    def __init__(self, model: str, incidents: Incidents, couriers: Mapping[str, Courier]) -> None:
        self._model, self._incidents, self._couriers = model, incidents, couriers
        self._entries: dict[int, _Entry] = {}
        self._parts: dict[str, bytes] = {}
        self._made = self._stored = self._released = Counter({"fired": 0, "cleared": 0})
        self._delivered = deque[tuple[int, str]]()

    @property
    def counts(self) -> Mapping[str, int]:
        """Of the events that are committed, by kind."""
        return self._released

    @property
    def awaits_commit(self) -> bool:
        """Whether an event cannot leave until the next commit, which should then not be put off."""
        return self._made is not self._stored

    @property
    def has_unsaved(self) -> bool:
        return self.awaits_commit or bool(self._delivered)

    @property
    def cooldown_ends_ms(self) -> list[int]:
        return self._incidents.cooldown_ends_ms

    def step(self, readings: Iterable[Reading], now_ms: int, is_catching_up: bool) -> None:
        """With no destination nothing is made, so one that is added later hears of an incident that is still open."""
        for event in self._incidents.step(readings, now_ms, is_catching_up) if self._couriers else ():
            self._keep(_Entry(self._made.total(), event, time.time(), list(self._couriers)))
            self._made = self._made.copy()
            self._made[event.kind] += 1
            log.info("retrain trigger %s %s for %s", event.id, event.kind, event.key.removesuffix("/"))

    def stored(self) -> dict[str, bytes]:
        while self._delivered:
            number, destination = self._delivered.popleft()
            self._entries[number].waiting.remove(destination)
            self._keep(self._entries[number])
        self._stored = self._made
        summary = {"triggers/counts": msgspec.json.encode(self._made), "triggers/incidents": self._incidents.stored()}
        return summary | self._parts

    def committed(self) -> None:
        """What `stored` last gave is on disk, so its events may leave."""
        self._release(range(self._released.total(), self._stored.total()))
        self._released = self._stored

    def restore(self, parts: Mapping[str, bytes], keeps_incidents: bool = True) -> None:
        """A standby would never close the incidents in a backup, and once promoted would take new ones for those."""
        if "triggers/counts" not in parts:
            return
        self._made = self._stored = self._released = Counter(msgspec.json.decode(parts["triggers/counts"]))
        if keeps_incidents:
            self._incidents.restore(parts["triggers/incidents"])
        for name in (name for name in parts if name.startswith(_ENTRY)):
            self._keep(msgspec.json.decode(parts[name], type=_Entry))
        self._review_removed()
        self._release(sorted(self._entries))

    def _review_removed(self) -> None:
        """A destination that is removed by mistake, and put back, has lost nothing."""
        kept, dropped = Counter[str](), Counter[str]()
        for entry in list(self._entries.values()):
            removed = [name for name in entry.waiting if name not in self._couriers]
            entry.removed_s = (entry.removed_s or time.time()) if removed else None
            if entry.removed_s and time.time() - entry.removed_s > KEPT_FOR_REMOVED_S:
                entry.waiting = [name for name in entry.waiting if name not in removed]
                dropped.update(removed)
            else:
                kept.update(removed)
            self._keep(entry)
        for counts, fate in (kept, "are kept for a week"), (dropped, "are dropped"):
            for name, count in counts.items():
                log.warning("%r is no longer a destination; its %d triggers of %r %s", name, count, self._model, fate)

    def _keep(self, entry: _Entry) -> None:
        name = f"{_ENTRY}{entry.number}"
        self._entries[entry.number], self._parts[name] = entry, msgspec.json.encode(entry)
        if not entry.waiting:
            del self._entries[entry.number], self._parts[name]

    def _release(self, numbers: Iterable[int]) -> None:
        for entry in map(self._entries.__getitem__, numbers):
            for name in self._couriers.keys() & entry.waiting:
                note = partial(self._delivered.append, (entry.number, name))
                self._couriers[name].add(Parcel(entry.event, entry.made_s, note))
