"""The losses and the objective in plain NumPy, and finite populations: the tests' independent truth."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
from scipy.special import expit, logsumexp, softmax

from riskcert import LinearClassifier, LinearRegressor

LOSSES = ("logistic", "squared_hinge", "squared", "huber", "softmax")


def values_and_slopes(loss, scores, y):
    """For scores of shape (n, k), and labels 0, 1, ... or numbers."""
    if loss == "softmax":
        chosen = np.eye(scores.shape[1])[y]
        return logsumexp(scores, axis=1) - (scores * chosen).sum(axis=1), softmax(scores, axis=1) - chosen
    t, sign = scores[:, 0], 2 * y - 1
    values, slopes = {
        "logistic": lambda: (np.logaddexp(0, -sign * t), -sign * expit(-sign * t)),
        "squared_hinge": lambda: (np.maximum(1 - sign * t, 0) ** 2, -2 * sign * np.maximum(1 - sign * t, 0)),
        "squared": lambda: ((t - y) ** 2 / 2, t - y),
        "huber": lambda: (scipy.special.huber(1.35, t - y), np.clip(t - y, -1.35, 1.35)),
    }[loss]()
    return values, slopes[:, None]


def estimator(loss, **options):
    kind = LinearRegressor if loss in ("squared", "huber") else LinearClassifier
    return kind("logistic" if loss == "softmax" else loss, **options)


def draw(loss, n, d, rng, signal=1.5):
    X = rng.uniform(-1, 1, (n, d))
    scores = X @ rng.normal(0, signal, (d, 3))
    if loss in ("squared", "huber"):
        return X, scores[:, 0] + 1 + rng.uniform(-2, 2, n)
    classes = 3 if loss == "softmax" else 2
    return X, (scores + np.array([0, 0.5, 0]) + rng.gumbel(size=(n, 3)))[:, :classes].argmax(axis=1)


@dataclass
class Objective:
    """Weighted mean loss + (alpha/2)|coef|^2 of parameters (k, d + 1), or (k, d) without an intercept."""

    loss: str
    X: np.ndarray
    y: np.ndarray
    alpha: float
    intercept: bool = True
    weights: np.ndarray | None = None

    def scores(self, params):
        return self.X @ params[:, : self.X.shape[1]].T + (params[:, -1] if self.intercept else 0)

    def __call__(self, params):
        """The value and the gradient."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        values, slopes = values_and_slopes(self.loss, self.scores(params), self.y)
        slopes, coef = slopes * (weights / weights.sum())[:, None], params[:, : self.X.shape[1]]
        gradient = (self.X.T @ slopes).T + self.alpha * coef
        if self.intercept:
            gradient = np.column_stack([gradient, slopes.sum(axis=0)])
        return values @ weights / weights.sum() + self.alpha / 2 * (coef**2).sum(), gradient

    def minimiser(self):
        shape = (3 if self.loss == "softmax" else 1, self.X.shape[1] + self.intercept)

        def flat(vector):
            value, gradient = self(vector.reshape(shape))
            return value, gradient.ravel()

        found = scipy.optimize.minimize(
            flat, np.zeros(shape).ravel(), jac=True, method="BFGS", options={"gtol": 1e-11}
        )
        return found.x.reshape(shape)

    def excess(self, params):
        return self(params)[0] - self(self.minimiser())[0]
