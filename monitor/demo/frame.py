"""What the demo shows at one moment: the monitor's findings, and the truth that the monitor does not have yet."""

from dataclasses import dataclass

from core.checks.reading import CheckState
from core.durations import duration_ms
from core.estimation import Estimate
from monitor.demo.scenario import drift_at
from monitor.demo.traffic import Traffic
from monitor.running.snapshot import Snapshot

_WINDOW = "10s"


@dataclass(frozen=True)
class Frame:
    elapsed_s: float
    drift: float
    window: str
    predictions: int
    estimated: dict[str, Estimate]
    true: dict[str, float]
    realized: dict[str, float]  # of an earlier window, whose labels have come
    channels: dict[str, float]  # estimated accuracy
    checks: dict[str, CheckState]
    triggers: int


def frame_of(snapshot: Snapshot, traffic: Traffic, elapsed_s: float) -> Frame | None:
    shown = [each for each in snapshot.evaluations if each.window == _WINDOW and each.findings.estimated]
    whole = next((each for each in shown if not each.series.segment), None)
    if not whole or not (true := traffic.true_metrics(whole.end_ms - duration_ms(_WINDOW), whole.predictions)):
        return None
    return Frame(
        elapsed_s,
        drift_at(elapsed_s),
        _WINDOW,
        whole.predictions,
        whole.findings.estimated,
        true,
        realized=whole.latest_realized.metrics if whole.latest_realized else {},
        channels={each.series.value: each.findings.estimated["accuracy"].value for each in shown if each is not whole},
        checks={reading.check: reading.state for reading in snapshot.readings},
        triggers=round(sum(sample.value for sample in snapshot.samples if sample.name == "cbpe_triggers_total")),
    )
