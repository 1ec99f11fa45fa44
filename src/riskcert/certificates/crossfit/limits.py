"""A bounded set that holds the best model, so that finitely many boxes cover it (proof, step 4)."""

import math

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificates.crossfit.reach import Reach
from riskcert.certificates.crossfit.shells import Expansion
from riskcert.certificates.domain import share_beyond
from riskcert.certificates.quality import class_weights
from riskcert.certificates.tails import least_mean
from riskcert.rows import Block

_DISTANCES = 2.0 ** np.arange(-100, 200, 0.25)


def _first(works: Floats) -> float:
    return float(_DISTANCES[works.argmax()]) if works.any() else math.inf


def _intercept_limits(
    reach: Reach, units: int, ratios: tuple[float, float], delta: float
) -> tuple[float, float]:
    """Except with probability delta, each free intercept is within spread * radius * |coef| of this interval."""
    rows, loss, domain = reach.problem.rows, reach.problem.loss, reach.domain
    fill = rows.total_weight / (units * domain.max_weight)
    if loss.kind == "margin":
        # Further out, one class alone would cost more than the zero model does.
        totals = class_weights(rows, loss)
        rarest = least_mean(totals.min() / (units * domain.max_weight), units, delta / len(totals))
        zero_model = loss.evaluate(np.zeros((loss.n_scores, 1)), np.ones(1)).values[0]
        limit = _first(rarest * loss.profile(-_DISTANCES).values > zero_model * fill * ratios[1])
        return -limit, limit
    if domain.target_range is not None:
        return domain.target_range

    # Further out, the rows within the range seen would pull the intercept back harder than the rest can resist.
    def extremes(block: Block) -> Floats:
        return np.array([(-block.target).max(initial=-math.inf), block.target.max(initial=-math.inf)])

    below, high = rows.reduce(extremes, np.maximum)
    outside = share_beyond(1, units, delta / 2)
    pull = np.minimum(loss.profile(_DISTANCES).slopes, -loss.profile(-_DISTANCES).slopes)
    slack = _first((fill * ratios[0] - outside) * pull > outside * loss.lipschitz)
    return -below - slack, high + slack


def farthest_reach(
    expansion: Expansion, everywhere: float, units: int, ratios: tuple[float, float], delta: float
) -> float:
    """A bound on N(best model - centre). `everywhere` is the bound that ignores the best model's loss."""
    reach, centre, alpha = expansion.bets.reach, expansion.centre, min(expansion.alphas)
    problem, radius = reach.problem, reach.domain.radius
    if not alpha > 0:
        return math.inf
    steepest = problem.loss.lipschitz * math.hypot(radius + 1e-300, problem.rows.intercept) * ratios[1]
    norm = min(math.sqrt(2 * everywhere / alpha), steepest / alpha) * (1 + 1e-9)
    coefficients, intercept = reach.column_weights
    penalised = norm + float(np.linalg.norm(centre * problem.penalised))
    if not problem.free_intercept:
        return math.sqrt(max(coefficients, intercept)) * penalised
    ends = np.abs(np.subtract.outer(_intercept_limits(reach, units, ratios, delta), centre[:, -1])).max(
        axis=0
    )
    moves = ends + reach.spread * radius * norm
    return math.hypot(math.sqrt(coefficients) * penalised, *(math.sqrt(intercept) * moves))
