"""exp and log1p as polynomials, which vectorise inside a kernel where the C library's do not."""

import math

import numpy as np

from riskcert.arrays import Floats
from riskcert.compiled import inline

_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Lowest power first: (exp(x) - 1 - x) / x^2, and (atanh(s) / s - 1) / s^2 as a series in s^2.
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(2, 14)])
_ATANH_SERIES = np.array([1 / (2 * power + 1) for power in range(1, 17)])


@inline
def _four_terms(x: float, series: Floats, first: int) -> float:
    """Grouping terms shortens the chain that one SGD step waits for. A loop here would not vectorise."""
    return float(
        (series[first] + series[first + 1] * x) + (x * x) * (series[first + 2] + series[first + 3] * x)
    )


@inline
def _twelve_terms(x: float, series: Floats, first: int) -> float:
    fourth = (x * x) * (x * x)
    rest = _four_terms(x, series, first + 4) + fourth * _four_terms(x, series, first + 8)
    return _four_terms(x, series, first) + fourth * rest


@inline
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, within 2 ulp; exp(-700) below that."""
    x = max(x, -700.0)
    exponent = np.rint(x * (1 / math.log(2)))
    rest = (x - exponent * _LOG2_HIGH) - exponent * _LOG2_LOW
    total = (1 + rest) + rest * rest * _twelve_terms(rest, _EXP_SERIES, 0)
    power_of_two: float = np.int64((np.int64(exponent) + 1023) << 52).view(np.float64)
    return float(total * power_of_two)


@inline
def log1p_unit(x: float) -> float:
    """log(1 + x) for 0 <= x <= 1, within 2 ulp."""
    ratio = x / (2 + x)
    # The floor keeps its powers out of the subnormal range, where arithmetic is slow.
    square = max(ratio, 1e-20) ** 2
    series = _four_terms(square, _ATANH_SERIES, 0) + square**4 * _twelve_terms(square, _ATANH_SERIES, 4)
    return 2 * (ratio + ratio * square * series)
