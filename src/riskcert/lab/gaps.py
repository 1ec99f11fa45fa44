"""Gradient gaps against Theorems 2 and 3 and Lemmas 1 and 2."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.arrays import Floats
from riskcert.lab.bounds import bound
from riskcert.lab.populations import Population, directions, logistic_population
from riskcert.lab.records import Panel, Study
from riskcert.lab.trials import Measures, Runner, check_design, each
from riskcert.losses import SQUARED, Loss
from riskcert.problem import Problem
from riskcert.problem.constants import strong_growth
from riskcert.solvers import minimise
from riskcert.solvers.pgd import descend


def _sigmoid(margin: float, _: float) -> tuple[float, float, float]:
    value = 1 / (1 + math.exp(min(margin, 700.0)))
    return value, -value * (1 - value), value * (1 - value) * (1 - 2 * value)


SIGMOID = Loss("sigmoid", _sigmoid, "margin", convex=False, lipschitz=0.25, smoothness=1 / math.sqrt(108))


def _variance(population: Population, alpha: float, params: Floats) -> float:
    return float(np.average(population.gradient_lengths(alpha, params) ** 2, weights=population.chances))


def _measure(population: Population, sample: Problem, params: Floats, shared: dict[str, float]) -> Measures:
    true, seen = (risk.value_and_gradient(params)[1] for risk in (population.problem(sample.alpha), sample))
    return {
        "gap": np.linalg.norm(true - seen),
        "g": np.linalg.norm(seen),
        "gradient": np.linalg.norm(true),
        "theorem2": bound("theorem2", **shared),
        "theorem3": bound("theorem3", **shared, V=_variance(population, sample.alpha, params)),
    }


def _nonconvex(n: int, delta: float, rng: np.random.Generator) -> Measures:
    population, steps = logistic_population(SIGMOID), 3
    known, sample = population.constants(0.0), population.sample(rng, n, 0.0)
    # A step of 1/gamma at most doubles the distance between two runs, and the swap adds 2M/(n gamma).
    shared = {"n": n, "delta": delta, "M": known.M, "beta": 2 * known.M * (2**steps - 1) / n}
    return _measure(population, sample, descend(sample, known.gamma, math.inf, steps), shared)


def _polyak_lojasiewicz(n: int, delta: float, rng: np.random.Generator) -> Measures:
    population, alpha = logistic_population(), 0.5
    known, sample = population.constants(alpha), population.sample(rng, n, alpha)
    shared = {"n": n, "delta": delta, "M": known.M, "beta": known.beta(n)}
    found = _measure(population, sample, minimise(sample).params, shared)
    V = _variance(population, alpha, minimise(population.problem(alpha)).params)
    return found | {"lemma1": bound("lemma1", **shared, V=V, g=found["g"], gamma=known.gamma, mu=known.mu)}


def _strong_growth(n: int, delta: float, rng: np.random.Generator) -> Measures:
    X, steps = directions(32, 2), math.ceil(2 * math.log(n))
    population = Population(X, X @ [0.6, 0.8], SQUARED)
    known, sample = population.constants(0.0, max_norm=2.0), population.sample(rng, n, 0.0)
    # On a convex loss a step never moves two runs apart, so only the swap's 2M/(n gamma) adds up.
    shared = {"n": n, "delta": delta, "M": known.M, "beta": 2 * known.M * steps / n}
    found = _measure(population, sample, descend(sample, known.gamma, known.ball, steps), shared)
    rho = strong_growth(population.problem(0.0))
    return found | {"lemma2": bound("lemma2", **shared, rho=rho, eta=1, g=found["g"])}


SIZES = tuple(10**power for power in range(2, 9))
CASES = {"nonconvex": _nonconvex, "PL": _polyak_lojasiewicz, "strong growth": _strong_growth}
# Each result, and the quantity that it bounds.
BOUNDED = {"theorem2": "gap", "theorem3": "gap", "lemma1": "gap", "lemma2": "gradient"}


def gaps(
    sizes: Sequence[int] = SIZES, trials: int = 128, delta: float = 0.05,
    runner: Runner | None = None,
) -> Study:  # fmt: skip
    """A nonconvex loss, a PL risk and a strong-growth problem, each with an algorithm of proved stability."""
    sizes = check_design(sizes, trials, delta)
    cells = {(case, n): partial(each, partial(CASES[case], n, delta)) for case in CASES for n in sizes}
    found = (runner or Runner()).run("gaps", {"sizes": sizes, "delta": delta}, cells, trials, 64)
    tables, panels = {}, []
    for case in CASES:
        labels = [label for label in BOUNDED if label in found[case, sizes[0]]]
        measured = list(dict.fromkeys(BOUNDED[label] for label in labels))
        tables[case] = [
            {"n": n}
            | {name: float(np.quantile(at[name], 1 - delta)) for name in measured}
            | {label: float(np.median(at[label])) for label in labels}
            | {"violations": sum(int((at[BOUNDED[label]] > at[label]).sum()) for label in labels)}
            for n in sizes
            for at in [found[case, n]]
        ]
        panels.append(Panel.of(case, tables[case], "n", "length", measured, labels))
    summary = (
        f"The gap's {1 - delta:g} quantile, and each bound's median. Lemma 2 bounds the population gradient."
    )
    return Study("gaps", summary, tables, panels)
