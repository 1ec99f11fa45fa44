"""The results against the things they bound, computed exactly or simulated, from both sides."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from riskcert import theory

SIGNS = np.array(list(itertools.product([-1.0, 1.0], repeat=12)))


def moment(vectors, p):
    lengths = np.linalg.norm(np.reshape(vectors, (len(vectors), -1)), axis=1)
    return np.mean(lengths**p) ** (1 / p)


def assert_holds(measured, bound, within):
    """The bound is true, and at most `within` times the truth."""
    assert measured <= float(bound) * (1 + 1e-12)
    assert float(bound) <= within * measured * (1 + 1e-12)


@pytest.mark.parametrize("p", [2, 3.5, 8])
def test_signed_sums(p):
    vectors = np.random.default_rng(0).normal(size=(12, 3))
    lengths = np.linalg.norm(vectors, axis=1)
    exact = moment(SIGNS @ vectors, p)
    assert_holds(exact, theory.signed_sum_constant(p=p).value * np.linalg.norm(lengths), within=1.4)
    assert_holds(exact, theory.independent_sum_moment(n=12, p=p, m=moment(lengths, p)), within=4)


def test_khintchine_constant_is_the_gaussian_moment():
    assert theory.signed_sum_constant(p=2).value == pytest.approx(1)
    assert theory.signed_sum_constant(p=6).value == pytest.approx(15 ** (1 / 6))


@pytest.mark.parametrize("p", [2, 5])
def test_bounded_differences(p):
    h = SIGNS / 2  # each input moves its own coordinate by 1
    assert_holds(moment(h.sum(axis=1), p), theory.bounded_difference_moment(n=12, p=p, beta=1), within=5)
    assert_holds(moment(h, 1), theory.vector_bounded_difference_mean(n=12, beta=1), within=2)
    assert_holds(moment(h, p), theory.vector_bounded_difference_moment(n=12, p=p, beta=1), within=9)


@pytest.mark.parametrize("p", [2, 6])
def test_stable_sum(p):
    M, beta = 1.0, 0.05
    summands = SIGNS * (M + beta / 2 * (SIGNS.sum(axis=1, keepdims=True) - SIGNS))
    bound = theory.stable_sum_moment(n=12, p=p, M=M, beta=beta)
    assert_holds(moment(summands.sum(axis=1), p), bound, within=20)
    assert bound.value < theory.fan_lei_stable_sum_moment(n=12, p=p, M=M, beta=beta).value


@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-6])
def test_tail_from_moments(delta):
    # An exponential variable has ||X||_p = Gamma(p + 1)^(1/p) <= p/sqrt2.
    assert_holds(-math.log(delta), theory.tail_from_moments(delta=delta, a=0, b=0.5**0.5), within=5)


@pytest.mark.parametrize("chance", [0.5, 0.1, 0.002])
@pytest.mark.parametrize("delta", [0.1, 1e-4])
def test_mean_error_on_two_points(chance, delta):
    n = 500
    counts = np.arange(n + 1)
    errors, mass = 2 * np.abs(counts / n - chance), stats.binom.pmf(counts, n, chance)
    bound = theory.vector_mean_error(n=n, delta=delta, M=1, sigma2=4 * chance * (1 - chance)).value
    assert mass[errors > bound].sum() <= delta < mass[errors > bound / 4.5].sum()


def test_self_bounded_lower_tail():
    # h counts successes; h_i sets input i to a success, so sum (h_i - h)^2 is the number of failures.
    exact = stats.binom.cdf(50 - 15, 100, 0.5)
    bound = theory.self_bounded_lower_tail(t=15, a=0, b=100, mean=50).value
    assert exact < bound < 0.5
    assert theory.self_bounded_lower_tail(t=1, a=0, b=0, mean=1).value == 0


@pytest.mark.parametrize("T", [1, 7, 5000])
@pytest.mark.parametrize("theta", [0, 0.3, 0.5, 1, 2.5])
def test_step_sums(T, theta):
    exact = math.fsum(t**-theta for t in range(1, T + 1))
    assert_holds(exact, theory.step_sum_upper(T=T, theta=theta), within=2)
    if theta < 1:
        assert_holds(theory.step_sum_lower(T=T, theta=theta).value, exact, within=1.25)


@pytest.mark.parametrize("T", [1, 4, 200])
def test_stability_of_erm_and_pgd_is_attained_by_the_model(T):
    # f = mu w^2/2 - z w with z = +-M: a regulariser and an M-Lipschitz loss, run with a larger gamma.
    n, M, gamma, mu = 20, 1.5, 2.0, 0.5
    means = np.array([M, M - 2 * M / n])
    w = np.zeros(2)
    for _ in range(T):
        w -= (mu * w - means) / gamma
    problem = {"n": n, "M": M, "gamma": gamma, "mu": mu}
    assert gamma * np.ptp(means / mu) == pytest.approx(theory.erm_stability(**problem).value)
    assert gamma * np.ptp(w) == pytest.approx(theory.pgd_stability(**problem, T=T).value)
    apart = means / mu + [0.3, -0.1]
    change = theory.gradient_change_between_runs(**problem, eps=mu * 0.3**2 / 2, eps_i=mu * 0.1**2 / 2)
    assert gamma * np.ptp(apart) == pytest.approx(change.value)


@pytest.mark.parametrize("T", [1, 3, 25])
def test_pgd_error(T):
    gamma, mu, w = 2.0, 0.5, 1.0
    for _ in range(T):
        w -= mu * w / gamma
    assert_holds(mu * w**2 / 2, theory.pgd_optimisation_error(T=T, M=mu, gamma=gamma, mu=mu), within=5.4)


def sgd_paths(steps, low):
    """Projected SGD on (w - z)^2/2 with z = +-1, on [low, 1] from 1. M = 2, and the ERM is max(low, 0)."""
    rng = np.random.default_rng(1)
    path = [np.ones(2000)]
    for step in steps:
        path.append(np.clip(path[-1] - step * (path[-1] - rng.choice([-1, 1], size=2000)), low, 1))
    return np.array(path)


@pytest.mark.parametrize("low", [-1, 0.2], ids=["interior", "boundary"])
def test_sgd_last_iterate(low):
    run = {"T": 300, "delta": 0.1, "M": 2, "mu": 1, "t0": 4}
    last, best = sgd_paths(2 / (np.arange(1, 301) + 4), low)[-1], max(low, 0)
    error = np.quantile((last**2 - best**2) / 2, 0.9)
    assert_holds(np.quantile((last - best) ** 2, 0.9), theory.sgd_squared_distance(**run), within=200)
    assert_holds(error, theory.sgd_optimisation_error(**run), within=200)
    if best == 0:
        assert_holds(error, theory.sgd_interior_optimisation_error(**run, gamma=1), within=20)


@pytest.mark.parametrize("theta", [0.25, 0.5, 0.75])
def test_sgd_weighted_sums(theta):
    steps = 0.5 * np.arange(1, 301) ** -theta
    run = {"T": 300, "delta": 0.1, "M": 2, "eta1": 0.5, "theta": theta}
    # Steps under 1 never leave [-1, 1], so these paths are the unprojected ones too.
    squares = np.quantile(steps @ sgd_paths(steps, -1)[:-1] ** 2, 0.9)
    assert_holds(squares / 2, theory.sgd_weighted_error_sum(**run, mu=1), within=15)
    assert_holds(squares, theory.sgd_weighted_gradient_sum(**run, gamma=1, F1=1), within=15)


def test_transfer_is_attained():
    # F = w^2/2, the ERM is at 0.1 with gap 0.1, and w lies 0.3 beyond it.
    bound = theory.excess_risk_from_optimisation_error(E=0.1**2 / 2, eps=0.3**2 / 2, kappa=1)
    assert bound.value == pytest.approx(0.4**2 / 2)


@pytest.mark.parametrize(
    ("noise", "slope"), [(lambda n: 4 / n, -2), (lambda n: 0.5, -1)], ids=["low", "noisy"]
)
def test_rate_is_two_only_when_the_noise_shrinks(noise, slope):
    # f = (w - z)^2/2 on [-1, 1], where z = +-1 with probability noise(n), else 0. The ERM is the mean.
    rng = np.random.default_rng(2)

    def problem(n):
        return {"n": n, "delta": 0.05, "M": 2, "gamma": 1, "mu": 1, "Fstar": noise(n) / 2}

    for n in (100, 10**5):
        counts = rng.multinomial(n, [noise(n) / 2, noise(n) / 2, 1 - noise(n)], size=20_000)
        excess = np.quantile(((counts[:, 0] - counts[:, 1]) / n) ** 2 / 2, 0.95)
        assert_holds(excess, theory.erm_excess_risk_direct(**problem(n)), within=11)
        assert excess < theory.erm_excess_risk(**problem(n)).value
    for bound in (theory.erm_excess_risk, theory.erm_excess_risk_direct):
        fall = math.log10(bound(**problem(10**16)).value / bound(**problem(10**14)).value) / 2
        assert fall == pytest.approx(slope, abs=0.07)
