"""One sheet of an Excel workbook, as text cells."""

import zipfile
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import InputError
from riskcert.tables import limits
from riskcert.tables.margins import HEAD_ROWS, find_header, trim
from riskcert.tables.names import listed, match_columns, option, quoted
from riskcert.tables.options import ReadOptions
from riskcert.tables.table import Table


def read_workbook(path: Path, options: ReadOptions) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_size(sum(member.file_size for member in archive.infolist()), path.name)
        book = fastexcel.read_excel(path)
        sheet = _choose_sheet(book, options.sheet, path.name)
        cells = _cells(book, sheet)
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Save it again as .xlsx without a password, or as CSV."
        ) from None
    top = cells.head(HEAD_ROWS + (options.header_row or 0)).fill_null("")
    head = list(enumerate(top.rows(), 1))
    position = find_header(head, options, path.name)
    header_line, header = head[position]
    lines = np.arange(header_line + 1, cells.height + 1)
    body = Table(cells[header_line:], lines, path.name, "workbook", header_line=header_line)
    if options.sheet is None and len(book.sheet_names) > 1:
        body = body.noting(f"Read the sheet {quoted(sheet.name)}, the only one that shows a table.")
    return trim(body, header, sum(any(row) for _, row in head[:position]), options)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | None, source: str) -> fastexcel.ExcelSheet:
    names = book.sheet_names
    if wanted is not None:
        if not (found := match_columns([wanted], names)):
            raise InputError(f"--sheet is {quoted(wanted)}, but the sheets of {source} are {listed(names)}.")
        names = [found[wanted]]
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
    sheets = [sheet for sheet in sheets if sheet.height and (wanted or sheet.visible == "visible")]
    # One column of text beside a wider sheet is a cover or a read-me.
    sheets = [sheet for sheet in sheets if sheet.width > 1] or sheets
    if not sheets:
        raise InputError(f"{source} is empty{' on that sheet' if wanted else ''}. Give a table with rows.")
    if len(sheets) > 1:
        longest = max(sheets, key=lambda sheet: sheet.height)
        raise InputError(
            f"{source} has several sheets: {listed([sheet.name for sheet in sheets])}. "
            f"Choose one, as in {option('--sheet', longest.name)}."
        )
    limits.check_width(sheets[0].width, source)
    return sheets[0]


def _cells(book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    # As text a number is rounded to nine decimals, so take its digits from a second reading.
    numbers = pl.DataFrame(book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float"))
    columns = []
    for text, exact in zip(pl.DataFrame(sheet).iter_columns(), numbers.iter_columns(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(rounded, text).alias(text.name))
    return pl.DataFrame(columns)
