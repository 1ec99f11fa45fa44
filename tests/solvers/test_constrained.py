"""The minimiser under max_norm, against closed forms and the optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from riskcert import LinearClassifier, LinearRegressor

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 3)) * [1, 3, 0.3]
SIGNAL = X @ [1, -0.5, 2] + 1 + RNG.standard_normal(150)


def test_orthogonal_columns_shrink_along_the_free_fit():
    model = LinearRegressor(fit_intercept=False, max_norm=1).fit(np.eye(2), [3.0, 4.0])
    np.testing.assert_allclose(model.coef_, [0.6, 0.8], atol=1e-9)
    assert model.converged_ and model.gradient_norm_ < 1e-8


def test_a_slack_constraint_changes_nothing():
    free, slack = (LinearRegressor(max_norm=limit).fit(X, SIGNAL) for limit in (None, 100))
    np.testing.assert_array_equal(free.coef_, slack.coef_)


def test_it_agrees_with_a_general_solver():
    signs = np.sign(SIGNAL)
    reference = minimize(
        lambda w: np.logaddexp(0, -signs * (X @ w[:3] + w[3])).mean() + 1e-3 / 2 * w[:3] @ w[:3], np.zeros(4),
        constraints={"type": "ineq", "fun": lambda w: 0.25 - w[:3] @ w[:3]}, method="SLSQP", tol=1e-14,
    )  # fmt: skip
    model = LinearClassifier(max_norm=0.5).fit(X, signs)
    np.testing.assert_allclose(model.model_.params[0], reference.x, atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    task=st.sampled_from(["logistic", "squared_hinge", "softmax", "squared", "huber"]),
    limit=st.floats(1e-6, 0.5),
    penalize=st.booleans(),
)
def test_on_the_edge_the_gradient_points_straight_inward(task, limit, penalize):
    kind = LinearRegressor if task in ("squared", "huber") else LinearClassifier
    y = SIGNAL if kind is LinearRegressor else np.digitize(SIGNAL, [0, 2] if task == "softmax" else [0])
    loss = task.replace("softmax", "logistic")
    model = kind(loss, max_norm=limit, penalize_intercept=penalize).fit(X, y).model_
    problem = model.problem(X, y)
    normal, gradient = model.params * problem.penalised, problem.value_and_gradient(model.params)[1]
    assert np.linalg.norm(normal) == pytest.approx(limit, rel=1e-8)
    assert np.linalg.norm(normal) <= limit * (1 + 1e-14)
    np.testing.assert_allclose(gradient / np.linalg.norm(gradient), -normal / limit, atol=1e-6)
