"""How far swapping one sample moves a gradient. Divide by gamma for how far it moves the model."""

from math import expm1, log1p, sqrt

from riskcert.theory.hypotheses import STRONGLY_CONVEX
from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Quantity, result

SWAPPED = (*STRONGLY_CONVEX, "If f is a loss plus a regulariser free of z, M may be that of the loss alone.")
PATHWISE = "It compares two given runs, so it is not a beta for Theorems 2 and 3."


@result("lemma3", Quantity.STABILITY, *SWAPPED)
def erm_stability(*, n: int, M: float, gamma: float, mu: float) -> Evaluation:
    """The gradient stability of the ERM.

    beta <= 2 M gamma/(n mu)
    """
    return Evaluation(2 * M * (gamma / mu) / n)


@result("lemma3_printed", Quantity.STABILITY, *SWAPPED)
def erm_stability_as_printed(*, n: int, M: float, gamma: float, mu: float) -> Evaluation:
    """Lemma 3 with the paper's looser constant.

    beta <= 4 M gamma/(n mu)
    """
    return erm_stability.formula(n=n, M=2 * M, gamma=gamma, mu=mu)


@result("lemma4", Quantity.STABILITY, *SWAPPED, "PGD takes T steps of size 1/gamma from a fixed point.")
def pgd_stability(*, n: int, M: float, gamma: float, mu: float, T: int) -> Evaluation:
    """The gradient stability of PGD.

    beta <= lemma3 * (1 - (1 - mu/gamma)^T)
    """
    settled = -expm1(T * log1p(-mu / gamma)) if mu < gamma else 1.0
    return Evaluation(erm_stability.formula(n=n, M=M, gamma=gamma, mu=mu).value * settled)


@result("lemma5", Quantity.STABILITY, *SWAPPED, PATHWISE)
def gradient_change_between_runs(
    *, n: int, M: float, gamma: float, mu: float, eps: float, eps_i: float
) -> Evaluation:
    """The change in gradient between two runs of any solver, one with a sample swapped.

    change <= gamma (sqrt(2 eps/mu) + sqrt(2 eps_i/mu)) + lemma3
    """
    return total(
        optimisation=gamma * (sqrt(2 * eps / mu) + sqrt(2 * eps_i / mu)),
        erm=erm_stability.formula(n=n, M=M, gamma=gamma, mu=mu).value,
    )


@result("lemma5_printed", Quantity.STABILITY, *SWAPPED, PATHWISE, "eps bounds the error of both runs.")
def gradient_change_as_printed(*, n: int, M: float, gamma: float, mu: float, eps: float) -> Evaluation:
    """Lemma 5 with the paper's looser constant and its single eps.

    change <= 2 gamma sqrt(2 eps/mu) + 4 M gamma/(n mu)
    """
    return gradient_change_between_runs.formula(n=n, M=2 * M, gamma=gamma, mu=mu, eps=eps, eps_i=eps)
