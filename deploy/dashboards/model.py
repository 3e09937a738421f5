"""One model: its checks, its estimates against what labels showed, and its segments."""

from grafana_foundation_sdk.builders.dashboard import CustomVariable, TextBoxVariable
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from core.metrics import metrics_for
from deploy.dashboards.frame import assemble, choice, several
from deploy.dashboards.panels import (
    COUNT,
    PER_SECOND,
    PLAIN,
    RATIO,
    SECONDS,
    STATES,
    Words,
    chart,
    dashed,
    listing,
    timeline,
    value_names,
    with_link,
    with_states,
)
from deploy.dashboards.queries import Scope

_MODEL, _VERSIONS = Scope(("model",)), Scope(("model", "version"))
_WINDOW, _SEGMENT = Scope((*_VERSIONS.variables, "window")), Scope((*_VERSIONS.variables, "window", "segment"))
_PRESENT = value_names({1: (" ", "blue")})
_STATUS_PAGE = "http://localhost:8490"
_TO_PAGE = "${status_page:raw}/#model=${model:percentencode}&version=${__data.fields.version:percentencode}"


def model() -> Dashboard:
    metric = CustomVariable("metric").label("Metric").values(",".join(metrics_for(2, [[0, 0], [0, 0]])))
    page = TextBoxVariable("status_page").label("Status page").default_value(_STATUS_PAGE)
    variables = [
        choice("model", "cbpe_series"),
        several(choice("version", "cbpe_window_predictions", _MODEL)),
        choice("window", "cbpe_window_predictions", _MODEL),
        metric.current(VariableOption(text="accuracy", value="accuracy")),
        several(choice("segment", "cbpe_segment_window_predictions", _MODEL)),
        page.current(VariableOption(text=_STATUS_PAGE, value=_STATUS_PAGE)),
    ]
    rows = {"Performance": _performance(), "Checks": _checks(), "Segments": _segments(), "Inputs and labels": _inputs()}
    return assemble("cbpe-model", Words("CBPE / Model", "One model's estimates, checks and labels."), variables, rows)


def _by_version(family: str, *matchers: str) -> str:
    return _WINDOW.gauge(family, "version", *matchers)


def _performance() -> list[object]:
    suffixes = {"estimated": "", "lower": "_lower", "upper": "_upper"}
    lines = {"{{version}} " + name: _by_version("cbpe_estimated_${metric}" + end) for name, end in suffixes.items()}
    lines["{{version}} realized"] = _by_version("cbpe_realized_${metric}")
    told = (
        "The estimate and its 95% interval. A realized value is drawn when its labels came, so it trails the estimate. "
        "The status page draws it at its own time."
    )
    return [
        dashed(chart(Words("Estimated and realized $metric", told), PLAIN, lines, 16), ".* (lower|upper)"),
        listing(
            Words("Expected confusion", "Rows of each actual and predicted class, as the calibrator expects them."),
            COUNT,
            {"Rows": _WINDOW.gauge("cbpe_estimated_confusion", "version, actual, predicted")},
            span=8,
        ),
    ]


def _checks() -> list[object]:
    by = "version, check"
    columns = {"State": _VERSIONS.check_states(by)}
    columns |= {part.title(): _VERSIONS.gauge(f"cbpe_check_{part}", by) for part in ("value", "lower", "upper")}
    columns |= {limit.title(): _VERSIONS.gauge(f"cbpe_check_{limit}", by) for limit in ("floor", "ceiling")}
    now = listing(Words("Checks now", "A check fires when its whole interval is past a limit."), PLAIN, columns, 14)
    states = {"{{version}} {{check}}": _VERSIONS.check_states(by)}
    return [
        with_link(with_states(now, "State"), "check", "Why, on the status page", _TO_PAGE),
        timeline(Words("Checks over time", "An incident stays open through a spell with no data."), states, STATES, 10),
    ]


def _segments() -> list[object]:
    by, legend = "version, segment, value", "{{version}} {{segment}}={{value}}"
    lowest = f"bottomk(10, {_SEGMENT.gauge('cbpe_segment_estimated_${metric}', by)})"
    largest = f"topk(10, {_SEGMENT.gauge('cbpe_segment_window_predictions', by)})"
    return [
        chart(
            Words("Lowest $metric", "Ten segments at each time. They have only `segment_metrics`."),
            PLAIN,
            {legend: lowest},
        ),
        chart(
            Words("Largest segments", "Rows in the window, for ten segments at each time."), COUNT, {legend: largest}
        ),
    ]


def _inputs() -> list[object]:
    def gauge(title: str, description: str, unit: str, query: str) -> object:
        return chart(Words(title, description), unit, {"{{version}}": query}, span=8)

    statuses = _WINDOW.gauge("cbpe_status", "version, status")
    label_status = _MODEL.gauge("cbpe_label_status", "status")
    labels = {
        name: _MODEL.rate(family, "model")
        for name, family in {"read": "cbpe_labels_total", "matched": "cbpe_labels_matched_total"}.items()
    }
    realized_end = _by_version("cbpe_realized_end_timestamp_seconds")
    return [
        gauge("Rows", "Predictions in the window.", COUNT, _by_version("cbpe_window_predictions")),
        gauge("Score drift", "Distance from the reference's scores.", RATIO, _by_version("cbpe_score_drift")),
        timeline(
            Words("Status", "Any status but ok withholds the estimate."),
            {"{{version}} {{status}}": statuses},
            _PRESENT,
            8,
        ),
        chart(Words("Labels", "Labels read, and those that found their prediction."), PER_SECOND, labels, span=8),
        timeline(
            Words("Label status", "Whether labels are in use, or why not."), {"{{status}}": label_status}, _PRESENT, 8
        ),
        gauge("Age of realized values", "Time since the end of their window.", SECONDS, f"time() - ({realized_end})"),
        gauge(
            "Gap in $metric",
            "What the calibrator expected, less what labels showed.",
            PLAIN,
            _by_version("cbpe_estimate_gap", 'metric="$metric"'),
        ),
        gauge("Calibration error", "Mean gap between score and outcome.", RATIO, _by_version("cbpe_calibration_error")),
        gauge(
            "Calibrator",
            "The number of the calibrator in use. It steps at each refit.",
            PLAIN,
            _VERSIONS.gauge("cbpe_calibrator_version", "version"),
        ),
    ]
