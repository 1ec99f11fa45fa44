"""A fitted linear model with the objective it was fitted for: what every answer starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.api.inputs import as_matrix, make_rows, refuse_non_finite
from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.losses import Loss
from riskcert.problem import Problem
from riskcert.rows import MemoryRows
from riskcert.solvers import Solution


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Coefficients, and the objective: weighted mean loss + (alpha/2)|coef|^2.

    Attributes:
        params: shape (k, features + 1), the intercept last; without one, (k, features).
        classes: the sorted labels, or None for regression.
        alpha_choices: how many objectives, all fixed in advance, this one was chosen from by looking at
            the training rows. A certificate divides its failure probability among them.
        alpha_tracks_weight: alpha is a constant over the total weight, as in libraries that sum the loss.
        fitted_with_weights: the fit was given sample weights.
        seen_rows: how the objective or the features depend on the training rows, if they do in a way that
            only held-out rows can certify.
        transformer: the fitted TableTransformer that makes X, if there is one.
        preprocess: steps that turn the caller's data into X, for a pipeline.
    """

    params: Floats
    loss: Loss
    alpha: float
    fit_intercept: bool = True
    penalize_intercept: bool = False
    classes: Any = None
    class_weight: Mapping[Any, float] | None = None
    max_norm: float | None = None
    solver: str = "erm"
    solution: Solution | None = None
    alpha_choices: int = 1
    alpha_tracks_weight: bool = False
    fitted_with_weights: bool = False
    seen_rows: str | None = None
    feature_names: tuple[str, ...] | None = None
    transformer: Any = None
    preprocess: Any = None

    @property
    def n_features(self) -> int:
        return int(self.params.shape[1]) - self.fit_intercept

    @property
    def coef(self) -> Floats:
        return self.params[:, : self.n_features]

    @property
    def intercept(self) -> Floats:
        return self.params[:, -1] if self.fit_intercept else np.zeros(len(self.params))

    def features(self, X: Any) -> Any:
        """The caller's data as the matrix that the coefficients multiply."""
        X = X if self.preprocess is None else self.preprocess(X)
        names = tuple(getattr(X, "columns", ()))
        if names and self.feature_names and names != self.feature_names:
            raise InputError(
                f"X has the columns {list(names)}; give {list(self.feature_names)}, in that order."
            )
        shape = X.shape if hasattr(X, "shape") else as_matrix(X).shape
        if len(shape) == 2 and shape[1] != self.n_features:
            raise InputError(f"X has {shape[1]} features, but the model is expecting {self.n_features}.")
        return X

    def problem(self, features: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Problem:
        """The model's objective on the result of `features`."""
        rows = make_rows(
            features, y, classes=self.classes, intercept=self.fit_intercept, n_scores=self.loss.n_scores,
            sample_weight=sample_weight, class_weight=self.class_weight, groups=groups,
        )  # fmt: skip
        return Problem(rows, self.loss, self.alpha, self.penalize_intercept, self.max_norm)

    def new_rows(self, X: Any) -> MemoryRows:
        """Rows to predict for, from the caller's data."""
        matrix = as_matrix(self.features(X))
        refuse_non_finite("X", matrix)
        return MemoryRows.of(
            matrix, np.zeros(matrix.shape[0]), intercept=self.fit_intercept, n_scores=len(self.params)
        )

    def scores(self, X: Any) -> Floats:
        """Shape (n,), or (n, k) for three or more classes."""
        return user_shape(self.new_rows(X).gather(lambda block: block.scores(self.params)))

    def decide(self, scores: Floats) -> Any:
        """The predictions that these scores stand for."""
        if self.classes is None:
            return scores
        return self.classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]


def user_shape(per_score: Floats) -> Floats:
    """(k, n) as callers expect it: (n,) for one score, else (n, k)."""
    return per_score[0] if len(per_score) == 1 else per_score.T


def class_probabilities(scores: Floats) -> Floats:
    """The logistic model's probabilities, shape (n, classes)."""
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
