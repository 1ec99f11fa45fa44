"""On finite populations the truth is exact, so a certificate can be too low or far too high."""

import numpy as np
import pytest
import scipy.sparse
from plain import LOSSES, Objective, draw, estimator
from scipy.stats import binom

from riskcert import LinearClassifier, certify


def allowed_misses(draws):
    return binom.ppf(0.999, draws, 0.05)


def check_draws(population, certify_draw, draws, loosest):
    """The guarantee and its bands hold, and are within `loosest` times the largest true excess."""
    best = population.minimiser()
    least, scores = population(best)[0], np.squeeze(population.scores(best))
    bounds, truths, misses = [], [], 0
    for seed in range(draws):
        cert = certify_draw(np.random.default_rng(seed), seed)
        bounds.append(cert.excess_risk)
        truths.append(population(cert.model.params)[0] - least)
        low, high = cert.bands(population.X)
        assert np.median(high - low) < 8 * np.abs(scores).max()
        misses += bounds[-1] < truths[-1] or not ((low <= scores) & (scores <= high)).all()
    assert misses <= allowed_misses(draws) // 2
    assert max(truths) < np.median(bounds) < loosest * max(truths)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
def test_every_loss(loss, intercept):
    X, y = draw(loss, 300, 3, np.random.default_rng(0), signal=1)
    bounds = {"radius": 3**0.5} | ({"target_range": (y.min(), y.max())} if loss == "squared" else {})

    def certify_draw(rng, seed):
        rows = rng.integers(len(y), size=2500)
        model = estimator(loss, alpha=0.01, fit_intercept=intercept).fit(X[rows], y[rows])
        cert = certify(model, X[rows], y[rows], random_state=seed, **bounds)
        assert cert.uncovered == 0
        return cert

    check_draws(Objective(loss, X, y, 0.01, intercept), certify_draw, 12, 15)


def test_weights_and_groups():
    rng = np.random.default_rng(1)
    X, y = draw("logistic", 150, 2, rng)
    # A group is three copies of a row, so counting its rows as independent would be wrong.
    weights = rng.uniform(0.2, 2, 150)

    def certify_draw(rng, seed):
        rows = rng.integers(150, size=2000).repeat(3)
        model = LinearClassifier(alpha=0.01).fit(X[rows], y[rows], weights[rows])
        groups = np.arange(len(rows)) // 3
        cert = certify(
            model,
            X[rows],
            y[rows],
            radius=1.5,
            random_state=seed,
            sample_weight=weights[rows],
            groups=groups,
            max_weight=6,
        )
        assert cert.scored_units == 2000
        return cert

    check_draws(Objective("logistic", X, y, 0.01, True, weights), certify_draw, 12, 20)


def test_held_out_rows():
    X, y = draw("logistic", 300, 3, np.random.default_rng(2))

    def certify_draw(rng, seed):
        train, fresh = rng.integers(300, size=(2, 2000))
        return certify(
            LinearClassifier(alpha=0.01).fit(X[train], y[train]),
            X[fresh],
            y[fresh],
            radius=1.8,
            held_out=True,
        )

    check_draws(Objective("logistic", X, y, 0.01), certify_draw, 12, 10)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "squared"])
def test_wide_sparse_rows_with_a_free_intercept(loss):
    rng = np.random.default_rng(3)
    dense, y = draw(loss, 1500, 2, rng)
    X = scipy.sparse.hstack(
        [dense * 0.6, scipy.sparse.random_array((1500, 4000), density=2e-3, rng=rng) / 6]
    ).tocsr()
    radius, population = scipy.sparse.linalg.norm(X, axis=1).max(), Objective(loss, X, y, 0.02)
    best = estimator(loss, alpha=0.02).fit(X, y).model_.params
    assert np.linalg.norm(population(best)[1]) < 1e-8
    population.minimiser = lambda: best
    span = {"target_range": (y.min(), y.max())} if loss == "squared" else {}

    def certify_draw(rng, seed):
        rows = rng.integers(1500, size=8000)
        model = estimator(loss, alpha=0.02).fit(X[rows], y[rows])
        return certify(model, X[rows], y[rows], radius=radius, random_state=seed, **span)

    check_draws(population, certify_draw, 4, 40)


@pytest.mark.parametrize(
    ("points", "chances", "n", "alpha"),
    [
        ([0.01, -0.01, 1.0], [0.4975, 0.4975, 0.005], 200, 1e-5),
        ([1.0, -1.0, 1.0], [0.4995, 0.4995, 0.001], 1000, 1e-4),
    ],
    ids=["rare far mislabelled point", "rare flip in separable data"],
)
def test_rare_rows_that_most_samples_never_see(points, chances, n, alpha):
    X, y = np.array(points)[:, None], np.array([1, 0, 0])
    population = Objective("logistic", X, y, alpha, False, np.array(chances))
    least, misses, estimate_misses = population(population.minimiser())[0], 0, 0
    for seed in range(30):
        rows = np.random.default_rng(seed).choice(3, n, p=chances)
        model = LinearClassifier(alpha=alpha, fit_intercept=False).fit(X[rows], y[rows])
        cert, truth = (
            certify(model, X[rows], y[rows], radius=1.0, random_state=seed),
            population(model.coef_)[0] - least,
        )
        assert (
            cert.excess_risk
            <= np.logaddexp(0, abs(model.coef_[0, 0])) + alpha * model.coef_[0, 0] ** 2 + 1e-4
        )
        misses += cert.excess_risk < truth
        estimate_misses += 20 * cert.estimate < truth
    assert misses <= allowed_misses(30) // 2 < estimate_misses


def test_the_uncovered_share_bounds_the_mass_beyond_the_observed_radius():
    shares, truths = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.random((200, 1)), rng.integers(2, size=200)
        cert = certify(LinearClassifier(alpha=1).fit(X, y), X, y)
        shares.append(cert.uncovered)
        truths.append(1 - X.max())
    assert shares == pytest.approx([1 - 0.0025 ** (1 / 200)] * 12)
    assert max(truths) < shares[0]
