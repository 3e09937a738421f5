from core.checks.reading import CheckState, Reading
from core.evaluation import Evaluation
from core.series import Series


def reading(state="firing", check="accuracy", version="v1", retrain=True, since_ms=0, **fields):
    known = {"is_firing": state == "firing", "value": 0.7 if state == "firing" else 0.9, "floor": 0.8}
    evaluation = Evaluation("m", Series(version), "5m", 300_000, 1000, calibrator=4)
    about = "m", version, check, "estimated_accuracy", "critical", retrain, CheckState(state), "why"
    return Reading(*about, since_ms=since_ms, evaluation=evaluation, **known | fields)
