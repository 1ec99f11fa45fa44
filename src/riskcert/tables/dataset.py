"""A table divided into features, a target and side columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import InputError
from riskcert.tables.levels import as_text, level_codes, level_key
from riskcert.tables.names import counted, fold, option, quoted
from riskcert.tables.options import ReadOptions
from riskcert.tables.reading import DEFAULTS, give_types, read_cells
from riskcert.tables.table import Kind, Table
from riskcert.tables.target import Target, TargetSurvey, Task, is_present

_IDENTIFIER_NAME = re.compile(
    r"(.*[ _.-])?id|index|row ?(names?|number)?|no\.?|#|unnamed: 0|column 1|__index_level_0__"
)


@dataclass(frozen=True)
class Roles:
    """The columns that are not features. Each field is the command-line option of the same name."""

    target: str
    task: Task | None = None
    id: str | None = None
    groups: str | None = None
    weights: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target. `groups` numbers the groups in the order in which they first appear."""

    features: pl.DataFrame
    y: NDArray[Any]
    target: Target
    labels: pl.Series
    groups: NDArray[np.int64] | None
    weights: NDArray[np.float64] | None
    left_out: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class DatasetStream:
    """A dataset that is read afresh, a batch at a time, on each pass."""

    path: Path
    roles: Roles
    options: ReadOptions
    target: Target
    rows: int
    left_out: int
    notes: tuple[str, ...]

    def batches(self) -> Iterator[Dataset]:
        group_codes: dict[str | None, int] = {}
        for batch in _batches(self.path, self.roles, self.options):
            if batch.table.frame.height:
                yield batch.dataset(self.target, group_codes)

    def features(self) -> Iterator[pl.DataFrame]:
        """The argument for `TableTransformer.fit_batches`."""
        return (batch.features() for batch in _batches(self.path, self.roles, self.options))


def load_dataset(path: str | Path, roles: Roles, options: ReadOptions = DEFAULTS) -> Dataset:
    """Read one file into memory."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Give one file, or read the folder in batches.")
    batch = next(_batches(Path(path), roles, options))
    survey = TargetSurvey(batch.roles.target, roles.task)
    survey.add(batch.target_cells)
    dataset = batch.dataset(survey.conclude(), {})
    _refuse_numbered_identifiers(dataset.features)
    if dataset.weights is not None and not dataset.weights.any():
        raise InputError(
            f"Every weight in {quoted(roles.weights)} is 0. Choose another column for --weights."
        )
    return dataset


def stream_dataset(path: str | Path, roles: Roles, options: ReadOptions = DEFAULTS) -> DatasetStream:
    """Count the rows and classes of a folder of Parquet files, in one pass that keeps no rows."""
    survey = TargetSurvey(roles.target, roles.task)
    left_out = 0
    for batch in _batches(Path(path), roles, options):
        if not survey.rows:
            survey.name = batch.roles.target
            _refuse_numbered_identifiers(batch.features())
        survey.add(batch.target_cells)
        left_out += batch.left_out
    target = survey.conclude()
    return DatasetStream(
        Path(path), roles, options, target, survey.rows, left_out, _left_out_note(left_out, target)
    )


@dataclass(frozen=True, eq=False)
class _Batch:
    """Typed rows that have a target, with the roles spelled as the table spells them."""

    table: Table
    roles: Roles
    left_out: int

    @property
    def target_cells(self) -> pl.Series:
        return self.table.frame[self.roles.target]

    def features(self) -> pl.DataFrame:
        aside = (self.roles.target, self.roles.id, self.roles.groups, self.roles.weights)
        features = [column for column in self.table.frame.iter_columns() if column.name not in aside]
        if not features:
            raise InputError(
                f"{self.table.source} has no column to predict {quoted(self.roles.target)} from. "
                "Keep at least one feature."
            )
        return pl.DataFrame(features)

    def dataset(self, target: Target, group_codes: dict[str | None, int]) -> Dataset:
        table, roles = self.table, self.roles
        return Dataset(
            features=self.features(),
            y=target.encode(self.target_cells),
            target=target,
            labels=table.labels(roles.id),
            groups=None if roles.groups is None else _groups(table, roles.groups, group_codes),
            weights=None if roles.weights is None else _weights(table, roles.weights),
            left_out=self.left_out,
            notes=table.notes + _left_out_note(self.left_out, target),
        )


def _batches(path: Path, roles: Roles, options: ReadOptions) -> Iterator[_Batch]:
    for cells in read_cells(path, options):
        exact = _spell_roles(cells, roles, options)
        kinds: dict[str, Kind] = {name: "category" for name in (exact.id, exact.groups) if name is not None}
        if exact.weights is not None:
            kinds[exact.weights] = "number"
        if roles.task == "classification":
            kinds[exact.target] = "category"
        elif roles.task == "regression" and not _only_words(cells.frame[exact.target]):
            kinds[exact.target] = "number"
        table = give_types(cells, options, kinds)
        present = is_present(table.frame[exact.target])
        yield _Batch(table if present.all() else table.keep(present), exact, int((~present).sum()))


def _only_words(cells: pl.Series) -> bool:
    """Such a target has the wrong task, not a few bad cells."""
    return cells.dtype == pl.String and not cells.str.contains(r"\d").any()


def _spell_roles(table: Table, roles: Roles, options: ReadOptions) -> Roles:
    taken = {table.find(name, "--drop"): "--drop" for name in options.drop}
    exact: dict[str, Any] = {}
    for field in ("target", "weights", "id", "groups"):
        if (given := getattr(roles, field)) is not None:
            name = exact[field] = table.find(given, f"--{field}")
            if name in taken and (taken[name], field) != ("--id", "groups"):
                raise InputError(f"{taken[name]} and --{field} both name {quoted(name)}. Give it one role.")
            taken[name] = f"--{field}"
    return replace(roles, **exact)


def _left_out_note(left_out: int, target: Target) -> tuple[str, ...]:
    return (
        (f"Left out {counted(left_out, 'row')} with no value for {quoted(target.name)}.",) if left_out else ()
    )


def _groups(table: Table, name: str, codes: dict[str | None, int]) -> NDArray[np.int64]:
    cells = as_text(table.frame[name])
    for spelling in cells.unique(maintain_order=True):
        if (key := level_key(spelling)) is not None:
            codes.setdefault(key, len(codes))
    groups = level_codes(cells, codes, -1)
    if (groups < 0).any():
        raise InputError(
            f"Column {quoted(name)} names no group on {table.where(int(groups.argmin()))}. "
            "--groups needs one in every row: fill it in, or delete the row."
        )
    return groups


def _weights(table: Table, name: str) -> NDArray[np.float64]:
    cells = table.frame[name]
    if not cells.dtype.is_numeric() and cells.dtype != pl.Boolean:
        raise InputError(
            f"--weights names {quoted(name)}, which does not hold numbers. Choose another column."
        )
    weights = cells.cast(pl.Float64).to_numpy(writable=True)
    if not (valid := weights >= 0).all():
        raise InputError(
            f"The weight in {quoted(name)} on {table.where(int(valid.argmin()))} is missing or negative. "
            "--weights needs a number, 0 or more, in every row."
        )
    return weights


def _refuse_numbered_identifiers(features: pl.DataFrame) -> None:
    """As a feature, a row number leaks the target whenever the file is sorted by it."""
    for column in features.iter_columns():
        named_so = _IDENTIFIER_NAME.fullmatch(fold(column.name)) or column.name.endswith(("Id", "ID"))
        if not (named_so and column.dtype.is_numeric() and len(column) >= 10):
            continue
        if column.n_unique() == len(column) and (column % 1 == 0).all():
            raise InputError(
                f"Column {quoted(column.name)} looks like an identifier: it has a different whole number in "
                f"every row. Label the rows with it ({option('--id', column.name)}) or leave it out "
                f"({option('--drop', column.name)}); if it is a measurement, rename it."
            )
