"""Which checks a model has, held against its metrics and windows."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from core.checks.settings import DEFAULT_CHECKS, FLAGS, SCORE_DRIFT, Check
from core.durations import duration_ms
from core.errors import InputError

_COUNTS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


def chosen_checks(
    own: Mapping[str, Check], with_defaults: bool | None, metrics: Collection[str], windows: Collection[str]
) -> tuple[dict[str, Check], set[str]]:
    """With the names of those defaults that wait for labels."""
    defaults = DEFAULT_CHECKS if with_defaults or (with_defaults is None and not own) else {}
    checks = defaults | {name: _resolved(name, check, metrics, windows) for name, check in own.items()}
    return checks, {name for name, check in defaults.items() if check.needs_labels and name not in own}


def _resolved(name: str, check: Check, metrics: Collection[str], windows: Collection[str]) -> Check:
    metric = f"estimated_{check.metric}" if check.metric in metrics else check.metric
    kind, _, measured = metric.partition("_")
    if metric not in (*FLAGS, SCORE_DRIFT) and (kind not in ("estimated", "realized") or measured not in metrics):
        choices = f"estimated_NAME or realized_NAME, for {', '.join(metrics)}; or {', '.join((SCORE_DRIFT, *FLAGS))}"
        raise InputError(f"check {name!r} cannot watch {check.metric!r}: choose {choices}")
    if check.is_relative and (metric == SCORE_DRIFT or measured in _COUNTS):
        raise InputError(
            f"check {name!r}: the reference has no {check.metric} to compare with; set `floor` or `ceiling`"
        )
    by_length = {duration_ms(window): window for window in windows}
    if check.window and duration_ms(check.window) not in by_length:
        raise InputError(f"check {name!r} is for the window {check.window}, but the windows are {', '.join(windows)}")
    return replace(check, metric=metric, window=check.window and by_length[duration_ms(check.window)])
