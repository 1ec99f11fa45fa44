"""Timing shared by the benchmarks."""

import time


def best_of(function, repeats=5, budget=10.0):
    """The least of several timings in seconds, after one call to warm up. Slow calls repeat less."""
    time.sleep(0.3)  # BLAS threads spin for a while after whatever ran before.
    start = time.perf_counter()
    function()
    first = time.perf_counter() - start
    timings = [first]
    for _ in range(repeats if first * repeats < budget else int(first < budget)):
        start = time.perf_counter()
        function()
        timings.append(time.perf_counter() - start)
    return min(timings)
