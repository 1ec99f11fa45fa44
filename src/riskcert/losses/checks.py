"""Numerical checks of a loss against its own derivatives and declared properties.

They look at a fine grid, so they catch mistakes and prove nothing. Each allows for rounding.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.errors import InputError
from riskcert.losses.base import Loss
from riskcert.losses.builtin import LOGISTIC, SQUARED, SQUARED_HINGE, huber
from riskcert.losses.custom import compile_formula

_POINTS_A_SIDE = 50_000
_ROUNDING = 64 * np.finfo(float).eps
_SLACK = 1e-9
# A loss without finite constants may overflow beyond this, and its slope may jump at so many points.
_FINITE_WITHIN = 30.0
_MOST_CORNERS = 16


def check_loss(loss: Loss) -> None:
    """Raise InputError if the formula does not compile, or contradicts itself or a declared property."""
    _check_fields(loss)
    if loss not in (LOGISTIC, SQUARED, SQUARED_HINGE) and not (
        loss.parameter > 0 and loss == huber(loss.parameter)
    ):
        _check_formula(replace(loss, kinks=None if loss.kinks is None else tuple(loss.kinks)))


def _check_fields(loss: Loss) -> None:
    def number(value: object) -> float:
        return float(value) if isinstance(value, Real) else math.nan

    kinks = [number(kink) for kink in loss.kinks] if isinstance(loss.kinks, tuple) else [math.nan]
    rules = {
        "kind": (loss.kind in ("margin", "residual"), "'margin' or 'residual'"),
        "n_scores": (loss.n_scores == 1, "1: your own loss takes one score"),
        "parameter": (math.isfinite(number(loss.parameter)), "a finite number"),
        "kinks": (
            loss.kinks is None or (all(map(math.isfinite, kinks)) and kinks == sorted(set(kinks))),
            "a tuple of numbers in rising order, or None",
        ),
    }
    for name in ("convex", "unimodal_curvature"):
        rules[name] = isinstance(getattr(loss, name), bool), "True or False"
    for name in ("lipschitz", "smoothness", "self_concordance"):
        rules[name] = number(getattr(loss, name)) >= 0, "a number of 0 or more, or leave it out"
    for name, (valid, wanted) in rules.items():
        if not valid:
            raise InputError(f"The loss '{loss.name}' has {name}={getattr(loss, name)!r}; give {wanted}.")


@dataclass(frozen=True)
class _Samples:
    """The formula along a rising grid, with the rounding error to allow in each of its three results."""

    m: Floats
    results: tuple[Floats, ...]
    noise: tuple[Floats, ...]


# Where a rule is broken, and a description for the grid point with that number.
_Rule = tuple[Mask, Callable[[int], str]]


@cache
def _check_formula(loss: Loss) -> None:
    compile_formula(loss)
    with np.errstate(all="ignore"):
        samples = _sample(loss)
        for broken, describe in (*_derivative_rules(loss, samples), *_property_rules(loss, samples)):
            if broken.any():
                # Of the offending points, the one nearest to 1 in size is the easiest to check by hand.
                places = np.flatnonzero(broken)
                place = int(places[np.abs(np.log(np.abs(samples.m[places]) + 1e-3)).argmin()])
                raise InputError(
                    f"The loss '{loss.name}' {describe(place)} near m = {samples.m[place]:.4g}. "
                    "Correct the formula or what is declared of it."
                )


def _sample(loss: Loss) -> _Samples:
    sizes = [1.0, *(abs(size) for size in (loss.parameter, *(loss.kinks or ())) if size)]
    finest, scale = 1e-2 * min(sizes), max(sizes)
    side = finest * np.sinh(np.linspace(0, math.asinh(1e6 * scale / finest), _POINTS_A_SIDE + 1))
    m = np.concatenate([-side[:0:-1], side])
    results = loss.profile(m)
    finite = np.isfinite(results).all(axis=0)
    required = np.abs(m) <= (_FINITE_WITHIN if min(loss.lipschitz, loss.smoothness) == math.inf else math.inf)
    if (faults := m[required & ~finite]).size:
        raise InputError(
            f"The loss '{loss.name}' gives NaN or infinity at m = {faults[np.abs(faults).argmin()]:.4g}. "
            "Rewrite the formula so that nothing in it overflows or divides by zero."
        )
    # Only the unbroken stretch around 0 is judged.
    keep = (m > m[~finite & (m < 0)].max(initial=-math.inf)) & (
        m < m[~finite & (m > 0)].min(initial=math.inf)
    )
    m, kept = m[keep], tuple(result[keep] for result in results)
    # A small result may be the difference of terms as large as m, or as the parameter's square.
    terms = np.abs(m) + scale**2, scale, 1.0
    return _Samples(m, kept, tuple(_ROUNDING * (np.abs(r) + t) for r, t in zip(kept, terms, strict=True)))


def _derivative_rules(loss: Loss, samples: _Samples) -> Iterator[_Rule]:
    def rule(order: int, name: str) -> _Rule:
        # By the mean value theorem, the slope of a chord is a value of the derivative along it.
        function, claimed, steps = samples.results[order], samples.results[order + 1], np.diff(samples.m)
        chords, spread = np.diff(function) / steps, np.abs(np.diff(claimed))
        middle = (claimed[:-1] + claimed[1:]) / 2
        allowed = spread + 1e-5 * np.abs(middle) + samples.noise[order][1:] / steps
        # The derivative may turn between two points; its neighbours show by how much.
        bends = np.abs(np.diff(claimed, 2))
        allowed[1:-1] += np.maximum(bends[:-1], bends[1:])
        broken = np.abs(chords - middle) > allowed
        if order and loss.smoothness == math.inf and loss.kinks is None and loss.self_concordance == math.inf:
            broken &= broken.sum() > _MOST_CORNERS
        return broken, lambda i: f"gives {middle[i]:.6g} as its {name}, but differences give {chords[i]:.6g}"

    yield rule(0, "first derivative")
    yield rule(1, "second derivative")


def _property_rules(loss: Loss, samples: _Samples) -> Iterator[_Rule]:
    m, (value, slope, curvature), (value_noise, slope_noise, curvature_noise) = vars(samples).values()
    yield value < -value_noise, lambda i: f"is negative ({value[i]:.6g})"
    if loss.kind == "margin":
        yield slope > slope_noise, lambda i: f"is of kind 'margin' but rises, with slope {slope[i]:.6g},"
    else:
        at_zero = value[m == 0][0]
        yield value < at_zero - value_noise, lambda i: "is of kind 'residual' but is lower than at 0"
    if loss.convex:
        bent = (curvature < -curvature_noise) | np.append(np.diff(slope) < -slope_noise[1:], False)
        yield bent, lambda i: "is declared convex (the default; say convex=False), but its slope falls"
    for name, result, what in (("lipschitz", slope, "first"), ("smoothness", curvature, "second")):
        yield _bound_rule(name, getattr(loss, name), np.abs(result), what)
    if loss.unimodal_curvature:
        rim = np.minimum(np.maximum.accumulate(curvature), np.maximum.accumulate(curvature[::-1])[::-1])
        dips = rim - curvature > _SLACK * np.abs(rim) + curvature_noise
        yield dips, lambda i: "declares unimodal_curvature, but its second derivative falls and rises again"
    if loss.self_concordance < math.inf:
        low, high = np.sort([curvature[:-1], curvature[1:]], axis=0)
        reach = (low + curvature_noise[1:]) * np.exp(loss.self_concordance * np.diff(m)) * (1 + _SLACK)
        yield (
            high > reach,
            lambda i: (
                f"declares self_concordance={loss.self_concordance:g}, but its curvature changes faster"
            ),
        )
    if loss.kinks is not None:
        same_piece = np.searchsorted(loss.kinks, m[:-1], "left") == np.searchsorted(
            loss.kinks, m[1:], "right"
        )
        changes = same_piece & (np.abs(np.diff(curvature)) > curvature_noise[1:])
        yield changes, lambda i: f"declares kinks={loss.kinks}, but its second derivative also changes"


def _bound_rule(name: str, declared: float, sizes: Floats, what: str) -> _Rule:
    worst = sizes.max()
    return (
        (sizes == worst) & (worst > declared * (1 + _SLACK)),
        lambda i: f"declares {name}={declared:g}, but its {what} derivative reaches {worst:.6g} in size",
    )
