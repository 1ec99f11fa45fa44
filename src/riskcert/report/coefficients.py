"""A model's coefficients in the user's terms, each with its estimated interval and guaranteed band."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from riskcert.arrays import Floats, Integers
from riskcert.certificates.record import Ellipsoid
from riskcert.report.findings import shown

if TYPE_CHECKING:
    from riskcert.api.certificate import Certificate


@dataclass(frozen=True)
class Effect:
    """How the score moves with one change in a row. `label` names the class, if each has a score."""

    name: str
    change: str
    label: str | None
    value: float
    estimated: tuple[float, float]
    guaranteed: tuple[float, float]


@dataclass(frozen=True)
class _Term:
    """`factor` times a coefficient, less the coefficient of the `reference` level if there is one."""

    name: str
    change: str
    column: int
    factor: float = 1.0
    reference: int = -1


def _round_step(scale: float) -> float:
    power = 10.0 ** math.floor(math.log10(scale))
    return min((power * digit for digit in (1, 2, 5, 10)), key=lambda step: abs(math.log(step / scale)))


def _table_terms(cert: "Certificate") -> list[_Term]:
    features, errors = cert.model.transformer.features_, cert.estimates.standard_error
    terms, levels = [], defaultdict(list)
    for place, feature in enumerate(features):
        if feature.role in ("number", "date"):
            step = _round_step(feature.scale)
            change = f"{shown(step)} days later" if feature.role == "date" else f"up by {shown(step)}"
            terms.append(_Term(feature.column, change, place, step / feature.scale))
        elif feature.role == "missing":
            terms.append(_Term(feature.column, "empty, against a typical value", place))
        elif feature.role == "level":
            levels[feature.column].append(place)
    for column, places in levels.items():
        # Only differences between levels mean anything. The best measured level makes the steadiest base.
        base = places[0]
        if errors is not None and len(places) > 2:
            base = places[np.square(errors.directions[..., places]).sum(axis=(0, 1)).argmin()]
        against = shown(features[base].level)
        terms += [
            _Term(column, f"{shown(features[place].level)}, against {against}", place, 1.0, base)
            for place in places
            if place != base
        ]
    return terms


def _combine(values: Floats, columns: Integers, references: Integers) -> Floats:
    return np.asarray(values[..., columns] - values[..., references] * (references >= 0))


def _limits(region: Ellipsoid | None, columns: Integers, references: Integers, stretch: float) -> Floats:
    """Shape (2, k, terms), or infinite ends that broadcast to it."""
    if region is None:
        return np.array([-math.inf, math.inf]).reshape(2, 1, 1)
    squares = np.square(_combine(region.directions, columns, references)).sum(axis=0)
    half = stretch * np.sqrt(squares + region.spread**2 * (1 + (references >= 0)))
    centre = _combine(region.centre, columns, references)
    return np.array([centre - half, centre + half])


def largest_effects(cert: "Certificate", count: int) -> tuple[list[Effect], int]:
    """The largest effects, largest first, and how many there are in all."""
    model = cert.model
    if model.transformer is not None:
        terms = _table_terms(cert)
        total = len(terms)
    else:
        total, names = model.n_features, model.feature_names
        places = np.argsort(-np.abs(model.coef).max(axis=0), kind="stable")[:count].tolist()
        terms = [_Term(str(names[at]) if names else f"x{at}", "up by 1", at) for at in places]
    columns = np.array([term.column for term in terms], int)
    references = np.array([term.reference for term in terms], int)
    factors = np.array([term.factor for term in terms])
    values = _combine(model.params, columns, references) * factors
    quantile = NormalDist().inv_cdf((1 + cert.confidence) / 2)
    estimated, guaranteed = (
        np.broadcast_to(_limits(region, columns, references, stretch) * factors, (2, *values.shape))
        for region, stretch in ((cert.estimates.standard_error, quantile), (cert.region, 1 + 1e-9))
    )
    order = np.argsort(-np.abs(values).ravel(), kind="stable")[:count]
    labels = [shown(label) for label in model.classes.tolist()] if len(values) > 1 else [None]
    effects = [
        Effect(
            shown(terms[at].name), terms[at].change, labels[score], float(values[score, at]),
            tuple(estimated[:, score, at].tolist()), tuple(guaranteed[:, score, at].tolist()),
        )
        for score, at in zip(*np.unravel_index(order, values.shape), strict=True)
    ]  # fmt: skip
    return effects, total * len(values)


def effect_unit(cert: "Certificate", target: str | None = None) -> str:
    model = cert.model
    if model.classes is None:
        return "the prediction" if target is None else f"the predicted {target}"
    if len(model.classes) > 2:
        return "a class's score (its log-odds against the average class)"
    positive = shown(model.classes.tolist()[1])
    return f"the {'log-odds' if model.loss.name == 'logistic' else 'score'} of '{positive}'"
