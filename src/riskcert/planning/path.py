"""The loss, without its penalty, along a path of falling penalties."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskcert.arrays import Floats
from riskcert.planning.thinning import chances
from riskcert.problem import Problem
from riskcert.rows import Block, Rows
from riskcert.rows.keys import stream, uniform_keys
from riskcert.solvers import minimise
from riskcert.stability.step import Expansion

_VALIDATION_KEYS = stream(0, "validation")
_VALIDATION_SHARE = 0.2
_LOOSE = 1e-5
_LEAVE_ONE_OUT_WORK = 1e10


class Stop(NamedTuple):
    """One penalty's fit.

    Attributes:
        fitted: its mean loss on the rows it saw.
        optimism: how much higher that is on rows it did not see.
        full_optimism: the same, had the rows not been thinned.
    """

    alpha: float
    params: Floats
    fitted: float
    optimism: float
    full_optimism: float

    @property
    def new_loss(self) -> float:
        """The loss on new rows of a fit to all the rows."""
        return self.fitted + (self.optimism + self.full_optimism) / 2


def mean_loss(problem: Problem, params: Floats) -> float:
    loss = problem.loss
    total = problem.rows.reduce(lambda block: block.loss_and_gradient(loss, params)[0])
    return total / problem.rows.total_weight


def _left_out(problem: Problem, params: Floats) -> Stop:
    expansion, rows = Expansion.at(problem, params)

    def sums(block: Block) -> Floats:
        scores, values = block.columns["scores"], block.columns["values"]
        rise = expansion.loss.evaluate(scores + expansion.steps(block).shift, block.target).values - values
        return np.asarray(np.stack([values, rise, rise * chances(block)]) @ block.weight)

    return Stop(problem.alpha, params, *(rows.reduce(sums) / expansion.total_weight).tolist())


def _split(rows: Rows) -> tuple[Rows, Rows]:
    def held(block: Block) -> Floats:
        return uniform_keys(_VALIDATION_KEYS, block.units) < _VALIDATION_SHARE

    training = rows.derive(lambda block: block.select(~held(block)))
    validation = rows.derive(lambda block: block.select(held(block)))
    return (training, validation) if training.total_weight and validation.total_weight else (rows, rows)


def by_validation(problem: Problem) -> bool:
    """Whether leave-one-out, which takes a pass with a square matrix, would cost far more than a fit."""
    k, width = problem.shape
    return problem.wide or problem.rows.n_rows * (k * width) ** 2 > _LEAVE_ONE_OUT_WORK


def walk(problem: Problem, alphas: Iterable[float], start: Floats | None = None) -> Iterator[Stop]:
    """Fit each penalty from the last one's fit. Leave-one-out judges it, or a fifth of the rows if that is slow."""
    training, validation = _split(problem.rows) if by_validation(problem) else (problem.rows, None)
    for alpha in alphas:
        current = replace(problem, rows=training, alpha=alpha)
        start = minimise(current, start, _LOOSE).params
        if validation is None:
            yield _left_out(current, start)
        else:
            fitted = mean_loss(current, start)
            optimism = mean_loss(problem.on(validation), start) - fitted
            yield Stop(alpha, start, fitted, optimism, optimism)
