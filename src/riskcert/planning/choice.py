"""alpha="auto": the largest penalty of a fixed grid that predicts nearly as well as the best."""

from dataclasses import replace

from riskcert.planning.path import Stop, walk
from riskcert.planning.thinning import thin
from riskcert.problem import Problem
from riskcert.rows.threads import single_threaded_blas
from riskcert.solvers import minimise

# A certificate divides its failure probability among these, so each extra value loosens every guarantee.
ALPHA_GRID = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)

# A penalty so large that the model is a constant, on columns of ordinary size.
_CONSTANT = 1e6
# What may be given up for a larger penalty, as shares of the gain over a constant.
_LEAST_SLACK, _MOST_SLACK = 0.002, 0.03


def _slack(best: Stop, constant: Stop) -> float:
    """A loss that is small beside both the sampling error and the model's worth."""
    worth = max(min(constant.new_loss - best.new_loss, best.new_loss), 0.0)
    return min(max(best.full_optimism, _LEAST_SLACK * worth), _MOST_SLACK * worth)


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
            past = stops[stops.index(best) + 1 :]
            if len(past) >= (1 if problem.wide else 2) and stop.new_loss > 1.02 * best.new_loss:
                break
    limit = best.new_loss + _slack(best, constant)
    return replace(problem, alpha=next((stop for stop in stops if stop.new_loss <= limit), best).alpha)
