"""Every formula against a second transcription, in 50-digit arithmetic."""

import inspect
import math

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import ceil, e, exp, floor, inf, log, mpf, pi, sqrt

from riskcert import theory


def k(n):
    return mpf(next(j for j in range(200) if 2**j >= n))


def root(x, order):
    return mpf(x) ** (1 / mpf(order))


def remainder(n, delta, M, beta):
    return (
        sqrt((beta**2 / 2 + 32 * n * beta**2 * log(3 / delta)) * log(6 / delta) / n)
        + M * log(6 / delta) / n
        + 16 * root(8, 4) * sqrt(e) * beta * k(n) * log(3 * e / delta)
        + 32 * sqrt(e) * beta * k(n) * sqrt(log(3 * e / delta))
    )


def gap(n, delta, M, beta, V):
    return sqrt(4 * V * log(6 / delta) / n) + remainder(n, delta, M, beta)


def gap_tail(n, delta, beta):
    return 2 * beta + 8 * root(2, 4) * (sqrt(2) + 1) * sqrt(e) * beta * k(n) * log(e / delta)


def erm(n, delta, M, gamma, mu, Fstar, slack=1):
    if n < 16 * gamma**2 * log(6 / delta) / mu**2:
        return inf
    return 2 * gap(n, delta, M, 2 * slack * M * gamma / (n * mu), 2 * slack * gamma * Fstar) ** 2 / mu


def transfer(E, eps, kappa):
    return inf if inf == E else (sqrt(E) + sqrt(eps)) ** 2 + (kappa - 1) * eps


def upper_sum(T, theta):
    if theta == 1:
        return log(e * T)
    return theta / (theta - 1) if theta > 1 else T ** (1 - theta) / (1 - theta)


def lower_sum(T, theta):
    return mpmath.quad(lambda u: exp((1 - theta) * u), [0, log(T + 1)], method="gauss-legendre")


def pgd(T, M, gamma, mu):
    return (gamma - mu) / 2 * ((1 - mu / gamma) ** (T - 1) * M / mu) ** 2


def weighted(T, delta, M, mu, eta1, theta):
    return M**2 * (1 / mu**2 + eta1**2 * upper_sum(T, 2 * theta) - 2 * eta1 * log(delta) / mu) / 2


def distance(T, delta, M, mu, t0):
    return (M / mu) ** 2 * (4 * log(e / delta) / (T + t0) + (t0 / (T + t0)) ** 2)


def last_iterate(T, delta, M, mu, t0):
    step = 2 / (mu * (T + 1 + t0))
    start = distance(floor(T / 2), delta / 2, M, mu, t0) / (step * (T + 2))
    return start + step * M**2 * (mpf(5) / 2 + 2 * log(2 * T / delta))


def direct(n, delta, M, gamma, mu, Fstar):
    return gamma * (2 * sqrt(gamma * Fstar * log(2 / delta) / n) + M * log(2 / delta) / n) ** 2 / (2 * mu**2)


def zhang(which):
    def bound(n, delta, d, r, M0, gamma, mu, Fstar, G0=0):
        u, l2 = min(r, 1 / n**2), log(2 / (delta / 2))
        C0 = 2 * (l2 + d * log(6 * r / u))
        fast = 8 * M0**2 * l2**2 / (mu * n**2) + 32 * gamma * Fstar * l2 / (mu * n)
        if which == "any":
            slow = 16 * r**2 * gamma * C0 + 8 * r * M0 * l2 + 8 * gamma * Fstar * l2 / mu
            return slow / n + (8 * r * gamma + G0 + 4 * r * gamma * C0 / n) * u
        if which == "fast":
            net = 128 * gamma**2 * u**2 / mu + 16 * G0 * u + 4 * mu * u**2
            return 4 * fast + net if n >= 4 * gamma / mu * C0 else inf
        return (
            fast + (32 * gamma**2 / mu + 416 * mu / 625) * u**2 if n >= 25 * (gamma / mu) ** 2 * C0 else inf
        )

    return bound


def zhang_linear(n, delta, r, M0_loss, P0, gamma_loss, mu, Hstar):
    delta /= 2
    C1 = 4 * (8 + sqrt(2 * log(max(1, ceil(log(2 * r * n**2, 2))) / delta)))
    if n < 16 * gamma_loss**2 * C1**2 / mu**2:
        return inf
    l2 = log(2 / delta)
    return max(
        (M0_loss + P0) / n**2 + gamma_loss / (2 * n**4),
        8 * M0_loss**2 * l2**2 / (mu * n**2) + 16 * gamma_loss * Hstar * l2 / (mu * n),
    )


def marteau_ferey(n, delta, lam, X, B1, B2, w_norm):
    delta /= 2
    l2 = log(2 / delta)
    if n < 512 * max(w_norm**2 * X**2, 1) * l2 or n < 256 * X**2 * B1**2 * l2 / lam**2:
        return inf
    if n < 24 * B2 / lam * log(8 * B2 / (lam * delta)):
        return inf
    return 84 * B1**2 * l2 / (lam * n) + 2 * lam * w_norm**2


def theorem6(n, delta, M, gamma, mu, Fstar, T, eta1, theta):
    average = weighted(T, delta / 2, M, mu, eta1, theta) / (eta1 * lower_sum(T, theta))
    return 2 * gamma * transfer(erm(n, delta / 2, M, gamma, mu, Fstar), average, gamma / mu)


TRANSCRIPTION = {
    "theorem1": lambda n, p, M, beta: (
        2 * (sqrt(2 * p) + 1) * sqrt(n) * M
        + 4 * root(2, 2 * p) * sqrt(p / e) * (sqrt(2 * p) + 1) * n * beta * k(n)
    ),
    "eq2": lambda n, p, M, beta: (2 + sqrt(8)) * sqrt(n * p) * M + (4 + sqrt(32)) * n * p * beta * k(n),
    "remark1_first": lambda p: (sqrt(2 * p) + 1) / (sqrt(2 * p) + sqrt(p)),
    "remark1_second": lambda p: root(2, 2 * p) * sqrt(p / e) * (sqrt(2 * p) + 1) / ((sqrt(2) + 1) * p),
    "remark14": lambda p: root(2, 2 * p) * exp(-0.5),
    "remark14_fan_lei": lambda n, p, m: sqrt(4 * n * p) * m,
    "lemma6": lambda delta, a, b: e * (a * sqrt(log(e / delta)) + b * log(e / delta)),
    "lemma7": lambda n, delta, M, sigma2: sqrt(2 * sigma2 * log(2 / delta) / n) + M * log(2 / delta) / n,
    "lemma7_smale_zhou": lambda n, delta, M, sigma2: (
        sqrt(2 * sigma2 * log(2 / delta) / n) + 2 * M * log(2 / delta) / n
    ),
    "lemma8": lambda t, a, b, mean: exp(-(t**2) / (2 * a * mean + 2 * b)),
    "lemma9": lambda n, p, m: 2 * root(2, 2 * p) * sqrt(n * p / e) * m,
    "lemma10": lambda p: sqrt(2) * root(mpmath.gamma((p + 1) / 2) / sqrt(pi), p),
    "lemma11": lambda n, p, beta: sqrt(2 * p * n) * beta,
    "lemma12": lambda n, beta: sqrt(n) * beta,
    "lemma13": lambda n, p, beta: (sqrt(2 * p) + 1) * sqrt(n) * beta,
    "lemma16": upper_sum,
    "lemma16_lower": lower_sum,
    "theorem2": lambda n, delta, M, beta: (
        4 * M * (1 + e * sqrt(2 * log(e / delta))) / sqrt(n) + gap_tail(n, delta, beta)
    ),
    "theorem2_literal_proof": lambda n, delta, M, beta: (
        4 * e * M * (1 + sqrt(2 * log(e / delta))) / sqrt(n) + gap_tail(n, delta, beta)
    ),
    "R": remainder,
    "theorem3": gap,
    "remark4": lambda n, delta, M, beta, V, gamma, D: gap(n, delta, M, beta, (sqrt(V) + gamma * D) ** 2),
    "n_min": lambda delta, gamma, mu: 16 * gamma**2 * log(6 / delta) / mu**2,
    "lemma1": lambda n, delta, M, beta, V, g: g + 2 * gap(n, delta, M, beta, V),
    "remark5": lambda n, delta, M, beta, V, g, mu: 2 * (g + gap(n, delta, M, beta, V)) ** 2 / mu,
    "lemma2": lambda n, delta, M, beta, rho, eta, g: (
        (1 + eta) * (g + remainder(n, delta, M, beta)) + (1 + eta) ** 2 * rho * M * log(6 / delta) / (eta * n)
    ),
    "lemma2_large_n": lambda n, delta, M, beta, rho, g: (
        (g + remainder(n, delta, M, beta)) / (1 - 2 * sqrt(rho * log(6 / delta) / n))
        if n > 4 * rho * log(6 / delta)
        else inf
    ),
    "lemma3": lambda n, M, gamma, mu: 2 * M * gamma / (n * mu),
    "lemma3_printed": lambda n, M, gamma, mu: 4 * M * gamma / (n * mu),
    "lemma4": lambda n, M, gamma, mu, T: 2 * M * gamma / (n * mu) * (1 - (1 - mu / gamma) ** T),
    "lemma5": lambda n, M, gamma, mu, eps, eps_i: (
        gamma * (sqrt(2 / mu) * (sqrt(eps) + sqrt(eps_i)) + 2 * M / (n * mu))
    ),
    "lemma5_printed": lambda n, M, gamma, mu, eps: 2 * gamma * sqrt(2 * eps / mu) + 4 * M * gamma / (n * mu),
    "pgd_eps": pgd,
    "lemma14_projected": weighted,
    "lemma14_unprojected": lambda T, delta, M, gamma, eta1, theta, F1: (
        2 * F1 + eta1 * M**2 * (gamma * eta1 * upper_sum(T, 2 * theta) - 2 * log(delta))
    ),
    "lemma15_dist2": distance,
    "lemma15_interior": lambda T, delta, M, gamma, mu, t0: gamma * distance(T, delta, M, mu, t0) / 2,
    "lemma15": last_iterate,
    "remark12": lambda n, theta: n ** (2 / theta) if theta < 0.5 else n ** (2 / (1 - theta)),
    "theorem4": lambda n, delta, M, gamma, mu, Fstar: erm(n, delta, M, gamma, mu, Fstar),
    "theorem4_printed_inputs": lambda n, delta, M, gamma, mu, Fstar: erm(n, delta, M, gamma, mu, Fstar, 2),
    "transfer": transfer,
    "theorem5": lambda n, delta, M, gamma, mu, Fstar, T: transfer(
        erm(n, delta, M, gamma, mu, Fstar), pgd(T, M, gamma, mu), gamma / mu
    ),
    "theorem6": theorem6,
    "theorem7": lambda n, delta, M, gamma, mu, Fstar, T, t0: transfer(
        erm(n, delta / 2, M, gamma, mu, Fstar), last_iterate(T, delta / 2, M, mu, t0), gamma / mu
    ),
    "direct": direct,
    "bousquet_elisseeff2002": lambda n, delta, C, beta_loss: (
        beta_loss + (2 * beta_loss + C / n) * sqrt(n * log(1 / delta) / 2)
    ),
    "bkz2020_moment": lambda n, p, M, beta: sqrt(288) * p * n * beta * k(n) + 4 * M * sqrt(p * n),
    "bkz2020": lambda n, delta, C, beta_loss: (
        2 * beta_loss
        + e * (24 * sqrt(2) * beta_loss * k(n) * log(e / delta) + 4 * C * sqrt(log(e / delta) / n))
    ),
    "fan_lei2024": lambda n, delta, M, beta: (
        2 * beta + e * TRANSCRIPTION["eq2"](n, log(e / delta), 2 * M, 2 * beta) / n
    ),
    "ssss2010": lambda n, delta, M, mu: 4 * M**2 / (delta * mu * n),
    "ssss2010_halved": lambda n, delta, M, mu: 2 * M**2 / (delta * mu * n),
    "zyj2017_theorem3": zhang("any"),
    "zyj2017_theorem3_fast": zhang("fast"),
    "zyj2017_theorem5": zhang("nonconvex"),
    "zyj2017_theorem7": zhang_linear,
    "hrs2016_convex": lambda n, M, gamma, T, eta1, theta: 2 * M**2 * eta1 * upper_sum(T, theta) / n,
    "hrs2016_nonconvex": lambda n, M, gamma, T, c: (
        (1 + 1 / (gamma * c)) / (n - 1) * root(2 * c * M**2 * T ** (gamma * c), gamma * c + 1)
    ),
    "hrs2016_strongly_convex": lambda n, M, mu: 2 * M**2 / (mu * n),
    "marteau_ferey2019": lambda **given: marteau_ferey(lam=given.pop("lambda"), **given),
    "eq4_unit_constant": lambda n, delta, V, D, d: (
        sqrt(V * log(1 / delta) / n) + log(1 / delta) / n + max(D, 1 / n) * (sqrt(d / n) + d / n)
    ),
    "feldman_vondrak2018": lambda n, delta, beta_loss: sqrt((beta_loss + 1 / n) * log(1 / delta)),
    "feldman_vondrak2019": lambda n, delta, beta_loss: (
        beta_loss * log(n) * log(n / delta) + sqrt(log(1 / delta) / n)
    ),
    "kz2021": lambda n, delta, C, beta_loss, B0, eta, eps: (
        eps + eta * eps + (1 + 1 / eta) * (beta_loss * log(n) + (C + B0) / n) * log(1 / delta)
    ),
    "kz2021_erm": lambda n, delta, M, mu: M**2 * log(n) * log(1 / delta) / (mu * n),
    "li_liu2021": lambda n, delta, Fstar: Fstar * log(1 / delta) / n + 1 / n**2,
}


def draw(rng, found):
    """Arguments in range, spread over orders of magnitude, with n often beside a power of two."""
    names = [*found.required, *found.missing(found.required)]
    values = {name: 10 ** rng.uniform(-2, 1) for name in [*names, "gamma", "B2"]}
    values |= {
        "n": 2 ** rng.randint(2, 40) + rng.choice([-1, 0, 1, 77]),
        "T": round(10 ** rng.uniform(0, 6)),
        "d": rng.randint(1, 500),
        "delta": 10 ** rng.uniform(-9, -0.01),
        "p": rng.uniform(2, 60),
        "beta": 10 ** rng.uniform(-9, 0),
        "theta": rng.choice([0.5, rng.uniform(0.1, 0.9)]),
        "mu": values["gamma"] * rng.choice([1, 10 ** rng.uniform(-2, 0)]),
        "eta1": rng.uniform(0.01, 2) / values["gamma"],
        "lambda": values["B2"] * rng.uniform(0.01, 1),
    }
    values |= {name: rng.uniform(1, 30) for name in ("kappa", "rho", "t0")}
    return {name: values[name] for name in names}


def test_every_result_has_a_transcription():
    labels = {found.label for found in theory.results() if not found.label.startswith("logistic_first_n.")}
    assert labels == TRANSCRIPTION.keys()


@pytest.mark.parametrize("label", TRANSCRIPTION)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(rng=st.randoms(use_true_random=True))
def test_matches_fifty_digits(label, rng):
    found = theory.lookup(label)
    values = draw(rng, found)
    with mpmath.workdps(50):
        expected = float(TRANSCRIPTION[label](**{name: mpf(value) for name, value in values.items()}))
    answer = found.evaluate(values)
    number = answer.shape if isinstance(answer, theory.Shape) else answer.value
    assert number == pytest.approx(expected, rel=1e-11, abs=1e-290)
    if answer.terms:
        assert math.fsum(answer.terms.values()) == pytest.approx(number, rel=1e-13, abs=1e-290)
    if math.isinf(number):
        assert "too small" in answer.reason


def test_remark1_ratios_are_those_the_paper_quotes():
    assert round(theory.independent_term_ratio(p=2).value, 3) == 0.879
    assert round(theory.dependence_term_ratio(p=2).value, 3) == 0.634


@pytest.mark.parametrize("p", [2, 3.7, 40])
def test_remarks_1_and_14_are_ratios_of_the_bounds_they_compare(p):
    ours = theory.stable_sum_moment(n=300, p=p, M=2, beta=0.1).terms
    theirs = theory.fan_lei_stable_sum_moment(n=300, p=p, M=2, beta=0.1).terms
    first, second = (ours[term] / theirs[term] for term in ("independent", "dependence"))
    assert first == pytest.approx(theory.independent_term_ratio(p=p).value)
    assert second == pytest.approx(theory.dependence_term_ratio(p=p).value)
    sharp = theory.independent_sum_moment(n=9, p=p, m=3).value
    loose = theory.fan_lei_independent_sum_moment(n=9, p=p, m=3).value
    assert sharp / loose == pytest.approx(theory.independent_sum_ratio(p=p).value)


def test_known_variance_and_loss_constant_sharpen_theorem4():
    problem = {"n": 10**6, "delta": 0.1, "M": 3, "gamma": 2, "mu": 0.5}
    sharpened = theory.erm_excess_risk(**problem, V=0.01, M_loss=1)
    assert sharpened.value == pytest.approx(float(4 * gap(10**6, mpf(0.1), 3, mpf(8e-6), 0.01) ** 2))
    assert theory.erm_excess_risk(**problem, Fstar=1, V=0.01, M_loss=1) == sharpened
    assert theory.erm_excess_risk(**problem, Fstar=1, V=9) == theory.erm_excess_risk(**problem, Fstar=1)


@pytest.mark.parametrize(("penalty", "rows"), [(0.1, 347_864), (0.01, 7_968_057), (0.001, 282_587_488)])
def test_theorem4_sample_sizes_for_logistic_regression(penalty, rows):
    assert theory.logistic_rows_by_stability(lambda_=penalty, delta=0.05, Fstar=0.5).value == rows


@pytest.mark.parametrize(
    "case", [found for found in theory.results() if "." in found.label], ids=lambda found: found.label
)
def test_logistic_sample_sizes_sit_exactly_on_the_crossing(case):
    n = case(lambda_=0.02, delta=0.1, Fstar=0.3).value
    with mpmath.workdps(50):
        mu, delta, Fstar = mpf(0.02), mpf(0.1), mpf(0.3)
        problem = (delta, 1 + sqrt(2 * mu * log(2)), mu + 0.25, mu, Fstar)
        reached = {
            "n_min": lambda n: erm(n, *problem) < inf,
            "theorem4": lambda n: erm(n, *problem) < log(2),
            "theorem4_printed_inputs": lambda n: erm(n, *problem, slack=2) < log(2),
            "theorem4_M2": lambda n: erm(n, delta, 2, *problem[2:]) < log(2),
            "theorem4_beats_w0": lambda n: erm(n, *problem) < log(2) - Fstar,
            "direct": lambda n: direct(n, *problem) < log(2),
            "ssss2010": lambda n: 4 * problem[1] ** 2 / (delta * mu * n) < log(2),
            "theorem4_beats_direct": lambda n: erm(n, *problem) < direct(n, *problem),
        }[case.label.partition(".")[2]]
        assert reached(mpf(n))
        assert not any(reached(mpf(m)) for m in [n - 1, *(2**j for j in range(1, (n - 1).bit_length()))])


def test_theorem4_never_overtakes_the_direct_bound_when_well_conditioned():
    answer = theory.logistic_rows_for_stability_to_win(lambda_=0.1, delta=0.05, Fstar=0.5)
    assert answer.value == math.inf
    assert "no n" in answer.reason


def test_functions_keep_their_signatures():
    assert list(inspect.signature(theory.erm_stability).parameters) == ["n", "M", "gamma", "mu"]
