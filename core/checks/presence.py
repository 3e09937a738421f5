"""Whether a version's traffic has stopped, and whether another version has taken it."""

from collections.abc import Mapping

from msgspec import Struct

from core.durations import duration_ms
from core.evaluation import Evaluation, Status

_ROWS_TO_MISS = 20  # a window that is empty where it would have this many is no chance

Made = Mapping[str, Evaluation]  # one version's, by window


class Presence(Struct, omit_defaults=True):
    silent_window: str | None = None  # it emptied, against the version's rate, and has had no rows since
    silent_since_ms: int = 0
    is_replaced: bool = False
    # A version that comes back after it seemed replaced runs in batches, beside the versions that there were then.
    pause_ms: int = 0
    peers: tuple[str, ...] = ()

    def follow(self, own: Made, every: Mapping[str, Made], now_ms: int) -> None:
        empty = sorted((window for window, each in own.items() if each.status == Status.NO_DATA), key=duration_ms)
        if self.silent_window not in empty:
            if self.is_replaced:
                self.pause_ms, self.peers = now_ms - self.silent_since_ms, tuple(sorted(every))
            rate = max(each.predictions / duration_ms(window) for window, each in own.items())
            self.silent_window = next((each for each in empty if rate * duration_ms(each) >= _ROWS_TO_MISS), None)
            self.silent_since_ms, self.is_replaced = now_ms if self.silent_window else 0, False
        if self.silent_window and not self.is_replaced:
            peers = self.peers if now_ms - self.silent_since_ms < 2 * self.pause_ms else ()
            others = [made[empty[-1]] for name, made in every.items() if name not in peers and empty[-1] in made]
            self.is_replaced = sum(each.predictions for each in others) >= _ROWS_TO_MISS
