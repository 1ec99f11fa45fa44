import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from riskcert import LinearClassifier, LinearRegressor
from riskcert.planning.choice import ALPHA_GRID
from riskcert.planning.estimates import estimate


def estimates(model, X, y, weight=None, groups=None):
    fit = model.fit(X, y, weight).linear_model()
    return estimate(fit.problem(X, y, weight, groups), fit.params, fit.params)


def standard_error(result, row):
    return np.linalg.norm(result.standard_error.directions @ np.append(row, 1))


def sandwich(model, X, y, weight):
    Z, pull = np.column_stack([X, np.ones(len(y))]), model.alpha * np.append(model.coef_, 0)
    p, share = model.predict_proba(X)[:, 1], weight / weight.sum()
    hessian = (Z.T * share * p * (1 - p)) @ Z + model.alpha * np.diag([1] * X.shape[1] + [0])
    gradients = share[:, None] * (Z * (p - y)[:, None] + pull)
    return np.trace(np.linalg.solve(hessian, gradients.T @ gradients)) / 2


@pytest.mark.parametrize(("n", "alpha", "tolerance"), [(500, 0.1, 0.005), (300_000, 1e-7, 0.05)])
def test_excess_risk_is_the_sandwich_trace_even_with_rare_columns(n, alpha, tolerance):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((n, 3)), np.arange(n)[:, None] // 10 == np.arange(5)])
    y, weight = X[:, 0] + rng.logistic(size=n) > 0, rng.uniform(0, 2, n)
    model = LinearClassifier(alpha=alpha)
    assert estimates(model, X, y, weight).excess_risk == pytest.approx(
        sandwich(model, X, y, weight), tolerance
    )


@pytest.mark.parametrize("n", [300, 20_000])
def test_copies_within_a_group_are_not_extra_rows(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    y = np.digitize(X[:, 0] + rng.logistic(size=n), [-1, 1])
    copies = estimates(LinearClassifier(), np.tile(X, (4, 1)), np.tile(y, 4), groups=np.tile(np.arange(n), 4))
    assert copies.excess_risk == pytest.approx(estimates(LinearClassifier(), X, y).excess_risk, 0.05)


def test_empty_columns_take_the_wide_path_to_the_same_estimate():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 40))
    y = X[:, 0] + rng.logistic(size=2000) > 0
    wide = estimates(LinearClassifier(), scipy.sparse.hstack([X, scipy.sparse.csr_array((2000, 10**4))]), y)
    assert wide.excess_risk == pytest.approx(estimates(LinearClassifier(), X, y).excess_risk, 0.25)
    assert wide.standard_error is None and "fewer columns" in wide.reason


@pytest.mark.parametrize(("n", "alpha"), [(20_000, 0.5), (200_000, 0.03)])
def test_penalty_cost_matches_ridge_in_closed_form(n, alpha):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    result = estimates(LinearRegressor(alpha=alpha), X, X.sum(axis=1) + rng.standard_normal(n))
    assert result.penalty_cost == pytest.approx(2 * (alpha / (1 + alpha)) ** 2, 0.08)


@pytest.mark.parametrize("classify", [True, False])
def test_intervals_cover_a_rare_subgroup(classify):
    rng = np.random.default_rng(0)

    def draw(n):
        X = np.column_stack([rng.standard_normal(n), rng.random(n) < 0.015])
        if classify:
            return X, rng.random(n) < expit(X @ [1, 2])
        return X, X @ [1, 2] + rng.standard_normal(n) * (1 + 3 * X[:, 1])

    model = LinearClassifier() if classify else LinearRegressor()
    best, hits = model.fit(*draw(10**6)).linear_model().params, []
    for _ in range(600):
        result = estimates(model, *draw(300))
        errors = (result.standard_error.centre - best)[0] @ [[0, 0], [1, 0], [1, 1]]
        hits.append(np.abs(errors) <= [1.96 * standard_error(result, row) for row in ([0, 1], [0, 0])])
    rare, common = np.mean(hits, axis=0)
    assert rare >= 0.9 and 0.92 <= common <= 0.985


def test_an_unseen_level_is_wide():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(1000), np.zeros(1000)])
    result = estimates(LinearClassifier(), X, X[:, 0] + rng.logistic(size=1000) > 0)
    assert standard_error(result, [0, 1]) > 10 * standard_error(result, [0, 0])


@pytest.mark.parametrize("n", [2000, 100_000])
def test_auto_takes_a_large_alpha_that_loses_little(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5))
    y = X.sum(axis=1) + rng.logistic(size=n) > 0
    model = LinearClassifier(alpha="auto").fit(X, y)
    best = LogisticRegression(C=1e6).fit(X, y)
    losses = [np.logaddexp(0, -fit.decision_function(X) * (2 * y - 1)).mean() for fit in (model, best)]
    assert model.alpha_ in ALPHA_GRID[:4] and losses[0] - losses[1] < 0.03 * (np.log(2) - losses[1])


def test_auto_keeps_a_nearly_exact_regression_exact():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 3))
    y = X.sum(axis=1) + 0.01 * rng.standard_normal(500)
    assert np.std(LinearRegressor(alpha="auto").fit(X, y).predict(X) - y) < 0.011
