"""alpha="auto": the largest penalty of a fixed grid that predicts nearly as well as the best."""

from dataclasses import replace

import numpy as np

from riskcert.arrays import Floats
from riskcert.planning.path import Stop, by_validation, walk
from riskcert.planning.thinning import thin
from riskcert.problem import Problem
from riskcert.problem.curvature import DenseHessian
from riskcert.rows import Block
from riskcert.rows.threads import single_threaded_blas
from riskcert.solvers import minimise

# A certificate divides its failure probability among these, so each extra value loosens every guarantee.
ALPHA_GRID = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)

# A penalty so large that the model is a constant, on columns of ordinary size.
_CONSTANT = 1e6
# What may be given up for a larger penalty, as shares of the gain over a constant.
_LEAST_SLACK, _MOST_SLACK, _RESCUE_SLACK = 0.002, 0.03, 0.06
# About log(grid size / delta): the rows that a sample can miss at the usual confidence.
_UNSEEN_ROWS = 5.0


def _exposure(problem: Problem, params: Floats, n_rows: int) -> tuple[float, float]:
    """(c, least) such that rows never seen add about c / (alpha + least) to a guarantee.

    A few of them, as long and as steep as any, could pull the best model along the flattest direction.
    """
    loss = problem.loss

    def extremes(block: Block) -> Floats:
        slopes = loss.evaluate(block.scores(params), block.target).slopes
        return np.array([block.squared_norms().max(initial=0), np.abs(slopes).max(initial=0)])

    square, steepest = problem.rows.reduce(extremes, np.maximum)
    least = 0.0
    if not problem.wide:
        directions = DenseHessian.at(problem, params).directions * problem.penalised
        flat = directions.reshape(len(directions), -1)
        least = max(1 / np.linalg.eigvalsh(flat @ flat.T)[-1] - problem.alpha, 0.0)
    return 2 * square * (_UNSEEN_ROWS * min(loss.lipschitz, 2 * steepest) / n_rows) ** 2, least


def choose_alpha(problem: Problem) -> Problem:
    """The problem at the chosen penalty. Guarantees loosen as alpha falls, so near ties go to the larger."""
    with single_threaded_blas():
        judged = problem
        pilot = problem.rows.sample(5000 / problem.rows.n_rows)
        if not problem.wide and pilot is not problem.rows and pilot.total_weight > 0:
            rough = replace(problem, alpha=ALPHA_GRID[4])
            judged = thin(rough, minimise(rough.on(pilot), tolerance=1e-4).params)
        path = walk(judged, (_CONSTANT, *ALPHA_GRID))
        constant, stops = next(path), []
        for stop in path:
            stops.append(stop)
            best = min(stops, key=lambda each: each.new_loss)
            # Past the best penalty fits grow slower and worse. One rise may be a dip between two scales.
            past = [later for later in stops if later.alpha < best.alpha]
            if len(past) >= (1 if by_validation(judged) else 2) and stop.new_loss > 1.02 * best.new_loss:
                break
        chosen = replace(judged, alpha=best.alpha)
        exposure, least = _exposure(chosen, best.params, problem.rows.n_rows)
    gain = max(constant.new_loss - best.new_loss, 0.0)
    worth = min(gain, best.new_loss)
    # When the best penalty's guarantee would be of little use, a useful one is worth a little more.
    useless = exposure / (best.alpha + least) > gain / 4
    most = _RESCUE_SLACK * gain if useless else _MOST_SLACK * worth

    def affordable(stop: Stop) -> bool:
        tightening = exposure * (1 / (best.alpha + least) - 1 / (stop.alpha + least))
        slack = max(best.full_optimism, _LEAST_SLACK * worth, tightening / 2)
        return stop.new_loss <= best.new_loss + min(slack, most)

    return replace(problem, alpha=next(filter(affordable, stops), best).alpha)
