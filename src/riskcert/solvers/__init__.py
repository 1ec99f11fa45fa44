"""Training: ERM, projected gradient descent and stochastic gradient descent."""

from riskcert.solvers.erm import minimise
from riskcert.solvers.result import Solution

__all__ = ["Solution", "minimise"]
