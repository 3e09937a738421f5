"""The one number that is followed for each row: a class's probability or decision score, or a regressor's output."""

from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any

import numpy as np

from core.bins import Floats, Ints
from core.errors import InputError
from monitor.spline_calibrator import SplineCalibrator
from monitor.xray.tables import plain

_METHODS = {"predict_proba": "Probability of", "decision_function": "Decision score for", "predict": "Prediction"}


class Response:
    def __init__(
        self,
        model: Any,
        first_row: Any,
        name: Hashable | None,
        index: int | None,
        calibrator: SplineCalibrator | None,
        batch_size: int,
    ) -> None:
        self._model, self._method = model, _method_of(model)
        self._calibrator, self._batch_size = calibrator, batch_size
        self.is_probability = self._method == "predict_proba"
        self._outputs = self._named_outputs(self._call(first_row).shape[1])
        self._index = _chosen(self._outputs, name, index, is_classifier=self._method != "predict")
        if calibrator is not None:
            self._calibrator_order = self._order_of(calibrator)

    @property
    def label(self) -> str:
        kind = _METHODS[self._method] if self._calibrator is None else "Calibrated probability of"
        noun = "of output" if self._method == "predict" else "class"
        return kind if len(self._outputs) == 1 else f"{kind} {noun} {self._outputs[self._index]!r}"

    def of(self, count: int, rows_numbered: Callable[[Ints], Any]) -> Floats:
        """For so many rows, which are made and predicted a batch at a time."""
        responses = np.empty(count)
        for start in range(0, count, self._batch_size):
            stop = min(start + self._batch_size, count)
            responses[start:stop] = self._of_batch(rows_numbered(np.arange(start, stop)))
        return responses

    def _of_batch(self, rows: Any) -> Floats:
        outputs = self._call(rows)
        if self._calibrator is None:
            return outputs[:, self._index]
        order = self._calibrator_order
        return self._calibrator.predict_proba(outputs[:, order])[:, order.index(self._index)]

    def _call(self, rows: Any) -> Floats:
        try:
            outputs = np.asarray(getattr(self._model, self._method)(rows), dtype=np.float64)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"the model's {self._method} failed with {type(error).__name__}: {cause}") from error
        if outputs.ndim not in (1, 2) or len(outputs) != len(rows):
            raise InputError(f"the model's {self._method} gave shape {outputs.shape} for {len(rows)} row(s)")
        if not np.isfinite(outputs).all():
            raise InputError(f"the model's {self._method} gave {outputs[~np.isfinite(outputs)][0]}")
        outputs = outputs.reshape(len(rows), -1)
        if outputs.shape[1] == 1 and self._method != "predict":  # a binary model may score only its second class
            return np.hstack([1 - outputs if self.is_probability else -outputs, outputs])
        return outputs

    def _named_outputs(self, count: int) -> list[Any]:
        outputs = [plain(each) for each in getattr(self._model, "classes_", range(count))]
        if len(outputs) != count:
            raise InputError(f"the model's {self._method} does not give a score for each of its classes {outputs}")
        return outputs

    def _order_of(self, calibrator: SplineCalibrator) -> list[int]:
        """The model's column for each of the calibrator's."""
        if not hasattr(calibrator, "calibrator_"):
            raise InputError("calibrator must be a fitted SplineCalibrator")
        if not self.is_probability:
            raise InputError("a calibrator needs a classifier that has predict_proba")
        classes = calibrator.classes_.tolist()
        if set(classes) != set(self._outputs):
            raise InputError(f"the calibrator was fitted on the classes {classes}, and the model on {self._outputs}")
        return [self._outputs.index(label) for label in classes]


def _method_of(model: Any) -> str:
    method = next((name for name in _METHODS if hasattr(model, name)), None)
    if method is None:
        raise InputError(
            f"model must have predict_proba, decision_function or predict; {type(model).__name__} has none"
        )
    if method == "predict" and hasattr(model, "classes_"):
        raise InputError("this classifier gives only labels: it needs predict_proba or decision_function")
    return method


def _chosen(outputs: list[Any], name: Hashable | None, index: int | None, is_classifier: bool) -> int:
    if name is not None:
        if index is not None:
            raise InputError("give pred_col_name or pred_col_index, not both")
        if not is_classifier:
            raise InputError("pred_col_name names a class, and this model is a regressor")
        if name not in outputs:
            raise InputError(f"pred_col_name={name!r} is not among the model's classes {outputs}")
        return outputs.index(name)
    if index is not None:
        if not isinstance(index, Integral) or not 0 <= index < len(outputs):
            raise InputError(f"pred_col_index must be from 0 to {len(outputs) - 1}, not {index!r}")
        return int(index)
    if is_classifier and len(outputs) > 2:
        raise InputError(f"say which of the classes {outputs} to follow, with pred_col_name=")
    if not is_classifier and len(outputs) > 1:
        raise InputError(f"say which of the model's {len(outputs)} outputs to follow, with pred_col_index=")
    return len(outputs) - 1
