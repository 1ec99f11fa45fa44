"""The levels of a category: counting them, and finding each cell's."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.tables.names import fold, tidy
from riskcert.tables.spellings import MISSING

# A level is named by its commonest spelling; None is the level of missing cells.
Level = str | None
_WHOLE_WITH_POINT = re.compile(r"^(-?\d+)\.0+$")


def _whole(text: str) -> str:
    """One missing cell makes pandas write a column's 3 as 3.0."""
    return _WHOLE_WITH_POINT.sub(r"\1", text) if text.endswith("0") else text


def level_key(text: str | None) -> str | None:
    if text is None or (key := fold(text)) in MISSING:
        return None
    return _whole(key)


def as_text(cells: pl.Series) -> pl.Series:
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)


def count_spellings(cells: pl.Series) -> pl.DataFrame:
    """Each distinct cell as text, and how often it occurs."""
    counts = cells.alias("cell").value_counts()
    return counts.with_columns(as_text(counts["cell"]))


def levels_of(spellings: Mapping[Level, int]) -> dict[Level, int]:
    """The levels with their counts: numbers in numerical order, then words, then the missing level."""
    names: dict[str | None, Level] = {None: None}
    counts: Counter[str | None] = Counter()
    for spelling in sorted(spellings, key=lambda spelling: (-spellings[spelling], spelling or "")):
        key = level_key(spelling)
        names.setdefault(key, _whole(tidy(spelling or "")))
        counts[key] += spellings[spelling]
    return {names[key]: counts[key] for key in sorted(counts, key=_order)}


def _order(key: str | None) -> tuple[int, float, str]:
    if key is None:
        return 2, 0.0, ""
    number = _number(key)
    return (1, 0.0, key) if number is None else (0, number, key)


def _number(key: str | None) -> float | None:
    return float(key) if key and re.fullmatch(r"[+-]?\d+(\.\d+)?", key) else None


def level_codes(cells: pl.Series, codes: Mapping[str | None, int], unknown: int) -> NDArray[np.int64]:
    """Each cell's entry in `codes`, which is keyed by `level_key`."""
    text = as_text(cells)
    spellings = text.unique().drop_nulls()
    keys = [level_key(spelling) for spelling in spellings]
    found = [codes.get(key, unknown) for key in keys]
    if cells.dtype.is_numeric() and unknown in found:
        # Whoever read these cells as numbers lost their spelling: 7 is the level "007", if no other is 7.
        values = {key: value for key in codes if (value := _number(key)) is not None}
        repeats = Counter(values.values())
        by_value: dict[float | None, int] = {
            value: codes[key] for key, value in values.items() if repeats[value] == 1
        }
        found = [codes.get(key, by_value.get(_number(key), unknown)) for key in keys]
    lookup = np.array([*found, codes.get(None, unknown)], dtype=np.int64)
    positions = text.cast(pl.Enum(spellings)).to_physical().cast(pl.UInt32).fill_null(len(spellings))
    return lookup.take(positions.to_numpy())
