"""Results as n varies: side by side, or solved for n. An argument may itself be a function of n."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from riskcert.errors import InputError
from riskcert.theory.arguments import ARGUMENTS, positive
from riskcert.theory.catalogue import lookup, results
from riskcert.theory.records import Evaluation, Shape
from riskcert.theory.result import AnyResult, Kind, Quantity
from riskcert.theory.search import BLOCKS, DOUBLINGS, first_n, lasting_n

Setting = Mapping[str, float | Callable[[int], float]]
# Each of these gathers results on different things, so "the least of them" would mean nothing.
ASSORTED = (Quantity.TOOL, Quantity.OPTIMISATION, Quantity.SAMPLE_SIZE)


@dataclass(frozen=True)
class Comparison:
    """The results on one quantity at each n in `sizes`, by label. Shapes are kept apart from bounds."""

    quantity: Quantity
    sizes: tuple[int, ...]
    bounds: Mapping[str, tuple[Evaluation, ...]]
    shapes: Mapping[str, tuple[Shape, ...]]

    @property
    def least(self) -> tuple[str | None, ...]:
        """The label of the least bound at each n; None where none is finite."""
        winners = []
        for row in range(len(self.sizes)):
            values = {label: column[row].value for label, column in self.bounds.items()}
            finite = [label for label, value in values.items() if value < math.inf]
            winners.append(min(finite, key=values.__getitem__, default=None))
        return tuple(winners)


@dataclass(frozen=True)
class SampleSize:
    """The first `n` at which a bound reaches its target, and its `value` there; or None, with a reason.

    A bound can climb back over its target after a power of two. From `lasting_n` on it does not.
    """

    label: str
    target: float
    n: int | None
    value: float | None
    lasting_n: int | None
    reason: str | None = None


def resolve(found: AnyResult, setting: Setting) -> dict[str, float]:
    """The setting as numbers: functions of n are taken at its own n, and counts among them rounded up."""
    values = {name: given for name, given in setting.items() if not callable(given)}
    for name, given in setting.items():
        if not callable(given):
            continue
        if "n" not in values:
            raise InputError(f"{name} is written in terms of n, so give n as a number.")
        value = given(int(ARGUMENTS["n"].check("n", values["n"])))
        whole = name in found.arguments and found.arguments[name].whole and math.isfinite(value)
        values[name] = math.ceil(value) if whole else value
    if "n" not in found.arguments and any(map(callable, setting.values())):
        del values["n"]
    return values


def evaluate_at(found: AnyResult, n: int, setting: Setting) -> Evaluation | Shape:
    """A result at n, with arguments that may be functions of n."""
    return found.evaluate(resolve(found, {**setting, "n": n}))


def log_spaced_sizes(smallest: float, largest: float, points: int) -> tuple[int, ...]:
    """Up to `points` whole sample sizes, evenly spaced on a log scale."""
    low, high = ARGUMENTS["n"].check("n", smallest), ARGUMENTS["n"].check("n", largest)
    if low >= high or not 2 <= points <= 1000:
        raise InputError(
            f"Cannot space {points} sizes from n={low} to n={high}: "
            "need 2 to 1000 points, and the first n under the last."
        )
    start, step = math.log10(low), (math.log10(high) - math.log10(low)) / (points - 1)
    inner = (round(float(f"{10 ** (start + i * step):.12g}")) for i in range(1, points - 1))
    return tuple(sorted({int(low), *inner, int(high)}))


def compare(sizes: Sequence[int], setting: Setting, labels: Sequence[str] = ()) -> tuple[Comparison, ...]:
    """The named results, or else all whose arguments the setting supplies; one comparison a quantity.

    Supplying a result's arguments does not establish its hypotheses: read them.
    """
    if "n" in setting:
        raise InputError("n is what a comparison varies: leave it out, and give its range instead.")
    columns: dict[AnyResult, list[Evaluation | Shape]] = {}
    refusals: dict[AnyResult, InputError] = {}
    for found in [_comparable(label) for label in labels] or _applicable(setting):
        try:
            columns[found] = [evaluate_at(found, n, _share(found, setting)) for n in sizes]
        except InputError as refusal:
            # A result that nobody named may just not apply, as Theorem 6 does not at theta = 1.
            if labels:
                raise
            refusals[found] = refusal
    chosen = list(columns)
    if unused := [name for name in setting if not any(name in found.arguments for found in chosen)]:
        for found, cause in refusals.items():
            if not found.arguments.keys().isdisjoint(unused):
                raise cause
        raise InputError(
            f"None of {', '.join(found.label for found in chosen)} takes {', '.join(unused)}. "
            "Leave it out, or name the result it is meant for to learn what else that needs."
        )
    comparisons = []
    for quantity in dict.fromkeys(found.quantity for found in chosen):
        bounds: dict[str, tuple[Evaluation, ...]] = {}
        shapes: dict[str, tuple[Shape, ...]] = {}
        for found in (found for found in chosen if found.quantity is quantity):
            if found.kind is Kind.SHAPE:
                shapes[found.label] = tuple(cell for cell in columns[found] if isinstance(cell, Shape))
            else:
                bounds[found.label] = tuple(cell for cell in columns[found] if isinstance(cell, Evaluation))
        comparisons.append(Comparison(quantity, tuple(sizes), bounds, shapes))
    return tuple(comparisons)


def solve_for_n(label: str, target: float, setting: Setting) -> SampleSize:
    """The first n at which an upper bound is at most `target`."""
    found = lookup(label)
    target = positive("value that the bound must reach").check("target", target)
    if found.kind is not Kind.UPPER:
        raise InputError(f"{found.label} is not an upper bound ({found.kind}), so no n follows from it.")
    if "n" in setting:
        raise InputError("n is what is being solved for: leave it out.")
    if "n" not in found.arguments and not any(map(callable, setting.values())):
        raise InputError(f"{found.label} does not depend on n. Tie an argument to n, as in T=n.")

    refusals: dict[int, InputError] = {}

    def curve(n: int) -> float:
        # An argument such as delta=4/n is out of range at some n, which are then simply no answer.
        try:
            answer = evaluate_at(found, n, setting)
        except InputError as refusal:
            refusals[n] = refusal
            return math.inf
        assert isinstance(answer, Evaluation)
        return answer.value

    n = first_n(curve, target)
    if n is not None:
        return SampleSize(found.label, target, n, curve(n), lasting_n(curve, target))
    if all(block[-1] in refusals for block in BLOCKS):
        raise refusals[BLOCKS[0][-1]]
    reason = f"{found.label} stays above {target:g} at every n up to 2^{DOUBLINGS}. Raise the target"
    ties = {"beta": "beta=4/n", "beta_loss": "beta_loss=4/n", "T": "T=n^2", "g": "g=1/n", "D": "D=1/n^0.5"}
    fixed = [tie for name, tie in ties.items() if name in setting and not callable(setting[name])]
    reason += f", or let what is fixed move with n, as in {' '.join(fixed)}." if fixed else "."
    return SampleSize(found.label, target, None, None, None, reason)


def _share(found: AnyResult, setting: Setting) -> Setting:
    share = {name: value for name, value in setting.items() if name in found.arguments}
    # Lemma 1 uses gamma and mu only as a pair, and one of them may be here for another result.
    pair = {"gamma", "mu"}
    if pair <= found.arguments.keys() - set(found.required) and not pair <= share.keys():
        return {name: value for name, value in share.items() if name not in pair}
    return share


def _comparable(label: str) -> AnyResult:
    found = lookup(label)
    if found.quantity in ASSORTED:
        raise InputError(f"{found.label} has no rival over n; evaluate it on its own.")
    return found


def _applicable(setting: Setting) -> list[AnyResult]:
    candidates = [found for found in results() if found.quantity not in ASSORTED]
    chosen = [found for found in candidates if not found.missing({"n", *setting})]
    if not chosen:
        raise InputError(
            "No bound has all its arguments. Give, for example, delta, M, gamma, mu and Fstar; "
            "or name a result to learn what it is missing."
        )
    return chosen
