"""The steps of the proof in order, and how the failure probability is shared among them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificates.crossfit.bets import Bets, ladder_anchor
from riskcert.certificates.crossfit.folds import cross_fit, held_out_fold
from riskcert.certificates.crossfit.geometry import geometry_of
from riskcert.certificates.crossfit.limits import farthest_reach
from riskcert.certificates.crossfit.narrowing import narrow
from riskcert.certificates.crossfit.reach import Reach
from riskcert.certificates.crossfit.search import Budget, Search
from riskcert.certificates.crossfit.shells import Expansion
from riskcert.certificates.crossfit.transfer import transfer
from riskcert.certificates.domain import Sample
from riskcert.certificates.quality import measure_quality
from riskcert.certificates.record import Proof
from riskcert.certificates.tails import greatest_mean, least_mean
from riskcert.problem import Problem
from riskcert.solvers import minimise

_TRANSFER_SHARE, _WEIGHT_SHARE, _INTERCEPT_SHARE = 0.05, 0.05, 0.005
_METRIC_ROWS = 150_000
# Recentre on the scored rows unless the others are a negligible few.
_SHIFT_PRICE = 5000
_UNBOUNDED = (
    "The best model could not be confined: the columns' scales differ too much, or the rows are too few. "
    "Scale the columns, raise alpha, or add rows."
)


@dataclass(frozen=True, eq=False)
class Claim:
    """What is to be certified.

    Attributes:
        params: the model.
        centre: any model near the problem's minimiser; for softmax, with scores that sum to zero.
        fold_alpha: the penalty that the model was fitted with, which the fold models copy.
        held_out: the model has seen none of the rows.
        weighted: a unit's total weight can vary.
        alpha_tracks_weight: `fold_alpha` times the rows' total weight, not `fold_alpha`, was fixed in advance.
        open_columns: the rows could have had columns beyond those seen.
    """

    params: Floats
    centre: Floats
    delta: float
    fold_alpha: float
    held_out: bool = False
    weighted: bool = False
    alpha_tracks_weight: bool = False
    open_columns: bool = False


def _weight_ratios(claim: Claim, fill: float, units: int) -> tuple[float, float]:
    """Limits on a unit's mean weight over its sample mean, which is `fill` times the largest allowed."""
    if not claim.weighted:
        return 1.0, 1.0
    delta = claim.delta * _WEIGHT_SHARE / 2
    return least_mean(fill, units, delta) / fill, greatest_mean(fill, units, delta) / fill


def prepare(problem: Problem, sample: Sample, claim: Claim) -> tuple[Expansion, tuple[float, float]]:
    """The probability step: the bets, the rows ready for the search, and the limits on the mean weight."""
    scored = problem.on(sample.scored)
    domain, units = sample.domain, sample.scored_units
    weight, reach = scored.rows.total_weight, Reach(scored, domain)
    ratios = _weight_ratios(claim, weight / (units * domain.max_weight), units)
    alphas = tuple(sorted({problem.alpha * ratio for ratio in ratios}))
    if claim.alpha_tracks_weight and problem.alpha == claim.fold_alpha:
        alphas = (sample.scored_alpha(problem.alpha),)
    spent = _TRANSFER_SHARE * (not claim.held_out) + _WEIGHT_SHARE * claim.weighted + _INTERCEPT_SHARE
    delta = claim.delta * (1 - spent)
    if claim.held_out:
        folds = held_out_fold(claim.params, reach)
    else:
        strength = sample.strength(claim.fold_alpha) if claim.alpha_tracks_weight else None
        folds = cross_fit(replace(problem, alpha=claim.fold_alpha), sample, reach, delta, strength)
    bets = Bets(folds, reach, ladder_anchor(reach), weight / domain.max_weight, delta)
    centre = claim.centre
    if (sample.all_units - units) ** 2 * _SHIFT_PRICE > units:
        # A gradient left at the centre would be multiplied by the distance to every far model.
        centre = minimise(scored, centre, tolerance=1e-6).params
    # Any metric is valid, and one from a sample is nearly as tight.
    wanted = math.inf if problem.wide else max(_METRIC_ROWS, 2000 * centre.size)
    sampled = scored.rows.sample(wanted / scored.rows.n_rows)
    geometry = geometry_of(scored.on(sampled) if sampled.total_weight > 0 else scored, centre, reach)
    return Expansion(scored, centre, geometry, bets, alphas), ratios


def prove(problem: Problem, sample: Sample, claim: Claim) -> Proof:
    """Bound F(claim.params) - min F, where `problem` is on `sample.rows` and some scored row has weight."""
    units, width = sample.scored_units, problem.rows.width
    narrowed = narrow(problem, np.abs(claim.params) + np.abs(claim.centre))
    claim = replace(claim, params=narrowed.shrink(claim.params), centre=narrowed.shrink(claim.centre))
    if narrowed.kept is not None:
        sample = replace(sample, rows=narrowed.problem.rows)
    expansion, ratios = prepare(narrowed.problem, sample, claim)
    reach, geometry = expansion.bets.reach, expansion.geometry

    bound, region = expansion.without_loss(), None
    farthest = farthest_reach(expansion, bound, units, ratios, claim.delta * _INTERCEPT_SHARE)
    if geometry.least_stretch > 0 and 0 < farthest < math.inf:
        grid = Search(expansion, farthest, bound, Budget.of(reach.problem)).run()
        bound, standing = max(0.0, float(grid.bounds.max())), grid.standing()
        if standing[0].size and narrowed.kept is None:
            region = geometry.region(expansion.centre, *standing)
        elif standing[0].size:
            centre = np.zeros(problem.shape)
            centre[:, narrowed.kept] = expansion.centre
            region = Reach(problem, sample.domain).ball(centre, float(standing[2].max()))

    excess = math.inf
    if ratios[0] > 0:
        excess, alpha = bound / ratios[0], max(problem.alpha, min(expansion.alphas) / ratios[0])
        if not claim.held_out and excess < math.inf:
            excess = transfer(
                excess, claim.params - expansion.bets.mean, reach, alpha=alpha, least_ratio=ratios[0],
                dimension=units if claim.open_columns else min(width, units), delta=claim.delta * _TRANSFER_SHARE,
            )  # fmt: skip
        # No model can be further from the best than its own largest possible objective.
        ceiling = reach.largest_loss(reach.worst_arguments(claim.params))
        excess = min(
            excess, (ceiling + replace(reach.problem, alpha=alpha).penalty(claim.params)) * (1 + 1e-9)
        )
    source = "held-out" if claim.held_out else "cross-validated"
    quality = measure_quality(
        expansion.rows, problem.loss, lambda block: block.columns["held_out_scores"], source
    )
    if not excess < math.inf:
        return Proof(math.inf, sample.domain, units, _UNBOUNDED, quality=quality)
    return Proof(excess, sample.domain, units, region=region, quality=quality)
