"""Are the rates real? Excess-risk quantiles against n for the ERM, PGD and SGD."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.lab.bounds import bound
from riskcert.lab.populations import noise_family
from riskcert.lab.records import Panel, Row, Study
from riskcert.lab.trials import Measures, Runner, check_design
from riskcert.rows import Block
from riskcert.solvers import minimise
from riskcert.solvers.chains import Chains
from riskcert.solvers.pgd import descend
from riskcert.solvers.sampling import Sampler
from riskcert.solvers.schedules import Harmonic

# Each family's noise is p = shrinking/n + floor, and its F(w*) is p/2.
FAMILIES = {"low noise": (16, 0.0), "noisy": (0, 0.5), "crossover": (16, 2.0**-8)}
ALPHA, START = 1.0, np.full((1, 4), 0.5)
SIZES = (128, 256, 512, 1024, 2048, 4096, 2**14, 2**16, 2**18, 2**20)
ALGORITHMS, BOUNDS = ("ERM", "PGD", "SGD"), ("theorem4", "theorem5", "theorem7", "direct")


def _noise(family: str, n: int) -> float:
    return min(1.0, FAMILIES[family][0] / n + FAMILIES[family][1])


def _steps(n: int, kappa: float) -> tuple[int, int]:
    """PGD's steps and SGD's."""
    return math.ceil(kappa * math.log(n)) + 1, math.ceil(n * n / 16)


def _batch(family: str, n: int, with_sgd: bool, rng: np.random.Generator, count: int) -> Measures:
    population = noise_family(_noise(family, n))
    known, truth = population.constants(ALPHA), population.problem(ALPHA)
    samples = [population.sample(rng, n, ALPHA) for _ in range(count)]
    pgd_steps, sgd_steps = _steps(n, known.kappa)
    models = {
        "ERM": [minimise(sample, tolerance=1e-12).params for sample in samples],
        "PGD": [descend(sample, known.gamma, known.ball, pgd_steps, START) for sample in samples],
    }
    if with_sgd:
        samplers = [sample.rows.reduce(_sampler) for sample in samples]
        seeds, schedule = rng.integers(2**62, size=count).tolist(), Harmonic(known.mu, 4 * known.kappa)
        chains = Chains(truth, schedule, known.ball, seeds, samplers=samplers, start=START)
        models["SGD"] = list(chains.advance(sgd_steps).last)
    # F is quadratic and least at 0, so this is the excess risk, with no subtraction to lose it in.
    return {name: [np.vdot(w, truth.value_and_gradient(w)[1]) / 2 for w in ws] for name, ws in models.items()}


def _sampler(block: Block) -> Sampler:
    return Sampler(np.repeat(block.index, block.weight.astype(int)))


def _bounds(family: str, n: int, delta: float) -> Row:
    p = _noise(family, n)
    known = noise_family(p).constants(ALPHA)
    pgd_steps, sgd_steps = _steps(n, known.kappa)
    shared = {"n": n, "delta": delta, "Fstar": p / 2, "M": known.M, "gamma": known.gamma, "mu": known.mu}
    own = {"M_loss": known.M_loss}
    extras: tuple[Row, ...] = own, own | {"T": pgd_steps}, own | {"T": sgd_steps, "t0": 4 * known.kappa}, {}
    return {label: bound(label, **shared, **extra) for label, extra in zip(BOUNDS, extras, strict=True)}


def fit_slope(sizes: Sequence[int], samples: Sequence[Floats], level: float) -> Row:
    """The log-log slope of a quantile, with a 95% bootstrap interval over the trials."""
    rng = np.random.default_rng(0)
    versions = [np.vstack([trials, rng.choice(trials, (500, len(trials)))]) for trials in samples]
    heights = np.log(np.maximum(np.quantile(versions, level, axis=-1), 1e-300))
    slopes = np.polyfit(np.log(sizes), heights, 1)[0]
    low, high = np.quantile(slopes[1:], [0.025, 0.975]).tolist()
    return {"from n": sizes[0], "to n": sizes[-1], "slope": float(slopes[0]), "low": low, "high": high}


def rates(
    sizes: Sequence[int] = SIZES, trials: int = 256, delta: float = 0.05, sgd_up_to: int = 4096,
    runner: Runner | None = None,
) -> Study:  # fmt: skip
    """PGD takes kappa log n steps and SGD n^2/16, both from a distance of 1. SGD stops at n = `sgd_up_to`."""
    sizes = check_design(sizes, trials, delta, points=2)
    if sgd_up_to > 10**5:
        raise InputError(
            f"sgd_up_to is {sgd_up_to}; SGD takes n^2/16 steps a trial, so give 100,000 or less."
        )
    cells = {(name, n): partial(_batch, name, n, n <= sgd_up_to) for name in FAMILIES for n in sizes}
    found = (runner or Runner()).run("rates", {"sizes": sizes, "sgd_up_to": sgd_up_to}, cells, trials)
    table, slopes, panels = [], [], []
    for family, (shrinking, floor) in FAMILIES.items():
        rows = [
            {"family": family, "n": n}
            | {a: float(np.quantile(found[family, n].get(a, math.nan), 1 - delta)) for a in ALGORITHMS}
            | _bounds(family, n, delta)
            for n in sizes
        ]
        table += rows
        panels.append(Panel.of(family, rows, "n", f"excess risk, {1 - delta:g} quantile", ALGORITHMS, BOUNDS))
        turn = shrinking / floor if shrinking and floor else None
        spans = (
            [[n for n in sizes if n <= turn / 4], [n for n in sizes if n >= 4 * turn]] if turn else [sizes]
        )
        for span in spans:
            for name in ALGORITHMS:
                if len(run := [n for n in span if name in found[family, n]]) >= 2:
                    fit = fit_slope(run, [found[family, n][name] for n in run], 1 - delta)
                    slopes.append({"family": family, "algorithm": name} | fit)
    summary = (
        "The rate is 1/n^2 only while F(w*) shrinks like 1/n; with fixed noise it is 1/n. "
        "The crossover family's F(w*) is 8/n + 1/512, which turns at n = 4096."
    )
    return Study("rates", summary, {"quantiles": table, "slopes": slopes}, panels)
