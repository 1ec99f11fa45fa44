"""Boxes that cover every possible best model, and the bound proved so far on each.

A box holds the models w = centre + e whose r = |e|_H and rho = N(e) lie in given intervals.
"""

import math

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificates.crossfit.geometry import Geometry

Boxes = tuple[slice, slice]


def _edges(lowest: float, typical: float, highest: float) -> Floats:
    """0, then geometric steps that are finest around `typical`, up to `highest`."""
    stops = np.log(np.clip([lowest, typical / 6, typical * 12, typical * 2e3, highest], 1e-300, highest))
    parts = [
        np.linspace(start, stop, min(200, math.ceil((stop - start) / math.log(ratio))), endpoint=False)
        for start, stop, ratio in zip(stops, stops[1:], (1.2, 1.025, 1.05, 2.0), strict=False)
        if stop > start
    ]
    return np.hstack([0.0, *map(np.exp, parts), highest])


class Grid:
    """Box (i, j) spans r[i] to r[i + 1] and rho[j] to rho[j + 1]. An empty box has the bound -infinity."""

    def __init__(self, geometry: Geometry, typical: float, farthest: float, everywhere: float) -> None:
        most, least = geometry.stretch, geometry.least_stretch
        self.r = _edges(typical / 8, typical, farthest / least)
        self.rho = _edges(typical * max(least, most / 1000) / 4, typical * most / 2, farthest)
        possible = (self.rho[:-1] <= most * self.r[1:, None]) & (self.rho[1:] >= least * self.r[:-1, None])
        self.bounds = np.where(possible, everywhere, -math.inf)

    def lower(self, boxes: Boxes, bounds: Floats) -> None:
        # fmin skips a NaN, so a failed computation leaves the box as it was.
        np.fmin(self.bounds[boxes], bounds, out=self.bounds[boxes])

    def standing(self) -> tuple[Floats, Floats, Floats]:
        """The outer r and both ends in rho of each box that can hold the best model: those not below zero."""
        i, j = np.nonzero(self.bounds >= 0)
        return self.r[i + 1], self.rho[j], self.rho[j + 1]
