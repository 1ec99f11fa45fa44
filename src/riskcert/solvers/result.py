"""What every solver returns."""

from dataclasses import dataclass

from riskcert.arrays import Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted model, and how the run ended.

    Attributes:
        params: shape (k, width), the intercept last.
        value: the objective at `params`.
        gradient_norm: the length of the objective's gradient there.
        steps: passes over the rows for ERM and PGD, single-row steps for SGD.
        shortfall: None when the run converged; else what is missing, and the remedy.
    """

    params: Floats
    value: float
    gradient_norm: float
    steps: int
    shortfall: str | None = None

    @property
    def converged(self) -> bool:
        return self.shortfall is None
