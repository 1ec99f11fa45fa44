"""A loss: the mathematics of one row, and the properties that proofs ask of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numba.extending import register_jitable

from riskcert.arrays import Floats
from riskcert.compiled import INLINE_OPTIONS
from riskcert.errors import InputError
from riskcert.losses.calls import CompiledLoss, compile_tile, evaluate_rows

Formula = Callable[[float, float], tuple[float, float, float]]


class Derivatives(NamedTuple):
    """Each row's loss, shape (n,), with its first and second derivatives in each score, (k, n)."""

    values: Floats
    slopes: Floats
    curvatures: Floats


@dataclass(frozen=True)
class Loss:
    """A nonnegative loss of one number m: the margin (label times score) or the residual (score - target).

    Attributes:
        formula: (m, parameter) -> (value, first derivative, second derivative), in Python that Numba compiles.
        kind: "margin" for labels -1 and 1, where the loss never rises with m; "residual" for a
            number, where the loss is least at m = 0.
        lipschitz: a bound on the first derivative's size.
        smoothness: a bound on the second derivative's size.
        unimodal_curvature: the second derivative never falls and then rises again.
        self_concordance: a constant c with |third derivative| <= c * second derivative.
        kinks: for a piecewise-quadratic loss, the values of m where the second derivative jumps.
    """

    name: str
    formula: Formula
    kind: Literal["margin", "residual"]
    parameter: float = 0.0
    convex: bool = True
    lipschitz: float = math.inf
    smoothness: float = math.inf
    unimodal_curvature: bool = False
    self_concordance: float = math.inf
    kinks: tuple[float, ...] | None = None
    n_scores: int = 1

    @property
    def compiled(self) -> CompiledLoss:
        return CompiledLoss(_scalar_tile(self.formula, self.kind == "margin").address, float(self.parameter))

    @property
    def score_basis(self) -> Floats:
        """Orthonormal columns that span the score vectors which the loss can tell apart."""
        return np.ones((1, 1))

    def evaluate(self, scores: Floats, targets: Floats) -> Derivatives:
        """The loss and its derivatives at scores of shape (k, n)."""
        scores, targets = np.ascontiguousarray(scores, float), np.ascontiguousarray(targets, float)
        if scores.shape != (self.n_scores, len(targets)):
            raise InputError(f"scores has shape {scores.shape}; give {(self.n_scores, len(targets))}.")
        result = Derivatives(np.empty(len(targets)), np.empty(scores.shape), np.empty(scores.shape))
        evaluate_rows(*self.compiled, scores, targets, *result)
        return result

    def hessians(self, at: Derivatives, targets: Floats) -> Floats:
        """Each row's Hessian in its scores, shape (k, k, n)."""
        return at.curvatures[None]

    def profile(self, m: Floats) -> Derivatives:
        """The formula at each margin or residual; all three arrays have the shape of m."""
        flat = np.reshape(m, (1, -1))
        result = self.evaluate(flat, np.full(flat.size, float(self.kind == "margin")))
        return Derivatives(*(np.reshape(part, np.shape(m)) for part in result))

    def require(self, purpose: str, *properties: str) -> None:
        """Refuse a loss that lacks one of the named properties."""
        for name in properties:
            value = getattr(self, name)
            if value is False or value is None or value == math.inf:
                raise InputError(
                    f"{purpose} needs a loss with the property '{name}', which '{self.name}' lacks. "
                    "Declare it if it holds, or choose another loss."
                )


@cache
def _scalar_tile(formula: Formula, margin: bool) -> Any:
    # A plain function in the closure, unlike a dispatcher, gives Numba's cache a stable key.
    row = register_jitable(**INLINE_OPTIONS)(formula)

    def tile(
        count: int, k: int, stride: int, parameter: float,
        scores: Any, targets: Any, values: Any, slopes: Any, curvatures: Any,
    ) -> None:  # fmt: skip
        for i in range(count):
            target = targets[i]
            value, slope, curvature = row(scores[i] * target if margin else scores[i] - target, parameter)
            values[i], slopes[i], curvatures[i] = value, slope * target if margin else slope, curvature

    tile.__qualname__ = f"{formula.__name__}_{margin}_tile"
    return compile_tile(tile, keep=formula.__module__.startswith("riskcert."))
