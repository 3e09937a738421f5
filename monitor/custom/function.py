"""A user's function: what it takes, and how it is called on counts."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from typing import Any, get_args

import numpy as np

from core.bins import Floats
from core.errors import InputError
from core.metrics import Tally
from monitor.custom.settings import Takes

_COUNTS = ("tp", "fp", "fn", "tn")
_SECOND_PARAMETERS: dict[str, Takes] = {
    **dict.fromkeys(("y_pred", "y2"), "decisions"),
    **dict.fromkeys(("y_score", "y_prob", "y_proba"), "probabilities"),
}


class MetricFailure(Exception):
    """The message goes on from the function's name: "raised ...", "returned ..."."""


class Function:
    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any], takes: Takes | None) -> None:
        self._function, self._arguments = function, arguments
        if takes not in (None, *get_args(Takes)):
            raise InputError(f"a function takes {', '.join(get_args(Takes))}, not {takes!r}")
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError("it is not a function with named parameters") from None
        self._counts = [name for name in _COUNTS if name in signature.parameters and name not in arguments]
        self.takes: Takes = takes or self._taken_by(signature)
        self._check(signature)

    def __call__(self, case: Floats) -> float:
        """Of one of `cases_of`. Several classes are each set against the rest, unless it can take them all at once."""
        if self.takes == "probabilities":
            return _mean([self._of_scores(*of_class) for of_class in case.transpose(1, 0, 2)])
        if self.takes == "decisions":
            actual, predicted = np.divmod(np.arange(case.size), len(case))
            return self._called(actual, predicted, sample_weight=case.flatten())
        if not self._counts:
            return self._called(case.copy())
        return _mean([self._of_counts(case, scored) for scored in ([1] if len(case) == 2 else range(len(case)))])

    def _of_counts(self, confusion: Floats, scored: int) -> float:
        if len(confusion) == 2:
            tn, fp, fn, tp = confusion.flat
        else:
            tp = confusion[scored, scored]
            fp, fn = confusion[:, scored].sum() - tp, confusion[scored].sum() - tp
            tn = max(confusion.sum() - tp - fp - fn, np.float64(0))
        counts = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        return self._called(**{name: counts[name] for name in self._counts})

    def _of_scores(self, negatives: Floats, positives: Floats, scores: Floats) -> float:
        """Each score is two rows, one of each label, weighted by how many there are."""
        used = negatives + positives > 0
        weights = np.concatenate([negatives[used], positives[used]])
        return self._called(np.repeat([0, 1], used.sum()), np.tile(scores[used], 2), sample_weight=weights)

    def _called(self, *values: Any, **named: Any) -> float:
        try:
            result = self._function(*values, **named, **self._arguments)
        except ZeroDivisionError:
            return np.nan
        except Exception as error:
            raise MetricFailure(f"raised {described(error)}") from None
        number = result[()] if isinstance(result, np.ndarray) else result
        if not isinstance(number, float | Real | np.bool_ | Decimal):
            raise MetricFailure(f"returned {type(result).__name__}, not one number")
        try:
            return float(number)
        except OverflowError:
            return np.nan

    def _taken_by(self, signature: inspect.Signature) -> Takes:
        names = [name for name in signature.parameters if name not in self._arguments]
        needed = [name for name in names if signature.parameters[name].default is inspect.Parameter.empty]
        if len(names) > 1 and names[1] in _SECOND_PARAMETERS:
            return _SECOND_PARAMETERS[names[1]]
        if self._counts or len(needed) == 1:
            return "counts"
        raise InputError(f"its parameters do not show what it takes: set `takes` to {' or '.join(get_args(Takes))}")

    def _check(self, signature: inspect.Signature) -> None:
        values, named = ["y_true", "y_pred" if self.takes == "decisions" else "y_score"], ["sample_weight"]
        if self.takes == "counts":
            values, named = [] if self._counts else ["confusion"], self._counts
        try:
            signature.bind(*values, **dict.fromkeys(named), **self._arguments)
        except TypeError as error:
            call = ", ".join([*values, *(f"{name}=..." for name in (*named, *self._arguments))])
            raise InputError(f"it cannot be called with ({call}): {error}") from None


def cases_of(tally: Tally, takes: Takes) -> Floats:
    """A stack of what the function needs: confusion matrices, or [negatives, positives, scores][class, group]."""
    if takes != "probabilities":
        return tally.confusion.reshape(-1, *tally.confusion.shape[-2:])
    stacked = np.stack(np.broadcast_arrays(tally.negatives, tally.positives, tally.scores), axis=-3)
    return stacked.reshape(-1, *stacked.shape[-3:])


def over_tally(tally: Tally, takes: Takes, evaluate: Callable[[Floats], Floats]) -> Floats:
    """Each distinct case is evaluated once, as the draws of a few rows are often the same."""
    cases = cases_of(tally, takes)
    firsts: dict[bytes, int] = {}
    places = [firsts.setdefault(case.tobytes(), index) for index, case in enumerate(cases)]
    values, distinct = np.empty(len(cases)), list(firsts.values())
    values[distinct] = evaluate(cases[distinct]) if distinct else []
    return np.where(np.isfinite(values[places]), values[places], np.nan).reshape(tally.confusion.shape[:-2])


@contextmanager
def quietly() -> Iterator[None]:
    """Some draws leave a metric undefined, and would warn of it hundreds of times."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


@contextmanager
def faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MetricFailure) as error:
        raise InputError(f"custom metric {name!r}: {error}") from None


def described(error: BaseException) -> str:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text.removesuffix(":")[:200].encode(errors="replace").decode()


def _mean(values: list[float]) -> float:
    defined = [value for value in values if abs(value) < np.inf]
    return sum(defined) / len(defined) if defined else np.nan
