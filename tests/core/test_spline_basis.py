import numpy as np
import pytest
from scipy.interpolate import BSpline, CubicSpline

from core.spline_basis import basis, spline

KNOTS = np.array([-3.0, -1.0, -0.9, 0.5, 4.0])
COEFFICIENTS = np.random.default_rng(0).normal(size=len(KNOTS) + 2)


def by_basis(points, knots, coefficients):
    return basis(points, knots) @ coefficients


@pytest.mark.parametrize("evaluate", [spline, by_basis])
def test_it_is_the_integral_of_a_quadratic_spline_of_the_slopes(evaluate):
    points = np.r_[np.linspace(-3, 4, 99), KNOTS]
    integral = BSpline(np.r_[-3, -3, KNOTS, 4, 4], COEFFICIENTS[1:], 2).antiderivative()
    expected = COEFFICIENTS[0] + integral(points) - integral(-3)
    assert evaluate(points, KNOTS, COEFFICIENTS) == pytest.approx(expected)


@pytest.mark.parametrize("evaluate", [spline, by_basis])
def test_it_goes_on_straight_past_the_end_knots(evaluate):
    far_low, low, high, far_high = evaluate(np.array([-13.0, -3, 4, 14]), KNOTS, COEFFICIENTS)
    assert [low - far_low, far_high - high] == pytest.approx(10 * COEFFICIENTS[[1, -1]])


def test_it_spans_the_cubic_splines_on_its_knots():
    points = np.linspace(-3, 4, 200)
    target = CubicSpline(KNOTS, [1, -2, 0, 3, 1])(points)
    design = basis(points, KNOTS)
    assert design @ np.linalg.lstsq(design, target)[0] == pytest.approx(target)
