"""What a certificate says, as plain frozen records."""

from dataclasses import dataclass

from riskcert.arrays import Floats


@dataclass(frozen=True)
class Domain:
    """The rows that a guarantee covers.

    Attributes:
        radius: a bound on a row's Euclidean norm, without the intercept's 1.
        target_range: the least and greatest target, for regression.
        max_weight: a bound on one unit's total weight; a unit is a group, or else a row.
        observed: which of those three, by name, were read off the rows instead of declared.
        uncovered: at most this share of the population's units lies outside; 0 when all were declared.
    """

    radius: float
    target_range: tuple[float, float] | None = None
    max_weight: float = 1.0
    observed: tuple[str, ...] = ()
    uncovered: float = 0.0


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A set of models around `centre`, shape (k, width).

    It holds centre + sum of a[j] * directions[j] + spread * b, for all a and b with |a|^2 + |b|^2 <= 1,
    where b moves the coefficients freely and moves each intercept by -(its coefficients' move) . pivot.
    Narrow problems use `directions` alone, shape (p, k, width); wide ones hold the intercepts there.
    """

    centre: Floats
    directions: Floats
    spread: float = 0.0
    pivot: Floats | None = None


@dataclass(frozen=True)
class Quality:
    """Estimates of the model's mean loss and of its accuracy or RMSE, beside the best constant prediction's.

    `source` is "cross-validated" (two folds), "held-out" or "training".
    """

    source: str
    loss: float
    score: float
    constant_loss: float
    constant_score: float


@dataclass(frozen=True, eq=False)
class Proof:
    """The outcome of one method of proof on one problem.

    Attributes:
        excess_risk: with the stated confidence, F(model) - min F is at most this; or infinity.
        scored_units: the independent units that the proof counted.
        reason: when it is infinite, why, and the remedy.
        region: holds the best model on the same event; None when nothing bounds it.
    """

    excess_risk: float
    domain: Domain
    scored_units: int
    reason: str | None = None
    region: Ellipsoid | None = None
    quality: Quality | None = None
