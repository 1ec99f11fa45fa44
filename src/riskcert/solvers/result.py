"""What every solver returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riskcert.arrays import Floats, Integers


def checkpoints(last: int) -> Iterator[int]:
    """Where a run is looked at: after each of the first steps, then after every further fifth or so."""
    stop = 1
    while stop < last:
        yield stop
        stop += max(1, stop // 5)
    yield last


@dataclass(frozen=True, eq=False)
class Trace:
    """A run at its checkpoints: the steps taken, the models (checkpoints, k, width), and their quality."""

    steps: Integers
    params: Floats
    values: Floats
    gradient_norms: Floats

    @classmethod
    def of(cls, seen: Sequence["Solution"]) -> "Trace":
        rows = [(at.steps, at.params, at.value, at.gradient_norm) for at in seen]
        return cls(*map(np.array, zip(*rows, strict=True)))


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted model, and how the run ended.

    Attributes:
        params: shape (k, width), the intercept last.
        value: the objective at `params`.
        gradient_norm: the length of the objective's gradient there.
        steps: passes over the rows for ERM and PGD, single-row steps for SGD.
        shortfall: None when the run converged; else what is missing, and the remedy.
        optimisation_error: for PGD and SGD on a convex loss, `value` less the least objective.
        statistical_error: what that was judged against, an estimate of trace(H^-1 Cov)/(2n).
    """

    params: Floats
    value: float
    gradient_norm: float
    steps: int
    shortfall: str | None = None
    optimisation_error: float | None = None
    statistical_error: float | None = None
    trace: Trace | None = None

    @property
    def converged(self) -> bool:
        return self.shortfall is None
