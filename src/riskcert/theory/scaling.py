"""Arguments that move with the sample size, written as text: 4/n, n^2, 3*log(n), 1/sqrt(n)."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
FACTOR = re.compile(rf"([*/])({NUMBER}|n|log\(n\)|sqrt\(n\))(?:\^({NUMBER}))?")
BASES: dict[str, Callable[[int], float]] = {"n": float, "log(n)": math.log, "sqrt(n)": math.sqrt}


@dataclass(frozen=True)
class Scaling:
    """A product of (operator, base, exponent) factors."""

    factors: tuple[tuple[str, str, float], ...]

    def __call__(self, n: int) -> float:
        product = 1.0
        try:
            for operator, base, exponent in self.factors:
                factor = math.pow(BASES[base](n) if base in BASES else float(base), exponent)
                product = product * factor if operator == "*" else product / factor
        except (ArithmeticError, ValueError):
            # No argument's range holds NaN, so the result refuses it by name.
            return math.nan
        return product


def parse_scaling(text: str) -> float | Scaling | None:
    """A number, or a function of n if the text mentions n; None if it is neither."""
    if text.isdecimal() and len(text) < 200:
        return int(text)
    product = "*" + text.strip().lower().replace("**", "^")
    if FACTOR.sub("", product):
        return None
    scaling = Scaling(tuple((op, base, float(power or 1)) for op, base, power in FACTOR.findall(product)))
    return scaling if any(base in BASES for _, base, _ in scaling.factors) else scaling(1)
