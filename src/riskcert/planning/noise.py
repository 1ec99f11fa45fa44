"""The sampling noise in the objective's gradient, measured against its curvature."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import ndtri, stdtrit

from riskcert.arrays import Floats
from riskcert.planning.thinning import chances
from riskcert.problem import Problem
from riskcert.rows import Block, Rows
from riskcert.rows.keys import stream, uniform_keys
from riskcert.stability.iterative import IterativeHessian
from riskcert.stability.step import Expansion, derivatives, dots

_SIGN_KEYS = stream(0, "signs")
_MAX_BUCKETS = 8192
_PROBES = 8


class Noise(NamedTuple):
    """Covariances of the mean gradient in the basis `hessian.directions`, where they are the fit's too.

    Attributes:
        plain: the sandwich formula.
        cautious: at least that in every direction, and fit for intervals.
        design_effect: how many times the grouping of rows multiplies the noise.
        optimism: the rise in the mean loss when each row is scored by the fit without it.
    """

    plain: Floats
    cautious: Floats
    design_effect: float
    optimism: float


def count_groups(rows: Rows) -> int:
    """Groups are numbered from 0; without groups this is 0."""
    return rows.reduce(
        lambda block: 0 if block.groups is None else int(block.groups.max(initial=-1)) + 1, max
    )


def _signs(block: Block, probe: int = 0) -> Floats:
    return np.where(uniform_keys(_SIGN_KEYS ^ (probe << 40), block.units) < 0.5, -1.0, 1.0)


def _larger(first: Floats, second: Floats) -> Floats:
    """A matrix that is at least as large as either in every direction."""
    values, vectors = np.linalg.eigh(second - first)
    return np.asarray(first + (vectors * np.maximum(values, 0)) @ vectors.T)


def _whitened(expansion: Expansion, gradients: Floats) -> Floats:
    directions = expansion.hessian.directions
    return np.asarray(gradients.reshape(-1, directions[0].size) @ directions.reshape(len(directions), -1).T)


def _between_groups(problem: Problem, expansion: Expansion, groups: int) -> Floats:
    """Very many groups share buckets under random signs, which keeps the sum unbiased and small."""
    buckets = min(groups, _MAX_BUCKETS)

    def sums(block: Block) -> Floats:
        weight = block.weight * _signs(block)
        slopes = expansion.loss.evaluate(block.scores(expansion.params), block.target).slopes * weight
        bucket, d = block.units % buckets, block.matrix.shape[1]
        out: Floats = np.bincount(bucket, weight, buckets)[:, None, None] * expansion.pull
        for score, factors in enumerate(slopes):
            summing = scipy.sparse.coo_array(
                (factors, (bucket, block.index)), (buckets, block.matrix.shape[0])
            )
            total = summing @ block.matrix
            out[:, score, :d] += total.toarray() if block.sparse else total
            out[:, score, d:] += np.bincount(bucket, factors, buckets)[:, None]
        return out

    gradients = _whitened(expansion, problem.rows.reduce(sums) / expansion.total_weight)
    return np.asarray(gradients.T @ gradients)


def measure_noise(problem: Problem, expansion: Expansion, rows: Rows) -> Noise:
    """`expansion` and `rows` are those of the problem, or of a thinned copy."""
    loss, centre = expansion.loss, expansion.hessian.coordinates.centre

    def sums(block: Block) -> tuple[Floats, Floats, Floats, Floats]:
        at, steps, share = derivatives(block), expansion.steps(block), block.weight / expansion.total_weight
        chance = chances(block)
        squares = share**2 * chance
        # A fit hides the residuals of the rows that it leans on, so take each from the fit without the row.
        # A direction that rests on m rows needs Student's quantile too, and their leverage is about 1/m.
        own = np.minimum(np.einsum("jln,ljn->n", steps.leverage, steps.curvature) * chance, 1)
        values, honest, _ = loss.evaluate(block.columns["scores"] + steps.shift * chance, block.target)
        totals = (
            squares,
            dots(honest, honest) * squares,
            np.trace(steps.curvature),
            (values - at.values) * share,
        )
        return (
            block.gram(at.slopes[:, None] * at.slopes * squares, centre),
            block.gram(honest[:, None] * honest * squares * (1 + 3 * own), centre),
            block.weighted_sum(at.slopes * squares),
            np.sum(totals, axis=1),
        )

    plain, honest, gradient, (squares, variance, curvature, optimism) = rows.reduce(sums)
    # Each row's gradient is its loss's plus the penalty's, and those sum to zero at the fit.
    mean, pull = _whitened(expansion, np.stack([gradient, expansion.pull]))
    centring = np.outer(mean, pull) + np.outer(pull, mean) + squares * np.outer(pull, pull)
    plain = expansion.hessian.whiten(plain) + centring
    # The inverse Hessian at the average noise: all that a direction with few rows, or none, can go by.
    dispersion = max(variance / max(curvature, squares), squares if loss.kind == "margin" else 0.0)
    cautious = _larger(dispersion * np.eye(len(plain)), expansion.hessian.whiten(honest) + centring)
    if not (groups := count_groups(problem.rows)):
        return Noise(plain, cautious, 1.0, float(optimism))
    grouped = _between_groups(problem, expansion, groups)
    spare = max(groups - len(plain), groups / 4, 1)
    few_groups = groups / spare * (stdtrit(spare, 0.975) / ndtri(0.975)) ** 2
    effect = np.trace(grouped) / np.trace(plain) if np.trace(plain) > 0 else 1.0
    return Noise(grouped, _larger(cautious, few_groups * grouped), float(effect), float(effect * optimism))


def probed_trace(problem: Problem, best: Floats) -> float:
    """The trace of `Noise.plain` without the matrix: a sum of the units' gradients under random signs has it
    as its mean square."""
    hessian, pull = IterativeHessian.at(problem, best), problem.alpha * problem.penalised * best

    def signed_sums(block: Block) -> Floats:
        weights = [block.weight * _signs(block, probe) for probe in range(_PROBES)]
        slopes = derivatives(block).slopes
        return np.stack([block.weighted_sum(slopes * weight) + weight.sum() * pull for weight in weights])

    probes = hessian.problem.rows.reduce(signed_sums) / problem.rows.total_weight
    return math.fsum(map(np.vdot, probes, hessian.solve(probes, tolerance=0.02))) / _PROBES
