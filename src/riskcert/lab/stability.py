"""Measured replace-one gradient stability against Lemmas 3 to 5."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.errors import InputError
from riskcert.lab.bounds import bound
from riskcert.lab.populations import Population, logistic_population
from riskcert.lab.records import Panel, Study
from riskcert.lab.trials import Measures, Runner, check_design, each
from riskcert.solvers import minimise
from riskcert.solvers.chains import Chains
from riskcert.solvers.pgd import descend
from riskcert.solvers.schedules import Harmonic

LEMMAS = {"ERM": "lemma3", "PGD": "lemma4", "SGD": "lemma5"}


def _trial(population: Population, alpha: float, n: int, rng: np.random.Generator) -> Measures:
    known, drawn, seed = population.constants(alpha), population.draw(rng, n + 1), int(rng.integers(2**62))
    pair = [population.on(alpha, index) for index in (drawn[:n], np.delete(drawn, n - 1))]
    steps, schedule = math.ceil(math.log(n)), Harmonic(known.mu, 4 * known.kappa)
    best = [minimise(sample, tolerance=1e-11) for sample in pair]
    models = {
        "ERM": [solution.params for solution in best],
        "PGD": [descend(sample, known.gamma, known.ball, steps) for sample in pair],
        "SGD": [Chains(sample, schedule, known.ball, [seed]).advance(16 * n).last[0] for sample in pair],
    }
    eps, eps_i = (max(pair[i].value_and_gradient(models["SGD"][i])[0] - best[i].value, 0) for i in (0, 1))
    shared = {"n": n, "M": known.M_loss, "gamma": known.gamma, "mu": known.mu}
    return {name: population.gradient_lengths(alpha, *both).max() for name, both in models.items()} | {
        "lemma3": bound("lemma3", **shared),
        "lemma4": bound("lemma4", **shared, T=steps),
        "lemma5": bound("lemma5", **shared, eps=eps, eps_i=eps_i),
    }


def stability(
    population: Population | None = None,
    alpha: float = 0.1,
    sizes: Sequence[int] = (32, 128, 512, 2048, 8192),
    trials: int = 64,
    runner: Runner | None = None,
) -> Study:
    """Swap one row, refit, and take the largest change in any population row's gradient."""
    population, sizes = population or logistic_population(), check_design(sizes, trials, 0.5)
    if not 0 < alpha < math.inf or not population.constants(alpha).mu:
        raise InputError("Lemmas 3 to 5 need strong convexity: give alpha above 0, and no free intercept.")
    cells = {n: partial(each, partial(_trial, population, alpha, n)) for n in sizes}
    settings = {"population": population.digest, "alpha": alpha, "sizes": sizes}
    found = (runner or Runner()).run("stability", settings, cells, trials)
    rows = [
        {"n": n}
        | {name: float(at[name].max()) for pair in LEMMAS.items() for name in pair}
        | {"violations": sum(int((at[name] > at[lemma]).sum()) for name, lemma in LEMMAS.items())}
        for n, at in found.items()
    ]
    panels = [Panel.of(a, rows, "n", "largest change in a gradient", [a], [b]) for a, b in LEMMAS.items()]
    summary = (
        "The largest value over the trials. PGD takes log n steps; SGD takes 16n, on the same indices twice."
    )
    return Study("stability", summary, {"stability": rows}, panels)
