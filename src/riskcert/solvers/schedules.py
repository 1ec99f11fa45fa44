"""SGD's two schedules. Each maps step numbers t = 1, 2, ... to step sizes."""

from dataclasses import dataclass

from riskcert.arrays import Floats


@dataclass(frozen=True)
class Harmonic:
    """2/(mu(t + t0)), as in Theorem 7."""

    mu: float
    t0: float

    def __call__(self, t: Floats) -> Floats:
        return (2 / self.mu) / (t + self.t0)


@dataclass(frozen=True)
class Polynomial:
    """eta1 t^-theta, as in Theorem 6."""

    eta1: float
    theta: float

    def __call__(self, t: Floats) -> Floats:
        return self.eta1 * t**-self.theta


Schedule = Harmonic | Polynomial
