"""Theorems 4, 5 and 7 for a fitted model. docs/proofs/stability.md has the proof."""

import math
from dataclasses import replace

import numpy as np

from riskcert import theory
from riskcert.arrays import Floats
from riskcert.certificates.record import Domain, Ellipsoid, Proof
from riskcert.problem import Problem
from riskcert.problem.constants import Constants, derive_constants
from riskcert.rows import Block
from riskcert.solvers import minimise

# Shares of delta: Theorem 4's, and that of each of the two steps which bound F(w*).
THEOREM_SHARE, STEP_SHARE = 0.9, 0.05
_ROUNDING = 1e-12
_OTHERWISE = "or use the default method"


def prove_by_stability(
    problem: Problem,
    params: Floats,
    domain: Domain,
    delta: float,
    solver: str = "erm",
    steps: int | None = None,
) -> Proof:
    """Bound F(params) - min F with probability 1 - delta, from i.i.d. rows inside `domain`.

    `params` may be any model, since its optimisation error on these rows is measured. `solver` and `steps`
    only name the theorem.
    """
    problem, n = replace(problem, max_norm=None), problem.rows.n_rows
    constants = derive_constants(problem, domain.radius, domain.target_range)
    if reason := _failed_hypothesis(problem, constants, domain, delta):
        theorem = {"pgd": "Theorem 5", "sgd": "Theorem 7"}.get(solver, "Theorem 4")
        run = f" ({solver.upper()}, {steps:,} steps)" if steps and solver in ("pgd", "sgd") else ""
        return Proof(math.inf, domain, n, f"{theorem}{run} {reason}")
    best, value = minimise(problem, params), problem.value_and_gradient(params)[0]
    least = best.value - best.gradient_norm**2 / (2 * constants.mu)
    error = max(value - least, 0.0) + _ROUNDING * value
    Fstar = least_risk_bound(best.value * (1 + _ROUNDING), n, constants, STEP_SHARE * delta)
    erm = theory.erm_excess_risk(n=n, delta=THEOREM_SHARE * delta, Fstar=Fstar, **constants.arguments)
    if not math.isfinite(erm.value + error):
        return Proof(math.inf, domain, n, "The bound leaves floating-point range. Rescale X and y.")
    excess = theory.excess_risk_from_optimisation_error(E=erm.value, eps=error, kappa=constants.kappa).value
    return Proof(excess, domain, n, region=_ball(problem, params, math.sqrt(2 * excess / constants.mu)))


def least_risk_bound(training_risk: float, n: int, constants: Constants, delta: float) -> float:
    """With probability 1 - 2 delta, F(w*) is at most this. `training_risk` is that of any model."""
    slope = theory.vector_mean_error(n=n, delta=delta, M=constants.M, sigma2=constants.M_loss**2).value
    at_optimum = training_risk + slope**2 / (2 * constants.mu)
    tail = constants.ceiling * math.log(1 / delta) / (2 * n)
    return min(constants.at_zero, (math.sqrt(at_optimum + tail) + math.sqrt(tail)) ** 2)


def _failed_hypothesis(problem: Problem, constants: Constants, domain: Domain, delta: float) -> str | None:
    def unevenness(block: Block) -> Floats:
        weight = block.weight
        return np.array([block.groups is not None, weight.max(initial=0), -weight.min(initial=math.inf)])

    grouped, heaviest, minus_lightest = problem.rows.reduce(unevenness, np.maximum)
    if grouped:
        return f"needs independent rows, and these come in groups. Keep one row a group, {_OTHERWISE}."
    # Weights that are equal only in this sample still change the risk.
    if not heaviest == -minus_lightest == domain.max_weight == 1:
        return f"needs rows without weights. Leave out sample_weight and class_weight, {_OTHERWISE}."
    if not problem.loss.convex or problem.loss.smoothness == math.inf:
        return (
            f"needs a convex, smooth loss, which '{problem.loss.name}' is not declared to be. Choose another."
        )
    if not constants.mu:
        return (
            "needs strong convexity in every parameter, and the intercept is not penalised. "
            f"Fit with penalize_intercept=True, {_OTHERWISE}."
        )
    if not constants.at_zero + constants.M < math.inf:
        return "needs a bounded loss and gradient, and the target has no bounds. Give target_range."
    least = theory.least_sample_size(
        delta=THEOREM_SHARE * delta, gamma=constants.gamma, mu=constants.mu
    ).value
    if problem.rows.n_rows >= least:
        return None
    if least > 2**60:
        return f"needs more rows than any table holds. Scale the columns, raise alpha, {_OTHERWISE}."
    # A pilot takes a tenth of a table, or 20 rows, and an observed domain up to four more.
    table = math.ceil((least + 24) / 0.9)
    return (
        f"needs n >= 16 (gamma/mu)^2 log(6/delta), here {math.ceil(least):,} scored rows, and there are "
        f"{problem.rows.n_rows:,}. At this alpha, with radius {domain.radius:.6g}, a table of {table:,} rows "
        f"gives a finite bound. Add rows, raise alpha, {_OTHERWISE}."
    )


def _ball(problem: Problem, centre: Floats, radius: float) -> Ellipsoid:
    k, width = problem.shape
    intercepts = np.zeros((k * problem.rows.intercept, k, width))
    intercepts[..., -1] = radius * np.eye(k)[: len(intercepts)]
    return Ellipsoid(centre, intercepts, radius, np.zeros(problem.rows.n_features))
