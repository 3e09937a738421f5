"""When a model that has nothing to do must be looked at again, if no record or label comes first."""

import time
from collections.abc import Iterator

from core.durations import LONG_AGO_MS
from monitor.running.live import LiveModel

_LONGEST_S = 30.0  # what changes only slowly, such as a calibrator's age, is left to this
_LONGEST_PER_WINDOW = 0.1


class Rest:
    def __init__(self, live: LiveModel) -> None:
        shortest_s = min(span.length_ms for span in live.engine.plan.spans) / 1000
        longest_s, versions = min(_LONGEST_S, shortest_s * _LONGEST_PER_WINDOW), live.model.versions()
        self._live, self._conditions = live, _conditions(live)
        self._calibrators = {name: live.model.learner.in_use(name) for name in versions}
        self._until_s = min(time.monotonic() + longest_s, live.model.learner.due_ms(versions) / 1000)
        self._until_ms = min(_changes_ms(live))

    def is_over(self) -> bool:
        live = self._live
        return (
            time.monotonic() >= self._until_s
            or (live.feed.clock.now_ms or LONG_AGO_MS) >= self._until_ms
            or _conditions(live) != self._conditions
            or any(live.supply.get(name) is not in_use for name, in_use in self._calibrators.items())
        )


def _conditions(live: LiveModel) -> tuple[bool, int]:
    return live.pace.is_in_the_past, len(live.feed.bookmark.gaps.open)


def _changes_ms(live: LiveModel) -> Iterator[int]:
    """The model's times at which a period, a hold or a cooldown ends, or rows enter or leave a window."""
    engine = live.engine
    time_ms = LONG_AGO_MS if engine.now_ms is None else engine.now_ms
    yield (time_ms // engine.period_ms + 1) * engine.period_ms
    timers_ms = live.model.watch.hold_ends_ms + live.outbox.cooldown_ends_ms
    yield from (end_ms for end_ms in timers_ms if end_ms > time_ms)
    for window in engine.windows.values():
        for start_ms in window.pane_starts_ms:
            yield start_ms if start_ms > time_ms else start_ms + window.span.length_ms
