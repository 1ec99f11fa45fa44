"""How far a change of model can move any covered row's score, and how much loss that can shed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificates.domain import needs_target_range
from riskcert.certificates.record import Domain, Ellipsoid
from riskcert.problem import Problem

# Cauchy-Schwarz splits a score's change between the coefficients and the intercept; any split is valid.
# A loss that resists a far intercept only weakly needs that intercept's moves bounded more closely.
_FREE_INTERCEPT_SHARE, _STEEP_INTERCEPT_SHARE = 0.2, 0.05


def row_reach(norms: Floats, column_weights: tuple[float, float]) -> Floats:
    """A change e moves the scores of a row of this norm by at most this times N(e)."""
    coefficients, intercept = column_weights
    return np.asarray(np.sqrt(norms**2 / coefficients + (1 / intercept if intercept else 0.0)))


@dataclass(frozen=True, eq=False)
class Reach:
    """The norm N of docs/proofs/certificate.md: a change e moves a covered row's scores by at most N(e)."""

    problem: Problem
    domain: Domain

    @cached_property
    def column_weights(self) -> tuple[float, float]:
        """N(e)^2 is the first times |coefficients|^2, plus the second times |intercepts|^2."""
        problem, square = self.problem, max(self.domain.radius, 1e-30) ** 2
        if not problem.free_intercept:
            return (square + 1, square + 1) if problem.rows.intercept else (square, 0.0)
        share = _STEEP_INTERCEPT_SHARE if needs_target_range(problem) else _FREE_INTERCEPT_SHARE
        return square / (1 - share), 1 / share

    @cached_property
    def diagonal(self) -> Floats:
        rows = self.problem.rows
        return np.repeat(self.column_weights, [rows.n_features, int(rows.intercept)])

    @property
    def spread(self) -> float:
        """A change of length 1 in the scores moves a difference of two of them by at most this."""
        return 1.0 if self.problem.loss.n_scores == 1 else math.sqrt(2)

    def of(self, change: Floats) -> float:
        return math.sqrt(np.vdot(change, change * self.diagonal))

    def ball(self, centre: Floats, size: float) -> Ellipsoid:
        """The models with N(model - centre) <= size."""
        coefficients, intercept = self.column_weights
        directions = np.zeros((len(centre) if intercept else 0, *centre.shape))
        if intercept:
            directions[:, :, -1] = np.eye(len(centre)) * size / math.sqrt(intercept)
        return Ellipsoid(centre, directions, size / math.sqrt(coefficients))

    def worst_arguments(self, params: Floats) -> Floats:
        """The margin, or the two residuals, at which a covered row's loss under this model is largest."""
        d, radius = self.problem.rows.n_features, self.domain.radius
        coef, offsets = params[:, :d], params[:, d:].sum(axis=1)
        if len(params) > 1:
            worst = -math.inf
            for label in range(len(params)):
                rivals = radius * np.linalg.norm(coef - coef[label], axis=1) + offsets - offsets[label]
                worst = max(worst, np.logaddexp.reduce(np.delete(rivals, label)))
            return np.array([-worst])
        swing = radius * np.linalg.norm(coef)
        if self.problem.loss.kind == "margin":
            return np.array([-swing - abs(offsets[0])])
        low, high = self.domain.target_range or (-math.inf, math.inf)
        return np.array([min(0.0, offsets[0] - swing - high), max(0.0, offsets[0] + swing - low)])

    def drop(self, worst: Floats, distances: Floats) -> Floats:
        """The most loss that any covered row sheds when a model with these worst arguments moves so far."""
        loss, moves = self.problem.loss, self.spread * np.asarray(distances)[..., None]
        if np.isinf(worst).any():
            return np.asarray(loss.lipschitz * moves[..., 0])
        better = worst + moves if loss.kind == "margin" else np.clip(0.0, worst - moves, worst + moves)
        largest = loss.profile(worst).values
        return np.asarray((largest * (1 + 1e-12) - loss.profile(better).values).max(axis=-1))

    def largest_loss(self, worst: Floats) -> float:
        return math.inf if np.isinf(worst).any() else float(self.problem.loss.profile(worst).values.max())
