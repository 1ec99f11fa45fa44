"""SGD's step-weighted population gradients against Theorem 6."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.errors import InputError
from riskcert.lab.bounds import bound
from riskcert.lab.populations import noise_family
from riskcert.lab.rates import ALPHA, START
from riskcert.lab.records import Panel, Study
from riskcert.lab.trials import Measures, Runner, check_design
from riskcert.solvers.chains import Chains
from riskcert.solvers.sampling import Sampler
from riskcert.solvers.schedules import Polynomial

NOISE, ETA1, _STRETCH = 0.5, 0.25, 2048
STEPS = tuple(4**power for power in range(2, 10))


def _batch(n: int, theta: float, steps: Sequence[int], rng: np.random.Generator, count: int) -> Measures:
    population, schedule = noise_family(NOISE), Polynomial(ETA1, theta)
    truth, ball = population.problem(ALPHA), population.constants(ALPHA).ball
    # The risk is quadratic and least at 0, so its gradient is this matrix times the model.
    hessian = np.vstack([truth.value_and_gradient(axis[None])[1] for axis in np.eye(START.size)])
    samplers = [
        Sampler(np.arange(len(population.target)), rng.multinomial(n, population.block.weight))
        for _ in range(count)
    ]
    chains = Chains(
        truth, schedule, ball, rng.integers(2**62, size=count).tolist(), samplers=samplers, start=START
    )
    total, weight, averages = np.zeros(count), 0.0, {}
    for stop in steps:
        while chains.steps < stop:
            etas = schedule(np.arange(chains.steps, min(stop, chains.steps + _STRETCH)) + 1.0)
            total += etas @ np.square(chains.walk(len(etas))[:, :, 0] @ hessian).sum(axis=-1)
            weight += etas.sum()
        averages[str(stop)] = total / weight
    return averages


def weighted(
    n: int = 10**7,
    steps: Sequence[int] = STEPS,
    thetas: Sequence[float] = (0.25, 0.5, 0.75),
    trials: int = 64,
    delta: float = 0.05,
    runner: Runner | None = None,
) -> Study:
    """The average of |grad F(w_t)|^2, weighted by the steps t^-theta/4, against the number of steps."""
    (n,), steps = check_design([n], trials, delta), check_design(steps, trials, delta)
    if not thetas or not all(0 < theta < 1 for theta in thetas):
        raise InputError(f"theta is {list(thetas)}; need 0 < theta < 1.")
    cells = {theta: partial(_batch, n, theta, steps) for theta in thetas}
    found = (runner or Runner()).run("weighted", {"n": n, "steps": steps}, cells, trials)
    shared = noise_family(NOISE).constants(ALPHA).arguments | {"n": n, "delta": delta, "Fstar": NOISE / 2}
    table, panels = [], []
    for theta, at in found.items():
        rows = [
            {"theta": theta, "T": T, "measured": float(np.quantile(at[str(T)], 1 - delta))}
            | {"theorem6": bound("theorem6", **shared, T=T, eta1=ETA1, theta=theta)}
            for T in steps
        ]
        table += rows
        panels.append(
            Panel.of(f"theta = {theta:g}", rows, "T", "weighted squared gradient", ["measured"], ["theorem6"])
        )
    return Study(
        "weighted", f"The {1 - delta:g} quantile after T steps on {n:,} rows.", {"weighted": table}, panels
    )
