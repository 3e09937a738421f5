"""What the reading thread last published. It is immutable, so any thread may read it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from core.checks.reading import Reading
from core.evaluation import Evaluation
from core.labels.diagnosis import Diagnosis
from monitor.running.health import Sample


@dataclass(frozen=True, eq=False)
class Snapshot:
    evaluations: tuple[Evaluation, ...] = ()
    samples: tuple[Sample, ...] = ()
    diagnoses: Mapping[str, Diagnosis] = field(default_factory=dict)  # of each model's labels
    readings: tuple[Reading, ...] = ()
    taken_s: float = field(default_factory=time.monotonic)
    is_ready: bool = False
