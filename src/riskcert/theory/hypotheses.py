"""Hypotheses that several results share, and the sample-size condition that can be checked."""

from math import log

from riskcert.theory.records import Evaluation
from riskcert.theory.result import Kind, Quantity, require_sample, result

IID = "The sample S is i.i.d."
STABLE = (
    IID,
    "|grad f(A(S);z)| <= M for all S and z.",
    "Swapping one sample moves grad f(A(S);z) by at most beta, for every S, z and seed.",
)
SMOOTH = "Each f(.;z) is gamma-smooth."
STRONGLY_CONVEX = (
    "W is closed and convex, and holds the starting point.",
    "Each f(.;z) is mu-strongly convex and gamma-smooth on all of R^d.",
    "|grad f(w;z)| <= M on W.",
)
NONNEGATIVE = "Each f(.;z) is nonnegative on all of R^d (not needed if V is given in place of Fstar)."
OWN_LIPSCHITZ = "If M_loss is given: f is an M_loss-Lipschitz loss plus a regulariser free of z."


def enough_rows_rule(split: int = 1) -> str:
    return f"n >= 16 (gamma/mu)^2 log({6 * split}/delta)"


@result("n_min", Quantity.SAMPLE_SIZE, kind=Kind.FIGURE)
def least_sample_size(*, delta: float, gamma: float, mu: float) -> Evaluation:
    """The n below which Lemma 1, Remark 5 and Theorems 4 and 5 say nothing.

    16 (gamma/mu)^2 log(6/delta); Theorems 6 and 7 need it at delta/2
    """
    return Evaluation(16 * (gamma / mu) ** 2 * log(6 / delta))


def require_enough_rows(n: int, delta: float, gamma: float, mu: float, split: int = 1) -> None:
    """`split` is the number of events that share delta."""
    least = least_sample_size.formula(delta=delta / split, gamma=gamma, mu=mu).value
    require_sample(n, least, enough_rows_rule(split))
