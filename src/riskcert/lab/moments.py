"""The moments of a stable sum against Theorem 1 and against Fan and Lei's bound."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.errors import InputError
from riskcert.lab.bounds import bound
from riskcert.lab.records import Panel, Study
from riskcert.lab.trials import Measures, Runner, check_design

_AXES = 2


def _batch(n: int, M: float, beta: float, rng: np.random.Generator, count: int) -> Measures:
    """Z_i is a random axis times a fair sign, and g_i = Z_i (M + beta/2 times the sum of the other signs)."""
    counts = rng.multinomial(n, np.full(2 * _AXES, 0.5 / _AXES), count)
    plus, minus = counts[:, :_AXES], counts[:, _AXES:]
    net = plus - minus
    sums = M * net + beta / 2 * (net * net.sum(axis=1, keepdims=True) - plus - minus)
    return {"length": np.linalg.norm(sums, axis=1)}


def moments(
    n: int = 1024,
    orders: Sequence[float] = (2, 3, 4, 6, 8, 12),
    trials: int = 200_000,
    runner: Runner | None = None,
) -> Study:
    """Sums of independent, mixed and purely dependent vectors that meet Theorem 1's hypotheses exactly."""
    (n,) = check_design([n], trials, 0.5)
    if not orders or not all(2 <= p <= 32 for p in orders):
        raise InputError(f"order is {list(orders)}; need 2 <= p <= 32.")
    cases = {
        "independent": (1.0, 0.0),
        "mixed": (1.0, 1 / math.sqrt(n)),
        "dependent": (0.0, 1 / math.sqrt(n)),
    }
    cells = {case: partial(_batch, n, *constants) for case, constants in cases.items()}
    found = (runner or Runner()).run("moments", {"n": n}, cells, trials, 50_000)
    table, panels = [], []
    for case, (M, beta) in cases.items():
        rows = []
        for p in sorted(orders):
            ours, theirs = (bound(label, n=n, p=p, M=M, beta=beta) for label in ("theorem1", "eq2"))
            measured = float(np.mean(found[case]["length"] ** p) ** (1 / p))
            rows.append(
                {
                    "case": case,
                    "p": p,
                    "measured": measured,
                    "theorem1": ours,
                    "eq2": theirs,
                    "ratio": ours / theirs,
                }
            )
        table += rows
        panels.append(Panel.of(case, rows, "p", "p-norm of the sum", ["measured"], ["theorem1", "eq2"]))
    summary = (
        f"Sums of {n:,} vectors. eq2 is Fan and Lei's bound. Simulation understates the highest moments."
    )
    return Study("moments", summary, {"moments": table}, panels)
