"""From one model's readings to its triggers. An incident belongs to a version, however many of its checks fire."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from core.causes.asking import explain
from core.checks.reading import CheckState, Reading
from core.checks.track import Limits
from core.times import iso_time
from monitor.triggers.events import Event, Kind, cloud_event


class _Incident(Struct):
    """One that has been published."""

    id: str
    since_ms: int
    checks: list[str]  # all that have fired in it


class _Memory(Struct):
    open: dict[str, _Incident] = field(default_factory=dict)  # by version
    cooling_since_ms: dict[str, int] = field(default_factory=dict)


class Incidents:
    def __init__(self, model: str, tags: Mapping[str, str], cooldown_ms: int) -> None:
        self._model, self._tags, self._cooldown_ms = model, dict(tags), cooldown_ms
        self._memory = _Memory()

    @property
    def cooldown_ends_ms(self) -> list[int]:
        return [at_ms + self._cooldown_ms for at_ms in self._memory.cooling_since_ms.values()]

    def step(self, readings: Iterable[Reading], now_ms: int, is_catching_up: bool) -> list[Event]:
        """Among old events, nothing is known of the present, so nothing opens or closes."""
        if is_catching_up:
            return []
        memory, by_version = self._memory, defaultdict[str, list[Reading]](list)
        for reading in readings:
            by_version[reading.version].append(reading)
        cooling = memory.cooling_since_ms.items()
        memory.cooling_since_ms = {name: at_ms for name, at_ms in cooling if now_ms - at_ms < self._cooldown_ms}
        events = (self._follow(name, by_version[name], now_ms) for name in sorted({*by_version, *memory.open}))
        return list(filter(None, events))

    def stored(self) -> bytes:
        return msgspec.json.encode(self._memory)

    def restore(self, stored: bytes) -> None:
        self._memory = msgspec.json.decode(stored, type=_Memory)

    def _follow(self, version: str, readings: Sequence[Reading], now_ms: int) -> Event | None:
        firing = [each for each in readings if each.retrain and each.is_firing]
        if incident := self._memory.open.get(version):
            incident.checks += [each.check for each in firing if each.check not in incident.checks]
            return None if firing else self._close(version, readings, now_ms)
        if version in self._memory.cooling_since_ms or not any(map(_is_past_limit, firing)):
            return None
        return self._open(version, sorted(firing, key=lambda each: not _is_past_limit(each)), now_ms)

    def _open(self, version: str, firing: Sequence[Reading], now_ms: int) -> Event:
        since_ms = min(now_ms if each.since_ms is None else each.since_ms for each in firing)
        event = self._event("fired", version, firing, since_ms, now_ms, _causes(firing))
        self._memory.open[version] = _Incident(event.id, since_ms, [each.check for each in firing])
        self._memory.cooling_since_ms[version] = now_ms
        return event

    def _close(self, version: str, readings: Sequence[Reading], now_ms: int) -> Event:
        incident, by_check = self._memory.open.pop(version), {each.check: each for each in readings}
        known = [by_check[name] for name in incident.checks if name in by_check]
        is_well = any(each.retrain and each.value is not None and each.state != CheckState.PENDING for each in known)
        reason = "recovered" if is_well else "reconfigured" if readings else "retired"
        checks = [by_check[name].to_json() if name in by_check else {"check": name} for name in incident.checks]
        about = {"fired_id": incident.id, "reason": reason, "checks": checks}
        return self._event("cleared", version, known, incident.since_ms, now_ms, about)

    def _event(
        self, kind: Kind, version: str, readings: Sequence[Reading], since_ms: int, now_ms: int, own: dict[str, Any]
    ) -> Event:
        evaluation = next((each.evaluation for each in readings if each.evaluation), None)
        data = {
            "checks": [each.to_json() for each in readings],
            "evaluation": evaluation and evaluation.to_json(),
            "calibrator": evaluation and evaluation.calibrator,
            "tags": self._tags,
            "retrain_on": {"start": iso_time(since_ms), "end": iso_time(now_ms)},
        }
        known = {name: value for name, value in data.items() if value is not None}
        return cloud_event(kind, self._model, version, now_ms, known | own)


def _causes(firing: Sequence[Reading]) -> dict[str, Any]:
    """Of the first check for which any can be named."""
    explanations = filter(None, (explain(each.evaluation, [each]) for each in firing if each.evaluation))
    found = [each.causes_json() for each in explanations]
    return {"causes": next(filter(None, found), [])} if found else {}


def _is_past_limit(reading: Reading) -> bool:
    """A check also fires while it has no data, and while it waits to clear. Neither is a reason to start a retrain."""
    if reading.state != CheckState.FIRING or reading.value is None:
        return False
    if reading.floor is None and reading.ceiling is None:  # true or false
        return bool(reading.value)
    return not Limits(reading.floor, reading.ceiling).hold(reading.value, reading.value)
