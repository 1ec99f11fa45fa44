"""exp and log1p as polynomials, which vectorise inside a kernel where the C library's do not."""

import math

import numpy as np

from riskcert.arrays import Floats
from riskcert.compiled import inline

_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Highest power first, in fours: (exp(x) - 1 - x) / x^2, and (atanh(s) / s - 1) / s^2 as a series in s^2.
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, 1, -1)]).reshape(-1, 4)
_ATANH_SERIES = np.array([1 / (2 * power + 1) for power in range(16, 0, -1)]).reshape(-1, 4)


@inline
def _polynomial(x: float, series: Floats) -> float:
    """Four terms at a time, which shortens the chain of results that one SGD step must wait for."""
    square, total = x * x, 0.0
    for i in range(len(series)):
        four = (series[i, 0] * x + series[i, 1]) * square + (series[i, 2] * x + series[i, 3])
        total = total * (square * square) + four if i else four
    return total


@inline
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, within 2 ulp; exp(-700) below that."""
    x = max(x, -700.0)
    exponent = np.rint(x * (1 / math.log(2)))
    rest = (x - exponent * _LOG2_HIGH) - exponent * _LOG2_LOW
    total = (1 + rest) + rest * rest * _polynomial(rest, _EXP_SERIES)
    power_of_two: float = np.int64((np.int64(exponent) + 1023) << 52).view(np.float64)
    return float(total * power_of_two)


@inline
def log1p_unit(x: float) -> float:
    """log(1 + x) for 0 <= x <= 1, within 2 ulp."""
    ratio = x / (2 + x)
    # The floor keeps its powers out of the subnormal range, where arithmetic is slow.
    square = max(ratio, 1e-20) ** 2
    return 2 * (ratio + ratio * square * _polynomial(square, _ATANH_SERIES))
