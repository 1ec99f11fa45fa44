"""A worked case: the rows that each bound needs before it says anything about L2-logistic regression.

The loss is log(1 + exp(-y<w,x>)) + lambda |w|^2/2 with |x| <= 1, so mu = lambda and gamma = lambda + 1/4.
Every minimiser lies within sqrt(2 log(2)/lambda) of 0, where M = 1 + sqrt(2 lambda log 2).
"""

from collections.abc import Callable
from math import ceil, log, sqrt

from riskcert.errors import InputError
from riskcert.theory.arguments import Argument
from riskcert.theory.excess_risk import (
    erm_excess_risk,
    erm_excess_risk_direct,
    erm_excess_risk_printed_inputs,
)
from riskcert.theory.hypotheses import least_sample_size
from riskcert.theory.records import Evaluation, nothing_proved
from riskcert.theory.result import Kind, Quantity, Result, result
from riskcert.theory.rivals import shalev_shwartz_excess_risk
from riskcert.theory.search import DOUBLINGS, Curve, first_n

RISK_AT_ZERO = log(2)
Formula = Callable[..., Evaluation]


def _case(name: str) -> Callable[[Formula], Result[..., Evaluation]]:
    return result(
        f"logistic_first_n.{name}",
        Quantity.SAMPLE_SIZE,
        "Logistic loss with |x| <= 1 and penalty lambda |w|^2/2, within radius sqrt(2 log(2)/lambda).",
        kind=Kind.FIGURE,
        Fstar=Argument("least population risk, penalty included; w = 0 has log 2", high=RISK_AT_ZERO),
    )


def _gradient_bound(lambda_: float) -> float:
    return 1 + sqrt(2 * lambda_ * RISK_AT_ZERO)


def _curve(
    bound: Result[..., Evaluation], lambda_: float, delta: float, Fstar: float, **other: float
) -> Curve:
    known = {"delta": delta, "M": _gradient_bound(lambda_), "gamma": lambda_ + 0.25, "mu": lambda_}
    values = {name: v for name, v in (known | {"Fstar": Fstar} | other).items() if name in bound.arguments}
    return lambda n: bound.evaluate({"n": n, **values}).value


def _rows(curve: Curve, target: float = RISK_AT_ZERO) -> Evaluation:
    n = first_n(curve, target)
    return nothing_proved(f"It happens at no n up to 2^{DOUBLINGS}.") if n is None else Evaluation(n)


@_case("n_min")
def logistic_rows_for_hypothesis(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which Theorem 4 applies to logistic regression."""
    return Evaluation(ceil(least_sample_size.formula(delta=delta, gamma=lambda_ + 0.25, mu=lambda_).value))


@_case("theorem4")
def logistic_rows_by_stability(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which Theorem 4 is under log 2."""
    return _rows(_curve(erm_excess_risk, lambda_, delta, Fstar))


@_case("theorem4_printed_inputs")
def logistic_rows_by_printed_inputs(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The same, from the paper's looser inputs."""
    return _rows(_curve(erm_excess_risk_printed_inputs, lambda_, delta, Fstar))


@_case("theorem4_M2")
def logistic_rows_by_round_gradient_bound(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The same, with M rounded up to 2."""
    if _gradient_bound(lambda_) > 2:
        raise InputError(f"lambda={lambda_} puts M above 2: need 0 < lambda <= 1/(2 log 2) = 0.7213.")
    return _rows(_curve(erm_excess_risk, lambda_, delta, Fstar, M=2))


@_case("theorem4_beats_w0")
def logistic_rows_to_beat_zero_model(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which Theorem 4 is under the excess risk of w = 0."""
    return _rows(_curve(erm_excess_risk, lambda_, delta, Fstar), RISK_AT_ZERO - Fstar)


@_case("direct")
def logistic_rows_by_direct_bound(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which the direct bound is under log 2."""
    return _rows(_curve(erm_excess_risk_direct, lambda_, delta, Fstar))


@_case("ssss2010")
def logistic_rows_by_markov(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which ssss2010 is under log 2."""
    return _rows(_curve(shalev_shwartz_excess_risk, lambda_, delta, Fstar))


@_case("theorem4_beats_direct")
def logistic_rows_for_stability_to_win(*, lambda_: float, delta: float, Fstar: float) -> Evaluation:
    """The first n at which Theorem 4 is under the direct bound."""
    stability = _curve(erm_excess_risk, lambda_, delta, Fstar)
    direct = _curve(erm_excess_risk_direct, lambda_, delta, Fstar)
    return _rows(lambda n: stability(n) / direct(n), 1)
