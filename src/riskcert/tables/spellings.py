"""Numbers and dates from text, under one convention at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

# Missing in any column. The longer list, for numbers and dates, would swallow levels such as "none".
MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "\\n", "?"})
_NO_VALUE = sorted(
    MISSING
    | {"none", "nil", "missing", "nat", "-", "--", "–", "—", ".", "..", "..."}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S%.f%p", " %I:%M%p")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"


@dataclass(frozen=True, eq=False)
class Reading:
    """A column's values, and the rows whose text is neither a value nor a way to write that it is missing."""

    values: pl.Series
    unread: pl.Series


def plain(text: pl.Series) -> pl.Series:
    """Lower case, no stray spaces, and null for each spelling of a missing value."""
    cell = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return (
        text.to_frame()
        .select(cell)
        .select(pl.when(~pl.first().is_in(_NO_VALUE)).then(pl.first()))
        .to_series()
    )


def read_numbers(text: pl.Series, decimal: str) -> Reading:
    if decimal == "," and text.str.contains(".", literal=True).any():
        text = text.str.replace_many([",", "."], [".", ","])
    elif decimal == ",":
        text = text.str.replace_all(",", ".", literal=True)  # several times faster than the swap
    return _complete(text, text.cast(pl.Float64, strict=False), _dressed_numbers)


def read_dates(text: pl.Series, order: str) -> Reading:
    cell, first = pl.first(), next(iter(text.drop_nulls().head(1)), "")
    iso = _moment(cell, f"%Y-%m-%d{first[10]}%H:%M:%S%.f" if first[10:11] in (" ", "T") else "%Y-%m-%d")
    quick = text.to_frame().select(pl.when(cell.str.contains(r"^\d{4}-")).then(iso)).to_series()
    return _complete(text, quick, lambda rest: _spelled_dates(rest, order))


def _complete(text: pl.Series, quick: pl.Series, read_slowly: Callable[[pl.Series], pl.Series]) -> Reading:
    """Fill in the cells that the quick reading left."""
    if quick.null_count() == text.null_count():
        return Reading(quick, pl.Series(dtype=pl.UInt32))
    rows = (quick.is_null() & text.is_not_null()).arg_true()
    rest = plain(text.gather(rows))
    if rest.null_count() == len(rest):
        return Reading(quick, rows.clear())
    values = read_slowly(rest)
    return Reading(quick.scatter(rows, values), rows.filter(values.is_null() & rest.is_not_null()))


def _dressed_numbers(text: pl.Series) -> pl.Series:
    """Numbers with thousands marks, an accountant's minus, a percent sign, or the column's one currency."""
    for currency in text.str.extract("([$€£¥₹])").drop_nulls().head(1):
        text = text.str.replace(f" ?[{currency}] ?", "")
    text = text.str.replace("^[−–]", "-").str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    text = text.str.replace(" ?%$", "e-2")
    grouped = text.str.contains(r"^[+-]?[1-9]\d{0,2}((,\d\d)*,\d{3}|([, '’]\d{3})+)(\.\d*)?(e-2)?$")
    return text.str.replace_all("[, '’]", "").zip_with(grouped, text).cast(pl.Float64, strict=False)


def _spelled_dates(text: pl.Series, order: str) -> pl.Series:
    """Rewrite each date as year-month-day and a clock time, then parse that."""
    distinct = text.drop_nulls().unique()
    year, end = r"(\d{4}|\d\d)", r"( |$)"
    in_order = {"dmy": "${3}~${2}~${1}", "mdy": "${3}~${1}~${2}", "ymd": "${1}~${2}~${3}"}[order]
    dotted = in_order if order == "ymd" else "${3}~${2}~${1}"  # nobody puts the month first with points
    cell = pl.first()
    for pattern, replacement in (
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
        (r"(\d)(?:t|,? +)(\d\d?:)", "${1} ${2}"),
        (r" ?(utc|gmt|z)$", "+00:00"),
        (r"(:\d\d) (am|pm|[+-]\d)", "${1}${2}"),
        (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + end, "${1}~${2}~${3}${4}"),
        (r"^(\d\d?)[-/](\d\d?)[-/]" + year + end, in_order + "${4}"),
        (r"^(\d\d)\.(\d\d)\.(\d\d)" + end, dotted + "${4}"),
        (r"^(\d\d?)\. ?(\d\d?)\. ?(\d{4})" + end, "${3}~${2}~${1}${4}"),
        (rf"^(\d\d?)(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/., ]*{year}{end}", "${3}~${2}~${1}${4}"),
        (rf"^{_MONTH}[-/. ]+(\d\d?)(?:st|nd|rd|th)?[-/, ]+{year}{end}", "${3}~${1}~${2}${4}"),
        (r"^(69|[7-9]\d)~", "19${1}~"),
        (r"^(\d\d)~", "20${1}~"),
    ):
        cell = cell.str.replace(pattern, replacement)
    forms = [f"%Y~{month}~%d{clock}" for month in ("%m", "%b") for clock in _CLOCKS]
    moments = (
        distinct.to_frame().select(cell).select(pl.coalesce(_moment(pl.first(), form) for form in forms))
    )
    return text.replace_strict(distinct, moments.to_series(), default=None, return_dtype=pl.Datetime("us"))


def _moment(text: pl.Expr, form: str) -> pl.Expr:
    return text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
