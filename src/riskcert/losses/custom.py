"""A user's own loss: compiling it, and sending it to other processes so that each compiles it once."""

import copyreg
import pickle
import types
from dataclasses import fields
from typing import Any

from numba.core.errors import NumbaError, UnsupportedBytecodeError

from riskcert.errors import InputError
from riskcert.losses.base import Formula, Loss

# Compiled code is kept by function, and unpickling a function from a script or notebook makes a new one.
_PICKLES: dict[Formula, bytes] = {}
_FORMULAS: dict[bytes, Formula] = {}


def compile_formula(loss: Loss) -> None:
    """Compile the formula now, or say what Numba needs of it."""
    advice = (
        "Write it as a plain function (m, parameter) -> (value, first derivative, second derivative) of "
        "floats, using arithmetic, if, math and NumPy's scalar functions; decorate helpers with numba.njit."
    )
    if not isinstance(loss.formula, types.FunctionType):
        raise InputError(
            f"The formula of the loss '{loss.name}' is a {type(loss.formula).__name__}. {advice}"
        )
    try:
        _ = loss.compiled
    except (NumbaError, UnsupportedBytecodeError, TypeError, ValueError) as error:
        raise InputError(
            f"Numba cannot compile the loss '{loss.name}'. {advice} Numba's own report is printed above."
        ) from error


def _restore(formula: bytes, values: dict[str, Any]) -> Loss:
    if formula not in _FORMULAS:
        _PICKLES.setdefault(_FORMULAS.setdefault(formula, pickle.loads(formula)), formula)
    return Loss(formula=_FORMULAS[formula], **values)


def _reduce(loss: Loss) -> tuple[Any, ...]:
    values = {field.name: getattr(loss, field.name) for field in fields(loss) if field.name != "formula"}
    if loss.formula not in _PICKLES:
        import cloudpickle  # type: ignore[import-untyped, unused-ignore]

        _FORMULAS.setdefault(_PICKLES.setdefault(loss.formula, cloudpickle.dumps(loss.formula)), loss.formula)
    return _restore, (_PICKLES[loss.formula], values)


copyreg.pickle(Loss, _reduce)
