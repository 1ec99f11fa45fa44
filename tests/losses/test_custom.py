"""A user's own loss: the numerical checks, and its journey to other processes."""

import copy
import math
import pickle
import re
from dataclasses import replace

import joblib
import numba
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert import InputError, LinearClassifier, LinearRegressor, Loss, audit, certify, lab
from riskcert.losses import LOGISTIC, SQUARED, SQUARED_HINGE, check_loss, huber


def pseudo_huber(m, scale):
    root = math.sqrt(1 + (m / scale) ** 2)
    return scale**2 * (root - 1), m / root, root**-3


def faulty(m, fault):
    """The pseudo-Huber loss, with the mistake that has this number."""
    root = math.sqrt(1 + m * m)
    value, slope, curvature = root - 1, m / root, root**-3
    if fault == 1:
        slope *= 1.01
    elif fault == 2:
        curvature = root**-2
    elif fault == 3:
        value -= 0.001
    elif fault == 4 and m > 40:
        value += 1
    elif fault == 5:
        value = math.log(math.cosh(m))
    elif fault == 6:
        value, slope, curvature = (m - 0.1) ** 2, 2 * (m - 0.1), 2.0
    elif fault == 7:
        value, slope, curvature = m**4, 4 * m**3, 12 * m * m
    return value, slope, curvature


def cauchy(m, _):
    return math.log1p(m * m), 2 * m / (1 + m * m), 2 * (1 - m * m) / (1 + m * m) ** 2


def hinge(m, _):
    return max(1 - m, 0.0), -1.0 if m < 1 else 0.0, 0.0


def exponential(m, _):
    return math.exp(-m), -math.exp(-m), math.exp(-m)


def plain_logistic(m, _):
    wrong = 1 / (1 + math.exp(m))
    return max(-m, 0.0) + math.log1p(math.exp(-abs(m))), -wrong, wrong * (1 - wrong)


PSEUDO_HUBER = Loss(
    "pseudo_huber", pseudo_huber, "residual", parameter=1.0, lipschitz=1.0, smoothness=1.0,
    unimodal_curvature=True, self_concordance=1.5,
)  # fmt: skip
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3000, 3))
Y = X @ [1.0, -2.0, 0.0] + RNG.uniform(-1, 1, 3000)


@pytest.mark.parametrize(
    "loss",
    [
        PSEUDO_HUBER,
        *(replace(loss, name="copy") for loss in (LOGISTIC, SQUARED, SQUARED_HINGE, huber(1e-3), huber(5e4))),
        replace(LOGISTIC, formula=plain_logistic),
        Loss("cauchy", cauchy, "residual", convex=False, lipschitz=1, smoothness=2),
        Loss("hinge", hinge, "margin", lipschitz=1),
        Loss("exponential", exponential, "margin", unimodal_curvature=True, self_concordance=1),
        Loss("quartic", faulty, "residual", parameter=7),
    ],
    ids=lambda loss: loss.name,
)
def test_true_declarations_pass(loss):
    assert check_loss(loss) is None


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.floats(-4, 5))
def test_the_checks_follow_the_units(power):
    scale = 10**power
    loss = replace(PSEUDO_HUBER, parameter=scale, lipschitz=scale, self_concordance=1.5 / scale)
    check_loss(loss)
    for name in ("lipschitz", "smoothness", "self_concordance"):
        with pytest.raises(InputError, match=name):
            check_loss(replace(loss, **{name: 0.99 * getattr(loss, name)}))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Loss("a", faulty, "residual", 1), "as its first derivative"),
        (Loss("a", faulty, "residual", 2), "as its second derivative"),
        (Loss("a", faulty, "residual", 3), "is negative"),
        (Loss("a", faulty, "residual", 4), "as its first derivative.* near m = (40|39.9)"),
        (Loss("a", faulty, "residual", 5, lipschitz=1), "NaN or infinity at m = -?710"),
        (Loss("a", faulty, "residual", 6), "lower than at 0"),
        (Loss("a", faulty, "residual", 7, unimodal_curvature=True), "falls and rises"),
        (Loss("a", cauchy, "residual"), "declared convex"),
        (Loss("a", hinge, "margin", smoothness=1), "second derivative.* near m = (1|0.99)"),
        (Loss("a", exponential, "margin", smoothness=100), "NaN or infinity"),
        (replace(PSEUDO_HUBER, kind="margin"), "but rises"),
        (replace(PSEUDO_HUBER, kinks=(1.0,)), "kinks"),
        (replace(huber(1.0), kinks=(1.0,)), "kinks.* near m = -1"),
        (replace(SQUARED_HINGE, self_concordance=10), "self_concordance"),
        (replace(SQUARED, lipschitz=1000), "lipschitz=1000"),
        (replace(LOGISTIC, smoothness=0.2), "smoothness=0.2, but its second derivative reaches 0.25"),
        (replace(SQUARED, smoothness=math.nan), "smoothness=nan"),
        (replace(SQUARED, kinks=[1.0]), "a tuple"),
        (replace(SQUARED, n_scores=2), "one score"),
        (replace(SQUARED, parameter="1"), "finite number"),
    ],
)
def test_mistakes_are_named(loss, message):
    with pytest.raises(InputError, match=message):
        check_loss(loss)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, _: m * m,
        lambda m: (m * m, 2 * m, 2.0),
        lambda m, _: (m * m, 2 * m),
        lambda m, _: (scipy.optimize.rosen(m), 0.0, 0.0),
        numba.njit(cauchy),
        "m * m",
    ],
)
def test_a_formula_that_cannot_be_compiled(formula):
    with pytest.raises(InputError, match="Write it as a plain function"):
        LinearRegressor(Loss("mine", formula, "residual")).fit(X, Y)


def test_fitting_runs_the_checks():
    with pytest.raises(InputError, match=r"smoothness=0\.2"):
        LinearClassifier(replace(LOGISTIC, smoothness=0.2)).fit(X, Y > 0)


def test_copies_share_the_compiled_formula():
    loss = Loss("mine", lambda m, _: (m * m, 2 * m, 2.0), "residual")
    assert pickle.loads(pickle.dumps(loss)) == copy.deepcopy(loss) == loss
    assert pickle.loads(pickle.dumps(LOGISTIC)) == LOGISTIC


def test_a_worker_compiles_once():
    def address(loss):
        import os

        return os.getpid(), loss.compiled.address

    loss = Loss("mine", lambda m, _: (m * m, 2 * m, 2.0), "residual")
    seen = set(joblib.Parallel(2, batch_size=1)(joblib.delayed(address)(loss) for _ in range(8)))
    assert len(seen) == len({process for process, _ in seen})


@pytest.mark.parametrize(("solver", "tolerance"), [("erm", 1e-6), ("pgd", 1e-2), ("sgd", 5e-2)])
def test_every_solver_reaches_scipys_optimum(solver, tolerance):
    def objective(w):
        return np.mean(np.hypot(1, X @ w[:3] + w[3] - Y)) + 0.05 * w[:3] @ w[:3]

    expected = scipy.optimize.minimize(objective, np.zeros(4), jac="3-point", tol=1e-10).x
    model = LinearRegressor(PSEUDO_HUBER, alpha=0.1, solver=solver).fit(X, Y)
    np.testing.assert_allclose([*model.coef_, model.intercept_], expected, atol=tolerance)


def test_a_missing_property_is_named():
    with pytest.raises(InputError, match="'convex'"):
        LinearRegressor(Loss("cauchy", cauchy, "residual", convex=False, smoothness=2)).fit(X, Y)
    with pytest.raises(InputError, match="'smoothness'"):
        LinearClassifier(Loss("hinge", hinge, "margin", lipschitz=1), solver="pgd").fit(X, Y > 0)


def test_the_audit_brackets_a_refit():
    model = LinearRegressor(PSEUDO_HUBER, alpha=0.1).fit(X[:200], Y[:200])
    result = audit(model, X[:200], Y[:200])
    refit = LinearRegressor(PSEUDO_HUBER, alpha=0.1).fit(X[1:200], Y[1:200]).predict(X[:1])[0]
    assert abs(refit - result.loo_scores[0]) - 1e-7 <= result.loo_error[0] < 0.01


@pytest.mark.parametrize("method", ["crossfit", "stability"])
def test_a_rewritten_loss_gets_the_builtin_certificate(method):
    bounds = [
        certify(
            LinearClassifier(loss, alpha=10, penalize_intercept=True).fit(X, Y > 0),
            X,
            Y > 0,
            radius=2,
            method=method,
        ).excess_risk
        for loss in (replace(LOGISTIC, name="mine", formula=plain_logistic), "logistic")
    ]
    assert bounds[0] == pytest.approx(bounds[1], rel=0.2)
    assert bounds[0] < math.inf


def test_a_certificate_needs_its_properties():
    result = certify(LinearRegressor(PSEUDO_HUBER, alpha=0.1).fit(X, Y), X, Y, radius=2, target_range=(-4, 4))
    assert result.estimate < result.excess_risk < 100 * result.estimate
    with pytest.raises(InputError, match="'unimodal_curvature'"):
        certify(LinearRegressor(replace(PSEUDO_HUBER, unimodal_curvature=False)).fit(X, Y), X, Y)


def test_a_lab_experiment():
    def study(loss):
        return lab.stability(lab.logistic_population(loss), sizes=(32, 64, 128), trials=8)

    numbers = re.compile(r"\d\.\d\d")
    mine, builtin = (
        numbers.findall(repr(study(loss))) for loss in (replace(LOGISTIC, formula=plain_logistic), LOGISTIC)
    )
    assert mine == builtin != []
