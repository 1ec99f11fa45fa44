"""A formula together with its label, its hypotheses and the checks on its arguments."""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import Generic, ParamSpec, TypeVar, cast

from riskcert.errors import InputError
from riskcert.theory.arguments import ARGUMENTS, Argument
from riskcert.theory.records import Evaluation, Shape, nothing_proved

P = ParamSpec("P")
Answer = TypeVar("Answer", bound=Evaluation | Shape, covariant=True)
Declared = TypeVar("Declared", bound=Evaluation | Shape)


class Kind(StrEnum):
    UPPER = "upper bound"
    LOWER = "lower bound"
    FIGURE = "figure"
    SHAPE = "order only, not a bound"


class Quantity(StrEnum):
    """What a result speaks of. Only results on the same quantity are compared."""

    EXCESS_RISK = "excess risk"
    UNREGULARISED_EXCESS = "unregularised excess risk"
    GRADIENT_GAP = "gradient gap"
    POPULATION_GRADIENT = "population gradient"
    WEIGHTED_GRADIENTS = "weighted squared gradients"
    STABILITY = "gradient stability"
    LOSS_GAP = "loss gap"
    EXPECTED_LOSS_GAP = "expected loss gap"
    STABLE_SUM = "moment of a stable sum"
    INDEPENDENT_SUM = "moment of an independent sum"
    MEAN_ERROR = "error of a mean"
    OPTIMISATION = "optimisation"
    SAMPLE_SIZE = "sample size"
    TOOL = "tools"


class SampleTooSmall(Exception):
    """Raised inside a formula; the caller gets infinity with this as the reason."""


def require_sample(n: int, least: float, rule: str) -> None:
    if n < least:
        raise SampleTooSmall(f"n={n} is too small: the result needs {rule}, here n >= {math.ceil(least)}.")


class Result(Generic[P, Answer]):
    """A published result. Call it with keywords; `formula` is the same function without the checks."""

    __name__: str

    def __init__(
        self,
        formula: Callable[P, Answer],
        label: str,
        quantity: Quantity,
        hypotheses: tuple[str, ...],
        kind: Kind,
        ranges: Mapping[str, Argument],
    ) -> None:
        functools.update_wrapper(self, formula)
        self.formula = formula
        self.label = label
        self.quantity = quantity
        self.hypotheses = hypotheses
        self.kind = kind
        self.summary, _, self.statement = (inspect.getdoc(formula) or "").partition("\n\n")
        # Python spells the argument lambda as lambda_.
        parameters = {key.rstrip("_"): p for key, p in inspect.signature(formula).parameters.items()}
        self._keywords = {name: p.name for name, p in parameters.items()}
        self.arguments = {name: ranges.get(name) or ARGUMENTS[name] for name in parameters}
        self.required = tuple(name for name, p in parameters.items() if p.default is p.empty)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Answer:
        if args:
            raise InputError(f"{self.label} takes its arguments by name: {', '.join(self.arguments)}.")
        return self.evaluate({key.rstrip("_"): value for key, value in kwargs.items()})

    def evaluate(self, values: Mapping[str, object]) -> Answer:
        """The result at these arguments. None stands for an argument left out."""
        keywords = {self._keywords[name]: value for name, value in self._checked(values).items()}
        try:
            answer = cast(Callable[..., Answer], self.formula)(**keywords)
        except SampleTooSmall as refusal:
            return cast(Answer, nothing_proved(str(refusal)))
        except ArithmeticError:
            return self._overflowed()
        if isinstance(answer, Shape):
            return answer if math.isfinite(answer.shape) else self._overflowed()
        return answer if answer.reason or math.isfinite(answer.value) else self._overflowed()

    def missing(self, names: Collection[str]) -> list[str]:
        """The arguments still needed. Where V is an alternative to Fstar, either will do."""
        absent = [name for name in self.required if name not in names]
        either = {"Fstar", "V"}
        if either <= self.arguments.keys() and not any(name in names for name in either):
            absent.append("Fstar")
        return absent

    def _checked(self, values: Mapping[str, object]) -> dict[str, float]:
        if unknown := [name for name in values if name not in self.arguments]:
            raise InputError(
                f"{self.label} has no argument {', '.join(unknown)}; it takes {', '.join(self.arguments)}."
            )
        given = {name: self.arguments[name].check(name, v) for name, v in values.items() if v is not None}
        if absent := self.missing(given):
            needs = (f"{a} ({self.arguments[a].meaning}; {self.arguments[a].allowed(a)})" for a in absent)
            raise InputError(f"{self.label} is missing {', '.join(needs)}.")
        if given.get("mu", 0) > given.get("gamma", math.inf):
            raise InputError(
                f"mu={given['mu']} is above gamma={given['gamma']}: need 0 < mu <= gamma, "
                "since no function curves more than its smoothness allows."
            )
        return given

    def _overflowed(self) -> Answer:
        if self.kind is Kind.SHAPE:
            return cast(Answer, Shape(math.inf))
        return cast(Answer, nothing_proved("The formula leaves floating-point range; rescale the constants."))

    def __reduce__(self) -> str:
        # Pickled by name, as a function is, so that worker processes can receive one.
        return self.__name__

    def __repr__(self) -> str:
        return f"<{self.label}: {self.__name__}({', '.join(self.arguments)}), {self.kind}>"


AnyResult = Result[..., Evaluation | Shape]
REGISTRY: dict[str, AnyResult] = {}


def result(
    label: str, quantity: Quantity, *hypotheses: str, kind: Kind = Kind.UPPER, **ranges: Argument
) -> Callable[[Callable[P, Declared]], Result[P, Declared]]:
    """Register a formula under its label. `ranges` replace the usual meaning or range of a symbol."""

    def register(formula: Callable[P, Declared]) -> Result[P, Declared]:
        REGISTRY[label] = registered = Result(formula, label, quantity, hypotheses, kind, ranges)
        return registered

    return register
