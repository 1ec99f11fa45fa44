"""How gradients generalise. The gap is |grad F(A(S)) - grad F_S(A(S))|, and k = ceil(log2 n)."""

from math import e, log, sqrt

from riskcert.errors import InputError
from riskcert.theory.arguments import Argument
from riskcert.theory.concentration import levels
from riskcert.theory.hypotheses import SMOOTH, STABLE, enough_rows_rule, require_enough_rows
from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Kind, Quantity, require_sample, result

POLYAK_LOJASIEWICZ = (
    SMOOTH,
    "F is mu-PL with a unique minimiser w*, and |grad F(w)| >= mu |w - w*| (true when W = R^d).",
    f"{enough_rows_rule()} (checked when gamma and mu are given).",
)
STRONG_GROWTH = "E|grad f(w;Z)|^2 <= rho |grad F(w)|^2 for every w."


@result("theorem2", Quantity.GRADIENT_GAP, *STABLE)
def gradient_gap(*, n: int, delta: float, M: float, beta: float) -> Evaluation:
    """The gradient gap of a stable algorithm.

    gap <= 2 beta + 4M (1 + e sqrt(2L))/sqrt n + 8 * 2^(1/4) (sqrt2 + 1) sqrt(e) beta k L,
    where L = log(e/delta) and k = ceil(log2 n)
    """
    L = 1 - log(delta)
    return total(
        bias=2 * beta,
        sampling=4 * M * (1 + e * sqrt(2 * L)) / sqrt(n),
        stability=8 * 2**0.25 * (sqrt(2) + 1) * sqrt(e) * beta * levels(n) * L,
    )


@result("theorem2_literal_proof", Quantity.GRADIENT_GAP, *STABLE)
def gradient_gap_literal_proof(*, n: int, delta: float, M: float, beta: float) -> Evaluation:
    """Theorem 2 with the constant that its printed proof gives.

    gap <= theorem2 + 4 (e - 1) M/sqrt n
    """
    printed = gradient_gap.formula(n=n, delta=delta, M=M, beta=beta)
    return total(**printed.terms, markov=4 * (e - 1) * M / sqrt(n))


@result("R", Quantity.TOOL, kind=Kind.FIGURE)
def gradient_gap_remainder(*, n: int, delta: float, M: float, beta: float) -> Evaluation:
    """The part of Theorem 3 that is free of the variance.

    R = beta sqrt((1/2 + 32 n log(3/delta)) l/n) + M l/n + sqrt(e) beta k (16 * 2^(3/4) Le + 32 sqrt Le),
    where l = log(6/delta), Le = log(3e/delta) and k = ceil(log2 n)
    """
    l, l3 = log(6 / delta), log(3 / delta)
    Le = 1 + l3
    return total(
        variance_shift=beta * sqrt((0.5 / n + 32 * l3) * l),
        range=M * l / n,
        stability=sqrt(e) * beta * levels(n) * (16 * 2**0.75 * Le + 32 * sqrt(Le)),
    )


@result(
    "theorem3",
    Quantity.GRADIENT_GAP,
    *STABLE,
    "V bounds the population mean of |grad f(A(S);Z)|^2. A sample average does not; M^2 always does.",
    V=Argument("upper bound on E|grad f(A(S);Z)|^2"),
)
def gradient_gap_with_variance(*, n: int, delta: float, M: float, beta: float, V: float) -> Evaluation:
    """The gradient gap, with the gradients' variance in place of their range.

    gap <= B(V) = 2 sqrt(V log(6/delta)/n) + R
    """
    remainder = gradient_gap_remainder.formula(n=n, delta=delta, M=M, beta=beta)
    return total(variance=2 * sqrt(V * log(6 / delta) / n), **remainder.terms)


@result("remark4", Quantity.GRADIENT_GAP, *STABLE, SMOOTH)
def gradient_gap_near_optimum(
    *, n: int, delta: float, M: float, beta: float, V: float, gamma: float, D: float
) -> Evaluation:
    """The gradient gap, from the variance at w* and the distance to it.

    gap <= B(V) + 2 gamma D sqrt(log(6/delta)/n), where B is theorem3
    """
    at_optimum = gradient_gap_with_variance.formula(n=n, delta=delta, M=M, beta=beta, V=V)
    return total(**at_optimum.terms, distance=2 * gamma * D * sqrt(log(6 / delta) / n))


@result("lemma1", Quantity.GRADIENT_GAP, *STABLE, *POLYAK_LOJASIEWICZ)
def gradient_gap_under_pl(
    *,
    n: int,
    delta: float,
    M: float,
    beta: float,
    V: float,
    g: float,
    gamma: float | None = None,
    mu: float | None = None,
) -> Evaluation:
    """The gradient gap under the PL condition.

    gap <= g + 2 B(V), where B is theorem3
    """
    if gamma is not None and mu is not None:
        require_enough_rows(n, delta, gamma, mu)
    elif gamma is not None or mu is not None:
        raise InputError(
            "lemma1 checks n from gamma and mu together: give both (0 < mu <= gamma) or neither."
        )
    B = gradient_gap_with_variance.formula(n=n, delta=delta, M=M, beta=beta, V=V)
    return total(empirical_gradient=g, **B.times(2).terms)


@result("remark5", Quantity.EXCESS_RISK, *STABLE, *POLYAK_LOJASIEWICZ)
def excess_risk_under_pl(
    *, n: int, delta: float, M: float, beta: float, V: float, g: float, mu: float, gamma: float | None = None
) -> Evaluation:
    """The excess risk of any stable algorithm under the PL condition.

    F(A(S)) - F(w*) <= (2/mu) (g + B(V))^2, where B is theorem3
    """
    if gamma is not None:
        require_enough_rows(n, delta, gamma, mu)
    B = gradient_gap_with_variance.formula(n=n, delta=delta, M=M, beta=beta, V=V).value
    return total(empirical_gradient=g**2, cross=2 * g * B, sampling=B**2).times(2 / mu).noting(B=B)


@result("lemma2", Quantity.POPULATION_GRADIENT, *STABLE, STRONG_GROWTH)
def population_gradient_under_growth(
    *, n: int, delta: float, M: float, beta: float, rho: float, eta: float, g: float
) -> Evaluation:
    """The population gradient under strong growth.

    |grad F(A(S))| <= (1 + eta)(g + R) + ((1 + eta)^2/eta) rho M log(6/delta)/n
    """
    R = gradient_gap_remainder.formula(n=n, delta=delta, M=M, beta=beta).value
    growth = (1 + 1 / eta) * rho * M * log(6 / delta) / n
    return total(empirical_gradient=g, remainder=R, growth=growth).times(1 + eta)


@result("lemma2_large_n", Quantity.POPULATION_GRADIENT, *STABLE, STRONG_GROWTH, "n > 4 rho log(6/delta).")
def population_gradient_under_growth_large_n(
    *, n: int, delta: float, M: float, beta: float, rho: float, g: float
) -> Evaluation:
    """Lemma 2 without its free parameter, once n is large.

    |grad F(A(S))| <= (g + R)/(1 - 2 sqrt(rho log(6/delta)/n))
    """
    threshold = 4 * rho * log(6 / delta)
    require_sample(n, int(threshold) + 1, "n > 4 rho log(6/delta)")
    R = gradient_gap_remainder.formula(n=n, delta=delta, M=M, beta=beta).value
    return total(empirical_gradient=g, remainder=R).times(1 / (1 - sqrt(threshold / n)))
