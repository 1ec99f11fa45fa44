"""Finding the sample size at which a curve comes down to a target.

The factor ceil(log2 n) makes a bound jump up after each power of two, so one bisection would not do.
Between jumps, a curve is taken to fall, to rise, or to fall and then rise.
"""

from bisect import bisect_left
from collections.abc import Callable

DOUBLINGS = 60
LARGEST_N = 2**DOUBLINGS
BLOCKS = [range(2**j + 1, 2 ** (j + 1) + 1) for j in range(DOUBLINGS)]

Curve = Callable[[int], float]


def first_n(curve: Curve, target: float) -> int | None:
    """The least n >= 2 with curve(n) <= target, or None if there is none up to LARGEST_N."""
    for block in BLOCKS:
        if curve(block[0]) <= target:
            return block[0]
        lowest = block[-1] if curve(block[-1]) <= target else _lowest(curve, block)
        if curve(lowest) <= target:
            return _crossing(curve, target, range(block[0], lowest + 1))
    return None


def lasting_n(curve: Curve, target: float) -> int | None:
    """The least n from which curve stays at or under target, as far as LARGEST_N; else None."""
    start = None
    for block in reversed(BLOCKS):
        if curve(block[-1]) > target:
            break
        if curve(block[0]) > target:
            return _crossing(curve, target, block)
        start = block[0]
    return start


def _crossing(curve: Curve, target: float, sizes: range) -> int:
    return sizes[bisect_left(sizes, True, key=lambda n: curve(n) <= target)]


def _lowest(curve: Curve, block: range) -> int:
    # Neighbouring n differ by less than rounding once n is large, so slopes are read over a stride.
    grid = block[:: max(1, len(block) >> 20)]
    if len(grid) < 3 or curve(grid[-1]) <= curve(grid[-2]):
        return block[-1]
    if curve(grid[1]) > curve(grid[0]):
        return block[0]
    return grid[bisect_left(range(len(grid) - 1), True, key=lambda i: curve(grid[i + 1]) > curve(grid[i]))]
