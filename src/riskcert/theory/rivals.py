"""Other authors' bounds whose constants are known. In each, delta is the whole probability of failure.

The loss gap is G = F(A(S)) - F_S(A(S)).
"""

from math import ceil, e, log, log2, sqrt

from riskcert.errors import InputError
from riskcert.theory.concentration import STABLE_SUMMANDS, levels
from riskcert.theory.hypotheses import IID, STABLE
from riskcert.theory.optimisation import step_sum_upper
from riskcert.theory.records import Evaluation, total
from riskcert.theory.result import Quantity, require_sample, result

STABLE_LOSS = (IID, "The loss lies in [0, C], and swapping one sample moves it by at most beta_loss.")
LIPSCHITZ_ERM = (IID, "Each f(.;z) is mu-strongly convex and M-Lipschitz on a closed convex W.")
COVERED = (
    IID,
    "W is convex and lies within radius r; F is mu-strongly convex.",
    "Each f(.;z) is nonnegative and gamma-smooth, and |grad f(w*;z)| <= M0.",
)
CONVEX_LIPSCHITZ_RISK = "Each f(.;z) is convex, and F is G0-Lipschitz."
EXPECTED_SGD = (
    IID,
    "Each f(.;z) is M-Lipschitz and gamma-smooth.",
    "The expectation is over the sample and the seed: this is not a sure beta_loss.",
)


@result("bousquet_elisseeff2002", Quantity.LOSS_GAP, *STABLE_LOSS)
def bousquet_elisseeff_loss_gap(*, n: int, delta: float, C: float, beta_loss: float) -> Evaluation:
    """Bousquet and Elisseeff (2002), for replace-one stability.

    G <= beta_loss + (2 n beta_loss + C) sqrt(log(1/delta)/(2n))
    """
    deviation = sqrt(-log(delta) / (2 * n))
    return total(bias=beta_loss, stability=2 * n * beta_loss * deviation, sampling=C * deviation)


@result("bkz2020_moment", Quantity.STABLE_SUM, *STABLE_SUMMANDS, "The g_i are real.")
def bkz_stable_sum_moment(*, n: int, p: float, M: float, beta: float) -> Evaluation:
    """Bousquet, Klochkov and Zhivotovskiy (2020), Theorem 4, for real summands.

    ||sum g_i||_p <= 4M sqrt(pn) + 12 sqrt2 p n beta ceil(log2 n)
    """
    return total(independent=4 * M * sqrt(p * n), dependence=12 * sqrt(2) * p * n * beta * levels(n))


@result("bkz2020", Quantity.LOSS_GAP, *STABLE_LOSS)
def bkz_loss_gap(*, n: int, delta: float, C: float, beta_loss: float) -> Evaluation:
    """Bousquet, Klochkov and Zhivotovskiy (2020), with explicit constants.

    |G| <= 2 beta_loss + e (24 sqrt2 beta_loss ceil(log2 n) L + 4C sqrt(L/n)), where L = log(e/delta)
    """
    moment = bkz_stable_sum_moment.formula(n=n, p=1 - log(delta), M=C, beta=2 * beta_loss).times(e / n)
    return total(
        bias=2 * beta_loss, stability=moment.terms["dependence"], sampling=moment.terms["independent"]
    )


@result("fan_lei2024", Quantity.GRADIENT_GAP, *STABLE)
def fan_lei_gradient_gap(*, n: int, delta: float, M: float, beta: float) -> Evaluation:
    """The gradient gap that Fan and Lei's (2024) moment bound gives.

    gap <= 2 beta + e (sqrt2 + 1)(4M sqrt(L/n) + 8 beta ceil(log2 n) L), where L = log(e/delta)
    """
    L = 1 - log(delta)
    tail = total(sampling=4 * M * sqrt(L / n), stability=8 * beta * levels(n) * L).times(e * (sqrt(2) + 1))
    return total(bias=2 * beta, **tail.terms)


@result("ssss2010", Quantity.EXCESS_RISK, *LIPSCHITZ_ERM)
def shalev_shwartz_excess_risk(*, n: int, delta: float, M: float, mu: float) -> Evaluation:
    """Shalev-Shwartz, Shamir, Srebro and Sridharan (2010): the ERM, without smoothness.

    F(wh) - F(w*) <= 4M^2/(delta mu n)
    """
    return Evaluation(4 * M * (M / mu) / (delta * n))


@result("ssss2010_halved", Quantity.EXCESS_RISK, *LIPSCHITZ_ERM)
def markov_excess_risk(*, n: int, delta: float, M: float, mu: float) -> Evaluation:
    """The same argument with Lemma 3's sharper stability.

    F(wh) - F(w*) <= 2M^2/(delta mu n)
    """
    return Evaluation(shalev_shwartz_excess_risk.formula(n=n, delta=delta, M=M, mu=mu).value / 2)


def _covering(n: int, delta: float, d: int, r: float, u: float | None) -> tuple[float, float, float]:
    """Zhang, Yang and Jin's l2, C0 and u. Their results fail with probability 2 delta, hence the 4."""
    if u is None:
        u = min(r, 1 / n**2)
    if u > r:
        raise InputError(f"u={u} is above r={r}: need 0 < u <= r.")
    l2 = log(4 / delta)
    return l2, 2 * (l2 + d * log(6 * r / u)), u


@result("zyj2017_theorem3", Quantity.EXCESS_RISK, *COVERED, CONVEX_LIPSCHITZ_RISK)
def zhang_excess_risk(
    *,
    n: int,
    delta: float,
    d: int,
    r: float,
    M0: float,
    G0: float,
    gamma: float,
    mu: float,
    Fstar: float,
    u: float | None = None,
) -> Evaluation:
    """Zhang, Yang and Jin (2017), Theorem 3: the ERM at every n.

    excess <= 16 r^2 gamma C0/n + 8 r M0 l2/n + 8 gamma Fstar l2/(mu n) + (8 r gamma + G0 + 4 r gamma C0/n) u,
    where l2 = log(4/delta) and C0 = 2 (l2 + d log(6r/u))
    """
    l2, C0, u = _covering(n, delta, d, r, u)
    return total(
        dimension=16 * r**2 * gamma * C0 / n,
        range=8 * r * M0 * l2 / n,
        noise=8 * gamma * Fstar * l2 / (mu * n),
        net=(8 * r * gamma + G0 + 4 * r * gamma * C0 / n) * u,
    ).noting(C0=C0, u=u)


@result("zyj2017_theorem3_fast", Quantity.EXCESS_RISK, *COVERED, CONVEX_LIPSCHITZ_RISK, "n >= 4 C0 gamma/mu.")
def zhang_fast_excess_risk(
    *,
    n: int,
    delta: float,
    d: int,
    r: float,
    M0: float,
    G0: float,
    gamma: float,
    mu: float,
    Fstar: float,
    u: float | None = None,
) -> Evaluation:
    """Zhang, Yang and Jin (2017), Theorem 3: the ERM once n passes the dimension.

    excess <= 32 M0^2 l2^2/(mu n^2) + 128 gamma Fstar l2/(mu n) + 128 gamma^2 u^2/mu + 16 G0 u + 4 mu u^2,
    where l2 = log(4/delta) and C0 = 2 (l2 + d log(6r/u))
    """
    l2, C0, u = _covering(n, delta, d, r, u)
    require_sample(n, 4 * C0 * gamma / mu, "n >= 4 C0 gamma/mu, where C0 depends on u")
    return total(
        range=32 * (M0 * l2 / n) ** 2 / mu,
        noise=128 * gamma * Fstar * l2 / (mu * n),
        net=128 * (gamma * u) ** 2 / mu + 16 * G0 * u + 4 * mu * u**2,
    ).noting(C0=C0, u=u)


@result("zyj2017_theorem5", Quantity.EXCESS_RISK, *COVERED, "F_S is convex.", "n >= 25 C0 (gamma/mu)^2.")
def zhang_nonconvex_loss_excess_risk(
    *,
    n: int,
    delta: float,
    d: int,
    r: float,
    M0: float,
    gamma: float,
    mu: float,
    Fstar: float,
    u: float | None = None,
) -> Evaluation:
    """Zhang, Yang and Jin (2017), Theorem 5: the ERM when only F_S is convex.

    excess <= 8 M0^2 l2^2/(mu n^2) + 32 gamma Fstar l2/(mu n) + (32 gamma^2/mu + 416 mu/625) u^2,
    where l2 = log(4/delta) and C0 = 2 (l2 + d log(6r/u))
    """
    l2, C0, u = _covering(n, delta, d, r, u)
    require_sample(n, 25 * C0 * (gamma / mu) ** 2, "n >= 25 C0 (gamma/mu)^2, where C0 depends on u")
    return total(
        range=8 * (M0 * l2 / n) ** 2 / mu,
        noise=32 * gamma * Fstar * l2 / (mu * n),
        net=(32 * gamma**2 / mu + 416 * mu / 625) * u**2,
    ).noting(C0=C0, u=u)


@result(
    "zyj2017_theorem7",
    Quantity.EXCESS_RISK,
    IID,
    "f is a nonnegative, smooth loss of a linear model, plus a P0-Lipschitz regulariser.",
    "W is convex and lies within radius r; F is mu-strongly convex, and F_S is convex.",
    "n >= 16 C1^2 (gamma_loss/mu)^2.",
)
def zhang_linear_model_excess_risk(
    *, n: int, delta: float, r: float, M0_loss: float, P0: float, gamma_loss: float, mu: float, Hstar: float
) -> Evaluation:
    """Zhang, Yang and Jin (2017), Theorem 7: the ERM of a linear model, free of the dimension.

    excess <= max((M0_loss + P0)/n^2 + gamma_loss/(2n^4),
                  8 (M0_loss l2/n)^2/mu + 16 gamma_loss Hstar l2/(mu n)),
    where l2 = log(4/delta) and C1 = 4 (8 + sqrt(2 log(2 ceil(2 log2 n + log2(2r))/delta)))
    """
    l2 = log(4 / delta)
    shells = max(1, ceil(2 * log2(n) + log2(2 * r)))
    C1 = 4 * (8 + sqrt(2 * log(2 * shells / delta)))
    require_sample(n, 16 * (C1 * gamma_loss / mu) ** 2, "n >= 16 C1^2 (gamma_loss/mu)^2")
    near = total(lipschitz=(M0_loss + P0) / n**2, curvature=gamma_loss / 2 * n**-4.0)
    far = total(range=8 * (M0_loss * l2 / n) ** 2 / mu, noise=16 * gamma_loss * Hstar * l2 / (mu * n))
    return max(near, far, key=float).noting(C1=C1)


@result(
    "hrs2016_convex",
    Quantity.EXPECTED_LOSS_GAP,
    *EXPECTED_SGD,
    "Each f(.;z) is convex; SGD takes T steps of size eta1 t^-theta, with eta1 <= 2/gamma.",
)
def hardt_convex_expected_gap(
    *, n: int, M: float, gamma: float, T: int, eta1: float, theta: float
) -> Evaluation:
    """Hardt, Recht and Singer (2016): SGD on a convex loss.

    |EG| <= (2M^2/n) sum eta_t <= (2M^2/n) eta1 lemma16(T, theta)
    """
    if eta1 > 2 / gamma:
        raise InputError(f"eta1={eta1} is too large: need 0 < eta1 <= 2/gamma = {2 / gamma:g}.")
    return Evaluation(2 * M**2 / n * eta1 * step_sum_upper.formula(T=T, theta=theta).value)


@result(
    "hrs2016_nonconvex",
    Quantity.EXPECTED_LOSS_GAP,
    *EXPECTED_SGD,
    "The loss lies in [0, 1]; SGD takes T nonincreasing steps, each at most c/t.",
)
def hardt_nonconvex_expected_gap(*, n: int, M: float, gamma: float, T: int, c: float) -> Evaluation:
    """Hardt, Recht and Singer (2016): SGD on a nonconvex loss.

    |EG| <= (1 + 1/s) (2 c M^2)^(1/(s + 1)) T^(s/(s + 1))/(n - 1), where s = gamma c
    """
    s = gamma * c
    return Evaluation((1 + 1 / s) / (n - 1) * (2 * c * M**2) ** (1 / (s + 1)) * T ** (s / (s + 1)))


@result(
    "hrs2016_strongly_convex",
    Quantity.EXPECTED_LOSS_GAP,
    *EXPECTED_SGD,
    "Each f(.;z) is mu-strongly convex; SGD is projected, with a constant step of at most 1/gamma.",
)
def hardt_strongly_convex_expected_gap(*, n: int, M: float, mu: float) -> Evaluation:
    """Hardt, Recht and Singer (2016): SGD on a strongly convex loss, for any number of steps.

    |EG| <= 2M^2/(mu n)
    """
    return Evaluation(2 * M * (M / mu) / n)


@result(
    "marteau_ferey2019",
    Quantity.UNREGULARISED_EXCESS,
    IID,
    "The loss is generalised self-concordant with radius X, and its risk has a minimiser of length w_norm.",
    "The model is the ERM with penalty lambda |w|^2/2, where lambda <= B2; the risk leaves the penalty out.",
    "n >= 512 max(w_norm^2 X^2, 1) l2, 24 (B2/lambda) log(16 B2/(lambda delta)) and 256 (X B1/lambda)^2 l2.",
)
def marteau_ferey_unregularised_excess(
    *, n: int, delta: float, lambda_: float, X: float, B1: float, B2: float, w_norm: float
) -> Evaluation:
    """Marteau-Ferey, Ostrovskii, Bach and Rudi (2019), Theorem 3. Not the paper's quantity.

    unregularised excess <= 84 B1^2 l2/(lambda n) + 2 lambda w_norm^2, where l2 = log(4/delta)
    """
    if lambda_ > B2:
        raise InputError(f"lambda={lambda_} is above B2={B2}: need 0 < lambda <= B2.")
    # The source fails with probability 2 delta, so it is taken at delta/2.
    l2 = log(4 / delta)
    least = max(
        512 * max((w_norm * X) ** 2, 1) * l2,
        24 * B2 / lambda_ * log(16 * B2 / (lambda_ * delta)),
        256 * (X * B1 / lambda_) ** 2 * l2,
    )
    require_sample(n, least, "n past each of its three thresholds")
    return total(variance=84 * B1**2 * l2 / (lambda_ * n), bias=2 * lambda_ * w_norm**2)
