"""The excess risk F(w) - F(w*) of the ERM, PGD and SGD on a strongly convex problem.

Each takes Fstar, or the variance V at w* when that is known; given both, it uses the better.
"""

from math import inf, sqrt

from riskcert.theory.concentration import vector_mean_error
from riskcert.theory.gradients import gradient_gap_with_variance
from riskcert.theory.hypotheses import (
    IID,
    NONNEGATIVE,
    OWN_LIPSCHITZ,
    STRONGLY_CONVEX,
    enough_rows_rule,
    require_enough_rows,
)
from riskcert.theory.optimisation import (
    HARMONIC_SGD,
    PGD,
    POLYNOMIAL_SGD,
    SLOW_DECAY,
    pgd_optimisation_error,
    sgd_optimisation_error,
    sgd_weighted_error_sum,
    step_sum_lower,
)
from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Quantity, result
from riskcert.theory.stability import erm_stability

SETTING = (IID, *STRONGLY_CONVEX, NONNEGATIVE)
WHOLE_DELTA = (*SETTING, OWN_LIPSCHITZ, f"{enough_rows_rule()}.")
HALF_DELTA = (*SETTING, OWN_LIPSCHITZ, f"{enough_rows_rule(split=2)}.")


def _variance_at_optimum(gamma: float, Fstar: float | None, V: float | None) -> float:
    return min(inf if Fstar is None else 2 * gamma * Fstar, inf if V is None else V)


def _erm_bound(
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    Fstar: float | None,
    V: float | None,
    M_loss: float | None,
    split: int = 1,
) -> Evaluation:
    """Theorem 4 at delta/split."""
    require_enough_rows(n, delta, gamma, mu, split)
    variance = _variance_at_optimum(gamma, Fstar, V)
    beta = erm_stability.formula(n=n, M=M if M_loss is None else M_loss, gamma=gamma, mu=mu).value
    B = gradient_gap_with_variance.formula(n=n, delta=delta / split, M=M, beta=beta, V=variance)
    noise = B.terms["variance"]
    R = sum(term for name, term in B.terms.items() if name != "variance")
    squared = total(noise=noise**2, cross=2 * noise * R, remainder=R**2)
    return squared.times(2 / mu).noting(beta=beta, V=variance, B=B.value)


def _transferred(erm: Evaluation, eps: float, kappa: float) -> Evaluation:
    return excess_risk_from_optimisation_error.formula(E=erm.value, eps=eps, kappa=kappa).noting(
        **erm.details, E=erm.value, eps=eps
    )


@result("theorem4", Quantity.EXCESS_RISK, *WHOLE_DELTA)
def erm_excess_risk(
    *,
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    Fstar: float | None = None,
    V: float | None = None,
    M_loss: float | None = None,
) -> Evaluation:
    """The excess risk of the ERM, by stability.

    F(wh) - F(w*) <= (2/mu) B(2 gamma Fstar)^2, where B is theorem3 at beta = lemma3
    """
    return _erm_bound(n, delta, M, gamma, mu, Fstar, V, M_loss)


@result("theorem4_printed_inputs", Quantity.EXCESS_RISK, *SETTING, f"{enough_rows_rule()}.")
def erm_excess_risk_printed_inputs(
    *, n: int, delta: float, M: float, gamma: float, mu: float, Fstar: float
) -> Evaluation:
    """Theorem 4 from the paper's looser stability and variance.

    F(wh) - F(w*) <= (2/mu) B(4 gamma Fstar)^2, where B is theorem3 at beta = lemma3_printed
    """
    return _erm_bound(n, delta, M, gamma, mu, 2 * Fstar, None, 2 * M)


@result(
    "transfer",
    Quantity.TOOL,
    *STRONGLY_CONVEX,
    "Theorem 4's event holds, and E is its value. No other bound on the ERM will do, direct included.",
)
def excess_risk_from_optimisation_error(*, E: float, eps: float, kappa: float) -> Evaluation:
    """The excess risk of every w in W at once, from its optimisation error.

    F(w) - F(w*) <= E + 2 sqrt(E eps) + kappa eps
    """
    return total(statistical=E, cross=2 * sqrt(E) * sqrt(eps), optimisation=kappa * eps)


@result("theorem5", Quantity.EXCESS_RISK, *WHOLE_DELTA, PGD)
def pgd_excess_risk(
    *,
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    T: int,
    Fstar: float | None = None,
    V: float | None = None,
    M_loss: float | None = None,
) -> Evaluation:
    """The excess risk of PGD's last iterate.

    F(w_{T+1}) - F(w*) <= transfer(theorem4, pgd_eps, gamma/mu)
    """
    erm = _erm_bound(n, delta, M, gamma, mu, Fstar, V, M_loss)
    return _transferred(erm, pgd_optimisation_error.formula(T=T, M=M, gamma=gamma, mu=mu).value, gamma / mu)


@result("theorem6", Quantity.WEIGHTED_GRADIENTS, *HALF_DELTA, POLYNOMIAL_SGD, theta=SLOW_DECAY)
def sgd_weighted_population_gradients(
    *,
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    T: int,
    eta1: float,
    theta: float,
    Fstar: float | None = None,
    V: float | None = None,
    M_loss: float | None = None,
) -> Evaluation:
    """The step-weighted average of SGD's squared population gradients.

    avg |grad F(w_t) - grad F(w*)|^2 <= 2 gamma transfer(theorem4, eps, gamma/mu),
    where eps = lemma14_projected/(eta1 lemma16_lower), and both results are taken at delta/2
    """
    erm = _erm_bound(n, delta, M, gamma, mu, Fstar, V, M_loss, split=2)
    errors = sgd_weighted_error_sum.formula(T=T, delta=delta / 2, M=M, mu=mu, eta1=eta1, theta=theta).value
    weight = eta1 * step_sum_lower.formula(T=T, theta=theta).value
    excess = _transferred(erm, errors / weight, gamma / mu)
    return excess.times(2 * gamma).noting(average_excess_risk=excess.value)


@result("theorem7", Quantity.EXCESS_RISK, *HALF_DELTA, HARMONIC_SGD)
def sgd_excess_risk(
    *,
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    T: int,
    t0: float,
    Fstar: float | None = None,
    V: float | None = None,
    M_loss: float | None = None,
) -> Evaluation:
    """The excess risk of SGD's last iterate.

    F(w_{T+1}) - F(w*) <= transfer(theorem4, lemma15, gamma/mu), both results taken at delta/2
    """
    erm = _erm_bound(n, delta, M, gamma, mu, Fstar, V, M_loss, split=2)
    eps = sgd_optimisation_error.formula(T=T, delta=delta / 2, M=M, mu=mu, t0=t0).value
    return _transferred(erm, eps, gamma / mu)


@result("direct", Quantity.EXCESS_RISK, *SETTING)
def erm_excess_risk_direct(
    *,
    n: int,
    delta: float,
    M: float,
    gamma: float,
    mu: float,
    Fstar: float | None = None,
    V: float | None = None,
) -> Evaluation:
    """The excess risk of the ERM at every n, without stability. Not in the paper.

    F(wh) - F(w*) <= gamma x^2/(2 mu^2), where x is lemma7 at sigma2 = 2 gamma Fstar
    """
    variance = _variance_at_optimum(gamma, Fstar, V)
    x = vector_mean_error.formula(n=n, delta=delta, M=M, sigma2=variance)
    noise, rest = x.terms["variance"] / mu, x.terms["range"] / mu
    squared = total(noise=noise**2, cross=2 * noise * rest, remainder=rest**2)
    return squared.times(gamma / 2).noting(V=variance, x=x.value)
