"""Results known only up to a constant. The constant is set to 1, so none of these bounds anything."""

from math import log, sqrt

from riskcert.theory.hypotheses import IID, SMOOTH
from riskcert.theory.records import Shape, order_only
from riskcert.theory.result import Kind, Quantity, result
from riskcert.theory.rivals import LIPSCHITZ_ERM, STABLE_LOSS

STABLE_UNIT_LOSS = (IID, "The loss lies in [0, 1], and swapping one sample moves it by at most beta_loss.")


@result("eq4_unit_constant", Quantity.GRADIENT_GAP, IID, SMOOTH, kind=Kind.SHAPE)
def xu_zeevi_gradient_gap_shape(*, n: int, delta: float, V: float, D: float, d: int) -> Shape:
    """Xu and Zeevi (2024): uniform convergence of gradients, the paper's equation 4.

    sqrt(V log(1/delta)/n) + log(1/delta)/n + max(D, 1/n) (sqrt(d/n) + d/n)
    """
    rate = -log(delta) / n
    return order_only(variance=sqrt(V * rate), range=rate, dimension=max(D, 1 / n) * (sqrt(d / n) + d / n))


@result("feldman_vondrak2018", Quantity.LOSS_GAP, *STABLE_UNIT_LOSS, kind=Kind.SHAPE)
def feldman_vondrak_2018_loss_gap_shape(*, n: int, delta: float, beta_loss: float) -> Shape:
    """Feldman and Vondrak (2018).

    sqrt((beta_loss + 1/n) log(1/delta))
    """
    return Shape(sqrt((beta_loss + 1 / n) * -log(delta)))


@result("feldman_vondrak2019", Quantity.LOSS_GAP, *STABLE_UNIT_LOSS, kind=Kind.SHAPE)
def feldman_vondrak_2019_loss_gap_shape(*, n: int, delta: float, beta_loss: float) -> Shape:
    """Feldman and Vondrak (2019), Theorem 1.1.

    beta_loss log(n) log(n/delta) + sqrt(log(1/delta)/n)
    """
    return order_only(stability=beta_loss * log(n) * log(n / delta), sampling=sqrt(-log(delta) / n))


@result(
    "kz2021",
    Quantity.EXCESS_RISK,
    *STABLE_LOSS,
    "The Bernstein condition holds with constant B0, and eps bounds the optimisation error surely.",
    kind=Kind.SHAPE,
)
def klochkov_zhivotovskiy_excess_shape(
    *, n: int, delta: float, C: float, beta_loss: float, B0: float, eta: float, eps: float
) -> Shape:
    """Klochkov and Zhivotovskiy (2021): any stable algorithm.

    (1 + eta) eps + (1 + 1/eta)(beta_loss log n + (C + B0)/n) log(1/delta)
    """
    scale = (1 + 1 / eta) * -log(delta)
    return order_only(
        optimisation=(1 + eta) * eps, stability=scale * beta_loss * log(n), sampling=scale * (C + B0) / n
    )


@result("kz2021_erm", Quantity.EXCESS_RISK, *LIPSCHITZ_ERM, kind=Kind.SHAPE)
def klochkov_zhivotovskiy_erm_excess_shape(*, n: int, delta: float, M: float, mu: float) -> Shape:
    """Klochkov and Zhivotovskiy (2021): the strongly convex ERM.

    M^2 log(n) log(1/delta)/(mu n)
    """
    return Shape(M * (M / mu) * log(n) * -log(delta) / n)


@result(
    "li_liu2021",
    Quantity.EXCESS_RISK,
    IID,
    "f is smooth and F is PL; n is past a threshold linear in the dimension.",
    kind=Kind.SHAPE,
)
def li_liu_excess_shape(*, n: int, delta: float, Fstar: float) -> Shape:
    """Li and Liu (2021), without the logarithms of its second term.

    Fstar log(1/delta)/n + 1/n^2
    """
    return order_only(noise=Fstar * -log(delta) / n, remainder=1 / n**2)
