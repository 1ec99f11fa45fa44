"""The stakes of the probability step, and what they cost (docs/proofs/certificate.md, steps 2 and 3).

A stake is the reciprocal of a bet: small stakes cost little confidence, but need a small range of losses.
"""

import math
from dataclasses import dataclass

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificates.crossfit.minorants import EXPOSURE
from riskcert.certificates.crossfit.reach import Reach
from riskcert.certificates.domain import needs_target_range

# The squared loss refutes far models easily, so its ladder needs little of the failure probability.
_LADDER_SHARE, _STEEP_LADDER_SHARE = 0.2, 0.05
_SPLITS = 24


@dataclass(frozen=True, eq=False)
class Fold:
    """A model, and the rule for the stake on it. Nothing here has seen the fold's rows.

    Attributes:
        share: the fold's share of the scored units.
        worst: the model's worst arguments, from `Reach`.
        floor: the least stake.
        slope: the stake keeps growing at this rate once the drop has levelled off, to tame far models.
        knee: beyond this stake, it grows like a square root.
    """

    params: Floats
    share: float
    worst: Floats
    floor: float
    slope: float
    knee: float

    def stake(self, reach: Reach, distances: Floats) -> Floats:
        """The stake when the best model lies at each distance N from this one. It never falls with distance."""
        needed = reach.drop(self.worst, distances) / EXPOSURE
        growth = self.slope * distances
        growth = np.minimum(growth, np.sqrt(growth * self.knee))
        # A smooth maximum: rows would bend too sharply under a stake that is both bold and barely allowed.
        return np.asarray(self.floor * (1 + (np.maximum(needed, growth) / self.floor) ** 4) ** 0.25)


@dataclass(frozen=True, eq=False)
class Bets:
    """The two events: stakes that follow the best model, and a fixed ladder that doubles from `anchor`.

    `units` is the scored weight over the largest weight that a unit can have.
    """

    folds: tuple[Fold, ...]
    reach: Reach
    anchor: float
    units: float
    delta: float

    @property
    def mean(self) -> Floats:
        return np.asarray(sum(fold.share * fold.params for fold in self.folds))

    @property
    def _ladder_delta(self) -> float:
        return self.delta * (_STEEP_LADDER_SHARE if needs_target_range(self.reach.problem) else _LADDER_SHARE)

    def _distances(self, centre: Floats) -> Floats:
        return np.array([self.reach.of(fold.params - centre) for fold in self.folds])

    def least_stakes(self, centre: Floats, near: float, far: float) -> Floats:
        """Each fold's stake is at least this while near <= N(w - centre) <= far."""
        return np.array(
            [
                fold.stake(self.reach, np.array(max(0.0, near - distance, distance - far)))
                for fold, distance in zip(self.folds, self._distances(centre), strict=True)
            ]
        )

    def following_cost(self, centre: Floats, far: Floats) -> Floats:
        """The confidence term of the following stakes, for any w with N(w - centre) <= far."""
        limits = far[None, :, None] + self._distances(centre)[:, None, None]
        shares, mean = np.array([fold.share for fold in self.folds]), self.mean
        if len(self.folds) == 2 and shares.all():
            # The two squared distances have a known mean, so they cannot both be at their limits.
            squares = (far + self.reach.of(mean - centre)) ** 2 + shares @ self._distances(mean) ** 2
            cuts = np.linspace(0, 1, _SPLITS + 1)
            parts = np.array([cuts[1:], 1 - cuts[:-1]]) / shares[:, None]
            limits = np.minimum(limits, np.sqrt(squares[None, :, None] * parts[:, None, :]))
        stakes = np.array(
            [fold.stake(self.reach, limit) for fold, limit in zip(self.folds, limits, strict=True)]
        )
        count = len(self.folds)
        wealth = count / (self.delta - self._ladder_delta) + count - 1
        costs = (stakes * np.log(wealth * stakes / stakes.sum(axis=0))).sum(axis=0)
        return np.asarray(costs.max(axis=-1) / self.units)

    def safe_stake(self, centre: Floats, far: Floats) -> Floats:
        """A stake of at least this is allowed in every fold while N(w - centre) <= far."""
        distances = self._distances(centre)
        drops = [
            self.reach.drop(fold.worst, far + gap) for fold, gap in zip(self.folds, distances, strict=True)
        ]
        return np.asarray(np.max(drops, axis=0) / EXPOSURE)

    def rung(self, stake: Floats | float) -> tuple[Floats, Floats]:
        """The lowest rung at or above each stake, and its confidence term."""
        step = np.ceil(np.log2(np.maximum(stake / self.anchor, 1.0)))
        weight = 4 / ((step + 4) * (step + 5))
        height = self.anchor * 2**step * (1 + 1e-12)
        return height, len(self.folds) * height * np.log(1 / (self._ladder_delta * weight)) / self.units


def ladder_anchor(reach: Reach) -> float:
    """The lowest rung: a loss of ordinary size, known before any scored row is seen."""
    loss, target_range = reach.problem.loss, reach.domain.target_range
    if loss.kind == "margin":
        anchor = 2 * float(loss.profile(np.zeros(1)).values[0])
    elif target_range is None:
        anchor = loss.lipschitz**2 / loss.smoothness / 4
    else:
        anchor = float(loss.profile(np.array([(target_range[1] - target_range[0]) / 16])).values[0])
    return anchor if 1e-100 < anchor < math.inf else 1e-100
