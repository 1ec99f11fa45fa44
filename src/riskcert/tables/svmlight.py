"""Sparse rows from an svmlight (libsvm) file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.errors import InputError
from riskcert.tables import limits
from riskcert.tables.reading import opening


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Column j of the CSR matrix `X` is the file's index j, whether the file counts from 0 or from 1.

    `beyond` is each row's norm over the indices past `n_columns`, which `X` leaves out.
    """

    X: Any
    labels: NDArray[np.float64]
    beyond: NDArray[np.float64]

    def with_stand_in(self) -> Any:
        """X and then `beyond`, as one column that stands for every index that training never reached."""
        from scipy.sparse import csr_matrix, hstack

        return hstack([self.X, csr_matrix(self.beyond[:, None])], "csr")


def is_svmlight(path: str | Path) -> bool:
    name = Path(path).name.lower().removesuffix(".gz").removesuffix(".bz2")
    return name.endswith((".svm", ".svmlight", ".libsvm"))


def read_svmlight(path: str | Path, n_columns: int | None = None) -> SparseRows:
    """Read the rows; to predict, give the model's width as `n_columns`."""
    from scipy.sparse.linalg import norm
    from sklearn.datasets import load_svmlight_file

    path = Path(path)
    with opening(path):
        limits.check_size(path.stat().st_size, path.name)
        try:
            # A guess at the base could shift the columns between training and prediction.
            X, labels = load_svmlight_file(str(path), zero_based=True)
        except (ValueError, OverflowError, EOFError) as error:
            raise InputError(
                f"{path.name} is not an svmlight file ({error}). "
                "Each line needs a label, then index:value pairs with rising indices."
            ) from None
    if not X.shape[0]:
        raise InputError(f"{path.name} has no rows. Give a file with data in it.")
    if X.shape[1] > limits.MAX_SPARSE_COLUMNS:
        raise InputError(
            f"{path.name} has the index {X.shape[1] - 1:,}; the limit is {limits.MAX_SPARSE_COLUMNS:,} "
            "columns. Renumber the features, or hash them into fewer."
        )
    rows = np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), side="right") - 1
    if len(rows := np.union1d(rows, np.flatnonzero(~np.isfinite(labels)))):
        raise InputError(f"Row {rows[0] + 1} of {path.name} holds NaN or infinity. Correct it or delete it.")
    beyond = np.zeros(X.shape[0])
    if n_columns is not None:
        if X.shape[1] > n_columns:
            beyond = norm(X[:, n_columns:], axis=1)
        X.resize(X.shape[0], n_columns)
    return SparseRows(X, labels, beyond)
