"""ml_insights' ModelXRay on the pickled (model, array) in WORK. Its grids and curves are pickled to RESULTS."""

import json
import pickle
import sys
import time
from pathlib import Path

from ml_insights import ModelXRay
from sklearn.base import is_classifier


def main(work_path: str, results_path: str) -> None:
    model, data = pickle.loads(Path(work_path).read_bytes())
    if is_classifier(model):
        model._estimator_type = "classifier"  # scikit-learn no longer sets this, and without it labels are traced
    started = time.perf_counter()
    results = ModelXRay(model, data).results
    seconds = time.perf_counter() - started
    Path(results_path).write_bytes(pickle.dumps(results))
    print(json.dumps({"curves_s": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
