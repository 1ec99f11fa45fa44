"""exp and log1p as polynomials, which vectorise inside a kernel where the C library's do not."""

import math

import numpy as np

from riskcert.compiled import inline

_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = np.array([2 / (2 * power + 1) for power in range(16, -1, -1)])


@inline
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, within 2 ulp; exp(-700) below that."""
    x = max(x, -700.0)
    exponent = np.rint(x * (1 / math.log(2)))
    rest = (x - exponent * _LOG2_HIGH) - exponent * _LOG2_LOW
    total = 0.0
    for term in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[term]
    power_of_two: float = np.int64((np.int64(exponent) + 1023) << 52).view(np.float64)
    return total * power_of_two


@inline
def log1p_unit(x: float) -> float:
    """log(1 + x) for 0 <= x <= 1, within 2 ulp."""
    ratio = x / (2 + x)
    # The floor keeps the square out of the subnormal range, where arithmetic is slow.
    square = max(ratio, 1e-20) ** 2
    total = 0.0
    for term in range(len(_ATANH_SERIES)):
        total = total * square + _ATANH_SERIES[term]
    return total * ratio
