"""What a dry run says. Every line is escaped as it is printed, so no caller has to think of that."""

from collections import Counter
from collections.abc import Iterable

from core.durations import DAY_MS, HOUR_MS
from monitor.output import printable

_MOST_LISTED = 6
_UNITS = ("d", DAY_MS), ("h", HOUR_MS), ("min", 60_000)


class Report:
    def __init__(self) -> None:
        self.problems = self.warnings = 0

    def heading(self, text: str) -> None:
        print(f"\n{printable(text)}", flush=True)

    def say(self, text: str) -> None:
        print(f"  {printable(text)}".rstrip(), flush=True)

    def warn(self, text: str) -> None:
        self.warnings += 1
        self.say(f"warning: {text}")

    def problem(self, text: str) -> None:
        self.problems += 1
        self.say(f"PROBLEM: {text}")

    def table(self, columns: dict[str, list[str]]) -> None:
        """Empty columns are left out."""
        shown = [[printable(brief(cell)) for cell in (name, *cells)] for name, cells in columns.items() if any(cells)]
        for row in zip(*([cell.ljust(max(map(len, column))) for cell in column] for column in shown), strict=True):
            self.say("  " + "  ".join(row))

    def conclude(self) -> None:
        verdict = "Mend the problems before `run`" if self.problems else "`run` would work"
        self.heading(f"{counted(self.problems, 'problem')}, {counted(self.warnings, 'warning')}. {verdict}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def brief(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(names: Iterable[str], most: int = _MOST_LISTED) -> str:
    return _joined([repr(brief(name)) for name in names], most)


def tallied(counts: Counter[str]) -> str:
    shown = [f"{repr(brief(name)) if name else 'none'} {count:,}" for name, count in counts.most_common()]
    return _joined(shown, _MOST_LISTED)


def length_of_time(time_ms: float) -> str:
    unit, unit_ms = next(((unit, ms) for unit, ms in _UNITS if abs(time_ms) >= ms), ("s", 1000))
    return f"{round(abs(time_ms) / unit_ms, 1):g} {unit}"


def _joined(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
