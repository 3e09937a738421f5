"""The monitor itself. Here each of a pair is shown apart, since they can differ."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.dashboards.frame import assemble
from deploy.dashboards.panels import COUNT, PER_SECOND, RATIO, SECONDS, UP_OR_DOWN, Words, chart, timeline, value_names
from deploy.dashboards.queries import MONITORS

_PARTS = {"cbpe_kafka_up": "Kafka", "cbpe_state_up": "state", "cbpe_calibrator_store_up": "calibrator store"}
_PARTS |= {"cbpe_history_up": "history", "cbpe_registry_up": "schema registry", "cbpe_workers_up": "workers of"}
_ROLES = value_names({0: ("primary", "blue"), 1: ("standby", "purple")})


def health() -> Dashboard:
    rows = {
        "Availability": _availability(),
        "Reading": _reading(),
        "Labels and triggers": _outputs(),
        "Process": _process(),
    }
    return assemble("cbpe-health", Words("CBPE / Monitor health", "Whether the monitors keep up."), [], rows)


def _each(words: Words, unit: str, expression: str, *by: str) -> object:
    legend = " ".join("{{" + label + "}}" for label in ("instance", *by))
    return chart(words, unit, {legend: f"sum by ({', '.join(('job', 'instance', *by))}) ({expression})"}, span=8)


def _rate(family: str, function: str = "rate") -> str:
    return f"{function}({MONITORS.select(family)}[$__rate_interval])"


def _availability() -> list[object]:
    parts = (f'label_replace({MONITORS.select(family)}, "part", "{name}", "", "")' for family, name in _PARTS.items())
    lines = {"{{instance}} {{part}} {{topic}}": " or ".join(parts)}
    return [
        timeline(
            Words("Dependencies", "What each monitor can reach. A gap is a monitor that is down."),
            lines,
            UP_OR_DOWN,
            16,
        ),
        timeline(
            Words("Roles", "Only a primary refits and triggers."),
            {"{{instance}}": MONITORS.select("cbpe_standby")},
            _ROLES,
            span=8,
        ),
    ]


def _reading() -> list[object]:
    refreshed, delay = (
        MONITORS.select(f"cbpe_{name}_seconds") for name in ("last_refresh_timestamp", "event_time_delay")
    )
    return [
        _each(Words("Predictions", "Accepted, over all models."), PER_SECOND, _rate("cbpe_predictions_total")),
        _each(Words("Rejects", "Records rejected, by reason."), PER_SECOND, _rate("cbpe_rejected_total"), "reason"),
        _each(
            Words("Late predictions", "Those that came after their window had passed."),
            PER_SECOND,
            _rate("cbpe_late_predictions_total"),
            "window",
        ),
        _each(Words("Lag", "Offsets not yet read."), COUNT, MONITORS.select("cbpe_kafka_lag_records"), "topic"),
        _each(
            Words("Event time delay", "The ten models furthest behind the clock."),
            SECONDS,
            f"topk(10, {delay})",
            "model",
        ),
        _each(Words("Stale models", "Models whose gauges stand still or lag."), COUNT, MONITORS.select("cbpe_stale")),
        _each(
            Words("Lost records", "Offsets that Kafka deleted before they were read."),
            COUNT,
            _rate("cbpe_kafka_lost_records_total", "increase"),
            "topic",
        ),
        _each(
            Words("Overflow", "Rows whose version or segment found no room."),
            PER_SECOND,
            _rate("cbpe_series_overflow_total"),
            "kind",
        ),
        _each(
            Words("Age of the gauges", "Time since the last refresh, when scraped."),
            SECONDS,
            f"timestamp({refreshed}) - {refreshed}",
        ),
    ]


def _outputs() -> list[object]:
    def outbox(title: str, description: str, unit: str, expression: str) -> object:
        return _each(Words(title, description), unit, expression, "destination")

    return [
        _each(Words("Held predictions", "On disk, for their labels."), COUNT, MONITORS.select("cbpe_held_predictions")),
        _each(
            Words("Evicted predictions", "Dropped before their labels came, because of `max_held`."),
            PER_SECOND,
            _rate("cbpe_predictions_evicted_total"),
        ),
        _each(
            Words("Refits", "Calibrators tried, by outcome."), COUNT, _rate("cbpe_refits_total", "increase"), "outcome"
        ),
        outbox("Outbox", "Triggers not yet delivered.", COUNT, MONITORS.select("cbpe_trigger_outbox_events")),
        outbox("Outbox age", "The oldest one's wait.", SECONDS, MONITORS.select("cbpe_trigger_outbox_age_seconds")),
        outbox("Failed deliveries", "Each is tried again.", COUNT, _rate("cbpe_trigger_failures_total", "increase")),
    ]


def _process() -> list[object]:
    ours = f" and on (job, instance) {MONITORS.select('cbpe_kafka_up')}"  # All jobs would otherwise mean every program
    return [
        _each(Words("CPU", "As a share of one core."), RATIO, _rate("process_cpu_seconds_total") + ours),
        _each(Words("Memory", "Resident."), "bytes", MONITORS.select("process_resident_memory_bytes") + ours),
        _each(Words("Series", "Versions and segments tracked."), COUNT, MONITORS.select("cbpe_series")),
    ]
