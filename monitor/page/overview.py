"""Whether each model is healthy, and why. A model is healthy only on evidence: what is unknown is never well."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from core.checks.reading import CheckState, Reading
from core.durations import duration_ms
from core.evaluation import Evaluation, Status
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.metrics import HEADLINE
from monitor.running.snapshot import Snapshot

_STALE_AFTER_S = 30
_BEHIND_AFTER_S = 900
_WHEN_DOWN = {
    "cbpe_kafka_up": "Kafka, or one of the topics, cannot be read, so new events are missing.",
    "cbpe_registry_up": "The schema registry does not answer, so reading waits for it.",
    "cbpe_state_up": "The state cannot be written.",
    "cbpe_calibrator_store_up": "The calibrator store is unreachable or damaged. The calibrators in use stay.",
    "cbpe_history_up": "The history cannot be written, so charts over time lack their newest points.",
}


class Health(StrEnum):
    """From worst to best."""

    CRITICAL = "critical"
    WARNING = "warning"
    CANNOT_ESTIMATE = "cannot_estimate"
    PENDING = "pending"
    STALE = "stale"
    NO_DATA = "no_data"
    PARTLY_CHECKED = "partly_checked"
    HEALTHY = "healthy"
    RETIRED = "retired"  # of a version that another has replaced


_RANKS = {health: rank for rank, health in enumerate(Health)}
_OF_STATE = {
    CheckState.PENDING: Health.PENDING,
    CheckState.CANNOT_ESTIMATE: Health.CANNOT_ESTIMATE,
    CheckState.NO_DATA: Health.PARTLY_CHECKED,
}


class Reason(NamedTuple):
    health: Health
    text: str
    check: str | None = None


_RETIRED = Reason(Health.RETIRED, "It gets no more traffic, and another version does.")


def overview(snapshot: Snapshot, age_s: float = 0.0) -> dict[str, Any]:
    """Models come worst first, as do each one's versions and each version's reasons."""
    stall, doubts = _stall(snapshot, age_s), _doubts(snapshot)
    everywhere = [Reason(Health.STALE, stall)] if stall else []
    readings: defaultdict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in snapshot.readings:
        readings[reading.model, reading.version].append(reading)
    versions: dict[str, list[dict[str, Any]]] = {name: [] for name in _configured(snapshot)}
    watched = {model for model, _ in readings}
    for (model, version), windows in _by_version(snapshot.evaluations).items():
        own = readings[model, version]
        is_retired = model in watched and not own and not windows[0].predictions
        reasons = [_RETIRED] if is_retired else _reasons(windows, own, [*everywhere, *doubts[model]])
        versions.setdefault(model, []).append(_version(windows, own, reasons))
    models = [_model(name, found, snapshot.diagnoses.get(name)) for name, found in versions.items()]
    return {
        "problems": [*filter(None, [stall]), *_faults(snapshot)],
        "models": sorted(models, key=lambda model: (_RANKS[model["health"]], model["model"])),
    }


def _configured(snapshot: Snapshot) -> Iterator[str]:
    """A model has its counters before its first evaluation."""
    return (each.labels["model"] for each in snapshot.samples if each.name == "cbpe_predictions_total")


def _by_version(evaluations: Iterable[Evaluation]) -> dict[tuple[str, str], list[Evaluation]]:
    grouped: defaultdict[tuple[str, str], list[Evaluation]] = defaultdict(list)
    for each in (each for each in evaluations if not each.series.segment):
        grouped[each.model, each.series.version].append(each)
    return {key: sorted(windows, key=lambda each: duration_ms(each.window)) for key, windows in grouped.items()}


def _stall(snapshot: Snapshot, age_s: float) -> str | None:
    if not snapshot.is_ready:
        return "The monitor is starting, or waiting for Kafka. Its log says which."
    return f"The monitor is stuck: it has evaluated nothing for {age_s:,.0f} s." if age_s > _STALE_AFTER_S else None


def _faults(snapshot: Snapshot) -> Iterator[str]:
    down = {each.name for each in snapshot.samples if not each.value}
    yield from (said for gauge, said in _WHEN_DOWN.items() if gauge in down)
    ages_s = (each.value for each in snapshot.samples if each.name == "cbpe_trigger_outbox_age_seconds")
    if (age_s := max(ages_s, default=0)) > _BEHIND_AFTER_S:
        yield f"A retrain trigger has waited {age_s / 60:,.0f} minutes to be delivered."


def _doubts(snapshot: Snapshot) -> defaultdict[str, list[Reason]]:
    """What holds for every version of a model."""
    doubts: defaultdict[str, list[Reason]] = defaultdict(list)
    for name, labels, value in snapshot.samples:
        if name == "cbpe_stale" and value:
            doubts[labels["model"]].append(Reason(Health.STALE, "A topic cannot be read, or is being caught up on."))
        elif name == "cbpe_event_time_delay_seconds" and value > _BEHIND_AFTER_S:
            said = f"Its windows are {value / 60:,.0f} minutes behind the clock."
            doubts[labels["model"]].append(Reason(Health.STALE, said))
    for model, (status, reason) in snapshot.diagnoses.items():
        if status not in (LabelStatus.OK, LabelStatus.WAITING):
            doubts[model].append(Reason(Health.PARTLY_CHECKED, f"Labels are not in use: {reason}."))
    return doubts


def _model(name: str, versions: list[dict[str, Any]], diagnosis: Diagnosis | None) -> dict[str, Any]:
    versions.sort(key=lambda each: (_RANKS[each["health"]], -each["predictions"]))
    health = versions[0]["health"] if versions else Health.NO_DATA
    return {"model": name, "health": health, "versions": versions, "labels": diagnosis and diagnosis._asdict()}


def _reasons(windows: Sequence[Evaluation], readings: Sequence[Reading], doubts: list[Reason]) -> list[Reason]:
    reasons = sorted([*_of_windows(windows), *_of_checks(readings), *doubts], key=lambda each: _RANKS[each.health])
    passed = "Its one check passes." if len(readings) == 1 else f"All {len(readings)} checks pass."
    return reasons or [Reason(Health.HEALTHY, passed)]


def _version(windows: Sequence[Evaluation], readings: Sequence[Reading], reasons: list[Reason]) -> dict[str, Any]:
    shown = _window_to_show(windows, readings)
    return {
        "version": shown.series.version,
        "health": reasons[0].health,
        "reasons": [each._asdict() for each in reasons],
        "windows": [each.window for each in windows],
        "window": shown.window,
        "predictions": shown.predictions,
        "estimated": {name: found._asdict() for name in HEADLINE if (found := shown.findings.estimated.get(name))},
    }


def _window_to_show(windows: Sequence[Evaluation], readings: Sequence[Reading]) -> Evaluation:
    """That of a check which is in breach, a critical one first, or else the shortest with any rows."""
    breaches = [each for each in readings if each.is_firing or each.state == CheckState.PENDING]
    breached = {each.window for each in [each for each in breaches if each.severity == "critical"] or breaches}
    return min(windows, key=lambda each: (not each.predictions, each.window not in breached))


def _of_checks(readings: Sequence[Reading]) -> Iterator[Reason]:
    if not readings:
        yield Reason(Health.PARTLY_CHECKED, "No check has judged it.")
    for each in readings:
        if each.is_firing:
            yield Reason(Health.CRITICAL if each.severity == "critical" else Health.WARNING, each.reason, each.check)
        elif each.state != CheckState.OK:
            yield Reason(_OF_STATE[each.state], each.reason, each.check)


def _of_windows(windows: Sequence[Evaluation]) -> Iterator[Reason]:
    if empty := [each.window for each in windows if each.status == Status.NO_DATA]:
        yield Reason(Health.NO_DATA, f"No predictions in the last {empty[-1]}.")
    if withheld := [each.withheld for each in windows if each.withheld and each.status != Status.NO_DATA]:
        yield Reason(Health.CANNOT_ESTIMATE, f"No estimate: {withheld[0].reason}")
    if holed := [each for each in windows if each.gap]:
        yield Reason(Health.PARTLY_CHECKED, f"The {holed[0].window} window is incomplete: {holed[0].gap}")
