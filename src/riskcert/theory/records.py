"""What a result evaluates to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Evaluation:
    """A result as a number. It is infinite, with a reason, where the result says nothing.

    `terms` add up to `value`. `details` are quantities met on the way, such as the stability used.
    """

    value: float
    terms: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, float] = field(default_factory=dict)
    reason: str | None = None

    def __float__(self) -> float:
        return float(self.value)

    def noting(self, **details: float) -> "Evaluation":
        return replace(self, details={**self.details, **details})

    def times(self, factor: float) -> "Evaluation":
        return total(**{name: factor * term for name, term in self.terms.items()}).noting(**self.details)


@dataclass(frozen=True)
class Shape:
    """An order of growth with its unknown constant set to 1. NOT A BOUND: only its slope means anything.

    It has no `value` and does not convert to float, so it cannot slip into a calculation with bounds.
    """

    shape: float
    terms: Mapping[str, float] = field(default_factory=dict)
    warning: str = field(default="order only, not a bound", init=False)


def total(**terms: float) -> Evaluation:
    return Evaluation(sum(terms.values()), terms)


def nothing_proved(reason: str) -> Evaluation:
    return Evaluation(math.inf, reason=reason)


def order_only(**terms: float) -> Shape:
    return Shape(sum(terms.values()), terms)
