"""Checking the caller's arrays, and turning them into rows."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse

from riskcert.arrays import Floats, Integers
from riskcert.errors import InputError
from riskcert.rows import MemoryRows, Rows


def check_number(name: str, value: Any, low: float = 0.0, high: float = math.inf, hint: str = "") -> float:
    """`value` as a float, if it lies strictly between the limits."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        allowed = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} is {value!r}; give a number {allowed}{hint}.")
    return float(value)


def is_distributed(array: Any) -> bool:
    """Whether this is a Dask collection, whose rows must stay where they are."""
    return hasattr(array, "__dask_graph__")


def as_matrix(X: Any) -> Any:
    """X as a C-ordered float array or a CSR matrix, copied only when it is neither."""
    try:
        if scipy.sparse.issparse(X):
            matrix = scipy.sparse.csr_array(X, dtype=X.dtype if X.dtype == np.float32 else np.float64)
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
        else:
            single = isinstance(X, np.ndarray) and X.dtype == np.float32
            matrix = np.ascontiguousarray(X, dtype=np.float32 if single else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold only numbers ({error}). Encode a table with TableTransformer."
        ) from None
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"X has shape {matrix.shape}; give one row an example, and at least one column.")
    return matrix


def refuse_non_finite(name: str, array: Any) -> None:
    """Name the first entry that is NaN or infinite."""
    sparse = scipy.sparse.issparse(array)
    values = array.data if sparse else array
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()) or (finite := np.isfinite(values)).all():
            return
    first = int(np.argmin(finite))
    if sparse:
        place: Any = np.searchsorted(array.indptr, first, side="right") - 1, array.indices[first]
    else:
        place = np.unravel_index(first, array.shape)
    where = ", ".join(f"{axis} {number}" for axis, number in zip(("row", "column"), place, strict=False))
    what = "NaN" if np.isnan(values.flat[first]) else "infinity"
    raise InputError(f"{name} contains {what} at {where}. Drop that row or fill in the value.")


def as_vector(name: str, values: Any, n_rows: int, dtype: type | None = None) -> Any:
    """One value a row. Numbers must be finite."""
    try:
        vector: Any = np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers ({error}).") from None
    if vector.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"{name} has shape {vector.shape}; give one value for each of X's {n_rows} rows.")
    if vector.dtype.kind == "f":
        refuse_non_finite(name, vector)
    return vector.reshape(n_rows)


def _distinct(name: str, values: Any, **options: bool) -> Any:
    try:
        return np.unique(values, **options)
    except TypeError:
        raise InputError(
            f"{name} mixes types or has missing values. Give every row a label of one type."
        ) from None


def find_classes(y: Any, n_rows: int) -> Any:
    """The sorted labels."""
    labels = as_vector("y", y, n_rows)
    classes = None
    if labels.dtype.kind in "biuf" and n_rows:
        # Two numeric labels, the usual case, need no sort.
        low, high = labels.min(), labels.max()
        if np.count_nonzero(labels == low) + np.count_nonzero(labels == high) == n_rows:
            classes = np.array([low, high])
    classes = _distinct("y", labels) if classes is None else classes
    if len(classes) < 2:
        raise InputError("y has only one class; a classifier needs rows of at least two.")
    return classes


def class_numbers(labels: Any, classes: Any) -> Integers:
    """Each label's place among the classes."""
    numbers = np.zeros(len(labels), np.uint8 if len(classes) <= 256 else np.int64)
    known = 0
    for number, label in enumerate(classes):
        matches = labels == label
        known += int(np.count_nonzero(matches))
        numbers += matches * numbers.dtype.type(number)
    if known < len(labels):
        stranger = labels[~np.isin(labels, classes)][:1].tolist()[0]
        raise InputError(
            f"y has the label {stranger!r}, which is not among the model's classes {classes.tolist()}."
        )
    return numbers


def encode_target(y: Any, n_rows: int, classes: Any) -> Floats:
    """The target as losses take it: a number, -1 and 1 for two classes, or the class's place among more."""
    if classes is None:
        return np.asarray(as_vector("y", y, n_rows, float))
    numbers = class_numbers(as_vector("y", y, n_rows), classes).astype(float)
    if len(classes) == 2:
        numbers *= 2
        numbers -= 1
    return numbers


def check_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights: Floats = as_vector("sample_weight", given, n_rows, float)
    if weights.min(initial=0) < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()}; weights must be 0 or more.")
    return weights


def make_rows(
    X: Any, y: Any, *, classes: Any, intercept: bool, n_scores: int,
    sample_weight: Any = None, class_weight: Mapping[Any, float] | None = None, groups: Any = None,
) -> Rows:  # fmt: skip
    """Checked rows. X is not scanned for NaN here: the first pass over it shows that for free."""
    matrix = as_matrix(X)
    n = matrix.shape[0]
    if not n:
        raise InputError("X has no rows.")
    target, weight = encode_target(y, n, classes), check_weights(sample_weight, n)
    if class_weight is not None:
        by_class = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
        weight = by_class[np.maximum(target, 0).astype(int)] * (1.0 if weight is None else weight)
    if weight is not None and not weight.any():
        raise InputError("Every weight is zero; sample_weight must have at least one above zero.")
    if groups is not None:
        groups = _distinct("groups", as_vector("groups", groups, n), return_inverse=True)[1]
    return MemoryRows.of(matrix, target, weight, intercept=intercept, n_scores=n_scores, groups=groups)
