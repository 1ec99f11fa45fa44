"""Training: ERM, projected gradient descent and stochastic gradient descent."""

from riskcert.solvers.constrained import minimise_within
from riskcert.solvers.erm import minimise
from riskcert.solvers.pgd import projected_gradient_descent
from riskcert.solvers.result import Solution, Trace
from riskcert.solvers.sgd import SgdOptions, stochastic_gradient_descent

__all__ = [
    "SgdOptions", "Solution", "Trace", "minimise", "minimise_within", "projected_gradient_descent",
    "stochastic_gradient_descent",
]  # fmt: skip
