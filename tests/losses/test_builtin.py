import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import values_and_slopes

from riskcert import InputError
from riskcert.losses import LOGISTIC, SQUARED, SQUARED_HINGE, check_loss, choose_loss, huber, softmax

BUILT_IN = [LOGISTIC, SQUARED, SQUARED_HINGE, huber(1.35), softmax(3)]


@pytest.mark.parametrize("loss", BUILT_IN, ids=lambda loss: loss.name)
def test_values_slopes_and_hessians_match_plain_formulas(loss):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 3, (loss.n_scores, 301))
    y = rng.normal(size=301) if loss.kind == "residual" else rng.integers(max(2, loss.n_scores), size=301)
    targets = 2.0 * y - 1 if loss.kind == "margin" and loss.n_scores == 1 else y
    at = loss.evaluate(scores, targets)
    values, slopes = values_and_slopes(loss.name, scores.T, y)
    np.testing.assert_allclose(at.values, values, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(at.slopes, slopes.T, rtol=1e-12, atol=1e-14)
    for j, step in enumerate(1e-6 * np.eye(loss.n_scores)):
        ahead, behind = (values_and_slopes(loss.name, scores.T + sign * step, y)[1] for sign in (1, -1))
        np.testing.assert_allclose(loss.hessians(at, targets)[j], (ahead - behind).T / 2e-6, atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-690, 690) | st.floats(-3, 3))
def test_logistic_is_accurate_to_a_few_ulp(margin):
    with mpmath.workdps(50):
        odds = mpmath.exp(-mpmath.mpf(margin))
        exact = [mpmath.log1p(odds), -odds / (1 + odds), odds / (1 + odds) ** 2]
    np.testing.assert_allclose(
        np.ravel(LOGISTIC.profile(np.array([margin]))), np.array(exact, float), rtol=2e-15
    )


def test_extreme_scores_stay_finite():
    np.testing.assert_allclose(LOGISTIC.profile(np.array([-1e300, 1e300])).values, [1e300, 0], atol=1e-300)
    at = softmax(3).evaluate(np.array([[1e5], [-1e5], [0.0]]), np.array([1.0]))
    np.testing.assert_allclose([*at.values, *at.slopes.ravel()], [2e5, 1, -1, 0], atol=1e-300)


@pytest.mark.parametrize("loss", BUILT_IN[:4], ids=lambda loss: loss.name)
def test_declared_constants_are_attained_and_never_exceeded(loss):
    check_loss(loss)
    at = loss.profile(np.linspace(-40, 40, 8001))
    assert at.curvatures.max() == pytest.approx(loss.smoothness)
    assert np.abs(at.slopes).max() == pytest.approx(loss.lipschitz) or np.abs(at.slopes).max() >= 40


@pytest.mark.parametrize(
    ("name", "classes", "message"),
    [
        ("hinge", 2, "squared_hinge"),
        ("logistic", None, "huber"),
        ("squared_hinge", 3, "binary"),
        ("logistic", 300, "256"),
    ],
)
def test_a_wrong_loss_is_named(name, classes, message):
    with pytest.raises(InputError, match=message):
        choose_loss(name, classes)
