"""PGD against Definition 5 written out in NumPy."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from riskcert import LinearClassifier, LinearRegressor, theory

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 4))
SIGNAL = X @ [1, -1, 0.5, 0] + 1 + RNG.standard_normal(200)
SIGNS = np.sign(SIGNAL)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("max_norm", [None, 0.3])
def test_iterates_follow_the_definition(layout, max_norm):
    rows = np.column_stack([X, np.ones(200)])
    gamma, w, path = (rows**2).sum(axis=1).max() / 4 + 0.05, np.zeros(5), []
    for _ in range(30):
        w = w - (0.05 * np.append(w[:4], 0) - rows.T @ (SIGNS * expit(-SIGNS * (rows @ w))) / 200) / gamma
        w[:4] *= min(1, (max_norm or np.inf) / np.linalg.norm(w[:4]))
        path.append(w)
    model = LinearClassifier(alpha=0.05, solver="pgd", n_steps=30, max_norm=max_norm, trace=True)
    trace = model.fit(layout(X), SIGNS).trace_
    np.testing.assert_allclose(trace.params[:, 0], np.array(path)[trace.steps - 1], atol=1e-13)
    assert model.n_iter_ == 30 and (np.diff(trace.values) < 0).all()


@pytest.mark.parametrize(
    ("kind", "y", "loss"),
    [
        (LinearClassifier, SIGNS, "logistic"), (LinearClassifier, SIGNS, "squared_hinge"),
        (LinearClassifier, np.digitize(SIGNAL, [0, 2]), "logistic"),
        (LinearRegressor, SIGNAL, "squared"), (LinearRegressor, SIGNAL + 100, "huber"),
    ],
)  # fmt: skip
def test_the_default_run_ends_well_under_the_statistical_error(kind, y, loss):
    solution, best = (kind(loss, solver=solver).fit(X, y).model_.solution for solver in ("pgd", "erm"))
    assert solution.converged
    assert 0 < solution.value - best.value <= 0.011 * solution.statistical_error


def test_the_error_respects_the_papers_bound_and_nearly_attains_its_rate():
    rows, y = np.eye(2) * [1, 0.01], np.ones(2)
    model = LinearRegressor(alpha=0.1, fit_intercept=False, solver="pgd", n_steps=30, trace=True).fit(rows, y)
    errors = (
        model.trace_.values
        - LinearRegressor(alpha=0.1, fit_intercept=False).fit(rows, y).model_.solution.value
    )
    M = 1 + 1.1 * np.sqrt(10)
    bounds = [theory.pgd_optimisation_error(T=T, M=M, gamma=1.1, mu=0.1).value for T in model.trace_.steps]
    assert (errors <= bounds).all()
    assert errors[-1] / errors[-2] == pytest.approx(bounds[-1] / bounds[-2], rel=0.01)


def test_too_few_steps_are_reported():
    with pytest.warns(ConvergenceWarning, match="PGD did not converge: after 2 steps.*Raise n_steps"):
        assert not LinearClassifier(solver="pgd", n_steps=2).fit(X, SIGNS).converged_


def test_unscaled_columns_are_given_up_on_quickly():
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        model = LinearRegressor(solver="pgd").fit(X * [1e5, 1, 1, 1], SIGNAL)
    assert model.n_iter_ < 2000
