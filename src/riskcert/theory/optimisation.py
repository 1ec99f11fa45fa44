"""How near PGD and SGD come to the ERM wh on a fixed sample, where eps(w) = F_S(w) - F_S(wh).

For SGD the probability is over the indices, which are drawn uniformly with replacement.
"""

from math import exp, expm1, log, log1p

from riskcert.theory.arguments import Argument, positive
from riskcert.theory.hypotheses import STRONGLY_CONVEX
from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Kind, Quantity, result

PGD = "PGD takes T steps of size 1/gamma."
POLYNOMIAL_SGD = "SGD takes T steps of size eta1 t^-theta, on indices drawn with replacement."
HARMONIC_SGD = "SGD takes T steps of size 2/(mu(t + t0)), on indices drawn with replacement."
SLOW_DECAY = positive("decay of the steps eta1 t^-theta", below=1)


@result("lemma16", Quantity.TOOL)
def step_sum_upper(*, T: int, theta: float) -> Evaluation:
    """The sum of t^-theta over t = 1..T, from above.

    sum <= T^(1 - theta)/(1 - theta) if theta < 1; log(eT) if theta = 1; theta/(theta - 1) if theta > 1
    """
    if theta < 1:
        return Evaluation(T ** (1 - theta) / (1 - theta))
    return Evaluation(1 + log(T) if theta == 1 else theta / (theta - 1))


@result("lemma16_lower", Quantity.TOOL, kind=Kind.LOWER, theta=Argument(SLOW_DECAY.meaning, high=1))
def step_sum_lower(*, T: int, theta: float) -> Evaluation:
    """The sum of t^-theta over t = 1..T, from below.

    sum >= ((T + 1)^(1 - theta) - 1)/(1 - theta)
    """
    return Evaluation(expm1((1 - theta) * log(T + 1)) / (1 - theta))


@result("pgd_eps", Quantity.OPTIMISATION, *STRONGLY_CONVEX, PGD)
def pgd_optimisation_error(*, T: int, M: float, gamma: float, mu: float) -> Evaluation:
    """The optimisation error of PGD's last iterate.

    eps(w_{T+1}) <= (gamma/2) (1 - mu/gamma)^(2T - 1) (M/mu)^2
    """
    contraction = exp((2 * T - 1) * log1p(-mu / gamma)) if mu < gamma else 0.0
    return Evaluation(gamma / 2 * contraction * (M / mu) ** 2)


@result("lemma14_projected", Quantity.OPTIMISATION, *STRONGLY_CONVEX, POLYNOMIAL_SGD)
def sgd_weighted_error_sum(
    *, T: int, delta: float, M: float, mu: float, eta1: float, theta: float
) -> Evaluation:
    """The step-weighted sum of projected SGD's optimisation errors.

    sum eta_t eps(w_t) <= M^2/(2 mu^2) + M^2 eta1^2 lemma16(T, 2 theta)/2 + eta1 M^2 log(1/delta)/mu
    """
    return total(
        start=(M / mu) ** 2 / 2,
        steps=(M * eta1) ** 2 * step_sum_upper.formula(T=T, theta=2 * theta).value / 2,
        deviation=log(1 / delta) * (eta1 * M) * (M / mu),
    )


@result(
    "lemma14_unprojected",
    Quantity.OPTIMISATION,
    "W = R^d; each f(.;z) is nonnegative, gamma-smooth and M-Lipschitz, and may be nonconvex.",
    POLYNOMIAL_SGD,
)
def sgd_weighted_gradient_sum(
    *, T: int, delta: float, M: float, gamma: float, eta1: float, theta: float, F1: float
) -> Evaluation:
    """The step-weighted sum of unprojected SGD's squared empirical gradients.

    sum eta_t |grad F_S(w_t)|^2 <= 2 F1 + gamma M^2 eta1^2 lemma16(T, 2 theta) + 2 eta1 M^2 log(1/delta)
    """
    return total(
        start=2 * F1,
        steps=gamma * (M * eta1) ** 2 * step_sum_upper.formula(T=T, theta=2 * theta).value,
        deviation=2 * log(1 / delta) * eta1 * M**2,
    )


@result("lemma15_dist2", Quantity.OPTIMISATION, *STRONGLY_CONVEX, HARMONIC_SGD)
def sgd_squared_distance(*, T: int, delta: float, M: float, mu: float, t0: float) -> Evaluation:
    """The squared distance from SGD's last iterate to the ERM.

    |w_{T+1} - wh|^2 <= P(T, delta) = 4M^2 (1 + log(1/delta) + t0^2/(4(T + t0)))/(mu^2 (T + t0))
    """
    shares = total(noise=1, deviation=log(1 / delta), start=t0**2 / (4 * (T + t0)))
    return shares.times(4 * (M / mu) ** 2 / (T + t0))


@result("lemma15_interior", Quantity.OPTIMISATION, *STRONGLY_CONVEX, HARMONIC_SGD, "grad F_S(wh) = 0.")
def sgd_interior_optimisation_error(
    *, T: int, delta: float, M: float, gamma: float, mu: float, t0: float
) -> Evaluation:
    """The optimisation error of SGD's last iterate, when the constraint is slack at the ERM.

    eps(w_{T+1}) <= gamma lemma15_dist2/2
    """
    return sgd_squared_distance.formula(T=T, delta=delta, M=M, mu=mu, t0=t0).times(gamma / 2)


@result("lemma15", Quantity.OPTIMISATION, *STRONGLY_CONVEX, HARMONIC_SGD)
def sgd_optimisation_error(*, T: int, delta: float, M: float, mu: float, t0: float) -> Evaluation:
    """The optimisation error of projected SGD's last iterate.

    eps(w_{T+1}) <= mu U P(floor(T/2), delta/2)/(2(T + 2)) + M^2 (5 + 4 log T + 4 log(2/delta))/(mu U),
    where U = T + 1 + t0 and P is lemma15_dist2
    """
    U = T + 1 + t0
    halfway = sgd_squared_distance.formula(T=T // 2, delta=delta / 2, M=M, mu=mu, t0=t0).value
    return total(
        first_half=mu * U * halfway / (2 * (T + 2)),
        second_half=M * (M / mu) * (5 + 4 * log(T) + 4 * log(2 / delta)) / U,
    )


@result("remark12", Quantity.OPTIMISATION, kind=Kind.FIGURE, theta=SLOW_DECAY)
def sgd_steps_for_fast_rate(*, n: int, theta: float) -> Evaluation:
    """The steps that bring Theorem 6's optimisation error to order 1/n^2.

    T = n^(2/min(theta, 1 - theta)); at theta = 1/2 the error keeps a factor log n
    """
    return Evaluation(n ** (2 / min(theta, 1 - theta)))
